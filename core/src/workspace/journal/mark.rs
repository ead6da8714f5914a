//! Marks, and which changes a mark stands for.
//!
//! A mark is `mark_JOURNAL_KIT_TIME`. It refers to nothing in memory, so any process can use it.

use std::collections::HashSet;

use super::id::{age, caller_tag, is_id_with_tag, time_of};
use super::prune::MAX_IDLE;
use super::{Journal, ListedRecord, MAX_CHANGES, Stage, read_error, undoable_ids};
use crate::os::user::path_bytes;
use crate::outcome::{Result, ToolError, error};
use crate::tool::Caller;
use crate::workspace::hash;

/// The changes that followed a mark.
pub(in crate::workspace) struct Selection {
    /// Their ids, newest first.
    pub(in crate::workspace) ids: Vec<String>,
    /// How many more the caller has made through other toolkits, which the mark does not cover.
    pub(in crate::workspace) by_other_kits: usize,
}

impl Journal {
    /// Returns a mark for the changes that are later than `time`.
    pub(in crate::workspace) fn mark(&self, time: u64) -> String {
        format!("{}{:x}_{time:x}", self.mark_prefix(), self.kit_id)
    }

    /// Names the journal's place. In any other, a mark would find no changes, and an undo to it would seem to succeed.
    fn mark_prefix(&self) -> String {
        let place = self.state_folders.first().cloned().unwrap_or_default().join(&self.folder_name);
        format!("mark_{:.8}_", hash(path_bytes(&place)))
    }

    /// Returns the id of the toolkit that made `mark`, and its time.
    fn parse_mark(&self, mark: &str) -> Result<(u32, u64)> {
        if let Some(rest) = mark.strip_prefix(&self.mark_prefix())
            && let Some((kit_id, time)) = rest.split_once('_')
            && let (Ok(kit_id), Ok(time)) = (u32::from_str_radix(kit_id, 16), u64::from_str_radix(time, 16))
        {
            return Ok((kit_id, time));
        }
        Err(error!(
            InvalidArguments,
            "that is not a mark from `checkpoint`, in a kit with this one's first root and XDG_STATE_HOME."
        ))
    }

    /// Selects the caller's changes after `mark`. It fails if some of them are no longer kept.
    ///
    /// In the toolkit that made it, a mark covers only that toolkit's changes, so that two agents in one folder keep
    /// apart. In a shared journal, that holds only for a caller with no name who has written through this toolkit.
    pub(in crate::workspace) fn since(&self, mark: &str, caller: &Caller) -> Result<Selection> {
        let (kit_id, marked) = self.parse_mark(mark)?;
        let tag = caller_tag(caller);
        let is_later = |id: &str| is_id_with_tag(id, &tag) && time_of(id) > Some(marked);
        let records = self.list().map_err(read_error)?;
        let mut later = undoable_ids(&records);
        later.retain(|id| is_later(id));

        let is_widened = self.is_shared && !(tag.is_empty() && self.has_written(&tag));
        if kit_id != self.kit_id || is_widened {
            check_reaches_back(&records, marked)?;
            return Ok(Selection { ids: later, by_other_kits: 0 });
        }

        let (last_dropped, own) = self.state.with(|state| (state.last_dropped, state.own.clone()));
        let own: HashSet<_> = own.into_iter().filter(|id| is_later(id)).collect();
        let (ids, others): (Vec<_>, Vec<_>) = later.into_iter().partition(|id| own.contains(id));
        if marked < last_dropped {
            return Err(too_far_back());
        }
        // A change of ours that is missing has either been pruned, or been undone by another process.
        if ids.len() < own.len() {
            check_reaches_back(&records, marked)?;
        }
        Ok(Selection { ids, by_other_kits: others.len() })
    }

    /// Returns the ids of everyone's changes, newest first. With no `mark`, that is all that are kept.
    pub(in crate::workspace) fn of_all_callers(&self, mark: Option<&str>) -> Result<Vec<String>> {
        let mut records = self.list().map_err(read_error)?;
        if let Some(mark) = mark {
            let (_, marked) = self.parse_mark(mark)?;
            check_reaches_back(&records, marked)?;
            records.retain(|record| time_of(&record.id) > Some(marked));
        }
        Ok(undoable_ids(&records))
    }
}

/// Fails unless every change after `time` that has not been undone is still among the `records`.
pub(super) fn check_reaches_back(records: &[ListedRecord], time: u64) -> Result<()> {
    let is_later = |record: &ListedRecord| time_of(&record.id) > Some(time);
    let was_pruned = records.iter().any(|record| record.stage == Stage::Pruned && is_later(record));
    // An idle journal is deleted whole. Only an earlier change that is still there shows that this has not happened.
    let may_have_expired = age(time) > MAX_IDLE && records.iter().all(is_later);
    if was_pruned || may_have_expired { Err(too_far_back()) } else { Ok(()) }
}

fn too_far_back() -> ToolError {
    error!(
        NotFound,
        "the history does not reach back that far. It keeps {MAX_CHANGES} changes, limits.undo_bytes, and 7 idle days."
    )
}
