//! The order in which a host gets its requests and events.
//!
//! It is the order in which they came, unless the host is slow to take its events. A question or an outcome then
//! goes ahead of them, so that a slow listener stalls no call. Events never pass each other.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::pipeline::Request;
use crate::tool::Event;

/// How much memory the events for a slow listener may take. Beyond this, the oldest events are dropped.
pub const MAX_EVENT_BYTES: usize = 2 * 1024 * 1024;

/// How long events may keep a call's questions and its outcome waiting, in all.
const MAX_DELAY: Duration = Duration::from_secs(1);

/// Output that waits is joined into events of up to this size, so that a slow listener can catch up.
const MAX_JOINED_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Queue {
    /// Each event and each request comes with its number in the order of arrival.
    events: VecDeque<(u64, Event)>,
    requests: VecDeque<(u64, Request)>,
    arrivals: u64,
    event_bytes: usize,
    /// How many bytes of output were dropped. The next output event reports them.
    omitted: u64,
    speed: HostSpeed,
}

/// How fast the host takes its events, judged by when it comes back for more.
#[derive(Default)]
struct HostSpeed {
    /// When it took the event that it is working on, and whether a request was waiting behind that.
    busy: Option<(Instant, bool)>,
    /// How long the latest event took.
    latest: Duration,
    /// How long events have kept requests waiting so far.
    delay: Duration,
}

impl Queue {
    pub(super) fn is_empty(&self) -> bool {
        self.events.is_empty() && self.requests.is_empty()
    }

    pub(super) fn push(&mut self, request: Request) {
        self.arrivals += 1;
        self.requests.push_back((self.arrivals, request));
    }

    /// Takes a question out of the queue. Gives false if the host has already taken it.
    pub(super) fn remove_question(&mut self, id: u64) -> bool {
        let before = self.requests.len();
        self.requests.retain(|(_, request)| !matches!(request, Request::Question(question) if question.id == id));
        self.requests.len() < before
    }

    /// Drops everything but the questions whose id passes `test`.
    pub(super) fn keep_only_questions(&mut self, test: impl Fn(u64) -> bool) {
        self.requests.retain(|(_, request)| matches!(request, Request::Question(question) if test(question.id)));
        *self = Self { requests: std::mem::take(&mut self.requests), ..Self::default() };
    }

    pub(super) fn push_event(&mut self, event: Event) {
        while self.event_bytes > MAX_EVENT_BYTES {
            let Some((_, dropped)) = self.events.pop_front() else { break };
            self.event_bytes -= memory_cost(&dropped);
            if let Event::Output { text, .. } = dropped {
                self.omitted += text.len() as u64;
            }
        }
        if self.join(&event) {
            return;
        }
        self.arrivals += 1;
        self.event_bytes += memory_cost(&event);
        self.events.push_back((self.arrivals, event));
    }

    /// Adds output to the last event, if that is from the same stream and nothing came between. Says whether it did.
    fn join(&mut self, event: &Event) -> bool {
        let Event::Output { job_id, stream, text, .. } = event else { return false };
        let Some((arrival, Event::Output { job_id: last_job, stream: last_stream, text: joined, .. })) =
            self.events.back_mut()
        else {
            return false;
        };
        let is_adjacent = *arrival == self.arrivals && last_job == job_id && last_stream == stream;
        if !is_adjacent || joined.len() + text.len() > MAX_JOINED_BYTES {
            return false;
        }
        joined.push_str(text);
        self.event_bytes += text.len();
        true
    }

    pub(super) fn pop(&mut self) -> Option<Request> {
        self.pop_at(Instant::now)
    }

    /// `now` is a function, so that a call with no events does not pay for reading the clock.
    fn pop_at(&mut self, now: impl Fn() -> Instant) -> Option<Request> {
        if let Some((since, held_up_a_request)) = self.speed.busy.take() {
            self.speed.latest = now() - since;
            if held_up_a_request {
                self.speed.delay += self.speed.latest;
            }
        }
        let is_too_slow = self.speed.delay + self.speed.latest > MAX_DELAY;
        let is_events_turn = match (self.events.front(), self.requests.front()) {
            (Some((event, _)), Some((request, _))) => event < request && !is_too_slow,
            (event, _) => event.is_some(),
        };
        if !is_events_turn {
            return self.requests.pop_front().map(|(_, request)| request);
        }
        let (_, mut event) = self.events.pop_front()?;
        self.event_bytes -= memory_cost(&event);
        if let Event::Output { omitted_bytes, .. } = &mut event {
            *omitted_bytes = std::mem::take(&mut self.omitted);
        }
        self.speed.busy = Some((now(), !self.requests.is_empty()));
        Some(Request::Event(event))
    }
}

/// Roughly how many bytes a queued event takes.
fn memory_cost(event: &Event) -> usize {
    const OVERHEAD: usize = 200;
    let payload = match event {
        Event::Output { text, .. } => text.len(),
        Event::Progress { message, .. } => message.as_ref().map_or(0, String::len),
        Event::Changed { paths, .. } => paths.iter().map(String::len).sum(),
        Event::JobEnded { .. } => 0,
    };
    OVERHEAD + payload
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tool::Stream::{self, Stderr, Stdout};

    fn output(stream: Stream, text: &str) -> Event {
        Event::Output { call_id: "call".into(), job_id: "job".into(), stream, text: text.into(), omitted_bytes: 0 }
    }

    /// Empties the queue as a host would that spends `each` on everything that it takes.
    fn taken(mut queue: Queue, each: Duration) -> Vec<String> {
        let (mut now, mut seen) = (Instant::now(), Vec::new());
        while let Some(request) = queue.pop_at(|| now) {
            now += each;
            seen.push(match request {
                Request::Event(Event::Output { text, .. }) => text,
                _ => "request".into(),
            });
        }
        seen
    }

    fn four_events_and_a_request() -> Queue {
        let mut queue = Queue::default();
        for (stream, text) in [(Stdout, "a"), (Stderr, "b"), (Stdout, "c"), (Stderr, "d")] {
            queue.push_event(output(stream, text));
        }
        queue.push(Request::End);
        queue
    }

    #[test]
    fn a_quick_host_gets_everything_in_the_order_that_it_came() {
        assert_eq!(taken(four_events_and_a_request(), Duration::from_millis(1)), ["a", "b", "c", "d", "request"]);
    }

    #[test]
    fn a_request_goes_ahead_of_the_events_of_a_slow_host() {
        assert_eq!(taken(four_events_and_a_request(), Duration::from_millis(400)), ["a", "b", "request", "c", "d"]);
    }

    #[test]
    fn output_that_waits_is_joined_but_not_across_a_request() {
        let mut queue = Queue::default();
        queue.push_event(output(Stdout, "a"));
        queue.push_event(output(Stdout, "b"));
        queue.push(Request::End);
        queue.push_event(output(Stdout, "c"));
        assert_eq!(taken(queue, Duration::ZERO), ["ab", "request", "c"]);
    }

    #[test]
    fn output_past_the_bound_is_dropped_and_counted() {
        let (mut queue, line) = (Queue::default(), "x".repeat(1000));
        for _ in 0..10_000 {
            queue.push_event(output(Stdout, &line));
        }
        let (mut kept, mut omitted) = (0, 0);
        while let Some(Request::Event(Event::Output { text, omitted_bytes, .. })) = queue.pop() {
            kept += text.len();
            omitted += omitted_bytes as usize;
        }
        assert!(kept <= MAX_EVENT_BYTES + line.len());
        assert_eq!(kept + omitted, 10_000_000);
    }
}
