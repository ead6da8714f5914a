//! Tasks as standalone activities: starting, reading, listing and cancelling them. A kit has one queue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request};
use temporalio_common::protos::temporal::api::activity::v1::activity_execution_outcome::Value as Ending;
use temporalio_common::protos::temporal::api::common::v1::{ActivityType, RetryPolicy};
use temporalio_common::protos::temporal::api::enums::v1::{
    ActivityExecutionStatus as Phase, ActivityIdReusePolicy, PendingActivityState,
};
use temporalio_common::protos::temporal::api::failure::v1::failure::FailureInfo;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    CountActivityExecutionsRequest, DescribeActivityExecutionRequest, DescribeActivityExecutionResponse,
    ListActivityExecutionsRequest, StartActivityExecutionRequest, TerminateActivityExecutionRequest,
};

use super::payload::{pack, unpack};
use super::server::{A_MONTH, AT_ONCE, LONGEST_LAG, PAGE, Server, catch_up, escape, gather, identity, request_id};
use crate::os::lock;
use crate::outcome::{Outcome, Result, error};
use crate::pipeline::{Task, TaskRecord, TaskStatus};
use crate::tasks::cancelled;

/// How many of the newest tasks a list takes pains to be up to date about.
const RECENT: usize = 100;

/// What one attempt tells the next, in the activity's heartbeat details. The last one's is the activity's result.
///
/// The server counts every delivery as an attempt. Those that are not counted here lost their worker.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub(super) failures: u32,
    /// Started, and handed back by a worker that was stopping.
    pub(super) returned: u32,
    /// Handed back without being started.
    pub(super) declined: u32,
    pub(super) progress: Option<Value>,
    pub(super) outcome: Option<Outcome>,
}

