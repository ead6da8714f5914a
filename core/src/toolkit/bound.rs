//! A kit as one caller sees it, for a Rust program. [`Toolkit`]'s calling methods are these, with the host as caller.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::{Approval, RunningJob, Toolkit, turn};
use crate::outcome::{Outcome, SetupError, ToolError};
use crate::pipeline::Route;
use crate::provider::{Format, Turn};
use crate::runtime;
use crate::settings::Verdict;
use crate::tool::{Caller, ToolContext};
use crate::workspace::{FileChange, Span, UndoTarget};

/// A kit's calling methods, on behalf of one [`Caller`]. [`Toolkit::bind`] makes one, and it keeps the kit open.
///
/// Jobs, changes and approvals belong to the caller. Only the kit itself also sees its jobs and approvals.
#[derive(Clone, Debug)]
pub struct BoundToolkit {
    kit: Toolkit,
    caller: Caller,
}

impl Toolkit {
    /// Makes a cheap view for one caller. A root that lies outside the kit's is an error.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolhaft::{Caller, Settings, Toolkit, Verdict};
    ///
    /// # futures_lite::future::block_on(async {
    /// let kit = Toolkit::new(Settings::from_json(json!({"toolsets": ["files"], "roots": ["."]}))?)?;
    /// let ann = kit.bind(Caller::default().with_user_id("ann").with_principal(["files.read"]).with_roots(["src"]))?;
    ///
    /// assert!(ann.call("read", json!({"path": "lib.rs"})).await.is_ok());
    /// assert_eq!(ann.check("read", json!({"path": "../Cargo.toml"})).await, Verdict::Deny);
    /// assert_eq!(ann.check("delete", json!({"path": "lib.rs"})).await, Verdict::Deny);
    /// # Ok::<(), toolhaft::SetupError>(())
    /// # }).unwrap();
    /// ```
    pub fn bind(&self, caller: Caller) -> Result<BoundToolkit, SetupError> {
        self.as_host().bind(caller)
    }

    pub(super) fn as_host(&self) -> BoundToolkit {
        BoundToolkit { kit: self.clone(), caller: Caller::default() }
    }
}

impl BoundToolkit {
    /// Narrows this view. An id can be added and not changed, a principal only loses permissions, and roots must lie
    /// within the present ones.
    pub fn bind(&self, caller: Caller) -> Result<Self, SetupError> {
        let narrowed = self.caller.clone().strictly_narrowed(caller);
        match narrowed.and_then(|caller| self.kit.0.workspaces.checked(&caller)) {
            Ok(caller) => Ok(Self { kit: self.kit.clone(), caller }),
            Err(error) => Err(SetupError(format!("bind: {error}"))),
        }
    }

    /// See [`Toolkit::call`].
    pub async fn call(&self, tool: &str, arguments: Value) -> Outcome {
        self.kit.call_on(self.kit.route(), self.caller.clone(), tool, arguments).await
    }

    /// See [`Toolkit::call_blocking`].
    pub fn call_blocking(&self, tool: &str, arguments: Value) -> Outcome {
        runtime::block_on(self.kit.call_on(self.kit.route().blocking(), self.caller.clone(), tool, arguments))
    }

    /// See [`Toolkit::check`].
    pub async fn check(&self, tool: &str, arguments: Value) -> Verdict {
        let (route, context) = self.start();
        route.verdict(&context, tool.into(), arguments).await
    }

    /// The tools that this caller may use. See [`Toolkit::definitions`].
    pub fn definitions(&self, format: Format) -> Result<Vec<Value>, SetupError> {
        self.kit.definitions_for(&self.caller, format)
    }

    /// See [`Toolkit::handle`].
    pub async fn handle(&self, message: Value) -> Result<Turn, ToolError> {
        let (route, context) = self.start();
        turn::handle(&self.kit, route, &context, None, message, None).await
    }

    /// See [`Toolkit::handle_blocking`].
    pub fn handle_blocking(&self, message: Value) -> Result<Turn, ToolError> {
        runtime::block_on(self.handle(message))
    }

    /// See [`Toolkit::resume`].
    pub async fn resume(&self, id: &str, wait: Duration) -> Outcome {
        let (route, context) = self.start();
        route.resume(&context, None, id, wait).await.unwrap_or_else(Outcome::failure)
    }

    /// See [`Toolkit::resume_turn`].
    pub async fn resume_turn(&self, turn: &Turn, wait: Duration) -> Result<Turn, ToolError> {
        let (route, context) = self.start();
        turn::resume(route, &context, None, turn.clone(), wait).await
    }

    /// This caller's requests. See [`Toolkit::approvals`].
    pub async fn approvals(&self) -> Result<Vec<Approval>, ToolError> {
        Approval::from_views(self.kit.0.pipeline.approvals(&self.caller).await?)
    }

    /// See [`Toolkit::approve`].
    pub async fn approve(&self, id: &str, by: Option<&str>) -> Result<(), ToolError> {
        self.decide(id, true, by, None).await
    }

    /// See [`Toolkit::deny`].
    pub async fn deny(&self, id: &str, reason: &str, by: Option<&str>) -> Result<(), ToolError> {
        self.decide(id, false, by, Some(reason).filter(|reason| !reason.is_empty())).await
    }

    /// Like [`Toolkit::checkpoint`], for this caller's roots. It fails if those can no longer be used.
    pub fn checkpoint(&self) -> Result<String, ToolError> {
        self.kit.checkpoint_in(&self.start().1)
    }

    /// See [`Toolkit::changes`].
    pub async fn changes(&self, since: Option<&str>) -> Result<Vec<FileChange>, ToolError> {
        self.kit.changes_in(&self.start().1, Span::of_caller(since.map(Into::into))).await
    }

    /// See [`Toolkit::diff`].
    pub async fn diff(&self, since: Option<&str>) -> Result<String, ToolError> {
        self.kit.diff_in(&self.start().1, Span::of_caller(since.map(Into::into))).await
    }

    /// See [`Toolkit::undo`].
    pub async fn undo(&self, mark: &str) -> Outcome {
        self.kit.undo_in(self.start().1, UndoTarget::Since(mark.into())).await
    }

    /// This caller's jobs that still have a process. One that may not run commands has none.
    pub fn jobs(&self) -> Vec<RunningJob> {
        self.kit.jobs_for(&self.start().1).unwrap_or_default()
    }

    /// Ends one of those. See [`Toolkit::kill_job`].
    pub async fn kill_job(&self, id: &str) -> Outcome {
        self.kit.kill_job_for(&self.start().1, id).await
    }

    async fn decide(&self, id: &str, approve: bool, by: Option<&str>, reason: Option<&str>) -> Result<(), ToolError> {
        let outcome = self.kit.decide(&self.start().1, id, approve, by.map(Into::into), reason.map(Into::into)).await;
        outcome.error.map_or(Ok(()), Err)
    }

    /// The route and the context for one operation.
    fn start(&self) -> (Arc<Route>, ToolContext) {
        let route = Arc::new(self.kit.route());
        let context = route.context_for(None, self.caller.clone());
        (route, context)
    }
}
