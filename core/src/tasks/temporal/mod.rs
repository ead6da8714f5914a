//! The back end on a Temporal server, for processes that share no disk.
//!
//! A task is a standalone activity (`queue`, `worker`). A waiting call is a workflow whose history holds the
//! versions of its record (`calls`). There is no workflow code, so only running a task needs a worker.

mod calls;
mod payload;
mod queue;
mod server;
mod worker;

use std::sync::Arc;

use tokio::sync::Semaphore;

use self::server::{MAX_PARALLEL_REQUESTS, Server};
use crate::os::PerProcess;
use crate::outcome::Result;
use crate::pipeline::{Backend, CallRecord, Task, TaskRecord, TaskStatus, Worker};
use crate::runtime::{self, spawn_abortable};
use crate::settings::{TaskConfig, TemporalConfig};
use crate::tool::BoxFuture;

/// Limits how many requests run at once. A burst waits here, so that its waiting does not count toward a time-out.
#[derive(Default)]
struct RequestLimit(PerProcess<Arc<Semaphore>>);

impl RequestLimit {
    fn run<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> BoxFuture<Result<T>> {
        let slots = self.0.get_or_make(|| Arc::new(Semaphore::new(MAX_PARALLEL_REQUESTS))).clone();
        Box::pin(spawn_abortable(async move {
            let _slot = slots.acquire().await;
            work.await
        }))
    }
}

pub(super) struct Temporal {
    server: Arc<Server>,
    /// Calls and tasks have a limit each, so that a burst of tasks does not hold up the lease of a call.
    calls: RequestLimit,
    tasks: RequestLimit,
}

impl Temporal {
    /// Connects at its first use.
    pub(super) fn new(server: &TemporalConfig, tasks: &TaskConfig) -> Self {
        Self {
            server: Arc::new(Server::new(server.clone(), tasks)),
            calls: RequestLimit::default(),
            tasks: RequestLimit::default(),
        }
    }
}

impl Backend for Temporal {
    fn call(&self, id: String) -> BoxFuture<Result<Option<CallRecord>>> {
        self.calls.run(self.server.clone().call(id))
    }

    fn swap(&self, record: CallRecord) -> BoxFuture<Result<bool>> {
        self.calls.run(self.server.clone().swap(record))
    }

    fn undecided(&self) -> BoxFuture<Result<Vec<CallRecord>>> {
        self.calls.run(self.server.clone().undecided())
    }

    fn enqueue(&self, task: Task) -> BoxFuture<Result<TaskRecord>> {
        self.tasks.run(self.server.clone().enqueue(task))
    }

    fn task(&self, id: String) -> BoxFuture<Result<Option<TaskRecord>>> {
        self.tasks.run(self.server.clone().task(id))
    }

    fn tasks(
        &self,
        owner: Option<String>,
        status: Option<TaskStatus>,
        limit: usize,
    ) -> BoxFuture<Result<Vec<TaskRecord>>> {
        self.tasks.run(self.server.clone().tasks(owner, status, limit))
    }

    fn cancel(&self, id: String) -> BoxFuture<Result<()>> {
        self.tasks.run(self.server.clone().cancel(id))
    }

    /// Dropping the result does not stop it, so tasks are handed back even if the host has gone.
    fn work(&self, worker: Worker) -> BoxFuture<Result<()>> {
        let served = runtime::start().map(|threads| threads.spawn(worker::serve(self.server.clone(), worker)));
        Box::pin(async { runtime::task_result(served?.await) })
    }

    fn release(&self) -> BoxFuture<()> {
        self.server.disconnect();
        Box::pin(async {})
    }
}
