//! `patch`: changes several files at once, all or none.

mod paths;

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Files, Planned, with_diff};
use crate::builtin::object;
use crate::outcome::{ErrorCode, Result, ToolError, error};
use crate::policy::Access;
use crate::text::patch::{self, Action, FilePatch};
use crate::text::{Document, clip, count, unified_diff};
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Change, Filter, Follow, Kind, Loaded, Place};

const MAX_PATCH_BYTES: usize = 32 * 1024 * 1024;

pub(super) fn tool(files: &Arc<Files>) -> Tool {
    let description = "Add, change, move and delete files in one step: all or none. Takes a unified or git diff, or this format:\n\
        *** Begin Patch\n*** Update File: a.py\n@@ def enclosing():\n context\n-old\n+new\n*** Add File: b.txt\n+line\n*** Delete File: c.txt\n*** End Patch";
    let properties = json!({"patch": {"type": "string"}, "dry_run": {"type": "boolean", "description": "Only check it and show the diff."}});
    files.changing(
        ToolSpec::new("patch", description, object(&["patch"], properties)).destructive(true).idempotent(false),
        plan,
    )
}

#[derive(Deserialize)]
struct Arguments {
    patch: String,
    #[serde(default)]
    dry_run: bool,
}

/// What happens to one file.
struct Effect {
    action: &'static str,
    path: String,
    from: Option<String>,
    diff: String,
}

/// Where a file's old content is to be found.
enum Origin {
    Named,
    /// A copy is of its source as it was before the patch.
    Copied(Loaded),
    Aside(Place),
}

fn plan(change: &mut Change<'_>, arguments: Arguments) -> Result<Planned> {
    let mut files = parse(change, &arguments.patch)?;
    paths::start_at_root(change.workspace, &mut files)?;
    plan_files(change, &files, arguments.dry_run)
}

pub(in crate::builtin) fn parse<'a>(change: &Change<'_>, patch: &'a str) -> Result<Vec<FilePatch<'a>>> {
    if patch.len() > MAX_PATCH_BYTES {
        return Err(error!(
            TooLarge,
            "the patch has {} bytes, past the limit of {MAX_PATCH_BYTES}. Split it.",
            patch.len()
        ));
    }
    let read = |name: &str| {
        let place = change.workspace.resolve(name, Access::Write, Follow::Target)?;
        Ok(Document::open(&change.workspace.load(&place)?.bytes)?.text.into_owned())
    };
    // If the file cannot be read, applying the patch will say why.
    patch::parse(patch, &mut |name| read(name).unwrap_or_else(|_: ToolError| String::new()))
}

/// For a tool that shows no diff, and so needs no note that one was cut.
pub(in crate::builtin) fn plan_without_diff(
    change: &mut Change<'_>,
    files: &[FilePatch<'_>],
    dry_run: bool,
) -> Result<Planned> {
    let mut planned = plan_files(change, files, dry_run)?;
    planned.output.value["note"] = prose_note(files).into();
    Ok(planned)
}

fn plan_files(change: &mut Change<'_>, files: &[FilePatch<'_>], dry_run: bool) -> Result<Planned> {
    refuse_paths_through_removed_links(change, files)?;
    let origins = files.iter().map(|file| prepare(change, file)).collect::<Result<Vec<_>>>()?;
    // Git sorts by name, not by what must come first, so a new name may be one that a later part of the
    // patch gives up. Such a part gets a second try.
    let (mut effects, mut blocked) = (Vec::new(), Vec::new());
    for (index, (file, origin)) in files.iter().zip(origins).enumerate() {
        match is_blocked(change, file)? {
            true => blocked.push((index, step_aside(change, file)?.unwrap_or(origin))),
            false => effects.push((index, apply(change, file, origin)?)),
        }
    }
    for (index, origin) in blocked {
        effects.push((index, apply(change, &files[index], origin)?));
    }
    // Git's names are exact, and its trees may well hold odd ones, or two that look alike.
    for name in files.iter().filter(|file| !file.is_git).filter_map(FilePatch::new_name) {
        let place = change.workspace.resolve(name, Access::Write, Follow::Link)?;
        change.workspace.check_new_name(&place, |twin| change.kind(twin).is_some())?;
    }
    effects.retain(|(index, _)| files[*index].changes_something());
    effects.sort_by_key(|(index, _)| *index);
    let effects: Vec<_> = effects.into_iter().map(|(_, effect)| effect).collect();
    let output = report(&effects, dry_run, change.workspace.limits.content_bytes(), prose_note(files));
    Ok(Planned { output, dry_run })
}

