//! Reverses the steps of one change. It replaces or removes only content that the change itself wrote.
//!
//! Steps run in order and are reversed in the opposite order. So whenever a change or its undo is interrupted, the
//! first few steps are in effect and the others are not. What is on disk says which.
//!
//! The functions that reverse a step return whether there was anything to do.

mod command;
mod compare;

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::batch::{Batch, check_unchanged};
use super::change::check_not_read_only;
use super::kept::Kept;
use super::lock::Locks;
use super::record::{Record, SavedAttributes, SavedFile, Step};
use super::staging::{OWNER_ACCESS, is_fixed_temporary, is_temporary};
use super::writing::WriteGuard;
use super::{Follow, Workspace, failure, hash};
use crate::os::fs::{self, Attributes, Kind, Metadata};
use crate::outcome::{ErrorCode, Result, error};
use crate::policy::Access;
use compare::{has_content, hash_of, is_copy, is_empty, is_mixture};

pub(super) struct Reverser<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) guard: &'a WriteGuard<'a>,
    pub(super) batch: &'a mut Batch,
    pub(super) id: &'a str,
    pub(super) record: &'a Record,
    /// If this is set, some steps may never have run, or may have been reversed already.
    pub(super) was_interrupted: bool,
    /// This is set if the first release was interrupted as it overwrote a file. It did not save the new content, so a
    /// half-written file cannot be told from later work. Such a file is restored, and a copy of it goes here.
    pub(super) unknown_contents: Option<&'a mut Kept>,
}

