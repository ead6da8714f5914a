//! The only code that opens a user's path. It resolves, checks, reads, walks, changes and undoes.
//!
//! [`Workspace::resolve`] follows symlinks by hand and checks the result against the path rules. Every open then uses
//! that result with symlinks forbidden, so a folder that is swapped for a link in between fails the call and cannot
//! lead elsewhere.
//!
//! All writing goes through a [`Change`]. It is planned under a lock (`change`, `lock`), and then committed (`commit`):
//! the undo data is saved first (`journal`, `record`), and then every operation is applied or none is (`batch`).
//!
//! Commands write by themselves. What they changed is found by comparing a `snapshot` with the disk, and goes into the
//! same journal (`tracking`). From there any run of changes can be listed (`history`), shown (`diff`) and undone.

mod batch;
mod change;
mod commit;
mod diff;
mod errors;
mod hash;
mod history;
mod ignores;
mod journal;
mod kept;
mod location;
mod lock;
mod memory;
mod narrowing;
mod preview;
mod read;
mod record;
mod resolve;
mod reverse;
mod scratch;
mod snapshot;
mod staging;
mod state;
mod tracking;
mod undo;
mod walk;
mod writing;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use change::Change;
pub(crate) use errors::failure;
pub(crate) use hash::{HashingReader, hash};
pub(crate) use history::Span;
pub use history::{FileAction, FileChange};
pub(crate) use location::make_location;
pub(crate) use read::LoadedFile;
pub(crate) use resolve::{Follow, ResolvedPath};
pub(crate) use scratch::ScratchSpace;
#[cfg(fuzzing)]
pub(crate) use snapshot::rewrite_log;
pub(crate) use tracking::{NotCovered, Receipt, Recording};
pub(crate) use undo::{UndoTarget, Undone};
pub(crate) use walk::{Entry, Filter, Walk};
pub use writing::stop_changes;
pub(crate) use writing::{Requester, cancelled_changes_ended, changes_ended, wait_for_cancelled_changes};

use crate::os::PerProcess;
pub(crate) use crate::os::fs::Kind;
use crate::os::path::with_slashes;
use crate::outcome::SetupError;
use crate::policy::PathRules;
use crate::settings::{Config, Limits, Settings, home};
use journal::Journal;
use tracking::Tracker;

/// A set of roots, with the rules, limits and undo history that apply to them. Clones share the history.
#[derive(Clone)]
pub(crate) struct Workspace {
    pub(crate) rules: PathRules,
    pub(crate) limits: Limits,
    /// What `~` stands for.
    home: Option<PathBuf>,
    /// Where sandboxes may put their scratch spaces, best first.
    pub(crate) scratch_homes: Vec<PathBuf>,
    /// The real path of the setting `memory_root`.
    memory_root: Option<PathBuf>,
    journal: Arc<Journal>,
    pub(crate) tracks_commands: bool,
    tracker: Arc<PerProcess<Tracker>>,
    /// What to try when a path is missing. It may name only tools that reach this workspace.
    missing_path_advice: &'static str,
}

impl Workspace {
    pub(crate) fn new(settings: &Settings) -> Result<Self, SetupError> {
        let state_folders = journal::state_folders();
        let scratch_homes = scratch::scratch_homes();
        let memory_root = memory::open_root(&settings.config)?;
        let mut private = [&state_folders[..], &scratch_homes].concat();
        private.extend(memory_root.iter().map(|root| root.join(memory::USERS)));
        let rules = PathRules::new(settings, &private)?;
        let Config { limits, track_commands: tracks_commands, .. } = settings.config;
        let journal = Journal::new(state_folders, &rules, limits.undo_bytes as u64, tracks_commands);
        Ok(Self {
            rules,
            limits,
            home: home(),
            scratch_homes,
            memory_root,
            journal: Arc::new(journal),
            tracks_commands,
            tracker: Arc::default(),
            missing_path_advice: "Use `find` to look for it.",
        })
    }

    /// Makes a workspace with this one's other rules, whose only root is the real path `folder`.
    pub(crate) fn within(&self, folder: &Path, writable: bool) -> Self {
        let rules = self.rules.within(folder, writable);
        Self {
            journal: Arc::new(self.journal.for_other_roots(&rules, false)),
            rules,
            home: None,
            memory_root: None,
            tracks_commands: false,
            tracker: Arc::default(),
            missing_path_advice: "Check the path and the `location`.",
            ..self.clone()
        }
    }

    /// Returns the folder that relative paths start at.
    fn first_root(&self) -> &Path {
        self.rules.roots.first().map_or(Path::new("/"), |root| &root.path)
    }

    /// Spells a path as results show it: with slashes, and relative to the first root if it lies there.
    pub(crate) fn show(&self, path: &Path) -> String {
        let relative = path.strip_prefix(self.first_root()).ok();
        let in_memory = if relative.is_none() { self.in_memory(path) } else { None };
        let shown = relative.or(in_memory.as_deref()).unwrap_or(path).to_string_lossy();
        let shown = with_slashes(&shown);
        if shown.is_empty() {
            return ".".into();
        }
        // A model passes this text back to us, and a leading `~` would then be taken for the home folder.
        if shown == "~" || shown.starts_with("~/") {
            return format!("./{shown}");
        }
        shown.into_owned()
    }

    /// Spells each distinct path, in the order given.
    fn show_distinct<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) -> Vec<String> {
        let mut seen = HashSet::new();
        paths.into_iter().filter(|path| seen.insert(*path)).map(|path| self.show(path)).collect()
    }
}

/// Deletes a folder that Toolhaft made, even if a command left folders in it that cannot be opened.
pub(crate) fn remove_own_folder(path: &Path) {
    if staging::remove_tree(path).is_err() {
        crate::os::user::regain_access(path);
        let _ = staging::remove_tree(path);
    }
}

/// Lists one of Toolhaft's own folders, as far as it can be read. A folder that does not exist has no entries.
fn own_entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}
