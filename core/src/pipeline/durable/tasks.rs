//! Tasks as a host sees them: deferring one, waiting for it, and running them through the pipeline.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::approvals::oversees;
use super::backend::{Attempt, Task, TaskRecord, TaskStatus, Worker};
use super::{Pace, missing, now, stop_for};
use crate::os::lock;
use crate::outcome::{Outcome, Result, error};
use crate::pipeline::route::Client;
use crate::pipeline::{Mailbox, Pipeline, Request, Route, admit};
use crate::tool::{Caller, Event, Journal, ToolContext, Wait, digest};

const MAX_ARGUMENT_BYTES: usize = 16 * 1024 * 1024;

impl Pipeline {
    /// Gives the task's id. `running` is the call that defers it, if one does.
    pub(crate) async fn defer(
        &self,
        context: &ToolContext,
        running: Option<&ToolContext>,
        name: &str,
        arguments: Value,
        key: Option<String>,
    ) -> Result<String> {
        self.is_open(context, None)?;
        let (entry, kit) = (self.registry.task(name, context.caller())?, self.keys.full_name());
        let arguments =
            admit(&entry, arguments).map_err(|error| error.within(format_args!("invalid arguments for `{name}`")))?;
        self.refuse_secrets(context, &arguments)?;
        if arguments.to_string().len() > MAX_ARGUMENT_BYTES {
            return Err(error!(
                TooLarge,
                "a task's arguments may have at most {MAX_ARGUMENT_BYTES} bytes. Pass a path or an id instead."
            ));
        }
        // A durable tool that runs again, like a task that is retried, finds the task that it deferred before.
        let replayed = running.and_then(|running| {
            let journal = &mut *lock(running.journal().get()?);
            (journal.is_durable || journal.attempt.is_some())
                .then(|| running.own_id("task", &journal.step(&json!([name, arguments]))))
        });
        let keyed =
            key.map(|key| blake3::hash(json!([kit, name, context.caller().owner(), key]).to_string().as_bytes()));
        let id = keyed
            .map(|hash| format!("task_{}", &hash.to_hex()[..32]))
            .or(replayed)
            .unwrap_or_else(|| context.own_id("task", ""));
        let (policy, asked) = (entry.tool.spec.task.unwrap_or_default(), digest(&arguments));
        let (caller, retries, backoff) = (context.caller().clone(), policy.retries, policy.backoff.as_f64());
        let task = Task { id, kit, name: name.into(), arguments, caller, retries, backoff, created_at: now() };
        let stored = self.backend()?.enqueue(task).await?.task;
        if digest(&stored.arguments) != asked {
            return Err(error!(Conflict, "{} has this idempotency key, and other arguments.", stored.id));
        }
        Ok(stored.id)
    }

    pub(crate) async fn task(&self, caller: &Caller, id: &str) -> Result<TaskRecord> {
        let record = self.backend()?.task(id.into()).await?;
        record.filter(|record| oversees(caller, &record.task.caller)).ok_or_else(|| missing(id))
    }

    pub(crate) async fn tasks(
        &self,
        caller: &Caller,
        status: Option<TaskStatus>,
        limit: usize,
    ) -> Result<Vec<TaskRecord>> {
        let mut tasks = self.backend()?.tasks((!caller.is_host()).then(|| caller.owner()), status, limit).await?;
        tasks.retain(|record| oversees(caller, &record.task.caller));
        Ok(tasks)
    }

    /// A task that has ended stays as it is.
    pub(crate) async fn cancel_task(&self, caller: &Caller, id: &str) -> Result<TaskRecord> {
        self.task(caller, id).await?;
        self.backend()?.cancel(id.into()).await?;
        self.task(caller, id).await
    }

