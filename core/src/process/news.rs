//! Tells of the end of a job whose call has already returned: the host at once, and the model with its next result.

use super::job::State;
use super::{Job, Status};
use crate::tool::{Event, ToolContext};

/// The end that a caller awaits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    OfPlan,
    /// The plan had ended, but it had left processes running, as with `&`.
    OfProcesses,
}

impl Job {
    /// Tells the host that the end which the caller awaits has come.
    pub(super) fn announce_end(&self, context: &ToolContext, state: &State) {
        if state.awaited.is_some() {
            let (job_id, status, exit_code) = (self.id.clone(), state.status.to_string(), state.exit_code());
            context.emit(|call_id| Event::JobEnded { call_id, job_id, status, exit_code });
        }
    }

    /// The line that tells a model of the end that it has awaited, once that has come.
    pub(super) fn news(&self) -> Option<String> {
        let state = self.state();
        let ending = match state.awaited? {
            End::OfPlan if state.status.has_ended() => match state.exit_code() {
                Some(code) => format!("{}, exit code {code}", state.status),
                None => state.status.to_string(),
            },
            // Only the shell's exit code is known, which says nothing of theirs.
            End::OfProcesses if state.is_gone() => "the processes that it left running are gone".into(),
            _ => return None,
        };
        Some(format!("[Background job {} has ended: {ending}.]", self.id))
    }

    /// Notes that a result has shown the caller `status`. If that is the end that it awaits, no news need follow.
    pub(crate) fn mark_shown(&self, status: Status, has_leftover_processes: bool) {
        let mut state = self.state();
        let awaits_leftovers = has_leftover_processes && state.awaited == Some(End::OfProcesses);
        state.is_end_told |= status.has_ended() && !awaits_leftovers;
    }
}