/// Text that was taken for prose may have been new lines that lack their plus, so the caller is told.
fn prose_note(files: &[FilePatch<'_>]) -> Option<String> {
    let mut texts = files.iter().flat_map(|file| &file.passed_over);
    let first = clip(texts.next()?, 100);
    let others = match texts.count() {
        0 => String::new(),
        more => format!(", like that after {}", count(more, "other hunk")),
    };
    Some(format!("The text from `{first}` on has no marker and was not applied{others}. New lines need a +."))
}

/// Paths are resolved as the disk is now, so these would lead to the old link's target.
fn refuse_paths_through_removed_links(change: &Change<'_>, files: &[FilePatch<'_>]) -> Result<()> {
    for (index, file) in files.iter().enumerate() {
        if !matches!(file.action, Action::Delete | Action::MoveTo(_))
            || source(change, file)?.kind != Some(Kind::Symlink)
        {
            continue;
        }
        let link = Path::new(&file.path);
        let is_below = |name: &str| Path::new(name).parent().is_some_and(|folder| folder.starts_with(link));
        let is_followed =
            |later: &FilePatch<'_>| later.action == Action::Update && Path::new(&later.path).starts_with(link);
        if files.iter().filter_map(FilePatch::new_name).any(is_below) || files[index..].iter().any(is_followed) {
            return Err(error!(
                Unsupported,
                "{}: the patch removes this symlink and also uses its name. Do that in two calls.", file.path
            ));
        }
    }
    Ok(())
}

/// Does what needs the tree as it was: clears an empty folder out of a git diff's way, and loads a copy's source.
fn prepare(change: &mut Change<'_>, file: &FilePatch<'_>) -> Result<Origin> {
    let workspace = change.workspace;
    let Some(name) = file.new_name().filter(|_| file.is_git) else { return Ok(Origin::Named) };
    let target = workspace.resolve(name, Access::Write, Follow::Link)?;
    if change.kind(&target) == Some(Kind::Dir) {
        let mut walk = workspace.walk(&target, Filter::Everything, usize::MAX)?;
        let holds_only_folders = walk.all(|entry| entry.kind == Kind::Dir);
        walk.finish()?;
        if holds_only_folders {
            change.remove(&target)?;
        }
    }
    let Action::CopyTo(_) = file.action else { return Ok(Origin::Named) };
    let source = source(change, file)?;
    change.load(&source).map(Origin::Copied)
}

/// A rename that must wait frees its old name now. Git moves `a` to `a/b`, and swaps two names.
fn step_aside(change: &mut Change<'_>, file: &FilePatch<'_>) -> Result<Option<Origin>> {
    let source = source(change, file)?;
    if !(file.is_git && matches!(file.action, Action::MoveTo(_)) && change.kind(&source) == Some(Kind::File)) {
        return Ok(None);
    }
    let aside = Place { shown: source.shown.clone(), ..change.workspace.spare_place(&source)? };
    change.rename(&source, &aside)?;
    Ok(Some(Origin::Aside(aside)))
}

/// Whether something is at the file's new name, or a file stands where one of its folders must.
fn is_blocked(change: &Change<'_>, file: &FilePatch<'_>) -> Result<bool> {
    let Some(name) = file.new_name() else { return Ok(false) };
    let place = change.workspace.resolve(name, Access::Write, Follow::Link)?;
    Ok(change.missing_folders(&place).is_err_and(|error| error.code() == ErrorCode::Conflict))
}

