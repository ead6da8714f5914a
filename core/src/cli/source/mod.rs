//! The flags that say which kit a command works on, and the settings that they stand for.

mod entry;
mod open;

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use serde_json::{Value, json};

use super::Load;
use super::host::{Host, OpenKit};
use super::stored::perform;
use crate::outcome::SetupError;
use crate::runtime::block_on;
use crate::settings::{Seconds, Settings, StorePath, Toolset, absolute, use_store_by_default};
use crate::toolkit::Toolkit;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Which tools")]
pub(super) struct Source {
    /// A JSON or TOML settings file. None is read unless named; flags win over it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// files, shell, storage, images [default: files]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    toolsets: Option<Vec<String>>,
    /// Your own tools: a kit as MODULE:NAME or FILE:NAME, or a folder with a tool in each file (pip and npm installs)
    #[arg(long, value_name = "APP", value_hint = ValueHint::AnyPath)]
    pub(super) app: Option<String>,
    /// A saved kit. With no version, the latest
    #[arg(long, value_name = "NAMESPACE/NAME:VERSION", conflicts_with_all = ["app", "url"])]
    kit: Option<String>,
    /// The store [default: toolhaft/store.db in your data folder]
    #[arg(long, value_name = "file:PATH")]
    registry_db: Option<String>,
    /// The tools of a running MCP server
    #[arg(long, value_name = "URL", conflicts_with = "app", value_hint = ValueHint::Url)]
    pub(super) url: Option<String>,
    /// With --url: a header to send. A loopback server also gets TOOLHAFT_HTTP_TOKEN
    #[arg(long, value_name = "NAME: VALUE", requires = "url")]
    header: Vec<String>,
    /// With --url: how long to wait for the server, and for a call [default: 30]
    #[arg(long, value_name = "SECONDS", requires = "url", value_parser = parse_seconds)]
    timeout: Option<Seconds>,
    /// Offer only these tools
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    allow: Option<Vec<String>>,
    /// Offer all tools but these
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    deny_tools: Vec<String>,
    /// Leave these tools out of the list, and let the model search for them
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    defer_tools: Vec<String>,
    /// Let the folder and exported variables last from one command to the next
    #[arg(long)]
    keep_shell_state: bool,
    /// Hide the tools that write
    #[arg(long)]
    read_only: bool,

    /// A folder that the tools may read and write [default: the client's roots, or the working directory]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "What they may do")]
    root: Vec<PathBuf>,
    /// A folder that the tools may only read
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "What they may do")]
    read_only_root: Vec<PathBuf>,
    /// A path or glob that the tools may not touch, on top of the file's
    #[arg(long, value_name = "GLOB", help_heading = "What they may do")]
    deny: Vec<String>,
    /// Tools that need approval [default: open]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "What they may do")]
    ask: Option<Vec<String>>,
    /// Whether commands are confined [default: auto]
    #[arg(long, value_name = "MODE", value_parser = ["auto", "required", "off"], help_heading = "What they may do")]
    sandbox: Option<String>,
    /// Use only this sandbox
    #[arg(long, value_name = "B", value_parser = ["bubblewrap", "landlock", "seatbelt"], help_heading = "What they may do")]
    sandbox_backend: Option<String>,
    /// Cut commands off from the network
    #[arg(long, help_heading = "What they may do")]
    no_network: bool,
    /// Let commands reach this host, and none that is not listed here or in the file
    #[arg(long, value_name = "HOST", conflicts_with = "no_network", help_heading = "What they may do")]
    sandbox_allow_host: Vec<String>,
    /// Record what commands change, so that it can be listed and undone
    #[arg(long, help_heading = "What they may do")]
    track_commands: bool,
    /// The settings' `host` need not be a loopback address.
    #[arg(skip)]
    allow_remote: bool,
}

fn parse_seconds(text: &str) -> Result<Seconds, &'static str> {
    // Text that is not a number gets the same message as a number that is out of range.
    text.parse().unwrap_or(f64::NAN).try_into()
}

