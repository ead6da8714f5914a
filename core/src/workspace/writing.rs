//! Keeps track of the changes that are being written, so that nothing orderly ends in the middle of one.
//!
//! A change looks at [`Writing::check`] between its operations, and takes itself back if it has to stop. Whoever
//! stops it waits here until it is whole or absent.

use std::cell::OnceCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::os::PerProcess;
use crate::os::lock;
use crate::os::signals::Deferral;
use crate::outcome::{Result, ToolError, error};
use crate::tool::ToolContext;

static CHANGES: PerProcess<Changes> = PerProcess::new();

#[derive(Default)]
struct Changes {
    in_progress: Mutex<Vec<InProgress>>,
    /// The thread that is ending the process, or 0.
    exiting_thread: AtomicUsize,
}

#[derive(Clone)]
struct InProgress {
    call: CancellationToken,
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
        if CHANGES.get().exiting_thread.load(SeqCst) == this_thread() { Self::ExitHandler } else { Self::Other }
    }
}

/// Lives from before a change's first write until after its last.
pub(super) struct Writing<'a> {
    pub(super) context: &'a ToolContext,
    requester: Requester,
    ended: CancellationToken,
    signals: OnceCell<Deferral>,
}

impl<'a> Writing<'a> {
    pub(super) fn begin(context: &'a ToolContext, requester: Requester) -> Result<Self> {
        watch_exit();
        let ended = CancellationToken::new();
        lock(&CHANGES.get().in_progress).push(InProgress { call: context.token().clone(), ended: ended.clone() });
        let writing = Self { context, requester, ended, signals: OnceCell::new() };
        // It is listed before it checks, so whoever stops it either finds it in the list or is noticed here.
        writing.check()?;
        Ok(writing)
    }

    /// For a change that takes more than one rename. A signal that would end the process then stops the change first.
    pub(super) fn defer_signals(&self) -> Result<()> {
        if self.signals.get().is_none() {
            let _ = self.signals.set(Deferral::begin().ok_or_else(process_is_ending)?);
        }
        Ok(())
    }

    /// A place at which the change may stop, and take back what it has done.
    pub(super) fn check(&self) -> Result<()> {
        let is_exiting = self.requester == Requester::Other && CHANGES.get().exiting_thread.load(SeqCst) != 0;
        if is_exiting || self.signals.get().is_some_and(Deferral::has_signal) {
            return Err(process_is_ending());
        }
        self.context.check()
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.ended.cancel();
        lock(&CHANGES.get().in_progress).retain(|change| !change.ended.is_cancelled());
    }
}

fn process_is_ending() -> ToolError {
    error!(Cancelled, "the process is ending.")
}

fn in_progress() -> Vec<InProgress> {
    CHANGES.existing().map(|changes| lock(&changes.in_progress).clone()).unwrap_or_default()
}

fn cancelled() -> Vec<InProgress> {
    in_progress().into_iter().filter(|change| change.call.is_cancelled()).collect()
}

/// Ends once each change that is being written now, by any kit, is whole or absent.
pub(crate) async fn changes_ended() {
    for change in in_progress() {
        change.ended.cancelled().await;
    }
}

/// Like [`changes_ended`], for those whose calls have been cancelled.
pub(crate) async fn cancelled_changes_ended() {
    for change in cancelled() {
        change.ended.cancelled().await;
    }
}

/// Like [`cancelled_changes_ended`], for code that is not async.
pub(crate) fn wait_for_cancelled_changes() {
    wait_for(&cancelled());
}

/// For a host that is about to exit. Returns once every change to files is whole or absent, and refuses later ones
/// unless this thread asks for them. C's `exit` does this by itself.
pub fn stop_changes() {
    CHANGES.get().exiting_thread.store(this_thread(), SeqCst);
    wait_for(&in_progress());
}

/// It polls, because parking needs thread-local storage, which is gone by the time that exit handlers run.
fn wait_for(changes: &[InProgress]) {
    while changes.iter().any(|change| !change.ended.is_cancelled()) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn watch_exit() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn at_exit() {
        stop_changes();
    }
    if !WATCHING.swap(true, SeqCst) {
        // SAFETY: the handler uses only statics that are never dropped.
        unsafe { libc::atexit(at_exit) };
    }
}

fn this_thread() -> usize {
    // SAFETY: it takes no argument, and cannot fail.
    unsafe { libc::pthread_self() as usize }
}
