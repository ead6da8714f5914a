//! Runs a kit's tasks. Every request to the server carries the attempt's token, which is void after another delivery.
//!
//! It polls through the SDK's client. The SDK's own worker needs a thread to itself, and holds back heartbeats.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use serde_json::Value;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request};
use temporalio_common::protos::temporal::api::common::v1::Payloads;
use temporalio_common::protos::temporal::api::failure::v1::failure::FailureInfo;
use temporalio_common::protos::temporal::api::failure::v1::{ApplicationFailureInfo, Failure};
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    PollActivityTaskQueueRequest, PollActivityTaskQueueResponse as Delivery, RecordActivityTaskHeartbeatRequest,
    RespondActivityTaskCompletedRequest, RespondActivityTaskFailedRequest,
};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::payload::{pack, unpack};
use super::queue::AttemptHistory;
use super::server::{Server, identity};
use crate::outcome::{ErrorCode, Outcome, Result, ToolError};
use crate::pipeline::{Attempt, Task, Worker};
use crate::runtime;
use crate::tasks::{MAX_LOSSES, SUSPECT_LOSSES, lost, retry_after, was_interrupted};
use crate::text::clip;

const POLLERS: usize = 4;
/// The server answers an empty poll after a minute.
const LONGEST_POLL: Duration = Duration::from_secs(70);
/// A stopping worker keeps polling for this long. A task on its way to a dropped poll would wait for its lease to pass.
const STOP_GRACE: Duration = Duration::from_millis(200);
/// Progress and cancellation travel with the heartbeat, so it comes at least this often.
const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// The server's list lags, so it has to stay empty for this long.
const IDLE_AFTER: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Texts that every heartbeat repeats are cut to this length.
const MAX_TEXT_BYTES: usize = 4000;

struct RunningWorker {
    server: Arc<Server>,
    worker: Worker,
    /// A slot is held from before a poll until its task has ended.
    slots: Arc<Semaphore>,
    /// Its one permit is held by the suspect that may run.
    suspects: Semaphore,
}

pub(super) async fn serve(server: Arc<Server>, worker: Worker) -> Result<()> {
    // A server that is missing now is a mistake in the settings. One that goes missing later is waited for.
    worker.stop.run_until_cancelled(server.has_open_tasks(&worker.kit, &worker.names)).await.transpose()?;
    let slots = Arc::new(Semaphore::new(worker.concurrency.min(Semaphore::MAX_PERMITS)));
    let running_worker = Arc::new(RunningWorker { server, worker, slots, suspects: Semaphore::new(1) });
    let mut parts = JoinSet::new();
    for _ in 0..running_worker.worker.concurrency.min(POLLERS) {
        parts.spawn(running_worker.clone().take_tasks());
    }
    if running_worker.worker.until_idle {
        let running_worker = running_worker.clone();
        parts.spawn(async move {
            running_worker.worker.stop.run_until_cancelled(running_worker.idle()).await.unwrap_or(Ok(()))
        });
    }
    let mut served = Ok(());
    while let Some(ended) = parts.join_next().await {
        running_worker.worker.stop.cancel();
        served = served.and(runtime::task_result(ended));
    }
    served
}

impl RunningWorker {
    /// Ends when there is nothing left to do.
    async fn idle(&self) -> Result<()> {
        let mut quiet_since = None;
        loop {
            match self.server.has_open_tasks(&self.worker.kit, &self.worker.names).await {
                Ok(false) if quiet_since.get_or_insert_with(Instant::now).elapsed() >= IDLE_AFTER => return Ok(()),
                Ok(false) => {}
                Err(error) if error.code() != ErrorCode::Failed => return Err(error),
                _ => quiet_since = None,
            }
            sleep(IDLE_AFTER / 4).await;
        }
    }

