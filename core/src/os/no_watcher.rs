//! Stands in for Linux's watcher on macOS and Windows.
//!
//! Both systems report changes some time after they happen, and the only way to learn that all have been reported is to
//! write into the watched folder. So nothing is watched there, and whoever asks has to look at every folder.

use super::fs::{Folder, Notice, WatchId};

pub(crate) enum Watcher {}

impl Watcher {
    pub(crate) fn new() -> Option<Self> {
        None
    }

    pub(crate) fn watch(&mut self, _folder: &Folder) -> Option<WatchId> {
        match *self {}
    }

    pub(crate) fn unwatch(&mut self, _id: WatchId) {
        match *self {}
    }

    pub(crate) fn drain(&mut self) -> Option<Vec<Notice>> {
        match *self {}
    }
}
