//! `mkdir`: makes a folder and its parents.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::PlannedOutput;
use crate::builtin::{Workspaces, object};
use crate::outcome::{Output, Result};
use crate::policy::Access;
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Change, Follow, Kind};

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let schema = object(&["path"], json!({"path": {"type": "string"}}));
    let spec = ToolSpec::new("mkdir", "Make a folder and its parents.", schema);
    workspaces.changing_tool(spec.destructive(false).idempotent(true), plan)
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
}

fn plan(change: &mut Change<'_>, arguments: Arguments) -> Result<PlannedOutput> {
    let target = change.workspace.resolve(&arguments.path, Access::Write, Follow::Target)?;
    let created = target.kind != Some(Kind::Dir);
    if created {
        change.workspace.check_new_name(&target, |_| true)?;
        change.make_dir(&target)?;
    }
    let text = if created { format!("Created {}.", target.shown) } else { format!("{} exists already.", target.shown) };
    Ok(Output::new(json!({"path": target.shown, "created": created})).with_text(text).into())
}
