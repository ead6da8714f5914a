//! `delete`: removes a file, a symlink or a folder.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::PlannedOutput;
use crate::builtin::{Workspaces, object};
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::text::count;
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Change, Follow, Kind};

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let properties = json!({"path": {"type": "string"}, "recursive": {"type": "boolean"}});
    let spec = ToolSpec::new("delete", "Delete a file or folder. undo restores it.", object(&["path"], properties));
    workspaces.changing_tool(spec.destructive(true).idempotent(true), plan)
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    #[serde(default)]
    recursive: bool,
}

fn plan(change: &mut Change<'_>, arguments: Arguments) -> Result<PlannedOutput> {
    let target = change.workspace.existing(&arguments.path, Access::Write, Follow::Link)?;
    if target.kind == Some(Kind::Dir) && !arguments.recursive && !change.workspace.is_empty_folder(&target)? {
        return Err(error!(
            InvalidArguments,
            "{} is a folder that is not empty. Set `recursive` to delete it with all that it holds.", target.shown
        ));
    }
    let removed = change.remove(&target)?;
    let text = match removed - 1 {
        0 => format!("Deleted {}.", target.shown),
        inside => format!("Deleted {} and {} in it.", target.shown, count(inside, "path")),
    };
    Ok(Output::new(json!({"path": target.shown})).with_text(text).into())
}
