//! What the pipeline needs of a store, and the records that it keeps there. Their JSON is the store's format.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::outcome::{Outcome, Result};
use crate::policy::PublicShellState;
use crate::tool::{BoxFuture, Caller, Decision, StoredApproval, TraceHeaders, Wait};

/// A store for suspended calls and tasks. Every method may be called from any thread, and its future may be polled
/// by any executor.
pub(crate) trait Backend: Send + Sync {
    fn call(&self, id: String) -> BoxFuture<Result<Option<CallRecord>>>;
    /// Writes `record` as its `version` if the stored one is the version before, or for version 1 if there is none.
    /// Of two writers of one version, exactly one is told true.
    fn swap(&self, record: CallRecord) -> BoxFuture<Result<bool>>;
    /// The calls whose approval nobody has decided yet, oldest first. Expired ones may be among them.
    fn undecided(&self) -> BoxFuture<Result<Vec<CallRecord>>>;

    /// Queues a task, and gives its record. If a task already has this id, it gives that one and queues nothing.
    fn enqueue(&self, task: Task) -> BoxFuture<Result<TaskRecord>>;
    fn task(&self, id: String) -> BoxFuture<Result<Option<TaskRecord>>>;
    /// Lists tasks, the newest first, without their arguments and outcomes. `owner` is as in [`Caller::owner`].
    fn tasks(
        &self,
        owner: Option<String>,
        status: Option<TaskStatus>,
        limit: usize,
    ) -> BoxFuture<Result<Vec<TaskRecord>>>;
    /// Ends a task that has not ended, with the outcome `cancelled`.
    fn cancel(&self, id: String) -> BoxFuture<Result<()>>;
    /// Runs tasks until the worker is stopped, and then hands back those that it had not finished.
    fn work(&self, worker: Worker) -> BoxFuture<Result<()>>;
    /// Lets go of files and connections. A later use takes them up again.
    fn release(&self) -> BoxFuture<()>;
}

/// A call that has been suspended. Times are in seconds since 1970.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CallRecord {
    pub(crate) id: String,
    pub(crate) version: u64,
    pub(crate) created_at: f64,
    pub(crate) kit: String,
    pub(crate) tool: String,
    pub(crate) arguments: Value,
    pub(crate) caller: Caller,
    pub(crate) decisions: BTreeMap<String, Decision>,
    /// The approvals that it has finished waiting for.
    pub(crate) approvals: Vec<StoredApproval>,
    /// The id of a call of the same message that must end before this one runs.
    pub(crate) after: Option<String>,
    /// The caller's shell state. A process that resumes the call takes it over, so that a command runs where it was
    /// meant to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) shell_state: Option<PublicShellState>,
    /// The framework's id for the call, if its approval is up to an agent framework.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tool_call_id: Option<String>,
    /// Names the span in which the call was suspended, so that it goes on in the same trace.
    #[serde(default, skip_serializing_if = "TraceHeaders::is_empty")]
    pub(crate) trace: TraceHeaders,
    pub(crate) state: CallState,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum CallState {
    /// The call is suspended, and no process holds it.
    Waiting {
        wait: Wait,
    },
    /// The call could not be suspended, and polls for the decision itself. Its lease lasts `until`.
    Live {
        approval: Box<StoredApproval>,
        until: f64,
    },
    /// A process has resumed the call. Past `until`, that process is taken for dead.
    Running {
        until: f64,
    },
    Done {
        outcome: Box<Outcome>,
        at: f64,
    },
}

impl CallRecord {
    /// The approval that it waits for.
    pub(crate) fn approval(&self) -> Option<&StoredApproval> {
        match &self.state {
            CallState::Waiting { wait: Wait::Approval(approval) } | CallState::Live { approval, .. } => Some(approval),
            _ => None,
        }
    }

    /// Whether a process has resumed the call, and is still alive.
    pub(super) fn is_running(&self) -> bool {
        matches!(self.state, CallState::Running { until } if super::now() <= until)
    }

    /// The time from which nothing more could come of it, so that its retention starts.
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    pub(crate) fn ends_at(&self) -> Option<f64> {
        match &self.state {
            CallState::Done { at, .. } | CallState::Running { until: at } | CallState::Live { until: at, .. } => {
                Some(*at)
            }
            CallState::Waiting { wait: Wait::Approval(approval) } => approval.expires_at,
            // Its caller may never come back, and the store must not grow for ever.
            CallState::Waiting { .. } => Some(self.created_at + 90.0 * 24.0 * 3600.0),
        }
    }
}

/// A piece of work, as it was asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) id: String,
    /// Only a worker of a kit with this full name runs it.
    pub(crate) kit: String,
    pub(crate) name: String,
    pub(crate) arguments: Value,
    pub(crate) caller: Caller,
    pub(crate) retries: u32,
    /// The seconds before the first retry. Each further one waits twice as long.
    pub(crate) backoff: f64,
    pub(crate) created_at: f64,
    /// Names the span of the call that deferred it.
    #[serde(default, skip_serializing_if = "TraceHeaders::is_empty")]
    pub(crate) trace: TraceHeaders,
}

/// A task, and how far it has got.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct TaskRecord {
    #[serde(flatten)]
    pub(crate) task: Task,
    pub(crate) status: TaskStatus,
    /// How often it has been started.
    pub(crate) attempts: u32,
    /// The latest `{progress, total, message}`.
    pub(crate) progress: Option<Value>,
    /// Its result. Before it has ended, that of the latest failed attempt.
    pub(crate) outcome: Option<Outcome>,
    pub(crate) finished_at: Option<f64>,
}

impl TaskRecord {
    /// The record as a host sees it. Only a worker needs the trace.
    pub(super) fn without_trace(mut self) -> Self {
        self.task.trace.clear();
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskStatus {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

/// What a back end needs in order to run a kit's tasks.
#[cfg_attr(not(feature = "store"), allow(dead_code))]
pub(crate) struct Worker {
    pub(crate) kit: String,
    /// The tasks that it has code for.
    pub(crate) names: Vec<String>,
    pub(crate) concurrency: usize,
    /// Whether to return once none of those tasks is queued or running, here or elsewhere.
    pub(crate) until_idle: bool,
    pub(crate) stop: CancellationToken,
    /// Starts an attempt, given the task and the attempt's number.
    pub(crate) start: Arc<dyn Fn(Task, u32) -> Attempt + Send + Sync>,
}

/// One run of a task.
#[cfg_attr(not(feature = "store"), allow(dead_code))]
pub(crate) struct Attempt {
    pub(crate) outcome: BoxFuture<Outcome>,
    /// Cancels the attempt. The worker's `stop` does so too.
    pub(crate) cancel: CancellationToken,
    /// Gives the latest progress, if any has been reported since the last time.
    pub(crate) progress: Box<dyn Fn() -> Option<Value> + Send + Sync>,
    /// Becomes true when it looks at another task, for which it may then be waiting.
    pub(crate) looks_at_tasks: Arc<AtomicBool>,
}
