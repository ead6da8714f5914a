//! Carries out a planned change. It saves the undo data first, and then applies every operation or none.

use std::io::{self, Read};
use std::path::Path;

use super::batch::{Batch, check_unchanged};
use super::change::{Change, Operation};
use super::hash::Digest;
use super::journal::{Stage, caller_tag};
use super::record::{Record, Step};
use super::writing::{Requester, WriteGuard};
use super::{LoadedFile, failure, hash};
use crate::os::fs::{self, Attributes, Kind, Metadata};
use crate::os::is_shortage;
use crate::os::user::STATE_FOLDER;
use crate::outcome::{Result, ToolError, error};

impl Change<'_> {
    /// Applies the change. Returns its id, or `None` if there was nothing to do or it is [`Self::is_in_scratch`].
    pub(crate) fn commit(self, requester: Requester) -> Result<Option<String>> {
        if self.operations.is_empty() {
            return Ok(None);
        }
        self.workspace.before_edit(self.context)?;
        let committed = self.record_and_apply(requester);
        self.workspace.after_edit(|| self.operations.iter().flat_map(Operation::paths).map(Into::into).collect());
        Ok(Some(committed?).filter(|_| !self.is_in_scratch()))
    }

    /// Whether it changes something, and nothing but the scratch space. Such a change is not kept in the history, which
    /// outlasts that space.
    pub(crate) fn is_in_scratch(&self) -> bool {
        let mut paths = self.operations.iter().flat_map(Operation::paths);
        !self.operations.is_empty() && paths.all(|path| self.workspace.rules.is_in_scratch(path))
    }

    fn record_and_apply(&self, requester: Requester) -> Result<String> {
        let guard = WriteGuard::begin(self.context, requester)?;
        if !self.is_one_rename() {
            guard.defer_signals()?;
        }
        let journal = &self.workspace.journal;
        let id = journal.next_id(&caller_tag(self.context.caller()));
        let mut record = journal.create_draft(&id).map_err(save_error)?;
        let record_bytes = match self.save_undo_data(&guard, &id, &mut record) {
            Ok(bytes) => bytes,
            Err(error) => {
                journal.remove(&id);
                return Err(error);
            }
        };

        let mut batch = Batch::default();
        let applied = self.apply_all(&guard, &id, &record, &mut batch);
        if let Err(failed) = batch.finish(applied) {
            if failed.is_rolled_back {
                journal.remove(&id);
            } else {
                journal.add_own(&id);
                journal.make_room(record_bytes);
            }
            return Err(failed.error);
        }
        // The change stands even if the journal cannot be updated, and it can be undone from either stage.
        journal.remove_written(&id);
        if self.is_in_scratch() {
            journal.remove(&id);
        } else {
            let _ = journal.set_stage(&id, Stage::Begun, Stage::Done);
            journal.add_own(&id);
            journal.make_room(record_bytes);
        }
        self.context.report_changes(|| self.changed_paths());
        Ok(id)
    }

    /// Whether the change takes effect in one step, unless a file has to be overwritten in place.
    fn is_one_rename(&self) -> bool {
        let mut operations =
            self.operations.iter().skip_while(|operation| matches!(operation, Operation::MakeDir { .. }));
        let Some(first) = operations.next() else { return true };
        if operations.next().is_some() {
            return false;
        }
        match first {
            Operation::Create { .. } | Operation::Replace { .. } => true,
            Operation::Remove { entries, .. } => entries.len() == 1,
            // A move becomes a copy if it leads to another file system.
            _ => false,
        }
    }

    fn changed_paths(&self) -> Vec<String> {
        let is_implied = |operation: &&Operation| matches!(operation, Operation::MakeDir { implied: true, .. });
        let named = self.operations.iter().filter(|operation| !is_implied(operation));
        self.workspace.show_distinct(named.flat_map(Operation::paths))
    }

    fn apply_all(&self, guard: &WriteGuard<'_>, id: &str, record: &Record, batch: &mut Batch) -> Result<()> {
        // A file that is overwritten in place has only its undo data to fall back on, so that must be on disk first.
        let before_overwrite = |new: &[u8]| {
            guard.defer_signals().map_err(io::Error::other)?;
            record.sync()?;
            self.workspace.journal.save_written(id, new)
        };
        for operation in &self.operations {
            guard.check()?;
            apply(operation, batch, before_overwrite).map_err(|error| self.failure_at(operation.path(), &error))?;
        }
        Ok(())
    }

    /// Fills in `record`, and marks the change as begun. Returns the record's size.
    fn save_undo_data(&self, guard: &WriteGuard<'_>, id: &str, record: &mut Record) -> Result<u64> {
        let journal = &self.workspace.journal;
        let size: u64 = self.operations.iter().map(bytes_lost).sum();
        if size > journal.max_bytes {
            let limit = journal.max_bytes;
            return Err(error!(
                TooLarge,
                "`undo` would have to keep {size} bytes, past its limit of {limit} (limits.undo_bytes). \
                 Nothing was changed. Change fewer files at a time, or ask the user."
            ));
        }
        // If the change writes a file and then removes it, undo has to create that file anew. Only the step that first
        // wrote to it knows its mode, so that step must restore the mode.
        let removes_own_file =
            self.operations.iter().any(|operation| matches!(operation, Operation::RemovePlanned { .. }));
        for operation in &self.operations {
            self.record_operation(guard, operation, !removes_own_file, record)?;
        }
        self.check_removals()?;
        let record_bytes = record.finish().map_err(save_error)?;
        journal.set_stage(id, Stage::Draft, Stage::Begun).map_err(save_error)?;
        Ok(record_bytes)
    }

    /// Fails if anything that is to be removed has changed. Saving a large folder takes a while, and what another
    /// program puts in it meanwhile would be lost with no undo data.
    fn check_removals(&self) -> Result<()> {
        for operation in &self.operations {
            let Operation::Remove { entries, .. } = operation else { continue };
            for (path, metadata) in entries {
                check_unchanged(path, *metadata).map_err(|error| self.failure_at(path, &error))?;
            }
        }
        Ok(())
    }

    fn record_operation(
        &self,
        guard: &WriteGuard<'_>,
        operation: &Operation,
        may_keep_mode: bool,
        record: &mut Record,
    ) -> Result<()> {
        guard.check()?;
        let path = operation.path().into();
        let mut save = |old: &LoadedFile| record.save(&old.bytes[..], old.metadata).map_err(save_error);
        let step = match operation {
            Operation::MakeDir { implied, .. } => Step::MadeDir { path, implied: *implied },
            Operation::Create { new, .. } => Step::Wrote {
                path,
                before: None,
                hash: hash(&new.bytes),
                keeps_mode: false,
                executable: Some(new.executable),
            },
            Operation::Replace { old, new, .. } => {
                let keeps_mode = may_keep_mode && new.executable == old.executable;
                Step::Wrote {
                    path,
                    before: Some(save(old)?),
                    hash: hash(&new.bytes),
                    keeps_mode,
                    executable: Some(new.executable),
                }
            }
            Operation::Move { to, hash, .. } => Step::Moved { from: path, to: to.as_path().into(), hash: hash.clone() },
            Operation::RemovePlanned { old, .. } => Step::RemovedFile { path, before: save(old)? },
            Operation::Remove { entries, .. } => {
                for (path, metadata) in entries.iter().rev() {
                    guard.check()?;
                    self.record_removal(path, *metadata, record)?;
                }
                return Ok(());
            }
        };
        record.manifest.steps.push(step);

        // With this, a diff can still show the edit once a person has changed the file again.
        if let Operation::Create { new, .. } | Operation::Replace { new, .. } = operation
            && self.workspace.tracks_commands
            && new.bytes.len() <= self.workspace.limits.undo_bytes / 16
        {
            record.save_by_hash(Digest::of(&new.bytes), &new.bytes).map_err(save_error)?;
        }
        Ok(())
    }

    fn record_removal(&self, path: &Path, metadata: Metadata, record: &mut Record) -> Result<()> {
        let step = match metadata.kind {
            Kind::Dir => Step::RemovedDir { path: path.into(), attributes: metadata.into() },
            Kind::Symlink => {
                let target = fs::read_link(path).map_err(|error| self.failure_at(path, &error))?;
                Step::RemovedLink {
                    path: path.into(),
                    target: target.as_path().into(),
                    is_folder_link: metadata.is_folder_link,
                }
            }
            Kind::Special => return Ok(()),
            Kind::File => {
                let file = fs::open(path).map_err(|error| self.failure_at(path, &error))?;
                let before = record.save(file.take(metadata.size), Some(metadata)).map_err(save_error)?;
                Step::RemovedFile { path: path.into(), before }
            }
        };
        record.manifest.steps.push(step);
        Ok(())
    }

    fn failure_at(&self, path: &Path, error: &io::Error) -> ToolError {
        failure(error, &self.workspace.show(path))
    }
}

