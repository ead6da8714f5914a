//! Keeps the core's log records for a host that can take them only on its own threads.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::task::Wake;

use serde::Serialize;

use crate::log::{LogLevel, set_log_listener};
use crate::os::{PerProcess, lock};
use crate::pipeline::{Call, Mailbox, now};

/// Past this many, the oldest records are dropped.
const MAX_RECORDS: usize = 1000;

/// One line of the core's log.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct LogRecord {
    /// How much it matters.
    pub level: LogLevel,
    /// What happened.
    pub message: String,
    /// When it happened, in seconds since 1970.
    pub time: f64,
}

/// The records that a host has yet to take.
#[derive(Default)]
pub struct LogQueue {
    /// Lets a host that looks often skip the lock.
    has_records: AtomicBool,
    state: PerProcess<Mutex<State>>,
}

#[derive(Default)]
struct State {
    records: VecDeque<LogRecord>,
    dropped: usize,
    to_wake: Vec<Weak<Mailbox>>,
}

impl LogQueue {
    /// Makes this queue the process's listener, for the records of `level` and above.
    pub fn listen(self: &Arc<Self>, level: LogLevel) {
        let queue = self.clone();
        set_log_listener(level, Some(Arc::new(move |level, message| queue.push(level, message))));
    }

    /// Makes each new record wake whoever waits for `call`.
    pub fn wake(&self, call: &Call) {
        let mut state = lock(self.state.get());
        state.to_wake.retain(|mailbox| mailbox.strong_count() > 0);
        state.to_wake.extend(call.mailbox().map(Arc::downgrade));
    }

    /// Starts a call that never ends, and that each new record wakes.
    pub fn watch(&self) -> Call {
        let call = Call::new(Arc::default(), Default::default(), std::future::pending());
        self.wake(&call);
        call
    }

    /// Takes the records that wait, the oldest first.
    pub fn take(&self) -> Vec<LogRecord> {
        if !self.has_records.load(Ordering::Acquire) {
            return Vec::new();
        }
        let mut state = lock(self.state.get());
        self.has_records.store(false, Ordering::Release);
        let dropped = std::mem::take(&mut state.dropped);
        if dropped > 0 {
            let message = format!("{dropped} records were dropped, because they came faster than they were taken");
            state.records.push_front(LogRecord { level: LogLevel::Warn, message, time: now() });
        }
        state.records.drain(..).collect()
    }

    fn push(&self, level: LogLevel, message: &str) {
        let mut state = lock(self.state.get());
        if state.records.len() == MAX_RECORDS {
            state.records.pop_front();
            state.dropped += 1;
        }
        state.records.push_back(LogRecord { level, message: message.into(), time: now() });
        self.has_records.store(true, Ordering::Release);
        let to_wake: Vec<_> = state.to_wake.iter().filter_map(Weak::upgrade).collect();
        drop(state);
        to_wake.into_iter().for_each(Wake::wake);
    }
}

impl std::fmt::Debug for LogQueue {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("LogQueue").finish_non_exhaustive()
    }
}
