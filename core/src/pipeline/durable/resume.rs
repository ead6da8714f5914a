//! Takes up a call that was put aside.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::backend::{CallRecord, CallState};
use super::taken::{Taken, is_interruption};
use super::{Pace, missing, now};
use crate::outcome::{Outcome, Result, ToolError, error};
use crate::pipeline::Route;
use crate::runtime;
use crate::tool::{Journal, ToolContext, Wait};

/// The call that an approval's or a task's id was made in, or a call's own id.
pub(crate) fn call_of(id: &str) -> Option<String> {
    id.split('_').nth(1).filter(|number| number.len() == 32).map(|number| format!("call_{number}"))
}

enum Found {
    Taken(Taken, Box<CallRecord>, Option<String>),
    Waiting(Outcome),
    Running,
    Ended(Outcome),
}

impl Route {
    /// Gives `pending` again if the call still has to wait after `patience`. `asking` is the context of whoever resumes it.
    pub(crate) async fn resume(
        self: &Arc<Self>,
        asking: &ToolContext,
        parent: Option<&ToolContext>,
        id: &str,
        patience: Duration,
    ) -> Result<Outcome> {
        let (call, deadline, mut pace) =
            (call_of(id).ok_or_else(|| missing(id))?, Instant::now().checked_add(patience), Pace::new());
        loop {
            // A refusal after the call has been taken would be stored as its outcome.
            self.pipeline.is_open(asking, None)?;
            let outcome = match self.take(asking, &call, id).await? {
                Found::Ended(outcome) => return Ok(outcome),
                Found::Taken(taken, record, step) => Some(self.run_again(asking, parent, taken, *record, step).await?),
                Found::Waiting(outcome) => Some(outcome),
                // Another process has it, and its outcome will be this one's too.
                Found::Running => None,
            };
            let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            if let Some(outcome) = outcome.filter(|outcome| outcome.pending.is_none() || is_late) {
                return Ok(outcome);
            }
            pace.pause(asking).await?;
        }
    }

    /// `id` is what the caller gave.
    async fn take(&self, asking: &ToolContext, call: &str, id: &str) -> Result<Found> {
        let (pipeline, backend) = (&self.pipeline, self.pipeline.backend()?);
        let record = backend.call(call.into()).await?;
        let mut record =
            record.filter(|record| record.caller.owner() == asking.caller().owner()).ok_or_else(|| missing(id))?;
        if record.kit != pipeline.keys.full_name() {
            return Err(error!(
                NotFound,
                "{id} is a call to the kit `{}`, and only a kit of that name can resume it.", record.kit
            ));
        }
        // A stored outcome is the tool's too, so it needs the same permission.
        self.entry(&record.tool, &record.caller.clone().narrowed(asking.caller().clone())?)?;
        let wait = match &record.state {
            CallState::Waiting { wait } => wait.clone(),
            CallState::Done { outcome, .. } => return Ok(Found::Ended((**outcome).clone())),
            CallState::Running { until } if now() <= *until => return Ok(Found::Running),
            CallState::Running { .. } => {
                let unknown = error!(
                    Failed,
                    "outcome unknown: the process that resumed `{}` stopped in mid-run, so the work may or may not have been done. It is not run again. Check its effects.",
                    record.tool
                );
                return Ok(Found::Ended(Err(unknown).into()));
            }
            CallState::Live { .. } => {
                return Err(error!(Conflict, "{id} belongs to a call that waits by itself, and cannot be resumed."));
            }
        };
        if let Some(earlier) = &record.after
            && backend.call(earlier.clone()).await?.is_some_and(|earlier| earlier.holds_others_up())
        {
            return Ok(Found::Waiting(record.pending()));
        }
        let waiting = record.clone();
        let step = match wait {
            Wait::Approval(approval) => {
                let Some(settled) = approval.settled(&record.tool) else { return Ok(Found::Waiting(record.pending())) };
                record.decisions.insert(approval.step.clone(), settled);
                record.approvals.push(*approval.clone());
                Some(approval.step)
            }
            Wait::Task { id } if backend.task(id.clone()).await?.is_some_and(|task| task.finished_at.is_none()) => {
                return Ok(Found::Waiting(record.pending()));
            }
            Wait::Task { id } => Some(id),
            Wait::Call { .. } => None,
        };
        (record.version, record.state) = (record.version + 1, CallState::Running { until: now() + pipeline.lease() });
        Ok(match Taken::take(pipeline.clone(), waiting, record.clone()).await? {
            Some(taken) => Found::Taken(taken, record.into(), step),
            None => Found::Running,
        })
    }

    async fn run_again(
        self: &Arc<Self>,
        asking: &ToolContext,
        parent: Option<&ToolContext>,
        mut taken: Taken,
        record: CallRecord,
        step: Option<String>,
    ) -> Result<Outcome> {
        let CallRecord { id, tool, arguments, caller, decisions, .. } = record;
        let number = u128::from_str_radix(&id["call_".len()..], 16).map_err(|_| missing(&id))?;
        let caller = caller.narrowed(asking.caller().clone())?;
        let context = ToolContext::new(number, parent, caller, self.clone(), asking.token().child_token());
        let mut journal = Journal::default();
        (journal.decisions, journal.expected) = (decisions, step);
        let _ = context.journal().set(Mutex::new(journal).into());
        taken.watch(context.clone());

        // On our threads, since a plain function may keep the host's busy for longer than the lease.
        let (pipeline, call) = (self.pipeline.clone(), id.clone());
        let _heartbeat = runtime::on_our_threads::<(), _>(async move {
            loop {
                tokio::time::sleep(Duration::from_secs_f64(pipeline.lease() / 4.0)).await;
                let renew = |record: &mut CallRecord| {
                    let CallState::Running { until } = &mut record.state else { return Ok(((), false)) };
                    *until = now() + pipeline.lease();
                    Ok(((), true))
                };
                let _ = pipeline.update(&call, renew).await;
            }
        });
        let mut outcome = self.clone().run(context, tool, Ok(arguments)).await;
        if let Some(error) = outcome.error.as_ref().filter(|error| is_interruption(error))
            && taken.hand_back().await?
        {
            let message = format!("{error} Nothing has run, and the call can be resumed again.");
            return Err(ToolError::new(error.code(), message));
        }
        taken.keep();
        if outcome.pending.is_none() {
            let done = |record: &mut CallRecord| {
                record.state = CallState::Done { outcome: outcome.clone().into(), at: now() };
                Ok(((), true))
            };
            // The tool has run, and its caller must hear how that went.
            if let Err(error) = self.pipeline.update(&id, done).await {
                outcome.text += &format!("\n[This outcome could not be stored: {error}]");
            }
        }
        Ok(outcome)
    }
}

impl CallRecord {
    fn holds_others_up(&self) -> bool {
        match self.state {
            CallState::Running { until } => now() <= until,
            CallState::Waiting { .. } => true,
            CallState::Live { .. } | CallState::Done { .. } => false,
        }
    }
}
