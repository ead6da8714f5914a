//! Exponential backoff, for retrying what a busy server has refused.

use std::time::{Duration, Instant};

use crate::runtime;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(30);

pub(crate) struct Backoff {
    delay: Duration,
}

impl Backoff {
    pub(crate) fn new() -> Self {
        Self { delay: FIRST_DELAY }
    }

    /// Sleeps twice as long as the last time, up to a limit.
    pub(crate) async fn wait(&mut self) {
        runtime::sleep_until(Some(Instant::now() + self.delay)).await;
        self.delay = MAX_DELAY.min(self.delay * 2);
    }
}
