//! The one set of settings behind files, flags, C, Python keywords and Node options.

mod address;
mod confinement;
mod durable;
mod environment;
mod hosts;
#[cfg(test)]
mod json_schema;
mod limits;
mod load;
mod parse;
mod secret;
mod servers;
mod storage;
mod strict;
mod temporal;
mod tokens;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::os::process::Launcher;

pub(crate) use address::Address;
#[cfg(any(feature = "mcp", feature = "cli"))]
pub(crate) use address::loopback;
pub use confinement::Verdict;
pub(crate) use confinement::{Backend, CommandConfig, Mode, NamedSandbox, OnBlock, SandboxConfig};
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
#[cfg(feature = "mcp")]
pub(crate) use servers::Language;
pub(crate) use servers::{ServerEntry, Transport};
pub(crate) use storage::Locations;
#[cfg(feature = "temporal")]
pub(crate) use temporal::TemporalConfig;
#[cfg(feature = "mcp")]
pub(crate) use {secret::is_valid_token, tokens::TokenEntry};

/// What a [`Toolkit`](crate::Toolkit) holds and may touch. `docs/reference/settings.md` lists the keys.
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
///
/// The JSON Schema and the bindings' types are generated from this. So a key's doc comment, here and in the tables
/// below it, is what a user's editor shows.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "Settings"))]
pub(crate) struct Config {
    /// What an MCP client calls the server. Kits of one `namespace` and `name` share their tasks and waiting calls.
    pub(crate) name: Option<String>,
    /// The kit's namespace in the store. The default is `TOOLHAFT_NAMESPACE`, or else `default`.
    namespace: Option<String>,
    /// The version that the kit is saved as. The default is 1.
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    pub(crate) version: Option<durable::Version>,
    /// The store of saved kits, approvals and tasks, as `file:PATH`. By default, it is in the user's data folder.
    pub(crate) store: Option<durable::StorePath>,
    /// With `defer`, each request for approval waits in the store, and its call is pending.
    pub(crate) approver: Option<durable::Approver>,
    /// How tasks and waiting calls are kept.
    pub(crate) tasks: durable::TaskConfig,
    /// The groups of built-in tools to offer.
    pub(crate) toolsets: Option<Vec<Toolset>>,
    /// Folders to read and write, by default the working directory. A tool's relative paths start at the first.
    pub(crate) roots: Option<Vec<PathBuf>>,
    /// Folders to read. Where roots nest, the inner one decides.
    pub(crate) read_only_roots: Vec<PathBuf>,
    /// What the file tools may not touch: absolute paths, or gitignore-style globs.
    pub(crate) deny_paths: Vec<String>,
    /// Denies `.env`, `.ssh` and other usual places for secrets. The default is true.
    pub(crate) default_deny: Option<bool>,
    /// Hides the tools that write, and keeps commands from writing to the roots.
    pub(crate) read_only: bool,
    /// The only tools on offer, as names and globs.
    pub(crate) allowlist: Option<Vec<String>>,
    /// Tools that are not on offer, as names and globs. It wins over `allowlist`.
    pub(crate) denylist: Vec<String>,
    /// Tools that need approval, as names and globs. `cmd` stands for all that run commands, and `changes` for all
    /// that are not read-only. The default is `open`.
    pub(crate) ask: Option<Vec<String>>,
    /// Tools to leave out of the definitions, as names and globs. A model finds them with `tool_search`.
    pub(crate) defer_tools: Vec<String>,
    /// Offers each vendor's own tools in place of those that do the same job.
    pub(crate) native_tools: bool,
    /// The folder for Anthropic's memory tool. It needs `native_tools` and the toolset `files`.
    pub(crate) memory_root: Option<PathBuf>,
    /// Lets the folder and the exported variables last from one command to the next.
    pub(crate) keep_shell_state: bool,
    /// Tells of a background job's end with the event `job_ended`, and in any tool's result, not only a built-in one's.
    pub(crate) announce_jobs: bool,
    /// Which commands run, need approval or are refused. A rule is a prefix of whole words, such as `git push`.
    pub(crate) commands: CommandConfig,
    /// Records what commands change, so that it can be listed and undone.
    pub(crate) track_commands: bool,
    /// What commands may touch.
    pub(crate) sandbox: SandboxConfig,
    /// Sandboxes for untrusted code, by name. A tool reaches them through its context.
    pub(crate) sandboxes: BTreeMap<String, NamedSandbox>,
    /// A JSON Lines file that records the calls.
    pub(crate) audit_log: Option<PathBuf>,
    /// Gives each call an OpenTelemetry span, through the host's own SDK.
    pub(crate) tracing: bool,
    /// Adds a call's arguments, result and error message to its span. It needs `tracing`.
    pub(crate) trace_content: bool,
    /// The variables that commands get.
    pub(crate) env: Env,
    /// Limits on sizes and times. Times are in seconds, and a time of 0 means no limit.
    pub(crate) limits: Limits,
    /// Shows the model an exception's message, and not only its type.
    pub(crate) show_exceptions: bool,
    /// The folder in `sandbox_root` that is the location `sandbox`.
    account: Option<String>,
    /// The absolute path of the folder for saved files, for the toolset `storage`.
    storage_root: Option<String>,
    /// The folder in `storage_root` that is the location `storage`.
    storage_namespace: Option<String>,
    /// The absolute path of the folder for commands, for the toolset `storage`.
    sandbox_root: Option<String>,
    /// Names and absolute paths of folders, for the location `external`.
    external_roots: BTreeMap<String, String>,
    /// The host will add a handler that says where each caller's folders lie.
    pub(crate) locations: bool,
    /// Font files or folders, for the toolset `images`. The first font found is the default.
    pub(crate) fonts: Vec<PathBuf>,
    /// The HTTP server's address, by default 127.0.0.1. Only a loopback one, unless `allow_remote` is on. With it,
    /// `serve` uses HTTP.
    host: Option<address::Host>,
    /// The port of the HTTP server, by default 8765. With it, `serve` uses HTTP.
    port: Option<address::Port>,
    /// A bearer token that the HTTP server demands. The default is `TOOLHAFT_HTTP_TOKEN`.
    http_token: Option<secret::Secret>,
    /// Bearer tokens by name. Each stands for a caller, who may have roots and permissions of its own.
    pub(crate) http_tokens: BTreeMap<String, tokens::TokenEntry>,
    /// Lets `host` be any address. The server then insists on tokens and on `allowed_hosts`.
    pub(crate) allow_remote: bool,
    /// The names under which clients reach the HTTP server, as in their header `Host`. A port is optional.
    pub(crate) allowed_hosts: Vec<String>,
    /// MCP servers and apps to mount, by name. Making the kit waits for them.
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum Toolset {
    Files,
    Shell,
    Storage,
    Images,
}

/// The variables that commands get.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "EnvSettings"))]
pub(crate) struct Env {
    /// The host's variables that are passed on although they are named like secrets.
    pub(crate) pass: Vec<String>,
    /// Variables to add.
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
