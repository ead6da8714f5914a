//! Undoes changes, newest first, and all of them or none.
//!
//! A change counts as interrupted from the moment that its undo begins, so an undo that is killed can be run again.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::batch::Batch;
use super::journal::{MAX_CHANGES, Selection, Stage, caller_tag, read_error};
use super::kept::Kept;
use super::lock::Locks;
use super::record::Record;
use super::reverse::Reverser;
use super::state::Reason;
use super::writing::{Requester, WriteGuard};
use super::{NotCovered, Workspace};
use crate::outcome::{Result, error};
use crate::text::clip;
use crate::tool::{Preview, ToolContext};

pub(crate) enum UndoTarget {
    Latest,
    /// The change with this id.
    Change(String),
    /// Everything that has been done since [`Workspace::checkpoint`] returned this mark.
    Since(String),
}

/// What an undo has done, and what it has left.
#[derive(Default)]
pub(crate) struct Undone {
    /// The ids of the changes, newest first.
    pub(crate) ids: Vec<String>,
    pub(crate) paths: Vec<String>,
    /// The folder with the files that undoing a command has replaced or removed.
    pub(crate) kept: Option<PathBuf>,
    /// What the commands changed, and has not been taken back.
    pub(crate) not_covered: Vec<NotCovered>,
    pub(crate) has_commands: bool,
    /// Whether one of the commands ran beside another.
    pub(crate) overlapped: bool,
    /// Whether the host of one of the commands died while it ran.
    pub(crate) recovered: bool,
    /// Whether a command of the caller's is still running.
    pub(crate) is_command_running: bool,
    /// How many changes the caller has made since the mark through other toolkits.
    pub(crate) by_other_kits: usize,
}

/// An undo that is under way.
#[derive(Default)]
struct Progress {
    batch: Batch,
    kept: Kept,
    /// The paths to report.
    touched: Vec<PathBuf>,
    /// Every path that the records name, even a folder that was made only to hold something else.
    named: Vec<PathBuf>,
    left: BTreeMap<PathBuf, Reason>,
    undone: Undone,
}

impl Workspace {
    pub(crate) fn preview_undo(&self, context: &ToolContext, which: &UndoTarget) -> Result<Preview> {
        let _locks = Locks::on_roots(self, context)?;
        let ids = self.select(context, which)?.ids;
        let mut changed = Vec::<PathBuf>::new();
        for id in &ids {
            changed.extend(self.open_record(context, id)?.0.manifest.paths().map(Into::into));
        }
        let paths = self.show_distinct(changed.iter().map(PathBuf::as_path));
        let message =
            format!("Undo {}, which changed {}?", ids.join(", "), clip(&paths.join(", "), 4000).escape_debug());
        Ok(Preview { message: Some(message), fingerprint: Some(fingerprint(&ids)), ..Preview::default() })
    }

    pub(crate) fn undo(&self, context: &ToolContext, which: &UndoTarget, requester: Requester) -> Result<Undone> {
        let _locks = Locks::on_roots(self, context)?;
        let Selection { ids, by_other_kits } = self.select(context, which)?;
        if let Some(approved) = context.approved_fingerprint().get()
            && *approved != fingerprint(&ids)
        {
            return Err(Preview::outdated());
        }
        let guard = WriteGuard::begin(context, requester)?;
        guard.defer_signals()?;

        let notice = self.prepare_notice(context, &ids);
        let warning = self.leave_warning(&ids, notice.is_some());
        let mut progress = Progress::default();
        let drafts = self.sweep_drafts(&guard, &mut progress.batch);
        let reversed = self.reverse_all(&guard, &ids, &mut progress);
        let Progress { batch, kept, mut touched, named, mut left, undone } = progress;
        let finished = batch.finish(reversed);
        self.after_edit(|| named);
        if let Err(failed) = finished {
            if failed.is_rolled_back {
                kept.discard();
                self.remove_warning(warning);
            } else {
                // Any of these changes may be undone in part, so they are all marked as interrupted.
                for id in &ids {
                    let _ = self.journal.set_stage(id, Stage::Done, Stage::Begun);
                    let _ = self.journal.set_stage(id, Stage::Draft, Stage::Begun);
                }
            }
            return Err(failed.error);
        }
        for id in ids.iter().chain(&drafts) {
            self.journal.remove(id);
        }
        if let Some(differences) = notice {
            // Without the notice, the other toolkit only takes this undo for its command's work.
            let _ = self.leave_notice(differences);
        }
        self.remove_warning(warning);

        touched.sort();
        let paths = self.show_distinct(touched.iter().map(PathBuf::as_path));
        if !paths.is_empty() {
            context.report_changes(|| paths.clone());
        }
        // The other command that a path is recorded for may have been undone too.
        left.retain(|path, reason| *reason != Reason::Uncertain || touched.binary_search(path).is_err());
        let not_covered =
            left.into_iter().map(|(path, reason)| NotCovered { path: self.show(&path), reason }).collect();
        let kept = kept.finish(self.journal.max_bytes);
        let is_command_running = self.is_running_command(context.caller());
        Ok(Undone { ids, paths, kept, not_covered, is_command_running, by_other_kits, ..undone })
    }

