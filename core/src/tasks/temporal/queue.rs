//! Tasks as standalone activities: starting, reading, listing and cancelling them. A kit has one queue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request};
use temporalio_common::protos::temporal::api::activity::v1::activity_execution_outcome::Value as ActivityOutcome;
use temporalio_common::protos::temporal::api::common::v1::{ActivityType, Payloads, RetryPolicy};
use temporalio_common::protos::temporal::api::enums::v1::{
    ActivityExecutionStatus as Phase, ActivityIdReusePolicy, PendingActivityState,
};
use temporalio_common::protos::temporal::api::failure::v1::failure::FailureInfo;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    CountActivityExecutionsRequest, DescribeActivityExecutionRequest, DescribeActivityExecutionResponse,
    ListActivityExecutionsRequest, StartActivityExecutionRequest, TerminateActivityExecutionRequest,
};

use super::payload::{pack, unpack};
use super::server::{
    A_MONTH, LONGEST_LAG, MAX_PARALLEL_REQUESTS, PAGE, Server, escape, gather, identity, request_id, wait_until_listed,
};
use crate::os::lock;
use crate::outcome::{Outcome, Result, error};
use crate::pipeline::{Task, TaskRecord, TaskStatus};
use crate::tasks::cancelled;

/// The server's lists lag behind, so a listing reads this many of the newest tasks directly.
const RECENT: usize = 100;

/// What one attempt tells the next, in the activity's heartbeat details. The last one's is the activity's result.
///
/// The server counts every delivery as an attempt. Those that are not counted here lost their worker.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct AttemptHistory {
    pub(super) failures: u32,
    /// Attempts that started, and were handed back by a worker that was stopping.
    pub(super) returned: u32,
    /// Deliveries that were handed back without being started.
    pub(super) declined: u32,
    pub(super) progress: Option<Value>,
    pub(super) outcome: Option<Outcome>,
}

impl AttemptHistory {
    /// Reads a heartbeat's details or a result. The first attempt has neither.
    pub(super) fn read(payloads: Option<&Payloads>) -> Result<Self> {
        match payloads {
            Some(payloads) if !payloads.payloads.is_empty() => unpack(Some(payloads)),
            _ => Ok(Self::default()),
        }
    }
}

/// Ends the activity type of `owner`'s tasks. Lists give the type, so one caller's tasks are found without reading all.
fn owner_suffix(owner: &str) -> String {
    format!("/{}", &blake3::hash(owner.as_bytes()).to_hex()[..16])
}

impl Server {
    pub(super) async fn enqueue(self: Arc<Self>, task: Task) -> Result<TaskRecord> {
        let soon = Duration::from_millis(100).try_into().ok();
        let request = StartActivityExecutionRequest {
            namespace: self.namespace(),
            identity: identity(),
            request_id: request_id(),
            activity_id: self.name_of(&task.id),
            activity_type: Some(ActivityType { name: escape(&task.name) + &owner_suffix(&task.caller.owner()) }),
            task_queue: Some(self.queue(&task.kit)),
            start_to_close_timeout: A_MONTH.try_into().ok(),
            heartbeat_timeout: self.lease.min(A_MONTH).try_into().ok(),
            // The server retries without limit, which is for lost workers. A worker that sees a failure decides itself.
            retry_policy: Some(RetryPolicy { initial_interval: soon, backoff_coefficient: 1.0, ..Default::default() }),
            input: Some(pack("this task, with its arguments,", &task)?),
            id_reuse_policy: ActivityIdReusePolicy::RejectDuplicate.into(),
            ..Default::default()
        };
        let mut client = self.client().await?;
        let start = client.start_activity_execution(Request::new(request));
        if self.request_optional(Code::AlreadyExists, start).await?.is_none() {
            let earlier = self.task(task.id.clone()).await?;
            return earlier
                .ok_or_else(|| error!(Conflict, "Temporal is just clearing {} away. Defer it again.", task.id));
        }
        let unlisted = &mut *lock(self.unlisted.get());
        unlisted.drain(..unlisted.len().saturating_sub(RECENT - 1));
        unlisted.push((Instant::now(), self.name_of(&task.id)));
        Ok(TaskRecord {
            task,
            status: TaskStatus::Queued,
            attempts: 0,
            progress: None,
            outcome: None,
            finished_at: None,
        })
    }