    /// Takes tasks while there is room for them, and ends after the last of them has.
    async fn take_tasks(self: Arc<Self>) -> Result<()> {
        let stop = &self.worker.stop;
        let mut running = JoinSet::new();
        let mut result = Ok(());
        while let Some(Ok(slot)) = stop.run_until_cancelled(self.slots.clone().acquire_owned()).await {
            while running.try_join_next().is_some() {}
            let stopped = async {
                stop.cancelled().await;
                sleep(STOP_GRACE).await;
                Ok(Delivery::default())
            };
            match or(self.poll(), stopped).await {
                Ok(delivery) if delivery.task_token.is_empty() => {}
                Ok(delivery) => {
                    let running_worker = self.clone();
                    running.spawn(async move {
                        // Should this fail, the lease passes and the task runs again.
                        let _ = running_worker.attempt(delivery).await;
                        drop(slot);
                    });
                }
                Err(error) if error.code() == ErrorCode::Failed => {
                    stop.run_until_cancelled(sleep(RETRY_PAUSE)).await;
                }
                Err(error) => {
                    result = Err(error);
                    stop.cancel();
                }
            }
        }
        running.join_all().await;
        result
    }

    async fn poll(&self) -> Result<Delivery> {
        let mut request = Request::new(PollActivityTaskQueueRequest {
            namespace: self.server.namespace(),
            task_queue: Some(self.server.queue(&self.worker.kit)),
            identity: identity(),
            ..Default::default()
        });
        request.set_timeout(LONGEST_POLL);
        let polled = self.server.client().await?.poll_activity_task_queue(request).await;
        polled.map(|delivery| delivery.into_inner()).map_err(|status| self.server.refusal(&status))
    }

    async fn attempt(&self, delivery: Delivery) -> Result<()> {
        let Delivery { task_token, activity_id, input, heartbeat_details, heartbeat_timeout, attempt, .. } = delivery;
        let history = AttemptHistory::read(heartbeat_details.as_ref())?;
        let id = self.server.own_id(&activity_id);
        let mut lease = Lease { server: &self.server, id, token: task_token, history };
        let task = match unpack::<Task>(input.as_ref()) {
            Ok(task) if self.worker.names.contains(&task.name) && !self.worker.stop.is_cancelled() => task,
            _ => {
                lease.history.declined += 1;
                return lease.hand_back("The worker has no code for this task, or is stopping.", RETRY_PAUSE).await;
            }
        };
        let attempt = attempt.unsigned_abs().saturating_sub(lease.history.declined);
        let losses = attempt.saturating_sub(1 + lease.history.failures + lease.history.returned);
        if losses >= MAX_LOSSES {
            return lease.finish(lost()).await;
        }
        // The lease is that of the kit that deferred the task.
        let term = heartbeat_timeout.and_then(|term| Duration::try_from(term).ok()).filter(|term| !term.is_zero());
        let interval = (term.unwrap_or(self.server.lease) / 4).min(MAX_HEARTBEAT_INTERVAL);
        let mut permit = None;
        if losses >= SUSPECT_LOSSES {
            permit = self.suspects.try_acquire().ok();
            if permit.is_none() {
                lease.history.declined += 1;
                return lease.hand_back("The worker is running another task that has lost workers.", RETRY_PAUSE).await;
            }
            // The server chooses what it delivers. Suspects that came with this one need time to be handed back.
            sleep(interval).await;
            if lease.renew().await == Ok(false) {
                return Ok(());
            }
        }
        let policy = Task { arguments: Value::Null, ..task.clone() };
        let Attempt { outcome, cancel, progress, looks_at_tasks } = (self.worker.start)(task, attempt);
        let heartbeat = async {
            loop {
                sleep(interval).await;
                // A task that waits for another gives up its permit, since the other may be a suspect too.
                if looks_at_tasks.load(Ordering::Relaxed) {
                    drop(permit.take());
                }
                lease.set_progress(progress());
                if lease.renew().await == Ok(false) {
                    cancel.cancel();
                }
            }
        };
        let outcome: Outcome = or(outcome, heartbeat).await;
        lease.set_progress(progress());
        if was_interrupted(&self.worker, &outcome) {
            lease.history.returned += 1;
            // The delay lets our own polls end, so that the task goes to another worker.
            return lease.hand_back("The worker is stopping.", STOP_GRACE * 2).await;
        }
        match retry_after(&policy, lease.history.failures, &outcome) {
            Some(delay) => lease.retry(outcome, delay).await,
            None => lease.finish(outcome).await,
        }
    }
}

