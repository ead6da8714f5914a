//! Resumes a suspended call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backend::{CallRecord, CallState};
use super::claim::Claim;
use super::{Backoff, Update, call_id_in, not_in_store, now};
use crate::os::lock;
use crate::outcome::{Outcome, Result, ToolError, error};
use crate::pipeline::{Pipeline, Route};
use crate::runtime;
use crate::tool::{ToolContext, Wait, parse_call_id};

/// What came of trying to claim a call.
enum Found {
    /// This process is to run it. `step` is the one that it was suspended at, if it had reached one.
    Claimed {
        claim: Claim,
        record: Box<CallRecord>,
        step: Option<String>,
    },
    /// What it waits for has not happened yet. This is its `pending` outcome.
    Waiting(Outcome),
    /// Another resume is running it.
    Running,
    Ended(Outcome),
}

impl Route {
    /// Resumes the call that `id` leads to. Gives `pending` again if it still has to wait after `timeout`.
    ///
    /// `resumer` is the context of the operation that asks for this, and `parent` is that operation's parent.
    pub(crate) async fn resume(
        self: &Arc<Self>,
        resumer: &ToolContext,
        parent: Option<&ToolContext>,
        id: &str,
        timeout: Duration,
    ) -> Result<Outcome> {
        let call_id = call_id_in(id).ok_or_else(|| not_in_store(id))?;
        let deadline = Instant::now().checked_add(timeout);
        let mut backoff = Backoff::new();
        loop {
            // This is checked first, because a refusal after the claim would be stored as the call's outcome.
            self.pipeline.check_open(resumer)?;
            let outcome = match self.try_claim(resumer, &call_id, id).await? {
                Found::Ended(outcome) => return Ok(outcome),
                Found::Claimed { claim, record, step } => {
                    Some(self.run_again(resumer, parent, claim, *record, step).await?)
                }
                Found::Waiting(outcome) => Some(outcome),
                // Its outcome will be this resume's too, so wait for it whatever the timeout is.
                Found::Running => None,
            };
            let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
            if let Some(outcome) = outcome
                && (outcome.pending.is_none() || is_late)
            {
                return Ok(outcome);
            }
            backoff.sleep(resumer).await?;
        }
    }

    /// Claims the call if it is ready to run. Errors name it by `given_id`, which is the id that the caller used.
    async fn try_claim(&self, resumer: &ToolContext, call_id: &str, given_id: &str) -> Result<Found> {
        let backend = self.pipeline.backend()?;
        let record = backend.call(call_id.into()).await?;
        let Some(record) = record.filter(|record| resumer.caller().covers(&record.caller)) else {
            return Err(not_in_store(given_id));
        };
        if record.kit != self.pipeline.config.full_name() {
            return Err(error!(
                NotFound,
                "{given_id} is a call to the kit `{}`, and only a kit of that name can resume it.", record.kit
            ));
        }
        // A stored outcome is the tool's too, so reading it needs the same permission as calling the tool.
        let caller = record.caller.clone().narrowed(resumer.caller().clone())?;
        self.entry(&record.tool, &caller)?;

        let wait = match &record.state {
            CallState::Waiting { wait } => wait,
            CallState::Done { outcome, .. } => return Ok(Found::Ended((**outcome).clone())),
            CallState::Running { .. } if record.is_running() => return Ok(Found::Running),
            CallState::Running { .. } => {
                return Ok(Found::Ended(Outcome::failure(error!(
                    Failed,
                    "outcome unknown: the process that resumed `{}` stopped in mid-run, so the work may or may not have been done. It is not run again. Check its effects.",
                    record.tool
                ))));
            }
            CallState::Live { .. } => {
                return Err(error!(
                    Conflict,
                    "{given_id} belongs to a call that waits by itself, and cannot be resumed."
                ));
            }
        };
        if let Some(earlier) = &record.after
            && let Some(earlier) = backend.call(earlier.clone()).await?
            && (earlier.is_running() || matches!(earlier.state, CallState::Waiting { .. }))
        {
            return Ok(Found::Waiting(record.pending_outcome()));
        }

        let mut running = record.clone();
        let step = match wait {
            Wait::Approval(approval) => {
                let Some(decision) = approval.decision(&record.tool) else {
                    return Ok(Found::Waiting(record.pending_outcome()));
                };
                running.decisions.insert(approval.step.clone(), decision);
                running.approvals.push((**approval).clone());
                Some(approval.step.clone())
            }
            Wait::Task { id } => {
                let task = backend.task(id.clone()).await?;
                if task.is_some_and(|task| task.finished_at.is_none()) {
                    return Ok(Found::Waiting(record.pending_outcome()));
                }
                Some(id.clone())
            }
            Wait::Call { .. } => None,
        };
        running.version += 1;
        running.state = CallState::Running { until: now() + self.pipeline.lease() };
        match Claim::take(self.pipeline.clone(), record, running.clone()).await? {
            Some(claim) => Ok(Found::Claimed { claim, record: running.into(), step }),
            None => Ok(Found::Running),
        }
    }

