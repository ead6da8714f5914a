//! The one set of settings behind files, flags, C, Python keywords and Node options.

mod address;
mod confinement;
mod durable;
mod environment;
mod hosts;
mod limits;
mod load;
mod parse;
mod secret;
mod servers;
mod storage;
mod strict;
mod temporal;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::os::process::Launcher;

pub(crate) use address::Address;
#[cfg(any(feature = "mcp", feature = "cli"))]
pub(crate) use address::loopback;
pub(crate) use confinement::{Backend, CommandConfig, Mode, NamedSandbox, OnBlock, SandboxConfig, Verdict};
#[cfg(feature = "cli")]
pub(crate) use durable::{StorePath, use_store_by_default};
#[cfg(feature = "store")]
pub(crate) use durable::{TaskConfig, Version};
pub use environment::set_environment;
pub(crate) use environment::{environment, home, variable, with_environment};
pub(crate) use hosts::{Destination, Host, HostRule, is_public};
pub(crate) use limits::{Limits, Seconds};
pub(crate) use load::absolute;
pub(crate) use parse::parse;
pub(crate) use servers::{ServerEntry, Transport};
pub(crate) use storage::Locations;
#[cfg(feature = "temporal")]
pub(crate) use temporal::TemporalConfig;

/// What a [`Toolkit`](crate::Toolkit) holds and may touch. `docs/settings.md` lists the keys.
///
/// Settings are data in every language, so that a new one adds a key and not a method.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub(crate) config: Config,
    /// The file that they came from, which tools may not change.
    pub(crate) file: Option<PathBuf>,
    /// The settings as the host wrote them, which is what a saved kit stores.
    given: Given,
}

#[derive(Clone, Default)]
struct Given(serde_json::Map<String, serde_json::Value>);

/// Shows only the keys, because a value may be a token.
impl std::fmt::Debug for Given {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

/// The parsed settings, with a field for each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) name: Option<String>,
    namespace: Option<String>,
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    pub(crate) version: Option<durable::Version>,
    pub(crate) store: Option<durable::StorePath>,
    pub(crate) approver: Option<durable::Approver>,
    pub(crate) tasks: durable::TaskConfig,
    pub(crate) toolsets: Option<Vec<Toolset>>,
    pub(crate) roots: Option<Vec<PathBuf>>,
    pub(crate) read_only_roots: Vec<PathBuf>,
    pub(crate) deny_paths: Vec<String>,
    pub(crate) default_deny: Option<bool>,
    pub(crate) read_only: bool,
    pub(crate) allowlist: Option<Vec<String>>,
    pub(crate) denylist: Vec<String>,
    pub(crate) ask: Option<Vec<String>>,
    pub(crate) defer_tools: Vec<String>,
    pub(crate) native_tools: bool,
    pub(crate) memory_root: Option<PathBuf>,
    pub(crate) keep_shell_state: bool,
    pub(crate) commands: CommandConfig,
    pub(crate) track_commands: bool,
    pub(crate) sandbox: SandboxConfig,
    pub(crate) sandboxes: BTreeMap<String, NamedSandbox>,
    pub(crate) audit_log: Option<PathBuf>,
    pub(crate) env: Env,
    pub(crate) limits: Limits,
    pub(crate) show_exceptions: bool,
    account: Option<String>,
    storage_root: Option<String>,
    storage_namespace: Option<String>,
    sandbox_root: Option<String>,
    external_roots: BTreeMap<String, String>,
    /// The host will add a handler that says where each caller's folders lie.
    pub(crate) locations: bool,
    pub(crate) fonts: Vec<PathBuf>,
    host: Option<address::Host>,
    port: Option<address::Port>,
    http_token: Option<secret::Secret>,
    #[serde(alias = "mcpServers")]
    pub(crate) mcp_servers: BTreeMap<String, ServerEntry>,
    /// The storage keys were given without `toolsets`. That marks a galet-tools file, which expects an HTTP server.
    #[serde(skip)]
    implies_http: bool,
    /// It comes from the host's environment, so a saved kit does not carry it elsewhere.
    #[serde(skip)]
    chosen_launcher: Option<Launcher>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Toolset {
    Files,
    Shell,
    Storage,
    Images,
}

/// The variables that commands get.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Env {
    /// The host's variables that are passed on although they are named like secrets.
    pub(crate) pass: Vec<String>,
    pub(crate) set: BTreeMap<String, String>,
}

/// Refuses JSON text in which an object has a key twice. A `Value` keeps the last, which could drop a rule.
pub fn check_unique_keys(json: &str) -> serde_json::Result<()> {
    serde_json::from_str::<strict::UniqueKeys>(json)?;
    Ok(())
}

impl Settings {
    /// Names where the settings came from, for the start of an error message.
    pub(crate) fn source(&self) -> String {
        match &self.file {
            Some(file) => format!("settings file {}", file.display()),
            None => "settings".into(),
        }
    }
}

impl Config {
    /// Whether any command keeps its shell's state. Anthropic's own `bash` does so without being told.
    pub(crate) fn may_keep_shell_state(&self) -> bool {
        self.keep_shell_state || self.native_tools
    }

    pub(crate) fn has(&self, toolset: Toolset) -> bool {
        self.toolsets.iter().flatten().any(|chosen| *chosen == toolset)
    }
}
