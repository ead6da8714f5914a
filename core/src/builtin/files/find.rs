//! `find`: lists the paths that match a glob.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::Files;
use super::glob::Glob;
use super::listing::{
    Page, Skipped, filter, git_note, include_ignored_schema, may_lead_to_folder, nothing, offset_schema, start,
    walk_notes,
};
use crate::builtin::{default, object};
use crate::outcome::{Output, Result};
use crate::text::count;
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Kind, Workspace};

pub(super) fn tool(files: &Arc<Files>) -> Tool {
    let properties = json!({
        "pattern": {"type": "string", "minLength": 1, "description": "A glob: *.rs matches at any depth, src/**/*.{ts,tsx} starts at `path`."},
        "path": {"type": "string", "description": "The folder to look in."},
        "type": {"type": "string", "enum": ["file", "dir"]},
        "include_ignored": include_ignored_schema(),
        "offset": offset_schema(),
        "limit": {"type": "integer", "minimum": 1, "description": "Default 200."},
    });
    files.reading(
        ToolSpec::new("find", "Find files and folders by name, in path order.", object(&["pattern"], properties)),
        run,
    )
}

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    r#type: Option<String>,
    #[serde(default)]
    include_ignored: bool,
    #[serde(default)]
    offset: usize,
    #[serde(default = "default::<200>")]
    limit: usize,
}

fn run(workspace: &Workspace, context: &ToolContext, arguments: Arguments) -> Result<Output> {
    let start = start(workspace, arguments.path.as_deref())?;
    let glob = Glob::new(&arguments.pattern, &start.path)?;
    let mut walk = workspace.walk(&start, filter(arguments.include_ignored), usize::MAX)?;
    let (mut page, mut found) = (Page::new(arguments.limit, workspace.limits.content_bytes()), 0);
    let (mut links, mut of_other_type) = (Vec::new(), 0);
    for entry in walk.by_ref() {
        context.check()?;
        let is_dir = entry.kind == Kind::Dir;
        if found == 0 && entry.kind == Kind::Symlink {
            links.push(entry.path.clone());
        }
        if !glob.matches(&entry.path, is_dir) {
            continue;
        }
        if arguments.r#type.as_ref().is_some_and(|wanted| (wanted == "dir") != is_dir) {
            of_other_type += 1;
            continue;
        }
        found += 1;
        let shown = workspace.show(&entry.path);
        if found > arguments.offset && !page.push(shown.as_str().into(), &(shown + if is_dir { "/" } else { "" }), 3) {
            break;
        }
    }
    walk.finish()?;

    let mut notes: Vec<_> = page.next_page_note(arguments.offset).into_iter().collect();
    if found == 0 {
        notes.extend(match of_other_type {
            0 => glob.advice(&start.shown),
            others => Some(format!("`type` ruled out {}.", count(others, "path"))),
        });
        notes.extend(git_note(&walk, &arguments.pattern));
        let mut folders = Skipped::default();
        for link in links {
            context.check()?;
            if may_lead_to_folder(workspace, &link) {
                folders.add(link);
            }
        }
        notes.extend(folders.link_note(workspace));
    }
    notes.extend(walk_notes(&walk, found == 0));
    let text = if page.items.is_empty() { nothing("paths match", arguments.offset) } else { page.text };
    Ok(Output::new(json!({"paths": page.items, "has_more": page.has_more})).with_text(text).with_notes(notes))
}
