//! MCP servers and apps, mounted in a kit. Each gets a kit of its own that holds its tools, and that kit is mounted.

#[cfg(feature = "mcp")]
mod connecting;
#[cfg(feature = "mcp")]
mod open_rules;
#[cfg(feature = "mcp")]
mod optional;

use serde_json::{Value, json};

use super::Toolkit;
use crate::outcome::{Result, ToolError, error};
use crate::settings::{ServerEntry, Settings};
use crate::tool::ToolContext;

impl Toolkit {
    /// Makes a kit of an MCP server's tools.
    ///
    /// `server` is an entry as in the setting `mcp_servers`, such as `{"url": ...}` or `{"app": ..., "cwd": ...}`.
    pub async fn from_mcp(server: Value) -> Result<Self, ToolError> {
        let kit = Self::assemble(Settings::default())?;
        kit.mount_server(&server_entry(server)?, &crate::settings::environment()).await?;
        Ok(kit)
    }

    /// Makes a kit of the tools of a live kit in Python or JavaScript, which runs as a child process.
    ///
    /// ```no_run
    /// use toolhaft::{Mount, Settings, Toolkit};
    ///
    /// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
    /// let kit = Toolkit::new(Settings::default())?;
    /// kit.mount(&Toolkit::from_app("tools.py:kit").await?, Mount::default())?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn from_app(app: &str) -> Result<Self, ToolError> {
        Self::from_mcp(json!({"app": app})).await
    }

    /// Mounts the setting `mcp_servers`.
    pub(crate) async fn connect(&self, context: &ToolContext) -> Result<()> {
        let servers = self.0.pipeline.config.mcp_servers.iter().filter(|(_, entry)| !entry.disabled);
        let named: Vec<_> = servers.map(|(name, entry)| (Some(name.as_str()), entry)).collect();
        if named.is_empty() {
            return Ok(());
        }
        self.mount_servers(&named, context.services().environment()).await
    }

    /// Connects to a server that the settings do not name, and mounts its tools.
    pub(crate) async fn mount_server(&self, entry: &ServerEntry, host: &crate::tool::Environment) -> Result<()> {
        self.mount_servers(&[(None, entry)], host).await
    }
}

#[cfg(not(feature = "mcp"))]
impl Toolkit {
    async fn mount_servers(&self, _: &[(Option<&str>, &ServerEntry)], _: &crate::tool::Environment) -> Result<()> {
        Err(super::serve::no_mcp())
    }

    pub(super) fn mount_hosted(&self, _: &str, _: &str) -> Result<()> {
        Err(super::serve::no_mcp())
    }
}

pub(super) fn server_entry(server: Value) -> Result<ServerEntry> {
    ServerEntry::from_json(server).map_err(|problem| error!(InvalidArguments, "{problem}"))
}
