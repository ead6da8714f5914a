//! The toolset `files`, with a file for each tool.
//!
//! A tool that only reads is a plain function that runs on a blocking thread. A tool that changes files only plans a
//! [`Change`]. Previewing it, committing it, `dry_run` and `change_id` are the same for all of those, and are here.

mod delete;
mod edit;
mod find;
mod glob;
mod listing;
mod mkdir;
mod r#move;
pub(crate) mod patch;
pub(super) mod read;
mod search;
mod tree;
mod undo;
pub(super) mod write;

use std::sync::Arc;

use futures_lite::future::or;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Workspaces, typed};
use crate::os::PerProcess;
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::runtime;
use crate::text::{cut_middle, with_endings};
use crate::tool::{Preview, Tool, ToolContext, ToolSpec};
use crate::workspace::{Change, Follow, LoadedFile, Requester, ResolvedPath, Workspace, hash};

pub(crate) use undo::undo;

/// The permissions that a caller needs for these tools.
pub(super) const READ: &str = "files.read";
pub(super) const WRITE: &str = "files.write";

/// How a PDF starts. One may well have no zero byte, but it is no text even then.
const PDF_SIGNATURE: &[u8] = b"%PDF-";

pub(crate) const NAMES: [&str; 11] =
    ["read", "write", "edit", "patch", "search", "find", "tree", "mkdir", "move", "delete", "undo"];

pub(crate) fn tools(workspaces: &Arc<Workspaces>) -> Vec<Tool> {
    let tools = [
        read::tool,
        write::tool,
        edit::tool,
        patch::tool,
        search::tool,
        find::tool,
        tree::tool,
        mkdir::tool,
        r#move::tool,
        delete::tool,
        undo::tool,
    ];
    tools.map(|tool| tool(workspaces)).into()
}

/// What the file tools of one workspace share.
pub(crate) struct Files {
    pub(crate) workspace: Arc<Workspace>,
    /// Changes wait here in order of arrival, so that they do not each take up a thread to poll the workspace's locks.
    queue: Arc<PerProcess<Arc<tokio::sync::Mutex<()>>>>,
}

type Planner = Arc<dyn Fn(&mut Change<'_>, Value) -> Result<PlannedOutput> + Send + Sync>;

/// What a tool that changes files reports, if its plan is then carried out.
pub(super) struct PlannedOutput {
    output: Output,
    dry_run: bool,
}

impl From<Output> for PlannedOutput {
    fn from(output: Output) -> Self {
        Self { output, dry_run: false }
    }
}

impl Workspaces {
    fn reading_tool<A: DeserializeOwned + 'static>(
        self: &Arc<Self>,
        spec: ToolSpec,
        run: fn(&Workspace, &ToolContext, A) -> Result<Output>,
    ) -> Tool {
        let workspaces = self.clone();
        let tool = Tool::built_in(spec.read_only(true).permission(READ), move |context, arguments| {
            let files = workspaces.files(&context);
            let own_context = context.clone();
            context.run_blocking(move || run(&files?.workspace, &own_context, typed(arguments)?))
        });
        // There is nothing to preview, but an approver is not asked about a path that would be refused anyway.
        let workspaces = self.clone();
        with_path_alias(tool).with_preview(move |context, arguments| {
            let files = workspaces.files(&context);
            let path = path_or_root(arguments["path"].as_str()).to_owned();
            runtime::blocking(move || {
                files?.workspace.resolve(&path, Access::Read, Follow::Target)?;
                Ok(Preview::default())
            })
        })
    }

    /// Makes a tool that changes files as `plan` plans it.
    fn changing_tool<A: DeserializeOwned + 'static>(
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
    pub(super) fn new(workspace: Arc<Workspace>) -> Arc<Self> {
        Arc::new(Self { workspace, queue: Arc::default() })
    }

    /// The same state for `workspace`, which is this one or a view of it.
    pub(super) fn in_view(&self, workspace: Arc<Workspace>) -> Arc<Self> {
        Arc::new(Self { workspace, queue: self.queue.clone() })
    }

    /// Carries out what `plan` plans, unless that differs from what was approved.
    pub(super) async fn change(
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
    pub(super) async fn preview(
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
    async fn run_in_turn<T: Send + 'static>(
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

/// Lets a tool that takes `path` also take `file_path`, which some models are used to.
fn with_path_alias(mut tool: Tool) -> Tool {
    if tool.spec.input_schema["properties"].get("path").is_some() {
        tool.aliases = &[("file_path", "path")];
    }
    tool
}

/// Returns an optional `path` argument. If it is absent or empty, it means the first root.
fn path_or_root(path: Option<&str>) -> &str {
    match path {
        None | Some("") => ".",
        Some(path) => path,
    }
}

fn base_hash_schema() -> Value {
    json!({"type": "string"})
}

/// Fails if the caller gave a `base_hash` and the file does not have it.
fn check_base_hash(base_hash: Option<&str>, file: Option<&LoadedFile>, target: &ResolvedPath) -> Result<()> {
    let Some(base_hash) = base_hash else { return Ok(()) };
    let Some(file) = file else {
        return Err(error!(
            Conflict,
            "{} no longer exists, so it cannot have that `base_hash`. Leave that out to create it anew.", target.shown
        ));
    };
    if base_hash != hash(&file.bytes) {
        return Err(error!(
            Conflict,
            "{} has changed since that `base_hash`. Read it again, and redo the change.", target.shown
        ));
    }
    Ok(())
}

/// Ends the text with the value's `hash`. Most models see only the text, and need the hash for `base_hash`.
fn with_hash_shown(mut output: Output) -> Output {
    let text = output.text.get_or_insert_default();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[hash: ", output.value["hash"].as_str().unwrap_or_default(), "]"]);
    output
}

/// Makes an output that shows `diff` under `heading`, in about `budget` bytes.
fn diff_output(mut value: Value, heading: &str, diff: &str, budget: usize, mut notes: Vec<String>) -> Output {
    let room = budget.saturating_sub(heading.len()).max(budget / 4);
    let (diff, omitted) = cut_middle(diff, room);
    if omitted > 0 {
        notes.push(format!("The diff is shown without {omitted} bytes of its middle."));
    }
    value["diff"] = (*diff).into();
    Output::new(value).with_text(format!("{heading}\n{}", with_endings(&diff, "\n"))).with_notes(notes)
}
