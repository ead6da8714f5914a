//! The mounts that a call has come through on its way to a mounted kit.

use std::sync::Arc;

use crate::pipeline::Pipeline;

/// It is empty for a call that was made on the kit itself.
#[derive(Clone, Default)]
pub(super) struct MountChain {
    /// Each outer kit with its mount's prefix, from the outermost on.
    outer: Vec<(Arc<Pipeline>, Arc<str>)>,
    /// One of the mounts names a permission. The caller holds it, or the call would not have got here.
    pub(super) has_permission: bool,
}

impl MountChain {
    pub(super) fn push(&mut self, outer: Arc<Pipeline>, prefix: Arc<str>, has_permission: bool) {
        self.outer.push((outer, prefix));
        self.has_permission |= has_permission;
    }

    /// The outer kits, from the outermost on.
    pub(super) fn kits(&self) -> impl DoubleEndedIterator<Item = &Arc<Pipeline>> {
        self.outer.iter().map(|(kit, _)| kit)
    }

    /// The name under which the outermost kit offers the innermost kit's `tool`.
    pub(super) fn outermost_name(&self, tool: &str) -> String {
        self.outer.iter().map(|(_, prefix)| &**prefix).chain([tool]).collect()
    }
}
