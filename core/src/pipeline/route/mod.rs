//! How a call reached its kit, and so where its questions and events go.
//!
//! A [`Route`] joins a kit's pipeline to the [link to the host](host), the [chain of mounts](mounts) that the call
//! came through, and the [MCP client](client) that made it. The [table of running calls](running) lets what a host's
//! function starts find its parent call, and that call's route.

mod client;
mod host;
mod mounts;
mod running;

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures_lite::FutureExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

#[cfg(feature = "mcp")]
pub(crate) use client::ElicitationRequest;
pub(crate) use client::{Client, Prompt};
pub(super) use running::Registration;
pub(crate) use running::running_call;

use super::ids::next_call_id;
use super::registry::Entry;
use super::{Answer, Mailbox, Pipeline, Topic};
use crate::outcome::{Outcome, Result, error};
use crate::runtime;
use crate::settings::Verdict;
use crate::tool::{BoxFuture, Caller, Environment, Event, Grant, Hold, Services, ToolContext};
use host::HostLink;
use mounts::MountChain;

/// A call and the calls that its tool makes share one route.
#[derive(Clone)]
pub(crate) struct Route {
    /// The kit that the call has reached.
    pub(crate) pipeline: Arc<Pipeline>,
    pub(super) host: HostLink,
    mounts: MountChain,
    pub(crate) client: Client,
}

// Making routes.
impl Route {
    /// A route for a call from Rust. No host drives it, so it cannot reach a host's functions.
    pub(crate) fn new(pipeline: Arc<Pipeline>) -> Self {
        Self { host: HostLink::new(pipeline.id), pipeline, mounts: MountChain::default(), client: Client::default() }
    }

    /// Says that the caller's thread has nothing else to do, so that a blocking tool may run on it.
    pub(crate) fn blocking(mut self) -> Self {
        self.host.is_blocking = true;
        self
    }

    /// Sends the call's questions to a host's `mailbox`, and its events too if the host wants them.
    pub(crate) fn driven_by(mut self, mailbox: &Arc<Mailbox>, wants_events: bool) -> Self {
        self.host.questions = Some(mailbox.clone());
        self.host.has_tracer = self.pipeline.handlers.has_tracer();
        if wants_events {
            self.host.events = Some(mailbox.clone());
        }
        self
    }

    /// Gives what a host's tool starts in its own kit the same client and mounts as the tool's call, `parent`.
    pub(crate) fn nested_in(mut self, parent: Option<&ToolContext>) -> Self {
        if let Some(theirs) = parent.and_then(Self::of)
            && theirs.pipeline.id == self.pipeline.id
        {
            self.client = theirs.client.clone();
            self.mounts = theirs.mounts.clone();
        }
        self
    }

    /// A route for calls that run alongside others, such as a server's. The host did not start them one by one.
    pub(crate) fn for_concurrent_calls(&self, client: Client) -> Arc<Self> {
        let host = self.host.without_direct_call();
        Arc::new(Self { pipeline: self.pipeline.clone(), host, mounts: self.mounts.clone(), client })
    }

    /// A route from the same host to another kit.
    pub(crate) fn for_kit(&self, pipeline: Arc<Pipeline>) -> Self {
        let client = Client { roots: None, ..self.client.clone() };
        Self { pipeline, host: self.host.for_new_call(), mounts: self.mounts.clone(), client }
    }

    /// The route on which the call `context` goes on to a mounted kit.
    pub(super) fn through_mount(
        &self,
        context: &ToolContext,
        mounted: Arc<Pipeline>,
        prefix: Arc<str>,
        has_permission: bool,
    ) -> Arc<Self> {
        let mut route = self.for_kit(mounted);
        route.host = self.host.one_level_below(context);
        route.mounts.push(self.pipeline.clone(), prefix, has_permission);
        Arc::new(route)
    }

    /// This route of `call`, but with the link to the host that `operation` has. That operation then drives the call.
    pub(super) fn taken_over_by(&self, operation: &Self, call: &ToolContext) -> Self {
        Self { host: operation.host.taking_over(call, &self.host), ..self.clone() }
    }

    /// Says that a mount in another process has named a permission, and that the caller holds it.
    #[cfg(feature = "mcp")]
    pub(crate) fn set_mount_permission(&mut self, has_permission: bool) {
        self.mounts.has_permission = has_permission;
    }

    /// The route that a call is on.
    pub(crate) fn of(context: &ToolContext) -> Option<&Self> {
        (context.services() as &dyn Any).downcast_ref()
    }

