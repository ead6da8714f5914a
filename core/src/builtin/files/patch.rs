//! `patch`: changes several files at once, all or none.
//!
//! A patch has a part for each file. This file puts the parts in an order that works, `part` plans each of them, and
//! `paths` works out which files they mean.

mod operation;
mod part;
mod paths;

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::{PlannedOutput, diff_output};
use crate::builtin::{Workspaces, object};
use crate::outcome::{ErrorCode, Output, Result, error};
use crate::policy::Access;
use crate::text::patch::{self, Action, FilePatch};
use crate::text::{Document, clip, count};
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Change, Filter, Follow, Kind, ResolvedPath, Workspace};
pub(crate) use operation::take_operations;
use part::{FileResult, Source, plan_part, resolve_source};

const MAX_PATCH_BYTES: usize = 32 * 1024 * 1024;
/// About how many more bytes a file's entry takes in JSON than in the heading.
const ENTRY_OVERHEAD: usize = 25;

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let description = "Change several files: all or none. Takes a unified diff, or:\n\
        *** Begin Patch\n*** Update File: a.py\n@@ def enclosing():\n context\n-old\n+new\n*** Add File: b.txt\n+line\n*** Delete File: c.txt\n*** End Patch";
    let properties = json!({"patch": {"type": "string"}, "dry_run": {"type": "boolean"}});
    let spec = ToolSpec::new("patch", description, object(&["patch"], properties));
    workspaces.changing_tool(spec.destructive(true).idempotent(false), plan)
}

#[derive(Deserialize)]
struct Arguments {
    patch: String,
    /// The only file that it may change. No definition lists this.
    path: Option<String>,
    #[serde(default)]
    dry_run: bool,
}

fn plan(change: &mut Change<'_>, arguments: Arguments) -> Result<PlannedOutput> {
    let mut files = parse(change, &arguments.patch)?;
    match arguments.path {
        Some(path) => operation::keep_to(path, &arguments.patch, &mut files)?,
        None => paths::start_at_root(change.workspace, &mut files)?,
    }
    plan_files(change, &files, arguments.dry_run)
}

/// Parses a patch into its parts. Where the text has two readings, the parser looks at the file that it names.
pub(in crate::builtin) fn parse<'a>(change: &Change<'_>, patch: &'a str) -> Result<Vec<FilePatch<'a>>> {
    if patch.len() > MAX_PATCH_BYTES {
        return Err(error!(
            TooLarge,
            "the patch has {} bytes, past the limit of {MAX_PATCH_BYTES}. Split it.",
            patch.len()
        ));
    }
    // An error is dropped here, because applying the patch will meet it again and report it.
    patch::parse(patch, &mut |name| read_text(change.workspace, name).unwrap_or_default())
}

fn read_text(workspace: &Workspace, name: &str) -> Result<String> {
    let target = workspace.resolve(name, Access::Write, Follow::Target)?;
    let file = workspace.load(&target)?;
    Ok(Document::open(&file.bytes)?.text.into_owned())
}

/// Plans a patch for a tool that shows no diff, and so needs no note that one was cut.
pub(in crate::builtin) fn plan_without_diff(
    change: &mut Change<'_>,
    files: &[FilePatch<'_>],
    dry_run: bool,
) -> Result<PlannedOutput> {
    let mut planned = plan_files(change, files, dry_run)?;
    planned.output.value["note"] = prose_note(files).into();
    Ok(planned)
}

fn plan_files(change: &mut Change<'_>, files: &[FilePatch<'_>], dry_run: bool) -> Result<PlannedOutput> {
    refuse_paths_through_removed_links(change, files)?;
    let mut sources = Vec::new();
    for file in files {
        sources.push(prepare(change, file)?);
    }

    // Git sorts the parts by name, and not by what must come first. So a part's new name may be one that a later part
    // gives up, and such a part waits until the others are planned.
    let mut results = Vec::new();
    let mut blocked = Vec::new();
    for (index, (file, source)) in files.iter().zip(sources).enumerate() {
        if is_blocked(change, file)? {
            let source = move_out_of_the_way(change, file)?.unwrap_or(source);
            blocked.push((index, source));
        } else {
            results.push((index, plan_part(change, file, source)?));
        }
    }
    for (index, source) in blocked {
        results.push((index, plan_part(change, &files[index], source)?));
    }

    // Git's names are exact, and its trees may well hold odd ones, or two that look alike. So they are not checked.
    for name in files.iter().filter(|file| !file.is_git).filter_map(FilePatch::new_name) {
        let target = change.workspace.resolve(name, Access::Write, Follow::Link)?;
        change.workspace.check_new_name(&target, |look_alike| change.kind(look_alike).is_some())?;
    }

    results.retain(|(index, _)| files[*index].changes_something());
    results.sort_by_key(|(index, _)| *index);
    let results: Vec<_> = results.into_iter().map(|(_, result)| result).collect();
    let output = report(&results, dry_run, change.workspace.limits.content_bytes(), prose_note(files));
    Ok(PlannedOutput { output, dry_run })
}

