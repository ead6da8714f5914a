//! A call that needs nothing of its host but the tool's own function.
//!
//! It takes the same stages as any other call. With no hook, approval or audit record, none of them can wait, so
//! the host runs them as two plain functions around its own, and no future or mailbox is made.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::Value;

use super::registry::Entry;
use super::route::Running;
use super::{Answer, Call, Handler, Mailbox, Route, checked, run};
use crate::os::ForkGeneration;
use crate::outcome::{Outcome, Output, Result, error};
use crate::runtime;
use crate::tool::{Body, Caller, ToolContext};

/// A call whose function the host is about to run. Dropping it cancels whatever that function has started.
pub struct Invocation {
    route: Arc<Route>,
    entry: Arc<Entry>,
    context: ToolContext,
    running: Running,
    generation: ForkGeneration,
    /// The host may let go of the kit, which must not close under a running call.
    _kit: Arc<dyn Send + Sync>,
}

impl Invocation {
    /// `None` unless the call is of this kind. That includes one that the look-up refuses.
    pub(crate) fn new(kit: Arc<dyn Send + Sync>, route: Route, tool: &str, caller: Caller) -> Option<Self> {
        let (pipeline, entry) = (&route.pipeline, route.entry(tool, &caller).ok()?);
        let is_plain = matches!(entry.tool.body, Body::Host)
            && entry.origin.is_none()
            && !entry.tool.spec.durable
            && !entry.may_need_review()
            && pipeline.audit_log.is_none()
            && pipeline.handlers.hooks(Handler::Before) + pipeline.handlers.hooks(Handler::After) == 0;
        is_plain.then(|| {
            let route = Arc::new(route);
            let context = route.context_for(None, caller);
            Self {
                running: Running::new(&context),
                route,
                entry,
                context,
                generation: ForkGeneration::current(),
                _kit: kit,
            }
        })
    }

    /// The `parent` of whatever the function starts.
    pub fn id(&self) -> u64 {
        self.running.id()
    }

    /// The call's id and its caller.
    pub fn context(&self) -> &ToolContext {
        &self.context
    }

    /// The stages before the function. Gives its arguments, or else the outcome of a call that ends here.
    pub fn admit(&self, arguments: Result<Value, String>) -> Result<Value, Box<Outcome>> {
        let Self { route, entry, context, .. } = self;
        guarded(|| {
            route.pipeline.is_open(context, None)?;
            let arguments = super::admitted(entry, arguments.map_err(|problem| error!(InvalidArguments, "{problem}")))?;
            route.pipeline.start_clock(route, context, entry, &arguments);
            Ok(arguments)
        })
        .map_err(|refusal| route.pipeline.conclude(context, Err(refusal).into(), None).into())
    }

    /// The stages after the function. `None` in a process that the function has forked.
    pub fn finish(mut self, answer: Answer) -> Option<Outcome> {
        self.generation.is_current().then(|| {
            self.running.complete();
            self.conclude(self.output(answer))
        })
    }

    /// For a function that has to wait. The call wants the answer to [`Self::id`], within its time limit.
    pub fn into_call(mut self) -> Call {
        if !self.generation.is_current() {
            return Call::ended();
        }
        let mailbox = Arc::<Mailbox>::default();
        let mut asked = mailbox.expect(self.id());
        Call::new(mailbox, self.context.token().clone(), async move {
            let work = async { self.output(asked.answer().await?) };
            let output = run::within_limits(&self.context, &self.entry, work).await;
            self.running.complete();
            let outcome = self.conclude(output);
            // In this order, so that a function that is told to stop can already start nothing more.
            drop((self, asked));
            outcome
        })
    }

    fn output(&self, answer: Answer) -> Result<Output> {
        run::output_of(&self.route, &self.context, self.entry.tool.spec.name(), answer)
    }

    fn conclude(&self, output: Result<Output>) -> Outcome {
        self.route.pipeline.conclude(&self.context, guarded(|| checked(&self.entry, output?)).into(), None)
    }
}

fn guarded<T>(stage: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(stage)).unwrap_or_else(|panic| Err(runtime::panicked(&*panic)))
}

impl std::fmt::Debug for Invocation {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Invocation").field("context", &self.context).finish_non_exhaustive()
    }
}
