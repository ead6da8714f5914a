//! Other kits, mounted in this one. An MCP server or an app is mounted as a kit too: see `remotes`.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use super::Toolkit;
use crate::os::lock;
use crate::outcome::SetupError;
use crate::pipeline::{Mount, ToolListListener};

/// What a kit has mounted, and how often it is mounted itself.
#[derive(Default)]
pub(super) struct Mounts {
    kits: Mutex<Vec<Mounted>>,
    /// How many open kits have this one mounted.
    holders: AtomicUsize,
    is_closed: AtomicBool,
    /// The kit that holds the tools of the server which the host reaches for this one.
    #[cfg(feature = "mcp")]
    pub(super) hosted: Mutex<Option<Toolkit>>,
    /// The connection to a server, if this kit exists to hold that server's tools.
    #[cfg(feature = "mcp")]
    pub(super) remote: std::sync::OnceLock<Arc<crate::mcp::Remote>>,
}

struct Mounted {
    kit: Toolkit,
    /// Keeps the outer kit's list of tools up to date.
    _listener: Arc<ToolListListener>,
    /// The outer kit still counts among this one's `holders`.
    is_held: bool,
}

impl Toolkit {
    /// Adds `other`'s tools, and those that it gets later. A call passes both kits' gates. Closing this kit closes
    /// `other`, unless another open kit has mounted it too.
    pub fn mount(&self, other: &Self, mount: Mount) -> Result<(), SetupError> {
        if other.contains(self) {
            return Err(SetupError("a kit cannot be mounted inside itself.".into()));
        }
        other.protect_data_of(self)?;
        let listener = self.0.pipeline.mount(other.0.pipeline.clone(), mount)?;
        other.0.mounts.holders.fetch_add(1, Ordering::AcqRel);
        lock(&self.0.mounts.kits).push(Mounted { kit: other.clone(), _listener: listener, is_held: true });
        Ok(())
    }

    /// Keeps this kit's tools, and those of the kits mounted in it, away from the outer kit's own data.
    fn protect_data_of(&self, outer: &Self) -> Result<(), SetupError> {
        self.main_workspace().rules.also_protect(&outer.main_workspace().rules);
        self.verify_sandbox()?;
        self.0.mounts.kits().iter().try_for_each(|inner| inner.protect_data_of(outer))
    }

    /// Whether `kit` is this one, or is mounted in it at any depth.
    fn contains(&self, kit: &Self) -> bool {
        Arc::ptr_eq(&self.0, &kit.0) || self.0.mounts.kits().iter().any(|inner| inner.contains(kit))
    }
}

impl Mounts {
    fn kits(&self) -> Vec<Toolkit> {
        lock(&self.kits).iter().map(|mounted| mounted.kit.clone()).collect()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    /// Closes the server, and each mounted kit that no other open kit holds.
    pub(super) async fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.release();
        #[cfg(feature = "mcp")]
        if let Some(remote) = self.remote.get() {
            remote.close().await;
        }
        for kit in self.kits() {
            if kit.0.mounts.holders.load(Ordering::Acquire) == 0 {
                Box::pin(kit.closed()).await;
            }
        }
    }

    /// Stops counting among the holders of the mounted kits.
    fn release(&self) {
        for mounted in lock(&self.kits).iter_mut().filter(|mounted| mounted.is_held) {
            mounted.is_held = false;
            mounted.kit.0.mounts.holders.fetch_sub(1, Ordering::AcqRel);
        }
    }
}

impl Drop for Mounts {
    fn drop(&mut self) {
        self.release();
        #[cfg(feature = "mcp")]
        if let Some(remote) = self.remote.get() {
            // Closing starts at once. The future only waits for it to end, which a drop cannot do.
            drop(remote.close());
        }
    }
}