impl Source {
    /// Makes the source for a command that needs a store and no built-in tools.
    pub(super) fn for_store(registry_db: Option<String>, config: Option<PathBuf>, app: Option<String>) -> Self {
        let toolsets = if app.is_some() { None } else { Some(Vec::new()) };
        // Such a command serves nothing, so it takes a service's settings file whatever address that has.
        Self { toolsets, registry_db, config, app, allow_remote: true, ..Self::default() }
    }

    /// Adds what only `serve` and `mcp-json` take.
    pub(super) fn for_server(mut self, folders: Vec<PathBuf>, allow_remote: bool) -> Self {
        self.root.extend(folders);
        self.allow_remote = allow_remote;
        self
    }

    /// Makes `--registry-db` the store of every kit that names none. A bad value is reported when the kit is made.
    pub(super) fn set_default_store(&self) {
        if let Ok(Some(path)) = self.store() {
            use_store_by_default(path);
        }
    }

    /// Returns what a launcher for `language` must load. It loads nothing if the command is going to fail anyway.
    pub(super) fn to_load(&self, language: &str) -> Option<Load> {
        if self.store().is_err() {
            return None;
        }
        if let Some(name) = &self.app {
            return Some(Load { flag: "app", name: name.clone() });
        }
        // A saved kit whose settings the flags change is made by the core, like one that another language saved.
        if self.has_overrides() {
            return None;
        }
        let Ok(Some(saved)) = self.saved_kit() else { return None };
        if saved["language"] != language {
            return None;
        }
        Some(Load { flag: "kit", name: saved["reference"].as_str()?.into() })
    }

    /// Returns the absolute path that `--registry-db` names.
    fn store(&self) -> Result<Option<PathBuf>, SetupError> {
        let Some(given) = &self.registry_db else { return Ok(None) };
        let invalid = |problem: &str| SetupError(format!("--registry-db: {}.", problem.trim_end_matches('.')));
        let StorePath(path) = StorePath::try_from(given.clone()).map_err(invalid)?;
        let path = absolute(&path, Path::new(".")).map_err(|problem| invalid(&problem))?;
        Ok(Some(path))
    }

    /// Returns the stored record of the kit that `--kit` names.
    fn saved_kit(&self) -> Result<Option<Value>, SetupError> {
        let Some(name) = &self.kit else { return Ok(None) };
        let settings = Self::for_store(self.registry_db.clone(), self.config.clone(), None).settings()?;
        let open = OpenKit::new(Toolkit::assemble(settings)?, &Host::default());
        let record = block_on(perform(&open, json!({"op": "kit", "kit": {"name": name}})));
        record.map(Some).map_err(|failure| SetupError(failure.message))
    }

    /// Adds to an error which flag or file holds the wrong setting. The core cannot say, because it gets them merged.
    pub(super) fn locate_error(&self, error: SetupError) -> SetupError {
        let Some(problem) = error.0.strip_prefix("settings: ") else { return error };
        let key = problem.split(['`', '[']).nth(1).unwrap_or_default();
        let flag = match key {
            "toolsets" if self.toolsets.is_some() => Some("--toolsets"),
            "roots" if !self.root.is_empty() => Some("--root"),
            "allowlist" if self.allow.is_some() => Some("--allow"),
            "denylist" if !self.deny_tools.is_empty() => Some("--deny-tools"),
            "defer_tools" if !self.defer_tools.is_empty() => Some("--defer-tools"),
            "ask" if self.ask.is_some() => Some("--ask"),
            "read_only_roots" if !self.read_only_root.is_empty() => Some("--read-only-root"),
            "deny_paths" if !self.deny.is_empty() => Some("--deny"),
            _ => None,
        };
        // These flags add to the file's value, and the others replace it.
        let adds_to_file = matches!(key, "read_only_roots" | "deny_paths" | "denylist" | "defer_tools");
        let origin = match (&self.config, flag) {
            (Some(file), Some(flag)) if adds_to_file => format!("settings file {} or {flag}", file.display()),
            (_, Some(flag)) => flag.into(),
            (Some(file), None) => format!("settings file {}", file.display()),
            (None, None) => return error,
        };
        let is_about_folder = key.ends_with("roots") || problem.contains("cannot use ");
        let advice = if is_about_folder { " Name a folder that exists." } else { "" };
        SetupError(format!("{origin}: {problem}{advice}"))
    }

