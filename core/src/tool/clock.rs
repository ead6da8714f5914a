//! A call's time limit. The time that a person takes to approve something does not count.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::settings::Seconds;

/// How often a timer looks at a clock that stands still.
const WHILE_PAUSED: Duration = Duration::from_millis(100);

/// A nested call is also bound by the limits of the calls around it. Nobody else may be there to
/// enforce those: a plain function on its caller's thread has no timer.
#[derive(Default)]
pub(crate) struct Clock {
    own: OnceLock<Arc<Limit>>,
    outer: Vec<Arc<Limit>>,
}

struct Limit {
    length: Seconds,
    deadline: Instant,
    pauses: AtomicUsize,
    paused_micros: AtomicU64,
    /// A change to files has landed within this time.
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

    pub(crate) fn start(&self, length: Seconds) {
        if let Some(deadline) = length.deadline() {
            let (pauses, paused_micros, has_change) = Default::default();
            let _ = self.own.set(Arc::new(Limit { length, deadline, pauses, paused_micros, has_change }));
        }
    }

    /// The call's own limit.
    pub(crate) fn length(&self) -> Option<Seconds> {
        self.own.get().map(|limit| limit.length)
    }

    /// When to ask [`Self::passed`] next.
    pub(crate) fn due(&self) -> Option<Instant> {
        self.limits().map(|limit| limit.due()).min()
    }

    /// A limit that has passed.
    pub(crate) fn passed(&self) -> Option<Seconds> {
        self.limits().find(|limit| Instant::now() >= limit.due()).map(|limit| limit.length)
    }

    /// Tells the calls around this one that files have changed, so that one which then runs out of time can say so.
    pub(crate) fn note_change(&self) {
        self.limits().for_each(|limit| limit.has_change.store(true, SeqCst));
    }

    /// Whether this call, or one that it made, has changed files within its own limit.
    pub(crate) fn has_change(&self) -> bool {
        self.own.get().is_some_and(|limit| limit.has_change.load(SeqCst))
    }

    /// Stops this clock, and those around it, until the result is dropped.
    pub(crate) fn pause(&self) -> impl Drop {
        struct Pause(Vec<Arc<Limit>>, Instant);
        impl Drop for Pause {
            fn drop(&mut self) {
                for limit in &self.0 {
                    limit.paused_micros.fetch_add(self.1.elapsed().as_micros() as u64, SeqCst);
                    limit.pauses.fetch_sub(1, SeqCst);
                }
            }
        }
        let limits: Vec<_> = self.limits().cloned().collect();
        for limit in &limits {
            limit.pauses.fetch_add(1, SeqCst);
        }
        Pause(limits, Instant::now())
    }
}
