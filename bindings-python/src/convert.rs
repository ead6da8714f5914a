//! Converts Python values to JSON and back. What JSON cannot hold exactly is refused, and never rounded.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde_json::{Map, Number, Value};

/// The deepest nesting that is accepted. It also stops a value that contains itself.
const MAX_DEPTH: usize = 120;

/// Converts a value, or says why it cannot be.
pub(crate) fn to_json(value: &Bound<'_, PyAny>) -> Result<Value, String> {
    to_json_with("plain", value)
}

/// Like [`to_json`]. `fallback` names the function in `toolhaft._values` that converts objects of other types.
pub(crate) fn to_json_with(fallback: &str, value: &Bound<'_, PyAny>) -> Result<Value, String> {
    convert(value, fallback, 0)
}

/// Converts a call's arguments. JSON text is parsed where it lies, which saves a copy of what may be megabytes.
/// Any text that is not an object goes to the core as it is, to be judged there.
pub(crate) fn read_arguments(arguments: &Bound<'_, PyAny>) -> Result<Value, String> {
    if let Ok(text) = arguments.cast::<PyString>()
        && let Ok(text) = text.to_str()
        && let Ok(object @ Value::Object(_)) = serde_json::from_str(text)
    {
        return Ok(object);
    }
    to_json_with("argument", arguments)
}

fn convert(value: &Bound<'_, PyAny>, fallback: &str, depth: usize) -> Result<Value, String> {
    if depth > MAX_DEPTH {
        return Err(format!("a value is nested more than {MAX_DEPTH} deep, or contains itself."));
    }
    let convert_inner = |value: Bound<'_, PyAny>| convert(&value, fallback, depth + 1);
    if let Ok(text) = value.cast::<PyString>() {
        let text = text.to_str().map_err(|_| "a string holds a lone surrogate, which is not Unicode.")?;
        Ok(text.into())
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Ok(flag.is_true().into())
    } else if value.is_instance_of::<PyInt>() {
        convert_integer(value)
    } else if let Ok(number) = value.cast::<PyFloat>() {
        let number = Number::from_f64(number.value()).ok_or("JSON has no NaN or infinity.")?;
        Ok(number.into())
    } else if value.is_none() {
        Ok(Value::Null)
    } else if let Ok(dict) = value.cast::<PyDict>() {
        // The entries are copied first, since converting one can run code that changes the dict.
        let entries: Vec<_> = dict.iter().collect();
        let length = entries.len();
        let mut fields = Map::with_capacity(length);
        for (key, item) in entries {
            fields.insert(as_key(convert_inner(key)?)?, convert_inner(item)?);
        }
        if fields.len() < length {
            return Err("two keys of a dict are the same in JSON.".into());
        }
        Ok(fields.into())
    } else if let Ok(list) = value.cast::<PyList>() {
        list.iter().map(convert_inner).collect()
    } else if let Ok(tuple) = value.cast::<PyTuple>() {
        tuple.iter().map(convert_inner).collect()
    } else {
        convert_inner(simplify(value, fallback)?)
    }
}

fn convert_integer(value: &Bound<'_, PyAny>) -> Result<Value, String> {
    if let Ok(signed) = value.extract::<i64>() {
        return Ok(signed.into());
    }
    let unsigned = value.extract::<u64>().map_err(|_| "an integer does not fit in 64 bits. Pass it as a string.")?;
    Ok(unsigned.into())
}

/// Asks the Python package for an equivalent of `value` that is nearer to JSON.
fn simplify<'py>(value: &Bound<'py, PyAny>, fallback: &str) -> Result<Bound<'py, PyAny>, String> {
    let simpler = value.py().import("toolhaft._values").and_then(|module| module.call_method1(fallback, (value,)));
    simpler.map_err(|_| {
        let type_name = match value.get_type().name() {
            Ok(name) => name.to_string(),
            Err(_) => "?".into(),
        };
        format!("a value of type {type_name} has no JSON form.")
    })
}

fn as_key(key: Value) -> Result<String, String> {
    match key {
        Value::String(name) => Ok(name),
        Value::Array(_) | Value::Object(_) => Err("a dict has a key that is not a string or a number.".into()),
        scalar => Ok(scalar.to_string()),
    }
}

pub(crate) fn to_python<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => signed.into_bound_py_any(py),
            (_, Some(unsigned)) => unsigned.into_bound_py_any(py),
            _ => number.as_f64().into_bound_py_any(py),
        },
        Value::String(text) => text.into_bound_py_any(py),
        Value::Array(items) => {
            let items = items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?;
            items.into_bound_py_any(py)
        }
        Value::Object(fields) => {
            let dict = PyDict::new(py);
            for (name, value) in fields {
                dict.set_item(name, to_python(py, value)?)?;
            }
            Ok(dict.into_any())
        }
    }
}
