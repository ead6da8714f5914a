//! The status of a job and of its steps.

use std::fmt;

use serde::Serialize;

use super::{Excerpt, LimitHit};

/// The state of a job or of one of its steps. Only a step can be waiting or skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Waiting,
    Skipped,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    Killed,
    OutputLimitExceeded,
}

impl Status {
    pub(crate) fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A job at one moment.
pub(crate) struct Report {
    pub(crate) status: Status,
    /// The exit code of the first step that failed.
    pub(crate) exit_code: Option<i32>,
    /// The plan has ended, but processes that it started have not.
    pub(crate) has_leftover_processes: bool,
    pub(crate) limit_hit: Option<LimitHit>,
    /// Says that the shell's state is not what the caller would expect.
    pub(crate) state_note: Option<String>,
    pub(crate) steps: Vec<StepReport>,
}

pub(crate) struct StepReport {
    pub(crate) status: Status,
    pub(crate) exit_code: Option<i32>,
    /// Standard output and standard error.
    pub(crate) streams: [Excerpt; 2],
}
