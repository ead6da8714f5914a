//! A worker's side of tasks. The back end decides what runs when, and each attempt is a call through the pipeline.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::backend::{Attempt, Task, Worker};
use crate::log::log;
use crate::outcome::{Result, error};
use crate::pipeline::route::Client;
use crate::pipeline::{Mailbox, Request, Route};
use crate::tool::{Event, ToolContext};

impl Route {
    /// Runs this kit's tasks, each as the caller who deferred it, until `context` is cancelled.
    pub(crate) async fn work(
        self: Arc<Self>,
        context: &ToolContext,
        concurrency: usize,
        until_idle: bool,
    ) -> Result<()> {
        let backend = self.pipeline.backend()?.clone();
        self.pipeline.check_open(context)?;
        if !context.caller().is_host() {
            return Err(error!(Denied, "a worker runs every caller's tasks, so only the kit itself can start one."));
        }
        let names = self.pipeline.registry.names_where(|spec| spec.task.is_some());
        if names.is_empty() || concurrency == 0 {
            return Err(error!(
                InvalidArguments,
                "a worker needs a kit with at least one task, and a `concurrency` of 1 or more."
            ));
        }
        // Attempts start on our threads, so the environment is copied here, on the host's.
        self.host_environment();
        let kit = self.pipeline.config.full_name();
        let stop = context.token().clone();
        let start = {
            let stop = stop.clone();
            Arc::new(move |task, attempt| self.start_attempt(task, attempt, stop.child_token()))
        };
        backend.work(Worker { kit, names, concurrency, until_idle, stop, start }).await
    }

    fn start_attempt(&self, task: Task, attempt: u32, cancel: CancellationToken) -> Attempt {
        let events = Arc::<Mailbox>::default();
        let looks_at_tasks = Arc::<AtomicBool>::default();
        let route = self.for_concurrent_calls(Client {
            events: Some(events.clone()),
            looks_at_tasks: Some(looks_at_tasks.clone()),
            ..Client::default()
        });
        // Every attempt has the same call id, so that a tool can use it to make its own effects idempotent.
        let call_id = u128::from_be_bytes(blake3::hash(task.id.as_bytes()).as_bytes().as_chunks().0[0]);
        let context = ToolContext::new(call_id, None, task.caller, route.clone(), cancel.clone());
        let context = context.under_remote(None, task.trace);
        log!(Info, "attempt {attempt} at the task `{}` starts, as {}", task.name, task.id);
        context.journal_or_new().attempt = Some(attempt);
        Attempt {
            outcome: Box::pin(route.run(context, task.name, Ok(task.arguments))),
            cancel,
            progress: Box::new(move || latest_progress(&events)),
            looks_at_tasks,
        }
    }

    /// Tells the worker, if this call is part of a task, that it may be waiting for another task.
    pub(crate) fn note_look_at_tasks(&self) {
        if let Some(looks_at_tasks) = &self.client.looks_at_tasks {
            looks_at_tasks.store(true, Ordering::Relaxed);
        }
    }
}

/// Empties the mailbox, and gives the last report of progress that was in it.
fn latest_progress(events: &Mailbox) -> Option<Value> {
    let mut latest = None;
    while let Some(request) = events.take() {
        if let Request::Event(Event::Progress { progress, total, message, .. }) = request {
            latest = Some((progress, total, message));
        }
    }
    let (progress, total, message) = latest?;
    Some(json!({"progress": progress, "total": total, "message": message}))
}
