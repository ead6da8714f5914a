//! The program that runs the command line, and a kit that a command has opened in it.

use std::sync::Arc;

use super::output::Failure;
use crate::pipeline::Route;
use crate::tool::ToolContext;
use crate::toolkit::Toolkit;

/// The program that runs the command line: the native binary, or the Python or Node launcher.
#[derive(Default)]
pub(super) struct Host {
    /// The words that start this program.
    pub(super) launcher: Vec<String>,
    pub(super) app: Option<App>,
}

/// A kit that the launcher has loaded, for `--app` or `--kit`.
pub(super) struct App {
    pub(super) kit: Toolkit,
    /// A value for `--app` that names the kit from any folder.
    pub(super) absolute_name: String,
    /// The route to the launcher, which runs the kit's functions.
    pub(super) route: Arc<Route>,
}

impl Host {
    /// Makes the route for calls to `kit`, which may have the app mounted in it.
    pub(super) fn route_to(&self, kit: &Toolkit) -> Arc<Route> {
        match &self.app {
            Some(app) => Arc::new(app.route.for_kit(kit.pipeline().clone())),
            None => Arc::new(kit.route()),
        }
    }
}

/// A kit, with all that a command needs to call it.
pub(super) struct OpenKit {
    pub(super) kit: Toolkit,
    pub(super) route: Arc<Route>,
    pub(super) context: ToolContext,
}

impl OpenKit {
    pub(super) fn new(kit: Toolkit, host: &Host) -> Self {
        let route = host.route_to(&kit);
        Self { context: route.context(), kit, route }
    }

    /// Starts a saved kit's code ahead of the first call, so that code which no longer loads is a start-up error.
    pub(super) async fn start_saved_code(&self) -> Result<(), Failure> {
        match self.kit.start_saved_code().await {
            Ok(()) => Ok(()),
            Err(error) => self.close_with(Err(error.into())).await,
        }
    }

    /// Closes the kit, so that no job or mounted server outlives the command, and then returns `result`.
    pub(super) async fn close_with<T>(&self, result: T) -> T {
        self.kit.closed().await;
        result
    }
}
