//! Undoes changes, newest first, and all of them or none.
//!
//! A change counts as interrupted from the moment that its undo begins, so an undo that is killed can be run again.

use std::io;
use std::path::PathBuf;

use super::batch::Batch;
use super::journal::{MAX_CHANGES, Stage};
use super::lock::Locks;
use super::record::{Record, Step};
use super::reverse::Reverser;
use super::writing::{Requester, WriteGuard};
use super::{Workspace, failure};
use crate::os::is_shortage;
use crate::outcome::{Result, ToolError, error};
use crate::text::clip;
use crate::tool::{Event, Preview, ToolContext};

pub(crate) enum UndoTarget {
    Latest,
    /// The change with this id.
    Change(String),
    /// Everything that this toolkit has done since [`Workspace::checkpoint`] returned this mark.
    Since(String),
}

impl Workspace {
    /// Returns a mark for the present point in this toolkit's history.
    pub(crate) fn checkpoint(&self) -> String {
        self.journal.mark()
    }

    pub(crate) fn preview_undo(&self, context: &ToolContext, which: &UndoTarget) -> Result<Preview> {
        let _locks = Locks::on_roots(self, context)?;
        let ids = self.change_ids(context, which)?;
        let records = ids.iter().map(|id| self.open_record(context, id)).collect::<Result<Vec<_>>>()?;
        let paths = self.show_distinct(records.iter().flat_map(|(record, _)| &record.steps).map(Step::path));
        let message =
            format!("Undo {}, which changed {}?", ids.join(", "), clip(&paths.join(", "), 4000).escape_debug());
        Ok(Preview { message: Some(message), fingerprint: Some(fingerprint(&ids)), ..Preview::default() })
    }

    /// Undoes changes. Returns their ids, and the paths that this touched.
    pub(crate) fn undo(
        &self,
        context: &ToolContext,
        which: &UndoTarget,
        requester: Requester,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let _locks = Locks::on_roots(self, context)?;
        let ids = self.change_ids(context, which)?;
        if let Some(approved) = context.approved_fingerprint().get()
            && *approved != fingerprint(&ids)
        {
            return Err(Preview::outdated());
        }
        let guard = WriteGuard::begin(context, requester)?;
        guard.defer_signals()?;

        let mut batch = Batch::default();
        let mut touched = Vec::new();
        let reversed = self.reverse_all(&guard, &ids, &mut batch, &mut touched);
        if let Err(failed) = batch.finish(reversed) {
            if !failed.is_rolled_back {
                // Any of these changes may be undone in part, so they are all marked as interrupted.
                for id in &ids {
                    let _ = self.journal.set_stage(id, Stage::Done, Stage::Begun);
                    let _ = self.journal.set_stage(id, Stage::Draft, Stage::Begun);
                }
            }
            return Err(failed.error);
        }
        for id in &ids {
            self.journal.remove(id);
        }

        touched.sort();
        let paths = self.show_distinct(touched.iter().map(PathBuf::as_path));
        if !paths.is_empty() {
            context.clock().note_change();
            context.emit(|call_id| Event::Changed { call_id, paths: paths.clone() });
        }
        Ok((ids, paths))
    }

    /// Returns the ids of the changes that `which` stands for, newest first.
    fn change_ids(&self, context: &ToolContext, which: &UndoTarget) -> Result<Vec<String>> {
        match which {
            UndoTarget::Change(id) => Ok(vec![id.clone()]),
            UndoTarget::Since(mark) => self.journal.since(mark, context.caller()),
            UndoTarget::Latest => match self.journal.latest(context.caller()).map_err(read_error)? {
                Some(id) => Ok(vec![id]),
                None => Err(error!(NotFound, "there is no change to undo.")),
            },
        }
    }

    fn open_record(&self, context: &ToolContext, id: &str) -> Result<(Record, Stage)> {
        if let Some(found) = self.journal.open(id, context.caller()).map_err(read_error)? {
            return Ok(found);
        }
        let why = format!(
            "it is unknown, undone already, or past the {MAX_CHANGES} changes and limits.undo_bytes that are kept"
        );
        Err(error!(NotFound, "{} is not a change that can be undone: {why}.", clip(id, 60)))
    }

    fn reverse_all(
        &self,
        guard: &WriteGuard<'_>,
        ids: &[String],
        batch: &mut Batch,
        touched: &mut Vec<PathBuf>,
    ) -> Result<()> {
        for (index, id) in ids.iter().enumerate() {
            // Once an older change is being undone, the files no longer fit the undo data of the newer one before it.
            if index > 0 {
                self.set_stage_in_batch(batch, &ids[index - 1], Stage::Begun, Stage::Draft)?;
            }
            let (record, stage) = self.open_record(guard.context, id)?;
            self.set_stage_in_batch(batch, id, stage, Stage::Begun)?;
            let was_interrupted = stage != Stage::Done;
            let reverser = Reverser { workspace: self, guard, batch, id, record: &record, was_interrupted };
            touched.extend(reverser.run()?);
        }
        Ok(())
    }

    fn set_stage_in_batch(&self, batch: &mut Batch, id: &str, from: Stage, to: Stage) -> Result<()> {
        let failed = |error| error!(Failed, "the undo data could not be updated: {error}.");
        let from = self.journal.record_path(id, from).map_err(failed)?;
        let to = self.journal.record_path(id, to).map_err(failed)?;
        batch.rename_undo_data(from, to).map_err(failed)
    }
}

/// Identifies an undo, so that an approval of it cannot be used for another.
fn fingerprint(ids: &[String]) -> String {
    ids.join(" ")
}

fn read_error(error: io::Error) -> ToolError {
    if is_shortage(&error) {
        return failure(&error, "the undo data");
    }
    error!(Failed, "the undo data could not be read: {error}.")
}
