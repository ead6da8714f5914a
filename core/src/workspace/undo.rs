//! Takes changes back, newest step first, all or none.
//!
//! A change counts as interrupted from the moment that its undo begins, so an undo that is killed can be run again.

use std::io;
use std::path::PathBuf;

use super::Workspace;
use super::batch::Batch;
use super::journal::{MAX_CHANGES, Stage};
use super::lock::Lock;
use super::record::{Record, Step};
use super::reverse::Reverser;
use super::sys::{failure, is_shortage};
use super::writing::{Requester, Writing};
use crate::outcome::{Result, error};
use crate::text::clip;
use crate::tool::{Event, Preview, ToolContext};

pub(crate) enum Undo {
    Latest,
    Change(String),
    /// Everything that this kit has done since [`Workspace::checkpoint`] gave this.
    Since(String),
}

impl Workspace {
    pub(crate) fn checkpoint(&self) -> String {
        self.journal.mark()
    }

    pub(crate) fn preview_undo(&self, context: &ToolContext, which: &Undo) -> Result<Preview> {
        let _lock = Lock::roots(self, context)?;
        let ids = self.changes_for(context, which)?;
        let records = ids.iter().map(|id| self.record_of(context, id)).collect::<Result<Vec<_>>>()?;
        let paths = self.show_once(records.iter().flat_map(|(record, _)| &record.steps).map(Step::path));
        let message =
            format!("Undo {}, which changed {}?", ids.join(", "), clip(&paths.join(", "), 4000).escape_debug());
        Ok(Preview { message: Some(message), fingerprint: Some(ids.join(" ")), ..Preview::default() })
    }

    fn changes_for(&self, context: &ToolContext, which: &Undo) -> Result<Vec<String>> {
        match which {
            Undo::Change(id) => Ok(vec![id.clone()]),
            Undo::Latest => Ok(vec![
                self.journal
                    .latest(context.caller())
                    .map_err(unreadable)?
                    .ok_or_else(|| error!(NotFound, "there is no change to undo."))?,
            ]),
            Undo::Since(mark) => self.journal.since(mark, context.caller()),
        }
    }

    fn record_of(&self, context: &ToolContext, id: &str) -> Result<(Record, Stage)> {
        self.journal.open(id, context.caller()).map_err(unreadable)?.ok_or_else(|| {
            let why = format!(
                "it is unknown, undone already, or past the {MAX_CHANGES} changes and limits.undo_bytes that are kept"
            );
            error!(NotFound, "{} is not a change that can be undone: {why}.", clip(id, 60))
        })
    }

    /// The ids of the changes that were taken back, and the paths that this touched.
    pub(crate) fn undo(
        &self,
        context: &ToolContext,
        which: &Undo,
        requester: Requester,
    ) -> Result<(Vec<String>, Vec<String>)> {
        let _lock = Lock::roots(self, context)?;
        let ids = self.changes_for(context, which)?;
        if context.approved().get().is_some_and(|approved| *approved != ids.join(" ")) {
            return Err(Preview::outdated());
        }
        let writing = Writing::begin(context, requester)?;
        writing.defer_signals()?;
        let mut batch = Batch::default();
        let mut touched = Vec::new();
        let reversed = self.reverse_all(&writing, &ids, &mut batch, &mut touched);
        if let Err(unfinished) = batch.finish(reversed) {
            if !unfinished.taken_back {
                // Any of these changes may now be undone in part.
                for id in &ids {
                    let _ = self.journal.advance(id, Stage::Done, Stage::Begun);
                    let _ = self.journal.advance(id, Stage::Draft, Stage::Begun);
                }
            }
            return Err(unfinished.error);
        }
        ids.iter().for_each(|id| self.journal.forget(id));
        touched.sort();
        let paths = self.show_once(touched.iter().map(PathBuf::as_path));
        if !paths.is_empty() {
            context.clock().note_change();
            context.emit(|call_id| Event::Changed { call_id, paths: paths.clone() });
        }
        Ok((ids, paths))
    }

    fn reverse_all(
        &self,
        writing: &Writing<'_>,
        ids: &[String],
        batch: &mut Batch,
        touched: &mut Vec<PathBuf>,
    ) -> Result<()> {
        let mut previous = None;
        for id in ids {
            // Once an older change is being undone, the files no longer fit the undo data of a newer one.
            if let Some(newer) = previous.replace(id) {
                self.restage(batch, newer, Stage::Begun, Stage::Draft)?;
            }
            let (record, stage) = self.record_of(writing.context, id)?;
            self.restage(batch, id, stage, Stage::Begun)?;
            let was_interrupted = stage != Stage::Done;
            touched.extend(Reverser { workspace: self, writing, batch, id, record: &record, was_interrupted }.run()?);
        }
        Ok(())
    }

    fn restage(&self, batch: &mut Batch, id: &str, from: Stage, to: Stage) -> Result<()> {
        let mut rename = || batch.restage(self.journal.file(id, from)?, self.journal.file(id, to)?);
        rename().map_err(|error| error!(Failed, "the undo data could not be updated: {error}."))
    }
}

fn unreadable(error: io::Error) -> crate::ToolError {
    if is_shortage(&error) {
        return failure(&error, "the undo data");
    }
    error!(Failed, "the undo data could not be read: {error}.")
}
