//! Calls in progress, and the descriptor that wakes an event loop for them.

use std::sync::{Mutex, PoisonError};
use std::task::Waker;
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use toolhaft::host::{self, Answer};

use crate::{log, wire};

/// How long Ctrl-C may go unnoticed while a call blocks.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// A call that Python drives: it takes requests, and answers them by their ids.
#[pyclass(frozen)]
pub(crate) struct Call(pub(crate) host::Call);

#[pymethods]
impl Call {
    /// Returns the next request, if one is ready.
    ///
    /// The call advances with the GIL held, so that it never reads the environment while Python changes it.
    fn poll<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let next = self.0.try_next();
        log::flush(py)?;
        next.map(|next| wire::request(py, &next)).transpose()
    }

    /// Waits for the next request, with the GIL released.
    fn next<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        loop {
            if let Some(request) = self.poll(py)? {
                return Ok(request);
            }
            py.detach(|| self.0.wait(SIGNAL_CHECK_INTERVAL));
            py.check_signals()?;
        }
    }

    /// Makes `wakeup` report `token` once `poll` may return something.
    fn notify(&self, wakeup: &Wakeup, token: u32) {
        self.0.notify(wakeup.0.waker(token));
    }

    /// Takes back `notify`, for a host that will poll again anyway.
    fn stop_notifying(&self) {
        self.0.notify(Waker::noop().clone());
    }

    /// Has each new log record wake this call, so that a server's records do not wait for its next request.
    fn wake_for_logs(&self) {
        log::QUEUE.wake(&self.0);
    }

    fn succeed(&self, id: u64, value: &Bound<'_, PyAny>) {
        self.0.answer(id, wire::read_value(value));
    }

    fn answer(&self, id: u64, answer: &Bound<'_, PyAny>) {
        self.0.answer(id, wire::read_answer(answer));
    }

    fn cancel(&self) {
        self.0.cancel();
    }

    fn abandon(&self) {
        self.0.abandon();
    }
}

/// A direct call to one of the host's tools, whose function is about to run. Each method uses it up.
#[pyclass(frozen)]
pub(crate) struct Invocation(Mutex<Option<host::Invocation>>);

impl Invocation {
    pub(crate) fn new(invocation: host::Invocation) -> Self {
        Self(Mutex::new(Some(invocation)))
    }

    fn take(&self) -> PyResult<host::Invocation> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().ok_or_else(wrong_process)
    }

    fn finish<'py>(&self, py: Python<'py>, answer: Answer) -> PyResult<Bound<'py, PyAny>> {
        let invocation = self.take()?;
        let outcome = invocation.finish(answer).ok_or_else(wrong_process)?;
        wire::outcome(py, &outcome)
    }
}

#[pymethods]
impl Invocation {
    fn succeed<'py>(&self, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.finish(value.py(), wire::read_value(value))
    }

    fn answer<'py>(&self, answer: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.finish(answer.py(), wire::read_answer(answer))
    }

    /// Turns it into an ordinary call, whose request is still to be answered.
    fn hand_over(&self) -> PyResult<Call> {
        Ok(Call(self.take()?.into_call()))
    }
}

/// The error for a forked child that tries to end its parent's call.
fn wrong_process() -> PyErr {
    PyRuntimeError::new_err("this call belongs to the process that started it")
}

/// A descriptor that becomes readable when one of the calls that it watches has something for its host.
#[pyclass(frozen)]
pub(crate) struct Wakeup(host::Wakeup);

#[pymethods]
impl Wakeup {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(host::Wakeup::new()?))
    }

    fn fileno(&self) -> i32 {
        self.0.raw_handle()
    }

    /// Returns the tokens of the calls that have become ready.
    fn take(&self) -> Vec<u32> {
        self.0.take()
    }
}
