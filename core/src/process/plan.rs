//! What a job runs: its steps, what each one waits for, and what their commands share.

use std::ffi::OsString;

use serde_json::Value;

use super::{Carrier, JobLimits};
use crate::os::fs::WorkingFolder;
use crate::os::process::Launcher;
use crate::policy::Variables;
use crate::sandbox::Confinement;
use crate::settings::Seconds;
use crate::workspace::Recording;

pub(crate) struct Plan {
    /// The steps, in the order in which they were written.
    pub(crate) steps: Vec<Step>,
    /// A failure skips every step that has not started.
    pub(crate) strict: bool,
    /// Standard output is discarded.
    pub(crate) quiet: bool,
    pub(crate) kill_after: Seconds,
    /// `kill_after` is only for the steps, and not for the processes that they leave running.
    pub(crate) spares_leftovers: bool,
    /// Whether the caller wrote a list, and so expects a result for each step.
    pub(crate) is_list: bool,
    /// The most output that untrusted code may write. Setting it marks the plan as untrusted.
    ///
    /// Such a job is killed with no grace period: at `kill_after`, past this many bytes, or when its first process
    /// ends. `ps` does not show it.
    pub(crate) max_output: Option<u64>,
    /// The steps are killed once they have written this many bytes. What they leave running is not.
    pub(crate) stop_after_bytes: Option<u64>,
}

impl Plan {
    /// A plan that runs one program. `words` are as in [`Action::Command`].
    pub(crate) fn single(label: String, words: Vec<OsString>) -> Self {
        Self::of(label, Action::Command { words, variables: Variables::default() })
    }

    /// A plan with one step.
    pub(crate) fn of(label: String, action: Action) -> Self {
        let step = Step { label, action, follows: Vec::new(), needs: Vec::new() };
        Self {
            steps: vec![step],
            strict: false,
            quiet: false,
            kill_after: Seconds::NONE,
            spares_leftovers: false,
            is_list: false,
            max_output: None,
            stop_after_bytes: None,
        }
    }

    pub(super) fn is_untrusted(&self) -> bool {
        self.max_output.is_some()
    }
}

pub(crate) struct Step {
    /// The command or tool, as it is shown to people.
    pub(crate) label: String,
    pub(crate) action: Action,
    /// The steps that must have ended first, in whatever way.
    pub(crate) follows: Vec<usize>,
    /// The steps that must have succeeded first.
    pub(crate) needs: Vec<usize>,
}

pub(crate) enum Action {
    Command {
        /// A program's path, followed by its arguments from its name on.
        words: Vec<OsString>,
        /// The variables that it gets in addition to those in the job's [`Setup`].
        variables: Variables,
    },
    Tool {
        name: String,
        input: Value,
    },
}

/// What all the commands of one job share.
pub(crate) struct Setup {
    pub(crate) launcher: Launcher,
    /// The folder that they start in. It is closed once the last of them has started.
    pub(crate) folder: Option<WorkingFolder>,
    pub(crate) variables: Variables,
    /// Standard input. Every command reads its own copy.
    pub(crate) input: Option<String>,
    /// The commands run on a terminal.
    pub(crate) interactive: bool,
    pub(crate) confinement: Confinement,
    pub(crate) limits: JobLimits,
    /// This is set if what the commands change is tracked.
    pub(crate) recording: Option<Recording>,
    /// This is set if the commands take over the shell's state, and hand it on.
    pub(crate) carrier: Option<Carrier>,
}
