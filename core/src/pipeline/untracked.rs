//! File changes that a kit's `undo` cannot reach: those in mounted kits, storage locations and a client's own roots.
//!
//! Going back to a mark must then fail, and not report a state that it has not restored.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::SystemTime;

use crate::os::{PerProcess, lock};
use crate::outcome::{Result, error};
use crate::tool::Caller;

const MAX_CALLERS: usize = 100_000;

/// Each caller's latest such change, by owner.
#[derive(Default)]
pub(crate) struct UntrackedChanges(PerProcess<Mutex<HashMap<String, Change>>>);

struct Change {
    /// From [`now`].
    time: u128,
    tool: String,
}

impl UntrackedChanges {
    pub(super) fn record(&self, caller: &Caller, tool: &str) {
        let mut latest = lock(self.0.get());
        if latest.len() >= MAX_CALLERS {
            // Forget the older half or so of the callers.
            let mean_time = latest.values().map(|change| change.time).sum::<u128>() / latest.len() as u128;
            latest.retain(|_, change| change.time > mean_time);
        }
        latest.insert(caller.owner(), Change { time: now(), tool: tool.into() });
    }

    /// Adds the present moment to the workspace's mark.
    pub(crate) fn stamp(mark: String) -> String {
        format!("{mark}@{}", now())
    }

    /// Takes the workspace's mark out of a stamped one. It fails if the caller has made an untracked change since.
    pub(crate) fn check<'a>(&self, caller: &Caller, stamped: &'a str) -> Result<&'a str> {
        let Some((mark, marked_at)) = Self::unstamp(stamped) else { return Ok(stamped) };
        if let Some(Change { time, tool }) = lock(self.0.get()).get(&caller.owner())
            && *time > marked_at
        {
            return Err(error!(
                Unsupported,
                "`{tool}` has changed files since the mark, or may have, where this kit's history does not reach. Nothing was done. A mounted kit has marks of its own."
            ));
        }
        Ok(mark)
    }

    fn unstamp(stamped: &str) -> Option<(&str, u128)> {
        let (mark, stamp) = stamped.rsplit_once('@')?;
        Some((mark, stamp.parse().ok()?))
    }
}

/// Returns the nanoseconds since 1970. A mark may come from another process, so no counter would do.
fn now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
}
