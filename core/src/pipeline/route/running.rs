//! The table of calls that a host is working on.
//!
//! When a host's function starts something, it passes the id of the request that it is serving as `parent`.
//! This table turns that id back into the call.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::os::{PerProcess, lock};
use crate::pipeline::next_number;
use crate::tool::ToolContext;

static RUNNING: PerProcess<Mutex<BTreeMap<u64, ToolContext>>> = PerProcess::new();

/// The call that a request belongs to. It is `None` once the request has been answered or withdrawn.
pub(crate) fn running_call(request_id: u64) -> Option<ToolContext> {
    lock(RUNNING.get()).get(&request_id).cloned()
}

/// Keeps a call in the table, under a new request id, until it is dropped.
pub(in crate::pipeline) struct Registration {
    id: u64,
}

impl Registration {
    pub(in crate::pipeline) fn new(context: &ToolContext) -> Self {
        let id = next_number();
        lock(RUNNING.get()).insert(id, context.clone());
        Self { id }
    }

    pub(in crate::pipeline) fn id(&self) -> u64 {
        self.id
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // This may be the last reference to the call, so it is dropped only after the table is unlocked.
        let _context = lock(RUNNING.get()).remove(&self.id);
    }
}
