//! Which folders are watched. A folder that is not has to be read by every scan.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::os::Watcher;
use crate::os::fs::{Folder, Notice, WatchId};

/// A smaller tree is read in a few milliseconds. That misses nothing, and a user may have only a few watchers.
const MIN_ENTRIES: usize = 1000;

#[derive(Default)]
pub(super) struct Watches {
    watcher: Option<Watcher>,
    paths: HashMap<WatchId, Arc<Path>>,
    ids: HashMap<Arc<Path>, WatchId>,
    /// The inode of each root. No watch reports that a root has been replaced.
    root_inodes: Vec<Option<u64>>,
    /// Whether the present scan has asked the system for a watcher.
    has_asked: bool,
}

impl Watches {
    /// Returns the folder and the name of each entry that has changed since the last call.
    ///
    /// If the watcher has lost events, or the roots no longer have those inodes, nothing counts as watched any more.
    pub(super) fn drain(&mut self, root_inodes: Vec<Option<u64>>) -> Vec<(PathBuf, OsString)> {
        self.has_asked = false;
        let notices = self.watcher.as_mut().and_then(Watcher::drain);
        let Some(notices) = notices.filter(|_| root_inodes == self.root_inodes) else {
            *self = Self { root_inodes, ..Self::default() };
            return Vec::new();
        };
        let mut changed = Vec::new();
        for Notice { watch, name } in notices {
            let Some(folder) = self.paths.get(&watch).map(|path| path.to_path_buf()) else { continue };
            match name {
                Some(name) => changed.push((folder, name)),
                None => self.unwatch(&folder),
            }
        }
        changed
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