    pub(super) async fn task(self: Arc<Self>, id: String) -> Result<Option<TaskRecord>> {
        let request = DescribeActivityExecutionRequest {
            namespace: self.namespace(),
            activity_id: self.name_of(&id),
            include_input: true,
            include_outcome: true,
            include_heartbeat_details: true,
            ..Default::default()
        };
        let mut client = self.client().await?;
        let found =
            self.request_optional(Code::NotFound, client.describe_activity_execution(Request::new(request))).await?;
        found.map(record).transpose()
    }

    /// Terminates the activity. That is immediate and final, while a request to cancel would be up to the worker.
    pub(super) async fn cancel(self: Arc<Self>, id: String) -> Result<()> {
        let request = TerminateActivityExecutionRequest {
            namespace: self.namespace(),
            activity_id: self.name_of(&id),
            identity: identity(),
            request_id: request_id(),
            reason: "The task was cancelled.".into(),
            ..Default::default()
        };
        let terminated = self.request(self.client().await?.terminate_activity_execution(Request::new(request))).await;
        match terminated {
            Err(error) if self.task(id).await?.is_some_and(|task| task.finished_at.is_none()) => Err(error),
            _ => Ok(()),
        }
    }

    async fn count(&self, query: String) -> Result<i64> {
        let request = CountActivityExecutionsRequest { namespace: self.namespace(), query };
        Ok(self.request(self.client().await?.count_activity_executions(Request::new(request))).await?.count)
    }

    /// Waits until the server's lists show the tasks that this process has just deferred.
    async fn await_listing(&self) {
        let names: Vec<_> = lock(self.unlisted.get())
            .iter()
            .filter(|(deferred_at, _)| deferred_at.elapsed() < LONGEST_LAG)
            .map(|(_, name)| format!("'{name}'"))
            .collect();
        if !names.is_empty() {
            let query = format!("ActivityId IN ({})", names.join(", "));
            wait_until_listed(|| async { Ok(self.count(query.clone()).await? >= names.len() as i64) }).await;
        }
    }

    /// Whether the server's list shows one of these tasks as queued or running.
    pub(super) async fn has_open_tasks(&self, kit: &str, names: &[String]) -> Result<bool> {
        self.await_listing().await;
        let kinds: Vec<_> = names.iter().map(|name| format!("ActivityType STARTS_WITH '{}/'", escape(name))).collect();
        let (queue, kinds) = (self.queue(kit).name, kinds.join(" OR "));
        Ok(self.count(format!("TaskQueue = '{queue}' AND ExecutionStatus = 'Running' AND ({kinds})")).await? > 0)
    }

    pub(super) async fn tasks(
        self: Arc<Self>,
        owner: Option<String>,
        status: Option<TaskStatus>,
        limit: usize,
    ) -> Result<Vec<TaskRecord>> {
        self.await_listing().await;
        let candidates = self.candidates(owner.as_deref(), status).await?;
        let mut records = Vec::new();
        for ids in candidates.chunks(MAX_PARALLEL_REQUESTS) {
            if records.len() >= limit {
                break;
            }
            for mut record in gather(ids.iter().map(|id| self.clone().task(id.clone())).collect()).await? {
                if status.is_none_or(|status| status == record.status)
                    && owner.as_ref().is_none_or(|owner| *owner == record.task.caller.owner())
                {
                    (record.task.arguments, record.outcome) = (Value::Null, None);
                    records.push(record);
                }
            }
        }
        records.truncate(limit);
        Ok(records)
    }

