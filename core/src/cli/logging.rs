//! Sends the core's log to standard error.

use std::sync::Arc;

use super::output::{Failure, note};
use crate::builtin::shell::visible;
use crate::log::{LogLevel, is_listener_at, set_log_listener};
use crate::settings;

pub(super) const LEVELS: [&str; 5] = ["off", "error", "warn", "info", "debug"];

/// Starts to log at the level that `--log` or TOOLHAFT_LOG gives. With neither, an app's own listener stays.
pub(super) fn start(flag: Option<String>) -> Result<(), Failure> {
    let variable = settings::variable("TOOLHAFT_LOG").map(|name| name.to_string_lossy().trim().to_lowercase());
    let level = match flag.or(variable).as_deref() {
        None | Some("") if is_listener_at(LogLevel::Error) => return Ok(()),
        None | Some("") => LogLevel::Warn,
        Some("off") => {
            set_log_listener(LogLevel::Error, None);
            return Ok(());
        }
        Some(name) => serde_json::from_value(name.into())
            .map_err(|_| Failure::usage(format!("TOOLHAFT_LOG must be one of {}.", LEVELS.join(", "))))?,
    };
    // A record may quote a server, which must not be able to send escape sequences to the terminal.
    set_log_listener(level, Some(Arc::new(|level, message| note(&format!("{level}: {}", visible(message))))));
    Ok(())
}
