//! The direct path: a call to one of the host's own functions, with no [`Stages`].
//!
//! Nothing in such a call can wait but the function itself. So the host calls `admit`, then its function, then
//! `finish`, and no future or mailbox is made. This takes about a microsecond, so an allocation or a lock shows.

use std::sync::Arc;

use serde_json::Value;

use super::registry::Entry;
use super::route::Registration;
use super::{Answer, Call, Mailbox, Route, Stages, run};
use crate::os::ForkGeneration;
use crate::outcome::{Outcome, Output, Result, error};
use crate::runtime;
use crate::tool::{Body, Caller, ToolContext};

/// A call whose function the host is about to run. Dropping it cancels whatever that function has started.
pub struct Invocation {
    route: Arc<Route>,
    entry: Arc<Entry>,
    context: ToolContext,
    registration: Registration,
    /// The function has ended, so there is nothing to cancel.
    is_complete: bool,
    generation: ForkGeneration,
    /// Keeps the kit open under this call, even if the host lets go of it.
    _kit: Arc<dyn Send + Sync>,
}

impl Invocation {
    /// Gives `None` if the call must take the full path. That path also reports a failed look-up.
    pub(crate) fn new(kit: Arc<dyn Send + Sync>, route: Route, tool: &str, caller: Caller) -> Option<Self> {
        let entry = route.entry(tool, &caller).ok()?;
        let has_journal = false;
        let stages = Stages::of(&route.pipeline, &entry, has_journal);
        if !matches!(entry.tool.body, Body::Host) || !stages.is_empty() {
            return None;
        }
        let route = Arc::new(route);
        let context = route.context_for(None, caller);
        Some(Self {
            registration: Registration::new(&context),
            route,
            entry,
            context,
            is_complete: false,
            generation: ForkGeneration::current(),
            _kit: kit,
        })
    }

    /// The `parent` of whatever the function starts.
    pub fn id(&self) -> u64 {
        self.registration.id()
    }

    /// The call's id and its caller.
    pub fn context(&self) -> &ToolContext {
        &self.context
    }

    /// The step before the function. It gives the function's arguments, or the outcome of a call that is refused.
    pub fn admit(&self, arguments: Result<Value, String>) -> Result<Value, Box<Outcome>> {
        let Self { route, entry, context, .. } = self;
        let arguments = arguments.map_err(|problem| error!(InvalidArguments, "{problem}"));
        let admitted = runtime::catch_panic(|| {
            let (entry, arguments) = route.pipeline.admit(context, Ok(entry), arguments, None)?;
            route.pipeline.start_tool(route, context, entry, &arguments);
            Ok(arguments)
        });
        admitted.map_err(|refusal| Box::new(self.conclude(Outcome::failure(refusal))))
    }

    /// The step after the function. It gives `None` in a child process that the function has forked.
    pub fn finish(mut self, answer: Answer) -> Option<Outcome> {
        if !self.generation.is_current() {
            return None;
        }
        let output = self.output_of(answer);
        Some(self.complete(output))
    }

    /// Turns this into a [`Call`], for a function that has to wait. That call keeps the time limit, and expects the
    /// function's result as the answer to [`Self::id`].
    pub fn into_call(mut self) -> Call {
        if !self.generation.is_current() {
            return Call::ended();
        }
        let mailbox = Arc::<Mailbox>::default();
        let mut pending = mailbox.expect_answer(self.id());
        Call::new(mailbox, self.context.token().clone(), async move {
            let work = async { self.output_of(pending.answer().await?) };
            let output = run::within_limits(&self.context, &self.entry, work).await;
            let outcome = self.complete(output);
            // The call is unregistered first, so that a function that is told to stop can start nothing more.
            drop(self);
            drop(pending);
            outcome
        })
    }

    fn output_of(&self, answer: Answer) -> Result<Output> {
        run::output_of(&self.route, &self.context, self.entry.name(), answer)
    }

    fn complete(&mut self, output: Result<Output>) -> Outcome {
        self.is_complete = true;
        let output = runtime::catch_panic(|| run::check_output(&self.entry, output?));
        self.conclude(output.into())
    }

    fn conclude(&self, outcome: Outcome) -> Outcome {
        let Self { route, entry, context, .. } = self;
        let mut outcome = route.pipeline.finish(context, outcome);
        route.pipeline.deliver(route, context, Some(entry), &mut outcome);
        outcome
    }
}

impl Drop for Invocation {
    fn drop(&mut self) {
        // A forked child must leave its parent's call alone.
        if !self.is_complete && self.generation.is_current() {
            self.context.token().cancel();
        }
    }
}

impl std::fmt::Debug for Invocation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Invocation").field("context", &self.context).finish_non_exhaustive()
    }
}
