//! Records what commands change, as ordinary changes in the journal.
//!
//! The snapshot is brought up to date whenever a command starts or ends and, while one runs, around each edit and at
//! each mark. What has changed since the last time belongs to the commands that were running. If none was, it is a
//! person's work, and is not recorded. All of this happens under the workspace's locks, which are taken first.

mod command;
mod kept_listing;
mod notice;
mod receipt;
mod session;

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::journal::caller_tag;
use super::lock::{Check, Locks};
use super::snapshot::{Slots, Snapshot};
use super::{Workspace, failure};
use crate::os::user::STATE_FOLDER;
use crate::os::{is_shortage, lock};
use crate::outcome::{Result, ToolError, error};
use crate::tool::{Caller, ToolContext};
use command::Phase;
pub(super) use kept_listing::KeptListing;
pub(crate) use receipt::{NotCovered, Receipt};
use session::Session;

const NOT_RUN: &str = "so the command was not run";
const HEARTBEAT: Duration = Duration::from_secs(1);

/// One process's tracking of a workspace.
#[derive(Default)]
pub(super) struct Tracker {
    /// This is `None` until the first command.
    session: Mutex<Option<Session>>,
    /// Whether the session has a command. This can be read while the first snapshot is being taken.
    has_commands: AtomicBool,
}

impl Tracker {
    fn with<T>(&self, work: impl FnOnce(&mut Option<Session>) -> T) -> T {
        let mut session = lock(&self.session);
        let result = work(&mut session);
        self.has_commands.store(session.as_ref().is_some_and(Session::has_commands), SeqCst);
        result
    }
}

/// A command whose changes are being tracked.
pub(crate) struct Recording {
    workspace: Arc<Workspace>,
    id: String,
    /// The file that notes the command as running.
    note: File,
    next_heartbeat: Instant,
}

impl Recording {
    /// Takes the snapshot that must come before a command. If that cannot be saved, the command must not run.
    ///
    /// `text` is the command with its folder. The receipt warns of any ignored folder that it names.
    pub(crate) fn begin(workspace: Arc<Workspace>, context: &ToolContext, text: String) -> Result<Self> {
        let check = || context.check();
        let _locks = Locks::on_roots(&workspace, context)?;
        let begun = workspace.tracker.get().with(|current| {
            let session = match current.take().filter(Session::is_usable) {
                Some(session) => current.insert(session),
                None => {
                    workspace.recover(&check)?;
                    current.insert(Session::new(Snapshot::open(Slots::of(&workspace)?.claim()?)?))
                }
            };
            session.begin(&workspace, &caller_tag(context.caller()), text, &check)
        });
        let (id, note) = begun.map_err(|error| save_error(&error, NOT_RUN))?;
        Ok(Self { workspace, id, note, next_heartbeat: Instant::now() + HEARTBEAT })
    }

    /// Returns the file that notes the command as running. While that is locked, no other process recovers the command.
    pub(crate) fn note(&self) -> &File {
        &self.note
    }

    /// Notes on disk that the command still runs, if that is due. Returns when to call this again.
    ///
    /// If the host dies, this is what tells the command's changes from those that a person makes afterwards.
    pub(crate) fn heartbeat(&mut self) -> Instant {
        let now = Instant::now();
        if now >= self.next_heartbeat {
            let _ = self.note.set_modified(SystemTime::now());
            self.next_heartbeat = now + HEARTBEAT;
        }
        self.next_heartbeat
    }

    /// Records what has changed so far, for a command that has ended but has left processes running.
    pub(crate) fn interim_receipt(&self) -> Receipt {
        self.receipt(Phase::Reporting)
    }

    /// Records what has changed, now that no process of the command is left.
    pub(crate) fn finish(self) -> Receipt {
        self.receipt(Phase::Ended)
    }

