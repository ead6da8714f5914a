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

/// Each caller's latest, with when it came.
#[derive(Default)]
pub(crate) struct UntrackedChanges(PerProcess<Mutex<HashMap<String, (u64, String)>>>);

impl UntrackedChanges {
    pub(super) fn note(&self, caller: &Caller, tool: &str) {
        let mut latest = lock(self.0.get());
        if latest.len() >= MAX_CALLERS {
            let middle = latest.values().map(|(when, _)| *when).sum::<u64>() / latest.len() as u64;
            latest.retain(|_, (when, _)| *when > middle);
        }
        latest.insert(caller.owner(), (next_number(), tool.into()));
    }

    /// Adds the present moment to the workspace's mark.
    pub(crate) fn stamp(mark: String) -> String {
        format!("{mark}@{}", next_number())
    }

    /// Gives the workspace's mark back, if all changes since are within its reach.
    pub(crate) fn check<'a>(&self, caller: &Caller, stamped: &'a str) -> Result<&'a str> {
        let Some((mark, Ok(then))) = stamped.rsplit_once('@').map(|(mark, then)| (mark, then.parse::<u64>())) else {
            return Ok(stamped);
        };
        match lock(self.0.get()).get(&caller.owner()).filter(|(when, _)| *when > then) {
            None => Ok(mark),
            Some((_, tool)) => Err(error!(
                Unsupported,
                "`{tool}` has changed files since the mark, outside this kit's own roots, where its `undo` does not reach. Nothing was undone. A mounted kit has marks of its own."
            )),
        }
    }
}
