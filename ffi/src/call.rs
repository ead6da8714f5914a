//! A call in progress. Requests that have a callback are answered here, and the rest go to the host.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use toolhaft::host::{Answer, Call, Handler, More, Request, Wakeup, spawn_thread};
use toolhaft::{ErrorCode, Outcome, ToolError};

use crate::boundary::{Result, borrow, free, guard, json, output, to_json};
use crate::callback::Callbacks;
use crate::toolhaft_error;

pub(crate) const NO_OUTCOME: &str = "the call ended with no outcome";

/// An operation in progress.
pub struct toolhaft_call {
    call: Arc<Call>,
    callbacks: Arc<Callbacks>,
    /// This is made when the host first asks for a descriptor.
    wakeup: OnceLock<Wakeup>,
}

/// Takes the call's next request, as JSON, or NULL if none came within `timeout_ms`. A timeout of 0
/// never blocks, and a negative one waits for ever.
///
/// Answer a request that has an `id`, unless its `op` is `cancel`. `done` holds the outcome; if it has
/// `more`, a background job or a server sends further requests, up to `end`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_call_next(
    call: *mut toolhaft_call,
    timeout_ms: c_int,
    request: *mut *mut c_char,
) -> *mut toolhaft_error {
    guard(|| {
        let request = output(request, "request", null_mut())?;
        let call = borrow(call, "call")?;
        let timeout = u64::try_from(timeout_ms).ok().map(Duration::from_millis);
        let wakeup = call.wakeup.get();
        if let Some(wakeup) = wakeup {
            wakeup.take();
        }
        let next = call.next(timeout, CallbackThread::Spawned)?;
        match (wakeup, &next) {
            (Some(wakeup), None) => call.call.notify(wakeup.waker(0)),
            // More requests may be waiting behind this one, so the descriptor stays readable.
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
        borrow(call, "call")?.call.answer(id, json(answer, "answer")?);
        Ok(())
    })
}

/// Asks the call to stop. Its `done` request still comes, and says whether it stopped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_call_cancel(call: *mut toolhaft_call) -> *mut toolhaft_error {
    guard(|| {
        borrow(call, "call")?.call.cancel();
        Ok(())
    })
}

/// Gives a descriptor that is readable whenever `toolhaft_call_next` may have a request. Only poll it:
/// it belongs to the call, and closes with it. On Windows it is a `SOCKET`, for `select` or `WSAPoll`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_call_fd(call: *mut toolhaft_call, fd: *mut c_int) -> *mut toolhaft_error {
    guard(|| {
        let fd = output(fd, "fd", -1)?;
        let call = borrow(call, "call")?;
        let wakeup = match call.wakeup.get() {
            Some(wakeup) => wakeup,
            None => {
                let wakeup = Wakeup::new()?;
                // A request may be waiting already, so the descriptor starts out readable.
                wakeup.wake(0);
                call.wakeup.get_or_init(|| wakeup)
            }
        };
        *fd = wakeup.raw_handle();
        Ok(())
    })
}

/// Frees a call, and cancels it if it is still running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_call_free(call: *mut toolhaft_call) {
    free(call);
}

/// Where the callback runs for a request of the very call that the host started. Any other request, such as one for a
/// plan's step, always gets a thread of its own.
#[derive(Clone, Copy, PartialEq)]
enum CallbackThread {
    Current,
    Spawned,
}

impl toolhaft_call {
    pub(crate) fn new(call: Call, callbacks: Arc<Callbacks>) -> Self {
        Self { call: Arc::new(call), callbacks, wakeup: OnceLock::new() }
    }

    /// Answers the requests that have a callback, and gives the first one that has none.
    fn next(&self, timeout: Option<Duration>, thread: CallbackThread) -> Result<Option<Request>> {
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        loop {
            let time_left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let request = self.call.next(time_left);
            let Some(Request::Question(question)) = &request else { return Ok(request) };
            let Some((callback, input)) = self.callbacks.find(question)? else { return Ok(request) };
            let id = question.id;
            let call = self.call.clone();
            let work = move || call.answer(id, callback.run(Some(id), &input));
            // A tracer is quick, and needs the thread whose span is current. A span must also end after it has started.
            let is_for_tracer = question.topic.handler() == Some((Handler::Tracer, 0));
            if is_for_tracer || (thread == CallbackThread::Current && question.direct) {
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
        let (outcome, more) = self.wait_for_outcome()?;
        self.serve_in_background(more)?;
        Ok(outcome)
    }

    /// Leaves a thread to answer the requests that come after the outcome, if any will.
    pub(crate) fn serve_in_background(self, more: Option<More>) -> Result<()> {
        if more == Some(More::Requests) {
            spawn_thread("toolhaft-job-host", move || {
                // The outcome has come already, so this serves requests until `end`, which it gives as an error.
                let _ = self.wait_for_outcome();
            })?;
        }
        Ok(())
    }

    /// Blocks until the outcome comes. The host is not taking requests, so one that has no callback fails.
    pub(crate) fn wait_for_outcome(&self) -> Result<(Outcome, Option<More>)> {
        loop {
            match self.next(None, CallbackThread::Current)? {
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
        // A callback's thread may still hold the `Arc`, so dropping ours would not be enough to cancel the call.
        self.call.abandon();
        // The tracer and the audit listener still hear how the call has ended.
        while let Ok(Some(Request::Question(_))) = self.next(Some(Duration::ZERO), CallbackThread::Current) {}
    }
}
