//! Tells other toolkits what an undo has done, so that they do not take it for the work of a command that they run.
//!
//! They look in the journal for what others have changed, and an undo only removes records from there. So it leaves a
//! part that belongs to no command. That is never undone or listed, and gives way like any other record.

use std::io;

use super::session::Session;
use crate::tool::ToolContext;
use crate::workspace::Workspace;
use crate::workspace::journal::Stage;
use crate::workspace::record::CommandChange;
use crate::workspace::snapshot::Slots;
use crate::workspace::state::Difference;

impl Workspace {
    /// Returns what undoing the changes `ids` will do, if another toolkit needs to know.
    pub(in crate::workspace) fn prepare_notice(
        &self,
        context: &ToolContext,
        ids: &[String],
    ) -> Option<Vec<Difference>> {
        let slots = Slots::of(self).ok()?;
        let is_needed = |own: &mut Option<Session>| slots.is_any_running(own.as_ref().map(|own| &own.snapshot.slot));
        if !self.tracker.get().with(is_needed) {
            return None;
        }
        let history = self.history_of(context, ids).ok()?;
        let reversed = |done: &Difference| Difference::new(done.path(), done.after.clone(), done.before.clone());
        Some(history.differences.iter().map(reversed).collect())
    }

    pub(in crate::workspace) fn leave_notice(&self, differences: Vec<Difference>) -> io::Result<()> {
        let id = self.journal.next_id("");
        let mut record = self.journal.create_draft(&id)?;
        record.manifest.command = Some(CommandChange { differences, ..CommandChange::default() });
        let bytes = record.finish()?;
        self.journal.set_stage(&id, Stage::Draft, Stage::Part)?;
        self.journal.make_room(bytes);
        Ok(())
    }
}
