//! One tracked command, and how its changes are written to the journal.
//!
//! A command that runs across an edit or another command needs more than one record, so that the journal has every
//! change to a file in order. Its last record names the earlier ones as its parts, and has the id that it is undone by.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use crate::workspace::Workspace;
use crate::workspace::journal::{Stage, make_id, tag_of};
use crate::workspace::record::{CommandChange, Record, StoredPath};
use crate::workspace::snapshot::Snapshot;
use crate::workspace::state::{Difference, Differences, Move, Reason};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Running,
    /// It needs a receipt, and then goes on running.
    Reporting,
    /// It has ended, but not all of its changes have been recorded.
    Ended,
    /// It has ended, and nothing is left to do.
    Settled,
}

#[derive(Default)]
pub(super) struct Command {
    /// This has the form of a change's id, for the time of the start, but no record has it.
    pub(super) id: String,
    pub(super) text: String,
    pub(super) phase: Phase,
    /// Whether its host has died, so that this is another process's view of it.
    pub(super) is_recovered: bool,
    /// What has changed since its host died.
    pub(super) later: Vec<StoredPath>,
    /// What has changed since its last record.
    pub(super) unrecorded: Differences,
    /// What has changed since its start.
    pub(super) differences: Differences,
    /// What changed while another command ran too, whichever of them it has been recorded for.
    pub(super) uncertain: BTreeSet<PathBuf>,
    /// Whether some of that is recorded beyond the reach of its caller's marks. An undo needs a record to say so.
    pub(super) needs_record: bool,
    /// The folders that are not covered, and have changed.
    pub(super) uncovered_folders: BTreeMap<PathBuf, Reason>,
    /// What is not covered, and has been renamed.
    pub(super) moves: Vec<Move>,
    /// How many of those are in a record.
    pub(super) recorded_moves: usize,
    /// The ids of its records, oldest first.
    pub(super) parts: Vec<String>,
    /// How many of those can be undone. The others wait for the command's end.
    pub(super) published: usize,
}

impl Command {
    /// Returns the id by which all that has been published is undone.
    pub(super) fn change_id(&self) -> Option<&String> {
        self.parts[..self.published].last()
    }

    pub(super) fn add_uncovered(
        &mut self,
        folders: impl Iterator<Item = (PathBuf, Reason)>,
        moves: impl Iterator<Item = Move>,
    ) {
        self.uncovered_folders.extend(folders);
        for moved in moves {
            self.uncovered_folders.remove(&moved.from.0);
            self.uncovered_folders.remove(&moved.to.0);
            self.moves.push(moved);
        }
    }

    /// Writes what is unrecorded to the journal. If a receipt is due, it also makes all of its records undoable.
    pub(super) fn save(&mut self, workspace: &Workspace, snapshot: &Snapshot) -> io::Result<()> {
        let is_due = self.phase != Phase::Running;
        let has_remarks = self.needs_record || (!self.uncertain.is_empty() && !self.parts.is_empty());
        if !self.unrecorded.is_empty() || self.recorded_moves < self.moves.len() || (is_due && has_remarks) {
            self.write_record(workspace, snapshot)?;
            self.needs_record &= !is_due;
        }
        while is_due && let Some(part) = self.parts.get(self.published) {
            match workspace.journal.set_stage(part, Stage::Part, Stage::Done) {
                Ok(()) if !self.is_recovered => workspace.journal.add_own(part),
                // The part has been pruned, or its dead host had got this far.
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
            self.published += 1;
        }
        Ok(())
    }

    fn write_record(&mut self, workspace: &Workspace, snapshot: &Snapshot) -> io::Result<()> {
        let journal = &workspace.journal;
        let id = self.new_record_id(workspace, snapshot)?;
        let written = journal.create_draft(&id).and_then(|mut record| {
            self.fill(&mut record, snapshot, journal.max_bytes)?;
            let bytes = record.finish()?;
            snapshot.slot.add_part(&self.id, &id)?;
            journal.set_stage(&id, Stage::Draft, Stage::Part)?;
            Ok(bytes)
        });
        let bytes = written.inspect_err(|_| journal.remove(&id))?;
        self.parts.push(id);
        self.unrecorded = Differences::default();
        self.recorded_moves = self.moves.len();
        journal.make_room(bytes);
        Ok(())
    }

    fn new_record_id(&self, workspace: &Workspace, snapshot: &Snapshot) -> io::Result<String> {
        let tag = tag_of(&self.id);
        if !self.is_recovered {
            return Ok(workspace.journal.next_id(tag));
        }
        // The command ran before whatever has been done or marked since its host died, and must sort before that.
        let taken = workspace.journal.list()?;
        let mut ids = (snapshot.saved_at + 1..).map(|time| make_id(time, tag));
        let is_free = |id: &String| taken.iter().all(|record| record.id != *id);
        Ok(ids.find(is_free).unwrap_or_default())
    }

    fn fill(&self, record: &mut Record, snapshot: &Snapshot, max_bytes: u64) -> io::Result<()> {
        let contents = &snapshot.contents;
        let mut change = self.describe();
        // Only a diff needs the new contents, and only if the files have changed again. So they must not push older
        // changes out of the journal.
        let mut room_for_new = max_bytes / 16;
        for difference in self.unrecorded.iter() {
            let [old, new] = [&difference.before, &difference.after].map(|state| state.hash());
            change.secrets.extend([old, new].into_iter().flatten().filter(|hash| snapshot.secrets.contains(hash)));
            // A copy of a long log, each time that it has grown, would soon fill the journal.
            if let (Some(old), Some(new)) = (old, new)
                && old != new
                && contents.is_large(old)
                && is_same_writable_file(difference)
                && contents.starts_with(new, old)
            {
                change.prefixes.insert(old, (new, contents.size_of(old)));
                continue;
            }
            if let Some(old) = old {
                contents.copy_into(record, old)?;
            }
            if let Some(new) = new
                && let Some(room) = room_for_new.checked_sub(contents.size_of(new))
            {
                contents.copy_into(record, new)?;
                room_for_new = room;
            }
        }
        record.manifest.command = Some(change);
        Ok(())
    }

    /// Returns all of the next record that has nothing to do with contents.
    fn describe(&self) -> CommandChange {
        let mut left: Vec<_> = self.later.iter().map(|path| (path.clone(), Reason::Later)).collect();
        if self.phase != Phase::Running {
            left.extend(self.uncovered_folders.iter().map(|(path, reason)| (path.as_path().into(), *reason)));
            let of_others = self.uncertain.iter().filter(|path| self.differences.get(path).is_none());
            left.extend(of_others.map(|path| (path.as_path().into(), Reason::Uncertain)));
        }
        CommandChange {
            differences: self.unrecorded.iter().cloned().collect(),
            moves: self.moves[self.recorded_moves..].to_vec(),
            left,
            parts: self.parts.clone(),
            overlapped: self.unrecorded.iter().any(|difference| self.uncertain.contains(difference.path())),
            recovered: self.is_recovered,
            ..CommandChange::default()
        }
    }
}

/// Whether a file was written to and not replaced, and can be written to again.
fn is_same_writable_file(difference: &Difference) -> bool {
    difference.is_same_file() && difference.after.mode().is_some_and(|mode| mode & 0o200 != 0)
}
