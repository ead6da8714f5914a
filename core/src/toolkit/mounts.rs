//! Other kits and MCP servers, mounted in this one.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::Toolkit;
use crate::os::lock;
use crate::outcome::{ErrorCode, Result, SetupError, ToolError, error};
use crate::pipeline::{Mount, ToolListListener};
use crate::runtime;
use crate::settings::{ServerEntry, Settings};
use crate::tool::{BoxFuture, Environment, ToolContext};

/// What a kit has mounted, and how often it is mounted itself.
#[derive(Default)]
pub(super) struct Mounts {
    kits: Mutex<Vec<Mounted>>,
    /// How many open kits have this one mounted.
    holders: AtomicUsize,
    is_closed: AtomicBool,
    /// The kit that holds the tools of the server which the host reaches for this one.
    #[cfg(feature = "mcp")]
    hosted: Mutex<Option<Toolkit>>,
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

    /// Makes a kit of an MCP server's tools.
    ///
    /// `server` is an entry as in the setting `mcp_servers`, such as `{"url": ...}`.
    pub async fn from_mcp(server: Value) -> Result<Self, ToolError> {
        let kit = Self::assemble(Settings::default())?;
        kit.mount_server(&server_entry(server)?, "", &crate::settings::environment()).await?;
        Ok(kit)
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

    /// Mounts the setting `mcp_servers`. They start side by side, and are listed in the order of their names.
    pub(crate) async fn connect(&self, context: &ToolContext) -> Result<()> {
        let servers = self.0.pipeline.config.mcp_servers.iter().filter(|(_, entry)| !entry.disabled);
        let in_settings = |name: &str, error: ToolError| {
            error.within(format_args!("{}: `mcp_servers.{name}`", self.0.settings.source()))
        };
        let mut starting = Vec::new();
        for (name, entry) in servers {
            let connecting =
                self.connect_to(entry, context.services().environment()).map_err(|error| in_settings(name, error))?;
            starting.push((name, entry, runtime::spawn_abortable(connecting)));
        }
        for (name, entry, connecting) in starting {
            let mounted = connecting.await.and_then(|kit| self.mount_named(&kit, entry, name));
            mounted.map_err(|error| in_settings(name, error))?;
        }
        Ok(())
    }

    /// Mounts a server's kit with the server's `name` as the default prefix.
    fn mount_named(&self, kit: &Self, entry: &ServerEntry, name: &str) -> Result<()> {
        let sanitize = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let prefix = sanitize(name);
        let result = self.mount_server_kit(kit, entry, &format!("{prefix}_"));
        // Names such as `a.b` and `a b`, or any two in Chinese, give the same prefix, and their tools may then clash.
        let mut names = self.0.pipeline.config.mcp_servers.keys();
        if result.is_err() && names.any(|other| other != name && sanitize(other) == prefix) {
            return self.mount_server_kit(kit, entry, &format!("{}_", Mount::hashed_name(&prefix, name)));
        }
        result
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
        self.mount_server_kit(&kit, &ServerEntry::default(), "")?;
        *hosted = Some(kit);
        Ok(())
    }

    #[cfg(not(feature = "mcp"))]
    pub(super) fn mount_hosted(&self, _: &str, _: &str) -> Result<()> {
        Err(super::serve::no_mcp())
    }

    /// Connects to a server and mounts its tools. `prefix` applies if the entry has none.
    pub(crate) async fn mount_server(&self, entry: &ServerEntry, prefix: &str, host: &Environment) -> Result<()> {
        let kit = self.connect_to(entry, host)?.await?;
        self.mount_server_kit(&kit, entry, prefix)
    }

    fn mount_server_kit(&self, kit: &Self, entry: &ServerEntry, default_prefix: &str) -> Result<()> {
        let prefix = entry.prefix.as_deref().unwrap_or(default_prefix).into();
        let mount = Mount { prefix, permission: entry.permission.clone() };
        self.mount(kit, mount).map_err(|problem| ToolError::new(ErrorCode::Conflict, problem.0))
    }

    /// An empty kit, with those of this one's settings that matter to a server's tools.
    #[cfg(feature = "mcp")]
    fn kit_for_server(&self) -> Result<Self> {
        let mut settings = Settings::default();
        let config = &self.0.pipeline.config;
        settings.config.env = config.env.clone();
        settings.config.limits = config.limits;
        settings.config.roots = Some(Vec::new());
        settings.config.show_exceptions = config.show_exceptions;
        Ok(Self::assemble(settings)?)
    }

    /// Checks a server's entry at once. The future connects, and gives a kit of the server's tools.
    #[cfg(feature = "mcp")]
    fn connect_to(&self, entry: &ServerEntry, host: &Environment) -> Result<BoxFuture<Result<Self>>> {
        let kit = self.kit_for_server()?;
        let remote = crate::mcp::Remote::new(entry, &kit.0.pipeline, host)?;
        let _ = kit.0.mounts.remote.set(remote.clone());
        Ok(Box::pin(async move {
            remote.connect().await?;
            Ok(kit)
        }))
    }

    #[cfg(not(feature = "mcp"))]
    fn connect_to(&self, _: &ServerEntry, _: &Environment) -> Result<BoxFuture<Result<Self>>> {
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

pub(super) fn server_entry(server: Value) -> Result<ServerEntry> {
    ServerEntry::from_json(server).map_err(|problem| error!(InvalidArguments, "{problem}"))
}
