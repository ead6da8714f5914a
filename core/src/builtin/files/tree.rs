//! `tree`: lists a folder to some depth.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::listing::{ResultPage, filter, include_ignored_schema, resolve_start, walk_notes};
use crate::builtin::{Workspaces, default, object};
use crate::outcome::{Output, Result};
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Filter, Kind, Workspace};

/// About how many bytes the keys and punctuation of an entry take in JSON.
const ENTRY_OVERHEAD: usize = 36;

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let properties = json!({
        "path": {"type": "string"},
        "depth": {"type": "integer", "minimum": 1},
        "include_ignored": include_ignored_schema(),
    });
    let description = "List a folder with sizes, by default 3 deep.";
    workspaces.reading_tool(ToolSpec::new("tree", description, object(&[], properties)), run)
}

#[derive(Deserialize)]
struct Arguments {
    path: Option<String>,
    #[serde(default = "default::<3>")]
    depth: usize,
    #[serde(default)]
    include_ignored: bool,
}

fn run(workspace: &Workspace, context: &ToolContext, arguments: Arguments) -> Result<Output> {
    let start = resolve_start(workspace, arguments.path.as_deref())?;
    // A framework may copy what it lists and then remove the folder, so its listing must not lack `.git`.
    let filter = if context.serves_backend() { Filter::AllowedWithGit } else { filter(arguments.include_ignored) };
    let mut walk = workspace.walk(&start, filter, arguments.depth)?;
    let mut page = ResultPage::new(usize::MAX, context.content_bytes(&workspace.limits));
    for entry in &mut walk {
        context.check()?;
        let size = if entry.kind == Kind::File { entry.size() } else { None };
        let (kind, suffix) = match entry.kind {
            Kind::File => ("file", size.map(|size| format!(" ({size})")).unwrap_or_default()),
            Kind::Dir => ("dir", "/".into()),
            Kind::Symlink => ("symlink", " (symlink)".into()),
            Kind::Special => ("other", " (special)".into()),
        };
        let path = workspace.show(&entry.path);
        let name = entry.name();
        let line = format!("{}{}{suffix}", "  ".repeat(entry.depth - 1), name.display());
        let overhead = ENTRY_OVERHEAD + path.len().saturating_sub(name.len());
        if !page.push(json!({"path": path, "type": kind, "size": size}), &line, overhead) {
            break;
        }
    }
    walk.finish()?;

    let mut notes = Vec::new();
    if page.has_more {
        let listed = page.items.len();
        notes.push(format!("Cut after {listed} entries. Use a smaller depth, a subfolder as path, or `find`."));
    }
    notes.extend(walk_notes(&walk, page.items.is_empty()));
    let text = if page.items.is_empty() { format!("{} has nothing to list.", start.shown) } else { page.text };
    Ok(Output::new(json!({"entries": page.items, "has_more": page.has_more})).with_text(text).with_notes(notes))
}
