//! Other kits and MCP servers, mounted in this one.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::Toolkit;
use crate::os::lock;
use crate::outcome::{ErrorCode, Result, SetupError, ToolError, error};
use crate::pipeline::{Follower, Mount};
use crate::runtime;
use crate::settings::{ServerEntry, Settings};
use crate::tool::{BoxFuture, Environment, ToolContext};

#[derive(Default)]
pub(super) struct Mounts {
    kits: Mutex<Vec<Mounted>>,
    /// How many open kits have this one mounted.
    holders: AtomicUsize,
    is_closed: AtomicBool,
    /// The kit that holds the tools of the server which the host reaches for this one.
    #[cfg(feature = "mcp")]
    hosted: Mutex<Option<Toolkit>>,
    /// The server whose tools this kit holds, if that is what it is for.
    #[cfg(feature = "mcp")]
    pub(super) remote: std::sync::OnceLock<Arc<crate::mcp::Remote>>,
}

struct Mounted {
    kit: Toolkit,
    _follower: Arc<Follower>,
    /// It still counts among the kit's `holders`.
    is_held: bool,
}

impl Toolkit {
    /// Adds `other`'s tools, and those that it gets later. A call passes both kits' gates. Closing this kit closes
    /// `other`, unless another open kit has mounted it too.
    pub fn mount(&self, other: &Self, mount: Mount) -> Result<(), SetupError> {
        if other.holds(self) {
            return Err(SetupError("a kit cannot be mounted inside itself.".into()));
        }
        other.guard_data_of(self)?;
        let follower = self.0.pipeline.mount(other.0.pipeline.clone(), mount)?;
        other.0.mounts.holders.fetch_add(1, Ordering::AcqRel);
        lock(&self.0.mounts.kits).push(Mounted { kit: other.clone(), _follower: follower, is_held: true });
        Ok(())
    }

    /// A kit of an MCP server's tools. `server` is an entry as in the setting `mcp_servers`, such as `{"url": ...}`.
    pub async fn from_mcp(server: Value) -> Result<Self, ToolError> {
        let kit = Self::assemble(Settings::default())?;
        kit.mount_server(&server_entry(server)?, "", &crate::settings::environment()).await?;
        Ok(kit)
    }

    fn guard_data_of(&self, outer: &Self) -> Result<(), SetupError> {
        self.0.files.workspace.rules.guard_too(&outer.0.files.workspace.rules);
        self.verify_sandbox()?;
        self.0.mounts.kits().iter().try_for_each(|inner| inner.guard_data_of(outer))
    }

    fn holds(&self, kit: &Self) -> bool {
        Arc::ptr_eq(&self.0, &kit.0) || self.0.mounts.kits().iter().any(|inner| inner.holds(kit))
    }

    /// Mounts the setting `mcp_servers`. They start side by side, and are listed in the order of their names.
    pub(crate) async fn connect(&self, context: &ToolContext) -> Result<()> {
        let servers = self.0.pipeline.keys.mcp_servers.iter().filter(|(_, entry)| !entry.disabled);
        let about = |name: &str, error: ToolError| {
            error.within(format_args!("{}: `mcp_servers.{name}`", self.0.settings.source()))
        };
        let mut starting = Vec::new();
        for (name, entry) in servers {
            let reaching = self.reach(entry, context.services().environment()).map_err(|error| about(name, error))?;
            starting.push((name, entry, runtime::on_our_threads(reaching)));
        }
        for (name, entry, reaching) in starting {
            let mounted = reaching.await.and_then(|kit| self.mount_named(&kit, entry, name));
            mounted.map_err(|error| about(name, error))?;
        }
        Ok(())
    }

    fn mount_named(&self, kit: &Self, entry: &ServerEntry, name: &str) -> Result<()> {
        let plain = |name: &str| name.replace(|part: char| !part.is_ascii_alphanumeric() && part != '-', "_");
        let mounted = self.mount_reached(kit, entry, &format!("{}_", plain(name)));
        // Names such as `a.b` and `a b`, or any two in Chinese, give the same prefix, and their tools may then clash.
        let has_twin =
            self.0.pipeline.keys.mcp_servers.keys().any(|other| other != name && plain(other) == plain(name));
        if mounted.is_err() && has_twin {
            return self.mount_reached(kit, entry, &format!("{}_", Mount::hashed_name(&plain(name), name)));
        }
        mounted
    }

    /// Mounts the tools of a server that the host reaches itself, in the place of those that it listed before.
    #[cfg(feature = "mcp")]
    pub(super) fn mount_hosted(&self, definitions: &str, function: &str) -> Result<()> {
        let tools = crate::mcp::hosted_tools(definitions, self.0.pipeline.id, function)?;
        let mut hosted = lock(&self.0.mounts.hosted);
        if let Some(kit) = &*hosted {
            return kit.0.pipeline.replace_server_tools(kit.0.pipeline.id, tools);
        }
        let kit = self.kit_for_server()?;
        kit.0.pipeline.replace_server_tools(kit.0.pipeline.id, tools)?;
        self.mount_reached(&kit, &ServerEntry::default(), "")?;
        *hosted = Some(kit);
        Ok(())
    }

    #[cfg(not(feature = "mcp"))]
    pub(super) fn mount_hosted(&self, _: &str, _: &str) -> Result<()> {
        Err(super::serve::no_mcp())
    }

    /// `prefix` is the default.
    pub(crate) async fn mount_server(&self, entry: &ServerEntry, prefix: &str, host: &Environment) -> Result<()> {
        self.mount_reached(&self.reach(entry, host)?.await?, entry, prefix)
    }

    fn mount_reached(&self, kit: &Self, entry: &ServerEntry, prefix: &str) -> Result<()> {
        let mount =
            Mount { prefix: entry.prefix.as_deref().unwrap_or(prefix).into(), permission: entry.permission.clone() };
        self.mount(kit, mount).map_err(|problem| ToolError::new(ErrorCode::Conflict, problem.0))
    }

    /// An empty kit, with those of this one's settings that matter to a server's tools.
    #[cfg(feature = "mcp")]
    fn kit_for_server(&self) -> Result<Self> {
        let mut settings = Settings::default();
        let keys = &self.0.pipeline.keys;
        settings.keys.env = keys.env.clone();
        settings.keys.limits = keys.limits;
        settings.keys.roots = Some(Vec::new());
        settings.keys.show_exceptions = keys.show_exceptions;
        Ok(Self::assemble(settings)?)
    }

    #[cfg(feature = "mcp")]
    fn reach(&self, entry: &ServerEntry, host: &Environment) -> Result<BoxFuture<Result<Self>>> {
        let kit = self.kit_for_server()?;
        let remote = crate::mcp::Remote::new(entry, &kit.0.pipeline, host)?;
        let _ = kit.0.mounts.remote.set(remote.clone());
        Ok(Box::pin(async move { remote.connect().await.map(|_| kit) }))
    }

    #[cfg(not(feature = "mcp"))]
    fn reach(&self, _: &ServerEntry, _: &Environment) -> Result<BoxFuture<Result<Self>>> {
        Err(super::serve::no_mcp())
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
        drop(self.remote.get().map(|remote| remote.close()));
    }
}

pub(super) fn server_entry(server: Value) -> Result<ServerEntry> {
    ServerEntry::from_json(server).map_err(|problem| error!(InvalidArguments, "{problem}"))
}