    /// Like [`Self::of`], for a tool that cannot work without one.
    pub(crate) fn required_by(context: &ToolContext) -> Result<&Self> {
        Self::of(context).ok_or_else(|| error!(Unsupported, "this tool runs only in a kit."))
    }
}

// Making and running calls.
impl Route {
    /// The context for a call by the host itself.
    pub(crate) fn context(self: &Arc<Self>) -> ToolContext {
        self.context_for(None, Caller::default())
    }

    /// The context for a new call. It is cancelled with its parent, or with the kit if it has none.
    pub(crate) fn context_for(self: &Arc<Self>, parent: Option<&ToolContext>, caller: Caller) -> ToolContext {
        let cancel = match parent {
            Some(parent) => parent.token().child_token(),
            None => self.pipeline.new_token(),
        };
        self.context_with_token(parent, caller, cancel)
    }

    /// The context for a new call that `cancel` cancels.
    pub(crate) fn context_with_token(
        self: &Arc<Self>,
        parent: Option<&ToolContext>,
        caller: Caller,
        cancel: CancellationToken,
    ) -> ToolContext {
        let context = ToolContext::new(next_call_id(), parent, caller, self.clone(), cancel);
        self.host.note_call(&context);
        context
    }

    /// Calls a tool through every gate that applies. Dropping the future cancels the call.
    pub(crate) async fn run(
        self: Arc<Self>,
        context: ToolContext,
        mut tool: String,
        mut arguments: Result<Value>,
    ) -> Outcome {
        let route = self.locate(&context, &mut tool, arguments.as_mut().ok());
        route.run_here(&context, &tool, arguments).await
    }

    /// Gives the route to the first gate that a call must pass, and makes the call one to the real tool there.
    pub(super) fn locate(
        self: Arc<Self>,
        context: &ToolContext,
        tool: &mut String,
        arguments: Option<&mut Value>,
    ) -> Arc<Self> {
        if let Some(arguments) = arguments {
            self.unwrap_call(context.caller(), tool, arguments);
        }
        let Some((route, name)) = self.via_outermost(tool, context.caller()) else { return self };
        *tool = name;
        Arc::new(route)
    }

    /// Calls a tool through this kit's gate alone.
    pub(super) async fn run_here(&self, context: &ToolContext, tool: &str, arguments: Result<Value>) -> Outcome {
        let cancel_when_dropped = context.token().drop_guard_ref();
        let outcome = self.pipeline.call(self, context, tool, arguments).await;
        cancel_when_dropped.disarm();
        outcome
    }

    /// Says whether [`Self::run`] would be allowed, denied or put to an approver.
    pub(crate) async fn verdict(
        self: Arc<Self>,
        context: &ToolContext,
        mut tool: String,
        mut arguments: Value,
    ) -> Verdict {
        let route = self.locate(context, &mut tool, Some(&mut arguments));
        route.pipeline.verdict(&route, context, &tool, arguments).await
    }

    /// What a mounted tool calls in its own kit must pass every gate that its own call did. This gives the route to
    /// the outermost kit and the tool's name there, or `None` if there is no mount or no such tool.
    fn via_outermost(&self, tool: &str, caller: &Caller) -> Option<(Self, String)> {
        let outermost = self.mounts.kits().next()?;
        self.entry(tool, caller).ok()?;
        let route = Self { pipeline: outermost.clone(), mounts: MountChain::default(), ..self.clone() };
        Some((route, self.mounts.outermost_name(tool)))
    }

    /// Finds what the call `context` is to run: a task if it is an attempt at one, and otherwise a tool.
    pub(super) fn look_up_for(&self, context: &ToolContext, name: &str) -> Result<Arc<Entry>> {
        match context.attempt() {
            Some(_) => self.pipeline.registry.task(name, context.caller()),
            None => self.entry(name, context.caller()),
        }
    }

    /// Finds a tool that `caller` may use.
    pub(super) fn entry(&self, tool: &str, caller: &Caller) -> Result<Arc<Entry>> {
        self.pipeline.registry.get_through_mount(tool, caller, self.mounts.has_permission)
    }
}

// What a call asks of its route.
impl Route {
    /// The kits that the call has reached, from the outermost on.
    pub(crate) fn kits(&self) -> impl DoubleEndedIterator<Item = &Arc<Pipeline>> {
        self.mounts.kits().chain([&self.pipeline])
    }