    /// Whether any flag changes the settings of the kit or server that the source names.
    fn has_overrides(&self) -> bool {
        let chooses_tools = self.toolsets.is_some() || self.allow.is_some() || self.read_only;
        let hides_tools = !self.deny_tools.is_empty() || !self.defer_tools.is_empty();
        self.config.is_some() || chooses_tools || hides_tools || self.ask.is_some() || self.confines()
    }

    /// Whether any flag is about folders or about how commands run.
    fn confines(&self) -> bool {
        let has_folders = !self.root.is_empty() || !self.read_only_root.is_empty() || !self.deny.is_empty();
        let has_sandbox = self.sandbox.is_some() || self.sandbox_backend.is_some() || self.no_network;
        has_folders
            || has_sandbox
            || !self.sandbox_allow_host.is_empty()
            || self.track_commands
            || self.keep_shell_state
    }

    /// Whether the command works on the very kit that the launcher has loaded.
    pub(super) fn uses_app_unchanged(&self, host: &Host) -> bool {
        host.app.is_some() && !self.has_overrides()
    }

    /// Returns the settings of the saved kit or of the file, with the flags applied on top.
    pub(super) fn settings(&self) -> Result<Settings, SetupError> {
        let mut settings = if let Some(mut saved) = self.saved_kit()? {
            saved["settings"]["config"] = json!(self.config);
            Settings::from_json(saved["settings"].take())?
        } else if let Some(file) = &self.config {
            Settings::from_file(file)?
        } else {
            Settings::default()
        };
        let config = &mut settings.config;
        if let Some(path) = self.store()? {
            config.store = Some(StorePath(path));
        }

        // These flags hold names that the settings' own parser checks.
        let sandbox =
            json!({"mode": self.sandbox, "backend": self.sandbox_backend, "allow_hosts": self.sandbox_allow_host});
        let named = json!({"toolsets": self.toolsets.as_deref().map(trimmed), "sandbox": sandbox});
        let named = Settings::from_json(named).map_err(|error| self.locate_error(error))?.config;
        if named.toolsets.is_some() {
            config.toolsets = named.toolsets;
        }
        if config.toolsets.is_none() && self.app.is_none() && self.url.is_none() && self.kit.is_none() {
            config.toolsets = Some(vec![Toolset::Files]);
        }
        if self.sandbox.is_some() {
            config.sandbox.mode = named.sandbox.mode;
        }
        if self.sandbox_backend.is_some() {
            config.sandbox.backend = named.sandbox.backend;
        }

        if !self.root.is_empty() {
            config.roots = Some(self.root.clone());
        }
        if let Some(names) = &self.allow {
            config.allowlist = Some(trimmed(names));
        }
        if let Some(names) = &self.ask {
            config.ask = Some(trimmed(names));
        }
        config.read_only_roots.extend_from_slice(&self.read_only_root);
        config.deny_paths.extend_from_slice(&self.deny);
        config.denylist.extend(trimmed(&self.deny_tools));
        config.defer_tools.extend(trimmed(&self.defer_tools));
        config.keep_shell_state |= self.keep_shell_state;
        config.read_only |= self.read_only;
        config.track_commands |= self.track_commands;
        config.allow_remote |= self.allow_remote;
        if !self.sandbox_allow_host.is_empty() {
            config.sandbox.allow_hosts.get_or_insert_default().extend(named.sandbox.allow_hosts.into_iter().flatten());
        }
        if self.no_network {
            config.sandbox.network = false;
            // The flag takes away the file's hosts, but the sockets that those have closed stay closed.
            if config.sandbox.allow_hosts.take().is_some() {
                config.sandbox.sockets.get_or_insert_default();
            }
        }
        Ok(settings)
    }
}

/// Removes the spaces around the names in a comma-separated list, and the names that are empty.
fn trimmed(names: &[String]) -> Vec<String> {
    names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}
