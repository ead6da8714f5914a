//! The audit record of each call, refused ones too. It goes to the audit log as a line of JSON, and to the host.
//!
//! Any argument may be a secret, so a line holds only their names. For built-in tools it also holds
//! the values that say what was touched or run, with every known secret masked.

mod file;
mod redact;

use std::time::{Instant, SystemTime};

use serde_json::{Map, Value, json};

use super::registry::MAX_NAME;
use super::secrets::mask_strings;
use super::{Pipeline, Route, Topic};
use crate::log::{LogLevel, is_enabled, log};
use crate::outcome::{ErrorCode, Outcome, Result, Status, ToolError, error};
use crate::policy::{Mask, is_secret_variable, mask_url_passwords};
use crate::runtime;
use crate::text::clip;
use crate::tool::{Caller, ToolContext};
pub(super) use file::AuditLog;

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

/// One call's record. If it is dropped before it is complete, the call has been abandoned, and is recorded as cancelled.
pub(super) struct AuditLine<'a> {
    pipeline: &'a Pipeline,
    context: &'a ToolContext,
    /// It is null once it has been written.
    line: Value,
    /// What to mask in the arguments, besides the caller's credentials.
    mask: Mask,
    started: Instant,
}

impl Pipeline {
    /// Whether anyone wants the records of this kit's calls.
    pub(super) fn is_audited(&self) -> bool {
        self.audit_log.is_some() || self.handlers.takes_audit() || is_enabled(LogLevel::Debug)
    }

    /// Starts a call's record, if anyone wants it.
    pub(super) fn start_audit<'a>(
        &'a self,
        context: &'a ToolContext,
        tool: &str,
        arguments: Option<&Value>,
    ) -> Option<AuditLine<'a>> {
        if !self.is_audited() {
            return None;
        }
        context.keep_effects();
        let line = json!({
            "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            "call_id": context.call_id(),
            "parent_id": context.parent_id(),
            "user_id": context.caller().user_id,
            "session_id": context.caller().session_id,
            "tool": clip(tool, MAX_NAME),
        });
        let mut audit = AuditLine { pipeline: self, context, line, mask: Mask::default(), started: Instant::now() };
        if let Some(arguments) = arguments {
            audit.set_arguments(arguments);
        }
        Some(audit)
    }
}

impl<'a> AuditLine<'a> {
    /// Refuses the call while the log is failing, so that nothing runs unrecorded. The refusal's line is the next try.
    pub(super) fn check_writable(&self) -> Result<()> {
        if self.pipeline.audit_log.as_ref().is_some_and(AuditLog::is_failing) {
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

    /// Writes the record with the call's outcome, and waits until the host has taken it.
    pub(super) async fn complete(mut self, outcome: &Outcome) {
        let Some((route, topic)) = self.write(outcome.status, outcome.error.as_ref().map(ToolError::code)) else {
            return;
        };
        // The call is over, so its record is handed over even if it has been cancelled.
        let context = self.context.detached(None);
        if let Err(error) = self.pipeline.ask_handler(route, &context, topic, "`on_audit`").await {
            log!(Error, "the audit record of {} was not taken: {error}", context.call_id());
        }
    }

    /// Writes the record to the logs. If the host wants it too, this gives the way there and the question.
    fn write(&mut self, status: Status, code: Option<ErrorCode>) -> Option<(&'a Route, Topic)> {
        let Self { pipeline, context, .. } = *self;
        let mut line = self.line.take();
        let mut effects = context.effects().unwrap_or_default().to_json();
        if let Some(credentials) = pipeline.secrets.mask_for(context) {
            mask_strings(&credentials, &mut effects);
            self.mask.extend(&credentials);
        }
        // Masking comes first, because it would not recognise a secret that has been cut short.
        mask_strings(&self.mask, &mut line["arguments"]);
        for value in line["arguments"].as_object_mut().into_iter().flat_map(Map::values_mut) {
            if let Some(text) = value.as_str() {
                *value = clip(text, MAX_VALUE_BYTES).into();
            }
        }
        for (name, value) in effects.as_object_mut().into_iter().flatten() {
            line[name] = value.take();
        }
        line["status"] = json!(status);
        line["code"] = json!(code);
        line["duration_ms"] = (self.started.elapsed().as_micros() as f64 / 1000.0).into();

        if let Some(log) = &pipeline.audit_log {
            log.append(&line);
        }
        log!(Debug, "call {line}");
        let route = Route::of(context).filter(|_| pipeline.handlers.takes_audit())?;
        Some((route, Topic::Audit { record: line }))
    }
}

impl Drop for AuditLine<'_> {
    fn drop(&mut self) {
        if self.line.is_null() {
            return;
        }
        let Some((route, topic)) = self.write(Status::Error, Some(ErrorCode::Cancelled)) else { return };
        match self.pipeline.handlers.in_rust(&topic) {
            // A Rust program's `on_audit` is a plain function, which has run by the time its future is made.
            Some(function) => drop(runtime::catch_panic(|| Ok(function(self.context.clone(), topic)))),
            None => route.host.tell(self.pipeline.id, self.context, topic),
        }
    }
}
