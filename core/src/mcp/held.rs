//! Holds back the requests of a client that does not read their answers, which would otherwise pile up without limit.
//!
//! The reading goes on meanwhile, up to a limit, because cancellations and answers to our own questions must still pass.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use rmcp::model::RequestId;

use super::outbox::Backlog;
use crate::runtime;

/// Nothing more is read while this much is held.
const MAX_HELD_BYTES: usize = 8 * 1024 * 1024;
/// About what a request takes up in memory besides its text.
const REQUEST_OVERHEAD: usize = 1024;
/// An answer's size shows only once it exists, so no more than this many requests start before one is answered.
const BURST: u64 = 16;
/// After this long with no answer they count as slow calls, which must not keep others waiting.
const BURST_PATIENCE: Duration = Duration::from_millis(50);
/// A client that has taken nothing for this long has stopped reading.
const STALL: Duration = Duration::from_secs(3);

pub(super) struct Held<Request> {
    /// Each has its id, and its weight in bytes.
    requests: VecDeque<(Option<RequestId>, usize, Request)>,
    bytes: usize,
    backlog: Arc<Backlog>,
    /// The requests that have started, and that are neither answered nor known to be slow.
    starting: u64,
    answers_seen: u64,
    last_start: Instant,
    /// How much had been written when the client was last seen to read, and when that was.
    last_read: (u64, Instant),
}

impl<Request> Held<Request> {
    pub(super) fn new(backlog: Arc<Backlog>) -> Self {
        let now = Instant::now();
        Self {
            requests: VecDeque::new(),
            bytes: 0,
            backlog,
            starting: 0,
            answers_seen: 0,
            last_start: now,
            last_read: (0, now),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > MAX_HELD_BYTES
    }

    pub(super) fn push(&mut self, id: Option<RequestId>, bytes: usize, request: Request) {
        let weight = bytes + REQUEST_OVERHEAD;
        self.bytes += weight;
        self.requests.push_back((id, weight, request));
    }

    /// Forgets a request that was cancelled before it started.
    pub(super) fn cancel(&mut self, id: &RequestId) {
        let place = self.requests.iter().position(|(held, ..)| held.as_ref() == Some(id));
        if let Some((_, weight, _)) = place.and_then(|place| self.requests.remove(place)) {
            self.bytes -= weight;
        }
    }

    /// The oldest request, if it may start now.
    pub(super) fn pop(&mut self) -> Option<Request> {
        if self.is_empty() || self.backlog.is_behind() {
            return None;
        }
        let answers = self.backlog.answers();
        self.starting = self.starting.saturating_sub(answers - self.answers_seen);
        self.answers_seen = answers;
        if self.starting >= BURST {
            if self.last_start.elapsed() < BURST_PATIENCE {
                return None;
            }
            self.starting = 0;
        }
        let (_, weight, request) = self.requests.pop_front()?;
        self.bytes -= weight;
        self.starting += 1;
        self.last_start = Instant::now();
        Some(request)
    }

    /// Whether the client has stopped reading. It must be asked again and again, since it measures between two times.
    pub(super) fn is_stalled(&mut self) -> bool {
        let written = self.backlog.written_bytes();
        if written != self.last_read.0 || !self.backlog.is_behind() {
            self.last_read = (written, Instant::now());
        }
        self.last_read.1.elapsed() >= STALL
    }

    /// Returns when [`Self::pop`] or [`Self::is_stalled`] may have something new to say.
    pub(super) fn changed(&self) -> impl Future<Output = ()> + use<Request> {
        let (backlog, is_empty, answers_seen) = (self.backlog.clone(), self.is_empty(), self.answers_seen);
        let has_room = self.starting < BURST;
        let deadline = if backlog.is_behind() { Instant::now() + STALL / 4 } else { self.last_start + BURST_PATIENCE };
        async move {
            if is_empty {
                return std::future::pending().await;
            }
            let may_start = || !backlog.is_behind() && (has_room || backlog.answers() != answers_seen);
            or(backlog.until(may_start), runtime::sleep_until(Some(deadline))).await;
        }
    }
}
