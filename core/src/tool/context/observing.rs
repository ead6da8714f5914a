//! What a call keeps for the audit log and for tracing.

use std::sync::{Arc, Mutex};

use super::{ToolContext, parse_call_id};
use crate::os::lock;
use crate::tool::{Effects, Event, Trace, TraceHeaders};

/// The effects of one call, which the steps that it takes through mounts share.
pub(super) struct KeptEffects {
    /// The id of the first call that asked to keep them.
    call: u128,
    effects: Mutex<Effects>,
    /// If these are only one run's, the effects of the whole call.
    whole: Option<Arc<KeptEffects>>,
}

impl ToolContext {
    /// Puts a new call under a call in another process. `parent` is that call's id, and `trace` names its span.
    pub(crate) fn under_remote(mut self, parent: Option<&str>, trace: TraceHeaders) -> Self {
        let state = Arc::get_mut(&mut self.0).expect("a new context has no clone");
        state.parent = parent.and_then(parse_call_id).or(state.parent);
        if let Some(trace) = Trace::remote(trace) {
            state.outer_trace = Some(Arc::new(trace));
        }
        self
    }

    /// The call's own span, or else the one that it began under.
    pub(crate) fn trace(&self) -> Option<&Arc<Trace>> {
        self.0.own_trace.get().or(self.0.outer_trace.as_ref())
    }

    pub(crate) fn set_trace(&self, trace: Trace) {
        let _ = self.0.own_trace.set(Arc::new(trace));
    }

    /// What another process needs to put its work under that span. It is empty if there is none.
    pub(crate) fn trace_headers(&self) -> TraceHeaders {
        self.trace().map(|trace| trace.headers.clone()).unwrap_or_default()
    }

    /// From now on, keeps what [`Self::note`] is told.
    pub(crate) fn keep_effects(&self) {
        self.0
            .effects
            .get_or_init(|| Arc::new(KeptEffects { call: self.0.id, effects: Mutex::default(), whole: None }));
    }

    /// Gives a new context, for one of several runs of a tool, effects that leave the earlier runs' out.
    pub(crate) fn with_own_effects(mut self) -> Self {
        let state = Arc::get_mut(&mut self.0).expect("a new context has no clone");
        if let Some(whole) = state.effects.take() {
            let own = KeptEffects { call: whole.call, effects: Mutex::default(), whole: Some(whole) };
            state.effects = Arc::new(own).into();
        }
        self
    }

    /// The id under which this call is audited or traced. Behind a mount, that is the outer call's.
    #[cfg(feature = "mcp")]
    pub(crate) fn recorded_id(&self) -> String {
        super::format_call_id(self.0.effects.get().map_or(self.0.id, |kept| kept.call))
    }

    /// Makes this call's effects those of `other`, for which it does the work.
    pub(crate) fn share_effects_of(&self, other: &Self) {
        if let Some(effects) = other.0.effects.get() {
            let _ = self.0.effects.set(effects.clone());
        }
    }

    /// Gives the effects so far, if they are being kept.
    pub(crate) fn effects(&self) -> Option<Effects> {
        Some(lock(&self.0.effects.get()?.effects).clone())
    }

    /// Lets `add` add to the call's effects, if they are being kept.
    pub(crate) fn note(&self, add: impl FnOnce(&mut Effects)) {
        let Some(own) = self.0.effects.get() else { return };
        let mut added = Effects::default();
        add(&mut added);
        for kept in std::iter::successors(Some(own), |kept| kept.whole.as_ref()) {
            lock(&kept.effects).add(added.clone());
        }
    }

    /// Says that a file tool has changed files. `paths` runs only if someone wants to know which.
    pub(crate) fn report_changes(&self, paths: impl Fn() -> Vec<String>) {
        self.clock().note_change();
        self.note(|effects| effects.add_changes(paths()));
        self.emit(|call_id| Event::Changed { call_id, paths: paths() });
    }
}
