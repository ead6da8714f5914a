//! A snapshot with the commands that are running in its roots.

mod attribute;

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::Receipt;
use super::command::{Command, Phase};
use crate::outcome::ToolError;
use crate::workspace::Workspace;
use crate::workspace::journal::tag_of;
use crate::workspace::lock::Check;
use crate::workspace::snapshot::{Findings, RunningNote, Snapshot};

/// How long after its last heartbeat a command may still run: until the next was due, and then until it is killed.
const LIFE_AFTER_HEARTBEAT: Duration = Duration::from_secs(5);

pub(super) struct Session {
    pub(super) snapshot: Snapshot,
    /// These are in the order of their start.
    commands: Vec<Command>,
    /// The paths that this toolkit's edits, or anyone's that were cut short, have changed since the snapshot was saved.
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
        // A command gets a moment to end after its host's death, and what it changes until then must be recorded too.
        while notes.iter().any(|note| snapshot.slot.has_processes(&note.id)) && Some(SystemTime::now()) < dead_by {
            check().map_err(io::Error::other)?;
            std::thread::sleep(Duration::from_millis(10));
        }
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
        if command.phase == Phase::Running && command.parts.is_empty() && command.unrecorded.is_empty() {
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
}
