//! Makes the kit that the flags name, and connects to its servers.

use std::collections::BTreeMap;

use super::Source;
use crate::cli::host::{Host, OpenKit};
use crate::cli::output::{Failure, NOT_REACHED};
use crate::outcome::{ErrorCode, SetupError, ToolError};
use crate::pipeline::Mount;
use crate::runtime::block_on;
use crate::settings::{Seconds, ServerEntry, loopback};
use crate::tool::Environment;
use crate::toolkit::Toolkit;

const DEFAULT_TIMEOUT: Seconds = Seconds::whole(30);

impl Source {
    /// Makes the kit, connects to its servers, and checks the tool names in its settings.
    pub(in crate::cli) async fn open(&self, host: &Host) -> Result<OpenKit, Failure> {
        let open = OpenKit::new(self.kit(host)?, host);
        if let Err(error) = self.connect(&open, host).await {
            let failure = match error.code() {
                ErrorCode::Failed | ErrorCode::Timeout => Failure::new(NOT_REACHED, error),
                _ => Failure::usage(error),
            };
            return open.close_with(Err(failure)).await;
        }
        if let Err(error) = open.kit.pipeline().registry.verify() {
            return open.close_with(Err(self.locate_error(error).into())).await;
        }
        Ok(open)
    }

    /// Makes the kit without connecting to its servers. If other flags apply to an app, it is mounted in a new kit.
    pub(in crate::cli) fn kit(&self, host: &Host) -> Result<Toolkit, SetupError> {
        let app = host.app.as_ref().map(|app| &app.kit);
        if self.app.is_some() && app.is_none() {
            return Err(SetupError(
                "`--app` loads Python or JavaScript, so it needs the `toolhaft` that pip or npm installs.".into(),
            ));
        }
        let store = self.store()?;
        if let Some(app) = app {
            if store.is_some() && app.pipeline().config.store_path() != store.as_deref() {
                return Err(SetupError(
                    "the app names another store than --registry-db does. Leave one of them out.".into(),
                ));
            }
            if !self.has_overrides() {
                return Ok(app.clone());
            }
        }

        let mut settings = self.settings()?;
        let app_toolsets = app.and_then(|app| app.pipeline().config.toolsets.as_ref());
        let has_own_rules = self.url.is_some() || app_toolsets.is_some_and(|toolsets| !toolsets.is_empty());
        if has_own_rules && self.confines() {
            return Err(SetupError(
                "flags for folders, the sandbox and tracking cannot bind the built-in tools of an app or a server. Give them to that kit.".into(),
            ));
        }
        if let Some(app) = app {
            settings.config.inherit_serving(&app.pipeline().config);
            if self.config.is_none() {
                settings.config.defer_tools.extend_from_slice(&app.pipeline().config.defer_tools);
                settings.config.limits = app.pipeline().config.limits;
            }
        }
        let kit = Toolkit::unconnected(settings).map_err(|error| self.locate_error(error))?;
        if self.kit.is_some() {
            let added = block_on(kit.add_saved_tools(host.route_to(&kit).host_environment()));
            added.map_err(|error| SetupError(error.to_string()))?;
        }
        if let Some(app) = app {
            kit.mount(app, Mount::default())?;
        }
        Ok(kit)
    }

    /// Connects to the servers in the settings, and mounts the one at `--url`.
    async fn connect(&self, open: &OpenKit, host: &Host) -> Result<(), ToolError> {
        if !self.uses_app_unchanged(host) {
            open.kit.connect(&open.context).await?;
        }
        if self.url.is_none() {
            return Ok(());
        }
        let environment = open.route.host_environment();
        let mut headers = self.headers()?;
        if let Some(token) = self.token(&open.kit, environment)? {
            headers.entry("authorization".into()).or_insert(format!("Bearer {token}"));
        }
        let timeout = Some(self.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let server = ServerEntry { url: self.url.clone(), headers, timeout, ..ServerEntry::default() };
        open.kit.mount_server(&server, environment).await
    }

    /// Returns the bearer token for `--url`. The token is for our own servers, so only a loopback address gets it.
    pub(super) fn token(&self, kit: &Toolkit, environment: &Environment) -> Result<Option<String>, ToolError> {
        match &self.url {
            Some(url) if is_loopback_url(url) => kit.pipeline().config.bearer_token(environment),
            _ => Ok(None),
        }
    }

    pub(super) fn headers(&self) -> Result<BTreeMap<String, String>, ToolError> {
        let mut headers = BTreeMap::new();
        for header in &self.header {
            let Some((name, value)) = header.split_once(':') else {
                return Err(ToolError::new(ErrorCode::InvalidArguments, "`--header` takes NAME: VALUE."));
            };
            headers.insert(name.trim().to_ascii_lowercase(), value.trim().into());
        }
        Ok(headers)
    }
}

fn is_loopback_url(url: &str) -> bool {
    let Some(("http" | "https", rest)) = url.split_once("://") else { return false };
    let authority = rest.split('/').next().unwrap_or_default();
    // With any of these, the real host may not be the one that it seems to be. `$` starts a variable.
    if authority.contains(['@', '\\', '?', '#', '$']) {
        return false;
    }
    loopback(authority).is_some() || authority.rsplit_once(':').is_some_and(|(host, _port)| loopback(host).is_some())
}