/// Refuses a patch that removes a symlink and also uses its name. Paths are resolved against the disk and not against
/// the plan, so such a path would lead to the old link's target.
fn refuse_paths_through_removed_links(change: &Change<'_>, files: &[FilePatch<'_>]) -> Result<()> {
    for (index, file) in files.iter().enumerate() {
        let is_removed = matches!(file.action, Action::Delete | Action::MoveTo(_));
        if !is_removed || resolve_source(change, file)?.kind != Some(Kind::Symlink) {
            continue;
        }
        let link = Path::new(&file.path);
        let is_below_link = |name: &str| Path::new(name).parent().is_some_and(|folder| folder.starts_with(link));
        let follows_link =
            |later: &FilePatch<'_>| later.action == Action::Update && Path::new(&later.path).starts_with(link);
        if files.iter().filter_map(FilePatch::new_name).any(is_below_link) || files[index..].iter().any(follows_link) {
            return Err(error!(
                Unsupported,
                "{}: the patch removes this symlink and also uses its name. Do that in two calls.", file.path
            ));
        }
    }
    Ok(())
}

/// Does what a part of a git diff needs before any part is planned. Git knows nothing of empty folders, so one that
/// is in the way is removed. A copy is of its source as it was before the patch, so that is loaded.
fn prepare(change: &mut Change<'_>, file: &FilePatch<'_>) -> Result<Source> {
    let Some(name) = file.new_name() else { return Ok(Source::Named) };
    if !file.is_git {
        return Ok(Source::Named);
    }
    let workspace = change.workspace;
    let target = workspace.resolve(name, Access::Write, Follow::Link)?;
    if change.kind(&target) == Some(Kind::Dir) {
        let mut walk = workspace.walk(&target, Filter::Everything, usize::MAX)?;
        let holds_only_folders = walk.all(|entry| entry.kind == Kind::Dir);
        walk.finish()?;
        if holds_only_folders {
            change.remove(&target)?;
        }
    }
    if let Action::CopyTo(_) = file.action {
        let source = resolve_source(change, file)?;
        return Ok(Source::Preloaded(change.load(&source)?));
    }
    Ok(Source::Named)
}

/// Whether something is at the part's new name, or a file stands where one of its folders must.
fn is_blocked(change: &Change<'_>, file: &FilePatch<'_>) -> Result<bool> {
    let Some(name) = file.new_name() else { return Ok(false) };
    let target = change.workspace.resolve(name, Access::Write, Follow::Link)?;
    Ok(change.missing_folders(&target).is_err_and(|error| error.code() == ErrorCode::Conflict))
}

/// If a blocked part is one of git's renames, moves its file to a temporary name. That frees the old name at once,
/// which a diff needs in order to swap two names or to move `a` to `a/b`.
fn move_out_of_the_way(change: &mut Change<'_>, file: &FilePatch<'_>) -> Result<Option<Source>> {
    let source = resolve_source(change, file)?;
    let is_rename = file.is_git && matches!(file.action, Action::MoveTo(_));
    if !is_rename || change.kind(&source) != Some(Kind::File) {
        return Ok(None);
    }
    let temporary = ResolvedPath { shown: source.shown.clone(), ..change.workspace.temporary_path(&source)? };
    change.rename(&source, &temporary)?;
    Ok(Some(Source::Temporary(temporary)))
}

/// Tells the caller about text that was taken for prose, since it may have been new lines that lack their plus.
fn prose_note(files: &[FilePatch<'_>]) -> Option<String> {
    let mut texts = files.iter().flat_map(|file| &file.ignored_prose);
    let first = clip(texts.next()?, 100);
    let others = match texts.count() {
        0 => String::new(),
        more => format!(", like that after {}", count(more, "other hunk")),
    };
    Some(format!("The text from `{first}` on has no marker and was not applied{others}. New lines need a +."))
}

/// Lists the files in at most half of the `budget`, and shows the diff in the rest.
fn report(results: &[FileResult], dry_run: bool, budget: usize, note: Option<String>) -> Output {
    let verb = if dry_run { "Would patch" } else { "Patched" };
    let mut heading = format!("{verb} {}:", count(results.len(), "file"));
    let mut entries = Vec::new();
    for FileResult { action, path, moved_from, .. } in results {
        if heading.len() + ENTRY_OVERHEAD * entries.len() > budget / 2 && !entries.is_empty() {
            break;
        }
        if let Some(from) = moved_from {
            heading += &format!("\n  {action} {from} -> {path}");
            entries.push(json!({"path": path, "action": action, "from": from}));
        } else {
            heading += &format!("\n  {action} {path}");
            entries.push(json!({"path": path, "action": action}));
        }
    }
    let mut notes = Vec::from_iter(note);
    if entries.len() < results.len() {
        notes.push(format!("{} more are not listed.", results.len() - entries.len()));
    }
    let diff: String = results.iter().map(|result| result.diff.as_str()).collect();
    let budget = budget.saturating_sub(ENTRY_OVERHEAD * entries.len());
    diff_output(json!({"files": entries}), &heading, &diff, budget, notes)
}
