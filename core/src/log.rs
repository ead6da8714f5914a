//! The core's log: what an operator may want to know, and no call's outcome tells.
//!
//! A record goes to the `tracing` crate, and to the process's listener if it has one. The bindings and the command
//! use that listener and not a subscriber, since they compile `tracing` out to be rid of their dependencies' records.

use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use serde::{Deserialize, Serialize};

/// How much a record matters, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    /// Something has been lost, or is being refused, until a person acts.
    Error = 1,
    /// Something has failed, and the kit carries on without it.
    Warn,
    /// A server has started, or the like.
    Info,
    /// One call or request.
    Debug,
}

/// Takes records, on whichever thread makes them.
pub type LogListener = Arc<dyn Fn(LogLevel, &str) + Send + Sync>;

static LISTENER: RwLock<Option<LogListener>> = RwLock::new(None);
/// The least important level that the listener wants, as a number. It is 0 if there is no listener.
static WANTED: AtomicU8 = AtomicU8::new(0);

/// Makes a record from a level's name and a format string. The arguments are evaluated only if someone listens.
macro_rules! log {
    ($level:ident, $($message:tt)+) => {
        if $crate::log::is_enabled($crate::log::LogLevel::$level) {
            $crate::log::write($crate::log::LogLevel::$level, format_args!($($message)+));
        }
    };
}
pub(crate) use log;

/// Sends the records of `level` and above to `listener`, in place of an earlier one. With `None`, nobody listens.
pub fn set_log_listener(level: LogLevel, listener: Option<LogListener>) {
    let mut current = LISTENER.write().unwrap_or_else(PoisonError::into_inner);
    WANTED.store(if listener.is_some() { level as u8 } else { 0 }, Ordering::Relaxed);
    let replaced = std::mem::replace(&mut *current, listener);
    // Unlock first, because dropping a C host's listener runs its finalizer.
    drop(current);
    drop(replaced);
}

pub(crate) fn is_listener_at(level: LogLevel) -> bool {
    level as u8 <= WANTED.load(Ordering::Relaxed)
}

pub(crate) fn is_enabled(level: LogLevel) -> bool {
    let for_tracing = match level {
        LogLevel::Error => tracing::Level::ERROR,
        LogLevel::Warn => tracing::Level::WARN,
        LogLevel::Info => tracing::Level::INFO,
        LogLevel::Debug => tracing::Level::DEBUG,
    };
    is_listener_at(level) || for_tracing <= tracing::level_filters::LevelFilter::current()
}

pub(crate) fn write(level: LogLevel, message: fmt::Arguments<'_>) {
    match level {
        LogLevel::Error => tracing::error!(target: "toolhaft", "{message}"),
        LogLevel::Warn => tracing::warn!(target: "toolhaft", "{message}"),
        LogLevel::Info => tracing::info!(target: "toolhaft", "{message}"),
        LogLevel::Debug => tracing::debug!(target: "toolhaft", "{message}"),
    }
    if !is_listener_at(level) {
        return;
    }
    let listener = LISTENER.read().unwrap_or_else(PoisonError::into_inner).clone();
    if let Some(listener) = listener {
        listener(level, &message.to_string());
    }
}

impl fmt::Display for LogLevel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
