//! A call's link to the host program that drives it.

use std::sync::{Arc, OnceLock};

use super::Registration;
use crate::outcome::{Result, error};
use crate::pipeline::{Answer, Mailbox, Question, Topic, next_number};
use crate::tool::{Environment, ToolContext};

/// No call is nested this deeply, so with this as `direct_depth` none is direct.
const NO_DIRECT_CALL: usize = usize::MAX;

#[derive(Clone)]
pub(in crate::pipeline) struct HostLink {
    /// Where questions go. It is `None` if no host drives the call.
    pub(super) questions: Option<Arc<Mailbox>>,
    /// Where events go, if the host asked for them.
    pub(super) events: Option<Arc<Mailbox>>,
    /// The host's thread does nothing but wait for the direct call.
    pub(super) is_blocking: bool,
    /// The host starts and ends the spans of every kit that the call reaches.
    pub(in crate::pipeline) has_tracer: bool,
    /// The kit that the host started the call on. A question for another kit's function names that kit.
    first_kit: u64,
    /// The depth of the direct call: the one that the host started, as opposed to those that it makes in turn.
    direct_depth: OnceLock<usize>,
    environment: OnceLock<Arc<Environment>>,
}

impl HostLink {
    pub(super) fn new(first_kit: u64) -> Self {
        Self {
            questions: None,
            events: None,
            is_blocking: false,
            has_tracer: false,
            first_kit,
            direct_depth: OnceLock::new(),
            environment: OnceLock::new(),
        }
    }

    /// A copy on which the next call to be made is the direct one.
    pub(super) fn for_new_call(&self) -> Self {
        Self { direct_depth: OnceLock::new(), ..self.clone() }
    }

    /// A copy on which no call is direct.
    pub(super) fn without_direct_call(&self) -> Self {
        Self { direct_depth: NO_DIRECT_CALL.into(), ..self.clone() }
    }

    /// A copy for the call that stands for `outer` in a mounted kit. That call is direct if `outer` is.
    pub(super) fn one_level_below(&self, outer: &ToolContext) -> Self {
        let depth = if self.is_direct(outer) { outer.depth() + 1 } else { NO_DIRECT_CALL };
        Self { direct_depth: depth.into(), ..self.clone() }
    }

    /// A link on which the operation that has this one can go on with `call`, whose own link is `original`.
    pub(super) fn taking_over(&self, call: &ToolContext, original: &Self) -> Self {
        let depth = if original.is_direct(call) { call.depth() } else { NO_DIRECT_CALL };
        let events = self.events.clone().or_else(|| original.events.clone());
        Self { direct_depth: depth.into(), events, has_tracer: original.has_tracer, ..self.clone() }
    }

    /// Notes a new call. Unless the link was told otherwise, its first call is the direct one.
    pub(super) fn note_call(&self, context: &ToolContext) {
        self.direct_depth.get_or_init(|| context.depth());
    }

    fn is_direct(&self, context: &ToolContext) -> bool {
        self.direct_depth.get() == Some(&context.depth())
    }

    /// Whether this call's tool may block the thread that polls it.
    pub(in crate::pipeline) fn may_block(&self, context: &ToolContext) -> bool {
        self.is_blocking && self.is_direct(context)
    }

    pub(super) fn environment(&self) -> &Arc<Environment> {
        self.environment.get_or_init(crate::settings::environment)
    }

    /// Puts a question to one of the host's functions for the kit `kit`, and waits for the answer.
    ///
    /// Dropping the future withdraws the question. It does not cancel the call, which outlives an expired approval.
    pub(in crate::pipeline) async fn ask(&self, kit: u64, context: &ToolContext, topic: Topic) -> Result<Answer> {
        let Some(mailbox) = &self.questions else {
            return Err(error!(Unsupported, "this needs the host program, which is not driving this call."));
        };
        let registration = Registration::new(context);
        let mut pending = mailbox.ask(self.question(registration.id(), kit, context, topic));
        // Locals are dropped last to first. The call is unregistered before the question is withdrawn, so that a
        // function that is told to stop can start nothing more.
        let _registration = registration;
        pending.answer().await
    }

    /// Like [`Self::ask`], but does not wait. So it also serves a call that is being dropped.
    pub(in crate::pipeline) fn tell(&self, kit: u64, context: &ToolContext, topic: Topic) {
        if let Some(mailbox) = &self.questions {
            mailbox.tell(self.question(next_number(), kit, context, topic));
        }
    }

    fn question(&self, id: u64, kit: u64, context: &ToolContext, topic: Topic) -> Question {
        Question {
            topic,
            id,
            call_id: context.call_id(),
            parent_id: context.parent_id(),
            caller: context.caller().clone(),
            kit: if kit == self.first_kit { None } else { Some(kit) },
            direct: self.is_direct(context),
            span: context.trace().and_then(|trace| trace.span_id),
            trace: context.trace_headers(),
        }
    }
}
