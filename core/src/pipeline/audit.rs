//! The audit log: one JSON line for each call, refused ones too.
//!
//! Any argument may be a secret, so a line holds only their names. For built-in tools it also holds
//! the values that say what was touched or run, with every known secret masked.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Instant, SystemTime};

use serde_json::{Value, json};

use super::Pipeline;
use super::secrets::mask_value;
use crate::outcome::{ErrorCode, Result, SetupError, error};
use crate::policy::{Mask, is_secret_variable, mask_url_passwords, url_login};
use crate::text::clip;
use crate::tool::{Body, ToolContext};

const SHOWN: [&str; 20] = [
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
const MAX_VALUE_BYTES: usize = 4000;

pub(super) struct AuditLog {
    file: File,
    /// The last line could not be written.
    is_failing: AtomicBool,
}

impl AuditLog {
    pub(super) fn open(path: &Path) -> Result<Self, SetupError> {
        let open = || {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            if path.metadata().is_ok_and(|facts| !facts.is_file()) {
                return Err(std::io::Error::other("it is not a regular file"));
            }
            File::options().append(true).create(true).mode(0o600).open(path)
        };
        let file = open().map_err(|error| {
            SetupError(format!("settings: `audit_log`: cannot write to {}: {error}.", path.display()))
        })?;
        Ok(Self { file, is_failing: false.into() })
    }
}

/// Written when dropped, so that a call which is abandoned has its line too.
pub(super) struct AuditLine<'a> {
    log: &'a AuditLog,
    pipeline: &'a Pipeline,
    context: &'a ToolContext,
    line: Value,
    /// Variables' values, which a command may spell out.
    variables: Mask,
    started: Instant,
    pub(super) code: Option<ErrorCode>,
    pub(super) status: crate::Status,
}

impl Pipeline {
    pub(super) fn audit<'a>(
        &'a self,
        context: &'a ToolContext,
        tool: &str,
        arguments: Option<&Value>,
    ) -> Option<AuditLine<'a>> {
        let (log, caller) = (self.audit_log.as_ref()?, context.caller());
        let line = json!({
            "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(), "call_id": context.call_id(),
            "parent_id": context.parent_id(), "user_id": caller.user_id, "session_id": caller.session_id, "tool": clip(tool, 128),
        });
        let mut line = AuditLine {
            log,
            pipeline: self,
            context,
            line,
            variables: Mask::default(),
            started: Instant::now(),
            code: Some(ErrorCode::Cancelled),
            status: crate::Status::Error,
        };
        arguments.inspect(|arguments| line.describe(arguments));
        Some(line)
    }
}

impl AuditLine<'_> {
    /// Nothing runs unrecorded. This call's own line is the next try.
    pub(super) fn require_working(&self) -> Result<()> {
        match self.log.is_failing.load(Ordering::Acquire) {
            true => Err(error!(Denied, "the audit log could not be written, and calls are refused until it can.")),
            false => Ok(()),
        }
    }

    pub(super) fn describe(&mut self, arguments: &Value) {
        let entry = self.pipeline.registry.get(self.line["tool"].as_str().unwrap_or_default(), &Default::default());
        let is_built_in = entry.is_ok_and(|entry| matches!(entry.tool.body, Body::BuiltIn(_)));
        let shown = |(name, value): (&String, &Value)| {
            let value = if is_built_in && SHOWN.contains(&name.as_str()) { outline(value) } else { Value::Null };
            (clip(name, 60).into_owned(), value)
        };
        self.line["arguments"] = arguments.as_object().into_iter().flatten().take(100).map(shown).collect();
        if is_built_in
            && ["command", "commands", "package", "executable", "script"]
                .iter()
                .any(|name| arguments.get(name).is_some())
        {
            let inherited = self.context.services().environment().iter().filter(|(name, _)| is_secret_variable(name));
            // Masking any text at all would let a call blank out its own command.
            let may_be_secret = |(name, value): &(&String, &str)| {
                is_secret_variable(name.as_ref()) || !value.contains(char::is_whitespace)
            };
            let own = arguments["env"]
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(|(name, value)| Some((name, value.as_str()?)));
            let own = own.filter(may_be_secret).map(|(_, value)| value);
            let set = own.chain(self.pipeline.keys.env.set.values().map(String::as_str));
            for value in inherited.filter_map(|(_, value)| value.to_str()).chain(set) {
                self.variables.add(value);
            }
            for (_, value) in self.context.services().environment().iter() {
                mask_url_passwords(&value.to_string_lossy(), &mut self.variables);
            }
        }
    }

    pub(super) fn note_approval(&mut self) {
        self.line["approved"] = true.into();
    }
}

impl Drop for AuditLine<'_> {
    fn drop(&mut self) {
        let mut line = self.line.take();
        self.variables.extend(&self.pipeline.secrets.of(self.context).unwrap_or_default());
        mask_value(&self.variables, &mut line["arguments"]);
        for value in line["arguments"].as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
            if let Some(text) = value.as_str() {
                *value = clip(text, MAX_VALUE_BYTES).into();
            }
        }
        line["status"] = json!(self.status);
        line["code"] = json!(self.code);
        line["duration_ms"] = (self.started.elapsed().as_micros() as f64 / 1000.0).into();
        // One write to a file in append mode, so lines from several processes do not mix.
        let written = (&self.log.file).write_all(format!("{line}\n").as_bytes());
        self.log.is_failing.store(written.is_err(), Ordering::Release);
    }
}

/// A value as one string. A plan gives its commands: its tool steps get lines of their own.
fn outline(value: &Value) -> Value {
    let mut lines = Vec::new();
    crate::policy::each_command(value, &mut |line| lines.push(without_logins(&without_assignments(line))));
    lines.join("\n").into()
}

/// Masks what a command gives to an environment variable, or to an option that is named like a secret.
fn without_assignments(mut line: &str) -> String {
    let mut masked = String::new();
    while let Some((before, value)) = line.split_once('=') {
        let name = before.rsplit(|c: char| !(c.is_ascii_alphanumeric() || "_-".contains(c))).next().unwrap_or_default();
        masked.extend([before, "="]);
        line = value;
        let is_variable =
            name.starts_with(|c: char| c.is_ascii_uppercase()) && !name.contains(|c: char| c.is_ascii_lowercase());
        if is_variable || is_secret_variable(name.as_ref()) {
            let mut closer = None;
            let ends = |c: char| {
                closer =
                    if closer == Some(c) { None } else { closer.or("'\"(".find(c).map(|at| ['\'', '"', ')'][at])) };
                closer.is_none() && (c.is_whitespace() || ";&|".contains(c))
            };
            line = &value[value.find(ends).unwrap_or(value.len())..];
            masked.push_str("[redacted]");
        }
    }
    masked + line
}

/// Masks the `user:password` of each URL.
fn without_logins(line: &str) -> String {
    let mask = |(index, part): (usize, &str)| match url_login(part) {
        Some(login) if index > 0 => format!("[redacted]{}", &part[login.len()..]),
        _ => part.to_owned(),
    };
    line.split("://").enumerate().map(mask).collect::<Vec<_>>().join("://")
}
