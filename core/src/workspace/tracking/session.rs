//! A snapshot with the commands that are running in its roots. It decides whose work each difference is.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Receipt;
use super::command::{Command, Phase};
use crate::os::fs;
use crate::outcome::ToolError;
use crate::workspace::Workspace;
use crate::workspace::history::History;
use crate::workspace::journal::{Stage, tag_of, time_of};
use crate::workspace::lock::Check;
use crate::workspace::record::Record;
use crate::workspace::snapshot::{Findings, RunningNote, Slots, Snapshot};
use crate::workspace::state::Difference;

/// How long after its last heartbeat a command may still run: until the next was due, and then until it is killed.
const LIFE_AFTER_HEARTBEAT: Duration = Duration::from_secs(5);

pub(super) struct Session {
    snapshot: Snapshot,
    /// These are in the order of their start.
    commands: Vec<Command>,
    /// The paths that this toolkit's edits have changed since the snapshot was saved.
    edited: HashSet<PathBuf>,
    /// If the commands' host has died, this is the time by which they had ended too.
    dead_by: Option<SystemTime>,
}

impl Session {
    pub(super) fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, commands: Vec::new(), edited: HashSet::new(), dead_by: None }
    }

    /// Records the changes of the commands that were running when the last holder of `snapshot` died.
    pub(super) fn recover(workspace: &Workspace, snapshot: Snapshot, check: Check<'_>) -> io::Result<()> {
        let notes = snapshot.slot.running()?;
        let dead_by = notes.iter().map(|note| note.alive_at + LIFE_AFTER_HEARTBEAT).max();
        let recovered = |RunningNote { id, parts, .. }| Command {
            id,
            parts,
            phase: Phase::Ended,
            is_recovered: true,
            ..Command::default()
        };
        let commands = notes.into_iter().map(recovered).collect();
        Self { commands, dead_by, ..Self::new(snapshot) }.sync(workspace, check)?;
        Ok(())
    }

    pub(super) fn has_commands(&self) -> bool {
        !self.commands.is_empty()
    }

    /// Whether a command of the caller with that `tag` is running.
    pub(super) fn runs_for(&self, tag: &str) -> bool {
        self.commands.iter().any(|command| tag_of(&command.id) == tag)
    }

    /// Whether to go on with this session. Someone may have deleted the snapshot's folder.
    pub(super) fn is_usable(&self) -> bool {
        self.has_commands() || self.snapshot.slot.path().is_dir()
    }

    /// Brings the snapshot up to date, and adds a command for the caller with that `tag`.
    ///
    /// Returns its id, and the file that notes it as running.
    pub(super) fn begin(
        &mut self,
        workspace: &Workspace,
        tag: &str,
        text: String,
        check: Check<'_>,
    ) -> io::Result<(String, File)> {
        self.sync(workspace, check)?;
        self.drop_settled();
        let id = workspace.journal.next_id(tag);
        let note = self.snapshot.slot.add_running(&id)?;
        self.commands.push(Command { id: id.clone(), text, ..Command::default() });
        Ok((id, note))
    }

    pub(super) fn set_phase(&mut self, id: &str, phase: Phase) {
        if let Some(command) = self.commands.iter_mut().find(|command| command.id == id) {
            command.phase = phase;
        }
    }

    /// Gives up a command that was never started. One that has ended is left alone.
    pub(super) fn abandon(&mut self, id: &str) {
        let Some(command) = self.commands.iter_mut().find(|command| command.id == id) else { return };
        if command.phase == Phase::Running && command.differences.is_empty() {
            command.phase = Phase::Settled;
            self.snapshot.slot.remove_running(id);
            self.drop_settled();
        } else {
            command.phase = Phase::Ended;
        }
    }

    pub(super) fn note_edit(&mut self, paths: Vec<PathBuf>) {
        self.edited.extend(paths);
    }

    /// Brings the snapshot up to date, and records what the commands have changed. Returns the time of that.
    ///
    /// The snapshot is saved last. So whatever fails or dies before then, the next attempt finds the same differences.
    pub(super) fn sync(&mut self, workspace: &Workspace, check: Check<'_>) -> io::Result<u64> {
        let mut findings = Findings::default();
        let wanted = if self.has_commands() { Some(&mut findings) } else { None };
        let refreshed = self.snapshot.refresh(workspace, wanted, check);
        self.attribute(workspace, findings);
        refreshed?;

        for command in &mut self.commands {
            command.save(workspace, &self.snapshot)?;
        }
        let time = workspace.journal.next_time();
        self.snapshot.save(time, workspace.journal.max_bytes)?;
        self.edited.clear();
        for command in &mut self.commands {
            if command.phase == Phase::Ended {
                self.snapshot.slot.remove_running(&command.id);
                command.phase = Phase::Settled;
            } else if command.phase == Phase::Reporting {
                command.phase = Phase::Running;
            }
        }
        Ok(time)
    }

    pub(super) fn drop_settled(&mut self) {
        self.commands.retain(|command| command.phase != Phase::Settled);
    }

    pub(super) fn receipt(&self, workspace: &Workspace, id: &str, problem: Option<ToolError>) -> Receipt {
        match self.commands.iter().find(|command| command.id == id) {
            Some(command) => Receipt::new(workspace, command, &self.snapshot, problem),
            None => Receipt::default(),
        }
    }

    /// Gives each difference to one command, since two records of it could not both be undone.
    ///
    /// Among several, that is the one that has just ended, or else the one that started last. The usual case is a
    /// short command beside a server that has run for a long time.
    fn attribute(&mut self, workspace: &Workspace, mut findings: Findings) {
        let ending = self.commands.iter().rposition(|command| command.phase != Phase::Running);
        let Some(owner) = ending.or(self.commands.len().checked_sub(1)) else { return };
        let is_edited = |path: &Path| path.ancestors().any(|outer| self.edited.contains(outer));
        findings.uncovered_folders.retain(|path, _| !is_edited(path));
        self.commands[owner].uncovered_folders.extend(findings.uncovered_folders);
        findings.differences.retain(|difference| !is_edited(difference.path()));
        if findings.differences.is_empty() {
            return;
        }

        let others = self.changes_by_others(workspace);
        let is_another_running =
            || Slots::of(workspace).is_ok_and(|slots| slots.is_another_running(&self.snapshot.slot));
        let is_shared = self.commands.len() > 1 || others.has_commands || is_another_running();
        for found in findings.differences {
            let path = found.path().to_path_buf();
            let recorded = others.differences.get(&path);
            let own = match recorded {
                Some(recorded) => remainder(found, recorded),
                None => Some(found),
            };
            if recorded.is_none() && self.dead_by.is_some_and(|time| has_changed_since(&path, time)) {
                self.commands[owner].later.push(path.as_path().into());
                continue;
            }
            let is_an_edit = own.is_none() && !others.has_commands;
            if !is_an_edit && (is_shared || recorded.is_some()) {
                for command in &mut self.commands {
                    command.uncertain.insert(path.clone());
                }
            }
            if let Some(own) = own {
                self.commands[owner].differences.push(own.clone());
                self.commands[owner].unrecorded.push(own);
            }
        }
    }

    /// Returns what other toolkits have recorded since the snapshot was saved, as far as that can be read.
    fn changes_by_others(&self, workspace: &Workspace) -> History {
        let mut history = History::default();
        let journal = &workspace.journal;
        for listed in journal.list().unwrap_or_default().iter().rev() {
            if time_of(&listed.id) <= Some(self.snapshot.saved_at) {
                break;
            }
            if (listed.stage.can_be_undone() || listed.stage == Stage::Part)
                && let Ok(record) = journal.record_path(&listed.id, listed.stage).and_then(Record::open)
            {
                let _ = history.add_earlier(workspace, &record);
            }
        }
        history
    }
}

/// Returns what is left of the difference `found`, given what another record says about the same path.
fn remainder(mut found: Difference, recorded: &Difference) -> Option<Difference> {
    if !found.after.has_content_of(&recorded.after) {
        return Some(found);
    }
    // That record's change came last, so the command's own ended where that one began.
    found.after = recorded.before.clone();
    if found.before.has_content_of(&found.after) { None } else { Some(found) }
}

/// Whether what is at `path` is known to have changed after `time`. Nothing tells when a file was deleted.
fn has_changed_since(path: &Path, time: SystemTime) -> bool {
    let time = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let is_later = |metadata: fs::Metadata| metadata.changed > (time.as_secs() as i64, time.subsec_nanos().into());
    // A folder's time also moves with its entries, so it says nothing about when the folder was made.
    fs::metadata(path).is_ok_and(|found| found.is_some_and(|it| it.kind != fs::Kind::Dir && is_later(it)))
}
