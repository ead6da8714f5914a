//! `move`: renames a file, a symlink or a folder.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::PlannedOutput;
use crate::builtin::{Workspaces, object};
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Change, Follow, Kind};

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let properties = json!({
        "source": {"type": "string"},
        "destination": {"type": "string"},
        "overwrite": {"type": "boolean"},
    });
    let spec = ToolSpec::new(
        "move",
        "Move or rename. destination includes the new name.",
        object(&["source", "destination"], properties),
    );
    workspaces.changing_tool(spec.destructive(true).idempotent(false), plan)
}

#[derive(Deserialize)]
struct Arguments {
    source: String,
    destination: String,
    #[serde(default)]
    overwrite: bool,
}

fn plan(change: &mut Change<'_>, arguments: Arguments) -> Result<PlannedOutput> {
    let workspace = change.workspace;
    let from = workspace.existing(&arguments.source, Access::Write, Follow::Link)?;
    let to = workspace.resolve(&arguments.destination, Access::Write, Follow::Link)?;
    let to = workspace.respelt(&from, to, &arguments.destination);
    let is_dir = from.kind == Some(Kind::Dir);
    let example = format!("{}/{}", to.shown, from.path.file_name().unwrap_or_default().display());
    match to.kind {
        // `rename` refuses a move into itself, with a better reason than any below.
        _ if to.path.starts_with(&from.path) => {}
        None if arguments.destination.trim_end_matches('.').ends_with(std::path::is_separator) && !is_dir => {
            return Err(error!(InvalidArguments, "`destination` must include the new name, as in {example}."));
        }
        // A file may be renamed to a look-alike of its own name, since that is how the name is repaired.
        None => workspace.check_new_name(&to, |look_alike| look_alike.path != from.path)?,
        // Whoever is used to `mv` means "into this folder", and must not lose the folder's content for it. So only an
        // empty folder is ever replaced, and only by another folder.
        Some(Kind::Dir) if !(is_dir && arguments.overwrite && workspace.is_empty_folder(&to)?) => {
            return Err(error!(
                Conflict,
                "{} is an existing folder. To move into it, give the whole new path, as in {example}.", to.shown
            ));
        }
        Some(_) if !arguments.overwrite => {
            return Err(error!(Conflict, "{} already exists. Set `overwrite` to replace it.", to.shown));
        }
        Some(_) => {
            change.remove(&to)?;
        }
    }
    change.rename(&from, &to)?;
    let text = format!("Moved {} to {}.", from.shown, to.shown);
    Ok(Output::new(json!({"source": from.shown, "destination": to.shown})).with_text(text).into())
}