    /// Returns the changes that `which` stands for.
    fn select(&self, context: &ToolContext, which: &UndoTarget) -> Result<Selection> {
        self.catch_up(context)?;
        let id = match which {
            UndoTarget::Since(mark) => return self.journal.since(mark, context.caller()),
            UndoTarget::Change(id) => id.clone(),
            UndoTarget::Latest => match self.journal.history(context.caller()).map_err(read_error)?.first() {
                Some(id) => id.clone(),
                None => return Err(error!(NotFound, "there is no change to undo. Change the files back yourself.")),
            },
        };
        let (record, _) = self.open_record(context, &id)?;
        let mut ids = vec![id];
        if let Some(command) = &record.manifest.command {
            ids.extend(self.journal.remaining_parts(&command.parts)?);
        }
        Ok(Selection { ids, by_other_kits: 0 })
    }

    fn open_record(&self, context: &ToolContext, id: &str) -> Result<(Record, Stage)> {
        if let Some(found) = self.journal.open(id, &caller_tag(context.caller())).map_err(read_error)? {
            return Ok(found);
        }
        let why = format!(
            "it is unknown, undone already, or past the {MAX_CHANGES} changes and limits.undo_bytes that are kept"
        );
        Err(error!(
            NotFound,
            "{} is not a change that can be undone: {why}. Check the `change_id`, or leave it out for the latest.",
            clip(id, 60)
        ))
    }

    /// Has `batch` delete the temporary names that a killed undo has left beside the changes that it got through.
    ///
    /// Returns the ids of those changes, and of all other drafts. We hold the locks, so nobody is writing one.
    fn sweep_drafts(&self, guard: &WriteGuard<'_>, batch: &mut Batch) -> Vec<String> {
        let mut drafts = Vec::new();
        for listed in self.journal.list().unwrap_or_default() {
            if listed.stage != Stage::Draft {
                continue;
            }
            let id = &listed.id;
            if let Ok(record) = self.journal.record_path(id, Stage::Draft).and_then(Record::open) {
                let mut reverser = Reverser {
                    workspace: self,
                    guard,
                    batch,
                    id,
                    record: &record,
                    was_interrupted: true,
                    unknown_contents: None,
                };
                reverser.remove_stale_temporaries();
            }
            drafts.push(listed.id);
        }
        drafts
    }

    fn reverse_all(&self, guard: &WriteGuard<'_>, ids: &[String], progress: &mut Progress) -> Result<()> {
        let Progress { batch, kept, touched, named, left, undone } = progress;
        for (index, id) in ids.iter().enumerate() {
            // Once an older change is being undone, the files no longer fit the undo data of the newer one before it.
            if index > 0 {
                self.set_stage_in_batch(batch, &ids[index - 1], Stage::Begun, Stage::Draft)?;
            }
            let (record, stage) = self.open_record(guard.context, id)?;
            self.set_stage_in_batch(batch, id, stage, Stage::Begun)?;
            named.extend(record.manifest.all_paths().map(PathBuf::from));
            let was_interrupted = stage != Stage::Done;
            let reverser = Reverser {
                workspace: self,
                guard,
                batch,
                id,
                record: &record,
                was_interrupted,
                unknown_contents: None,
            };
            match &record.manifest.command {
                Some(command) => {
                    let reversed = reverser.run_command(command, kept)?;
                    touched.extend(reversed.touched);
                    left.extend(command.left.iter().map(|(path, reason)| (path.0.clone(), *reason)));
                    left.extend(reversed.left);
                    undone.has_commands = true;
                    undone.overlapped |= command.overlapped;
                    undone.recovered |= command.recovered;
                }
                None => {
                    let unknown_contents = (stage == Stage::Rewriting).then_some(&mut *kept);
                    touched.extend(Reverser { unknown_contents, ..reverser }.run()?);
                }
            }
        }
        Ok(())
    }

    fn set_stage_in_batch(&self, batch: &mut Batch, id: &str, from: Stage, to: Stage) -> Result<()> {
        let failed =
            |error| error!(Failed, "the undo data could not be updated: {error}. Read the files to see their state.");
        let from = self.journal.record_path(id, from).map_err(failed)?;
        let to = self.journal.record_path(id, to).map_err(failed)?;
        batch.rename_undo_data(from, to).map_err(failed)
    }
}

/// Identifies an undo, so that an approval of it cannot be used for another.
fn fingerprint(ids: &[String]) -> String {
    ids.join(" ")
}
