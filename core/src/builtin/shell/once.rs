//! Runs one command to its end, for a toolset that has no `ps` and so no background.

use std::sync::Arc;

use super::interpreter::{Interpreter, MAX_ARGUMENT_BYTES};
use super::report::shares;
use super::steps::MAX_COMMAND_BYTES;
use super::{Shell, Start, plan_at};
use crate::outcome::{Result, error};
use crate::policy::Judgement;
use crate::process::{Plan, Status};
use crate::sandbox;
use crate::settings::Seconds;
use crate::text::clip;
use crate::tool::ToolContext;
use crate::workspace::Place;

pub(in crate::builtin) enum Launch {
    /// No shell reads these.
    Program {
        name: String,
        arguments: Vec<String>,
    },
    Script {
        shell: String,
        script: String,
    },
}

pub(in crate::builtin) struct Ended {
    pub(in crate::builtin) status: Status,
    pub(in crate::builtin) exit_code: Option<i32>,
    /// Standard output and standard error.
    pub(in crate::builtin) streams: [String; 2],
    pub(in crate::builtin) omitted_bytes: u64,
    pub(in crate::builtin) sandbox: &'static str,
    /// How the sandbox may have made it fail.
    pub(in crate::builtin) hint: Option<String>,
}

impl Launch {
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
            return Err(error!(InvalidArguments, "the command holds a NUL, which no program can be given."));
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
            Self::Script { script, .. } => judgement.line(script),
        }
    }

    /// As a person would type it.
    pub(in crate::builtin) fn line(&self) -> String {
        match self {
            Self::Program { .. } => shlex::try_join(self.words()).unwrap_or_default(),
            Self::Script { script, .. } => script.clone(),
        }
    }
}

impl Shell {
    /// However the command ends, that is the result, with `budget` bytes of its output.
    pub(in crate::builtin) async fn once(
        self: &Arc<Self>,
        context: &ToolContext,
        launch: &Launch,
        folder: &Place,
        kill_after: Seconds,
        budget: usize,
    ) -> Result<Ended> {
        let cwd = format!("./{}", folder.shown);
        let mut setup = self.setup(context, Start { cwd: Some(&cwd), ..Start::default() }).await?;
        let plan = match launch {
            Launch::Program { name, arguments } => {
                let is_path = name.contains('/');
                let wanted = if is_path { folder.path.join(name) } else { name.into() };
                let path = setup.variables.find_program(&wanted.to_string_lossy()).ok_or_else(|| {
                    let problem = if is_path { "is not an executable file" } else { "is not a program on PATH" };
                    error!(NotFound, "`{}` {problem}. Check the name, or run it through a shell.", clip(name, 200))
                })?;
                plan_at(path, name, arguments)?
            }
            Launch::Script { shell, script } => {
                let interpreter = Interpreter::choose(context, Some(shell), &setup.variables)?;
                setup.variables.set("SHELL", &interpreter.program);
                Plan::of(script.clone(), interpreter.action(script))
            }
        };
        let job = self.attend(context, Plan { kill_after, ..plan }, setup, Seconds::NONE).await?;
        let report = job.report();
        let excerpts = report.steps[0].streams.each_ref();
        let shares = shares(&excerpts, budget);
        let [(stdout, cut_out), (stderr, cut_errors)] = [0, 1].map(|stream| excerpts[stream].cut(shares[stream]));
        let has_failed = report.status == Status::Failed;
        Ok(Ended {
            status: report.status,
            exit_code: report.exit_code,
            hint: has_failed
                .then(|| sandbox::hint(job.backend, job.is_offline, &format!("{stdout}{stderr}")))
                .flatten(),
            streams: [stdout, stderr],
            omitted_bytes: cut_out + cut_errors,
            sandbox: sandbox::name(job.backend),
        })
    }
}
