//! Turns a panic into a tool error, so that a bug fails one call and does not take the host down.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::task::JoinError;

use crate::outcome::{Result, ToolError, error};

/// Runs `work`, and returns an error if it panics.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panic_error(&*panic)))
}

/// The result of a spawned task, or an error if the task panicked or was aborted.
pub(crate) fn task_result<T>(finished: Result<Result<T>, JoinError>) -> Result<T> {
    match finished {
        Ok(result) => result,
        Err(failure) if failure.is_panic() => Err(panic_error(&*failure.into_panic())),
        Err(failure) => Err(error!(Failed, "{failure}.")),
    }
}

pub(crate) fn panic_error(payload: &(dyn Any + Send)) -> ToolError {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let literal = payload.downcast_ref::<&str>().copied();
    error!(Failed, "internal error, which is a bug: {}.", formatted.or(literal).unwrap_or("a panic"))
}
