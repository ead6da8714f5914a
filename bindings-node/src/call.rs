//! Calls in progress, and the descriptor that wakes the event loop for them.

use napi::Result;
use napi_derive::napi;
use toolhaft::host::{self, Answer};

use crate::js_error;

pub(crate) fn parse_answer(json: &str) -> Answer {
    serde_json::from_str(json)
        .unwrap_or_else(|problem| Answer::Error(host::unusable_result(format_args!("{problem}."))))
}

/// An operation in progress. Once it has been freed, its methods do nothing.
#[napi]
pub struct Call(pub(crate) Option<host::Call>);

#[napi]
impl Call {
    #[napi(catch_unwind)]
    pub fn poll(&self) -> Result<Option<String>> {
        let Some(request) = self.0.as_ref().and_then(host::Call::try_next) else { return Ok(None) };
        serde_json::to_string(&request).map(Some).map_err(js_error)
    }

    #[napi(catch_unwind)]
    pub fn notify(&self, wakeup: &Wakeup, token: u32) {
        if let Some(call) = &self.0 {
            call.notify(wakeup.0.waker(token));
        }
    }

    #[napi(catch_unwind)]
    pub fn answer(&self, id: f64, answer: String) {
        if let Some(call) = &self.0 {
            call.answer(id as u64, parse_answer(&answer));
        }
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self) {
        if let Some(call) = &self.0 {
            call.cancel();
        }
    }

    /// Frees the call now. The garbage collector sees only a small object, and might not free it for a long time.
    #[napi(catch_unwind)]
    pub fn free(&mut self) {
        self.0 = None;
    }
}

#[napi]
pub struct Wakeup(host::Wakeup, Option<String>);

#[napi]
impl Wakeup {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Result<Self> {
        let (wakeup, path) = host::Wakeup::with_path().map_err(js_error)?;
        Ok(Self(wakeup, path))
    }

    /// Gives the pipe to connect to on Windows, where Node cannot adopt a descriptor.
    #[napi(catch_unwind)]
    pub fn path(&self) -> Option<String> {
        self.1.clone()
    }

    /// Gives a copy of the descriptor, since a `net.Socket` closes the descriptor that it is given.
    #[napi(catch_unwind)]
    pub fn descriptor(&self) -> Result<i32> {
        self.0.duplicate_raw_handle().map_err(js_error)
    }

    #[napi(catch_unwind)]
    pub fn take(&self) -> Vec<u32> {
        self.0.take()
    }
}