    /// Lists the ids of the tasks that may fit, the newest first. The server cannot sort them that way.
    async fn candidates(&self, owner: Option<&str>, status: Option<TaskStatus>) -> Result<Vec<String>> {
        let ended = match status {
            None | Some(TaskStatus::Queued | TaskStatus::Running) => "",
            Some(TaskStatus::Succeeded) => ", 'Completed'",
            Some(TaskStatus::Failed) => ", 'Failed', 'TimedOut'",
            Some(TaskStatus::Cancelled) => ", 'Terminated', 'Canceled'",
        };
        let mut query = format!("TaskQueue STARTS_WITH '{}'", self.prefix());
        if status.is_some() {
            query += &format!(" AND ExecutionStatus IN ('Running'{ended})");
        }
        let suffix = owner.map(owner_suffix).unwrap_or_default();
        let mut client = self.client().await?;
        let mut found = Vec::new();
        let mut next_page_token = Vec::new();
        loop {
            let (namespace, query) = (self.namespace(), query.clone());
            let request = ListActivityExecutionsRequest { namespace, page_size: PAGE, next_page_token, query };
            let page = self.request(client.list_activity_executions(Request::new(request))).await?;
            // The server's comparison of prefixes may ignore case.
            let fitting = page.executions.into_iter().filter(|task| {
                task.task_queue.starts_with(&self.prefix())
                    && task.activity_type.as_ref().is_some_and(|kind| kind.name.ends_with(&suffix))
            });
            found.extend(fitting.map(|task| {
                let time = task.schedule_time.map(|time| (time.seconds, time.nanos));
                (time, task.status() == Phase::Running, self.own_id(&task.activity_id))
            }));
            next_page_token = page.next_page_token;
            if next_page_token.is_empty() {
                break;
            }
        }
        found.sort_unstable_by(|one, other| other.cmp(one));
        // The list may not know yet that a task has ended, so the newest open ones are read too.
        let mut ids = Vec::new();
        for (index, (_, is_open, id)) in found.into_iter().enumerate() {
            if ended.is_empty() || !is_open || index < RECENT {
                ids.push(id);
            }
        }
        Ok(ids)
    }
}

fn record(found: DescribeActivityExecutionResponse) -> Result<TaskRecord> {
    let task = unpack(found.input.as_ref())?;
    let info = found.info.unwrap_or_default();
    let (report, failure_message) = match found.outcome.and_then(|outcome| outcome.value) {
        Some(ActivityOutcome::Result(report)) => (Some(report), String::new()),
        Some(ActivityOutcome::Failure(failure)) => match failure.failure_info {
            Some(FailureInfo::ApplicationFailureInfo(ours)) => (ours.details, failure.message),
            _ => (None, failure.message),
        },
        None => (None, String::new()),
    };
    let latest = report.as_ref().or(info.heartbeat_details.as_ref());
    let AttemptHistory { declined, progress, outcome, .. } = AttemptHistory::read(latest)?;
    let [started_at, failed_at, closed_at] = [info.last_started_time, info.last_attempt_complete_time, info.close_time]
        .map(|time| time.map(|time| time.seconds as f64 + f64::from(time.nanos) / 1e9));
    let (status, outcome, has_begun) = match info.status() {
        Phase::Completed if report.is_some() => (TaskStatus::Succeeded, outcome, true),
        Phase::Failed if report.is_some() => (TaskStatus::Failed, outcome, true),
        Phase::Completed | Phase::Failed | Phase::TimedOut => (
            TaskStatus::Failed,
            Some(Outcome::failure(error!(Failed, "Temporal ended the task: {failure_message}"))),
            true,
        ),
        Phase::Terminated | Phase::Canceled => (TaskStatus::Cancelled, Some(cancelled()), started_at > failed_at),
        _ if matches!(info.run_state(), PendingActivityState::Started | PendingActivityState::CancelRequested) => {
            (TaskStatus::Running, outcome, true)
        }
        _ => (TaskStatus::Queued, outcome, false),
    };
    let attempts = info.attempt.unsigned_abs().saturating_sub(declined + u32::from(!has_begun));
    let finished_at = match status {
        TaskStatus::Queued | TaskStatus::Running => None,
        _ => Some(closed_at.unwrap_or_else(crate::pipeline::now)),
    };
    Ok(TaskRecord { task, status, attempts, progress, outcome, finished_at })
}
