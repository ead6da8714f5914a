//! File changes that a kit's `undo` cannot reach: those in mounted kits, storage locations, a client's own roots,
//! and the roots of another view of the same user.
//!
//! Going back to a mark must then fail, and not report a state that it has not restored.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::SystemTime;

use crate::os::{PerProcess, lock};
use crate::outcome::{Result, error};
use crate::tool::Caller;

const MAX_CALLERS: usize = 100_000;

/// The latest such changes, by owner.
#[derive(Default)]
pub(crate) struct UntrackedChanges(PerProcess<Mutex<HashMap<String, ByHistory>>>);

/// One owner's latest changes, by the first root of the history that does have each, if one does.
type ByHistory = HashMap<Option<String>, Change>;

struct Change {
    /// From [`now`].
    time: u128,
    tool: String,
}

impl UntrackedChanges {
    /// With `is_in_own_history`, the change is in the history of the caller's own roots.
    pub(super) fn record(&self, caller: &Caller, tool: &str, is_in_own_history: bool) {
        let mut latest = lock(self.0.get());
        let history = first_root(caller).filter(|_| is_in_own_history).cloned();
        let changes = latest.entry(caller.owner()).or_default();
        changes.insert(history, Change { time: now(), tool: tool.into() });
        if changes.len() >= MAX_CALLERS {
            forget_older_half(changes, |change| change.time);
        }
        if latest.len() >= MAX_CALLERS {
            forget_older_half(&mut latest, |changes| changes.values().map(|change| change.time).max().unwrap_or(0));
        }
    }

    /// Adds the present moment to the workspace's mark.
    pub(crate) fn stamp(mark: String) -> String {
        format!("{mark}@{}", now())
    }

    /// Takes the workspace's mark out of a stamped one. It fails if the caller has made an untracked change since.
    pub(crate) fn check<'a>(&self, caller: &Caller, stamped: &'a str) -> Result<&'a str> {
        let Some((mark, marked_at)) = Self::unstamp(stamped) else { return Ok(stamped) };
        let latest = lock(self.0.get());
        let mut changes = latest.get(&caller.owner()).into_iter().flatten();
        // What happens in other roots is nothing to a caller that has its own.
        let is_missing = |history: &Option<String>| match (history, &caller.roots) {
            (Some(root), Some(own)) => {
                first_root(caller) != Some(root) && own.iter().any(|own| Path::new(root).starts_with(own))
            }
            _ => true,
        };
        if let Some((_, Change { tool, .. })) =
            changes.find(|(history, change)| change.time > marked_at && is_missing(history))
        {
            return Err(error!(
                Unsupported,
                "`{tool}` has changed files since the mark, or may have, where this kit's history does not reach. Nothing was done. A mounted kit has marks of its own, and so has a caller that is bound to other roots."
            ));
        }
        Ok(mark)
    }

    fn unstamp(stamped: &str) -> Option<(&str, u128)> {
        let (mark, stamp) = stamped.rsplit_once('@')?;
        Some((mark, stamp.parse().ok()?))
    }
}

fn first_root(caller: &Caller) -> Option<&String> {
    caller.roots.as_ref()?.first()
}

fn forget_older_half<K, V>(map: &mut HashMap<K, V>, time: impl Fn(&V) -> u128) {
    let mean_time = map.values().map(&time).sum::<u128>() / map.len() as u128;
    map.retain(|_, value| time(value) > mean_time);
}

/// Returns the nanoseconds since 1970. A mark may come from another process, so no counter would do.
fn now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
}
