//! Threads for work that blocks.
//!
//! Tokio has such a pool, but when it cannot start a thread it panics and keeps the work queued. A call that was
//! reported as failed could then still change files later.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::os::{PerProcess, lock, spawn_thread};

const MAX_THREADS: usize = 512;
/// After this long with nothing to do, a thread ends. Starting another takes microseconds, while an idle one keeps the
/// memory in its allocator's cache from going back to the system.
const IDLE_TIMEOUT: Duration = Duration::from_millis(250);

static POOL: PerProcess<Pool> = PerProcess::new();

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    queue: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    /// How many of the threads are in the middle of a piece of work.
    busy: usize,
}

impl State {
    /// Starts a thread unless one is free already, since a thread that takes work calls this again for what is left.
    ///
    /// So work that blocks gets a thread for each piece, while a burst of quick work is over before many have started.
    /// Starting one for every queued piece would cost each of them a stack and the allocator's caches.
    fn ensure_free_thread(&mut self, pool: &'static Pool) -> io::Result<()> {
        if self.threads == self.busy && self.threads < MAX_THREADS {
            spawn_thread("toolhaft", move || serve(pool))?;
            self.threads += 1;
        }
        Ok(())
    }
}

/// Queues `work` for a pool thread. After an error, it never runs.
///
/// If no further thread can be started, the work waits for one of the existing threads.
pub(crate) fn run(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let pool = POOL.get();
    let mut state = lock(&pool.state);
    if let Err(error) = state.ensure_free_thread(pool)
        && state.threads == 0
    {
        return Err(error);
    }
    state.queue.push_back(Box::new(work));
    drop(state);
    pool.has_work.notify_one();
    Ok(())
}

/// A pool thread's loop. It runs queued work until it has been idle for long enough.
fn serve(pool: &'static Pool) {
    let mut state = lock(&pool.state);
    loop {
        let waited = pool.has_work.wait_timeout_while(state, IDLE_TIMEOUT, |state| state.queue.is_empty());
        state = waited.unwrap_or_else(PoisonError::into_inner).0;
        let Some(work) = state.queue.pop_front() else {
            state.threads -= 1;
            return;
        };
        state.busy += 1;
        if !state.queue.is_empty() {
            // Should this fail, the rest of the queue waits for a thread to finish.
            let _ = state.ensure_free_thread(pool);
        }
        drop(state);
        // The counts must stay right whatever the work does.
        let _ = catch_unwind(AssertUnwindSafe(work));
        state = lock(&pool.state);
        state.busy -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    #[test]
    fn work_that_blocks_holds_up_no_other_work() {
        let everyone = Arc::new(Barrier::new(51));
        for _ in 0..50 {
            let everyone = everyone.clone();
            super::run(move || {
                everyone.wait();
            })
            .unwrap();
        }
        let (sender, receiver) = std::sync::mpsc::channel();
        super::run(move || sender.send("ran").unwrap()).unwrap();
        assert_eq!(receiver.recv(), Ok("ran"));
        everyone.wait();
    }
}
