//! The flags that say which kit a command works on.

mod entry;
mod open;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, ValueHint};
use serde_json::{Value, json};

pub(super) use open::{Host, Opened};

use super::Load;
use super::stored::perform;
use crate::outcome::{ErrorCode, SetupError, ToolError};
use crate::runtime::block_on;
use crate::settings::{Seconds, Settings, StorePath, Toolset, absolute, loopback, use_store_by_default};
use crate::tool::Environment;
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
    #[arg(long, value_name = "SECONDS", requires = "url", value_parser = seconds)]
    timeout: Option<Seconds>,
    /// Offer only these tools
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    allow: Option<Vec<String>>,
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
    #[arg(long, value_name = "B", value_parser = ["bubblewrap", "landlock"], help_heading = "What they may do")]
    sandbox_backend: Option<String>,
    /// Cut commands off from the network
    #[arg(long, help_heading = "What they may do")]
    no_network: bool,
}

fn seconds(given: &str) -> Result<Seconds, &'static str> {
    given.parse().unwrap_or(f64::NAN).try_into()
}

impl Source {
    /// For a command that needs a store and no tools.
    pub(super) fn of_store(registry_db: Option<String>, config: Option<PathBuf>, app: Option<String>) -> Self {
        Self { toolsets: app.is_none().then(Vec::new), registry_db, config, app, ..Self::default() }
    }

    pub(super) fn prepare(&self, language: &str) -> Option<Load> {
        self.store().ok()?.into_iter().for_each(use_store_by_default);
        // With flags that change its settings, a kit is made here, as one of any other language is.
        let saved = self.saved().ok()?.filter(|saved| self.is_plain() && saved["language"] == language);
        let app = self.app.clone().map(|name| Load { flag: "app", name });
        app.or_else(|| Some(Load { flag: "kit", name: saved?["reference"].as_str()?.into() }))
    }

    fn store(&self) -> Result<Option<PathBuf>, SetupError> {
        let refused = |problem: &str| SetupError(format!("--registry-db: {}.", problem.trim_end_matches('.')));
        let path = self.registry_db.clone().map(StorePath::try_from).transpose().map_err(refused)?;
        path.map(|path| absolute(&path.0, Path::new("."))).transpose().map_err(|problem| refused(&problem))
    }

    /// All that is stored of the kit that `--kit` names.
    fn saved(&self) -> Result<Option<Value>, SetupError> {
        let Some(name) = &self.kit else { return Ok(None) };
        let kit = Toolkit::assemble(Self::of_store(self.registry_db.clone(), self.config.clone(), None).settings()?)?;
        let route = Arc::new(kit.route());
        let opened = Opened { context: route.context(), kit, route };
        block_on(perform(&opened, json!({"op": "kit", "kit": {"name": name}})))
            .map(Some)
            .map_err(|failure| SetupError(failure.1))
    }

    pub(super) fn with_roots(mut self, folders: Vec<PathBuf>) -> Self {
        self.root.extend(folders);
        self
    }

    /// Says which flag or file holds the key that is wrong. The core, which gets them merged, cannot.
    pub(super) fn blame(&self, error: SetupError) -> SetupError {
        let Some(problem) = error.0.strip_prefix("settings: ") else { return error };
        let key = problem.split(['`', '[']).nth(1).unwrap_or_default();
        let (flag, is_given, replaces) = match key {
            "toolsets" => ("--toolsets", self.toolsets.is_some(), true),
            "roots" => ("--root", !self.root.is_empty(), true),
            "allowlist" => ("--allow", self.allow.is_some(), true),
            "ask" => ("--ask", self.ask.is_some(), true),
            "read_only_roots" => ("--read-only-root", !self.read_only_root.is_empty(), false),
            "deny_paths" => ("--deny", !self.deny.is_empty(), false),
            _ => ("", false, false),
        };
        let file = self.config.iter().filter(|_| !(is_given && replaces));
        let places = file.map(|file| format!("settings file {}", file.display()));
        let places: Vec<_> = places.chain(is_given.then(|| flag.into())).collect();
        let is_about_folder = key.ends_with("roots") || problem.contains("cannot use ");
        let advice = if is_about_folder { " Name a folder that exists." } else { "" };
        if places.is_empty() { error } else { SetupError(format!("{}: {problem}{advice}", places.join(" or "))) }
    }

