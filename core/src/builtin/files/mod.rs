//! The toolset `files`.

mod delete;
mod edit;
mod find;
mod glob;
mod listing;
mod mkdir;
mod r#move;
pub(super) mod patch;
pub(super) mod read;
mod scan;
mod search;
mod tree;
mod undo;
pub(super) mod write;

use std::sync::Arc;

use futures_lite::future::or;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::typed;
use crate::os::PerProcess;
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::runtime;
use crate::text::{cut_middle, with_endings};
use crate::tool::{Preview, Tool, ToolContext, ToolSpec};
use crate::workspace::{Change, Follow, Loaded, Place, Requester, Workspace, hash};

pub(crate) use undo::undo;

pub(super) const READ: &str = "files.read";
pub(super) const WRITE: &str = "files.write";

pub(crate) const NAMES: [&str; 11] =
    ["read", "write", "edit", "patch", "search", "find", "tree", "mkdir", "move", "delete", "undo"];

pub(crate) fn tools(files: &Arc<Files>) -> Vec<Tool> {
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
    tools.map(|tool| tool(files)).into()
}

pub(crate) struct Files {
    pub(crate) workspace: Arc<Workspace>,
    /// This kit's changes queue here in order of arrival, and not on threads that poll the workspace's lock.
    turn: PerProcess<Arc<tokio::sync::Mutex<()>>>,
}

/// What a tool that changes files reports, if its plan is then carried out.
pub(super) struct Planned {
    output: Output,
    dry_run: bool,
}

impl From<Output> for Planned {
    fn from(output: Output) -> Self {
        Self { output, dry_run: false }
    }
}

impl Files {
    pub(crate) fn new(workspace: Arc<Workspace>) -> Arc<Self> {
        Arc::new(Self { workspace, turn: PerProcess::new() })
    }

    fn reading<A: DeserializeOwned + 'static>(
        &self,
        spec: ToolSpec,
        run: fn(&Workspace, &ToolContext, A) -> Result<Output>,
    ) -> Tool {
        let [workspace, previewed] = [(); 2].map(|()| self.workspace.clone());
        let tool = Tool::built_in(spec.read_only(true).permission(READ), move |context, arguments| {
            let workspace = workspace.clone();
            let own_context = context.clone();
            let work = move || run(&workspace, &own_context, typed(arguments)?);
            runtime::blocking(context.with_environment(work))
        });
        with_path_alias(tool).with_preview(move |_, arguments| {
            let workspace = previewed.clone();
            let path = arguments["path"].as_str().filter(|path| !path.is_empty()).unwrap_or(".").to_owned();
            runtime::blocking(move || {
                workspace.resolve(&path, Access::Read, Follow::Target).map(|_| Preview::default())
            })
        })
    }

    /// `plan` only plans. Previewing, committing, `dry_run` and `change_id` are the same for all such tools.
    fn changing<A: DeserializeOwned + 'static>(
        self: &Arc<Self>,
        spec: ToolSpec,
        plan: fn(&mut Change<'_>, A) -> Result<Planned>,
    ) -> Tool {
        let (files, previewed) = (self.clone(), self.clone());
        let tool = Tool::built_in(spec.read_only(false).permission(WRITE), move |context, arguments| {
            files.clone().change(context, move |change| plan(change, typed(arguments)?))
        });
        with_path_alias(tool).with_preview(move |context, arguments| {
            previewed.clone().preview(context, move |change| plan(change, typed(arguments)?))
        })
    }

    /// Carries out what `plan` plans, unless that is no longer what was approved.
    pub(super) async fn change(
        self: Arc<Self>,
        context: ToolContext,
        plan: impl FnOnce(&mut Change<'_>) -> Result<Planned> + Send + 'static,
    ) -> Result<Output> {
        let requester = Requester::on_this_thread();
        self.in_turn(context, move |workspace, context| {
            let mut change = Change::begin(workspace, context)?;
            let planned = plan(&mut change);
            context.check()?;
            if context.approved().get().is_some_and(|approved| planned.is_err() || *approved != change.fingerprint()) {
                return Err(Preview::outdated());
            }
            planned?.carry_out(change, requester)
        })
        .await
    }

    pub(super) async fn preview(
        self: Arc<Self>,
        context: ToolContext,
        plan: impl FnOnce(&mut Change<'_>) -> Result<Planned> + Send + 'static,
    ) -> Result<Preview> {
        self.in_turn(context, move |workspace, context| {
            let mut change = Change::begin(workspace, context)?;
            plan(&mut change).map(|_| change.preview())
        })
        .await
    }

    async fn in_turn<T: Send + 'static>(
        self: Arc<Self>,
        context: ToolContext,
        work: impl FnOnce(&Workspace, &ToolContext) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = async { Ok(self.turn.get().clone().lock_owned().await) };
        let turn = or(turn, async { Err(context.cancelled().await) }).await?;
        runtime::blocking(move || {
            let _turn = turn;
            work(&self.workspace, &context)
        })
        .await
    }
}

impl Planned {
    fn carry_out(self, change: Change<'_>, requester: Requester) -> Result<Output> {
        let Self { mut output, dry_run } = self;
        let id = if dry_run { None } else { change.commit(requester)? };
        let remark = match &id {
            Some(id) => format!("change_id: {id}"),
            None if dry_run => "Dry run: nothing was changed.".into(),
            None => "Nothing needed to change.".into(),
        };
        output.text = output.text.map(|text| format!("{}\n[{remark}]", text.trim_end_matches('\n')));
        if id.is_none() {
            let earlier = output.value.get("note").and_then(Value::as_str).map(|note| format!("{note} "));
            output.value["note"] = (earlier.unwrap_or_default() + &remark).into();
        }
        output.value["change_id"] = id.into();
        Ok(output)
    }
}

fn with_path_alias(mut tool: Tool) -> Tool {
    if tool.spec.input_schema["properties"].get("path").is_some() {
        tool.aliases = &[("file_path", "path")];
    }
    tool
}

fn base_hash_schema() -> Value {
    json!({"type": "string", "description": "The file's `hash` from an earlier result. The call is refused if the file has changed since."})
}

fn check_base_hash(base_hash: Option<&str>, file: Option<&Loaded>, place: &Place) -> Result<()> {
    match (base_hash, file) {
        (Some(_), None) => {
            Err(error!(Conflict, "{} no longer exists, so it cannot have that `base_hash`.", place.shown))
        }
        (Some(base), Some(file)) if base != hash(&file.bytes) => Err(error!(
            Conflict,
            "{} has changed since that `base_hash`. Read it again, and redo the change.", place.shown
        )),
        _ => Ok(()),
    }
}

/// A result that shows `diff` within `limit` bytes, under `heading`.
fn with_diff(mut value: Value, heading: &str, diff: &str, limit: usize, notes: Vec<String>) -> Output {
    let (diff, omitted) = cut_middle(diff, limit.saturating_sub(heading.len()).max(limit / 4));
    let cut = (omitted > 0).then(|| format!("The diff is shown without {omitted} bytes of its middle."));
    value["diff"] = (*diff).into();
    Output::new(value)
        .with_text(format!("{heading}\n{}", with_endings(&diff, "\n")))
        .with_notes(notes.into_iter().chain(cut))
}
