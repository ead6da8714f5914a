//! Lets one change run at a time, across threads and processes, with no lock file.
//!
//! A change takes an exclusive lock on each writable root, and a shared lock on every folder above them. Two toolkits
//! therefore exclude each other whenever they could reach the same path, even if one's root lies inside the other's.
//! The kernel releases a dead process's locks.

use std::collections::BTreeMap;
use std::fs::TryLockError;
use std::path::Path;
use std::time::{Duration, Instant};

use super::{Workspace, failure};
use crate::os::fs::PathLock;
use crate::os::is_shortage;
use crate::outcome::{Result, error};
use crate::tool::ToolContext;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Long work calls this now and then, and stops if it fails.
pub(super) type Check<'a> = &'a dyn Fn() -> Result<()>;

/// The locks that one change holds. Dropping this releases them.
#[derive(Default)]
pub(super) struct Locks(Vec<PathLock>);

impl Locks {
    pub(super) fn on_roots(workspace: &Workspace, context: &ToolContext) -> Result<Self> {
        Self::on_roots_unless(workspace, &|| context.check())
    }

    /// Like [`Self::on_roots`], for work that may belong to no call.
    pub(super) fn on_roots_unless(workspace: &Workspace, check: Check<'_>) -> Result<Self> {
        // Everyone locks in path order, which rules out a deadlock.
        let mut is_exclusive = BTreeMap::<&Path, bool>::new();
        for root in workspace.rules.roots.iter().chain(&workspace.rules.memory).filter(|root| root.writable) {
            is_exclusive.insert(&root.path, true);
            for folder in root.path.ancestors().skip(1) {
                is_exclusive.entry(folder).or_insert(false);
            }
        }
        let mut locks = Self::default();
        for (folder, exclusive) in is_exclusive {
            locks.acquire(folder, exclusive, check)?;
        }
        Ok(locks)
    }

    /// Waits for a lock on `path`, until `check` fails or [`TIMEOUT`] has passed.
    pub(super) fn acquire(&mut self, path: &Path, exclusive: bool, check: Check<'_>) -> Result<()> {
        let lock = match PathLock::open(path) {
            Ok(lock) => lock,
            Err(error) if is_shortage(&error) => return Err(failure(&error, "the lock for this change")),
            // Nobody with our permissions can use a folder that we cannot open as a root, so it needs no lock.
            Err(_) => return Ok(()),
        };
        let started = Instant::now();
        // This polls, because a blocking lock cannot be cancelled. Any other error means that the file system has no
        // locks, and the change then goes ahead without one.
        while let Err(TryLockError::WouldBlock) = lock.try_lock(exclusive) {
            check()?;
            if started.elapsed() > TIMEOUT {
                return Err(error!(
                    Timeout,
                    "another process has held a lock on {} for {TIMEOUT:?}. Nothing was changed. Try again later.",
                    path.display()
                ));
            }
            std::thread::sleep(Duration::from_micros(fastrand::u64(200..2000)));
        }
        // A `Vec` drops its first item first, so the locks are released in the opposite order.
        self.0.insert(0, lock);
        Ok(())
    }
}
