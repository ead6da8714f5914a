//! Advisory locks on files and folders, which hold between threads as well as between processes.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use super::open;
use crate::os::fork::ParentOnly;

/// A handle through which a file or a folder is locked. The lock is released when the handle is dropped or the process
/// dies, and a forked child does not keep it.
pub(crate) struct PathLock(ParentOnly<File>);

impl PathLock {
    /// Opens `path`, without locking it yet.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        ParentOnly::open(|| open(path)).map(Self)
    }

    /// Takes the lock if that needs no waiting.
    pub(crate) fn try_lock(&self, exclusive: bool) -> Result<(), TryLockError> {
        if exclusive { self.0.try_lock() } else { self.0.try_lock_shared() }
    }
}

impl Drop for PathLock {
    fn drop(&mut self) {
        // Closing is not enough, because a child that is being spawned shares the descriptor until its program starts.
        let _ = self.0.unlock();
    }
}
