//! `tree`: lists a folder to some depth.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::Files;
use super::listing::{Page, filter, include_ignored_schema, start, walk_notes};
use crate::builtin::{default, object};
use crate::outcome::{Output, Result};
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Kind, Workspace};

pub(super) fn tool(files: &Arc<Files>) -> Tool {
    let properties = json!({
        "path": {"type": "string"},
        "depth": {"type": "integer", "minimum": 1, "description": "1 lists only the folder's own entries. Default 3."},
        "include_ignored": include_ignored_schema(),
    });
    files.reading(
        ToolSpec::new("tree", "List a folder's files and subfolders, with sizes in bytes.", object(&[], properties)),
        run,
    )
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
    let start = start(workspace, arguments.path.as_deref())?;
    let mut walk = workspace.walk(&start, filter(arguments.include_ignored), arguments.depth)?;
    let mut page = Page::new(usize::MAX, workspace.limits.content_bytes());
    for entry in walk.by_ref() {
        context.check()?;
        let size = (entry.kind == Kind::File).then(|| entry.size()).flatten();
        let (kind, suffix) = match entry.kind {
            Kind::File => ("file", size.map(|size| format!(" ({size})")).unwrap_or_default()),
            Kind::Dir => ("dir", "/".into()),
            Kind::Symlink => ("symlink", " (symlink)".into()),
            Kind::Special => ("other", " (special)".into()),
        };
        let (path, name) = (workspace.show(&entry.path), entry.path.file_name().unwrap_or_default());
        let line = format!("{}{}{suffix}", "  ".repeat(entry.depth - 1), name.display());
        let overhead = 36 + path.len().saturating_sub(name.len());
        if !page.push(json!({"path": path, "type": kind, "size": size}), &line, overhead) {
            break;
        }
    }
    walk.finish()?;
    let cut = page.has_more.then(|| {
        format!("Cut after {} entries. Use a smaller depth, a subfolder as path, or `find`.", page.items.len())
    });
    let notes = cut.into_iter().chain(walk_notes(&walk, page.items.is_empty()));
    let text = if page.items.is_empty() { format!("{} has nothing to list.", start.shown) } else { page.text };
    Ok(Output::new(json!({"entries": page.items, "has_more": page.has_more})).with_text(text).with_notes(notes))
}
