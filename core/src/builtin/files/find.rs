//! `find`: lists the paths that match a glob.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::glob::Glob;
use super::listing::{
    PATH_OVERHEAD, ResultPage, Skipped, empty_text, filter, git_note, include_ignored_schema, may_lead_to_folder,
    offset_schema, resolve_start, walk_notes,
};
use crate::builtin::{Workspaces, default, object};
use crate::outcome::{Output, Result};
use crate::text::count;
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Kind, Workspace};

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let properties = json!({
        "pattern": {"type": "string", "minLength": 1},
        "path": {"type": "string"},
        "type": {"type": "string", "enum": ["file", "dir"]},
        "include_ignored": include_ignored_schema(),
        "offset": offset_schema(),
        "limit": {"type": "integer", "minimum": 1},
    });
    let spec = ToolSpec::new(
        "find",
        "Find paths by glob: *.rs at any depth, src/*.rs from path.",
        object(&["pattern"], properties),
    );
    workspaces.reading_tool(spec, run)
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
    let start = resolve_start(workspace, arguments.path.as_deref())?;
    let glob = Glob::new(&arguments.pattern, &start.path)?;
    let mut walk = workspace.walk(&start, filter(arguments.include_ignored), usize::MAX)?;
    let mut page = ResultPage::new(arguments.limit, context.content_bytes(&workspace.limits));
    let mut found = 0;
    // These two explain an empty result.
    let mut links = Vec::new();
    let mut of_other_type = 0;
    while let Some(entry) = walk.next_wanted(|file| glob.matches(file, false)) {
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
        if found <= arguments.offset {
            continue;
        }
        let shown = workspace.show(&entry.path);
        let line = if is_dir { format!("{shown}/") } else { shown.clone() };
        if !page.push(shown.into(), &line, PATH_OVERHEAD) {
            break;
        }
    }
    walk.finish()?;

    let mut notes = Vec::from_iter(page.next_page_note(arguments.offset));
    if found == 0 {
        if of_other_type > 0 {
            notes.push(format!("`type` ruled out {}.", count(of_other_type, "path")));
        } else {
            notes.extend(glob.advice(&start.shown));
        }
        notes.extend(git_note(&walk, &arguments.pattern));
        let mut folder_links = Skipped::default();
        for link in links {
            context.check()?;
            if may_lead_to_folder(workspace, &link) {
                folder_links.add(link);
            }
        }
        notes.extend(folder_links.link_note(workspace));
    }
    notes.extend(walk_notes(&walk, found == 0));
    let text = if page.items.is_empty() { empty_text("paths match", arguments.offset) } else { page.text };
    Ok(Output::new(json!({"paths": page.items, "has_more": page.has_more})).with_text(text).with_notes(notes))
}
