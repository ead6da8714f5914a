//! The only code that opens a user's path: resolve, check, read, commit.
//!
//! [`Workspace::resolve`] follows symlinks by hand and judges the result. Every open then uses that
//! result with symlinks forbidden, so a folder swapped for a link in between fails the call instead
//! of leading elsewhere. Writing goes through [`Change`] alone.

mod batch;
mod change;
mod commit;
mod ignores;
mod journal;
mod location;
mod lock;
mod preview;
mod read;
mod record;
mod resolve;
mod reverse;
mod staging;
mod sys;
mod undo;
mod walk;
mod writing;

use std::path::{Path, PathBuf};

pub(crate) use change::Change;
pub(crate) use location::make_location;
pub(crate) use read::{Hashing, Loaded, hash};
pub(crate) use resolve::{Follow, Place};
pub(crate) use sys::{Kind, failure};
pub(crate) use undo::Undo;
pub(crate) use walk::{Entry, Filter, Walk};
pub use writing::stop_changes;
pub(crate) use writing::{Requester, cancelled_changes_ended, changes_ended, wait_for_cancelled_changes};

use crate::outcome::SetupError;
use crate::policy::PathRules;
use crate::settings::{Limits, Settings, home};
use journal::Journal;

pub(crate) struct Workspace {
    pub(crate) rules: PathRules,
    pub(crate) limits: Limits,
    home: Option<PathBuf>,
    journal: Journal,
    /// What to try when a path is missing. It may name only tools that reach this workspace.
    advice: &'static str,
}

impl Workspace {
    pub(crate) fn new(settings: &Settings) -> Result<Self, SetupError> {
        let places = journal::places();
        let rules = PathRules::new(settings, &places)?;
        let limits = settings.keys.limits;
        let journal = Journal::new(places, &rules, limits.undo_bytes as u64);
        Ok(Self { rules, limits, home: home(), journal, advice: "Use `find` to look for it." })
    }

    /// A workspace whose only root is `folder`, which is real, under this one's other rules.
    pub(crate) fn within(&self, folder: &Path, writable: bool) -> Self {
        let rules = self.rules.within(folder, writable);
        let journal = Journal::new(self.journal.places.clone(), &rules, self.journal.max_bytes);
        Self { rules, limits: self.limits, home: None, journal, advice: "Check the path and the `location`." }
    }

    /// Where relative paths start.
    fn base(&self) -> &Path {
        self.rules.roots.first().map_or(Path::new("/"), |root| &root.path)
    }

    /// How results spell a path: from the first root, if it lies there.
    pub(crate) fn show(&self, path: &Path) -> String {
        let shown = path.strip_prefix(self.base()).unwrap_or(path).to_string_lossy();
        match &*shown {
            "" => ".".into(),
            // So that it can be given back, and not be taken for the home folder.
            _ if shown == "~" || shown.starts_with("~/") => format!("./{shown}"),
            _ => shown.into_owned(),
        }
    }

    /// Each path once, in the order given.
    fn show_once<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        paths.filter(|path| seen.insert(*path)).map(|path| self.show(path)).collect()
    }
}

/// Deletes a folder that Toolhaft made, even if a command left read-only folders in it.
pub(crate) fn remove_own_folder(path: &Path) {
    let _ = staging::purge(path);
}
