//! `toolhaft._native`: the host facade, for the Python package to drive.

mod call;
mod convert;
mod request;

use std::ffi::OsString;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use toolhaft::host::{self, Options};
use toolhaft::{Settings, Tool, Toolkit};

use call::{Call, Invocation, Wakeup};
use convert::{to_json, to_json_by};

pyo3::create_exception!(toolhaft, SetupError, PyValueError, "Settings or a tool's definition were refused.");

fn refused(problem: impl ToString) -> PyErr {
    SetupError::new_err(problem.to_string())
}

fn options_for(callers: &Bound<'_, PyTuple>) -> PyResult<Options> {
    let mut options = Options::default();
    if !callers.is_empty() {
        options.callers = serde_json::from_value(to_json(callers).map_err(refused)?).map_err(refused)?;
    }
    Ok(options)
}

#[pyclass(frozen)]
struct Kit(Toolkit);

#[pymethods]
impl Kit {
    #[new]
    fn new(settings: &Bound<'_, PyAny>) -> PyResult<Self> {
        let settings = to_json_by("setting", settings).map_err(|problem| refused(format!("settings: {problem}")))?;
        Settings::from_json(settings).and_then(host::unconnected).map(Self).map_err(refused)
    }

    fn register(&self, spec: &Bound<'_, PyAny>) -> PyResult<()> {
        host::tool_spec(to_json(spec).map_err(refused)?)
            .and_then(|spec| self.0.register(Tool::hosted(spec)))
            .map_err(refused)
    }

    fn id(&self) -> u64 {
        host::id(&self.0)
    }

    fn mount(&self, other: &Self, options: &Bound<'_, PyAny>) -> PyResult<()> {
        let options = serde_json::from_value(to_json(options).map_err(refused)?).map_err(refused)?;
        self.0.mount(&other.0, options).map_err(refused)
    }

    fn command_line(&self, spelling: String, launcher: Vec<String>, arguments: Vec<OsString>) -> Call {
        Call(toolhaft::cli::start(&self.0, spelling, launcher, arguments))
    }

    fn add_handler(&self, kind: &str) -> PyResult<usize> {
        Ok(host::add_handler(&self.0, serde_json::from_value(kind.into()).map_err(refused)?))
    }

    fn call(
        &self,
        tool: String,
        arguments: &Bound<'_, PyAny>,
        parent: Option<u64>,
        events: bool,
        callers: &Bound<'_, PyTuple>,
    ) -> PyResult<Call> {
        let mut options = options_for(callers)?;
        (options.parent, options.events) = (parent, events);
        Ok(Call(host::call(&self.0, tool, to_json_by("argument", arguments), options)))
    }

    /// The invocation and its request, or the outcome of a call that was refused, or None for one that needs `call`.
    fn begin<'py>(
        &self,
        tool: &str,
        arguments: &Bound<'py, PyAny>,
        callers: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = arguments.py();
        let Some(invocation) = host::begin(&self.0, tool, &options_for(callers)?) else { return Ok(None) };
        let begun = match invocation.admit(to_json_by("argument", arguments)) {
            Ok(arguments) => {
                let context = invocation.context();
                let request =
                    request::invoke(py, invocation.id(), &context.call_id(), context.caller(), &arguments, true)?;
                (Invocation::new(invocation), request).into_bound_py_any(py)
            }
            Err(refusal) => request::outcome(py, &refusal),
        };
        begun.map(Some)
    }

    fn start(&self, operation: &Bound<'_, PyAny>) -> PyResult<Call> {
        Ok(Call(host::start(&self.0, to_json_by("to_store", operation).map_err(PyValueError::new_err)?)))
    }
}

#[pyfunction]
fn main(py: Python<'_>, launcher: Vec<String>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| toolhaft::cli::run(launcher, arguments))
}

#[pyfunction]
fn prepare(arguments: Vec<OsString>) -> Option<(&'static str, String)> {
    toolhaft::cli::prepare("python", arguments).map(|load| (load.flag, load.name))
}

#[pyfunction]
fn stop_changes(py: Python<'_>) {
    py.detach(host::stop_changes);
}

#[pyfunction]
fn is_secret_variable(name: OsString) -> bool {
    host::is_secret_variable(&name)
}

#[pyfunction]
fn is_secret_field(name: &Bound<'_, PyString>) -> bool {
    host::is_secret_field(&name.to_string_lossy())
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        Call, Invocation, Kit, SetupError, Wakeup, is_secret_field, is_secret_variable, main, prepare, stop_changes,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
