//! The queue from a running call to its host, and the answers that the call waits for.

mod queue;

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};
use std::time::Duration;

use tokio::sync::oneshot;

use super::{Answer, More, Question, Request};
use crate::os::lock;
use crate::outcome::{Outcome, Result, error};
use crate::tool::{Event, Hold};
pub use queue::MAX_EVENT_BYTES;
use queue::Queue;

#[derive(Default)]
pub(crate) struct Mailbox {
    state: Mutex<State>,
    when_ready: Condvar,
}

#[derive(Default)]
struct State {
    queue: Queue,
    waiting: BTreeMap<u64, oneshot::Sender<Answer>>,
    /// How many holds there are for events alone, and for requests.
    holds: [usize; 2],
    /// Something has happened since the host last looked.
    woken: bool,
    sleepers: usize,
    waker: Option<Waker>,
    closed: bool,
}

/// A request that waits for its answer. Dropping it withdraws the request.
pub(super) struct Asked {
    mailbox: Arc<Mailbox>,
    id: u64,
    receiver: oneshot::Receiver<Answer>,
}

impl Asked {
    pub(super) async fn answer(&mut self) -> Result<Answer> {
        (&mut self.receiver).await.map_err(|_| error!(Cancelled, "the host program stopped listening to this call."))
    }
}

impl Drop for Asked {
    fn drop(&mut self) {
        self.mailbox.withdraw(self.id);
    }
}

impl Mailbox {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn stir(&self, mut state: MutexGuard<'_, State>) {
        state.woken = true;
        let (waker, has_sleepers) = (state.waker.take(), state.sleepers > 0);
        drop(state);
        if has_sleepers {
            self.when_ready.notify_all();
        }
        waker.into_iter().for_each(Waker::wake);
    }

    pub(super) fn ask(self: &Arc<Self>, question: Question) -> Asked {
        self.await_answer(question.id, Some(question))
    }

    /// For a request that the host is already working on.
    pub(super) fn expect(self: &Arc<Self>, id: u64) -> Asked {
        self.await_answer(id, None)
    }

    fn await_answer(self: &Arc<Self>, id: u64, question: Option<Question>) -> Asked {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.state();
        if !state.closed {
            state.waiting.insert(id, sender);
            if let Some(question) = question {
                state.queue.push(Request::Question(question));
            }
            self.stir(state);
        }
        Asked { mailbox: self.clone(), id, receiver }
    }

    pub(super) fn answer(&self, id: u64, answer: Answer) {
        let sender = self.state().waiting.remove(&id);
        sender.map(|sender| sender.send(answer));
    }

    /// Takes an unanswered request back, or tells the host to stop if it has seen it.
    fn withdraw(&self, id: u64) {
        let mut state = self.state();
        // It is dropped once the mailbox is unlocked, since that may wake the call.
        if let Some(_sender) = state.waiting.remove(&id) {
            if !state.queue.remove_question(id) {
                state.queue.push(Request::Cancel { id });
            }
            self.stir(state);
        }
    }

    pub(super) fn tell(&self, event: Event) {
        let mut state = self.state();
        if state.closed {
            return;
        }
        state.queue.push_event(event);
        self.stir(state);
    }

    /// Queues the call's outcome behind what the call has said so far.
    pub(super) fn conclude(&self, outcome: Outcome) {
        self.state().queue.push(Request::Done { outcome, more: None });
    }

    /// Forgets what has when_ready so far. Whoever calls this then looks at everything.
    pub(crate) fn settle(&self) {
        self.state().woken = false;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state().queue.is_empty()
    }

    pub(crate) fn take(&self) -> Option<Request> {
        self.state().queue.pop()
    }

    pub(super) fn hold(self: &Arc<Self>, for_requests: bool) -> Hold {
        struct Held(Arc<Mailbox>, usize);
        impl Drop for Held {
            fn drop(&mut self) {
                let mut state = self.0.state();
                state.holds[self.1] -= 1;
                self.0.stir(state);
            }
        }
        self.state().holds[usize::from(for_requests)] += 1;
        Box::new(Held(self.clone(), usize::from(for_requests)))
    }

    pub(super) fn more(&self) -> Option<More> {
        let state = self.state();
        match state.holds {
            [0, 0] if state.queue.is_empty() => None,
            [_, 0] => Some(More::Events),
            _ => Some(More::Requests),
        }
    }

    pub(super) fn is_stirred(&self) -> bool {
        self.state().is_stirred()
    }

    /// Wakes `waker` once, as soon as there may be something to take.
    pub(crate) fn notify(&self, waker: Waker) {
        let mut state = self.state();
        state.waker = Some(waker);
        if state.is_stirred() {
            self.stir(state);
        }
    }

    pub(super) fn wait(&self, timeout: Duration) {
        let mut state = self.state();
        state.sleepers += 1;
        let waited = self.when_ready.wait_timeout_while(state, timeout, |state| !state.is_stirred());
        waited.unwrap_or_else(PoisonError::into_inner).0.sleepers -= 1;
    }

    pub(super) fn is_taking(&self) -> bool {
        !self.state().closed
    }

    /// Keeps what is queued, and accepts nothing more.
    pub(crate) fn stop_taking(&self) {
        self.state().closed = true;
    }

    pub(super) fn close(&self) {
        self.stop_taking();
        let mut state = self.state();
        let abandoned = (std::mem::take(&mut state.waiting), std::mem::take(&mut state.queue));
        // Dropping a sender wakes its call, which locks this mailbox.
        drop(state);
        drop(abandoned);
    }
}

impl State {
    fn is_stirred(&self) -> bool {
        self.woken || !self.queue.is_empty()
    }
}

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.stir(self.state());
    }
}
