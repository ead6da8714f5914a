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

use self::server::{AT_ONCE, Server};
use crate::os::PerProcess;
use crate::outcome::Result;
use crate::pipeline::{Backend, CallRecord, Task, TaskRecord, TaskStatus, Worker};
use crate::runtime::{self, on_our_threads};
use crate::settings::{TaskConfig, TemporalConfig};
use crate::tool::BoxFuture;

/// A burst of requests waits here, where that does not count as the server's silence.
#[derive(Default)]
struct Line(PerProcess<Arc<Semaphore>>);

impl Line {
    fn join<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> BoxFuture<Result<T>> {
        let places = self.0.get_or_make(|| Arc::new(Semaphore::new(AT_ONCE))).clone();
        Box::pin(on_our_threads(async move {
            let _place = places.acquire().await;
            work.await
        }))
    }
}

pub(super) struct Temporal {
    server: Arc<Server>,
    /// Apart, so that a burst of tasks does not hold up the lease of a call.
    calls: Line,
    tasks: Line,
}

impl Temporal {
    /// Connects at its first use.
    pub(super) fn new(server: &TemporalConfig, tasks: &TaskConfig) -> Self {
        Self { server: Arc::new(Server::new(server.clone(), tasks)), calls: Line::default(), tasks: Line::default() }
    }
}

impl Backend for Temporal {
    fn call(&self, id: String) -> BoxFuture<Result<Option<CallRecord>>> {
        self.calls.join(self.server.clone().call(id))
    }

    fn swap(&self, record: CallRecord) -> BoxFuture<Result<bool>> {
        self.calls.join(self.server.clone().swap(record))
    }

    fn undecided(&self) -> BoxFuture<Result<Vec<CallRecord>>> {
        self.calls.join(self.server.clone().undecided())
    }

    fn enqueue(&self, task: Task) -> BoxFuture<Result<TaskRecord>> {
        self.tasks.join(self.server.clone().enqueue(task))
    }

    fn task(&self, id: String) -> BoxFuture<Result<Option<TaskRecord>>> {
        self.tasks.join(self.server.clone().task(id))
    }

    fn tasks(
        &self,
        owner: Option<String>,
        status: Option<TaskStatus>,
        limit: usize,
    ) -> BoxFuture<Result<Vec<TaskRecord>>> {
        self.tasks.join(self.server.clone().tasks(owner, status, limit))
    }

    fn cancel(&self, id: String) -> BoxFuture<Result<()>> {
        self.tasks.join(self.server.clone().cancel(id))
    }

    /// Dropping the result does not stop it, so tasks are handed back even if the host has gone.
    fn work(&self, worker: Worker) -> BoxFuture<Result<()>> {
        let served = runtime::start().map(|threads| threads.spawn(worker::serve(self.server.clone(), worker)));
        Box::pin(async { runtime::joined(served?.await) })
    }

    fn release(&self) -> BoxFuture<()> {
        self.server.disconnect();
        Box::pin(async {})
    }
}