/// The end of an activity's type. Lists give the type, so one caller's tasks are found without reading everyone's.
fn mark(owner: &str) -> String {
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
            activity_type: Some(ActivityType { name: escape(&task.name) + &mark(&task.caller.owner()) }),
            task_queue: Some(self.queue(&task.kit)),
            start_to_close_timeout: A_MONTH.try_into().ok(),
            heartbeat_timeout: self.lease.min(A_MONTH).try_into().ok(),
            // Without a limit, since this is for lost workers. A worker that sees a failure says itself what follows.
            retry_policy: Some(RetryPolicy { initial_interval: soon, backoff_coefficient: 1.0, ..Default::default() }),
            input: Some(pack("this task, with its arguments,", &task)?),
            id_reuse_policy: ActivityIdReusePolicy::RejectDuplicate.into(),
            ..Default::default()
        };
        let mut client = self.client().await?;
        if self.unless(Code::AlreadyExists, client.start_activity_execution(Request::new(request))).await?.is_none() {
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
        let found = self.unless(Code::NotFound, client.describe_activity_execution(Request::new(request))).await?;
        found.map(record).transpose()
    }

    /// Terminating is at once and final, where asking to cancel would leave the last word to the worker.
    pub(super) async fn cancel(self: Arc<Self>, id: String) -> Result<()> {
        let request = TerminateActivityExecutionRequest {
            namespace: self.namespace(),
            activity_id: self.name_of(&id),
            identity: identity(),
            request_id: request_id(),
            reason: "The task was cancelled.".into(),
            ..Default::default()
        };
        let terminated = self.answer(self.client().await?.terminate_activity_execution(Request::new(request))).await;
        match terminated {
            Err(error) if self.task(id).await?.is_some_and(|task| task.finished_at.is_none()) => Err(error),
            _ => Ok(()),
        }
    }

    async fn count(&self, query: String) -> Result<i64> {
        let request = CountActivityExecutionsRequest { namespace: self.namespace(), query };
        Ok(self.answer(self.client().await?.count_activity_executions(Request::new(request))).await?.count)
    }

    async fn await_listing(&self) {
        let is_recent = |(time, name): &(Instant, String)| (time.elapsed() < LONGEST_LAG).then(|| format!("'{name}'"));
        let names: Vec<_> = lock(self.unlisted.get()).iter().filter_map(is_recent).collect();
        if !names.is_empty() {
            let query = format!("ActivityId IN ({})", names.join(", "));
            catch_up(|| async { Ok(self.count(query.clone()).await? >= names.len() as i64) }).await;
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
        let (candidates, mut records) = (self.candidates(owner.as_deref(), status).await?, Vec::new());
        for ids in candidates.chunks(AT_ONCE) {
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

    /// The ids of the tasks that may fit, the newest first. The server cannot sort them that way.
    async fn candidates(&self, owner: Option<&str>, status: Option<TaskStatus>) -> Result<Vec<String>> {
        let ended = match status {
            None | Some(TaskStatus::Queued | TaskStatus::Running) => "",
            Some(TaskStatus::Succeeded) => ", 'Completed'",
            Some(TaskStatus::Failed) => ", 'Failed', 'TimedOut'",
            Some(TaskStatus::Cancelled) => ", 'Terminated', 'Canceled'",
        };
        let filter = status.map(|_| format!(" AND ExecutionStatus IN ('Running'{ended})")).unwrap_or_default();
        let (query, mark) =
            (format!("TaskQueue STARTS_WITH '{}'{filter}", self.prefix()), owner.map(mark).unwrap_or_default());
        let (mut client, mut found, mut next_page_token) = (self.client().await?, Vec::new(), Vec::new());
        loop {
            let (namespace, query) = (self.namespace(), query.clone());
            let request = ListActivityExecutionsRequest { namespace, page_size: PAGE, next_page_token, query };
            let page = self.answer(client.list_activity_executions(Request::new(request))).await?;
            // The server's comparison of prefixes may ignore case.
            let fitting = page.executions.into_iter().filter(|task| {
                task.task_queue.starts_with(&self.prefix())
                    && task.activity_type.as_ref().is_some_and(|kind| kind.name.ends_with(&mark))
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
        let fits = |place, is_open: bool| ended.is_empty() || !is_open || place < RECENT;
        Ok(found.into_iter().enumerate().filter(|(place, task)| fits(*place, task.1)).map(|(_, task)| task.2).collect())
    }
}

fn record(found: DescribeActivityExecutionResponse) -> Result<TaskRecord> {
    let (task, info) = (unpack(found.input.as_ref())?, found.info.unwrap_or_default());
    let (report, complaint) = match found.outcome.and_then(|outcome| outcome.value) {
        Some(Ending::Result(report)) => (Some(report), String::new()),
        Some(Ending::Failure(failure)) => match failure.failure_info {
            Some(FailureInfo::ApplicationFailureInfo(ours)) => (ours.details, failure.message),
            _ => (None, failure.message),
        },
        None => (None, String::new()),
    };
    let latest = report.as_ref().or(info.heartbeat_details.as_ref()).filter(|latest| !latest.payloads.is_empty());
    let Ledger { declined, progress, outcome, .. } =
        latest.map_or(Ok(Ledger::default()), |latest| unpack(Some(latest)))?;
    let [started_at, failed_at, closed_at] = [info.last_started_time, info.last_attempt_complete_time, info.close_time]
        .map(|time| time.map(|time| time.seconds as f64 + f64::from(time.nanos) / 1e9));
    let (status, outcome, has_begun) = match info.status() {
        Phase::Completed if report.is_some() => (TaskStatus::Succeeded, outcome, true),
        Phase::Failed if report.is_some() => (TaskStatus::Failed, outcome, true),
        Phase::Completed | Phase::Failed | Phase::TimedOut => {
            (TaskStatus::Failed, Some(Err(error!(Failed, "Temporal ended the task: {complaint}")).into()), true)
        }
        Phase::Terminated | Phase::Canceled => (TaskStatus::Cancelled, Some(cancelled()), started_at > failed_at),
        _ if matches!(info.run_state(), PendingActivityState::Started | PendingActivityState::CancelRequested) => {
            (TaskStatus::Running, outcome, true)
        }
        _ => (TaskStatus::Queued, outcome, false),
    };
    let attempts = info.attempt.unsigned_abs().saturating_sub(declined + u32::from(!has_begun));
    let has_ended = !matches!(status, TaskStatus::Queued | TaskStatus::Running);
    let finished_at = has_ended.then(|| closed_at.unwrap_or_else(crate::pipeline::now));
    Ok(TaskRecord { task, status, attempts, progress, outcome, finished_at })
}
