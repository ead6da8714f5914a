//! Carries out a planned change: undo data first, then every operation or none.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::OFlags;

use super::batch::{Batch, unchanged};
use super::change::{Change, Operation};
use super::journal::Stage;
use super::record::{Record, Step};
use super::staging::Attributes;
use super::sys::{self, Kind, Metadata, failure};
use super::writing::{Requester, Writing};
use super::{Loaded, hash};
use crate::outcome::{Result, error};
use crate::tool::Event;

impl Change<'_> {
    /// The change's id, or `None` if there was nothing to do.
    pub(crate) fn commit(self, requester: Requester) -> Result<Option<String>> {
        if self.operations.is_empty() {
            return Ok(None);
        }
        let writing = Writing::begin(self.context, requester)?;
        if !self.is_one_rename() {
            writing.defer_signals()?;
        }
        let journal = &self.workspace.journal;
        let (id, mut record) = journal.draft(self.context.caller()).map_err(unsaved)?;
        let size = self.save_undo_data(&writing, &id, &mut record).inspect_err(|_| journal.forget(&id))?;

        let mut batch = Batch::default();
        let applied = self.operations.iter().try_for_each(|operation| {
            writing.check()?;
            // A file that is overwritten in place has only its undo data to fall back on.
            let before_rewrite = |new: &[u8]| {
                writing.defer_signals().map_err(io::Error::other)?;
                record.sync()?;
                journal.keep_written(&id, new)
            };
            operation
                .apply(&mut batch, before_rewrite)
                .map_err(|error| failure(&error, &self.workspace.show(operation.path())))
        });
        if let Err(unfinished) = batch.finish(applied) {
            if unfinished.taken_back {
                journal.forget(&id)
            } else {
                journal.adopt(&id, size)
            }
            return Err(unfinished.error);
        }
        // The change stands whatever happens here, and can be undone from either stage.
        journal.forget_written(&id);
        let _ = journal.advance(&id, Stage::Begun, Stage::Done);
        journal.adopt(&id, size);
        self.context.clock().note_change();
        self.context.emit(|call_id| Event::Changed { call_id, paths: self.paths() });
        Ok(Some(id))
    }

    /// Whether the change lands in one step, unless a file has to be overwritten in place.
    fn is_one_rename(&self) -> bool {
        let mut operations =
            self.operations.iter().skip_while(|operation| matches!(operation, Operation::MakeDir { .. }));
        match (operations.next(), operations.next()) {
            (None, _) | (Some(Operation::Create { .. } | Operation::Replace { .. }), None) => true,
            (Some(Operation::Remove { entries, .. }), None) => entries.len() == 1,
            // A move is a copy, if it leads to another file system.
            _ => false,
        }
    }

    fn paths(&self) -> Vec<String> {
        let paths = self.operations.iter().flat_map(|operation| match operation {
            Operation::MakeDir { implied: true, .. } => vec![],
            Operation::Move { from, to, .. } => vec![from.as_path(), to],
            other => vec![other.path()],
        });
        self.workspace.show_once(paths)
    }

    fn save_undo_data(&self, writing: &Writing<'_>, id: &str, record: &mut Record) -> Result<u64> {
        let journal = &self.workspace.journal;
        let size: u64 = self.operations.iter().map(Operation::bytes_lost).sum();
        if size > journal.max_bytes {
            let limit = journal.max_bytes;
            return Err(error!(
                TooLarge,
                "`undo` would have to keep {size} bytes, past its limit of {limit} (limits.undo_bytes). Nothing was changed."
            ));
        }
        // Undo makes such a file anew, and only the step that first wrote to it knows its mode.
        let removes_own_file =
            self.operations.iter().any(|operation| matches!(operation, Operation::RemovePlanned { .. }));
        for operation in &self.operations {
            self.record(writing, operation, !removes_own_file, record)?;
        }
        self.check_removals()?;
        let size = record.seal().map_err(unsaved)?;
        journal.advance(id, Stage::Draft, Stage::Begun).map_err(unsaved)?;
        Ok(size)
    }

    /// Saving a large folder takes a while. What another program puts in it meanwhile would be lost with no undo data.
    fn check_removals(&self) -> Result<()> {
        for operation in &self.operations {
            let Operation::Remove { entries, .. } = operation else { continue };
            for (path, metadata) in entries {
                unchanged(path, *metadata).map_err(|error| failure(&error, &self.workspace.show(path)))?;
            }
        }
        Ok(())
    }

    fn record(
        &self,
        writing: &Writing<'_>,
        operation: &Operation,
        may_keep_mode: bool,
        record: &mut Record,
    ) -> Result<()> {
        writing.check()?;
        let path = operation.path().into();
        let mut save = |old: &Loaded| record.save(&old.bytes[..], old.metadata).map_err(unsaved);
        let step = match operation {
            Operation::MakeDir { implied, .. } => Step::MadeDir { path, implied: *implied },
            Operation::Create { new, .. } => {
                Step::Wrote { path, before: None, hash: hash(&new.bytes), keeps_mode: false }
            }
            Operation::Replace { old, new, .. } => {
                let keeps_mode = may_keep_mode && new.executable == old.executable;
                Step::Wrote { path, before: Some(save(old)?), hash: hash(&new.bytes), keeps_mode }
            }
            Operation::Move { to, hash, .. } => Step::Moved { from: path, to: to.as_path().into(), hash: hash.clone() },
            Operation::RemovePlanned { old, .. } => Step::RemovedFile { path, before: save(old)? },
            Operation::Remove { entries, .. } => {
                for (path, metadata) in entries.iter().rev() {
                    writing.check()?;
                    self.record_removal(path, *metadata, record)?;
                }
                return Ok(());
            }
        };
        record.steps.push(step);
        Ok(())
    }

    fn record_removal(&self, path: &Path, metadata: Metadata, record: &mut Record) -> Result<()> {
        let failed = |error| failure(&error, &self.workspace.show(path));
        let step = match metadata.kind {
            Kind::Dir => Step::RemovedDir { path: path.into(), rights: metadata.into() },
            Kind::Symlink => {
                Step::RemovedLink { path: path.into(), target: sys::read_link(path).map_err(failed)?.as_path().into() }
            }
            _ => {
                let file = File::from(sys::open(path, OFlags::RDONLY).map_err(failed)?);
                let before = record.save(io::Read::take(file, metadata.size), Some(metadata)).map_err(unsaved)?;
                Step::RemovedFile { path: path.into(), before }
            }
        };
        record.steps.push(step);
        Ok(())
    }
}