    /// Whether the call has come through a mount.
    pub(super) fn is_mounted(&self) -> bool {
        self.mounts.kits().next().is_some()
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn has_mount_permission(&self) -> bool {
        self.mounts.has_permission
    }

    /// The nearest of those kits that has an approver.
    pub(super) fn approving_kit(&self) -> Option<&Arc<Pipeline>> {
        self.kits().rfind(|kit| kit.has_approver())
    }

    pub(crate) fn has_approver(&self) -> bool {
        self.approving_kit().is_some() || self.client.approver.is_some()
    }

    /// Whether the client has already approved and recorded this very call. That never covers a nested one.
    pub(super) fn is_cleared(&self, context: &ToolContext) -> bool {
        self.client.is_cleared && context.depth() == 0
    }

    /// Puts a question to one of the host's functions for this kit, and waits for the answer.
    pub(super) fn ask(&self, context: &ToolContext, topic: Topic) -> impl Future<Output = Result<Answer>> {
        self.host.ask(self.pipeline.id, context, topic)
    }

    /// Like [`Self::ask`], for one of the handlers of `kit`, which may be in Rust.
    pub(super) async fn ask_kit(&self, kit: &Pipeline, context: &ToolContext, topic: Topic) -> Result<Answer> {
        let Some(function) = kit.handlers.in_rust(&topic) else { return self.host.ask(kit.id, context, topic).await };
        let context = context.clone();
        let answer = AssertUnwindSafe(async move { function(context, topic).await }).catch_unwind();
        let answer = async { Ok(answer.await.unwrap_or_else(|panic| Answer::Error(runtime::panic_error(&*panic)))) };
        runtime::with_tokio(Box::pin(answer)).await
    }

    /// The host's environment variables. The first use copies them, and must be on the host's thread.
    pub(crate) fn host_environment(&self) -> &Arc<Environment> {
        self.host.environment()
    }
}

impl Services for Route {
    fn call(self: Arc<Self>, parent: ToolContext, tool: String, arguments: Value) -> BoxFuture<Outcome> {
        let context = self.context_for(Some(&parent), parent.caller().clone());
        Box::pin(self.run(context, tool, Ok(arguments)))
    }

    fn check(self: Arc<Self>, parent: ToolContext, tool: String, arguments: Value) -> BoxFuture<Verdict> {
        let context = self.context_for(Some(&parent), parent.caller().clone());
        Box::pin(async move { self.verdict(&context, tool, arguments).await })
    }

    fn locations(self: Arc<Self>, context: ToolContext) -> BoxFuture<Result<Option<Value>>> {
        Box::pin(async move { self.pipeline.locations(&self, &context).await })
    }

    fn ask_for(self: Arc<Self>, parent: ToolContext, grant: Grant) -> BoxFuture<Result<()>> {
        let context = self.context_for(Some(&parent), parent.caller().clone());
        Box::pin(async move { self.pipeline.ask_for(&self, &context, grant).await })
    }

    fn approve(self: Arc<Self>, running: ToolContext, message: String) -> BoxFuture<Result<()>> {
        let context = self.context_for(Some(&running), running.caller().clone());
        Box::pin(async move { self.pipeline.approve_midway(&self, &context, &running, message).await })
    }

    fn client_roots(&self) -> Option<&[PathBuf]> {
        self.client.roots.as_deref()
    }

    fn look_up(&self, context: &ToolContext, tool: &str) -> Result<()> {
        match self.via_outermost(tool, context.caller()) {
            Some((route, name)) => route.entry(&name, context.caller())?,
            None => self.entry(tool, context.caller())?,
        };
        Ok(())
    }

    fn has_listener(&self) -> bool {
        self.host.events.is_some() || self.client.events.as_ref().is_some_and(|events| events.is_open())
    }

    fn emit(&self, context: &ToolContext, mut event: Event) {
        self.pipeline.secrets.mask_event(context, &mut event);
        if let Some(events) = &self.client.events {
            events.send_event(event.clone());
        }
        // The listener is the outermost kit's, and one that has not asked for this type of event may not know it.
        let listening_kit = self.mounts.kits().next().unwrap_or(&self.pipeline);
        if matches!(event, Event::JobEnded { .. }) && !listening_kit.config.announce_jobs {
            return;
        }
        if let Some(events) = &self.host.events {
            events.send_event(event);
        }
    }

    fn hold(&self, for_requests: bool) -> Option<Hold> {
        let mailbox = if for_requests { &self.host.questions } else { &self.host.events };
        Some(mailbox.as_ref()?.hold(for_requests))
    }

    fn environment(&self) -> &Arc<Environment> {
        self.host.environment()
    }
}
