//! `search`: finds the lines that match a pattern, in one file or in all below a folder.

mod folder;
mod multiline;
mod render;
mod scan;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::glob::Glob;
use super::listing::{
    PATH_OVERHEAD, ResultPage, empty_text, filter, include_ignored_schema, offset_schema, resolve_start,
};
use crate::builtin::{Workspaces, default, object};
use crate::outcome::{Output, Result, error};
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Kind, ResolvedPath, Workspace, failure};
use folder::{FolderSearch, Goal};
use multiline::MAX_TEXT_BYTES;
use render::{add_count, add_matches, add_path};
use scan::{FileMatches, MatchLimits, Pattern, Scanner};

/// No match takes fewer bytes than this in a result.
const MIN_MATCH_BYTES: usize = 32;

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let properties = json!({
        "pattern": {"type": "string"},
        "path": {"type": "string"},
        "glob": {"type": "string"},
        "literal": {"type": "boolean"},
        "ignore_case": {"type": "boolean"},
        "multiline": {"type": "boolean"},
        "output": {"type": "string", "enum": ["lines", "files", "count"]},
        "context": {"type": "integer", "minimum": 0, "maximum": 1000},
        "include_ignored": include_ignored_schema(),
        "offset": offset_schema(),
        "limit": {"type": "integer", "minimum": 1},
    });
    let description =
        "Search files by ripgrep regex. glob is like *.{ts,tsx} or !*.md. context counts lines. offset skips results.";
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
    multiline: bool,
    #[serde(default)]
    output: Mode,
    #[serde(default)]
    context: usize,
    #[serde(default)]
    include_ignored: bool,
    #[serde(default)]
    offset: usize,
    #[serde(default = "default::<100>")]
    limit: usize,
}

/// What a result is.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Lines,
    Files,
    Count,
}

/// One call, and the page of results that it fills.
struct Search<'a> {
    workspace: &'a Workspace,
    context: &'a ToolContext,
    arguments: &'a Arguments,
    pattern: Pattern,
    start: ResolvedPath,
    page: ResultPage,
    /// What was not looked at.
    notes: Vec<String>,
}

fn run(workspace: &Workspace, context: &ToolContext, arguments: Arguments) -> Result<Output> {
    let Arguments { offset, limit, output: mode, .. } = arguments;
    let pattern = Pattern::new(&arguments)?;
    let start = resolve_start(workspace, arguments.path.as_deref())?;
    let page = ResultPage::new(limit, context.content_bytes(&workspace.limits));
    let mut search = Search { workspace, context, arguments: &arguments, pattern, start, page, notes: Vec::new() };
    let key = match mode {
        Mode::Lines => "matches",
        Mode::Files => "paths",
        Mode::Count => "counts",
    };
    if mode == Mode::Lines {
        search.list_matches()?;
    } else {
        search.list_files()?;
    }

    let Search { page, notes, .. } = search;
    let notes = page.next_page_note(offset).into_iter().chain(notes);
    let text = if page.items.is_empty() { empty_text("matches", offset) } else { page.text };
    Ok(Output::new(json!({key: page.items, "has_more": page.has_more})).with_text(text).with_notes(notes))
}

