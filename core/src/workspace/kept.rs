//! Keeps the files that undoing a command replaces or removes, since a person may have written them while it ran.
//!
//! They are plain files, in `kept/HASH/TIME/ID/PATH`, so getting one back needs no tool.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::journal::{is_idle, remove_idle_folders};
use super::state::State;
use super::{Workspace, own_entries};
use crate::os::fs::Attributes;
use crate::os::path::RealPath;
use crate::os::{self, user};

/// What one undo has kept.
#[derive(Default)]
pub(super) struct Kept {
    /// This is `None` until there is a file to keep.
    folder: Option<PathBuf>,
}

impl Kept {
    /// Copies the file or the link `path`, which the change `id` has left in that `state`.
    pub(super) fn add(&mut self, workspace: &Workspace, id: &str, path: &Path, state: &State) -> io::Result<()> {
        match state {
            State::File { attributes, .. } => self.add_file(workspace, id, path, attributes.mode),
            State::Link { target, is_folder_link } => {
                let copy = self.place_for(workspace, id, path)?;
                let folder = copy.parent().unwrap_or(&copy).real_path()?;
                os::fs::make_symlink(&target.0, &folder.join(copy.file_name().unwrap_or_default()), *is_folder_link)
            }
            _ => Ok(()),
        }
    }

    /// Like [`Self::add`], for a file with that `mode`.
    pub(super) fn add_file(&mut self, workspace: &Workspace, id: &str, path: &Path, mode: u32) -> io::Result<()> {
        copy_file(path, &self.place_for(workspace, id, path)?, mode)
    }

    /// Returns where the copy of `path` goes, and makes its folder.
    fn place_for(&mut self, workspace: &Workspace, id: &str, path: &Path) -> io::Result<PathBuf> {
        let journal = &workspace.journal;
        let folder = match &self.folder {
            Some(folder) => folder,
            None => {
                let of_root = journal.sibling_folder("kept")?.join(&journal.folder_name);
                self.folder.insert(of_root.join(format!("{:014x}", journal.next_time())))
            }
        };
        let mut copy = folder.join(id);
        let relative = path.strip_prefix(workspace.first_root()).unwrap_or(path);
        copy.extend(relative.components().filter(|part| matches!(part, Component::Normal(_))));
        user::create_private_folder(copy.parent().unwrap_or(folder))?;
        Ok(copy)
    }

    /// Deletes the copies, because the undo has been rolled back.
    pub(super) fn discard(self) {
        if let Some(folder) = self.folder {
            let _ = fs::remove_dir_all(folder);
        }
    }

    /// Returns the folder of the copies, if there are any. Those of earlier undos give way at the limits.
    pub(super) fn finish(self, max_bytes: u64) -> Option<PathBuf> {
        let folder = self.folder?;
        let of_root = folder.parent()?;
        let mut undos: Vec<_> = own_entries(of_root).map(|entry| entry.path()).collect();
        undos.sort();
        let mut bytes = 0;
        for undo in undos.iter().rev() {
            bytes += size_of_tree(undo);
            if *undo != folder && (bytes > max_bytes || is_idle(undo)) {
                let _ = fs::remove_dir_all(undo);
            }
        }
        remove_idle_folders(of_root.parent()?);
        Some(folder)
    }
}

/// Makes a private copy of a file, which is executable if a file with that `mode` is.
fn copy_file(path: &Path, copy: &Path, mode: u32) -> io::Result<()> {
    let mut source = os::fs::open(path)?;
    let is_reflinked = os::fs::reflink(&source, copy).is_ok();
    let mut file = user::private_file_options().write(true).create(true).truncate(!is_reflinked).open(copy)?;
    if !is_reflinked {
        io::copy(&mut source, &mut file)?;
    }
    if mode & 0o100 != 0 {
        os::fs::set_attributes(&file, Attributes { mode: Some(0o700), owner: None })?;
    }
    Ok(())
}

fn size_of_tree(folder: &Path) -> u64 {
    let size_of = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_of_tree(&entry.path()),
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    };
    own_entries(folder).map(size_of).sum()
}
