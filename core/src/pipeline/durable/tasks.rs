//! Tasks as their callers see them: deferring one, listing and cancelling them, and waiting for one.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::backend::{Task, TaskRecord, TaskStatus};
use super::{Backoff, may_manage, not_in_store, now, stop_for};
use crate::outcome::{Outcome, Result, error};
use crate::pipeline::Pipeline;
use crate::tool::{Caller, ToolContext, Wait, digest};

const MAX_ARGUMENT_BYTES: usize = 16 * 1024 * 1024;

impl Pipeline {
    /// Queues a task, and gives its id. `running` is the call that defers it, if one does.
    pub(crate) async fn defer(
        &self,
        context: &ToolContext,
        running: Option<&ToolContext>,
        name: &str,
        arguments: Value,
        idempotency_key: Option<String>,
    ) -> Result<String> {
        let found = self.registry.task(name, context.caller());
        let (entry, arguments) = self.admit(context, found.as_ref(), Ok(arguments), None)?;
        self.refuse_secrets(context, &arguments)?;
        if arguments.to_string().len() > MAX_ARGUMENT_BYTES {
            return Err(error!(
                TooLarge,
                "a task's arguments may have at most {MAX_ARGUMENT_BYTES} bytes. Pass a path or an id instead."
            ));
        }

        let kit = self.config.full_name();
        // The step is counted even where a key decides the id, so that the later steps keep their names.
        let id_from_step = running.and_then(|running| id_from_step(running, name, &arguments));
        let id = if let Some(key) = idempotency_key {
            let hash = blake3::hash(json!([kit, name, context.caller().owner(), key]).to_string().as_bytes());
            format!("task_{}", &hash.to_hex()[..32])
        } else {
            id_from_step.unwrap_or_else(|| context.derived_id("task", ""))
        };

        let policy = entry.tool.spec.task.unwrap_or_default();
        let arguments_digest = digest(&arguments);
        let task = Task {
            id,
            kit,
            name: name.into(),
            arguments,
            caller: context.caller().clone(),
            retries: policy.retries,
            backoff: policy.backoff.as_f64(),
            created_at: now(),
            trace: context.trace_headers(),
        };
        let stored = self.backend()?.enqueue(task).await?.task;
        if digest(&stored.arguments) != arguments_digest {
            return Err(error!(Conflict, "{} has this idempotency key, and other arguments.", stored.id));
        }
        Ok(stored.id)
    }

    /// Finds a task. Another caller's is reported as missing.
    pub(crate) async fn task(&self, caller: &Caller, id: &str) -> Result<TaskRecord> {
        let record = self.backend()?.task(id.into()).await?;
        let record = record.filter(|record| may_manage(caller, &record.task.caller)).ok_or_else(|| not_in_store(id))?;
        Ok(record.without_trace())
    }

    /// Lists the caller's tasks, the newest first.
    pub(crate) async fn tasks(
        &self,
        caller: &Caller,
        status: Option<TaskStatus>,
        limit: usize,
    ) -> Result<Vec<TaskRecord>> {
        let owner = if caller.is_host() { None } else { Some(caller.owner()) };
        let mut tasks = self.backend()?.tasks(owner, status, limit).await?;
        tasks.retain(|record| may_manage(caller, &record.task.caller));
        Ok(tasks.into_iter().map(TaskRecord::without_trace).collect())
    }

    /// Cancels a task, and gives its record. One that has ended stays as it is.
    pub(crate) async fn cancel_task(&self, caller: &Caller, id: &str) -> Result<TaskRecord> {
        // The first look-up checks that the task is this caller's.
        self.task(caller, id).await?;
        self.backend()?.cancel(id.into()).await?;
        self.task(caller, id).await
    }

    /// Gives a task's outcome. Until there is one, a durable call that is `running` is suspended. Any other caller
    /// waits here, and passes on the task's progress.
    pub(crate) async fn task_outcome(
        &self,
        context: &ToolContext,
        running: Option<&ToolContext>,
        id: &str,
        timeout: Option<Duration>,
    ) -> Result<Outcome> {
        let mut durable_call = None;
        if let Some(mut journal) = running.and_then(ToolContext::journal)
            && journal.is_durable
        {
            journal.reach(id);
            durable_call = running;
        }
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let mut backoff = Backoff::new();
        let mut last_report = None;
        loop {
            let record = self.task(context.caller(), id).await?;
            if record.finished_at.is_some()
                && let Some(outcome) = record.outcome
            {
                return Ok(outcome);
            }
            if let Some(call) = durable_call {
                return Err(stop_for(call, Wait::Task { id: id.into() }));
            }
            if let Some(report) = record.progress
                && last_report.as_ref() != Some(&report)
            {
                let progress = report["progress"].as_f64().unwrap_or_default();
                running.unwrap_or(context).progress(progress, report["total"].as_f64(), report["message"].as_str());
                last_report = Some(report);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(error!(Timeout, "{id} has not ended yet, and may still finish. Is a worker running?"));
            }
            backoff.sleep(context).await?;
        }
    }
}

/// An id for a task that is the same each time `running` defers it. So a durable tool that is resumed, or a task that
/// is retried, finds the task that it deferred before. Any other call runs only once, and gets `None`.
fn id_from_step(running: &ToolContext, name: &str, arguments: &Value) -> Option<String> {
    let mut journal = running.journal()?;
    if !journal.is_durable && journal.attempt.is_none() {
        return None;
    }
    let step = journal.next_step(&json!([name, arguments]));
    Some(running.derived_id("task", &step))
}
