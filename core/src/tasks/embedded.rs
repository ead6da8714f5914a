//! The back end on the SQLite store, for processes on one machine.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;

use super::{MAX_LOSSES, SUSPECT_LOSSES, cancelled, lost, retry_after};
use crate::outcome::{ErrorCode, Outcome, Result};
use crate::pipeline::{Attempt, Backend, CallRecord, Task, TaskRecord, TaskStatus, Worker, now};
use crate::runtime;
use crate::settings::{Seconds, TaskConfig};
use crate::store::{Claim, Ending, Store};
use crate::tool::BoxFuture;

const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Progress and cancellation travel with the heartbeat, so it comes at least this often.
const SLOWEST_BEAT: f64 = 0.5;
const TIDY_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Embedded {
    store: Store,
    lease: f64,
    retention: Seconds,
}

impl Embedded {
    pub(super) fn new(store: Store, keys: &TaskConfig) -> Self {
        Self { store, lease: keys.lease.as_f64(), retention: keys.retention }
    }

    fn forget_before(&self) -> f64 {
        if self.retention == Seconds::NONE { 0.0 } else { now() - self.retention.as_f64() }
    }

    async fn serve(self, worker: Arc<Worker>) -> Result<()> {
        let mut running = JoinSet::new();
        let served = self.feed(&worker, &mut running).await;
        worker.stop.cancel();
        running.join_all().await;
        self.store.caught_up().await;
        served
    }

    /// Claims tasks while there is room for them.
    async fn feed(&self, worker: &Arc<Worker>, running: &mut JoinSet<()>) -> Result<()> {
        let (kit, names) = (&worker.kit, serde_json::json!(worker.names).to_string());
        let (mut tidy_at, mut pause, mut is_busy) = (Instant::now(), Duration::ZERO, false);
        let suspects = Arc::new(Semaphore::new(1));
        while !worker.stop.is_cancelled() {
            while running.try_join_next().is_some() {}
            let room = worker.concurrency - running.len();
            let mut suspects_turn = suspects.clone().try_acquire_owned().ok();
            let round = async {
                if Instant::now() >= tidy_at && !self.store.forget_tasks(kit.clone(), self.forget_before()).await? {
                    tidy_at = Instant::now() + TIDY_EVERY;
                }
                // An idle worker only reads, so it keeps nobody from writing.
                let due = if is_busy { Some(0.0) } else { self.store.next_due(kit.clone(), names.clone()).await? };
                if room == 0 || due.is_none_or(|due| due > now()) {
                    return Ok((due, Vec::new()));
                }
                let mut takes_suspect = suspects_turn.is_some();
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
                let turn = suspects_turn.take_if(|_| claim.losses >= SUSPECT_LOSSES);
                running.spawn(self.clone().attempt(worker.clone(), claim, turn));
            }
            if is_busy {
                worker.stop.run_until_cancelled(running.join_next()).await;
            } else if !pause.is_zero() {
                worker.stop.run_until_cancelled(tokio::time::sleep(pause)).await;
            }
        }
        Ok(())
    }

    /// A suspect holds its `turn` until its ending is on the way to the store, where the next one's claim follows it.
    async fn attempt(self, worker: Arc<Worker>, claim: Claim, mut turn: Option<OwnedSemaphorePermit>) {
        let Claim { task, attempt, failures, losses } = claim;
        let (id, policy) = (task.id.clone(), Task { arguments: Default::default(), ..task.clone() });
        if losses >= MAX_LOSSES {
            return drop(self.store.end(id, attempt, &Ending::Finished(lost()), None).await);
        }
        let Attempt { outcome, cancel, progress, looks_at_tasks } = (worker.start)(task, attempt);
        let heartbeat = async {
            loop {
                tokio::time::sleep(Duration::from_secs_f64((self.lease / 4.0).min(SLOWEST_BEAT))).await;
                // The task that it waits for may be a suspect too.
                turn.take_if(|_| looks_at_tasks.load(Ordering::Relaxed));
                if self.store.renew(id.clone(), attempt, self.lease, progress()).await == Ok(false) {
                    cancel.cancel();
                }
            }
        };
        let outcome: Outcome = or(outcome, heartbeat).await;
        let ending = match retry_after(&policy, failures, &outcome) {
            _ if worker.stop.is_cancelled()
                && outcome.error.as_ref().is_some_and(|error| error.code() == ErrorCode::Cancelled) =>
            {
                Ending::Returned
            }
            Some(delay) => Ending::Retry(outcome, delay),
            None => Ending::Finished(outcome),
        };
        // The store keeps the order, so the next claim can share this one's flush and still not overtake it.
        // Should this fail, the lease passes and the task runs again.
        drop(self.store.end(id, attempt, &ending, progress().as_ref()));
    }
}

impl Backend for Embedded {
    fn call(&self, id: String) -> BoxFuture<Result<Option<CallRecord>>> {
        self.store.call(id)
    }

    fn swap(&self, record: CallRecord) -> BoxFuture<Result<bool>> {
        self.store.swap(record, (self.retention != Seconds::NONE).then(|| self.retention.as_f64()))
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

    /// On our threads, so that leases are renewed whatever the host's are doing, and tasks are handed back even if it has gone.
    fn work(&self, worker: Worker) -> BoxFuture<Result<()>> {
        let served = runtime::start().map(|threads| threads.spawn(self.clone().serve(Arc::new(worker))));
        Box::pin(async { runtime::joined(served?.await) })
    }

    fn release(&self) -> BoxFuture<()> {
        self.store.release()
    }
}
