//! Hands the core's log to a C function.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use serde_json::json;
use toolhaft::host::{LogLevel, LogListener, set_log_listener};

use crate::boundary::{guard, text, to_json};
use crate::callback::{Callback, toolhaft_callback, toolhaft_finalizer};
use crate::toolhaft_error;

/// Sends the library's log records of `level` and above to `callback`, in place of an earlier one. The process has one
/// such callback, and NULL removes it. `level` is "error", "warn", "info" or "debug".
///
/// Its input is `{"level": ..., "message": ...}`, and it needs no reply. It must return quickly, and must not use a kit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn toolhaft_on_log(
    level: *const c_char,
    callback: toolhaft_callback,
    userdata: *mut c_void,
    finalizer: toolhaft_finalizer,
) -> *mut toolhaft_error {
    guard(|| {
        let callback = Callback { function: callback, userdata, finalizer };
        let level: LogLevel = serde_json::from_value(text(level, "level")?.into())?;
        let is_given = callback.function.is_some();
        let listener: LogListener = Arc::new(move |level, message| {
            if let Ok(record) = to_json(&json!({"level": level, "message": message})) {
                callback.run(None, &record);
            }
        });
        set_log_listener(level, is_given.then_some(listener));
        Ok(())
    })
}