/// One delivery of a task.
struct Lease<'a> {
    server: &'a Arc<Server>,
    id: String,
    token: Vec<u8>,
    history: AttemptHistory,
}

impl Lease<'_> {
    fn set_progress(&mut self, progress: Option<Value>) {
        let Some(mut progress) = progress else { return };
        if let Some(Value::String(message)) = progress.get_mut("message") {
            *message = clip(message, MAX_TEXT_BYTES).to_string();
        }
        self.history.progress = Some(progress);
    }

    fn report(&self) -> Result<Payloads> {
        pack("the task ran, but its outcome", &self.history)
    }

    /// Sends a heartbeat. Returns false if the attempt no longer holds the task.
    async fn renew(&self) -> Result<bool> {
        let request = RecordActivityTaskHeartbeatRequest {
            namespace: self.server.namespace(),
            task_token: self.token.clone(),
            details: Some(self.report()?),
            identity: identity(),
            ..Default::default()
        };
        let mut client = self.server.client().await?;
        let heartbeat = client.record_activity_task_heartbeat(Request::new(request));
        let answer = self.server.request_optional(Code::NotFound, heartbeat).await?;
        // Someone asked with Temporal's own tools. The task then ends as it does with ours.
        if answer.is_some_and(|answer| answer.cancel_requested) {
            self.server.clone().cancel(self.id.clone()).await?;
        }
        Ok(answer.is_some_and(|answer| !answer.cancel_requested))
    }

    async fn retry(mut self, outcome: Outcome, delay: f64) -> Result<()> {
        let why = clip(&outcome.text, MAX_TEXT_BYTES).to_string();
        let brief = outcome.error.map(|error| ToolError::new(error.code(), clip(error.message(), MAX_TEXT_BYTES)));
        self.history.outcome = brief.map(Outcome::failure);
        self.history.failures += 1;
        self.hand_back(&why, Duration::try_from_secs_f64(delay).unwrap_or_default()).await
    }

    async fn hand_back(self, why: &str, delay: Duration) -> Result<()> {
        // For a standalone activity, the server drops heartbeat details that come with a failure.
        self.renew().await?;
        let next = ApplicationFailureInfo { next_retry_delay: delay.try_into().ok(), ..Default::default() };
        self.fail(why, next).await
    }

    async fn finish(mut self, outcome: Outcome) -> Result<()> {
        self.history.outcome = Some(outcome);
        let report = self.report().or_else(|too_large| {
            self.history.outcome = Some(Err(too_large).into());
            self.report()
        })?;
        if let Some(failed) = self.history.outcome.as_ref().filter(|outcome| !outcome.is_ok()) {
            let last = ApplicationFailureInfo { non_retryable: true, details: Some(report), ..Default::default() };
            return self.fail(&failed.text, last).await;
        }
        let request = RespondActivityTaskCompletedRequest {
            namespace: self.server.namespace(),
            task_token: self.token,
            result: Some(report),
            identity: identity(),
            ..Default::default()
        };
        let mut client = self.server.client().await?;
        self.server.request(client.respond_activity_task_completed(Request::new(request))).await?;
        Ok(())
    }

    async fn fail(&self, why: &str, next: ApplicationFailureInfo) -> Result<()> {
        let failure_info = Some(FailureInfo::ApplicationFailureInfo(next));
        let request = RespondActivityTaskFailedRequest {
            namespace: self.server.namespace(),
            task_token: self.token.clone(),
            failure: Some(Failure { message: clip(why, 500).to_string(), failure_info, ..Default::default() }),
            identity: identity(),
            ..Default::default()
        };
        let mut client = self.server.client().await?;
        self.server.request(client.respond_activity_task_failed(Request::new(request))).await?;
        Ok(())
    }
}
