//! Approvals that an approver has asked to be remembered for the session.

use std::collections::HashSet;
use std::sync::Mutex;

use serde_json::json;

use crate::os::{PerProcess, lock};
use crate::tool::Caller;

/// Past this many, all are forgotten. That only means asking again.
const MAX_APPROVALS: usize = 100_000;

/// Identifies what a remembered approval covers.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct SessionKey(blake3::Hash);

impl SessionKey {
    /// Covers a caller's calls to `tool`: all of them, or only those with the same `detail`.
    pub(super) fn new(caller: &Caller, tool: &str, detail: Option<String>) -> Self {
        Self(blake3::hash(json!([caller.owner(), caller.roots, tool, detail]).to_string().as_bytes()))
    }
}

#[derive(Default)]
pub(in crate::pipeline) struct SessionApprovals(PerProcess<Mutex<HashSet<SessionKey>>>);

impl SessionApprovals {
    pub(super) fn contains(&self, key: &SessionKey) -> bool {
        lock(self.0.get()).contains(key)
    }

    pub(super) fn insert(&self, key: SessionKey) {
        let mut approvals = lock(self.0.get());
        if approvals.len() >= MAX_APPROVALS {
            approvals.clear();
        }
        approvals.insert(key);
    }
}
