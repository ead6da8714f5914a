//! Exponential backoff, for retrying what a busy server has refused.

use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(250);
const MAX_DELAY: Duration = Duration::from_secs(30);

pub(super) struct Backoff {
    delay: Duration,
}

impl Backoff {
    pub(super) fn new() -> Self {
        Self { delay: FIRST_DELAY }
    }

    /// Sleeps twice as long as the last time, up to a limit.
    pub(super) async fn wait(&mut self) {
        tokio::time::sleep(self.delay).await;
        self.delay = MAX_DELAY.min(self.delay * 2);
    }
}