fn unsaved(error: io::Error) -> crate::ToolError {
    if sys::is_shortage(&error) {
        return failure(&error, "the undo data");
    }
    error!(
        Failed,
        "the undo data could not be saved, so nothing was changed: {error}. It goes under XDG_STATE_HOME, or ~/.local/state."
    )
}

impl Operation {
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::MakeDir { path, .. }
            | Self::Create { path, .. }
            | Self::Replace { path, .. }
            | Self::Move { from: path, .. } => path,
            Self::Remove { path, .. } | Self::RemovePlanned { path, .. } => path,
        }
    }

    fn bytes_lost(&self) -> u64 {
        match self {
            Self::Replace { old, .. } | Self::RemovePlanned { old, .. } => old.bytes.len() as u64,
            Self::Remove { entries, .. } => entries
                .iter()
                .filter(|(_, metadata)| metadata.kind == Kind::File)
                .map(|(_, metadata)| metadata.size)
                .sum(),
            _ => 0,
        }
    }

    /// `before_rewrite` gets the new content of a file that is about to be overwritten in place.
    fn apply(&self, batch: &mut Batch, before_rewrite: impl FnOnce(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let now = |path| sys::metadata(path)?.ok_or(io::Error::from(rustix::io::Errno::NOENT));
        match self {
            Self::MakeDir { path, .. } => batch.make_dir(path),
            Self::Create { path, new } => {
                batch.create(path, &mut &new.bytes[..], Attributes::default())?;
                match new.executable {
                    true => batch.set_attributes(
                        path,
                        Attributes { mode: Some(with_execute(now(path)?.mode, true)), owner: None },
                    ),
                    false => Ok(()),
                }
            }
            Self::Replace { path, old, new } => {
                let seen = old.metadata.map_or_else(|| now(path), Ok)?;
                let mode =
                    if new.executable == old.executable { seen.mode } else { with_execute(seen.mode, new.executable) };
                batch.replace(path, &new.bytes, seen, mode, |_| before_rewrite(&new.bytes))
            }
            Self::Move { from, to, .. } => batch.rename(from, to),
            Self::Remove { path, .. } | Self::RemovePlanned { path, .. } => batch.remove(path),
        }
    }
}

/// Whoever may read the file may run it, as git does it.
fn with_execute(mode: u32, executable: bool) -> u32 {
    if executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 }
}