    /// Whether the flags add nothing to the kit or server that they name.
    pub(super) fn is_plain(&self) -> bool {
        let chooses = self.config.is_some() || self.toolsets.is_some() || self.allow.is_some() || self.ask.is_some();
        !chooses && !self.read_only && !self.confines()
    }

    fn confines(&self) -> bool {
        let has_folders = !self.root.is_empty() || !self.read_only_root.is_empty() || !self.deny.is_empty();
        has_folders || self.sandbox.is_some() || self.sandbox_backend.is_some() || self.no_network
    }

    fn is_app_alone(&self, host: &Host) -> bool {
        host.app.is_some() && self.is_plain()
    }

    pub(super) fn settings(&self) -> Result<Settings, SetupError> {
        let mut settings = match self.saved()? {
            Some(mut saved) => {
                saved["settings"]["config"] = json!(self.config);
                Settings::from_json(saved["settings"].take())?
            }
            None => self.config.as_ref().map_or_else(|| Ok(Settings::default()), Settings::from_file)?,
        };
        settings.keys.store = self.store()?.map(StorePath).or(settings.keys.store.take());
        let named = |names: &Option<Vec<String>>| {
            names.as_ref().map(|names| {
                names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect::<Vec<_>>()
            })
        };
        let flags = Settings::from_json(
            json!({"toolsets": named(&self.toolsets), "sandbox": {"mode": self.sandbox, "backend": self.sandbox_backend}}),
        );
        let flags = flags.map_err(|error| self.blame(error))?.keys;
        let keys = &mut settings.keys;
        let default = (self.app.is_none() && self.url.is_none() && self.kit.is_none()).then(|| vec![Toolset::Files]);
        keys.toolsets = flags.toolsets.or(keys.toolsets.take()).or(default);
        if !self.root.is_empty() {
            keys.roots = Some(self.root.clone());
        }
        keys.read_only_roots.extend_from_slice(&self.read_only_root);
        keys.deny_paths.extend_from_slice(&self.deny);
        keys.read_only |= self.read_only;
        keys.allowlist = named(&self.allow).or(keys.allowlist.take());
        keys.ask = named(&self.ask).or(keys.ask.take());
        if self.sandbox.is_some() {
            keys.sandbox.mode = flags.sandbox.mode;
        }
        keys.sandbox.backend = flags.sandbox.backend.or(keys.sandbox.backend);
        keys.sandbox.network &= !self.no_network;
        Ok(settings)
    }

    /// The token is for our own servers, and must not go wherever a URL points.
    fn token(&self, kit: &Toolkit, host: &Environment) -> Result<Option<String>, ToolError> {
        let authority = self
            .url
            .as_deref()
            .and_then(|url| url.split_once("://"))
            .filter(|(scheme, _)| matches!(*scheme, "http" | "https"));
        let authority = authority.and_then(|(_, rest)| rest.split('/').next());
        let authority =
            authority.filter(|authority| !authority.contains(['@', '\\', '?', '#', '$'])).unwrap_or_default();
        let is_ours = loopback(authority).or_else(|| loopback(authority.rsplit_once(':')?.0)).is_some();
        if is_ours { kit.pipeline().keys.bearer_token(host) } else { Ok(None) }
    }

    fn headers(&self) -> Result<BTreeMap<String, String>, ToolError> {
        let header = |header: &String| {
            let (name, value) = header
                .split_once(':')
                .ok_or_else(|| ToolError::new(ErrorCode::InvalidArguments, "`--header` takes NAME: VALUE."))?;
            Ok((name.trim().to_ascii_lowercase(), value.trim().into()))
        };
        self.header.iter().map(header).collect()
    }
}
