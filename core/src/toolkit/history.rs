//! A kit's marks, and listing, showing and undoing what has changed since one.

use std::sync::Arc;

use super::Toolkit;
use crate::builtin::files::{self, Files};
use crate::outcome::{Outcome, Result, ToolError};
use crate::pipeline::UntrackedChanges;
use crate::tool::ToolContext;
use crate::workspace::{FileChange, Span, UndoTarget, Workspace};

impl Toolkit {
    /// Gives a mark for the present state of the files. Any kit with the same first root takes it, in any process.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolhaft::{Settings, Toolkit};
    ///
    /// # futures_lite::future::block_on(async {
    /// # let folder = tempfile::tempdir()?;
    /// # let project = folder.path();
    /// let kit = Toolkit::new(Settings::from_json(json!({"toolsets": ["files"], "roots": [project]}))?)?;
    /// let mark = kit.checkpoint();
    /// kit.call("write", json!({"path": "a.txt", "content": "hello\n"})).await;
    ///
    /// assert!(kit.diff(Some(&mark)).await?.contains("+hello"));
    /// assert!(kit.undo(&mark).await.is_ok());
    /// assert!(!project.join("a.txt").exists());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// # }).unwrap();
    /// ```
    pub fn checkpoint(&self) -> String {
        UntrackedChanges::stamp(self.main_workspace().checkpoint())
    }

    pub(super) fn checkpoint_in(&self, context: &ToolContext) -> Result<String> {
        Ok(UntrackedChanges::stamp(self.files_with_history(context)?.workspace.checkpoint()))
    }

    /// Takes back all that has been changed since `mark`, or else nothing.
    ///
    /// What commands did is covered only with the setting `track_commands`.
    pub async fn undo(&self, mark: &str) -> Outcome {
        self.as_host().undo(mark).await
    }

    /// Lists the net changes since a mark, or else all that can be undone, in path order.
    pub async fn changes(&self, since: Option<&str>) -> Result<Vec<FileChange>, ToolError> {
        self.as_host().changes(since).await
    }

    /// Gives those changes as one diff, which `git apply` takes.
    pub async fn diff(&self, since: Option<&str>) -> Result<String, ToolError> {
        self.as_host().diff(since).await
    }

    pub(super) async fn undo_in(&self, context: ToolContext, which: UndoTarget) -> Outcome {
        let undo = async {
            // A command whose call has been cancelled ends in its own time, and an undo often follows at once.
            self.0.workspaces.main.shell.jobs.stopped_jobs_recorded(&context).await;
            let which = match which {
                UndoTarget::Since(mark) => UndoTarget::Since(self.checked_mark(&context, &mark)?),
                other => other,
            };
            files::undo(self.files_with_history(&context)?, context.clone(), which).await
        };
        self.0.pipeline.run_audited(&context, "undo", undo).await
    }

    pub(crate) async fn changes_in(&self, context: &ToolContext, span: Span) -> Result<Vec<FileChange>> {
        self.read_history(context, span, Workspace::changes).await
    }

    pub(crate) async fn diff_in(&self, context: &ToolContext, span: Span) -> Result<String> {
        self.read_history(context, span, Workspace::diff).await
    }

    /// Waits and checks the mark as an undo does, and then lets `read` look at the changes in `span`.
    async fn read_history<T: Send + 'static>(
        &self,
        context: &ToolContext,
        span: Span,
        read: fn(&Workspace, &ToolContext, &Span) -> Result<T>,
    ) -> Result<T> {
        self.0.workspaces.main.shell.jobs.stopped_jobs_recorded(context).await;
        let since = span.since.map(|mark| self.checked_mark(context, &mark)).transpose()?;
        let span = Span { since, ..span };
        let files = self.files_with_history(context)?;
        files.read_history(context.clone(), move |workspace, context| read(workspace, context, &span)).await
    }

    /// A host's marks are about its caller's roots, even while it serves a client that has named others.
    fn files_with_history(&self, context: &ToolContext) -> Result<Arc<Files>> {
        Ok(self.0.workspaces.of_caller(context.caller(), None)?.files_of(context.caller()))
    }

    /// Returns the workspace's part of a mark. It fails if the caller has changed files since that the history lacks.
    fn checked_mark(&self, context: &ToolContext, mark: &str) -> Result<String> {
        Ok(self.0.pipeline.untracked.check(context.caller(), mark)?.into())
    }
}
