//! `search`: finds the lines that match a pattern, in one file or in all below a folder.

mod folder;
mod render;
mod scan;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::glob::Glob;
use super::listing::{ResultPage, empty_text, filter, include_ignored_schema, offset_schema, resolve_start};
use crate::builtin::{Workspaces, default, object};
use crate::outcome::{Output, Result};
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Kind, ResolvedPath, Workspace, failure};
use folder::FolderSearch;
use render::add_matches;
use scan::{MatchLimits, Scanner, build_matcher};

/// No match takes fewer bytes than this in a result.
const MIN_MATCH_BYTES: usize = 32;

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let properties = json!({
        "pattern": {"type": "string", "description": "A regular expression (ripgrep's syntax), matched within a line."},
        "path": {"type": "string", "description": "A file or folder."},
        "glob": {"type": "string", "description": "Only these files, such as *.{ts,tsx}. A leading ! excludes them."},
        "literal": {"type": "boolean", "description": "The pattern is plain text."},
        "ignore_case": {"type": "boolean"},
        "context": {"type": "integer", "minimum": 0, "maximum": 1000, "description": "Lines to show around each match."},
        "include_ignored": include_ignored_schema(),
        "offset": offset_schema(),
        "limit": {"type": "integer", "minimum": 1, "description": "Default 100."},
    });
    let description = "Search the text of files. Gives path:line:text, in path order.";
    workspaces.reading_tool(ToolSpec::new("search", description, object(&["pattern"], properties)), run)
}

#[derive(Deserialize)]
struct Arguments {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    context: usize,
    #[serde(default)]
    include_ignored: bool,
    #[serde(default)]
    offset: usize,
    #[serde(default = "default::<100>")]
    limit: usize,
}

fn run(workspace: &Workspace, context: &ToolContext, arguments: Arguments) -> Result<Output> {
    let Arguments { offset, limit, context: context_lines, .. } = arguments;
    let matcher = build_matcher(&arguments.pattern, arguments.literal, arguments.ignore_case)?;
    let start = resolve_start(workspace, arguments.path.as_deref())?;
    let budget = workspace.limits.content_bytes();
    // The search stops one match past the most that the page can hold, which tells whether there is more.
    let page_capacity = limit.min(budget / MIN_MATCH_BYTES + 1);
    let max_count = offset.saturating_add(page_capacity + 1);
    let mut scanner = Scanner::new(matcher.clone(), context_lines, context);
    let mut scan_file = |target: &ResolvedPath, skip: usize, max_count: usize| {
        let (file, _) = workspace.open_file(target)?;
        let limits = MatchLimits { skip, max_count, text_bytes: budget };
        scanner.scan(file, limits).map_err(|error| failure(&error, &target.shown))
    };

    let mut page = ResultPage::new(limit, budget);
    let mut skipped_notes = Vec::new();
    if start.kind == Some(Kind::Dir) {
        let glob_text = arguments.glob.as_deref().unwrap_or_default();
        let glob = if glob_text.is_empty() { None } else { Some(Glob::new(glob_text, &start.path)?) };
        let walk = workspace.walk(&start, filter(arguments.include_ignored), usize::MAX)?;
        // For a later page, the threads only count. The page's few files are then searched again for their text.
        let is_first_page = offset == 0;
        let limits = MatchLimits { skip: 0, max_count, text_bytes: if is_first_page { budget } else { 0 } };
        let search = FolderSearch::new(workspace, context, walk, glob, limits);
        let files = search.run(&matcher, context_lines)?;
        if files.is_empty() {
            skipped_notes = search.reasons_for_no_match(&start, glob_text);
        }
        skipped_notes.extend(search.notes(files.is_empty()));

        let mut earlier_matches = 0;
        for (path, mut matches) in files {
            let skip = offset.saturating_sub(earlier_matches);
            let still_wanted = max_count.saturating_sub(earlier_matches).max(1);
            earlier_matches += matches.count;
            if matches.count <= skip {
                continue;
            }
            let file = ResolvedPath { shown: workspace.show(&path), path, kind: Some(Kind::File) };
            if !is_first_page {
                matches = scan_file(&file, skip, still_wanted)?;
            }
            if !add_matches(&mut page, &file.shown, &matches, skip, context_lines) {
                break;
            }
        }
    } else {
        let matches = scan_file(&start, offset, max_count)?;
        add_matches(&mut page, &start.shown, &matches, offset, context_lines);
        if matches.is_binary {
            skipped_notes.push(format!("{} is a binary file, so it was not searched.", start.shown));
        }
    }

    let notes = page.next_page_note(offset).into_iter().chain(skipped_notes);
    let text = if page.items.is_empty() { empty_text("matches", offset) } else { page.text };
    Ok(Output::new(json!({"matches": page.items, "has_more": page.has_more})).with_text(text).with_notes(notes))
}
