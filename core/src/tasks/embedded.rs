//! The back end on the SQLite store, for processes on one machine.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::{MAX_LOSSES, SUSPECT_LOSSES, cancelled, lost, retry_after, was_interrupted};
use crate::outcome::{ErrorCode, Outcome, Result};
use crate::pipeline::{Attempt, Backend, CallRecord, Task, TaskRecord, TaskStatus, Worker, now};
use crate::runtime;
use crate::settings::{Seconds, TaskConfig};
use crate::store::{AttemptResult, Claim, Store};
use crate::tool::BoxFuture;

const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Progress and cancellation travel with the heartbeat, so it comes at least this often.
const MAX_HEARTBEAT_INTERVAL: f64 = 0.5;
const CLEANUP_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Embedded {
    store: Store,
    lease: f64,
    retention: Seconds,
}

impl Embedded {
    pub(super) fn new(store: Store, config: &TaskConfig) -> Self {
        Self { store, lease: config.lease.as_f64(), retention: config.retention }
    }

    fn retention_cutoff(&self) -> f64 {
        if self.retention == Seconds::NONE { 0.0 } else { now() - self.retention.as_f64() }
    }

    async fn serve(self, worker: Arc<Worker>) -> Result<()> {
        let mut running = JoinSet::new();
        let served = self.take_tasks(&worker, &mut running).await;
        worker.stop.cancel();
        running.join_all().await;
        self.store.flush().await;
        served
    }

    /// Claims tasks while there is room for them.
    async fn take_tasks(&self, worker: &Arc<Worker>, running: &mut JoinSet<()>) -> Result<()> {
        let kit = &worker.kit;
        let names = serde_json::json!(worker.names).to_string();
        let mut cleanup_at = Instant::now();
        let mut pause = Duration::ZERO;
        let mut is_busy = false;
        let suspects = Arc::new(Semaphore::new(1));
        while !worker.stop.is_cancelled() {
            while running.try_join_next().is_some() {}
            let room = worker.concurrency - running.len();
            let mut suspect_permit = suspects.clone().try_acquire_owned().ok();
            let round = async {
                if Instant::now() >= cleanup_at
                    && !self.store.forget_tasks(kit.clone(), self.retention_cutoff()).await?
                {
                    cleanup_at = Instant::now() + CLEANUP_INTERVAL;
                }
                // An idle worker only reads, so it keeps nobody from writing.
                let due = if is_busy { Some(0.0) } else { self.store.next_due(kit.clone(), names.clone()).await? };
                if room == 0 || due.is_none_or(|due| due > now()) {
                    return Ok((due, Vec::new()));
                }
                let mut takes_suspect = suspect_permit.is_some();
                let accepts = move |losses| losses < SUSPECT_LOSSES || std::mem::take(&mut takes_suspect);
                let claims = self.store.claim(kit.clone(), names.clone(), room, self.lease, accepts).await?;
                Result::<_>::Ok((due, claims))
            };
            let claims = match round.await {
                Ok((None, _)) if worker.until_idle && running.is_empty() => break,
                Ok((_, claims)) => claims,
                // Whoever holds the lock may only be stopped for a while.
                Err(error) if error.code() == ErrorCode::Timeout => Vec::new(),
                Err(error) => return Err(error),
            };
            is_busy = claims.len() == room;
            pause = if claims.is_empty() {
                (pause * 2).clamp(Duration::from_millis(1), LONGEST_PAUSE)
            } else {
                Duration::ZERO
            };
            for claim in claims {
                let permit = if claim.losses >= SUSPECT_LOSSES { suspect_permit.take() } else { None };
                running.spawn(self.clone().attempt(worker.clone(), claim, permit));
            }
            if is_busy {
                worker.stop.run_until_cancelled(running.join_next()).await;
            } else if !pause.is_zero() {
                worker.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
            }
        }
        Ok(())
    }

    /// Runs one attempt, and renews its lease meanwhile.
    ///
    /// A suspect holds its `permit` until its result is on the way to the store, where the next one's claim follows it.
    async fn attempt(self, worker: Arc<Worker>, claim: Claim, mut permit: Option<OwnedSemaphorePermit>) {
        let Claim { task, attempt, failures, losses } = claim;
        let id = task.id.clone();
        if losses >= MAX_LOSSES {
            let _ = self.store.end(id, attempt, &AttemptResult::Finished(lost()), None).await;
            return;
        }
        let policy = Task { arguments: Default::default(), ..task.clone() };
        let Attempt { outcome, cancel, progress, looks_at_tasks } = (worker.start)(task, attempt);
        let heartbeat = async {
            loop {
                tokio::time::sleep(Duration::from_secs_f64((self.lease / 4.0).min(MAX_HEARTBEAT_INTERVAL))).await;
                // A task that waits for another gives up its permit, since the other may be a suspect too.
                if looks_at_tasks.load(Ordering::Relaxed) {
                    drop(permit.take());
                }
                if self.store.renew(id.clone(), attempt, self.lease, progress()).await == Ok(false) {
                    cancel.cancel();
                }
            }
        };
        let outcome: Outcome = or(outcome, heartbeat).await;
        let result = if was_interrupted(&worker, &outcome) {
            AttemptResult::Returned
        } else if let Some(delay) = retry_after(&policy, failures, &outcome) {
            AttemptResult::Retry(outcome, delay)
        } else {
            AttemptResult::Finished(outcome)
        };
        // The write is not awaited.
        // The store keeps the order, so the next claim can share this one's flush and still not overtake it.
        // Should this fail, the lease passes and the task runs again.
        drop(self.store.end(id, attempt, &result, progress().as_ref()));
    }
}

impl Backend for Embedded {
    fn call(&self, id: String) -> BoxFuture<Result<Option<CallRecord>>> {
        self.store.call(id)
    }

    fn swap(&self, record: CallRecord) -> BoxFuture<Result<bool>> {
        let retention = if self.retention == Seconds::NONE { None } else { Some(self.retention.as_f64()) };
        self.store.swap(record, retention)
    }

    fn undecided(&self) -> BoxFuture<Result<Vec<CallRecord>>> {
        self.store.undecided()
    }

    fn enqueue(&self, task: Task) -> BoxFuture<Result<TaskRecord>> {
        self.store.enqueue(task)
    }

    fn task(&self, id: String) -> BoxFuture<Result<Option<TaskRecord>>> {
        self.store.task(id)
    }

    fn tasks(
        &self,
        owner: Option<String>,
        status: Option<TaskStatus>,
        limit: usize,
    ) -> BoxFuture<Result<Vec<TaskRecord>>> {
        self.store.tasks(owner, status, limit)
    }

    fn cancel(&self, id: String) -> BoxFuture<Result<()>> {
        self.store.cancel(id, cancelled())
    }

    /// The worker runs on our threads, so that leases are renewed whatever the host's threads are doing, and tasks
    /// are handed back even if the host has gone.
    fn work(&self, worker: Worker) -> BoxFuture<Result<()>> {
        let served = runtime::start().map(|threads| threads.spawn(self.clone().serve(Arc::new(worker))));
        Box::pin(async { runtime::task_result(served?.await) })
    }

    fn release(&self) -> BoxFuture<()> {
        self.store.release()
    }
}
