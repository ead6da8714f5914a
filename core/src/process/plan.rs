//! What a job runs: steps, and what each one waits for.

use std::ffi::OsString;

use serde_json::Value;

use crate::policy::Variables;
use crate::settings::Seconds;

pub(crate) struct Plan {
    /// In written order.
    pub(crate) steps: Vec<Step>,
    /// A failure skips every step that has not started.
    pub(crate) strict: bool,
    /// Drops standard output.
    pub(crate) quiet: bool,
    pub(crate) kill_after: Seconds,
    /// Whether the caller wrote a list, and so expects a result for each step.
    pub(crate) is_list: bool,
    /// Set for untrusted code. It is killed with no grace: at `kill_after`, past this much output, or
    /// when its first process ends. `ps` does not show it.
    pub(crate) max_output: Option<u64>,
}

impl Plan {
    /// Runs one program. `words` are as in [`Action::Command`].
    pub(crate) fn single(label: String, words: Vec<OsString>) -> Self {
        Self::of(label, Action::Command { words, variables: Variables::default() })
    }

    /// Has one step.
    pub(crate) fn of(label: String, action: Action) -> Self {
        let step = Step { label, action, follows: Vec::new(), needs: Vec::new() };
        Self {
            steps: vec![step],
            strict: false,
            quiet: false,
            kill_after: Seconds::NONE,
            is_list: false,
            max_output: None,
        }
    }
}

pub(crate) struct Step {
    /// The command or tool, as people are shown it.
    pub(crate) label: String,
    pub(crate) action: Action,
    /// Steps that must have ended, in whatever way.
    pub(crate) follows: Vec<usize>,
    /// Steps that must have succeeded.
    pub(crate) needs: Vec<usize>,
}

pub(crate) enum Action {
    Command {
        /// A program's path, followed by its arguments from its name on.
        words: Vec<OsString>,
        /// Beside those that all the job's commands get.
        variables: Variables,
    },
    Tool {
        name: String,
        input: Value,
    },
}
