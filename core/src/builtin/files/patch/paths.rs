//! Works out from what exists which files a patch means, and above all which folder its paths start at.

use std::path::{Component, Path};

use crate::outcome::{Result, error};
use crate::policy::Access;
use crate::text::clip;
use crate::text::patch::{Action, FilePatch};
use crate::workspace::{Follow, Kind, Workspace};

const FROM_ROOT: &str = "For paths that start at the root, use the `*** Begin Patch` format.";

/// Rewrites the names in `files` so that they start at the first root.
pub(super) fn start_at_root(workspace: &Workspace, files: &mut [FilePatch<'_>]) -> Result<()> {
    // The parser strips what looks like decoration from a name, but a file may really have that name.
    for file in files.iter_mut() {
        if let Some(literal) = file.literal_path.take()
            && workspace.existing(&literal, Access::Read, Follow::Link).is_ok()
        {
            file.set_path(literal);
        }
    }
    name_new_files(workspace, files)?;

    let mut from_git: Vec<_> = files.iter_mut().filter(|file| file.is_git || file.has_prefixes).collect();
    if from_git.is_empty() {
        return Ok(());
    }
    let Some((top, prefix)) = workspace.repository_above() else { return Ok(()) };
    if !starts_at_top(top, prefix, &from_git)? {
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

/// Whether the paths in `files` start at the repository's `top`, and not at the root, which is `prefix` below it.
///
/// Git writes paths from the top. With `--relative` it writes them from the root, and so do models. What exists tells
/// which it is, and if it does not, the patch is refused.
fn starts_at_top(top: &Path, prefix: &Path, files: &[&mut FilePatch<'_>]) -> Result<bool> {
    let has_git_header = files.iter().any(|file| file.is_git);
    let has_prefix = |file: &FilePatch<'_>| Path::new(&file.path).starts_with(prefix);
    if !has_git_header && !files.iter().all(|file| has_prefix(file)) {
        return Ok(false);
    }

    // Each file has a vote: `Greater` if its path fits better from the top, and `Less` if from the root.
    let root = top.join(prefix);
    let mut votes_of_existing = Vec::new();
    let mut votes_of_new = Vec::new();
    for file in files {
        let path = Path::new(&file.path);
        if !path.components().all(|component| matches!(component, Component::Normal(_))) {
            return Ok(false);
        }
        let names = path.iter().count();
        let from_top = Workspace::count_existing_names(top, path);
        let from_root = Workspace::count_existing_names(&root, path);
        let exists_from_top = from_top == names;
        let exists_from_root = from_root == names;
        if file.action != Action::Add && (exists_from_top || exists_from_root) {
            votes_of_existing.push((exists_from_top.cmp(&exists_from_root), &file.path));
            continue;
        }
        // A new file fits better where more of its folders exist.
        let folders = names.saturating_sub(1);
        let vote = from_top.min(folders).cmp(&from_root.min(folders));
        if vote.is_ne() || has_prefix(file) {
            votes_of_new.push((vote, &file.path));
        }
    }

    // A file that must exist outweighs the folders of a new one.
    let votes = if votes_of_existing.is_empty() { &votes_of_new } else { &votes_of_existing };
    let Some((_, first_name)) = votes.first() else { return Ok(false) };
    let for_top = votes.iter().any(|(vote, _)| vote.is_gt());
    let for_root = votes.iter().any(|(vote, _)| vote.is_lt());
    let is_certain = has_git_header || votes_of_existing.iter().any(|(vote, _)| vote.is_ne());
    match (for_top, for_root) {
        (true, false) if is_certain => Ok(true),
        (false, true) => Ok(false),
        (false, false) if !has_git_header => Ok(false),
        _ => Err(error!(
            Ambiguous,
            "the root is the folder {}/ of a git repository, and {} could start at either. {FROM_ROOT}",
            prefix.display(),
            clip(first_name, 300)
        )),
    }
}

/// Picks the names of the new files in a diff of two folders.
///
/// `diff -rN old new` names a new file under both folders, and neither name exists. It goes where the diff's other
/// files are, or else into whichever of the two folders is here, or else into the root.
fn name_new_files(workspace: &Workspace, files: &mut [FilePatch<'_>]) -> Result<()> {
    let kind = |name: &str| workspace.resolve(name, Access::Read, Follow::Target).ok()?.kind;
    let existing_folder = |file: &FilePatch<'_>| {
        let name = file.paths().find(|name| kind(name).is_some())?;
        Some(name.strip_suffix(file.inner_path.as_ref()?)?.to_owned())
    };
    let is_new = |file: &FilePatch<'_>| {
        file.action == Action::Add || (file.fills_empty_file() && existing_folder(file).is_none())
    };
    let comparing_folders = files.iter_mut().filter(|file| file.inner_path.is_some());
    let (new_files, other_files): (Vec<_>, Vec<_>) = comparing_folders.partition(|file| is_new(file));
    if new_files.is_empty() {
        return Ok(());
    }
    let folder_of_others = other_files.iter().find_map(|file| existing_folder(file));

    for file in new_files {
        let inner = file.inner_path.clone().unwrap_or_default();
        let folders: Vec<&str> = file.paths().filter_map(|name| name.strip_suffix(&inner)).collect();
        let present: Vec<&str> =
            folders.iter().copied().filter(|folder| !folder.is_empty() && kind(folder) == Some(Kind::Dir)).collect();
        let folder = match (folder_of_others.as_deref(), &present[..]) {
            (Some(folder), _) if folders.contains(&folder) => folder,
            (_, []) => "",
            // A project often holds a folder of its own name.
            (_, [only]) if workspace.rules.roots.first().is_some_and(|root| root.path.ends_with(only)) => {
                return Err(error!(
                    Ambiguous,
                    "{only} could be the root or the folder of that name in it, so it is unclear where {} goes. {FROM_ROOT}",
                    clip(&inner, 300)
                ));
            }
            (_, [first, ..]) => first,
        };
        file.set_path(format!("{folder}{inner}"));
    }
    Ok(())
}
