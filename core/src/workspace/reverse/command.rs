//! Reverses what a command changed. Its record says how each path was before and after, but not how it got there.
//!
//! First all that the command left is cleared away, from the inside out. Then what was there before is put back, from
//! the outside in. If the undo was interrupted, each path may be at any point of that.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use super::Reverser;
use super::compare::is_empty;
use crate::os::fs::{self, Attributes, Kind, Metadata};
use crate::outcome::{Result, error};
use crate::workspace::batch::check_unchanged;
use crate::workspace::failure;
use crate::workspace::hash::Digest;
use crate::workspace::kept::Kept;
use crate::workspace::staging::OWNER_ACCESS;
use crate::workspace::state::{Difference, Reason, State};

impl Reverser<'_> {
    /// Takes every path back to how it was, and returns those paths. Whatever files this replaces go to `kept`.
    pub(in crate::workspace) fn run_command(mut self, all: &[Difference], kept: &mut Kept) -> Result<Vec<PathBuf>> {
        let differences: Vec<_> = all.iter().filter(|difference| difference.why_not_covered().is_none()).collect();
        for difference in &differences {
            self.check_restorable(difference.path())?;
        }
        if self.was_interrupted {
            self.remove_stale_temporaries();
        }
        for difference in &differences {
            self.attempt(difference, Self::unlock_folder)?;
        }
        let mut missing = Vec::new();
        for difference in differences.iter().rev() {
            if self.attempt(difference, |this, difference| this.clear(difference, kept))? {
                missing.push(difference);
            }
        }
        for difference in missing.into_iter().rev() {
            self.attempt(difference, Self::put_back)?;
        }
        for difference in differences.iter().rev() {
            self.attempt(difference, Self::restore_folder_mode)?;
        }
        Ok(differences.iter().map(|difference| difference.path().into()).collect())
    }

    fn attempt<T>(
        &mut self,
        difference: &Difference,
        work: impl FnOnce(&mut Self, &Difference) -> io::Result<T>,
    ) -> Result<T> {
        self.guard.check()?;
        work(self, difference).map_err(|error| failure(&error, &self.workspace.show(difference.path())))
    }

    /// Fails unless `path` is one that a snapshot of these roots would cover.
    ///
    /// Unlike an edit's, it may be denied: a command can delete `.env`, and restoring that shows nothing to anyone.
    fn check_restorable(&self, path: &Path) -> Result<()> {
        let rules = &self.workspace.rules;
        let is_plain = |part: Component<'_>| matches!(part, Component::Normal(name) if name != ".git");
        if let Some(root) = rules.root_of(path).filter(|root| root.writable && root.path != path)
            && path.strip_prefix(&root.path).is_ok_and(|relative| relative.components().all(is_plain))
            && !rules.private.iter().any(|private| path.starts_with(private))
        {
            return Ok(());
        }
        Err(error!(Denied, "{} is not in a folder that this kit may change.", self.workspace.show(path)))
    }

    /// Makes a folder that the command left read-only writable, so that its entries can be changed.
    fn unlock_folder(&mut self, difference: &Difference) -> io::Result<()> {
        let path = difference.path();
        if !difference.after.is_folder() {
            return Ok(());
        }
        let current @ State::Folder(attributes) = State::on_disk(path)? else { return Ok(()) };
        self.check_mode(difference, &current)?;
        if attributes.mode & OWNER_ACCESS != OWNER_ACCESS {
            self.restore_folder_attributes(path, attributes)?;
        }
        Ok(())
    }

    /// Fails if the command changed the mode, and someone has changed it again.
    fn check_mode(&self, difference: &Difference, current: &State) -> io::Result<()> {
        if let (Some(before), Some(after), Some(current)) =
            (difference.before.mode(), difference.after.mode(), current.mode())
            && before != after
            && ![before, after].contains(&current)
            && !self.was_interrupted
        {
            return Err(self.conflict(difference.path()));
        }
        Ok(())
    }

    /// Removes what the command left at a path, or gives it its old content. Returns whether [`Self::put_back`] is due.
    fn clear(&mut self, difference: &Difference, kept: &mut Kept) -> io::Result<bool> {
        let Difference { before, after, .. } = difference;
        let path = difference.path();
        if after.is_absent() {
            return Ok(true);
        }
        // This is read first, so that a write while the content is compared shows as a later change.
        let metadata =
            fs::metadata(path).or_else(|error| if fs::is_symlink_error(&error) { Ok(None) } else { Err(error) })?;
        let current = State::on_disk(path)?;
        let Some(metadata) = metadata else {
            let may_be_gone = self.was_interrupted || matches!(after, State::Uncovered(_));
            if may_be_gone || (after.is_folder() && before.is_absent()) {
                return Ok(true);
            }
            return Err(self.conflict(path));
        };
        if !self.is_as_left(difference, &current, metadata)? {
            return Err(self.conflict(path));
        }
        if current.is_folder() {
            return self.clear_folder(difference);
        }

        self.check_mode(difference, &current)?;
        if metadata.kind == Kind::File && !current.has_content_of(before) {
            kept.add(self.workspace, self.id, path)?;
        }
        if self.rewrite(difference, &current, metadata)? {
            return Ok(false);
        }
        check_unchanged(path, metadata)?;
        self.batch.remove(path)?;
        Ok(true)
    }

    /// Whether what is at a path is the command's work or this undo's own, and not someone's later work.
    fn is_as_left(&self, difference: &Difference, current: &State, metadata: Metadata) -> io::Result<bool> {
        let Difference { before, after, .. } = difference;
        let is_special = |state: &State| matches!(state, State::Uncovered(Reason::Special));
        if current.has_content_of(after) || (is_special(current) && is_special(after)) {
            return Ok(true);
        }
        // A file with hard links may have been restored already, under another of its names.
        let is_linked = metadata.kind == Kind::File && metadata.links > 1;
        if current.has_content_of(before) {
            return Ok(self.was_interrupted || is_linked || matches!(after, State::Uncovered(_)));
        }
        match (before.hash(), after.hash()) {
            (Some(old), Some(new)) if self.was_interrupted && metadata.kind == Kind::File => {
                self.is_half_written(difference.path(), metadata, &self.saved_content(old)?, &new.to_string())
            }
            _ => Ok(false),
        }
    }

    fn clear_folder(&mut self, difference: &Difference) -> io::Result<bool> {
        let path = difference.path();
        if difference.before.is_folder() {
            return Ok(false);
        }
        if is_empty(path)? {
            self.batch.remove(path)?;
            return Ok(true);
        }
        // It holds someone's later work, or something that is not covered. It can stay unless it is in the way.
        if difference.before.is_absent() { Ok(false) } else { Err(self.conflict(path)) }
    }

    /// Gives a file its old content and mode, and keeps its other names and attributes. Returns whether it could.
    fn rewrite(&mut self, difference: &Difference, current: &State, metadata: Metadata) -> io::Result<bool> {
        let path = difference.path();
        let State::File { hash, attributes, inode } = difference.before else { return Ok(false) };
        let State::File { hash: current_hash, .. } = current else { return Ok(false) };
        // If the command made this a name of another file, writing to it would change that one too.
        let is_same_file = matches!(difference.after, State::File { inode: after, .. } if after == inode);
        if metadata.links > 1 && !is_same_file {
            return Ok(false);
        }
        let mode = if difference.after.mode() == Some(attributes.mode) { metadata.mode } else { attributes.mode };
        if *current_hash == hash {
            self.batch.set_attributes(path, Attributes { mode: Some(mode), owner: None })?;
            return Ok(true);
        }
        // Windows does not replace a read-only file, and nobody but root can overwrite one.
        if metadata.mode & 0o200 == 0 {
            return Ok(false);
        }
        let written_hash = difference.after.hash().unwrap_or(*current_hash).to_string();
        self.overwrite(path, metadata, &self.saved_content(hash)?, mode, &written_hash)?;
        Ok(true)
    }

    /// Creates what was at a path before the command.
    fn put_back(&mut self, difference: &Difference) -> io::Result<()> {
        let (path, before) = (difference.path(), &difference.before);
        let current = State::on_disk(path)?;
        if before.is_absent() || (current.has_content_of(before) && (self.was_interrupted || before.is_folder())) {
            return Ok(());
        }
        if !current.is_absent() {
            return Err(self.conflict(path));
        }
        self.batch.make_parents(path)?;
        match before {
            State::File { hash, attributes, .. } => {
                self.batch.create(path, &mut self.record.content_by_hash(*hash)?, (*attributes).into())
            }
            State::Link { target, is_folder_link } => self.batch.make_symlink(&target.0, path, *is_folder_link),
            State::Folder(attributes) => {
                self.batch.make_dir(path)?;
                self.restore_folder_attributes(path, *attributes)
            }
            State::Absent | State::Uncovered(_) => Ok(()),
        }
    }

    /// Gives a folder its old mode. This comes last, since that mode may be read-only.
    fn restore_folder_mode(&mut self, difference: &Difference) -> io::Result<()> {
        let State::Folder(attributes) = difference.before else { return Ok(()) };
        self.batch.set_attributes(difference.path(), Attributes { mode: Some(attributes.mode), owner: None })
    }

    fn saved_content(&self, hash: Digest) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.record.content_by_hash(hash)?.read_to_end(&mut content)?;
        Ok(content)
    }
}
