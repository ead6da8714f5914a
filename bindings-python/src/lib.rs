//! The module `toolhaft._native`, which gives the Python package the core's `host` interface.

mod call;
mod convert;
mod log;
mod wire;

use std::ffi::OsString;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use toolhaft::host::{self, Options};
use toolhaft::{Settings, Tool, Toolkit};

use call::{Call, Invocation, Wakeup};
use convert::{read_arguments, to_json, to_json_with};

pyo3::create_exception!(toolhaft, SetupError, PyValueError, "Settings or a tool's definition were refused.");

fn setup_error(problem: impl ToString) -> PyErr {
    SetupError::new_err(problem.to_string())
}

fn options_for(callers: &Bound<'_, PyTuple>) -> PyResult<Options> {
    let mut options = Options::default();
    if !callers.is_empty() {
        options.callers = serde_json::from_value(to_json(callers).map_err(setup_error)?).map_err(setup_error)?;
    }
    Ok(options)
}

/// A kit in the core. The package's `Handle` pairs it with the host's functions.
#[pyclass(frozen)]
struct Kit(Toolkit);

#[pymethods]
impl Kit {
    #[new]
    fn new(settings: &Bound<'_, PyAny>) -> PyResult<Self> {
        let settings =
            to_json_with("setting", settings).map_err(|problem| setup_error(format!("settings: {problem}")))?;
        let settings = Settings::from_json(settings).map_err(setup_error)?;
        host::unconnected(settings).map(Self).map_err(setup_error)
    }

    fn register(&self, spec: &Bound<'_, PyAny>) -> PyResult<()> {
        let spec = to_json(spec).map_err(setup_error)?;
        let spec = host::tool_spec(spec).map_err(setup_error)?;
        self.0.register(Tool::hosted(spec)).map_err(setup_error)
    }

    fn id(&self) -> u64 {
        host::id(&self.0)
    }

    fn is_tracing(&self) -> bool {
        host::is_tracing(&self.0)
    }

    fn mount(&self, other: &Self, options: &Bound<'_, PyAny>) -> PyResult<()> {
        let options = serde_json::from_value(to_json(options).map_err(setup_error)?).map_err(setup_error)?;
        self.0.mount(&other.0, options).map_err(setup_error)
    }

    /// Runs the command line on this kit. `reference` is how `--app` or `--kit` names it.
    fn command_line(&self, reference: String, launcher: Vec<String>, arguments: Vec<OsString>) -> Call {
        Call(toolhaft::cli::start(&self.0, reference, launcher, arguments))
    }

    fn add_handler(&self, kind: &str) -> PyResult<usize> {
        let handler = serde_json::from_value(kind.into()).map_err(setup_error)?;
        Ok(host::add_handler(&self.0, handler))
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
        options.parent = parent;
        options.events = events;
        Ok(Call(host::call(&self.0, tool, to_json_with("argument", arguments), options)))
    }

    /// Begins a direct call, and returns its invocation and its request.
    ///
    /// If the call is refused, this returns its outcome. If it has to go through `call`, this returns `None`.
    fn begin<'py>(
        &self,
        tool: &str,
        arguments: &Bound<'py, PyAny>,
        callers: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = arguments.py();
        let Some(invocation) = host::begin(&self.0, tool, &options_for(callers)?) else { return Ok(None) };
        let begun = match invocation.admit(read_arguments(arguments)) {
            Ok(arguments) => {
                let context = invocation.context();
                let request =
                    wire::invoke(py, invocation.id(), &context.call_id(), context.caller(), &arguments, true)?;
                (Invocation::new(invocation), request).into_bound_py_any(py)
            }
            Err(refusal) => wire::outcome(py, &refusal),
        };
        begun.map(Some)
    }

    fn start(&self, operation: &Bound<'_, PyAny>) -> PyResult<Call> {
        let operation = to_json_with("to_store", operation).map_err(PyValueError::new_err)?;
        Ok(Call(host::start(&self.0, operation)))
    }
}

/// Runs a command line that needs no kit from Python, and returns its exit code.
#[pyfunction]
fn main(py: Python<'_>, launcher: Vec<String>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| toolhaft::cli::run(launcher, arguments))
}

/// Returns the flag, `app` or `kit`, and its value if the command line names a kit for Python to load.
#[pyfunction]
fn prepare(arguments: Vec<OsString>) -> Option<(&'static str, String)> {
    toolhaft::cli::prepare("python", arguments).map(|load| (load.flag, load.name))
}

#[pyfunction]
fn stop_changes(py: Python<'_>) {
    py.detach(host::stop_changes);
}

/// Returns the message and the code of the error for a resource that the host has not given.
#[pyfunction]
fn missing_resource(name: &Bound<'_, PyString>) -> (String, String) {
    let error = host::missing_resource(&name.to_string_lossy());
    (error.message().into(), error.code_name())
}

#[pyfunction]
fn is_secret_variable(name: OsString) -> bool {
    host::is_secret_variable(&name)
}

#[pyfunction]
fn is_secret_field(name: &Bound<'_, PyString>) -> bool {
    host::is_secret_field(&name.to_string_lossy())
}

/// Tells the core which Python this is, for the apps that it mounts. A frozen program is no interpreter.
fn note_interpreter(py: Python<'_>) -> PyResult<()> {
    let sys = py.import("sys")?;
    if !sys.hasattr("frozen")?
        && let Ok(path) = sys.getattr("executable")?.extract()
    {
        host::set_own_python(path);
    }
    Ok(())
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::log::keep_logs;
    #[pymodule_export]
    use super::{
        Call, Invocation, Kit, SetupError, Wakeup, is_secret_field, is_secret_variable, main, missing_resource,
        prepare, stop_changes,
    };

    #[pymodule_export]
    const MAX_EVENT_BYTES: usize = toolhaft::host::MAX_EVENT_BYTES;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::note_interpreter(module.py())
    }
}
