//! Reverses the steps of one change. It replaces or removes only content that the change itself wrote.
//!
//! Steps run in order and are reversed in the opposite order. So whenever a change or its undo is interrupted, the
//! first few steps are in effect and the others are not. What is on disk says which.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::batch::{Batch, unchanged};
use super::change::writable;
use super::lock::Lock;
use super::record::{Record, Rights, Saved, Step};
use super::staging::{Attributes, is_temporary};
use super::sys::{self, Kind, Metadata, failure};
use super::writing::Writing;
use super::{Follow, Hashing, Workspace, hash};
use crate::outcome::{ErrorCode, Result, error};
use crate::policy::Access;

/// A write that is cut short, by a kill or by a power cut, stops at a multiple of this.
const SECTOR: usize = 512;

pub(super) struct Reverser<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) writing: &'a Writing<'a>,
    pub(super) batch: &'a mut Batch,
    pub(super) id: &'a str,
    pub(super) record: &'a Record,
    /// Some steps may never have run, or may have been reversed already.
    pub(super) was_interrupted: bool,
}

impl Reverser<'_> {
    /// Returns the paths that it touched.
    pub(super) fn run(mut self) -> Result<Vec<PathBuf>> {
        let steps = &self.record.steps;
        if self.was_interrupted {
            self.adopt_leftovers();
        }
        let mut touched = Vec::new();
        for (at, step) in steps.iter().enumerate().rev() {
            self.writing.check()?;
            let earlier = &steps[..at];
            match self.reverse(step, earlier).map_err(|error| failure(&error, &self.workspace.show(step.path()))) {
                Ok(true) if matches!(step, Step::MadeDir { implied: true, .. }) => {}
                Ok(true) => touched.extend(step.paths().map(PathBuf::from)),
                Ok(false) => {}
                Err(error) if error.code() == ErrorCode::Conflict && self.is_judged_later(step.path(), earlier) => {}
                Err(error) => return Err(error),
            }
        }
        // A read-only folder gets its mode only once its entries are back.
        for step in steps {
            if let Step::RemovedDir { path, rights } = step
                && rights.mode & 0o700 != 0o700
            {
                self.batch
                    .set_attributes(&path.0, (*rights).into())
                    .map_err(|error| failure(&error, &self.workspace.show(&path.0)))?;
            }
        }
        Ok(touched)
    }

    /// In an interrupted change, a path may still be as an earlier step found or left it. That step judges it.
    fn is_judged_later(&self, path: &Path, earlier: &[Step]) -> bool {
        self.was_interrupted && earlier.iter().flat_map(Step::paths).any(|other| other == path)
    }

    /// Clears away the temporary names beside the change's paths. We hold the lock, so nobody is using them.
    fn adopt_leftovers(&mut self) {
        let folders: HashSet<_> = self.record.steps.iter().flat_map(Step::paths).filter_map(Path::parent).collect();
        for folder in folders {
            for (name, _) in sys::list_path(folder).unwrap_or_default() {
                let path = folder.join(&name);
                if is_temporary(&name) && self.look(&path).is_ok() {
                    self.batch.adopt_leftover(path);
                }
            }
        }
    }

    /// Whether there was anything to do.
    fn reverse(&mut self, step: &Step, earlier: &[Step]) -> io::Result<bool> {
        let path = step.path();
        let Some(now) = self.look(path)? else { return self.reverse_onto_nothing(step) };
        match step {
            Step::MadeDir { .. } if now.kind == Kind::Dir && is_empty(path)? => self.batch.remove(path).map(|()| true),
            Step::MadeDir { implied: true, .. } => Ok(false),
            Step::Wrote { before: None, hash, .. } if has_content(path, now, hash)? => self.remove_file(path, now),
            Step::Wrote { before: Some(before), hash, keeps_mode, .. } if now.kind == Kind::File => {
                self.restore_content(path, now, before, hash, *keeps_mode)
            }
            _ if !self.was_interrupted => Err(self.changed(path)),
            Step::Moved { to, hash, .. } => self.finish_moving_back(path, &to.0, hash.as_deref(), earlier),
            Step::RemovedFile { before, .. } if has_content(path, now, &before.hash)? => Ok(false),
            Step::RemovedLink { target, .. } if now.kind == Kind::Symlink && sys::read_link(path)? == target.0 => {
                Ok(false)
            }
            // The undo may have been killed between making the folder and giving it its mode.
            Step::RemovedDir { rights, .. } if now.kind == Kind::Dir => {
                if now.mode != rights.mode && is_empty(path)? {
                    self.open_folder(path, *rights)?;
                }
                Ok(false)
            }
            _ => Err(self.changed(path)),
        }
    }

    /// Like [`Self::reverse`], where nothing is at the step's path.
    fn reverse_onto_nothing(&mut self, step: &Step) -> io::Result<bool> {
        let path = step.path();
        match step {
            Step::MadeDir { .. } => return Ok(false),
            Step::Wrote { before: None, .. } if self.was_interrupted => return Ok(false),
            Step::Wrote { .. } => return Err(self.changed(path)),
            Step::Moved { to, hash, .. } => {
                let is_intact = match (self.look(&to.0)?, hash) {
                    (Some(now), Some(hash)) => has_content(&to.0, now, hash)?,
                    (now, _) => now.is_some(),
                };
                if !is_intact {
                    return Err(self.changed(&to.0));
                }
                self.batch.make_parents(path)?;
                self.batch.rename(&to.0, path)?;
            }
            Step::RemovedFile { before, .. } => {
                let attributes = before.rights.map(Into::into).unwrap_or_default();
                self.batch.make_parents(path)?;
                self.batch.create(path, &mut self.record.content(before)?, attributes)?;
            }
            Step::RemovedLink { target, .. } => {
                self.batch.make_parents(path)?;
                self.batch.make_link(&target.0, path)?;
            }
            Step::RemovedDir { rights, .. } => {
                self.batch.make_parents(path)?;
                self.batch.make_dir(path)?;
                self.open_folder(path, *rights)?;
            }
        }
        Ok(true)
    }

    /// Gives a folder its old rights, and lets us fill it.
    fn open_folder(&mut self, path: &Path, rights: Rights) -> io::Result<()> {
        self.batch.set_attributes(path, Attributes { mode: Some(rights.mode | 0o700), ..rights.into() })
    }

    fn remove_file(&mut self, path: &Path, now: Metadata) -> io::Result<bool> {
        writable(now, &self.workspace.show(path)).map_err(io::Error::other)?;
        unchanged(path, now)?;
        self.batch.remove(path)?;
        Ok(true)
    }

    /// For an interrupted move that has something at its source.
    fn finish_moving_back(&mut self, from: &Path, to: &Path, hash: Option<&str>, earlier: &[Step]) -> io::Result<bool> {
        let Some(now) = self.look(to)? else { return Ok(false) };
        // Reversing a later deletion puts the moved content there, even if the change never got as far as this move.
        if let Some(hash) = hash
            && self.is_judged_later(from, earlier)
            && has_content(to, now, hash)?
        {
            return self.remove_file(to, now);
        }
        // Between file systems, a move makes a whole copy before it removes the original.
        if is_copy(to, from)? {
            return self.batch.remove(to).map(|()| true);
        }
        if self.is_judged_later(to, earlier) { Ok(false) } else { Err(self.changed(from)) }
    }

    fn restore_content(
        &mut self,
        path: &Path,
        now: Metadata,
        before: &Saved,
        written: &str,
        keeps_mode: bool,
    ) -> io::Result<bool> {
        // Its other names may lie under roots whose locks we do not hold.
        let mut lock = Lock::default();
        if now.links > 1 {
            lock.add(path, true, self.writing.context).map_err(io::Error::other)?;
        }
        let current = hash_of(path)?;
        if current != written && !self.is_half_written(path, now, before, written)? {
            let is_as_before = self.was_interrupted && current == before.hash;
            return if is_as_before { Ok(false) } else { Err(self.changed(path)) };
        }
        writable(now, &self.workspace.show(path)).map_err(io::Error::other)?;
        let mode = before.rights.filter(|_| !keeps_mode).map_or(now.mode, |rights| rights.mode);
        let before_rewrite = |content: &[u8]| {
            self.record.sync()?;
            if hash(content) == written { self.workspace.journal.keep_written(self.id, content) } else { Ok(()) }
        };
        let old = self.old_content(before)?;
        self.batch.replace(path, &old, now, mode, before_rewrite)?;
        Ok(true)
    }

    /// Whether the file holds nothing but what an interrupted overwrite can leave of the old and the new content.
    fn is_half_written(&self, path: &Path, now: Metadata, before: &Saved, written: &str) -> io::Result<bool> {
        if !self.was_interrupted {
            return Ok(false);
        }
        let Some(new) = self.workspace.journal.written(self.id, written)? else { return Ok(false) };
        let old = self.old_content(before)?;
        if now.size > old.len().max(new.len()) as u64 {
            return Ok(false);
        }
        let mut current = Vec::new();
        File::from(sys::open(path, OFlags::RDONLY)?).read_to_end(&mut current)?;
        Ok(is_mixture(&current, &old, &new))
    }

    fn old_content(&self, before: &Saved) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.record.content(before)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Undo data gets no more trust than a call: the rules of today judge its paths again.
    fn look(&self, path: &Path) -> io::Result<Option<Metadata>> {
        let place = self.workspace.resolve_path(path, &self.workspace.show(path), Access::Write, Follow::Link);
        if place.map_err(io::Error::other)?.path != path {
            return Err(self.changed(path));
        }
        sys::metadata(path)
    }

    fn changed(&self, path: &Path) -> io::Error {
        let shown = self.workspace.show(path);
        io::Error::other(error!(
            Conflict,
            "{shown} has changed since, and undoing would lose that. Undo the later changes first, or edit it."
        ))
    }
}