fn apply(change: &mut Change<'_>, file: &FilePatch<'_>, origin: Origin) -> Result<Effect> {
    let workspace = change.workspace;
    let (source, original) = match origin {
        Origin::Named => (source(change, file)?, None),
        Origin::Copied(original) => (source(change, file)?, Some(original)),
        Origin::Aside(place) => (place, None),
    };
    let is_new = file.action == Action::Add || (change.kind(&source).is_none() && file.starts_from_nothing());
    if change.kind(&source).is_none() && !is_new && original.is_none() {
        return Err(workspace.missing(&source));
    }
    let target = match &file.action {
        Action::MoveTo(name) | Action::CopyTo(name) => workspace.resolve_file(name, Follow::Link)?,
        _ if is_new => workspace.resolve_file(&file.path, Follow::Link).map(|_| source.clone())?,
        _ => source.clone(),
    };
    // Only now is it known that this part makes a file, so it has no `new_name` to check.
    if is_new && file.action == Action::Update && !file.is_git {
        workspace.check_new_name(&target, |twin| change.kind(twin).is_some())?;
    }
    let is_copy = matches!(file.action, Action::CopyTo(_));
    let is_move = target.path != source.path && !is_copy;
    if (is_new || is_copy || is_move) && change.is_emptied(&target) {
        change.remove(&target)?;
    }
    // Deleting or renaming a symlink, or renaming a file of any size, needs no look at its content.
    let is_link = !is_copy && change.kind(&source) == Some(Kind::Symlink);
    let by_name = file.hunks.is_empty()
        && file.executable.is_none()
        && (is_move || is_link)
        && change.kind(&source) != Some(Kind::Dir);
    let old = (!is_new && !by_name).then(|| original.map_or_else(|| change.load(&source), Ok)).transpose()?;
    let old_bytes = old.as_ref().map_or(&[][..], |old| &old.bytes);
    let new_bytes = match (&file.action, &file.hunks[..]) {
        (Action::Delete, []) => Vec::new(),
        (_, []) => old_bytes.to_vec(),
        (_, hunks) => patch::apply(old_bytes, hunks).map_err(|error| error.within(&source.shown))?,
    };
    let [old_text, new_text] =
        [old_bytes, &new_bytes].map(|bytes| Document::open(bytes).map(|document| document.text).unwrap_or_default());
    let is_delete = file.action == Action::Delete;
    if is_delete && !new_text.is_empty() {
        return Err(error!(
            NoMatch,
            "{} holds lines that the patch which deletes it does not show. Read it again.", source.shown
        ));
    }
    let names = (Some(&*source.shown).filter(|_| !is_new && !is_copy), Some(&*target.shown).filter(|_| !is_delete));
    let diff = unified_diff(names.0, names.1, if is_copy { "" } else { &old_text }, &new_text);

    let executable = file.executable.unwrap_or(old.as_ref().is_some_and(|old| old.executable));
    let action = match &old {
        _ if is_delete => change.remove(&source).map(|_| "delete")?,
        _ if is_new || is_copy => change.create(&target, new_bytes, executable).map(|()| "add")?,
        Some(old) => change.replace(&source, old, new_bytes, executable).map(|()| "update")?,
        None => "update",
    };
    if is_move {
        change.rename(&source, &target)?;
        return Ok(Effect { action: "move", path: target.shown, from: Some(source.shown), diff });
    }
    Ok(Effect { action, path: target.shown, from: None, diff })
}

fn source(change: &Change<'_>, file: &FilePatch<'_>) -> Result<Place> {
    let (access, follow) = match file.action {
        Action::Update => (Access::Write, Follow::Target),
        Action::CopyTo(_) => (Access::Read, Follow::Link),
        _ => (Access::Write, Follow::Link),
    };
    let resolve = |name: &String| change.workspace.resolve(name, access, follow);
    let first = resolve(&file.path)?;
    if change.kind(&first).is_some() || file.action == Action::Add {
        return Ok(first);
    }
    Ok(file
        .paths()
        .skip(1)
        .filter_map(|name| resolve(name).ok())
        .find(|place| change.kind(place).is_some())
        .unwrap_or(first))
}

fn report(effects: &[Effect], dry_run: bool, budget: usize, note: Option<String>) -> crate::Output {
    let mut heading = format!("{} {}:", if dry_run { "Would patch" } else { "Patched" }, count(effects.len(), "file"));
    let mut files: Vec<Value> = Vec::new();
    for Effect { action, path, from, .. } in effects {
        if heading.len() + 25 * files.len() > budget / 2 && !files.is_empty() {
            break;
        }
        let mut entry = json!({"path": path, "action": action});
        heading +=
            &format!("\n  {action} {}{path}", from.as_ref().map(|from| format!("{from} -> ")).unwrap_or_default());
        if let Some(from) = from {
            entry["from"] = from.as_str().into();
        }
        files.push(entry);
    }
    let unlisted =
        (files.len() < effects.len()).then(|| format!("{} more are not listed.", effects.len() - files.len()));
    let diff: String = effects.iter().map(|effect| effect.diff.as_str()).collect();
    let budget = budget.saturating_sub(25 * files.len());
    with_diff(json!({"files": files}), &heading, &diff, budget, note.into_iter().chain(unlisted).collect())
}
