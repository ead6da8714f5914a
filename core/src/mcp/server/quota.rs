//! Counts what a server's clients hold, in all and for each user.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_lite::future::or;
use tokio::sync::Notify;

use crate::os::lock;
use crate::runtime;

pub(super) struct Quota {
    total_limit: usize,
    user_limit: usize,
    usage: Arc<Usage>,
}

#[derive(Default)]
struct Usage {
    counts: Mutex<Counts>,
    when_unused: Notify,
}

#[derive(Default)]
struct Counts {
    total: usize,
    /// A user who holds nothing has no entry.
    by_user: HashMap<String, usize>,
}

/// Which limit has been reached.
#[derive(Clone, Copy)]
pub(super) enum Full {
    Server,
    User,
}

/// One unit of a quota. Dropping it gives that back.
pub(super) struct Permit {
    usage: Arc<Usage>,
    user: String,
}

impl Quota {
    pub(super) fn new(total_limit: usize, user_limit: usize) -> Self {
        Self { total_limit, user_limit, usage: Arc::default() }
    }

    pub(super) fn take(&self, user: &str) -> Result<Permit, Full> {
        let mut counts = lock(&self.usage.counts);
        if counts.by_user.get(user).is_some_and(|&held| held >= self.user_limit) {
            return Err(Full::User);
        }
        if counts.total >= self.total_limit {
            return Err(Full::Server);
        }
        counts.total += 1;
        *counts.by_user.entry(user.into()).or_default() += 1;
        Ok(Permit { usage: self.usage.clone(), user: user.into() })
    }

    pub(super) fn used(&self) -> usize {
        lock(&self.usage.counts).total
    }

    /// Waits until no permit is held.
    pub(super) async fn unused(&self) {
        loop {
            // This is made first, so that it cannot miss a permit that is dropped after the count is read.
            let notified = self.usage.when_unused.notified();
            if self.used() == 0 {
                return;
            }
            notified.await;
        }
    }

    pub(super) async fn wait_until_unused(&self, timeout: Duration) {
        or(self.unused(), runtime::sleep_until(Some(Instant::now() + timeout))).await;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = lock(&self.usage.counts);
        counts.total -= 1;
        match counts.by_user.get_mut(&self.user) {
            Some(held) if *held > 1 => *held -= 1,
            _ => drop(counts.by_user.remove(&self.user)),
        }
        if counts.total == 0 {
            self.usage.when_unused.notify_waiters();
        }
    }
}
