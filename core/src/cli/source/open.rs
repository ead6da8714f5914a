//! Makes the kit that the flags name, and reaches its servers.

use std::sync::Arc;

use super::Source;
use crate::cli::output::{Failure, MISUSED, NOT_REACHED};
use crate::outcome::{ErrorCode, SetupError, ToolError};
use crate::pipeline::{Mount, Route};
use crate::runtime::block_on;
use crate::settings::{Seconds, ServerEntry};
use crate::tool::{Environment, ToolContext};
use crate::toolkit::Toolkit;

/// The program that runs the command line.
pub(in crate::cli) struct Host {
    pub(in crate::cli) launcher: Vec<String>,
    /// The kit that `--app` names, and how to name it from any folder.
    pub(in crate::cli) app: Option<(Toolkit, String)>,
    /// The way to that kit's functions.
    pub(in crate::cli) route: Option<Arc<Route>>,
}

impl Host {
    pub(in crate::cli) fn environment(&self) -> Arc<Environment> {
        self.route.as_ref().map_or_else(crate::settings::environment, |route| route.shared_environment().clone())
    }
}

pub(in crate::cli) struct Opened {
    pub(in crate::cli) kit: Toolkit,
    pub(in crate::cli) route: Arc<Route>,
    pub(in crate::cli) context: ToolContext,
}

impl Opened {
    pub(in crate::cli) fn new(kit: Toolkit, host: &Host) -> Self {
        let route =
            Arc::new(host.route.as_ref().map_or_else(|| kit.route(), |route| route.onto(kit.pipeline().clone())));
        Self { context: route.context(), kit, route }
    }

    /// So that a saved kit which no longer loads is a start-up error.
    pub(in crate::cli) async fn start_saved_code(&self) -> Result<(), Failure> {
        match self.kit.start_saved_code().await {
            Ok(()) => Ok(()),
            Err(error) => self.closing(Err(error.into())).await,
        }
    }

    /// No job or mounted server outlives the command.
    pub(in crate::cli) async fn closing<T>(&self, result: T) -> T {
        self.kit.closed().await;
        result
    }
}

impl Source {
    /// The kit, with its servers reached.
    pub(in crate::cli) async fn open(&self, host: &Host) -> Result<Opened, Failure> {
        let opened = Opened::new(self.kit(host)?, host);
        let reached = async {
            if !self.is_app_alone(host) {
                opened.kit.connect(&opened.context).await?;
            }
            match self.server(&opened)? {
                Some(server) => opened.kit.mount_server(&server, "", opened.route.shared_environment()).await,
                None => Ok(()),
            }
        };
        let unreached = |error: ToolError| {
            Failure(
                if matches!(error.code(), ErrorCode::Failed | ErrorCode::Timeout) { NOT_REACHED } else { MISUSED },
                error.to_string(),
            )
        };
        let verify = |()| Ok(opened.kit.pipeline().registry.verify().map_err(|error| self.blame(error))?);
        match reached.await.map_err(unreached).and_then(verify) {
            Ok(()) => Ok(opened),
            Err(failure) => opened.closing(Err(failure)).await,
        }
    }

    /// With other flags, an app is mounted in a kit of their making.
    pub(in crate::cli) fn kit(&self, host: &Host) -> Result<Toolkit, SetupError> {
        let app = host.app.as_ref().map(|(app, _)| app);
        if self.app.is_some() && app.is_none() {
            return Err(SetupError(
                "`--app` loads Python or JavaScript, so it needs the `toolhaft` that pip or npm installs.".into(),
            ));
        }
        if let Some((app, store)) = app.zip(self.store()?)
            && app.pipeline().keys.store_path() != Some(&store)
        {
            return Err(SetupError(
                "the app names another store than --registry-db does. Leave one of them out.".into(),
            ));
        }
        if let Some(app) = app.filter(|_| self.is_app_alone(host)) {
            return Ok(app.clone());
        }
        let mut settings = self.settings()?;
        let has_own_rules =
            self.url.is_some() || app.is_some_and(|app| app.pipeline().keys.toolsets.iter().flatten().next().is_some());
        if has_own_rules && self.confines() {
            return Err(SetupError(
                "flags for folders and the sandbox cannot bind the built-in tools of an app or a server. Give them to that kit.".into(),
            ));
        }
        if let Some(app) = app.map(|app| &app.pipeline().keys) {
            settings.keys.inherit_serving(app);
            settings.keys.limits = if self.config.is_some() { settings.keys.limits } else { app.limits };
        }
        let kit = Toolkit::unconnected(settings).map_err(|error| self.blame(error))?;
        if self.kit.is_some() {
            block_on(kit.add_saved_tools(&host.environment())).map_err(|error| SetupError(error.to_string()))?;
        }
        app.map_or(Ok(()), |app| kit.mount(app, Mount::default())).map(|()| kit)
    }

    fn server(&self, opened: &Opened) -> Result<Option<ServerEntry>, ToolError> {
        let Some(url) = &self.url else { return Ok(None) };
        let (mut headers, timeout) = (self.headers()?, self.timeout.or(Some(Seconds::whole(30))));
        if let Some(token) = self.token(&opened.kit, opened.route.shared_environment())? {
            headers.entry("authorization".into()).or_insert(format!("Bearer {token}"));
        }
        Ok(Some(ServerEntry { url: Some(url.clone()), headers, timeout, ..ServerEntry::default() }))
    }
}
