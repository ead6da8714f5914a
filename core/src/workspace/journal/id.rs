//! The id of a change, which is `chg_`, the time in hex, and a tag for the caller if there is one.
//!
//! Ids therefore sort in the order of their changes. A time counts microseconds since 1970.

use std::time::{Duration, SystemTime};

use crate::tool::Caller;

const PREFIX: &str = "chg_";
/// Where in an id the time ends and the caller's tag starts.
const TAG_START: usize = PREFIX.len() + 14;

pub(in crate::workspace) fn make_id(time: u64, tag: &str) -> String {
    format!("{PREFIX}{time:014x}{tag}")
}

/// Returns the end of the ids of this caller's changes.
pub(in crate::workspace) fn caller_tag(caller: &Caller) -> String {
    caller.owner().chars().take(20).collect()
}

/// Returns the time in an id, or `None` if it is not well formed.
pub(in crate::workspace) fn time_of(id: &str) -> Option<u64> {
    let digits = id.get(..TAG_START)?.strip_prefix(PREFIX)?;
    if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    u64::from_str_radix(digits, 16).ok()
}

pub(in crate::workspace) fn tag_of(id: &str) -> &str {
    id.get(TAG_START..).unwrap_or_default()
}

/// Whether `id` is well formed and ends with `tag`. An id comes from a model and becomes a file name, so both matter.
pub(super) fn is_id_with_tag(id: &str, tag: &str) -> bool {
    time_of(id).is_some() && tag_of(id) == tag
}

pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

pub(super) fn age(time: u64) -> Duration {
    Duration::from_micros(now().saturating_sub(time))
}
