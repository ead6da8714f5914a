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

/// A host takes from it by polling, by blocking in [`Self::wait`], or from an event loop with [`Self::notify`].
#[derive(Default)]
pub(crate) struct Mailbox {
    state: Mutex<State>,
    when_ready: Condvar,
}

#[derive(Default)]
struct State {
    queue: Queue,
    /// Where to send the answer to each open question, by its id.
    unanswered: BTreeMap<u64, oneshot::Sender<Answer>>,
    /// How many [`Hold`]s keep the host taking events after the outcome.
    event_holds: usize,
    /// How many keep it answering requests.
    request_holds: usize,
    /// Something has happened since the host last looked.
    is_woken: bool,
    /// How many threads are in [`Mailbox::wait`].
    sleepers: usize,
    waker: Option<Waker>,
    is_closed: bool,
}

/// A request that waits for its answer. Dropping it withdraws the request.
pub(super) struct PendingAnswer {
    mailbox: Arc<Mailbox>,
    id: u64,
    receiver: oneshot::Receiver<Answer>,
}

impl PendingAnswer {
    pub(super) async fn answer(&mut self) -> Result<Answer> {
        (&mut self.receiver).await.map_err(|_| error!(Cancelled, "the host program stopped listening to this call."))
    }
}

impl Drop for PendingAnswer {
    fn drop(&mut self) {
        self.mailbox.withdraw(self.id);
    }
}

impl Mailbox {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Unlocks the state, and wakes the host in whichever way it is waiting.
    fn wake_host(&self, mut state: MutexGuard<'_, State>) {
        state.is_woken = true;
        let waker = state.waker.take();
        let has_sleepers = state.sleepers > 0;
        drop(state);
        if has_sleepers {
            self.when_ready.notify_all();
        }
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    pub(super) fn ask(self: &Arc<Self>, question: Question) -> PendingAnswer {
        self.await_answer(question.id, Some(question))
    }

    /// Queues a question whose answer nobody waits for. The host can take it even after it has abandoned the call.
    pub(super) fn tell(&self, question: Question) {
        let mut state = self.state();
        if !state.is_closed {
            state.queue.push(Request::Question(question));
            self.wake_host(state);
        }
    }

    /// Waits for the answer to a request that the host is already working on.
    pub(super) fn expect_answer(self: &Arc<Self>, id: u64) -> PendingAnswer {
        self.await_answer(id, None)
    }

    fn await_answer(self: &Arc<Self>, id: u64, question: Option<Question>) -> PendingAnswer {
        let (sender, receiver) = oneshot::channel();
        let mut state = self.state();
        if !state.is_closed {
            state.unanswered.insert(id, sender);
            if let Some(question) = question {
                state.queue.push(Request::Question(question));
            }
            self.wake_host(state);
        }
        PendingAnswer { mailbox: self.clone(), id, receiver }
    }

    pub(super) fn answer(&self, id: u64, answer: Answer) {
        let sender = self.state().unanswered.remove(&id);
        if let Some(sender) = sender {
            // This fails only if the call has stopped waiting.
            let _ = sender.send(answer);
        }
    }

    /// Takes an unanswered request back, or tells the host to stop if it has seen it.
    fn withdraw(&self, id: u64) {
        let mut state = self.state();
        // Dropping the sender may wake the call, so it is kept until the mailbox is unlocked.
        if let Some(_sender) = state.unanswered.remove(&id) {
            if !state.queue.remove_question(id) {
                state.queue.push(Request::Cancel { id });
            }
            self.wake_host(state);
        }
    }

    pub(super) fn send_event(&self, event: Event) {
        let mut state = self.state();
        if state.is_closed {
            return;
        }
        state.queue.push_event(event);
        self.wake_host(state);
    }

    /// Queues the call's outcome behind what the call has said so far.
    pub(super) fn send_outcome(&self, outcome: Outcome) {
        self.state().queue.push(Request::Done { outcome, more: None });
    }

    /// Forgets earlier wake-ups. Whoever calls this must then look at everything that could have caused one.
    pub(crate) fn clear_wakeup(&self) {
        self.state().is_woken = false;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state().queue.is_empty()
    }

    pub(crate) fn take(&self) -> Option<Request> {
        self.state().queue.pop()
    }

    /// Keeps the host answering requests, or only taking events, after the outcome and until the result is dropped.
    pub(super) fn hold(self: &Arc<Self>, for_requests: bool) -> Hold {
        *self.state().holds(for_requests) += 1;
        Box::new(MailboxHold { mailbox: self.clone(), for_requests })
    }

    /// What may still follow the outcome.
    pub(super) fn more(&self) -> Option<More> {
        let state = self.state();
        if state.request_holds > 0 {
            Some(More::Requests)
        } else if state.event_holds > 0 || !state.queue.is_empty() {
            Some(More::Events)
        } else {
            None
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.state().is_ready()
    }

    /// Wakes `waker` once, as soon as there may be something to take.
    pub(crate) fn notify(&self, waker: Waker) {
        let mut state = self.state();
        state.waker = Some(waker);
        if state.is_ready() {
            self.wake_host(state);
        }
    }

    /// Blocks until there may be something to take, or until `timeout` is up.
    pub(super) fn wait(&self, timeout: Duration) {
        let mut state = self.state();
        state.sleepers += 1;
        let waited = self.when_ready.wait_timeout_while(state, timeout, |state| !state.is_ready());
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.sleepers -= 1;
    }

    pub(super) fn is_open(&self) -> bool {
        !self.state().is_closed
    }

    /// Keeps what is queued, and accepts nothing more.
    pub(crate) fn stop_accepting(&self) {
        self.state().is_closed = true;
    }

    /// Drops what is queued, except what was only told. It fails the open questions, and accepts nothing more.
    pub(super) fn close(&self) {
        self.stop_accepting();
        let mut state = self.state();
        let abandoned = std::mem::take(&mut state.unanswered);
        state.queue.keep_only_questions(|id| !abandoned.contains_key(&id));
        // Dropping a sender wakes its call, which locks this mailbox, so the lock is released first.
        drop(state);
        drop(abandoned);
    }
}

struct MailboxHold {
    mailbox: Arc<Mailbox>,
    for_requests: bool,
}

impl Drop for MailboxHold {
    fn drop(&mut self) {
        let mut state = self.mailbox.state();
        *state.holds(self.for_requests) -= 1;
        self.mailbox.wake_host(state);
    }
}

impl State {
    fn holds(&mut self, for_requests: bool) -> &mut usize {
        if for_requests { &mut self.request_holds } else { &mut self.event_holds }
    }

    fn is_ready(&self) -> bool {
        self.is_woken || !self.queue.is_empty()
    }
}

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.wake_host(self.state());
    }
}
