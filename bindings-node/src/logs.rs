//! Keeps the core's log records until JavaScript takes them.

use std::sync::Arc;

use napi::Result;
use napi_derive::napi;
use toolhaft::host;

use crate::call::Call;
use crate::js_error;

/// The core's log records, for a listener in JavaScript.
#[napi]
pub struct Logs(Arc<host::LogQueue>);

#[napi]
impl Logs {
    /// Starts to keep the records of `level` and above, in place of any earlier listener.
    #[napi(constructor, catch_unwind)]
    pub fn new(level: String) -> Result<Self> {
        let queue = Arc::<host::LogQueue>::default();
        queue.listen(serde_json::from_value(level.into()).map_err(js_error)?);
        Ok(Self(queue))
    }

    /// Gives a call that never ends, and that is ready whenever a record has come.
    #[napi(catch_unwind)]
    pub fn watch(&self) -> Call {
        Call(Some(self.0.watch()))
    }

    #[napi(catch_unwind)]
    pub fn take(&self) -> Result<String> {
        serde_json::to_string(&self.0.take()).map_err(js_error)
    }

    #[napi(catch_unwind)]
    pub fn stop(&self) {
        host::set_log_listener(host::LogLevel::Error, None);
    }
}
