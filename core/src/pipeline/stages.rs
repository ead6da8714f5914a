//! What one call needs besides its tool's own function.

use super::Pipeline;
use super::registry::Entry;

/// The stages of a call that may wait, or that hold something while the tool runs. They are worked out once a call.
///
/// To add a stage, add a field whose default means "not needed", set it in [`Self::of`], and run the stage from
/// [`Pipeline::run_stages`]. The direct path is taken only if every field has its default, so it cannot skip the stage.
#[derive(Default, PartialEq)]
pub(super) struct Stages {
    /// The call has a span, an audit record or a line in the log. Those cover all of it, so [`Pipeline::call`] starts
    /// them ahead of the look-up.
    observed: bool,
    /// The call may be stored to wait for a person, a task or an earlier call, or it is being resumed.
    pub(super) suspension: bool,
    /// How many hooks see the arguments.
    pub(super) before_hooks: usize,
    /// Some arguments need approval, or a decision from before the call was suspended may bind it.
    pub(super) approval: bool,
    /// How many hooks wrap the tool's run.
    pub(super) around_hooks: usize,
    /// The tool belongs to a mounted kit, whose gate the call passes next.
    mount: bool,
    /// How many hooks see the outcome.
    pub(super) after_hooks: usize,
}

impl Stages {
    /// A call `has_journal` from its start if it is being resumed, follows a suspended call, or runs a task.
    pub(super) fn of(pipeline: &Pipeline, entry: &Entry, has_journal: bool) -> Self {
        let approval = entry.may_need_approval() || has_journal;
        Self {
            observed: pipeline.config.tracing || pipeline.is_audited(),
            suspension: approval || entry.tool.spec.durable,
            before_hooks: pipeline.handlers.before_hooks(),
            approval,
            around_hooks: pipeline.handlers.around_hooks(),
            mount: entry.origin.is_some(),
            after_hooks: pipeline.handlers.after_hooks(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