fn hash_of(path: &Path) -> io::Result<String> {
    Hashing::new(File::from(sys::open(path, OFlags::RDONLY)?)).finish()
}

fn has_content(path: &Path, now: Metadata, hash: &str) -> io::Result<bool> {
    Ok(now.kind == Kind::File && hash_of(path)? == hash)
}

/// Whether a folder holds nothing but temporary names.
fn is_empty(folder: &Path) -> io::Result<bool> {
    Ok(sys::list_path(folder)?.iter().all(|(name, _)| is_temporary(name)))
}

/// Whether `copy` and `original` are the same file, link or tree, in names and content.
fn is_copy(copy: &Path, original: &Path) -> io::Result<bool> {
    let (Some(ours), Some(theirs)) = (sys::metadata(copy)?, sys::metadata(original)?) else { return Ok(false) };
    match ours.kind {
        kind if kind != theirs.kind => Ok(false),
        // Where a file system ignores case, two spellings name the one file.
        _ if ours.version == theirs.version => Ok(false),
        Kind::File => Ok(ours.size == theirs.size && hash_of(copy)? == hash_of(original)?),
        Kind::Symlink => Ok(sys::read_link(copy)? == sys::read_link(original)?),
        Kind::Special => Ok(false),
        Kind::Dir => {
            let entries = sys::list_path(copy)?;
            if entries != sys::list_path(original)? {
                return Ok(false);
            }
            for (name, _) in entries {
                if !is_copy(&copy.join(&name), &original.join(&name))? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
    }
}

/// Whether overwriting one content with the other, in either direction, can stop at `current`.
fn is_mixture(current: &[u8], one: &[u8], other: &[u8]) -> bool {
    let (shorter, longer) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    let Some((head, tail)) = current.split_at_checked(shorter.len()) else { return false };
    let ends_in_place = tail.is_empty() || current.len() == longer.len() || current.len().is_multiple_of(SECTOR);
    if !ends_in_place || !longer[shorter.len()..].starts_with(tail) {
        return false;
    }
    let versions = shorter.chunks(SECTOR).zip(longer[..shorter.len()].chunks(SECTOR));
    head.chunks(SECTOR).zip(versions).all(|(sector, (one, other))| sector == one || sector == other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_state_of_an_overwrite_is_a_mixture_and_no_edit_of_one_is() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let [old, new] = [b'a'..=b'm', b'n'..=b'z'].map(|letters| {
                (0..random.usize(1..4 * SECTOR)).map(|_| random.u8(letters.clone())).collect::<Vec<_>>()
            });
            let stop = (random.usize(0..=4) * SECTOR).min(new.len());
            let torn = [&new[..stop], old.get(stop..).unwrap_or_default()].concat();
            let grown = [&old[..], new.get(old.len()..).unwrap_or_default()].concat();
            for state in [torn, grown, old.clone(), new.clone()] {
                assert!(is_mixture(&state, &old, &new));
                assert!(!is_mixture(&[&state[..], b"!"].concat(), &old, &new));
                let mut edited = state.clone();
                edited[random.usize(..state.len())] = b'!';
                assert!(!is_mixture(&edited, &old, &new));
            }
        }
    }

    #[test]
    fn a_file_that_keeps_only_some_of_the_changed_lines_is_an_edit() {
        assert!(!is_mixture(b"a = 2\nb = 1\n", b"a = 1\nb = 1\n", b"a = 2\nb = 2\n"));
        assert!(!is_mixture(b"a\nb\n", b"a\n", b"a\nb\nc\n"));
        assert!(!is_mixture(b"", b"a\n", b"b\n"));
    }
}
