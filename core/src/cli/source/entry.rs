//! Turns the flags back into an entry for an MCP client's settings.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Source;
use crate::cli::host::Host;
use crate::outcome::{SetupError, ToolError};
use crate::settings::{Toolset, absolute};
use crate::tool::Environment;
use crate::toolkit::Toolkit;

impl Source {
    /// Returns an entry that points the client straight at `--url`, unless that would drop another flag's rule.
    pub(in crate::cli) fn direct_entry(
        &self,
        kit: &Toolkit,
        environment: &Environment,
    ) -> Result<Option<Value>, ToolError> {
        if self.url.is_none() || self.has_overrides() {
            return Ok(None);
        }
        let mut headers = self.headers()?;
        if self.token(kit, environment)?.is_some() {
            headers.entry("authorization".into()).or_insert("Bearer ${TOOLHAFT_HTTP_TOKEN}".into());
        }
        let mut entry = json!({"type": "http", "url": self.url});
        if !headers.is_empty() {
            entry["headers"] = json!(headers);
        }
        Ok(Some(entry))
    }

    /// Returns flags that name the same kit for a client.
    ///
    /// A client starts the server in a folder of its own choosing and with its own variables. So paths are absolute,
    /// and nothing is left to a default that depends on either.
    pub(in crate::cli) fn to_flags(&self, kit: &Toolkit, host: &Host) -> Result<Vec<String>, SetupError> {
        let config = &kit.pipeline().config;
        let mut flags = Flags::default();
        flags.paths("config", &self.config)?;
        flags.paths("root", &self.root)?;
        let uses_roots = config.has(Toolset::Files) || config.has(Toolset::Shell);
        if uses_roots && config.roots.is_none() && !self.uses_app_unchanged(host) {
            flags.paths("root", &kit.first_root())?;
        }
        flags.paths("read-only-root", &self.read_only_root)?;
        for (flag, names) in [("toolsets", &self.toolsets), ("allow", &self.allow), ("ask", &self.ask)] {
            flags.values(flag, names.as_ref().map(|names| names.join(",")));
        }
        if self.app.is_some() {
            flags.values("app", host.app.as_ref().map(|app| &app.absolute_name));
        }
        match &self.kit {
            Some(name) if name.contains('/') => flags.values("kit", [name]),
            Some(name) => flags.values("kit", [format!("{}/{name}", config.namespace())]),
            None => {}
        }
        if self.kit.is_some() || self.registry_db.is_some() {
            flags.values("registry-db", config.store_path().map(|path| format!("file:{}", path.display())));
        }
        flags.values("url", &self.url);
        flags.values("timeout", self.timeout.map(|timeout| timeout.as_f64().to_string()));
        flags.values("sandbox", &self.sandbox);
        flags.values("sandbox-backend", &self.sandbox_backend);
        flags.values("sandbox-allow-host", &self.sandbox_allow_host);
        flags.values("deny", &self.deny);
        flags.values("deny-tools", &self.deny_tools);
        flags.values("defer-tools", &self.defer_tools);
        flags.values("header", &self.header);
        if self.keep_shell_state {
            flags.words.push("--keep-shell-state".into());
        }
        if self.read_only {
            flags.words.push("--read-only".into());
        }
        if self.no_network {
            flags.words.push("--no-network".into());
        }
        if self.track_commands {
            flags.words.push("--track-commands".into());
        }
        Ok(flags.words)
    }
}

#[derive(Default)]
struct Flags {
    words: Vec<String>,
}

impl Flags {
    /// Adds the flag once for each value in a list or an `Option`.
    fn values(&mut self, flag: &str, values: impl IntoIterator<Item: AsRef<str>>) {
        for value in values {
            let value = value.as_ref();
            // As a word of its own, such a value would be taken for a flag.
            if value.starts_with('-') {
                self.words.push(format!("--{flag}={value}"));
            } else {
                self.words.extend([format!("--{flag}"), value.into()]);
            }
        }
    }

    fn paths<'a>(&mut self, flag: &str, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), SetupError> {
        for path in paths {
            let path = absolute(path, Path::new(".")).map_err(SetupError)?;
            self.values(flag, [path.to_string_lossy()]);
        }
        Ok(())
    }
}
