//! Connects to servers, and mounts the kits that hold their tools.

use std::time::Instant;

use super::optional::{self, Absent};
use crate::mcp::{Remote, hosted_tools};
use crate::os::lock;
use crate::outcome::{ErrorCode, Result, SetupError, ToolError};
use crate::pipeline::Mount;
use crate::runtime;
use crate::settings::{ServerEntry, Settings};
use crate::tool::{BoxFuture, Environment};
use crate::toolkit::Toolkit;

/// An attempt to connect, which runs by itself and gives a kit of the server's tools. Dropping it gives up.
pub(super) type Connecting = BoxFuture<Result<Toolkit>>;

impl Toolkit {
    /// Starts the servers side by side, and mounts them in their order. Each has its name if it is from the settings.
    pub(super) async fn mount_servers(
        &self,
        servers: &[(Option<&str>, &ServerEntry)],
        host: &Environment,
    ) -> Result<()> {
        let started = Instant::now();
        let mut attempts = Vec::new();
        for &(name, entry) in servers {
            attempts.push(match self.connect_to(entry, host) {
                Ok(connecting) => connecting,
                Err(error) if entry.optional && optional::may_pass(&error) => Box::pin(async { Err(error) }),
                Err(error) => return Err(self.about_server(name, error)),
            });
        }
        let mut absent = Vec::new();
        let mut mounted_prefixes = Vec::new();
        for (&(name, entry), connecting) in servers.iter().zip(attempts) {
            let prefix = entry.prefix.clone().unwrap_or_else(|| default_prefix(name));
            let connected = if entry.optional {
                match optional::wait_briefly(connecting, started).await {
                    Ok(kit) => Ok(kit),
                    Err(connecting) => {
                        absent.push(Absent { name: name.map(Into::into), entry: entry.clone(), prefix, connecting });
                        continue;
                    }
                }
            } else {
                connecting.await
            };
            let mounted = connected.and_then(|kit| self.mount_named(&kit, entry, name));
            mounted.map_err(|error| self.about_server(name, error))?;
            mounted_prefixes.push(prefix);
        }
        self.keep_trying(absent, &mounted_prefixes, host).await
    }

    /// Starts an error with the place in the settings that it is about.
    pub(super) fn about_server(&self, name: Option<&str>, error: ToolError) -> ToolError {
        match name {
            Some(name) => error.within(format_args!("{}: `mcp_servers.{name}`", self.0.settings.source())),
            None => error,
        }
    }

    /// Mounts a server's kit, by default with the server's `name` as its prefix.
    pub(super) fn mount_named(&self, kit: &Self, entry: &ServerEntry, name: Option<&str>) -> Result<()> {
        kit.0.pipeline.registry.verify().map_err(about_entry)?;
        let prefix = default_prefix(name);
        let result = self.mount_server_kit(kit, entry, &prefix);
        // Names such as `a.b` and `a b`, or any two in Chinese, give the same prefix, and their tools may then clash.
        let mut names = self.0.pipeline.config.mcp_servers.keys();
        if let (Err(_), Some(name)) = (&result, name)
            && names.any(|other| other != name && default_prefix(Some(other)) == prefix)
        {
            let hashed = Mount::hashed_name(&prefix[..prefix.len() - 1], name);
            return self.mount_server_kit(kit, entry, &format!("{hashed}_"));
        }
        result
    }

    /// Mounts the tools of a server that the host reaches itself, in the place of those that it listed before.
    pub(in crate::toolkit) fn mount_hosted(&self, definitions: &str, function: &str) -> Result<()> {
        let tools = hosted_tools(definitions, self.0.pipeline.id, function)?;
        let mut hosted = lock(&self.0.mounts.hosted);
        if let Some(kit) = &*hosted {
            return kit.0.pipeline.replace_server_tools(kit.0.pipeline.id, tools);
        }
        let entry = ServerEntry::default();
        let kit = self.kit_for_server(&entry)?;
        kit.0.pipeline.replace_server_tools(kit.0.pipeline.id, tools)?;
        self.mount_server_kit(&kit, &entry, "")?;
        *hosted = Some(kit);
        Ok(())
    }

    fn mount_server_kit(&self, kit: &Self, entry: &ServerEntry, default_prefix: &str) -> Result<()> {
        let prefix = entry.prefix.as_deref().unwrap_or(default_prefix).into();
        let mount = Mount { prefix, permission: entry.permission.clone() };
        self.mount(kit, mount).map_err(|problem| ToolError::new(ErrorCode::Conflict, problem.0))
    }

    /// An empty kit, with the entry's lists of tools and those of this one's settings that matter to a server's tools.
    fn kit_for_server(&self, entry: &ServerEntry) -> Result<Self> {
        let mut settings = Settings::default();
        let config = &self.0.pipeline.config;
        settings.config.env = config.env.clone();
        settings.config.limits = config.limits;
        settings.config.roots = Some(Vec::new());
        settings.config.show_exceptions = config.show_exceptions;
        settings.config.allowlist = entry.allowlist.clone();
        settings.config.denylist = entry.denylist.clone();
        Self::assemble_with(settings, &[]).map_err(about_entry)
    }

    /// Checks a server's entry at once, and starts to connect.
    pub(super) fn connect_to(&self, entry: &ServerEntry, host: &Environment) -> Result<Connecting> {
        let kit = self.kit_for_server(entry)?;
        let remote = Remote::new(entry, &kit.0.pipeline, host)?;
        let _ = kit.0.mounts.remote.set(remote.clone());
        Ok(Box::pin(runtime::spawn_abortable(async move {
            remote.connect().await?;
            Ok(kit)
        })))
    }
}

/// Rewords an error of a server's own kit, whose settings are the entry's lists.
fn about_entry(error: SetupError) -> ToolError {
    ToolError::new(ErrorCode::InvalidArguments, error.0.trim_start_matches("settings: "))
}

fn default_prefix(name: Option<&str>) -> String {
    let Some(name) = name else { return String::new() };
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_") + "_"
}
