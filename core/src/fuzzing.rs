//! Exposes private parsers to the targets in `fuzz/`. Only `--cfg fuzzing` compiles this.

#![allow(missing_docs, reason = "each item stands for the one that it calls")]

use std::sync::Arc;

use serde_json::Value;

use crate::outcome::Result;
use crate::policy::{CommandRules, Judgement};
use crate::process::Action;
use crate::text::{Document, patch, unified_diff};
use crate::{Settings, SetupError, Toolkit};

/// Each path that `patch` names, and what its hunks make of `file`.
pub fn patch(file: &[u8], patch: &str) -> Result<Vec<(String, Result<Vec<u8>>)>> {
    let parts = patch::parse(patch, &mut |_| decode(file).unwrap_or_default())?;
    Ok(parts.into_iter().map(|part| (part.path, patch::apply(file, &part.hunks))).collect())
}

pub fn diff(name: &str, old: &str, new: &str) -> String {
    unified_diff(Some(name), Some(name), old, new)
}

pub fn decode(file: &[u8]) -> Option<String> {
    Document::open(file).ok().map(|document| document.text.into())
}

/// One step of a parsed plan, with the indices of the steps that it waits for.
#[derive(Debug)]
pub struct Step {
    /// The command line, or `None` for a step that calls a tool.
    pub command: Option<String>,
    pub follows: Vec<usize>,
    pub needs: Vec<usize>,
}

pub fn plan(kit: &Toolkit, command: &Value, parallel: bool) -> Result<Vec<Step>> {
    let steps = crate::builtin::shell::parse_plan(command, parallel, &Arc::new(kit.route()).context(), None);
    let plain = |step: crate::process::Step| Step {
        command: if matches!(step.action, Action::Command { .. }) { Some(step.label) } else { None },
        follows: step.follows,
        needs: step.needs,
    };
    Ok(steps?.into_iter().map(plain).collect())
}

/// The command lines of a plan that the command rules get to see.
pub fn judged_commands(plan: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    crate::policy::each_command(plan, &mut |line| lines.push(line.into()));
    lines
}

pub struct Schema(crate::schema::Schema);

impl Schema {
    pub fn compile(source: &Value) -> Result<Self, String> {
        crate::schema::Schema::compile(source).map(Self)
    }

    pub fn is_valid(&self, value: &Value) -> bool {
        self.0.check(value, "the value").is_ok()
    }

    pub fn admit(&self, arguments: &mut Value) -> Result<(), String> {
        self.0.admit(arguments)
    }
}

pub struct Rules(CommandRules);

impl Rules {
    pub fn new(settings: &Settings) -> Result<Self, SetupError> {
        CommandRules::new(&settings.config.commands).map(Self)
    }

    pub fn allow_line(&self, line: &str) -> bool {
        self.allow(|judgement| judgement.line(line))
    }

    pub fn allow_program(&self, words: &[String]) -> bool {
        self.allow(|judgement| judgement.program(words))
    }

    /// Whether the command that `show` presents may run without approval.
    fn allow(&self, show: impl FnOnce(&mut Judgement<'_>)) -> bool {
        let Some(mut judgement) = self.0.judge() else { return true };
        show(&mut judgement);
        matches!(judgement.conclude(), Ok(None))
    }
}

/// The settings as a saved kit stores them.
pub fn with_absolute_paths(settings: &Settings) -> Result<Value, String> {
    settings.with_absolute_paths()
}

/// Makes a kit without trying its sandbox, which runs a program, or its audit log, which makes a file.
pub fn assemble(mut settings: Settings) -> Result<Toolkit, SetupError> {
    settings.config.audit_log = None;
    Toolkit::assemble(settings)
}
