//! Learns from inotify which entries of folders have changed.
//!
//! The kernel queues an event before the call that caused it returns. So once the queue is empty, every change so far
//! has been reported, and no thread or waiting is needed.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::os::fd::{AsFd, AsRawFd};

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};

use crate::os::fs::{Folder, Notice, WatchId};

/// A write through a memory map causes no `MODIFY`, but it is followed by `CLOSE_WRITE`.
const CHANGES: WatchMask = WatchMask::CREATE
    .union(WatchMask::DELETE)
    .union(WatchMask::MOVE)
    .union(WatchMask::MODIFY)
    .union(WatchMask::CLOSE_WRITE)
    .union(WatchMask::ATTRIB);

/// The file systems that only this kernel writes to. On a share or a FUSE mount, changes also arrive with no event.
const LOCAL_FILE_SYSTEMS: [u32; 8] = [
    0xEF53,      // ext2, ext3 and ext4
    0x5846_5342, // XFS
    0x9123_683E, // Btrfs
    0x2FC1_2FC1, // ZFS
    0xF2F5_2010, // F2FS
    0xCA45_1A4E, // bcachefs
    0x0102_1994, // tmpfs
    0x794C_7630, // overlayfs
];

pub(crate) struct Watcher {
    inotify: Inotify,
    watches: HashMap<WatchId, WatchDescriptor>,
    max_watches: usize,
}

impl Watcher {
    /// Returns `None` if the system has no watcher to spare.
    pub(crate) fn new() -> Option<Self> {
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
        // All of a user's programs share that limit, and an editor needs its part.
        let max_watches = limit.trim().parse::<usize>().ok()? / 2;
        Some(Self { inotify: Inotify::init().ok()?, watches: HashMap::new(), max_watches })
    }

    /// Starts to watch the entries of `folder`. Returns `None` if their changes would not all be reported.
    pub(crate) fn watch(&mut self, folder: &Folder) -> Option<WatchId> {
        let file_system = rustix::fs::fstatfs(folder).ok()?.f_type as u32;
        if self.watches.len() >= self.max_watches || !LOCAL_FILE_SYSTEMS.contains(&file_system) {
            return None;
        }
        // This name leads to the very folder that is open, whatever has happened to its path.
        let name = format!("/proc/self/fd/{}", folder.as_fd().as_raw_fd());
        let watch = self.inotify.watches().add(name, CHANGES).ok()?;
        let id = WatchId(watch.get_watch_descriptor_id());
        self.watches.insert(id, watch);
        Some(id)
    }

    pub(crate) fn unwatch(&mut self, id: WatchId) {
        if let Some(watch) = self.watches.remove(&id) {
            // The kernel has removed it already if the folder is gone.
            let _ = self.inotify.watches().remove(watch);
        }
    }

    /// Returns all that has happened since the last call, or `None` if some of it has been lost.
    pub(crate) fn drain(&mut self) -> Option<Vec<Notice>> {
        /// A program that never stops writing must not keep us here.
        const MAX_NOTICES: usize = 100_000;
        let mut notices = Vec::new();
        let mut buffer = [0; 16 * 1024];
        while notices.len() < MAX_NOTICES {
            let events = match self.inotify.read_events(&mut buffer) {
                Ok(events) => events,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Some(notices),
                Err(_) => return None,
            };
            for event in events {
                if event.mask.contains(EventMask::Q_OVERFLOW) {
                    return None;
                }
                let watch = WatchId(event.wd.get_watch_descriptor_id());
                if event.name.is_some() || event.mask.contains(EventMask::IGNORED) {
                    notices.push(Notice { watch, name: event.name.map(Into::into) });
                }
            }
        }
        None
    }
}
