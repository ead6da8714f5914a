//! What is at each path of a snapshot. It is held in memory, so an entry is kept small.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::workspace::hash::Digest;
use crate::workspace::record::SavedAttributes;
use crate::workspace::state::Reason;

/// What an entry is.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Item {
    File(Digest),
    /// A link's target is stored as its content. The flag says whether it is a link for folders, as Windows has them.
    Link(Digest, bool),
    Folder,
    /// A folder whose entries are not listed.
    UncoveredFolder(Reason),
    /// Anything else that is not stored.
    Uncovered(Reason),
}

impl Item {
    pub(super) fn is_covered(self) -> bool {
        !matches!(self, Self::UncoveredFolder(_) | Self::Uncovered(_))
    }

    pub(super) fn content(self) -> Option<Digest> {
        match self {
            Self::File(hash) | Self::Link(hash, _) => Some(hash),
            Self::Folder | Self::UncoveredFolder(_) | Self::Uncovered(_) => None,
        }
    }
}

/// All that is known about an entry but its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Node {
    pub(super) item: Item,
    pub(super) attributes: SavedAttributes,
    pub(super) inode: u64,
    /// A hash of the size and the times. While it stays the same, so does the content, unless `is_doubtful` is set.
    pub(super) stamp: u64,
    /// For what is not covered: a hash of when it was made, by which it is known again after a move.
    pub(super) birth: u32,
    /// Whether the content may have changed without the stamp, and has to be read at the next look.
    pub(super) is_doubtful: bool,
}

impl Node {
    pub(super) fn is_uncovered_folder(&self) -> bool {
        matches!(self.item, Item::UncoveredFolder(_))
    }
}

pub(super) struct Entry {
    /// A walk shares this, so that it need not copy every name.
    pub(super) name: Arc<OsStr>,
    pub(super) node: Node,
    pub(super) is_saved: bool,
}

#[derive(Default)]
pub(super) struct Listing {
    /// The entries of each folder that has been read, sorted by name.
    folders: BTreeMap<PathBuf, Vec<Entry>>,
    /// The folders that have changed since the listing was saved, each with the names that it has lost.
    pub(super) unsaved: BTreeMap<PathBuf, BTreeSet<OsString>>,
    pub(super) entry_count: usize,
    /// The size of all that is listed. Whoever adds or removes a content keeps this up to date.
    pub(super) content_bytes: u64,
}

impl Listing {
    pub(super) fn folders(&self) -> &BTreeMap<PathBuf, Vec<Entry>> {
        &self.folders
    }

    /// Returns the folder `top`, if it is listed, and every listed folder below it.
    pub(super) fn folders_within(&self, top: &Path) -> impl Iterator<Item = &PathBuf> {
        let following = self.folders.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        following.map(|(folder, _)| folder).take_while(move |folder| folder.starts_with(top))
    }

    pub(super) fn get(&self, path: &Path) -> Option<Node> {
        let entries = self.folders.get(path.parent()?)?;
        Some(entries[position(entries, path.file_name()?).ok()?].node)
    }

    pub(super) fn is_ignored(&self, path: &Path) -> bool {
        self.get(path).is_some_and(|node| node.item == Item::UncoveredFolder(Reason::Ignored))
    }

    /// Has the next look at a file read it, whatever its stamp says.
    pub(super) fn doubt(&mut self, folder: &Path, name: &OsStr) {
        if let Some(entries) = self.folders.get_mut(folder)
            && let Ok(index) = position(entries, name)
        {
            entries[index].node.is_doubtful = true;
        }
    }

    /// Takes a folder's entries out, so that they can be worked on with no search for the folder each time.
    /// They must be given to [`Self::put_back`]. A folder that has not been read has none.
    pub(super) fn take(&mut self, folder: &Path) -> OpenFolder {
        let entries = self.folders.get_mut(folder).map(std::mem::take);
        let is_changed = entries.is_none();
        let entries = entries.unwrap_or_default();
        OpenFolder { path: folder.into(), taken_count: entries.len(), entries, removed: Vec::new(), is_changed }
    }

    pub(super) fn put_back(&mut self, folder: OpenFolder) {
        let OpenFolder { path, mut entries, removed, taken_count, is_changed } = folder;
        self.entry_count = self.entry_count + entries.len() - taken_count;
        if is_changed {
            entries.shrink_to_fit();
            self.unsaved.entry(path.clone()).or_default().extend(removed);
        }
        self.folders.insert(path, entries);
    }

    /// Lists `path` as a folder with no entries so far, unless it is listed already.
    pub(super) fn add_folder(&mut self, path: &Path) {
        let folder = self.take(path);
        self.put_back(folder);
    }

    /// Forgets the entries of the folder `path`, and returns them. Those of its subfolders stay.
    pub(super) fn remove_folder(&mut self, path: &Path) -> Vec<Entry> {
        let Some(entries) = self.folders.remove(path) else { return Vec::new() };
        self.entry_count -= entries.len();
        // The folder may be back before the listing is saved, so the names that it has lost are noted all the same.
        let names = entries.iter().map(|entry| entry.name.to_os_string());
        self.unsaved.entry(path.into()).or_default().extend(names);
        entries
    }

    pub(super) fn mark_saved(&mut self) {
        for folder in std::mem::take(&mut self.unsaved).keys() {
            for entry in self.folders.get_mut(folder).into_iter().flatten() {
                entry.is_saved = true;
            }
        }
    }

    /// Returns the hash of each content, once for each entry that has it.
    pub(super) fn contents(&self) -> impl Iterator<Item = Digest> {
        self.folders.values().flatten().filter_map(|entry| entry.node.item.content())
    }
}

/// The entries of one folder, while they are out of the listing.
pub(super) struct OpenFolder {
    pub(super) path: PathBuf,
    entries: Vec<Entry>,
    removed: Vec<OsString>,
    taken_count: usize,
    is_changed: bool,
}

impl OpenFolder {
    pub(super) fn names(&self) -> impl Iterator<Item = &OsStr> {
        self.entries.iter().map(|entry| &*entry.name)
    }

    pub(super) fn get(&self, name: &OsStr) -> Option<Node> {
        Some(self.entries[position(&self.entries, name).ok()?].node)
    }

    /// Adds, replaces or removes the entry `name`.
    pub(super) fn set(&mut self, name: &OsStr, node: Option<Node>) {
        let entry = node.map(|node| Entry { name: name.into(), node, is_saved: false });
        match (position(&self.entries, name), entry) {
            (Ok(index), Some(entry)) => self.entries[index] = entry,
            (Err(index), Some(entry)) => self.entries.insert(index, entry),
            (Ok(index), None) => self.removed.push(self.entries.remove(index).name.to_os_string()),
            (Err(_), None) => return,
        }
        self.is_changed = true;
    }
}

fn position(entries: &[Entry], name: &OsStr) -> Result<usize, usize> {
    entries.binary_search_by(|entry| (*entry.name).cmp(name))
}
