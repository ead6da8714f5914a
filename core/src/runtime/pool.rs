//! Threads for work that blocks.
//!
//! Tokio has such a pool, but when it cannot start a thread it panics and keeps the work queued. A call that was
//! reported as failed could then still change files later.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};

use super::IDLE_TIMEOUT;
use crate::os::{PerProcess, lock, spawn_thread};

const MAX_THREADS: usize = 512;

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

/// Queues `work` for a pool thread. After an error, it never runs.
///
/// If no further thread can be started, the work waits for one of the existing threads.
pub(crate) fn run(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let pool = POOL.get();
    let mut state = lock(&pool.state);
    let has_spare_thread = state.threads > state.busy + state.queue.len();
    if !has_spare_thread && state.threads < MAX_THREADS {
        match spawn_thread("toolhaft", || serve(pool)) {
            Ok(()) => state.threads += 1,
            Err(error) if state.threads == 0 => return Err(error),
            Err(_) => {}
        }
    }
    state.queue.push_back(Box::new(work));
    drop(state);
    pool.has_work.notify_one();
    Ok(())
}

/// A pool thread's loop. It runs queued work until it has been idle for long enough.
fn serve(pool: &Pool) {
    let mut state = lock(&pool.state);
    loop {
        let waited = pool.has_work.wait_timeout_while(state, IDLE_TIMEOUT, |state| state.queue.is_empty());
        state = waited.unwrap_or_else(PoisonError::into_inner).0;
        let Some(work) = state.queue.pop_front() else {
            state.threads -= 1;
            return;
        };
        state.busy += 1;
        drop(state);
        // The counts must stay right whatever the work does.
        let _ = catch_unwind(AssertUnwindSafe(work));
        state = lock(&pool.state);
        state.busy -= 1;
    }
}
