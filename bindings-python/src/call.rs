//! Calls in progress, and the descriptor that wakes an event loop for them.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::intern;
use pyo3::prelude::*;
use toolhaft::host::{self, Answer};
use toolhaft::{ErrorCode, ToolError};

use crate::convert::to_json;
use crate::request;

/// How long Ctrl-C may go unnoticed while a call blocks.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

#[pyclass(frozen)]
pub(crate) struct Call(pub(crate) host::Call);

#[pymethods]
impl Call {
    /// The call advances with the GIL held, so it never reads the environment while Python changes it.
    fn poll<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.try_next().map(|next| request::request(py, &next)).transpose()
    }

    fn next<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        loop {
            if let Some(request) = self.poll(py)? {
                return Ok(request);
            }
            py.detach(|| self.0.wait(SIGNAL_CHECK));
            py.check_signals()?;
        }
    }

    fn notify(&self, wakeup: &Wakeup, token: u32) {
        self.0.notify(wakeup.0.waker(token));
    }

    fn succeed(&self, id: u64, value: &Bound<'_, PyAny>) {
        self.0.answer(id, success(value));
    }

    fn answer(&self, id: u64, answer: &Bound<'_, PyAny>) {
        self.0.answer(id, read(answer));
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn abandon(&self) {
        self.0.abandon();
    }
}

/// Ends in any one of its methods.
#[pyclass(frozen)]
pub(crate) struct Invocation(Mutex<Option<host::Invocation>>);

impl Invocation {
    pub(crate) fn new(invocation: host::Invocation) -> Self {
        Self(Mutex::new(Some(invocation)))
    }

    fn take(&self) -> Option<host::Invocation> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn finish<'py>(&self, py: Python<'py>, answer: Answer) -> PyResult<Bound<'py, PyAny>> {
        request::outcome(py, &self.take().and_then(|invocation| invocation.finish(answer)).ok_or_else(foreign)?)
    }
}

#[pymethods]
impl Invocation {
    fn succeed<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.finish(value.py(), success(value))
    }

    fn answer<'py>(&self, answer: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.finish(answer.py(), read(answer))
    }

    fn hand_over(&self) -> PyResult<Call> {
        self.take().map(|invocation| Call(invocation.into_call())).ok_or_else(foreign)
    }
}

fn foreign() -> PyErr {
    PyRuntimeError::new_err("this call belongs to the process that started it")
}

fn success(value: &Bound<'_, PyAny>) -> Answer {
    to_json(value).map_or_else(unusable, Answer::Value)
}

fn read(answer: &Bound<'_, PyAny>) -> Answer {
    match answer.get_item(intern!(answer.py(), "value")) {
        Ok(value) => success(&value),
        Err(_) => to_json(answer)
            .and_then(|answer| serde_json::from_value(answer).map_err(|error| error.to_string()))
            .unwrap_or_else(unusable),
    }
}

fn unusable(problem: String) -> Answer {
    Answer::Error(ToolError::new(
        ErrorCode::InvalidOutput,
        format!("the function ran, but its result cannot be used: {problem}"),
    ))
}

#[pyclass(frozen)]
pub(crate) struct Wakeup(host::Wakeup);

#[pymethods]
impl Wakeup {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(host::Wakeup::new()?))
    }

    fn fileno(&self) -> i32 {
        self.0.as_fd().as_raw_fd()
    }

    fn take(&self) -> Vec<u32> {
        self.0.take()
    }
}
