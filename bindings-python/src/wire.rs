//! Converts the core's requests and outcomes to Python values, and Python's answers back. `_wire.py` has their shapes.
//!
//! The commonest kinds do not pass through serde, since every call of a Python tool needs them.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{IntoPyObjectExt, intern};
use serde_json::Value;
use toolhaft::host::{self, Answer, Question, Request, Topic};
use toolhaft::{Caller, Outcome};

use crate::convert::{to_json, to_python};

pub(crate) fn request<'py>(py: Python<'py>, request: &Request) -> PyResult<Bound<'py, PyAny>> {
    match request {
        Request::Question(Question {
            topic: Topic::Invoke { tool, arguments, .. },
            id,
            call_id,
            caller,
            kit: None,
            direct,
            span: None,
            trace,
            ..
        }) if trace.is_empty() => {
            let request = invoke(py, *id, call_id, caller, arguments, *direct)?;
            request.set_item(intern!(py, "tool"), tool)?;
            Ok(request.into_any())
        }
        other => from_json(py, serde_json::to_value(other)),
    }
}

/// The request to run a tool, without the tool's name.
pub(crate) fn invoke<'py>(
    py: Python<'py>,
    id: u64,
    call_id: &str,
    caller: &Caller,
    arguments: &Value,
    direct: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let request = PyDict::new(py);
    request.set_item(intern!(py, "op"), intern!(py, "invoke"))?;
    request.set_item(intern!(py, "id"), id)?;
    request.set_item(intern!(py, "call_id"), call_id)?;
    request.set_item(intern!(py, "arguments"), to_python(py, arguments)?)?;
    request.set_item(intern!(py, "direct"), direct)?;
    if *caller != Caller::default() {
        request.set_item(intern!(py, "caller"), from_json(py, serde_json::to_value(caller))?)?;
    }
    Ok(request)
}

/// A success with no blocks becomes a tuple of `toolhaft.Outcome`'s fields. Any other outcome becomes its JSON form.
pub(crate) fn outcome<'py>(py: Python<'py>, outcome: &Outcome) -> PyResult<Bound<'py, PyAny>> {
    if outcome.is_ok() && outcome.content.is_empty() {
        return (intern!(py, "ok"), &outcome.text, to_python(py, &outcome.value)?).into_bound_py_any(py);
    }
    from_json(py, serde_json::to_value(outcome))
}

/// The answer of a function that returned `value`.
pub(crate) fn read_value(value: &Bound<'_, PyAny>) -> Answer {
    match to_json(value) {
        Ok(value) => Answer::Value(value),
        Err(problem) => Answer::Error(host::unusable_result(problem)),
    }
}

/// Reads an answer from its dict.
pub(crate) fn read_answer(answer: &Bound<'_, PyAny>) -> Answer {
    if let Ok(value) = answer.get_item(intern!(answer.py(), "value")) {
        return read_value(&value);
    }
    let read = to_json(answer).and_then(|json| serde_json::from_value(json).map_err(|error| error.to_string()));
    read.unwrap_or_else(|problem| Answer::Error(host::unusable_result(problem)))
}

fn from_json(py: Python<'_>, value: serde_json::Result<Value>) -> PyResult<Bound<'_, PyAny>> {
    let value = value.map_err(|error| PyValueError::new_err(error.to_string()))?;
    to_python(py, &value)
}
