//! What a kit keeps for each caller between commands: its scratch space, grants, shell state and running sandbox.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio_util::sync::DropGuard;

use super::kept_results::KeptResults;
use super::proxy::CallerNetwork;
use super::scratch::{KitFolder, Scratch};
use crate::os::lock;
use crate::os::sandbox::KeptSandbox;
use crate::outcome::Result;
use crate::policy::ShellState;
use crate::runtime;
use crate::workspace::ScratchSpace;

/// Past this many, the caller that has been idle longest loses its scratch space, its grants and its shell state.
const MAX_CALLERS: usize = 1024;
/// Past this many sandboxes with no job, the one that has been idle longest ends early.
const MAX_IDLE_SANDBOXES: usize = 64;

/// Identifies a caller together with the workspace that it works in.
pub(super) type Key = blake3::Hash;

#[derive(Default)]
pub(super) struct Callers {
    /// The one that was used last comes last.
    entries: Mutex<Vec<Arc<CallerState>>>,
    folder: Mutex<Option<Arc<KitFolder>>>,
}

pub(super) struct CallerState {
    key: Key,
    /// This is locked while a sandbox starts, so the other fields have locks of their own.
    pub(super) resources: Mutex<Resources>,
    /// What the file tools reach. It is `None` until the caller has a scratch space.
    pub(super) scratch_space: Mutex<Option<Arc<ScratchSpace>>>,
    /// The folders that an approver has made writable.
    pub(super) granted_folders: Mutex<Vec<PathBuf>>,
    pub(super) network: Arc<CallerNetwork>,
    pub(super) shell_state: Arc<Mutex<ShellState>>,
    pub(super) kept_results: Mutex<KeptResults>,
    last_used: Mutex<Instant>,
}

#[derive(Default)]
pub(super) struct Resources {
    pub(super) sandbox: Option<Arc<RunningSandbox>>,
    pub(super) scratch: Option<Arc<Scratch>>,
    /// Whether the user's caches have been linked into `scratch`.
    pub(super) has_cache_links: bool,
}

/// A kept sandbox. Its jobs hold it too, so one that has been replaced lasts until they are gone.
pub(super) struct RunningSandbox {
    pub(super) kept: Arc<KeptSandbox>,
    /// Stops the forwarding of listed loopback ports.
    pub(super) _forwarding: DropGuard,
}

/// A job's hold on what its commands use.
pub(super) struct Lease {
    pub(super) callers: Arc<Callers>,
    pub(super) caller: Arc<CallerState>,
    pub(super) sandbox: Option<Arc<RunningSandbox>>,
}

impl Callers {
    pub(super) fn find(&self, key: Key) -> Option<Arc<CallerState>> {
        lock(&self.entries).iter().rfind(|entry| entry.key.as_bytes() == key.as_bytes()).cloned()
    }

    /// Finds or makes a caller's state, and marks it as the one that was used last.
    pub(super) fn get(&self, key: Key) -> Arc<CallerState> {
        let mut entries = lock(&self.entries);
        let entry = match entries.iter().rposition(|entry| entry.key.as_bytes() == key.as_bytes()) {
            Some(index) => entries.remove(index),
            None => Arc::new(CallerState::new(key)),
        };
        entries.push(entry.clone());
        entry
    }

    pub(super) fn new_scratch(&self, homes: &[PathBuf]) -> io::Result<Scratch> {
        let mut folder = lock(&self.folder);
        let usable = match folder.take().filter(|folder| folder.exists()) {
            Some(usable) => usable,
            None => Arc::new(KitFolder::new(homes)?),
        };
        folder.insert(usable).new_scratch()
    }

    /// Lets go of everything. What a job still uses ends with that job.
    pub(super) fn close(&self) {
        // Ending a sandbox and removing a folder are slow, so neither happens under a lock.
        let entries = std::mem::take(&mut *lock(&self.entries));
        let folder = lock(&self.folder).take();
        drop((entries, folder));
    }

    /// Keeps the numbers of callers and of idle sandboxes within their limits.
    pub(super) fn trim(&self) {
        let mut entries = lock(&self.entries);
        if entries.len() <= MAX_IDLE_SANDBOXES {
            return;
        }
        let idle = entries.iter().rev().filter(|entry| entry.has_idle_sandbox());
        let ended: Vec<_> = idle.skip(MAX_IDLE_SANDBOXES).map(|entry| entry.take_idle_sandbox()).collect();
        let mut forgotten = None;
        if entries.len() > MAX_CALLERS
            && let Some(oldest) = entries.iter().position(|entry| Arc::strong_count(entry) == 1)
        {
            forgotten = Some(entries.remove(oldest));
        }
        drop(entries);
        drop((ended, forgotten));
    }
}

impl CallerState {
    fn new(key: Key) -> Self {
        Self {
            key,
            resources: Mutex::default(),
            scratch_space: Mutex::default(),
            granted_folders: Mutex::default(),
            network: Arc::default(),
            shell_state: Arc::default(),
            kept_results: Mutex::default(),
            last_used: Mutex::new(Instant::now()),
        }
    }

    /// Whether it has a sandbox that is not being set up just now.
    pub(super) fn has_sandbox(&self) -> bool {
        self.resources.try_lock().is_ok_and(|resources| resources.sandbox.is_some())
    }

    fn has_idle_sandbox(&self) -> bool {
        self.resources.try_lock().is_ok_and(|resources| resources.sandbox.as_ref().is_some_and(is_idle))
    }

    fn take_idle_sandbox(&self) -> Option<Arc<RunningSandbox>> {
        self.resources.try_lock().ok()?.sandbox.take_if(|sandbox| is_idle(sandbox))
    }
}

pub(super) fn is_idle(sandbox: &Arc<RunningSandbox>) -> bool {
    Arc::strong_count(sandbox) == 1
}

impl Drop for Lease {
    fn drop(&mut self) {
        *lock(&self.caller.last_used) = Instant::now();
        self.sandbox = None;
        self.callers.trim();
    }
}

/// Ends the caller's `sandbox` once it has had no job for `idle_time`.
pub(super) fn end_when_idle(
    caller: &Arc<CallerState>,
    sandbox: &Arc<RunningSandbox>,
    idle_time: Duration,
) -> Result<()> {
    runtime::start()?.spawn(watch(Arc::downgrade(caller), Arc::downgrade(sandbox), idle_time));
    Ok(())
}

async fn watch(caller: Weak<CallerState>, sandbox: Weak<RunningSandbox>, idle_time: Duration) {
    let mut due = Instant::now() + idle_time;
    loop {
        runtime::sleep_until(Some(due)).await;
        let Some(caller) = caller.upgrade().filter(|_| sandbox.strong_count() > 0) else { return };
        due = *lock(&caller.last_used) + idle_time;
        if due <= Instant::now() {
            due = Instant::now() + idle_time;
            let end = move || {
                drop(caller.take_idle_sandbox());
                Ok(())
            };
            let _ = runtime::blocking(end).await;
        }
    }
}
