//! Approvals that an approver has asked to be remembered for the session.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::json;

use crate::os::{PerProcess, lock};
use crate::tool::{Caller, ToolContext};

/// Past this many, all are forgotten. That only means asking again.
const MAX_APPROVALS: usize = 100_000;

/// Identifies what a remembered approval covers.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct SessionKey(pub(super) blake3::Hash);

impl SessionKey {
    /// Covers a caller's calls to `tool`: all of them, or only those with the same `detail`.
    pub(super) fn new(caller: &Caller, tool: &str, detail: Option<String>) -> Self {
        Self(blake3::hash(json!([caller.owner(), caller.roots, tool, detail]).to_string().as_bytes()))
    }
}

/// Each approval is kept with the name of whoever gave it.
#[derive(Default)]
pub(in crate::pipeline) struct SessionApprovals(PerProcess<Mutex<HashMap<SessionKey, Option<String>>>>);

impl SessionApprovals {
    /// Whether an earlier approval covers the call `context`, which then counts as approved by the same person.
    pub(super) fn covers(&self, context: &ToolContext, key: &SessionKey) -> bool {
        let Some(by) = lock(self.0.get()).get(key).cloned() else { return false };
        context.note(|effects| effects.approved_by = by);
        true
    }

    pub(super) fn insert(&self, key: SessionKey, by: Option<String>) {
        let mut approvals = lock(self.0.get());
        if approvals.len() >= MAX_APPROVALS {
            approvals.clear();
        }
        approvals.insert(key, by);
    }
}
