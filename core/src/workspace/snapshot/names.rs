//! Answers from the listing what a folder holds, so that a walk need not read the folders that have not changed.
//!
//! It takes no notice away from the next scan, and needs none of the workspace's locks.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Snapshot;
use super::listing::Item;
use crate::os::fs::Kind;
use crate::workspace::state::Reason;

impl Snapshot {
    /// Returns the folders whose listing may be out of date by now, or `None` if that goes for all of them.
    pub(in crate::workspace) fn stale_folders(&mut self) -> Option<HashSet<PathBuf>> {
        let mut stale = HashSet::new();
        for (folder, name) in self.watches.peek() {
            stale.insert(folder.clone());
            // A folder that has been moved or replaced hears nothing of that, and nor do those below it.
            stale.extend(self.listing.folders_within(&folder.join(name)).cloned());
        }
        let watched = self.watches.len();
        if watched == 0 {
            return None;
        }
        if watched < self.listing.folders().len() {
            for folder in self.listing.folders().keys().filter(|folder| !self.watches.has(folder)) {
                stale.extend(self.listing.folders_within(folder).cloned());
            }
        }
        Some(stale)
    }

    /// Returns the entries of `folder` as they were at the last scan, sorted by name, if all of them are known.
    /// A `.git` is always given as a folder.
    pub(in crate::workspace) fn names_in(&self, folder: &Path) -> Option<Vec<(Arc<OsStr>, Kind)>> {
        if !self.watches.has(folder) || self.partly_listed.contains(folder) {
            return None;
        }
        let entries = self.listing.folders().get(folder)?;
        let mut names = Vec::with_capacity(entries.len());
        for entry in entries {
            names.push((entry.name.clone(), kind_of(entry.node.item)?));
        }
        Some(names)
    }
}

fn kind_of(item: Item) -> Option<Kind> {
    match item {
        Item::File(_) | Item::Uncovered(Reason::TooLarge | Reason::NoRoom) => Some(Kind::File),
        Item::Link(..) => Some(Kind::Symlink),
        Item::Folder | Item::UncoveredFolder(_) => Some(Kind::Dir),
        Item::Uncovered(Reason::Special) => Some(Kind::Special),
        // What could not be read may be a file or a link.
        Item::Uncovered(_) => None,
    }
}
