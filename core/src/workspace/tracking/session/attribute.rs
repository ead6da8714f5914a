//! Decides whose work each difference is. No system says who wrote a file, so this goes by when it changed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Session;
use crate::os::fs;
use crate::workspace::Workspace;
use crate::workspace::history::History;
use crate::workspace::journal::{Stage, tag_of, time_of};
use crate::workspace::record::Record;
use crate::workspace::snapshot::{Findings, Slots};
use crate::workspace::staging::is_temporary;
use crate::workspace::state::{Difference, State};
use crate::workspace::tracking::command::Phase;

impl Session {
    /// Gives each difference to one command, since two records of it could not both be undone.
    ///
    /// Among several, that is the one that has just ended, or else the one that started last. The usual case is a
    /// short command beside a server that has run for a long time.
    pub(super) fn attribute(&mut self, workspace: &Workspace, findings: Findings) {
        let ending = self.commands.iter().rposition(|command| command.phase != Phase::Running);
        let Some(likeliest) = ending.or(self.commands.len().checked_sub(1)) else { return };
        let mut others = History::default();
        if !findings.differences.iter().all(|difference| is_within(&self.edited, difference.path())) {
            others = self.changes_by_others(workspace);
        }
        let is_edited = |path: &Path| is_within(&self.edited, path);
        let command = &mut self.commands[likeliest];
        let moves = findings.moves().into_iter().filter(|moved| !is_edited(&moved.to.0));
        command.add_uncovered(findings.uncovered_folders.into_iter().filter(|(path, _)| !is_edited(path)), moves);
        let mut differences = findings.differences;
        // What an edit writes to a file with hard links shows under the file's other names too.
        let is_recorded = |found: &Difference| others.differences.get(found.path()).is_some();
        let explained = differences.iter().filter(|found| is_edited(found.path()) || is_recorded(found));
        let written: HashSet<_> = explained.filter_map(inode_written_to).collect();
        let is_other_name =
            |found: &Difference| !is_recorded(found) && inode_written_to(found).is_some_and(|it| written.contains(&it));
        differences.retain(|found| !is_edited(found.path()) && !is_other_name(found));
        if differences.is_empty() {
            return;
        }

        let is_another_running =
            || Slots::of(workspace).is_ok_and(|slots| slots.is_any_running(Some(&self.snapshot.slot)));
        let is_shared = self.commands.len() > 1 || others.has_commands || is_another_running();
        for found in differences {
            let path = found.path().to_path_buf();
            let recorded = others.differences.get(&path);
            if recorded.is_none() && self.dead_by.is_some_and(|time| has_changed_since(&path, time)) {
                self.commands[likeliest].later.push(path.as_path().into());
                continue;
            }
            let rest = match recorded {
                Some(recorded) => remainder(found, recorded),
                None => Some(found),
            };
            let owner = rest.as_ref().map(|rest| self.writer_of_log(rest).unwrap_or(likeliest));
            let is_an_edit = rest.is_none() && !others.has_commands;
            if !is_an_edit && (is_shared || recorded.is_some()) {
                self.note_uncertain(&path, owner);
            }
            if let (Some(rest), Some(owner)) = (rest, owner) {
                self.commands[owner].differences.push(rest.clone());
                self.commands[owner].unrecorded.push(rest);
            }
        }
    }

    /// If `found` only adds to a file as a running command left it, returns that command.
    ///
    /// A server's log grows during every other command. As their work, it would keep them all from being undone.
    fn writer_of_log(&self, found: &Difference) -> Option<usize> {
        let (old, new) = (found.before.hash()?, found.after.hash()?);
        let left_it = |difference: &Difference| difference.after.hash() == Some(old);
        let writer =
            self.commands.iter().position(|command| command.differences.get(found.path()).is_some_and(left_it))?;
        if self.snapshot.contents.starts_with(new, old) { Some(writer) } else { None }
    }

    /// Tells every command that it may have changed `path`, which is recorded for `owner` or else by another toolkit.
    fn note_uncertain(&mut self, path: &Path, owner: Option<usize>) {
        let owners_tag = owner.map(|owner| tag_of(&self.commands[owner].id).to_owned());
        for command in &mut self.commands {
            command.uncertain.insert(path.into());
            command.needs_record |= owners_tag.as_deref() != Some(tag_of(&command.id));
        }
    }

    /// Returns what other toolkits have recorded since the snapshot was saved, as far as that can be read.
    ///
    /// An edit or an undo that was cut short may have left its paths in any state, so those count as edited from now on.
    fn changes_by_others(&mut self, workspace: &Workspace) -> History {
        let mut history = History::default();
        let journal = &workspace.journal;
        for listed in journal.list().unwrap_or_default().iter().rev() {
            if time_of(&listed.id) <= Some(self.snapshot.saved_at) {
                break;
            }
            if (listed.stage.can_be_undone() || listed.stage == Stage::Part)
                && let Ok(record) = journal.record_path(&listed.id, listed.stage).and_then(Record::open)
            {
                let undoing = record.manifest.command.as_ref().map_or(&[][..], |command| &command.undoing);
                if !undoing.is_empty() {
                    self.edited.extend(undoing.iter().map(|path| path.0.clone()));
                } else if listed.stage == Stage::Begun {
                    self.edited.extend(record.manifest.all_paths().map(PathBuf::from));
                } else {
                    let _ = history.add_earlier(workspace, &record);
                }
            }
        }
        history
    }
}

/// Whether `path` is or lies in one of the `edited` paths, or in a temporary name that an edit has left.
fn is_within(edited: &HashSet<PathBuf>, path: &Path) -> bool {
    path.ancestors().any(|outer| edited.contains(outer) || outer.file_name().is_some_and(is_temporary))
}

/// Returns the inode of a file that has been written to, and not replaced.
fn inode_written_to(difference: &Difference) -> Option<u64> {
    match difference.after {
        State::File { inode, .. } if inode != 0 && difference.is_same_file() => Some(inode),
        _ => None,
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
