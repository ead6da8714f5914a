//! A call's time limit. The time that a person takes to approve something does not count.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::settings::Seconds;

/// How often a timer checks whether a paused clock is running again.
const WHILE_PAUSED: Duration = Duration::from_millis(100);

/// A call's own limit, and those of the calls that it is nested in. It has to keep those too, because a plain function
/// that runs on its caller's thread has no timer to enforce its limit.
#[derive(Default)]
pub(crate) struct Clock {
    own: OnceLock<Arc<Limit>>,
    outer: Vec<Arc<Limit>>,
}

struct Limit {
    length: Seconds,
    deadline: Instant,
    /// How many pauses are in force.
    pauses: AtomicUsize,
    paused_micros: AtomicU64,
    /// Files have been changed since the limit started.
    has_change: AtomicBool,
}

impl Limit {
    fn due(&self) -> Instant {
        match self.pauses.load(SeqCst) {
            0 => self.deadline + Duration::from_micros(self.paused_micros.load(SeqCst)),
            _ => Instant::now() + WHILE_PAUSED,
        }
    }
}

impl Clock {
    /// The clock of a call that this one makes.
    pub(super) fn inner(&self) -> Self {
        Self { own: OnceLock::new(), outer: self.limits().cloned().collect() }
    }

    fn limits(&self) -> impl Iterator<Item = &Arc<Limit>> {
        self.outer.iter().chain(self.own.get())
    }

    /// Starts the call's own limit, unless `length` means that there is none.
    pub(crate) fn start(&self, length: Seconds) {
        let Some(deadline) = length.deadline() else { return };
        let limit = Limit { length, deadline, pauses: 0.into(), paused_micros: 0.into(), has_change: false.into() };
        let _ = self.own.set(Arc::new(limit));
    }

    /// The length of the call's own limit.
    pub(crate) fn length(&self) -> Option<Seconds> {
        self.own.get().map(|limit| limit.length)
    }

    /// When to ask [`Self::passed`] next.
    pub(crate) fn due(&self) -> Option<Instant> {
        self.limits().map(|limit| limit.due()).min()
    }

    /// The length of a limit that has passed, if one has.
    pub(crate) fn passed(&self) -> Option<Seconds> {
        self.limits().find(|limit| Instant::now() >= limit.due()).map(|limit| limit.length)
    }

    /// Tells the calls around this one that files have changed, so that one which then runs out of time can say so.
    pub(crate) fn note_change(&self) {
        for limit in self.limits() {
            limit.has_change.store(true, SeqCst);
        }
    }

    /// Whether this call, or one that it made, has changed files within its own limit.
    pub(crate) fn has_change(&self) -> bool {
        self.own.get().is_some_and(|limit| limit.has_change.load(SeqCst))
    }

    /// Stops this clock, and those around it, until the result is dropped.
    pub(crate) fn pause(&self) -> impl Drop {
        let limits: Vec<_> = self.limits().cloned().collect();
        for limit in &limits {
            limit.pauses.fetch_add(1, SeqCst);
        }
        Pause { limits, since: Instant::now() }
    }
}

struct Pause {
    limits: Vec<Arc<Limit>>,
    since: Instant,
}

impl Drop for Pause {
    fn drop(&mut self) {
        for limit in &self.limits {
            limit.paused_micros.fetch_add(self.since.elapsed().as_micros() as u64, SeqCst);
            limit.pauses.fetch_sub(1, SeqCst);
        }
    }
}
