//! Works out from what exists which files a patch means, and above all which folder its paths start at.

use std::cmp::Ordering;
use std::path::{Component, Path};

use crate::outcome::{Result, ToolError, error};
use crate::policy::Access;
use crate::text::clip;
use crate::text::patch::{Action, FilePatch};
use crate::workspace::{Follow, Kind, Workspace};

/// Rewrites the names in `files` so that they start at the first root.
pub(super) fn start_at_root(workspace: &Workspace, files: &mut [FilePatch<'_>]) -> Result<()> {
    let exists = |name: &String| workspace.existing(name, Access::Read, Follow::Link).is_ok();
    for file in files.iter_mut() {
        if let Some(literal) = file.literal_path.take().filter(exists) {
            file.settle_on(literal);
        }
    }
    place_new_files(workspace, files)?;
    let mut from_git: Vec<_> = files.iter_mut().filter(|file| file.is_git || file.has_prefixes).collect();
    if from_git.is_empty() {
        return Ok(());
    }
    let Some((top, prefix)) = workspace.repository_above() else { return Ok(()) };
    if !starts_at_top(workspace, (top, prefix), &from_git)? {
        return Ok(());
    }
    for name in from_git.iter_mut().flat_map(|file| file.names_mut()) {
        let path = top.join(&name);
        if workspace.rules.root_of(&path).is_none() {
            return Err(error!(
                InvalidArguments,
                "this git diff starts at the repository's top, so {} lies outside the root, {}/. Leave that file out. {FROM_ROOT}",
                clip(name, 300),
                prefix.display()
            ));
        }
        *name = workspace.show(&path);
    }
    Ok(())
}

const FROM_ROOT: &str = "For paths that start at the root, use the `*** Begin Patch` format.";

/// Git writes paths from the repository's top. With `--relative` it writes them from the root, and so do models.
/// What exists tells which it is.
fn starts_at_top(workspace: &Workspace, (top, prefix): (&Path, &Path), files: &[&mut FilePatch<'_>]) -> Result<bool> {
    let has_git_header = files.iter().any(|file| file.is_git);
    let is_in_root = |file: &&mut FilePatch<'_>| Path::new(&file.path).starts_with(prefix);
    if !has_git_header && !files.iter().all(is_in_root) {
        return Ok(false);
    }
    // A file that must exist outweighs the folder of a new one. Each list holds how the top compares with the root.
    let (mut old_files, mut new_files) = (Vec::new(), Vec::new());
    for file in files {
        let path = Path::new(&file.path);
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Ok(false);
        }
        let names = path.iter().count();
        let from_top = workspace.existing_names(top, path);
        let from_root = workspace.existing_names(&top.join(prefix), path);
        let (at_top, at_root) = (from_top == names, from_root == names);
        if file.action != Action::Add && (at_top || at_root) {
            old_files.push((at_top.cmp(&at_root), &file.path));
            continue;
        }
        let folders = names.saturating_sub(1);
        let order = from_top.min(folders).cmp(&from_root.min(folders));
        if order.is_ne() || is_in_root(file) {
            new_files.push((order, &file.path));
        }
    }
    let is_certain = has_git_header || old_files.iter().any(|(order, _)| order.is_ne());
    let evidence = if old_files.is_empty() { &new_files } else { &old_files };
    let Some((_, name)) = evidence.first() else { return Ok(false) };
    let has = |wanted: Ordering| evidence.iter().any(|(order, _)| *order == wanted);
    match (has(Ordering::Greater), has(Ordering::Less)) {
        (true, false) if is_certain => Ok(true),
        (false, true) => Ok(false),
        (false, false) if !has_git_header => Ok(false),
        _ => Err(two_starts(prefix, name)),
    }
}

fn two_starts(prefix: &Path, name: &str) -> ToolError {
    error!(
        Ambiguous,
        "the root is the folder {}/ of a git repository, and {} could start at either. {FROM_ROOT}",
        prefix.display(),
        clip(name, 300)
    )
}

/// `diff -rN old new` names a new file under both folders, and neither name exists. It goes where the diff's other
/// files are, or else into whichever of the two folders is here, or else into the root.
fn place_new_files(workspace: &Workspace, files: &mut [FilePatch<'_>]) -> Result<()> {
    let kind = |name: &str| workspace.resolve(name, Access::Read, Follow::Target).ok().and_then(|place| place.kind);
    let existing_top = |file: &FilePatch<'_>| {
        let name = file.paths().find(|name| kind(name).is_some())?;
        Some(name.strip_suffix(file.inner_path.as_ref()?)?.to_owned())
    };
    let is_new = |file: &FilePatch<'_>| {
        file.action == Action::Add || (file.starts_from_nothing() && existing_top(file).is_none())
    };
    let compares_folders = |file: &FilePatch<'_>| file.inner_path.is_some();
    if !files.iter().any(|file| compares_folders(file) && is_new(file)) {
        return Ok(());
    }
    let shared_top = files.iter().filter(|file| compares_folders(file) && !is_new(file)).find_map(existing_top);
    for file in files.iter_mut().filter(|file| compares_folders(file) && is_new(file)) {
        let inner = file.inner_path.clone().unwrap_or_default();
        let tops: Vec<&str> = file.paths().filter_map(|name| name.strip_suffix(&inner)).collect();
        let present: Vec<&str> =
            tops.iter().copied().filter(|top| !top.is_empty() && kind(top) == Some(Kind::Dir)).collect();
        let top = match (shared_top.as_deref().filter(|top| tops.contains(top)), &present[..]) {
            (Some(top), _) => top,
            (None, []) => "",
            // A project often holds a folder of its own name.
            (None, [only]) if workspace.rules.roots.first().is_some_and(|root| root.path.ends_with(only)) => {
                return Err(error!(
                    Ambiguous,
                    "{only} could be the root or the folder of that name in it, so it is unclear where {} goes. {FROM_ROOT}",
                    clip(&inner, 300)
                ));
            }
            (None, [first, ..]) => first,
        };
        file.settle_on(format!("{top}{inner}"));
    }
    Ok(())
}
