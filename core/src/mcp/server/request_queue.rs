//! Back-pressure for a stdio client that does not read its responses, which would otherwise pile up without limit.
//!
//! Its requests wait in a queue. The server keeps reading meanwhile, up to a limit, because cancellations and responses
//! to its own requests must still get through.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;
use rmcp::model::RequestId;
use tokio::time::{Instant, Sleep};

use crate::mcp::stdio::Backlog;
use crate::runtime;

/// The server stops reading while the queue holds more than this.
const MAX_QUEUED_BYTES: usize = 8 * 1024 * 1024;
/// About how much memory a request takes besides its text.
const REQUEST_OVERHEAD_BYTES: usize = 1024;
/// A response's size is not known until it exists, so only this many requests start before one is answered.
const MAX_BURST: usize = 16;
/// A burst that gets no response for this long consists of slow calls, which must not keep later requests waiting.
const BURST_TIMEOUT: Duration = Duration::from_millis(50);
/// A client that is behind and has read nothing for this long has stalled.
const STALL_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct RequestQueue<Request> {
    entries: VecDeque<Entry<Request>>,
    bytes: usize,
    backlog: Arc<Backlog>,
    /// How many requests have started, and are not answered, cancelled or known to be slow.
    burst: usize,
    last_start: Instant,
    /// When the client was last seen to keep up or to read, and how much had been written by then.
    last_read: Instant,
    written_at_last_read: u64,
    /// The timer is reused, because registering a new one for each message can cost a system call.
    timer: Pin<Box<Sleep>>,
}

struct Entry<Request> {
    id: Option<RequestId>,
    bytes: usize,
    request: Request,
}

impl<Request> RequestQueue<Request> {
    pub(super) fn new(backlog: Arc<Backlog>) -> Self {
        let _runtime = runtime::handle().enter();
        let now = Instant::now();
        Self {
            entries: VecDeque::new(),
            bytes: 0,
            backlog,
            burst: 0,
            last_start: now,
            last_read: now,
            written_at_last_read: 0,
            timer: Box::pin(tokio::time::sleep_until(now)),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > MAX_QUEUED_BYTES
    }

    pub(super) fn push(&mut self, id: Option<RequestId>, text_bytes: usize, request: Request) {
        let bytes = text_bytes + REQUEST_OVERHEAD_BYTES;
        self.bytes += bytes;
        self.entries.push_back(Entry { id, bytes, request });
    }

    /// Removes a request that was cancelled before it started, or lets another start in place of one that has.
    pub(super) fn cancel(&mut self, id: &RequestId) {
        let index = self.entries.iter().position(|entry| entry.id.as_ref() == Some(id));
        match index.and_then(|index| self.entries.remove(index)) {
            Some(entry) => self.bytes -= entry.bytes,
            // A cancelled request gets no response, so nothing else would give up its place in the burst.
            None => self.record_response(),
        }
    }

    /// Takes the oldest request, if it may start now.
    pub(super) fn pop(&mut self) -> Option<Request> {
        if self.is_empty() || self.backlog.is_behind() {
            return None;
        }
        if self.burst >= MAX_BURST {
            if self.last_start.elapsed() < BURST_TIMEOUT {
                return None;
            }
            self.burst = 0;
        }
        let entry = self.entries.pop_front()?;
        self.bytes -= entry.bytes;
        self.burst += 1;
        self.last_start = Instant::now();
        Some(entry.request)
    }

    /// Records that a request has been answered, which lets another start.
    pub(super) fn record_response(&mut self) {
        self.burst = self.burst.saturating_sub(1);
    }

    /// Whether the client has stopped reading. This compares one call with the next, so it must be called regularly.
    pub(super) fn is_client_stalled(&mut self) -> bool {
        let written = self.backlog.written_bytes();
        if written != self.written_at_last_read || !self.backlog.is_behind() {
            self.written_at_last_read = written;
            self.last_read = Instant::now();
            return false;
        }
        self.last_read.elapsed() >= STALL_TIMEOUT
    }

    /// Waits until [`Self::pop`] or [`Self::is_client_stalled`] may give another result.
    pub(super) async fn changed(&mut self) {
        if self.is_empty() {
            std::future::pending().await
        } else if self.backlog.is_behind() {
            self.timer.as_mut().reset(Instant::now() + STALL_TIMEOUT / 4);
            or(self.backlog.caught_up(), &mut self.timer).await;
        } else if self.burst >= MAX_BURST {
            self.timer.as_mut().reset(self.last_start + BURST_TIMEOUT);
            self.timer.as_mut().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_request_gives_up_its_place_in_the_burst() {
        let mut queue = RequestQueue::new(Arc::default());
        for number in 0..10 * MAX_BURST as i64 {
            let id = RequestId::Number(number);
            queue.push(Some(id.clone()), 0, number);
            assert_eq!(queue.pop(), Some(number));
            queue.cancel(&id);
        }
    }
}
