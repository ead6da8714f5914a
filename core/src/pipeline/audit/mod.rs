//! The audit log: one JSON line for each call, refused ones too.
//!
//! Any argument may be a secret, so a line holds only their names. For built-in tools it also holds
//! the values that say what was touched or run, with every known secret masked.

mod redact;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime};

use serde_json::{Map, Value, json};

use super::Pipeline;
use super::registry::MAX_NAME;
use super::secrets::mask_strings;
use crate::outcome::{ErrorCode, Outcome, Result, SetupError, Status, ToolError, error};
use crate::policy::{Mask, is_secret_variable, mask_url_passwords};
use crate::text::clip;
use crate::tool::{Caller, ToolContext};

/// The built-in tools' arguments whose values are logged.
const LOGGED_ARGUMENTS: [&str; 20] = [
    "path",
    "file_path",
    "source",
    "destination",
    "change_id",
    "command",
    "commands",
    "cwd",
    "shell",
    "package",
    "id",
    "logs",
    "kill",
    "relative_path",
    "location",
    "external_root",
    "working_directory",
    "executable",
    "arguments",
    "script",
];
/// Those of them that say what to run.
const COMMAND_ARGUMENTS: [&str; 5] = ["command", "commands", "package", "executable", "script"];

const MAX_ARGUMENTS: usize = 100;
const MAX_ARGUMENT_NAME_BYTES: usize = 60;
const MAX_VALUE_BYTES: usize = 4000;

pub(super) struct AuditLog {
    file: File,
    /// The last line could not be written.
    is_failing: AtomicBool,
}

impl AuditLog {
    pub(super) fn open(path: &Path) -> Result<Self, SetupError> {
        let file = open_for_appending(path).map_err(|error| {
            SetupError(format!("settings: `audit_log`: cannot write to {}: {error}.", path.display()))
        })?;
        Ok(Self { file, is_failing: false.into() })
    }
}

fn open_for_appending(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    crate::os::user::private_file_options().append(true).create(true).open(path)
}

/// One call's line. It is written when it is dropped, so that a call which is abandoned is recorded too, as cancelled.
pub(super) struct AuditLine<'a> {
    log: &'a AuditLog,
    pipeline: &'a Pipeline,
    context: &'a ToolContext,
    line: Value,
    /// What to mask in the arguments, besides the caller's credentials.
    mask: Mask,
    started: Instant,
    status: Status,
    code: Option<ErrorCode>,
}

impl Pipeline {
    /// Starts a call's line, if the kit has an audit log.
    pub(super) fn start_audit<'a>(
        &'a self,
        context: &'a ToolContext,
        tool: &str,
        arguments: Option<&Value>,
    ) -> Option<AuditLine<'a>> {
        let log = self.audit_log.as_ref()?;
        let line = json!({
            "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            "call_id": context.call_id(),
            "parent_id": context.parent_id(),
            "user_id": context.caller().user_id,
            "session_id": context.caller().session_id,
            "tool": clip(tool, MAX_NAME),
        });
        let mut audit = AuditLine {
            log,
            pipeline: self,
            context,
            line,
            mask: Mask::default(),
            started: Instant::now(),
            status: Status::Error,
            code: Some(ErrorCode::Cancelled),
        };
        if let Some(arguments) = arguments {
            audit.set_arguments(arguments);
        }
        Some(audit)
    }
}

impl AuditLine<'_> {
    /// Refuses the call while the log is failing, so that nothing runs unrecorded. The refusal's line is the next try.
    pub(super) fn check_writable(&self) -> Result<()> {
        if self.log.is_failing.load(Ordering::Acquire) {
            return Err(error!(
                Denied,
                "the audit log could not be written, and calls are refused until it can. Tell the user."
            ));
        }
        Ok(())
    }

    /// Records the arguments as they stand, in case the call ends before they are set again.
    pub(super) fn set_arguments(&mut self, arguments: &Value) {
        let tool = self.line["tool"].as_str().unwrap_or_default();
        let entry = self.pipeline.registry.get(tool, &Caller::default());
        let is_built_in = entry.is_ok_and(|entry| entry.is_own_built_in());

        let mut logged = Map::new();
        for (name, value) in arguments.as_object().into_iter().flatten().take(MAX_ARGUMENTS) {
            let is_logged = is_built_in && LOGGED_ARGUMENTS.contains(&name.as_str());
            let value = if is_logged { redact::to_logged_text(value).into() } else { Value::Null };
            logged.insert(clip(name, MAX_ARGUMENT_NAME_BYTES).into_owned(), value);
        }
        self.line["arguments"] = logged.into();

        if is_built_in && COMMAND_ARGUMENTS.iter().any(|name| arguments.get(name).is_some()) {
            self.mask_variables(&arguments["env"]);
        }
    }

    /// Records the arguments that the tool runs with, and whether they went through approval.
    pub(super) fn set_final_arguments(&mut self, arguments: &Value, was_approved: bool) {
        if was_approved {
            self.line["approved"] = true.into();
        }
        self.set_arguments(arguments);
    }

    /// Records what an approver was asked to grant. Those arguments are ours, so their values are logged.
    pub(super) fn set_grant(&mut self, arguments: &Value, was_approved: bool) {
        self.line["arguments"] = arguments.clone();
        if was_approved {
            self.line["approved"] = true.into();
        }
    }

    /// Masks the values of environment variables that may be secret, since a command may spell one out.
    fn mask_variables(&mut self, set_by_call: &Value) {
        let inherited = self.context.services().environment();
        for (name, value) in inherited.iter() {
            if is_secret_variable(name)
                && let Some(value) = value.to_str()
            {
                self.mask.add(value);
            }
        }
        for (name, value) in set_by_call.as_object().into_iter().flatten() {
            // If any text at all were masked, a call could blank out its own command by setting a variable to it.
            if let Some(value) = value.as_str()
                && (is_secret_variable(name.as_ref()) || !value.contains(char::is_whitespace))
            {
                self.mask.add(value);
            }
        }
        for value in self.pipeline.config.env.set.values() {
            self.mask.add(value);
        }
        for (_, value) in inherited.iter() {
            mask_url_passwords(&value.to_string_lossy(), &mut self.mask);
        }
    }

    /// Writes the line, with the call's outcome.
    pub(super) fn write(mut self, outcome: &Outcome) {
        self.status = outcome.status;
        self.code = outcome.error.as_ref().map(ToolError::code);
    }
}

impl Drop for AuditLine<'_> {
    fn drop(&mut self) {
        let mut line = self.line.take();
        if let Some(credentials) = self.pipeline.secrets.mask_for(self.context) {
            self.mask.extend(&credentials);
        }
        // Masking comes first, because it would not recognise a secret that has been cut short.
        mask_strings(&self.mask, &mut line["arguments"]);
        for value in line["arguments"].as_object_mut().into_iter().flat_map(Map::values_mut) {
            if let Some(text) = value.as_str() {
                *value = clip(text, MAX_VALUE_BYTES).into();
            }
        }
        line["status"] = json!(self.status);
        line["code"] = json!(self.code);
        line["duration_ms"] = (self.started.elapsed().as_micros() as f64 / 1000.0).into();
        // The line is one write to a file in append mode, so lines from several processes do not mix.
        let written = (&self.log.file).write_all(format!("{line}\n").as_bytes());
        self.log.is_failing.store(written.is_err(), Ordering::Release);
    }
}