impl Reverser<'_> {
    /// Reverses every step, and returns the paths that this touched.
    pub(super) fn run(mut self) -> Result<Vec<PathBuf>> {
        let steps = &self.record.manifest.steps;
        if self.was_interrupted {
            self.remove_stale_temporaries();
        }
        let mut touched = Vec::new();
        for (index, step) in steps.iter().enumerate().rev() {
            self.guard.check()?;
            let earlier = &steps[..index];
            let is_implied = matches!(step, Step::MadeDir { implied: true, .. });
            match self.reverse(step, earlier).map_err(|error| failure(&error, &self.workspace.show(step.path()))) {
                Ok(true) if !is_implied => touched.extend(step.paths().map(PathBuf::from)),
                Ok(_) => {}
                Err(error) if error.code() == ErrorCode::Conflict && self.is_left_to(earlier, step.path()) => {}
                Err(error) => return Err(error),
            }
        }
        // A read-only folder gets its mode only once its entries are back.
        for step in steps {
            if let Step::RemovedDir { path, attributes } = step
                && attributes.mode & OWNER_ACCESS != OWNER_ACCESS
            {
                self.batch
                    .set_attributes(&path.0, (*attributes).into())
                    .map_err(|error| failure(&error, &self.workspace.show(&path.0)))?;
            }
        }
        // A swap of names passes through a temporary one, which means nothing to the caller.
        touched.retain(|path| !path.file_name().is_some_and(is_temporary));
        Ok(touched)
    }

    /// Whether checking `path` is left to one of the `earlier` steps. In an interrupted change, a path that does not
    /// fit this step may still be as an earlier one found or left it.
    fn is_left_to(&self, earlier: &[Step], path: &Path) -> bool {
        self.was_interrupted && earlier.iter().flat_map(Step::paths).any(|other| other == path)
    }

    /// Has the batch delete the temporary names beside the change's paths. We hold the locks, so nobody is using them.
    pub(super) fn remove_stale_temporaries(&mut self) {
        // A step of this change or another may have moved one of the user's files to a temporary name, and that is no
        // leftover.
        let own: HashSet<&Path> = self.record.manifest.all_paths().collect();
        let folders: HashSet<_> = own.iter().filter_map(|path| path.parent()).collect();
        for folder in folders {
            for (name, _) in fs::list(folder).unwrap_or_default() {
                let path = folder.join(&name);
                let is_leftover = is_temporary(&name) && !is_fixed_temporary(&name) && !own.contains(&*path);
                if is_leftover && self.checked_metadata(&path).is_ok() {
                    self.batch.remove_on_success(path);
                }
            }
        }
    }

    fn reverse(&mut self, step: &Step, earlier: &[Step]) -> io::Result<bool> {
        let path = step.path();
        let Some(current) = self.checked_metadata(path)? else { return self.reverse_at_missing_path(step) };
        match step {
            Step::MadeDir { .. } if current.kind == Kind::Dir && is_empty(path)? => {
                self.batch.remove(path)?;
                Ok(true)
            }
            Step::MadeDir { implied: true, .. } => Ok(false),
            Step::Wrote { before: None, hash, .. } if has_content(path, current, hash)? => {
                self.remove_file(path, current)?;
                Ok(true)
            }
            Step::Wrote { before: Some(before), hash, keeps_mode, .. } if current.kind == Kind::File => {
                self.restore_content(path, current, before, hash, *keeps_mode)
            }
            _ if self.was_interrupted => self.reverse_interrupted(step, current, earlier),
            _ => Err(self.conflict(path)),
        }
    }

    /// Handles a move or a removal whose path is occupied. That is no conflict if the step never ran, or if an
    /// interrupted undo has reversed it already.
    fn reverse_interrupted(&mut self, step: &Step, current: Metadata, earlier: &[Step]) -> io::Result<bool> {
        let path = step.path();
        match step {
            Step::Moved { to, hash, .. } => self.finish_moving_back(path, &to.0, hash.as_deref(), earlier),
            Step::RemovedFile { before, .. } if has_content(path, current, &before.hash)? => Ok(false),
            Step::RemovedLink { target, .. } if current.kind == Kind::Symlink && fs::read_link(path)? == target.0 => {
                Ok(false)
            }
            Step::RemovedDir { attributes, .. } if current.kind == Kind::Dir => {
                // The undo may have been killed between making the folder and giving it its mode.
                if current.mode != attributes.mode && is_empty(path)? {
                    self.restore_folder_attributes(path, *attributes)?;
                }
                Ok(false)
            }
            _ => Err(self.conflict(path)),
        }
    }

    fn reverse_at_missing_path(&mut self, step: &Step) -> io::Result<bool> {
        let path = step.path();
        match step {
            Step::MadeDir { .. } => return Ok(false),
            Step::Wrote { before: None, .. } if self.was_interrupted => return Ok(false),
            // A command may have deleted the file unseen, in an ignored folder.
            Step::Wrote { before: None, .. } if self.workspace.tracks_commands => return Ok(false),
            Step::Wrote { .. } => return Err(self.conflict(path)),
            Step::Moved { to, hash, .. } => {
                let Some(moved) = self.checked_metadata(&to.0)? else { return Err(self.conflict(&to.0)) };
                if let Some(hash) = hash
                    && !has_content(&to.0, moved, hash)?
                {
                    return Err(self.conflict(&to.0));
                }
                self.batch.make_parents(path)?;
                self.batch.rename(&to.0, path)?;
            }
            Step::RemovedFile { before, .. } => {
                let attributes = before.attributes.map(Attributes::from).unwrap_or_default();
                self.batch.make_parents(path)?;
                self.batch.create(path, &mut self.record.content(before)?, attributes)?;
            }
            Step::RemovedLink { target, is_folder_link, .. } => {
                self.batch.make_parents(path)?;
                self.batch.make_symlink(&target.0, path, *is_folder_link)?;
            }
            Step::RemovedDir { attributes, .. } => {
                self.batch.make_parents(path)?;
                self.batch.make_dir(path)?;
                self.restore_folder_attributes(path, *attributes)?;
            }
        }
        Ok(true)
    }

    /// Gives a folder its old owner and mode, except that it stays writable so that its entries can be put back.
    fn restore_folder_attributes(&mut self, path: &Path, saved: SavedAttributes) -> io::Result<()> {
        self.batch.set_attributes(path, Attributes { mode: Some(saved.mode | OWNER_ACCESS), ..saved.into() })
    }

    fn remove_file(&mut self, path: &Path, current: Metadata) -> io::Result<()> {
        check_not_read_only(current, &self.workspace.show(path)).map_err(io::Error::other)?;
        check_unchanged(path, current)?;
        self.batch.remove(path)
    }

    /// Reverses an interrupted move that has something at its source, by removing any duplicate at its destination.
    fn finish_moving_back(&mut self, from: &Path, to: &Path, hash: Option<&str>, earlier: &[Step]) -> io::Result<bool> {
        let Some(at_destination) = self.checked_metadata(to)? else { return Ok(false) };
        // Reversing a later deletion puts the moved content there, even if the change never got as far as this move.
        if let Some(hash) = hash
            && self.is_left_to(earlier, from)
            && has_content(to, at_destination, hash)?
        {
            self.remove_file(to, at_destination)?;
            return Ok(true);
        }
        // Between file systems, a move makes a whole copy before it removes the original.
        if is_copy(to, from)? {
            self.batch.remove(to)?;
            return Ok(true);
        }
        if self.is_left_to(earlier, to) { Ok(false) } else { Err(self.conflict(from)) }
    }

    /// Gives a file its old content again, if it still has what the change wrote.
    fn restore_content(
        &mut self,
        path: &Path,
        current: Metadata,
        before: &SavedFile,
        written_hash: &str,
        keeps_mode: bool,
    ) -> io::Result<bool> {
        // A hard-linked file may have other names under roots whose locks we do not hold, so it gets its own lock.
        let mut locks = Locks::default();
        if current.links > 1 {
            locks.acquire(path, true, &|| self.guard.context.check()).map_err(io::Error::other)?;
        }
        let current_hash = hash_of(path)?;
        let is_half_written = || self.is_half_written(path, current, &self.old_content(before)?, written_hash);
        if current_hash != written_hash && !(self.was_interrupted && is_half_written()?) {
            if self.was_interrupted && current_hash == before.hash {
                return Ok(false);
            }
            let Some(kept) = &mut self.unknown_contents else { return Err(self.conflict(path)) };
            kept.add_file(self.workspace, self.id, path, current.mode)?;
        }
        check_not_read_only(current, &self.workspace.show(path)).map_err(io::Error::other)?;

        let mode = match before.attributes {
            Some(saved) if !keeps_mode => saved.mode,
            _ => current.mode,
        };
        self.overwrite(path, current, &self.old_content(before)?, mode, written_hash)?;
        Ok(true)
    }

    /// Gives a file, to which the change wrote the content with `written_hash`, its `old` content and a `mode`.
    fn overwrite(
        &mut self,
        path: &Path,
        current: Metadata,
        old: &[u8],
        mode: u32,
        written_hash: &str,
    ) -> io::Result<()> {
        // This can be interrupted too, and the next undo then needs both contents.
        let before_overwrite = |content: &[u8]| {
            self.record.sync()?;
            if hash(content) == written_hash {
                self.workspace.journal.save_written(self.id, content)?;
            }
            Ok(())
        };
        self.batch.replace(path, old, current, mode, before_overwrite)
    }

    /// Whether the file holds nothing but what an interrupted overwrite can leave of the `old` and the new content.
    fn is_half_written(&self, path: &Path, current: Metadata, old: &[u8], new_hash: &str) -> io::Result<bool> {
        let Some(new) = self.workspace.journal.load_written(self.id, new_hash)? else { return Ok(false) };
        if current.size > old.len().max(new.len()) as u64 {
            return Ok(false);
        }
        let mut content = Vec::new();
        fs::open(path)?.read_to_end(&mut content)?;
        Ok(is_mixture(&content, old, &new))
    }

    fn old_content(&self, before: &SavedFile) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.record.content(before)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Returns the metadata of a path from the record, if the present rules allow writing to it and it is still a real
    /// path. Undo data gets no more trust than a call's arguments.
    fn checked_metadata(&self, path: &Path) -> io::Result<Option<Metadata>> {
        let shown = self.workspace.show(path);
        let resolved =
            self.workspace.resolve_path(path, &shown, Access::Write, Follow::Link).map_err(io::Error::other)?;
        if resolved.path != path {
            return Err(self.conflict(path));
        }
        fs::metadata(path)
    }

    fn conflict(&self, path: &Path) -> io::Error {
        let shown = self.workspace.show(path);
        io::Error::other(error!(
            Conflict,
            "{shown} has changed since, and undoing would lose that. Undo the later changes first, or edit it."
        ))
    }
}
