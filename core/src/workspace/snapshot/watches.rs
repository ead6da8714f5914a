//! Which folders are watched. A folder that is not has to be read by every scan.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::os::Watcher;
use crate::os::fs::{self, Folder, Notice, WatchId};

/// A smaller tree is read in a few milliseconds. That misses nothing, and a user may have only a few watchers.
const MIN_ENTRIES: usize = 1000;
/// Past this many changes that no scan has taken, it is cheaper to read the whole tree again.
const MAX_CHANGES: usize = 100_000;

/// The folder and the name of each entry that has changed.
pub(super) type Changes = HashSet<(PathBuf, OsString)>;

#[derive(Default)]
pub(super) struct Watches {
    watcher: Option<Watcher>,
    paths: HashMap<WatchId, Arc<Path>>,
    ids: HashMap<Arc<Path>, WatchId>,
    /// Each root with its inode. No watch reports that a root has been replaced.
    roots: Vec<(PathBuf, Option<u64>)>,
    changes: Changes,
    /// Whether the present scan has asked the system for a watcher.
    has_asked: bool,
}

impl Watches {
    /// Returns what has changed below `roots` since the last call.
    pub(super) fn drain<'a>(&mut self, roots: impl Iterator<Item = &'a Path>) -> Changes {
        let roots = roots.map(|root| (root.to_path_buf(), inode_of(root))).collect();
        if roots != self.roots {
            *self = Self { roots, ..Self::default() };
        }
        self.has_asked = false;
        self.peek();
        std::mem::take(&mut self.changes)
    }

    /// Returns what the next [`Self::drain`] would, and keeps it for that.
    ///
    /// If the watcher has lost events, or a root has been replaced, nothing counts as watched any more.
    pub(super) fn peek(&mut self) -> &Changes {
        let has_same_roots = self.roots.iter().all(|(root, inode)| inode_of(root) == *inode);
        match self.watcher.as_mut().and_then(Watcher::drain) {
            Some(notices) if has_same_roots && self.changes.len() <= MAX_CHANGES => self.note(notices),
            _ => *self = Self { roots: std::mem::take(&mut self.roots), ..Self::default() },
        }
        &self.changes
    }

    fn note(&mut self, notices: Vec<Notice>) {
        for Notice { watch, name } in notices {
            let Some(folder) = self.paths.get(&watch).map(|path| path.to_path_buf()) else { continue };
            if let Some(name) = name {
                self.changes.insert((folder, name));
            } else {
                self.unwatch(&folder);
            }
        }
    }

    /// Watches `folder` if that is possible, and is worth it in a tree with `entry_count` entries.
    pub(super) fn watch(&mut self, folder: &Folder, path: &Path, entry_count: usize) {
        if self.watcher.is_none() && entry_count >= MIN_ENTRIES && !self.has_asked {
            self.watcher = Watcher::new();
            self.has_asked = true;
        }
        let id = self.watcher.as_mut().and_then(|watcher| watcher.watch(folder));
        if self.ids.get(path).copied() == id {
            return;
        }
        self.unwatch(path);
        let Some(id) = id else { return };
        let path = Arc::<Path>::from(path);
        self.ids.insert(path.clone(), id);
        // A folder that has been moved keeps its watch, which then no longer covers its old path.
        if let Some(old_path) = self.paths.insert(id, path) {
            self.ids.remove(&old_path);
        }
    }

    pub(super) fn unwatch(&mut self, path: &Path) {
        if let Some(id) = self.ids.remove(path)
            && let Some(watcher) = &mut self.watcher
        {
            self.paths.remove(&id);
            watcher.unwatch(id);
        }
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.ids.contains_key(path)
    }

    pub(super) fn len(&self) -> usize {
        self.ids.len()
    }
}

fn inode_of(path: &Path) -> Option<u64> {
    Some(fs::metadata(path).ok()??.inode)
}
