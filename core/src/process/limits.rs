//! The host's limits on a job, which no argument of a call can lift.

use super::Status;
use crate::os::process::{Limit, Quota};
use crate::outcome::{ErrorCode, ToolError};
use crate::settings::{Config, Seconds};

#[derive(Clone, Copy)]
pub(crate) struct JobLimits {
    /// It holds for each command's process tree.
    pub(crate) quota: Quota,
    pub(crate) time: Seconds,
}

/// A limit for which a job was killed.
#[derive(Clone)]
pub(crate) struct LimitHit {
    pub(crate) setting: &'static str,
    /// Its value, with the unit.
    amount: String,
    /// What the job's status becomes.
    pub(super) status: Status,
}

impl JobLimits {
    pub(crate) const NONE: Self = Self { quota: Quota { tasks: 0, memory_bytes: 0 }, time: Seconds::NONE };

    pub(crate) fn of(config: &Config) -> Self {
        Self { quota: config.sandbox.quota(), time: config.limits.command_seconds }
    }

    /// Whether the time limit comes no later than a call's own `kill_after`.
    pub(super) fn ends_before(&self, kill_after: Seconds) -> bool {
        self.time != Seconds::NONE && (kill_after == Seconds::NONE || self.time.duration() <= kill_after.duration())
    }

    /// When a job with this `kill_after` is killed.
    pub(crate) fn lifetime(&self, kill_after: Seconds) -> Seconds {
        if self.ends_before(kill_after) { self.time } else { kill_after }
    }

    pub(super) fn time_hit(&self) -> LimitHit {
        LimitHit { setting: "limits.command_seconds", amount: self.time.to_string(), status: Status::TimedOut }
    }

    pub(super) fn quota_hit(&self, limit: Limit) -> LimitHit {
        let (setting, amount) = match limit {
            Limit::Memory => ("sandbox.memory_mb", format!("{} MB", self.quota.memory_bytes >> 20)),
            Limit::Tasks => ("sandbox.processes", format!("{} processes and threads", self.quota.tasks)),
        };
        LimitHit { setting, amount, status: Status::Killed }
    }
}

impl LimitHit {
    pub(crate) fn error(&self) -> ToolError {
        let Self { setting, amount, status } = self;
        let code = if *status == Status::TimedOut { ErrorCode::Timeout } else { ErrorCode::CommandFailed };
        let message = format!(
            "the job reached the host's limit of {amount} ({setting}), and was killed with all that it started."
        );
        ToolError::new(code, message)
    }
}
