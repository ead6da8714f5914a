//! Plans the part of a patch that is about one file.

use crate::outcome::{Result, error};
use crate::policy::Access;
use crate::text::patch::{self, Action, FilePatch};
use crate::text::{Document, unified_diff};
use crate::workspace::{Change, Follow, Kind, LoadedFile, ResolvedPath};

/// Where a part finds its file's old content.
pub(super) enum Source {
    /// At the path that the part names.
    Named,
    /// Here, as it was before any part was planned.
    Preloaded(LoadedFile),
    /// At this temporary name, to which the file has been moved.
    Temporary(ResolvedPath),
}

/// What a part does to its file, for the tool's output.
pub(super) struct FileResult {
    pub(super) action: &'static str,
    pub(super) path: String,
    pub(super) moved_from: Option<String>,
    pub(super) diff: String,
}

pub(super) fn plan_part(change: &mut Change<'_>, file: &FilePatch<'_>, source: Source) -> Result<FileResult> {
    let workspace = change.workspace;
    let (source, preloaded) = match source {
        Source::Named => (resolve_source(change, file)?, None),
        Source::Preloaded(content) => (resolve_source(change, file)?, Some(content)),
        Source::Temporary(path) => (path, None),
    };
    let is_missing = change.kind(&source).is_none();
    let is_new = file.action == Action::Add || (is_missing && file.fills_empty_file());
    if is_missing && !is_new && preloaded.is_none() {
        return Err(workspace.missing(&source));
    }

    let target = resolve_target(change, file, &source, is_new)?;
    let is_delete = file.action == Action::Delete;
    let is_copy = matches!(file.action, Action::CopyTo(_));
    let is_move = target.path != source.path && !is_copy;
    let creates_file = is_new || is_copy;
    if (creates_file || is_move) && change.is_emptied(&target) {
        change.remove(&target)?;
    }

    // Deleting or renaming a symlink, or renaming a file of any size, needs no look at its content.
    let source_kind = change.kind(&source);
    let is_link = !is_copy && source_kind == Some(Kind::Symlink);
    let keeps_content = file.hunks.is_empty() && file.executable.is_none();
    let needs_only_name = keeps_content && (is_move || is_link) && source_kind != Some(Kind::Dir);
    let old = if is_new || needs_only_name {
        None
    } else if preloaded.is_some() {
        preloaded
    } else {
        Some(change.load(&source)?)
    };

    let old_bytes = old.as_ref().map_or(&[][..], |old| &old.bytes);
    let new_bytes = match (&file.action, &file.hunks[..]) {
        (Action::Delete, []) => Vec::new(),
        (_, []) => old_bytes.to_vec(),
        (_, hunks) => {
            patch::apply(old_bytes, hunks, &|| change.context.check()).map_err(|error| error.within(&source.shown))?
        }
    };
    let [old_text, new_text] =
        [old_bytes, &new_bytes].map(|bytes| Document::open(bytes).map(|document| document.text).unwrap_or_default());
    if is_delete && !new_text.is_empty() {
        return Err(error!(
            NoMatch,
            "{} holds lines that the patch which deletes it does not show. Read it again.", source.shown
        ));
    }
    let old_name = if creates_file { None } else { Some(source.shown.as_str()) };
    let new_name = if is_delete { None } else { Some(target.shown.as_str()) };
    let diff = unified_diff(old_name, new_name, if is_copy { "" } else { &old_text }, &new_text);

    let executable = file.executable.unwrap_or(old.as_ref().is_some_and(|old| old.executable));
    let mut action = "update";
    if is_delete {
        change.remove(&source)?;
        action = "delete";
    } else if creates_file {
        change.create(&target, new_bytes, executable)?;
        action = "add";
    } else if let Some(old) = &old {
        change.replace(&source, old, new_bytes, executable)?;
    }
    if is_move {
        change.rename(&source, &target)?;
        return Ok(FileResult { action: "move", path: target.shown, moved_from: Some(source.shown), diff });
    }
    Ok(FileResult { action, path: target.shown, moved_from: None, diff })
}

/// Resolves the file that a part starts from. A header may offer several paths, and the first that exists is taken.
pub(super) fn resolve_source(change: &Change<'_>, file: &FilePatch<'_>) -> Result<ResolvedPath> {
    let (access, follow) = match file.action {
        Action::Update => (Access::Write, Follow::Target),
        Action::CopyTo(_) => (Access::Read, Follow::Link),
        _ => (Access::Write, Follow::Link),
    };
    let first = change.workspace.resolve(&file.path, access, follow)?;
    if change.kind(&first).is_some() || file.action == Action::Add {
        return Ok(first);
    }
    for name in file.paths().skip(1) {
        if let Ok(other) = change.workspace.resolve(name, access, follow)
            && change.kind(&other).is_some()
        {
            return Ok(other);
        }
    }
    Ok(first)
}

/// Resolves the path at which a part leaves its file.
fn resolve_target(
    change: &Change<'_>,
    file: &FilePatch<'_>,
    source: &ResolvedPath,
    is_new: bool,
) -> Result<ResolvedPath> {
    let workspace = change.workspace;
    if let Action::MoveTo(name) = &file.action {
        return Ok(workspace.respelt(source, workspace.resolve_file(name, Follow::Link)?, name));
    }
    if let Action::CopyTo(name) = &file.action {
        return workspace.resolve_file(name, Follow::Link);
    }
    if is_new {
        // This refuses a name that is spelt as a folder.
        workspace.resolve_file(&file.path, Follow::Link)?;
        // An update of a missing file has no `new_name`, so the check of all the new names does not cover it.
        if file.action == Action::Update && !file.is_git {
            workspace.check_new_name(source, |look_alike| change.kind(look_alike).is_some())?;
        }
    }
    Ok(source.clone())
}
