//! Reverses what a command changed. Its record says how each path was before and after, but not how it got there.
//!
//! First all that the command left is cleared away, from the inside out. Then what was there before is put back, from
//! the outside in. If the undo was interrupted, each path may be at any point of that.

use std::collections::HashSet;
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
use crate::workspace::record::CommandChange;
use crate::workspace::staging::OWNER_ACCESS;
use crate::workspace::state::{Difference, Reason, State};

/// How a path is once what the command left there has been dealt with.
enum Cleared {
    /// Nothing is there, and what was there before has yet to be put back.
    Empty,
    Restored,
    /// It is a folder that the command made, and that has come to hold something else.
    Stays,
}

/// What reversing a command has done.
#[derive(Default)]
pub(in crate::workspace) struct Reversed {
    pub(in crate::workspace) touched: Vec<PathBuf>,
    /// What it could not take back.
    pub(in crate::workspace) left: Vec<(PathBuf, Reason)>,
}

impl Reverser<'_> {
    /// Takes every path back to how it was. Whatever files this replaces go to `kept`.
    pub(in crate::workspace) fn run_command(mut self, command: &CommandChange, kept: &mut Kept) -> Result<Reversed> {
        for path in self.record.manifest.all_paths() {
            self.check_restorable(path)?;
        }
        if self.was_interrupted {
            self.remove_stale_temporaries();
        }
        let mut reversed = Reversed::default();
        let differences = self.move_back(command, &mut reversed)?;
        for difference in &differences {
            self.attempt(difference, Self::unlock_folder)?;
        }
        let mut missing = Vec::new();
        for difference in differences.iter().rev() {
            match self.attempt(difference, |this, difference| this.clear(difference, kept))? {
                Cleared::Empty => missing.push(difference),
                Cleared::Restored => {}
                Cleared::Stays => continue,
            }
            reversed.touched.push(difference.path().into());
        }
        for difference in missing.into_iter().rev() {
            self.attempt(difference, Self::put_back)?;
        }
        for difference in differences.iter().rev() {
            self.attempt(difference, Self::restore_folder_mode)?;
        }
        Ok(reversed)
    }

    /// Gives what is not covered its old name again, where that is free. Returns the differences that remain to undo.
    fn move_back(&mut self, command: &CommandChange, reversed: &mut Reversed) -> Result<Vec<Difference>> {
        let mut moves: Vec<_> =
            command.moves.iter().map(|moved| (moved.to.0.as_path(), moved.from.0.as_path())).collect();
        // One thing may have been moved into another, and must then leave first.
        moves.sort_unstable_by(|one, other| other.cmp(one));
        let mut settled = HashSet::new();
        for &(to, from) in &moves {
            if self.try_move(to, from).map_err(|error| failure(&error, &self.workspace.show(to)))? {
                reversed.touched.extend([to.into(), from.into()]);
                settled.extend([to, from]);
            } else {
                reversed.left.extend([to, from].map(|path| (path.into(), Reason::Moved)));
            }
        }

        let destinations: HashSet<_> = moves.iter().map(|(to, _)| *to).collect();
        let mut remaining = Vec::new();
        for difference in &command.differences {
            let path = difference.path();
            if let Some(reason) = difference.why_not_covered() {
                if !settled.contains(path) {
                    reversed.left.push((path.into(), reason));
                }
            } else if !path.ancestors().any(|outer| destinations.contains(outer)) {
                remaining.push(difference.clone());
            } else if !difference.before.is_absent() {
                remaining.push(Difference::new(path, difference.before.clone(), State::Absent));
            }
        }
        Ok(remaining)
    }

    /// Moves `source` to `destination`, if the one is there and the other is free. Returns whether it is there now.
    fn try_move(&mut self, source: &Path, destination: &Path) -> io::Result<bool> {
        let kind_at = |path: &Path| fs::metadata(path).ok().flatten().map(|metadata| metadata.kind);
        if kind_at(source).is_none() {
            return Ok(self.was_interrupted && kind_at(destination).is_some());
        }
        let nearest_folder = destination.ancestors().skip(1).find_map(kind_at);
        if kind_at(destination).is_some() || nearest_folder != Some(Kind::Dir) {
            return Ok(false);
        }
        self.batch.make_parents(destination)?;
        self.batch.rename(source, destination)?;
        Ok(true)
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
        let is_name = |part: Component<'_>| matches!(part, Component::Normal(_));
        if let Some(root) = rules.root_of(path).filter(|root| root.writable && root.path != path)
            && let Ok(relative) = path.strip_prefix(&root.path)
            && relative.components().all(is_name)
            && !relative.ancestors().skip(1).any(|folder| folder.ends_with(".git"))
            && !rules.private.iter().any(|private| path.starts_with(private))
        {
            return Ok(());
        }
        Err(error!(
            Denied,
            "{} is not in a folder that this kit may change. Ask the user to undo it.",
            self.workspace.show(path)
        ))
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

    /// Removes what the command left at a path, or gives it its old content.
    fn clear(&mut self, difference: &Difference, kept: &mut Kept) -> io::Result<Cleared> {
        let Difference { before, after, .. } = difference;
        let path = difference.path();
        if after.is_absent() {
            return Ok(Cleared::Empty);
        }
        // This is read first, so that a write while the content is compared shows as a later change.
        let metadata =
            fs::metadata(path).or_else(|error| if fs::is_symlink_error(&error) { Ok(None) } else { Err(error) })?;
        let current = State::on_disk(path)?;
        let Some(metadata) = metadata else {
            let may_be_gone = self.was_interrupted || matches!(after, State::Uncovered(_));
            if may_be_gone || before.is_absent() {
                return Ok(Cleared::Empty);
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
        if !current.has_content_of(before) {
            kept.add(self.workspace, self.id, path, &current)?;
        }
        if self.rewrite(difference, &current, metadata)? {
            return Ok(Cleared::Restored);
        }
        check_unchanged(path, metadata)?;
        self.batch.remove(path)?;
        Ok(Cleared::Empty)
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
            (Some(old), Some(new)) if self.was_interrupted && metadata.kind == Kind::File => self.is_half_written(
                difference.path(),
                metadata,
                &self.content_before(difference.path(), old)?,
                &new.to_string(),
            ),
            _ => Ok(false),
        }
    }

    fn clear_folder(&mut self, difference: &Difference) -> io::Result<Cleared> {
        let path = difference.path();
        if difference.before.is_folder() {
            return Ok(Cleared::Restored);
        }
        if is_empty(path)? {
            self.batch.remove(path)?;
            return Ok(Cleared::Empty);
        }
        // It holds someone's later work, or something that is not covered. It can stay unless it is in the way.
        if difference.before.is_absent() { Ok(Cleared::Stays) } else { Err(self.conflict(path)) }
    }

    /// Gives a file its old content and mode, and keeps its other names and attributes. Returns whether it could.
    fn rewrite(&mut self, difference: &Difference, current: &State, metadata: Metadata) -> io::Result<bool> {
        let path = difference.path();
        let State::File { hash, attributes, .. } = difference.before else { return Ok(false) };
        let State::File { hash: current_hash, .. } = current else { return Ok(false) };
        // If the command made this a name of another file, writing to it would change that one too.
        if metadata.links > 1 && !difference.is_same_file() {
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
        self.overwrite(path, metadata, &self.content_before(path, hash)?, mode, &written_hash)?;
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

    /// Returns the old content with that `hash` of the file `path`. If the command only added to it, the file has that.
    fn content_before(&self, path: &Path, hash: Digest) -> io::Result<Vec<u8>> {
        let prefix = self.record.manifest.command.as_ref().and_then(|command| command.prefixes.get(&hash));
        let mut content = Vec::new();
        match (self.record.content_by_hash(hash), prefix) {
            (Ok(mut saved), _) => saved.read_to_end(&mut content)?,
            (Err(_), Some((_, length))) => fs::open(path)?.take(*length).read_to_end(&mut content)?,
            (Err(error), None) => return Err(error),
        };
        if Digest::of(&content) == hash { Ok(content) } else { Err(self.conflict(path)) }
    }
}