    /// Takes a claimed call through the whole pipeline again, and stores its outcome.
    async fn run_again(
        self: &Arc<Self>,
        resumer: &ToolContext,
        parent: Option<&ToolContext>,
        mut claim: Claim,
        record: CallRecord,
        step: Option<String>,
    ) -> Result<Outcome> {
        let CallRecord { id, tool, arguments, caller, decisions, shell_state, tool_call_id, trace, .. } = record;
        let number = parse_call_id(&id).ok_or_else(|| not_in_store(&id))?;
        let caller = caller.narrowed(resumer.caller().clone())?;
        let context = ToolContext::new(number, parent, caller, self.clone(), resumer.token().child_token());
        let context = context.under_remote(None, trace);
        context.share_effects_of(resumer);
        {
            let mut journal = context.journal_or_new();
            journal.decisions = decisions;
            journal.resumed_for = step;
            journal.tool_call_id = tool_call_id;
        }
        if let Some(stored) = shell_state
            && let Some(own) = self.pipeline.caller_spaces.shell_state(&context)
        {
            lock(&own).catch_up(stored);
        }
        claim.context = Some(context.clone());

        // This runs on our threads, since a plain function may keep the host's busy for longer than the lease.
        let _heartbeat = runtime::spawn_abortable(keep_renewing_lease(self.pipeline.clone(), id.clone()));
        let mut outcome = self.clone().run(context, tool, Ok(arguments)).await;
        if let Some(error) = &outcome.error
            && error.is_interruption()
            && claim.release().await?
        {
            let message = format!("{error} Nothing has run, and the call can be resumed again.");
            return Err(ToolError::new(error.code(), message));
        }
        claim.keep();

        // A call that has been suspended again has written its own record.
        if outcome.pending.is_none() {
            let end = |record: &mut CallRecord| {
                record.state = CallState::Done { outcome: outcome.clone().into(), at: now() };
                Ok(Update::Write(()))
            };
            // The tool has run, so its caller must hear how that went even if the store fails.
            if let Err(error) = self.pipeline.update_record(&id, end).await {
                outcome.text += &format!("\n[This outcome could not be stored: {error}]");
            }
        }
        Ok(outcome)
    }
}

/// Shows other processes that the call is still running, until the future is dropped.
async fn keep_renewing_lease(pipeline: Arc<Pipeline>, call_id: String) -> Result<()> {
    loop {
        tokio::time::sleep(Duration::from_secs_f64(pipeline.lease() / 4.0)).await;
        let renew = |record: &mut CallRecord| {
            let CallState::Running { until } = &mut record.state else { return Ok(Update::Skip(())) };
            *until = now() + pipeline.lease();
            Ok(Update::Write(()))
        };
        // After a failure, there are three more tries before the lease ends.
        let _ = pipeline.update_record(&call_id, renew).await;
    }
}
