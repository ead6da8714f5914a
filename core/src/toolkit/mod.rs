//! The public [`Toolkit`]: the one place that puts the parts together.

mod adapters;
#[cfg(all(feature = "store", feature = "mcp"))]
mod adopt;
mod approvals;
mod assembly;
mod backend;
mod bound;
mod history;
mod hooks;
pub mod host;
mod jobs;
mod mounts;
mod operation;
mod remotes;
#[cfg(feature = "mcp")]
mod reroot;
#[cfg(feature = "store")]
mod saved;
mod serve;
mod turn;
mod views;

use std::sync::Arc;

pub use approvals::{Approval, ApprovalRequest, Decision};
pub use bound::BoundToolkit;
pub use hooks::{Next, ToolCall};
pub use jobs::RunningJob;
use serde_json::Value;
pub use serve::Server;
#[cfg(feature = "cli")]
pub(crate) use {operation::Operation, serve::Endpoint};

use crate::builtin::Workspaces;
use crate::outcome::{Outcome, SetupError, ToolError};
use crate::pipeline::{Pipeline, Route};
use crate::provider::{Format, Turn};
use crate::runtime;
use crate::settings::{Settings, Verdict};
use crate::tool::{Caller, Tool, ToolContext};
use crate::workspace::{Workspace, changes_ended};

/// A set of tools behind one gate. Clones share it, and dropping the last one ends its jobs.
#[derive(Clone)]
pub struct Toolkit(Arc<Parts>);

struct Parts {
    pipeline: Arc<Pipeline>,
    workspaces: Arc<Workspaces>,
    #[cfg_attr(not(any(feature = "mcp", feature = "store")), allow(dead_code))]
    settings: Settings,
    mounts: mounts::Mounts,
    servers: serve::Servers,
}

impl Toolkit {
    /// Checks the settings, and waits for their `mcp_servers`.
    ///
    /// Without such servers it starts no thread. It creates no file but the audit log.
    pub fn new(settings: Settings) -> Result<Self, SetupError> {
        let kit = Self::unconnected(settings)?;
        let context = Arc::new(kit.route()).context();
        runtime::block_on(kit.connect(&context)).map_err(|error| SetupError(error.to_string()))?;
        Ok(kit)
    }

    /// Adds a tool. A bad name, a bad schema or a name that is taken is an error.
    pub fn register(&self, tool: Tool) -> Result<(), SetupError> {
        self.0.pipeline.registry.add(tool, true)
    }

    /// Takes out a tool of any kind. A name that no tool has is an error.
    pub fn remove(&self, name: &str) -> Result<(), SetupError> {
        self.0.pipeline.registry.remove(name)
    }

    /// The tools that can be called, to pass as a provider's `tools`. One that `format` cannot express is an error.
    pub fn definitions(&self, format: Format) -> Result<Vec<Value>, SetupError> {
        self.definitions_for(&Caller::default(), format)
    }

    /// Runs the tool calls in a provider's response or message: in order, overlapping only read-only ones.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolhaft::{Settings, Toolkit};
    ///
    /// let kit = Toolkit::new(Settings::from_json(json!({"toolsets": ["files"], "roots": ["."]}))?)?;
    /// let call = json!({"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"path": "Cargo.toml"}});
    /// let turn = kit.handle_blocking(json!({"role": "assistant", "content": [call]}))?;
    /// assert_eq!(turn.messages[0]["content"][0]["tool_use_id"], "toolu_1");
    /// assert!(turn.outcomes[0].is_ok());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub async fn handle(&self, message: Value) -> Result<Turn, ToolError> {
        self.as_host().handle(message).await
    }

    /// Like [`Self::handle`], for code that is not async.
    pub fn handle_blocking(&self, message: Value) -> Result<Turn, ToolError> {
        runtime::block_on(self.handle(message))
    }

    /// Calls a tool, on any executor. `arguments` is an object, or JSON text. Dropping the future cancels the call.
    pub async fn call(&self, tool: &str, arguments: Value) -> Outcome {
        self.call_on(self.route(), Caller::default(), tool, arguments).await
    }

    /// Like [`Self::call`], for code that is not async.
    pub fn call_blocking(&self, tool: &str, arguments: Value) -> Outcome {
        runtime::block_on(self.call_on(self.route().blocking(), Caller::default(), tool, arguments))
    }

    /// Says whether a call would be allowed, need approval or be denied. It runs no tool, hook or approver.
    pub async fn check(&self, tool: &str, arguments: Value) -> Verdict {
        self.as_host().check(tool, arguments).await
    }

    /// Cancels calls and servers, closes mounts, and returns once every job's processes are gone and every change
    /// to files is whole or absent. Later calls fail.
    pub fn close(&self) {
        runtime::block_on(self.closed());
    }

    #[cfg(feature = "cli")]
    pub(crate) fn pipeline(&self) -> &Arc<Pipeline> {
        &self.0.pipeline
    }

    /// The first root, unless it is only one of the `read_only_roots` of a kit that may write.
    #[cfg(feature = "cli")]
    pub(crate) fn first_root(&self) -> Option<std::path::PathBuf> {
        let root = self.main_workspace().rules.roots.first()?;
        if root.writable || self.0.pipeline.config.read_only { Some(root.path.clone()) } else { None }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn sandbox(&self) -> &crate::sandbox::Sandbox {
        &self.0.workspaces.main.shell.sandbox
    }

    fn main_workspace(&self) -> &Workspace {
        &self.0.workspaces.main.shell.workspace
    }

    /// Runs `code` in one of the named sandboxes.
    pub(crate) async fn execute(&self, context: &ToolContext, sandbox: &str, code: String) -> Outcome {
        let work = self.0.workspaces.main.shell.clone().execute(context, sandbox, code);
        self.0.pipeline.run_audited(context, &format!("sandbox:{sandbox}"), work).await
    }

    /// The async form of [`Self::close`].
    pub(crate) async fn closed(&self) {
        self.0.pipeline.close();
        for job in self.0.workspaces.main.shell.jobs.close() {
            job.gone().await;
        }
        // This waits for every kit's changes, since one to this kit's files may come from a kit that mounts it.
        changes_ended().await;
        self.0.servers.stop(None, false).await;
        self.0.workspaces.close();
        self.0.mounts.close().await;
        if let Ok(backend) = self.0.pipeline.backend() {
            backend.release().await;
        }
    }

    /// A route to this kit that no host drives yet.
    pub(crate) fn route(&self) -> Route {
        Route::new(self.0.pipeline.clone())
    }

    async fn call_on(&self, route: Route, caller: Caller, tool: &str, arguments: Value) -> Outcome {
        let route = Arc::new(route);
        let context = route.context_for(None, caller);
        route.run(context, tool.into(), Ok(arguments)).await
    }
}

/// Stand-ins for the module `adopt`.
#[cfg(not(all(feature = "store", feature = "mcp")))]
impl Toolkit {
    pub(crate) async fn add_saved_tools(&self, _: &crate::tool::Environment) -> Result<(), ToolError> {
        Err(crate::outcome::error!(
            Unsupported,
            "loading a kit of another language needs the features `store` and `mcp`."
        ))
    }

    pub(crate) async fn start_saved_code(&self) -> Result<(), ToolError> {
        Ok(())
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.pipeline.close();
        self.workspaces.main.shell.jobs.close();
    }
}

impl std::fmt::Debug for Toolkit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Toolkit").field("name", &self.0.pipeline.config.name).finish_non_exhaustive()
    }
}
