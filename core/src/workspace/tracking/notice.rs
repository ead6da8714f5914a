//! Tells other toolkits what an undo has done, so that they do not take it for the work of a command that they run.
//!
//! They look in the journal for what others have changed, and an undo only removes records from there. So it leaves a
//! part that belongs to no command. That is never undone or listed, and gives way like any other record.
//!
//! An undo that is killed gets no chance to say what it did. So it first leaves a warning, which is such a part too and
//! names the paths that it may change, and takes that away when it ends.

use std::{fs, io};

use super::session::Session;
use crate::tool::ToolContext;
use crate::workspace::Workspace;
use crate::workspace::journal::{Stage, tag_of};
use crate::workspace::record::{CommandChange, StoredPath};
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
        let (_, bytes) = self.leave_part(CommandChange { differences, ..CommandChange::default() })?;
        self.journal.make_room(bytes);
        Ok(())
    }

    /// Warns that the changes `ids` are about to be undone, if any toolkit runs a command. Returns the warning's id.
    pub(in crate::workspace) fn leave_warning(&self, ids: &[String], has_notice: bool) -> Option<String> {
        if !has_notice && !self.has_commands() {
            return None;
        }
        let mut undoing = Vec::new();
        for id in ids {
            let (record, _) = self.journal.open(id, tag_of(id)).ok()??;
            undoing.extend(record.manifest.all_paths().map(StoredPath::from));
        }
        if undoing.is_empty() {
            return None;
        }
        let (id, _) = self.leave_part(CommandChange { undoing, ..CommandChange::default() }).ok()?;
        Some(id)
    }

    pub(in crate::workspace) fn remove_warning(&self, id: Option<String>) {
        if let Some(id) = id {
            let _ = self.journal.record_path(&id, Stage::Part).and_then(fs::remove_file);
        }
    }

    /// Returns the new record's id and size.
    fn leave_part(&self, change: CommandChange) -> io::Result<(String, u64)> {
        let id = self.journal.next_id("");
        let mut record = self.journal.create_draft(&id)?;
        record.manifest.command = Some(change);
        let bytes = record.finish()?;
        self.journal.set_stage(&id, Stage::Draft, Stage::Part)?;
        Ok((id, bytes))
    }
}
