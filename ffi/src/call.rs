//! A call in progress. Requests that have a callback are answered here, and the rest go to the host.

use std::ffi::{c_char, c_int};
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use toolhaft::host::{Answer, Call, More, Request, Wakeup, spawn_thread};
use toolhaft::{ErrorCode, Outcome, ToolError};

use crate::boundary::{Result, free, guard, handle, json, output, to_json};
use crate::callback::Callbacks;
use crate::toolhaft_error;

pub(crate) const NO_OUTCOME: &str = "the call ended with no outcome";

/// An operation in progress.
pub struct toolhaft_call {
    call: Arc<Call>,
    callbacks: Arc<Callbacks>,
    /// Made when the host first asks for a descriptor.
    wakeup: OnceLock<Wakeup>,
}

/// Takes the call's next request, as JSON, or NULL if none came within `timeout_ms`. A timeout of 0
/// never blocks, and a negative one waits for ever.
///
/// Answer a request that has an `id`, unless its `op` is `cancel`. `done` holds the outcome; if it has
/// `more`, a background job has further requests, up to `end`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_call_next(
    call: *mut toolhaft_call,
    timeout_ms: c_int,
    request: *mut *mut c_char,
) -> *mut toolhaft_error {
    guard(|| {
        let (request, call) = (output(request, "request", null_mut())?, handle(call, "call")?);
        let wakeup = call.wakeup.get();
        wakeup.map(Wakeup::take);
        let next = call.next(u64::try_from(timeout_ms).ok().map(Duration::from_millis), false)?;
        match (wakeup, &next) {
            (Some(wakeup), None) => call.call.notify(wakeup.waker(0)),
            (Some(wakeup), Some(_)) => wakeup.wake(0),
            (None, _) => {}
        }
        if let Some(next) = next {
            *request = to_json(&next)?.into_raw();
        }
        Ok(())
    })
}

/// Answers a request, from any thread: `{"value": ...}` or `{"error": {"code": ..., "message": ...}}`.
/// A late answer is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_call_answer(
    call: *mut toolhaft_call,
    id: u64,
    answer: *const c_char,
) -> *mut toolhaft_error {
    guard(|| {
        handle(call, "call")?.call.answer(id, json(answer, "answer")?);
        Ok(())
    })
}

/// Asks the call to stop. Its `done` still comes, and says whether it did.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_call_cancel(call: *mut toolhaft_call) -> *mut toolhaft_error {
    guard(|| handle(call, "call").map(|call| call.call.cancel()))
}

/// A descriptor that is readable whenever `toolhaft_call_next` may have something. Only poll it: it
/// belongs to the call, and closes with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_call_fd(call: *mut toolhaft_call, fd: *mut c_int) -> *mut toolhaft_error {
    guard(|| {
        let (fd, call) = (output(fd, "fd", -1)?, handle(call, "call")?);
        let wakeup = match call.wakeup.get() {
            Some(wakeup) => wakeup,
            None => {
                let wakeup = Wakeup::new()?;
                wakeup.wake(0);
                call.wakeup.get_or_init(|| wakeup)
            }
        };
        *fd = wakeup.as_fd().as_raw_fd();
        Ok(())
    })
}

/// Frees a call, and cancels it if it is still running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_call_free(call: *mut toolhaft_call) {
    free(call);
}

impl toolhaft_call {
    pub(crate) fn new(call: Call, callbacks: Arc<Callbacks>) -> Self {
        Self { call: Arc::new(call), callbacks, wakeup: OnceLock::new() }
    }

    /// With `inline`, the callbacks of the very call that was started run on this thread. Any other gets its own.
    fn next(&self, timeout: Option<Duration>, inline: bool) -> Result<Option<Request>> {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        loop {
            let request = self.call.next(deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())));
            let Some(Request::Question(question)) = &request else { return Ok(request) };
            let Some((callback, input)) = self.callbacks.find(question)? else { return Ok(request) };
            let (id, call) = (question.id, self.call.clone());
            let work = move || call.answer(id, callback.run(id, &input));
            if inline && question.direct {
                work();
            } else if let Err(error) = spawn_thread("toolhaft-tool", work) {
                // The request has been taken, so nobody else can answer it.
                let message = format!("cannot start a thread for the host's callback: {error}.");
                self.call.answer(id, Answer::Error(ToolError::new(ErrorCode::Failed, message)));
            }
        }
    }

    /// Drives the call to its outcome, and leaves a thread to serve a background job that needs one.
    pub(crate) fn finish(self) -> Result<Outcome> {
        let (outcome, more) = self.until_done()?;
        self.follow(more)?;
        Ok(outcome)
    }

    /// Leaves a thread to answer the requests that come after the outcome, if any will.
    pub(crate) fn follow(self, more: Option<More>) -> Result<()> {
        if more == Some(More::Requests) {
            spawn_thread("toolhaft-job-host", move || drop(self.until_done()))?;
        }
        Ok(())
    }

    pub(crate) fn until_done(&self) -> Result<(Outcome, Option<More>)> {
        loop {
            match self.next(None, true)? {
                Some(Request::Done { outcome, more, .. }) => return Ok((outcome, more)),
                Some(Request::End) => return Err(NO_OUTCOME.into()),
                Some(Request::Question(question)) => {
                    let message = "the host gave no callback for this, and did not use toolhaft_kit_start.";
                    self.call.answer(question.id, Answer::Error(ToolError::new(ErrorCode::Unsupported, message)));
                }
                _ => {}
            }
        }
    }
}

impl Drop for toolhaft_call {
    fn drop(&mut self) {
        // A callback's thread may still hold the call.
        self.call.abandon();
    }
}
