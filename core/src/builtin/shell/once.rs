//! Runs one command to its end, for a toolset that has no `ps` and so no background.

use std::sync::Arc;

use super::interpreter::{Interpreter, MAX_ARGUMENT_BYTES};
use super::report::{Circumstances, shares};
use super::steps::MAX_COMMAND_BYTES;
use super::{Shell, Start, WindowsShell, plan_at};
use crate::outcome::{Result, error};
use crate::policy::Judgement;
use crate::process::{Plan, Status};
use crate::settings::Seconds;
use crate::text::clip;
use crate::tool::ToolContext;
use crate::workspace::ResolvedPath;

pub(in crate::builtin) enum CommandSpec {
    /// A program with its arguments, which no shell reads.
    Program { name: String, arguments: Vec<String> },
    /// A script for the named shell.
    Script { shell: String, script: String },
}

/// How a command ended, and what it printed.
pub(in crate::builtin) struct CommandResult {
    pub(in crate::builtin) status: Status,
    pub(in crate::builtin) exit_code: Option<i32>,
    /// Standard output and standard error.
    pub(in crate::builtin) streams: [String; 2],
    pub(in crate::builtin) omitted_bytes: u64,
    pub(in crate::builtin) sandbox: &'static str,
    pub(in crate::builtin) circumstances: Circumstances,
    /// How the sandbox may have made it fail.
    pub(in crate::builtin) hint: Option<String>,
}

impl CommandSpec {
    fn words(&self) -> Vec<&str> {
        match self {
            Self::Program { name, arguments } => std::iter::once(name).chain(arguments).map(String::as_str).collect(),
            Self::Script { script, .. } => vec![script],
        }
    }

    /// Refuses what no process can be given.
    pub(in crate::builtin) fn checked(self) -> Result<Self> {
        let words = self.words();
        if words.iter().any(|word| word.contains('\0')) {
            return Err(error!(
                InvalidArguments,
                "the command holds a NUL, which no program can be given. Take it out."
            ));
        }
        if words.iter().map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES + 1 {
            return Err(error!(TooLarge, "a command may have at most {MAX_COMMAND_BYTES} bytes. Put it in a file."));
        }
        if matches!(self, Self::Program { .. }) && words.iter().any(|word| word.len() > MAX_ARGUMENT_BYTES) {
            return Err(error!(TooLarge, "an argument may have at most {MAX_ARGUMENT_BYTES} bytes. Put it in a file."));
        }
        Ok(self)
    }

    pub(in crate::builtin) fn judge(&self, judgement: &mut Judgement<'_>) {
        match self {
            Self::Program { .. } => judgement.program(&self.words().into_iter().map(Into::into).collect::<Vec<_>>()),
            Self::Script { shell, script } if WindowsShell::named(shell).is_some() => judgement.foreign_line(script),
            Self::Script { script, .. } => judgement.line(script),
        }
    }

    /// Returns the command as a person would type it.
    pub(in crate::builtin) fn line(&self) -> String {
        match self {
            Self::Program { .. } => shlex::try_join(self.words()).unwrap_or_default(),
            Self::Script { script, .. } => script.clone(),
        }
    }
}

impl Shell {
    /// Runs `command` and keeps `budget` bytes of its output. A command that fails is still a result.
    pub(in crate::builtin) async fn run_to_end(
        self: &Arc<Self>,
        context: &ToolContext,
        command: &CommandSpec,
        folder: &ResolvedPath,
        kill_after: Seconds,
        budget: usize,
    ) -> Result<CommandResult> {
        let cwd = format!("./{}", folder.shown);
        let mut setup = self.setup(context, Start { cwd: Some(&cwd), ..Start::default() }).await?;
        let plan = match command {
            CommandSpec::Program { name, arguments } => {
                let is_path = name.contains(std::path::is_separator);
                let wanted = if is_path { folder.path.join(name) } else { name.into() };
                let path = setup.variables.find_program(&wanted.to_string_lossy()).ok_or_else(|| {
                    let problem = if is_path { "is not an executable file" } else { "is not a program on PATH" };
                    error!(NotFound, "`{}` {problem}. Check the name, or run it through a shell.", clip(name, 200))
                })?;
                plan_at(path, name, arguments)?
            }
            CommandSpec::Script { shell, script } => {
                let interpreter = Interpreter::choose(context, Some(shell), &setup.variables)?;
                setup.variables.set("SHELL", &interpreter.program);
                Plan::of(script.clone(), interpreter.action(script))
            }
        };
        let job = self.start_and_wait(context, Plan { kill_after, ..plan }, setup, Seconds::NONE).await?;
        let report = job.report();
        let excerpts = report.steps[0].streams.each_ref();
        let shares = shares(&excerpts, budget);
        let [(stdout, cut_out), (stderr, cut_errors)] = [0, 1].map(|stream| excerpts[stream].cut(shares[stream]));
        let hint = match report.status {
            Status::Failed => job.sandbox.hint(&format!("{stdout}{stderr}")),
            _ => None,
        };
        Ok(CommandResult {
            status: report.status,
            exit_code: report.exit_code,
            hint,
            streams: [stdout, stderr],
            omitted_bytes: cut_out + cut_errors,
            sandbox: job.sandbox.name(),
            circumstances: Circumstances::of(&job, &report),
        })
    }
}
