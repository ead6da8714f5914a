//! Keeps track of the changes that are being written, so that a cancellation, a `close`, an exit or a signal never
//! leaves half of one.
//!
//! A change calls [`WriteGuard::check`] between its operations, and rolls itself back if it has to stop. Whoever stops
//! it waits here until it is complete or rolled back.

use std::cell::OnceCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::os::signals::Deferral;
use crate::os::{PerProcess, at_exit, lock, thread_id};
use crate::outcome::{Result, ToolError, error};
use crate::tool::ToolContext;

static CHANGES: PerProcess<Changes> = PerProcess::new();

#[derive(Default)]
struct Changes {
    in_progress: Mutex<Vec<InProgress>>,
    /// The id of the thread that is ending the process, or 0.
    exiting_thread: AtomicUsize,
}

#[derive(Clone)]
struct InProgress {
    /// The token of the call that makes the change.
    call: CancellationToken,
    /// This is cancelled to announce that the change has ended, in whatever way.
    ended: CancellationToken,
}

/// Who asked for a change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Requester {
    /// One of the host's exit handlers. The process lasts until that returns, so its change is safe to make.
    ExitHandler,
    Other,
}

impl Requester {
    pub(crate) fn on_this_thread() -> Self {
        if CHANGES.get().exiting_thread.load(SeqCst) == thread_id() { Self::ExitHandler } else { Self::Other }
    }
}

/// Lists a change as in progress. It must live from before the change's first write until after its last.
pub(super) struct WriteGuard<'a> {
    pub(super) context: &'a ToolContext,
    requester: Requester,
    ended: CancellationToken,
    signals: OnceCell<Deferral>,
}

impl<'a> WriteGuard<'a> {
    pub(super) fn begin(context: &'a ToolContext, requester: Requester) -> Result<Self> {
        watch_exit();
        let ended = CancellationToken::new();
        lock(&CHANGES.get().in_progress).push(InProgress { call: context.token().clone(), ended: ended.clone() });
        let guard = Self { context, requester, ended, signals: OnceCell::new() };
        // The change is listed before this check, so whoever stops it either finds it in the list or is noticed here.
        guard.check()?;
        Ok(guard)
    }

    /// Holds back any signal that would end the process, until the change has stopped. A change that takes more than
    /// one rename needs this.
    pub(super) fn defer_signals(&self) -> Result<()> {
        if self.signals.get().is_none() {
            let deferral = Deferral::begin().ok_or_else(process_is_ending)?;
            let _ = self.signals.set(deferral);
        }
        Ok(())
    }

    /// Fails if the change must stop here and roll back what it has done.
    pub(super) fn check(&self) -> Result<()> {
        let is_exiting = self.requester == Requester::Other && CHANGES.get().exiting_thread.load(SeqCst) != 0;
        if is_exiting || self.signals.get().is_some_and(Deferral::has_signal) {
            return Err(process_is_ending());
        }
        self.context.check()
    }
}

impl Drop for WriteGuard<'_> {
    fn drop(&mut self) {
        // A deferred signal is sent first, or a host that waits for this change could exit as if none had come.
        drop(self.signals.take());
        self.ended.cancel();
        lock(&CHANGES.get().in_progress).retain(|change| !change.ended.is_cancelled());
    }
}

fn process_is_ending() -> ToolError {
    error!(Cancelled, "the process is ending.")
}

fn in_progress() -> Vec<InProgress> {
    match CHANGES.existing() {
        Some(changes) => lock(&changes.in_progress).clone(),
        None => Vec::new(),
    }
}

fn cancelled() -> Vec<InProgress> {
    in_progress().into_iter().filter(|change| change.call.is_cancelled()).collect()
}

/// Waits until each change that is being written, by any toolkit, is complete or rolled back.
pub(crate) async fn changes_ended() {
    for change in in_progress() {
        change.ended.cancelled().await;
    }
}

/// Waits like [`changes_ended`], but only for the changes whose calls have been cancelled.
pub(crate) async fn cancelled_changes_ended() {
    for change in cancelled() {
        change.ended.cancelled().await;
    }
}

/// The blocking form of [`cancelled_changes_ended`].
pub(crate) fn wait_for_cancelled_changes() {
    wait_for(&cancelled());
}

/// Prepares for the host's exit. It waits until every change to files is complete or rolled back, and refuses later
/// ones unless this thread asks for them. C's `exit` does this by itself.
pub fn stop_changes() {
    CHANGES.get().exiting_thread.store(thread_id(), SeqCst);
    wait_for(&in_progress());
}

/// Blocks until `changes` have ended. It polls, because parking a thread needs thread-local storage, which is gone by
/// the time that exit handlers run.
fn wait_for(changes: &[InProgress]) {
    while changes.iter().any(|change| !change.ended.is_cancelled()) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Has the process call [`stop_changes`] when it exits.
fn watch_exit() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn on_exit() {
        stop_changes();
    }
    if !WATCHING.swap(true, SeqCst) {
        at_exit(on_exit);
    }
}
