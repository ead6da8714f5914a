//! File changes that a kit's `undo` cannot reach: those in mounted kits, storage locations and a client's own roots.
//!
//! Going back to a mark must then fail, and not report a state that it has not restored.

use std::collections::HashMap;
use std::sync::Mutex;

use super::next_number;
use crate::os::{PerProcess, lock};
use crate::outcome::{Result, error};
use crate::tool::Caller;

const MAX_CALLERS: usize = 100_000;

/// Each caller's latest such change, by owner.
#[derive(Default)]
pub(crate) struct UntrackedChanges(PerProcess<Mutex<HashMap<String, Change>>>);

struct Change {
    /// From [`next_number`], which serves as a clock.
    time: u64,
    tool: String,
}

impl UntrackedChanges {
    pub(super) fn record(&self, caller: &Caller, tool: &str) {
        let mut latest = lock(self.0.get());
        if latest.len() >= MAX_CALLERS {
            // Forget the older half or so of the callers.
            let mean_time = latest.values().map(|change| change.time).sum::<u64>() / latest.len() as u64;
            latest.retain(|_, change| change.time > mean_time);
        }
        latest.insert(caller.owner(), Change { time: next_number(), tool: tool.into() });
    }

    /// Adds the present moment to the workspace's mark.
    pub(crate) fn stamp(mark: String) -> String {
        format!("{mark}@{}", next_number())
    }

    /// Takes the workspace's mark out of a stamped one. It fails if the caller has made an untracked change since.
    pub(crate) fn check<'a>(&self, caller: &Caller, stamped: &'a str) -> Result<&'a str> {
        let Some((mark, stamp)) = stamped.rsplit_once('@') else { return Ok(stamped) };
        let Ok(marked_at) = stamp.parse::<u64>() else { return Ok(stamped) };
        if let Some(Change { time, tool }) = lock(self.0.get()).get(&caller.owner())
            && *time > marked_at
        {
            return Err(error!(
                Unsupported,
                "`{tool}` has changed files since the mark, outside this kit's own roots, where its `undo` does not reach. Nothing was undone. A mounted kit has marks of its own."
            ));
        }
        Ok(mark)
    }
}