    fn receipt(&self, phase: Phase) -> Receipt {
        let workspace = &self.workspace;
        // A command that has been cancelled has changed files all the same, so nothing may stop this.
        let locks = Locks::on_roots_unless(workspace, &|| Ok(()));
        workspace.tracker.get().with(|session| {
            let Some(session) = session else { return Receipt::default() };
            session.set_phase(&self.id, phase);
            let synced = locks.as_ref().map_err(Clone::clone).and_then(|_| {
                let synced = session.sync(workspace, &|| Ok(()));
                synced.map_err(|error| save_error(&error, "so this list may be incomplete"))
            });
            let receipt = session.receipt(workspace, &self.id, synced.err());
            session.drop_settled();
            receipt
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let Some(tracker) = self.workspace.tracker.existing() else { return };
        tracker.with(|session| session.as_mut().map(|session| session.abandon(&self.id)));
    }
}

impl Workspace {
    /// Returns a mark for the present point in the history.
    pub(crate) fn checkpoint(&self) -> String {
        // What a running command has changed so far must come before the mark. If it cannot be recorded now it comes
        // after it, and is then undone along with the rest of that command's changes.
        if self.has_commands()
            && let Ok(_locks) = Locks::on_roots_unless(self, &|| Ok(()))
            && let Ok(Some(time)) = self.sync_running(&|| Ok(()))
        {
            return self.journal.mark(time);
        }
        self.journal.mark(self.journal.next_time())
    }

    /// Makes the folder for undo data, since a sandbox hides only what exists when it is set up.
    ///
    /// A failure matters only if commands are tracked. Otherwise no edit could save its undo data either.
    pub(crate) fn prepare_undo_folder(&self) -> Result<()> {
        match self.journal.folder() {
            Err(error) if self.tracks_commands => Err(save_error(&error, NOT_RUN)),
            _ => Ok(()),
        }
    }

    /// Lets another toolkit take the snapshot over, unless a command still needs it.
    pub(crate) fn stop_tracking(&self) {
        if let Some(tracker) = self.tracker.existing() {
            tracker.with(|session| session.take_if(|session| !session.has_commands()));
        }
    }

    /// Records what running commands have changed so far, so that it comes before the edit that is about to be made.
    pub(super) fn before_edit(&self, context: &ToolContext) -> Result<()> {
        self.sync_running(&|| context.check()).map_err(|error| save_error(&error, "so nothing was changed"))?;
        Ok(())
    }

    /// Keeps what an edit has done at and below its `paths` from being taken for a running command's work.
    pub(super) fn after_edit(&self, paths: impl FnOnce() -> Vec<PathBuf>) {
        if self.has_commands() {
            self.tracker.get().with(|session| session.as_mut().map(|session| session.note_edit(paths())));
            // The edit stands in any case, and the session remembers its paths until a later attempt succeeds.
            let _ = self.sync_running(&|| Ok(()));
        }
    }

    /// Completes the journal before it is read, with what running commands and those of dead hosts have changed.
    pub(super) fn catch_up(&self, context: &ToolContext) -> Result<()> {
        self.before_edit(context)?;
        self.recover(&|| context.check()).map_err(|error| save_error(&error, "so nothing was changed"))
    }

    /// Whether a command of this caller's is still running, so that its changes are not in the history yet.
    pub(super) fn is_running_command(&self, caller: &Caller) -> bool {
        let is_running =
            |session: &mut Option<Session>| session.as_ref().is_some_and(|it| it.runs_for(&caller_tag(caller)));
        self.has_commands() && self.tracker.get().with(is_running)
    }

    pub(crate) fn has_commands(&self) -> bool {
        self.tracker.existing().is_some_and(|tracker| tracker.has_commands.load(SeqCst))
    }

    /// Brings the snapshot up to date if a command is running, and then returns the time of that.
    fn sync_running(&self, check: Check<'_>) -> io::Result<Option<u64>> {
        if !self.has_commands() {
            return Ok(None);
        }
        self.tracker.get().with(|session| {
            let Some(session) = session else { return Ok(None) };
            let time = session.sync(self, check)?;
            session.drop_settled();
            Ok(Some(time))
        })
    }

    /// Records the changes of the commands whose hosts died while they ran.
    fn recover(&self, check: Check<'_>) -> io::Result<()> {
        for slot in Slots::of(self)?.abandoned()? {
            Session::recover(self, Snapshot::open(slot)?, check)?;
        }
        Ok(())
    }
}

/// Describes why a snapshot or a record could not be saved, with its `consequence`.
fn save_error(error: &io::Error, consequence: &str) -> ToolError {
    if is_shortage(error) || error.get_ref().is_some_and(|inner| inner.is::<ToolError>()) {
        return failure(error, "the undo data");
    }
    error!(
        Failed,
        "the undo data for commands could not be saved, {consequence}: {error}. It goes under XDG_STATE_HOME, or ~/{STATE_FOLDER}."
    )
}
