//! The toolset `files`, with a file for each tool.
//!
//! A tool that only reads is a plain function that runs on a blocking thread. A tool that changes files only plans
//! the change, and `changing` does the rest.

mod changing;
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

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Workspaces, typed};
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::runtime;
use crate::text::{cut_middle, with_endings};
use crate::tool::{Preview, Tool, ToolContext, ToolSpec};
use crate::workspace::{Follow, LoadedFile, ResolvedPath, Workspace, hash};

pub(crate) use changing::Files;
pub(super) use changing::PlannedOutput;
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
