//! What every tool that changes files shares. Such a tool only plans a [`Change`]. Previewing it, committing it,
//! `dry_run` and `change_id` are the same for all of them.

use std::sync::Arc;

use futures_lite::future::or;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{READ, WRITE, with_path_alias, write};
use crate::builtin::{Workspaces, typed};
use crate::os::PerProcess;
use crate::outcome::{Output, Result, error};
use crate::runtime;
use crate::tool::{Preview, Tool, ToolContext, ToolSpec};
use crate::workspace::{Change, Requester, Workspace};

/// What the file tools of one workspace share.
pub(crate) struct Files {
    pub(crate) workspace: Arc<Workspace>,
    /// Changes wait here in order of arrival, so that they do not each take up a thread to poll the workspace's locks.
    queue: Arc<PerProcess<Arc<tokio::sync::Mutex<()>>>>,
}

type Planner = Arc<dyn Fn(&mut Change<'_>, Value) -> Result<PlannedOutput> + Send + Sync>;

/// What a tool that changes files reports, if its plan is then carried out.
pub(in crate::builtin) struct PlannedOutput {
    pub(super) output: Output,
    pub(super) dry_run: bool,
}

impl From<Output> for PlannedOutput {
    fn from(output: Output) -> Self {
        Self { output, dry_run: false }
    }
}

impl Workspaces {
    /// Makes a tool that changes files as `plan` plans it.
    pub(super) fn changing_tool<A: DeserializeOwned + 'static>(
        self: &Arc<Self>,
        spec: ToolSpec,
        plan: fn(&mut Change<'_>, A) -> Result<PlannedOutput>,
    ) -> Tool {
        self.tool_with_plan(spec, Arc::new(move |change, arguments| plan(change, typed(arguments)?)))
    }

    /// This part is the same for every type of arguments, so it is compiled once.
    fn tool_with_plan(self: &Arc<Self>, spec: ToolSpec, plan: Planner) -> Tool {
        let (workspaces, own_plan) = (self.clone(), plan.clone());
        let tool = Tool::built_in(spec.read_only(false).permission(WRITE), move |context, arguments| {
            let (files, plan) = (workspaces.files(&context), own_plan.clone());
            async move { files?.change(context, move |change| plan(change, arguments)).await }
        });
        let workspaces = self.clone();
        with_path_alias(tool).with_preview(move |context, arguments| {
            let (files, plan) = (workspaces.files(&context), plan.clone());
            async move { files?.preview(context, move |change| plan(change, arguments)).await }
        })
    }
}

impl Files {
    pub(in crate::builtin) fn new(workspace: Arc<Workspace>) -> Arc<Self> {
        Arc::new(Self { workspace, queue: Arc::default() })
    }

    /// The same state for `workspace`, which is this one or a view of it.
    pub(in crate::builtin) fn in_view(&self, workspace: Arc<Workspace>) -> Arc<Self> {
        Arc::new(Self { workspace, queue: self.queue.clone() })
    }

    /// Carries out what `plan` plans, unless that differs from what was approved.
    pub(in crate::builtin) async fn change(
        self: Arc<Self>,
        context: ToolContext,
        plan: impl FnOnce(&mut Change<'_>) -> Result<PlannedOutput> + Send + 'static,
    ) -> Result<Output> {
        let requester = Requester::on_this_thread();
        self.run_in_turn(context, move |workspace, context| {
            let mut change = Change::begin(workspace, context)?;
            let planned = plan(&mut change);
            context.check()?;
            if let Some(approved) = context.approved_fingerprint().get()
                && (planned.is_err() || *approved != change.fingerprint())
            {
                return Err(Preview::outdated());
            }
            planned?.carry_out(change, requester)
        })
        .await
    }

    /// Does what `write` would with these `arguments`, but only in the caller's scratch space.
    pub(crate) async fn write_in_scratch(self: Arc<Self>, context: ToolContext, arguments: Value) -> Result<Output> {
        self.change(context, move |change| {
            let planned = write::plan(change, typed(arguments)?)?;
            if !change.is_empty() && !change.is_in_scratch() {
                return Err(error!(Denied, "that path is not in the scratch space."));
            }
            Ok(planned)
        })
        .await
    }

    /// Describes what `plan` plans to an approver, and changes nothing.
    pub(in crate::builtin) async fn preview(
        self: Arc<Self>,
        context: ToolContext,
        plan: impl FnOnce(&mut Change<'_>) -> Result<PlannedOutput> + Send + 'static,
    ) -> Result<Preview> {
        self.run_in_turn(context, move |workspace, context| {
            let mut change = Change::begin(workspace, context)?;
            plan(&mut change)?;
            Ok(change.preview())
        })
        .await
    }

    /// Lets `work` read the history, for a host whose caller may read files.
    pub(crate) async fn read_history<T: Send + 'static>(
        self: Arc<Self>,
        context: ToolContext,
        work: impl FnOnce(&Workspace, &ToolContext) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if !context.caller().may(Some(READ)) {
            return Err(error!(Denied, "this caller lacks the permission `{READ}`. Ask the user for it."));
        }
        self.run_in_turn(context, work).await
    }

    /// Waits in the queue, unless the call is cancelled first, and then runs `work` on a blocking thread.
    pub(super) async fn run_in_turn<T: Send + 'static>(
        self: Arc<Self>,
        context: ToolContext,
        work: impl FnOnce(&Workspace, &ToolContext) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let acquired = async { Ok(self.queue.get().clone().lock_owned().await) };
        let cancelled = async { Err(context.cancelled().await) };
        let turn = or(acquired, cancelled).await?;
        runtime::blocking(move || {
            // The thread holds the turn, so that it lasts as long as the work even if this future is dropped.
            let _turn = turn;
            work(&self.workspace, &context)
        })
        .await
    }
}

impl PlannedOutput {
    /// Commits `change`, unless this is a dry run, and adds to the output what became of it.
    fn carry_out(self, change: Change<'_>, requester: Requester) -> Result<Output> {
        let Self { mut output, dry_run } = self;
        let is_in_scratch = change.is_in_scratch();
        let id = if dry_run { None } else { change.commit(requester)? };
        let remark = match &id {
            Some(id) => format!("change_id: {id}"),
            None if dry_run => "Dry run: nothing was changed.".into(),
            None if is_in_scratch => "Done. This is scratch space, which `undo` does not cover.".into(),
            None => "Nothing needed to change.".into(),
        };
        output.text = output.text.map(|text| format!("{}\n[{remark}]", text.trim_end_matches('\n')));
        if id.is_none() {
            let note = match output.value["note"].as_str() {
                Some(earlier) => format!("{earlier} {remark}"),
                None => remark,
            };
            output.value["note"] = note.into();
        }
        output.value["change_id"] = id.into();
        Ok(output)
    }
}
