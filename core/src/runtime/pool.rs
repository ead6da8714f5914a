//! Threads for work that blocks.
//!
//! tokio has such a pool. But when it cannot start a thread it panics and keeps the work queued, so a call that was
//! reported as failed could still change files later.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::os::{PerProcess, lock, spawn_thread};

const MAX_THREADS: usize = 512;
/// After this long with nothing to do, a thread ends.
const IDLE: Duration = Duration::from_secs(2);

static POOL: PerProcess<Pool> = PerProcess::new();

#[derive(Default)]
struct Pool {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    /// How many of the threads are in the middle of a piece of work.
    busy: usize,
}

/// After an error, `work` never runs. If no further thread can be started, it waits for one of those that there are.
pub(crate) fn run(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let pool = POOL.get();
    let mut state = lock(&pool.state);
    let has_spare_thread = state.threads > state.busy + state.waiting.len();
    if !has_spare_thread && state.threads < MAX_THREADS {
        match spawn_thread("toolhaft", || serve(pool)) {
            Ok(()) => state.threads += 1,
            Err(error) if state.threads == 0 => return Err(error),
            Err(_) => {}
        }
    }
    state.waiting.push_back(Box::new(work));
    drop(state);
    pool.has_work.notify_one();
    Ok(())
}

fn serve(pool: &Pool) {
    let mut state = lock(&pool.state);
    loop {
        let waited = pool.has_work.wait_timeout_while(state, IDLE, |state| state.waiting.is_empty());
        state = waited.unwrap_or_else(PoisonError::into_inner).0;
        let Some(work) = state.waiting.pop_front() else {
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
