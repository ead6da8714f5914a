//! A call that its host drives.
//!
//! The work is a future, which is polled each time the host asks for its next request. The call's mailbox is the
//! future's waker, so whatever wakes the work also wakes the host.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Answer, Mailbox, Request};
use crate::os::{ForkGeneration, lock};
use crate::outcome::Outcome;
use crate::tool::BoxFuture;

/// Work in progress. It advances when asked for its next request. Dropping it cancels it.
pub struct Call {
    /// It is `None` if the call never began, and while the call is being dropped.
    inner: Option<Inner>,
    generation: ForkGeneration,
}

struct Inner {
    mailbox: Arc<Mailbox>,
    cancel: CancellationToken,
    phase: Mutex<Phase>,
}

impl Inner {
    /// Drops the work and then closes the mailbox, so that whoever finds a request unanswered also finds it cancelled.
    fn end(&self) {
        *lock(&self.phase) = Phase::Reported;
        self.mailbox.close();
    }
}

enum Phase {
    Running(BoxFuture<Outcome>),
    /// The outcome is in the mailbox, behind what came before it.
    Finished,
    /// The host has the outcome. A background job may still send events and requests.
    Reported,
}

impl Call {
    pub(crate) fn new(
        mailbox: Arc<Mailbox>,
        cancel: CancellationToken,
        work: impl Future<Output = Outcome> + Send + 'static,
    ) -> Self {
        // The host's thread may be inside someone else's runtime, whose task budget must not stall this.
        let phase = Mutex::new(Phase::Running(Box::pin(tokio::task::unconstrained(work))));
        Self { inner: Some(Inner { mailbox, cancel, phase }), generation: ForkGeneration::current() }
    }

    pub(super) fn ended() -> Self {
        Self { inner: None, generation: ForkGeneration::current() }
    }

    /// The call's state, unless it has ended. A forked child sees its parent's calls as ended.
    fn inner(&self) -> Option<&Inner> {
        if self.generation.is_current() { self.inner.as_ref() } else { None }
    }

    pub(crate) fn mailbox(&self) -> Option<&Arc<Mailbox>> {
        self.inner().map(|inner| &inner.mailbox)
    }

    /// The next request, if one is ready. After the last one it is always [`Request::End`].
    pub fn try_next(&self) -> Option<Request> {
        let Some(Inner { mailbox, phase, .. }) = self.inner() else { return Some(Request::End) };
        let mut phase = lock(phase);
        loop {
            match &mut *phase {
                // The work is polled first, so that a flood of events cannot hold up a deadline or a cancellation.
                Phase::Running(work) => {
                    mailbox.clear_wakeup();
                    match work.as_mut().poll(&mut Context::from_waker(&mailbox.clone().into())) {
                        Poll::Ready(outcome) => {
                            mailbox.send_outcome(outcome);
                            *phase = Phase::Finished;
                        }
                        // The work was woken while it was being polled, so poll it again.
                        Poll::Pending if mailbox.is_empty() && mailbox.is_ready() => {}
                        Poll::Pending => return mailbox.take(),
                    }
                }
                Phase::Finished => {
                    let mut request = mailbox.take();
                    if let Some(Request::Done { more, .. }) = &mut request {
                        *phase = Phase::Reported;
                        *more = mailbox.more();
                    }
                    return request;
                }
                Phase::Reported => {
                    mailbox.clear_wakeup();
                    if let Some(request) = mailbox.take() {
                        return Some(request);
                    }
                    let may_send_more = mailbox.more().is_some() && mailbox.is_open();
                    return if may_send_more { None } else { Some(Request::End) };
                }
            }
        }
    }

    /// Like [`Self::try_next`], but waits up to `timeout`, or for ever.
    pub fn next(&self, timeout: Option<Duration>) -> Option<Request> {
        // The clock is read only if there is a wait.
        if let Some(request) = self.try_next() {
            return Some(request);
        }
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        loop {
            let remaining = match deadline {
                Some(deadline) => deadline.checked_duration_since(Instant::now())?,
                None => Duration::MAX,
            };
            self.wait(remaining);
            if let Some(request) = self.try_next() {
                return Some(request);
            }
        }
    }

    /// Blocks until [`Self::try_next`], which has just given nothing, may give something, or until `timeout` is up.
    pub fn wait(&self, timeout: Duration) {
        if let Some(inner) = self.inner() {
            inner.mailbox.wait(timeout);
        }
    }

    /// Like [`Self::wait`], for an event loop: wakes `waker` once instead.
    pub fn notify(&self, waker: Waker) {
        match self.inner() {
            Some(inner) => inner.mailbox.notify(waker),
            None => waker.wake(),
        }
    }

    /// Answers a request, from any thread. A late or repeated answer is ignored.
    pub fn answer(&self, id: u64, answer: Answer) {
        if let Some(inner) = self.inner() {
            inner.mailbox.answer(id, answer);
        }
    }

    /// Asks the call to stop. Its outcome still comes, and says whether it did.
    pub fn cancel(&self) {
        if let Some(inner) = self.inner() {
            inner.cancel.cancel();
        }
    }

    /// Does at once what dropping does, for hosts whose collector decides when that is.
    pub fn abandon(&self) {
        if let Some(inner) = self.inner() {
            inner.end();
            // The host may end right after an interrupt, so a change that it cut short must be taken back first.
            crate::workspace::wait_for_cancelled_changes();
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        match self.inner.take() {
            Some(inner) if self.generation.is_current() => inner.end(),
            // A forked child leaks its parent's call, because dropping the work could end the parent's jobs.
            inherited => std::mem::forget(inherited),
        }
    }
}

impl std::fmt::Debug for Call {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Call").finish_non_exhaustive()
    }
}
