//! Serialises changes across threads and processes, with no lock file.
//!
//! A change locks its writable roots exclusively, and every folder above them shared. Two kits
//! therefore exclude each other whenever they could reach the same path, even if one's root lies
//! inside the other's. The kernel releases a dead process's locks.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation as Operation, OFlags, flock};
use rustix::io::Errno;

use super::{Workspace, failure, sys};
use crate::os::fork::ParentOnly;
use crate::outcome::{Result, error};
use crate::tool::ToolContext;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Lock(Vec<ParentOnly<OwnedFd>>);

impl Lock {
    pub(super) fn roots(workspace: &Workspace, context: &ToolContext) -> Result<Self> {
        // Everyone locks in path order, so nobody waits in a circle.
        let mut folders = BTreeMap::<&Path, bool>::new();
        for root in workspace.rules.roots.iter().filter(|root| root.writable) {
            for (up, folder) in root.path.ancestors().enumerate() {
                *folders.entry(folder).or_default() |= up == 0;
            }
        }
        let mut lock = Self::default();
        for (folder, exclusive) in folders {
            lock.add(folder, exclusive, context)?;
        }
        Ok(lock)
    }

    pub(super) fn add(&mut self, path: &Path, exclusive: bool, context: &ToolContext) -> Result<()> {
        let handle = match ParentOnly::open(|| sys::open(path, OFlags::RDONLY)) {
            Ok(handle) => handle,
            Err(error) if sys::is_shortage(&error) => return Err(failure(&error, "the lock for this change")),
            // Nobody with our rights can make a root of a folder that we cannot open.
            Err(_) => return Ok(()),
        };
        let operation = if exclusive { Operation::NonBlockingLockExclusive } else { Operation::NonBlockingLockShared };
        let started = Instant::now();
        // Polling, because a blocked `flock` cannot be cancelled. Any other error is a file system without locks.
        while flock(&*handle, operation) == Err(Errno::WOULDBLOCK) {
            context.check()?;
            if started.elapsed() > PATIENCE {
                return Err(error!(
                    Timeout,
                    "another process has held a lock on {} for {PATIENCE:?}. Nothing was changed.",
                    path.display()
                ));
            }
            std::thread::sleep(Duration::from_micros(fastrand::u64(200..2000)));
        }
        self.0.push(handle);
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child that is being spawned shares these descriptors until its program starts.
        for handle in self.0.iter().rev() {
            let _ = flock(&**handle, Operation::Unlock);
        }
    }
}