fn save_error(error: io::Error) -> ToolError {
    if is_shortage(&error) {
        return failure(&error, "the undo data");
    }
    error!(
        Failed,
        "the undo data could not be saved, so nothing was changed: {error}. It goes under XDG_STATE_HOME, or ~/{STATE_FOLDER}."
    )
}

/// Returns how many bytes of content `operation` replaces or removes.
fn bytes_lost(operation: &Operation) -> u64 {
    match operation {
        Operation::Replace { old, .. } | Operation::RemovePlanned { old, .. } => old.bytes.len() as u64,
        Operation::Remove { entries, .. } => {
            entries.iter().filter(|(_, metadata)| metadata.kind == Kind::File).map(|(_, metadata)| metadata.size).sum()
        }
        _ => 0,
    }
}

/// Applies one operation. `before_overwrite` gets the new content of a file that is about to be overwritten in place.
fn apply(
    operation: &Operation,
    batch: &mut Batch,
    before_overwrite: impl FnOnce(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    match operation {
        Operation::MakeDir { path, .. } => batch.make_dir(path),
        Operation::Create { path, new } => {
            // Only a copy has metadata, which is that of its source.
            let mode = new.metadata.map(|source| source.mode & 0o777);
            batch.create(path, &mut &new.bytes[..], Attributes { mode, owner: None })?;
            if new.executable && mode.is_none() {
                let mode = with_executable(existing_metadata(path)?.mode, true);
                batch.set_attributes(path, Attributes { mode: Some(mode), owner: None })?;
            }
            Ok(())
        }
        Operation::Replace { path, old, new } => {
            let seen = match old.metadata {
                Some(metadata) => metadata,
                None => existing_metadata(path)?,
            };
            let mode =
                if new.executable == old.executable { seen.mode } else { with_executable(seen.mode, new.executable) };
            batch.replace(path, &new.bytes, seen, mode, |_| before_overwrite(&new.bytes))
        }
        Operation::Move { from, to, .. } => batch.rename(from, to),
        Operation::Remove { path, .. } | Operation::RemovePlanned { path, .. } => batch.remove(path),
    }
}

fn existing_metadata(path: &Path) -> io::Result<Metadata> {
    Ok(fs::metadata(path)?.ok_or(io::ErrorKind::NotFound)?)
}

/// Sets or clears the execute bits of `mode`. As with git, whoever may read an executable file may run it.
pub(super) fn with_executable(mode: u32, executable: bool) -> u32 {
    if executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 }
}