    /// A durable call stops here until the task has ended. Any other waits, and passes on its progress.
    pub(crate) async fn task_outcome(
        &self,
        context: &ToolContext,
        running: Option<&ToolContext>,
        id: &str,
        patience: Option<Duration>,
    ) -> Result<Outcome> {
        let durable = running.filter(|running| running.journal().get().is_some_and(|journal| lock(journal).is_durable));
        durable.and_then(|running| running.journal().get()).inspect(|journal| lock(journal).reach(id));
        let (deadline, mut pace, mut told) =
            (patience.and_then(|patience| Instant::now().checked_add(patience)), Pace::new(), None);
        loop {
            let record = self.task(context.caller(), id).await?;
            if let Some(outcome) = record.outcome.filter(|_| record.finished_at.is_some()) {
                return Ok(outcome);
            }
            if let Some(running) = durable {
                return Err(stop_for(running, Wait::Task { id: id.into() }));
            }
            if let Some(news) = record.progress.filter(|news| told.as_ref() != Some(news)) {
                let progress = news["progress"].as_f64().unwrap_or_default();
                running.unwrap_or(context).progress(progress, news["total"].as_f64(), news["message"].as_str());
                told = Some(news);
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(error!(Timeout, "{id} has not ended yet, and may still finish. Is a worker running?"));
            }
            pace.pause(context).await?;
        }
    }
}

impl Route {
    /// Tells the worker, if this call is part of a task.
    pub(crate) fn note_look_at_tasks(&self) {
        if let Some(looks) = &self.client.looks_at_tasks {
            looks.store(true, Ordering::Relaxed);
        }
    }

    /// Runs this kit's tasks, each as the caller who deferred it, until `context` is cancelled.
    pub(crate) async fn work(
        self: Arc<Self>,
        context: &ToolContext,
        concurrency: usize,
        until_idle: bool,
    ) -> Result<()> {
        let (backend, names, stop) =
            (self.pipeline.backend()?.clone(), self.pipeline.registry.task_names(), context.token().clone());
        self.pipeline.is_open(context, None)?;
        if !context.caller().is_host() {
            return Err(error!(Denied, "a worker runs every caller's tasks, so only the kit itself can start one."));
        }
        if names.is_empty() || concurrency == 0 {
            return Err(error!(
                InvalidArguments,
                "a worker needs a kit with at least one task, and a `concurrency` of 1 or more."
            ));
        }
        // Attempts start on our threads, so the environment is copied now, on the host's.
        self.shared_environment();
        let (kit, stopping) = (self.pipeline.keys.full_name(), stop.clone());
        let start = Arc::new(move |task: Task, attempt| {
            let events = Arc::<Mailbox>::default();
            let looks_at_tasks = Arc::<AtomicBool>::default();
            let route = self.side_by_side(Client {
                events: Some(events.clone()),
                looks_at_tasks: Some(looks_at_tasks.clone()),
                ..Client::default()
            });
            // Every attempt has the same call id, so that a tool can make its own effects idempotent by it.
            let number = u128::from_be_bytes(blake3::hash(task.id.as_bytes()).as_bytes().as_chunks().0[0]);
            let context = ToolContext::new(number, None, task.caller, route.clone(), stopping.child_token());
            let mut journal = Journal::default();
            journal.attempt = Some(attempt);
            let _ = context.journal().set(Mutex::new(journal).into());
            let latest = move || {
                let news = std::iter::from_fn(|| events.take()).filter_map(|event| match event {
                    Request::Event(Event::Progress { progress, total, message, .. }) => {
                        Some((progress, total, message))
                    }
                    _ => None,
                });
                news.last()
                    .map(|(progress, total, message)| json!({"progress": progress, "total": total, "message": message}))
            };
            let cancel = context.token().clone();
            Attempt {
                outcome: Box::pin(route.run(context, task.name, Ok(task.arguments))),
                cancel,
                progress: Box::new(latest),
                looks_at_tasks,
            }
        });
        backend.work(Worker { kit, names, concurrency, until_idle, stop, start }).await
    }
}