impl Search<'_> {
    fn list_matches(&mut self) -> Result<()> {
        let Arguments { offset, limit, context: context_lines, .. } = *self.arguments;
        let budget = self.context.content_bytes(&self.workspace.limits);
        // The search stops one match past the most that the page can hold, which tells whether there is more.
        let page_capacity = limit.min(budget / MIN_MATCH_BYTES + 1);
        let max_count = offset.saturating_add(page_capacity + 1);
        let mut scanner = Scanner::new(self.pattern.clone(), context_lines, self.context);
        if self.start.kind != Some(Kind::Dir) {
            let matches = self.scan_start(&mut scanner, MatchLimits { skip: offset, max_count, text_bytes: budget })?;
            add_matches(&mut self.page, &self.start.shown, &matches, offset, context_lines);
            return Ok(());
        }

        // For a later page, the threads only count. The page's few files are then searched again for their text.
        let is_first_page = offset == 0;
        let limits = MatchLimits { skip: 0, max_count, text_bytes: if is_first_page { budget } else { 0 } };
        let mut earlier_matches = 0;
        for (path, mut matches) in self.scan_folder(limits, Goal::Matches(max_count), context_lines)? {
            let skip = offset.saturating_sub(earlier_matches);
            let still_wanted = max_count.saturating_sub(earlier_matches).max(1);
            earlier_matches += matches.count;
            if matches.count <= skip {
                continue;
            }
            let file = ResolvedPath { shown: self.workspace.show(&path), path, kind: Some(Kind::File) };
            if !is_first_page {
                let limits = MatchLimits { skip, max_count: still_wanted, text_bytes: budget };
                matches = self.scan_file(&mut scanner, &file, limits)?;
            }
            if !add_matches(&mut self.page, &file.shown, &matches, skip, context_lines) {
                break;
            }
        }
        Ok(())
    }

    /// Lists the files that match, with or without their counts.
    fn list_files(&mut self) -> Result<()> {
        let Arguments { offset, limit, output: mode, .. } = *self.arguments;
        let max_count = if mode == Mode::Count { usize::MAX } else { 1 };
        let limits = MatchLimits { skip: 0, max_count, text_bytes: 0 };
        let files = if self.start.kind == Some(Kind::Dir) {
            // The search stops one file past the most that the page can hold, which tells whether there is more.
            let page_capacity = limit.min(self.context.content_bytes(&self.workspace.limits) / PATH_OVERHEAD);
            self.scan_folder(limits, Goal::Files(offset.saturating_add(page_capacity + 1)), 0)?
        } else {
            let mut scanner = Scanner::new(self.pattern.clone(), 0, self.context);
            vec![(self.start.path.clone(), self.scan_start(&mut scanner, limits)?)]
        };
        for (path, matches) in files.iter().filter(|(_, matches)| matches.count > 0).skip(offset) {
            let shown = self.workspace.show(path);
            let has_fitted = match mode {
                Mode::Count => add_count(&mut self.page, &shown, matches.count),
                _ => add_path(&mut self.page, &shown),
            };
            if !has_fitted {
                break;
            }
        }
        if self.arguments.context > 0 {
            self.notes.push("`context` is shown only with `output` lines.".into());
        }
        Ok(())
    }

    /// Returns the files below the start that match, and notes what was not looked at.
    fn scan_folder(
        &mut self,
        limits: MatchLimits,
        goal: Goal,
        context_lines: usize,
    ) -> Result<Vec<(PathBuf, FileMatches)>> {
        let glob_text = self.arguments.glob.as_deref().unwrap_or_default();
        let glob = if glob_text.is_empty() { None } else { Some(Glob::new(glob_text, &self.start.path)?) };
        let walk = self.workspace.walk(&self.start, filter(self.arguments.include_ignored), usize::MAX)?;
        let search = FolderSearch::new(self.workspace, self.context, walk, glob, limits, goal);
        let files = search.run(&self.pattern, context_lines)?;
        if files.is_empty() {
            self.notes.extend(search.reasons_for_no_match(&self.start, glob_text));
        }
        self.notes.extend(search.notes(files.is_empty()));
        Ok(files)
    }

    /// Searches the one file that the call names.
    fn scan_start(&mut self, scanner: &mut Scanner<'_>, limits: MatchLimits) -> Result<FileMatches> {
        let matches = self.scan_file(scanner, &self.start, limits)?;
        let shown = &self.start.shown;
        if matches.is_too_large {
            return Err(error!(
                TooLarge,
                "{shown} is past the {MAX_TEXT_BYTES} bytes that `multiline` takes. \
                 Search for one line of the text, with `context`."
            ));
        }
        if matches.is_binary {
            self.notes.push(format!("{shown} is a binary file, so it was not searched."));
        }
        Ok(matches)
    }

    fn scan_file(&self, scanner: &mut Scanner<'_>, target: &ResolvedPath, limits: MatchLimits) -> Result<FileMatches> {
        let (file, _) = self.workspace.open_file(target)?;
        scanner.scan(file, limits).map_err(|error| failure(&error, &target.shown))
    }
}
