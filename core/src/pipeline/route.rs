//! Ties a call to the host that drives it and to whoever listens.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::registry::Entry;
use super::{Answer, ElicitationRequest, Mailbox, Pipeline, Question, Registry, Topic};
use crate::os::{PerProcess, lock};
use crate::outcome::{Outcome, Result, error};
use crate::settings::Verdict;
use crate::tool::{BoxFuture, Caller, Environment, Event, Hold, Services, ToolContext};

/// The calls that a host is working on, by request id, so that what a tool starts can find its parent.
static RUNNING: PerProcess<Mutex<BTreeMap<u64, ToolContext>>> = PerProcess::new();

pub(crate) fn running(request: u64) -> Option<ToolContext> {
    lock(RUNNING.get()).get(&request).cloned()
}

/// A call's place in [`RUNNING`].
pub(super) struct Running {
    id: u64,
    /// Unless this is set, the call is cancelled as it leaves.
    is_complete: bool,
}

impl Running {
    pub(super) fn new(context: &ToolContext) -> Self {
        let id = next_number();
        lock(RUNNING.get()).insert(id, context.clone());
        Self { id, is_complete: false }
    }

    pub(super) fn id(&self) -> u64 {
        self.id
    }

    pub(super) fn complete(&mut self) {
        self.is_complete = true;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // A forked child finds nothing here, and so leaves its parent's call alone.
        let context = lock(RUNNING.get()).remove(&self.id);
        context.filter(|_| !self.is_complete).inspect(|context| context.token().cancel());
    }
}

/// What an MCP client brings to its call.
#[derive(Clone, Default)]
pub(crate) struct Client {
    /// Set if it asked for progress.
    pub(crate) events: Option<Arc<Mailbox>>,
    /// Set if it can ask its user.
    pub(crate) approver: Option<tokio::sync::mpsc::UnboundedSender<ElicitationRequest>>,
    /// The built-in tools for its own roots.
    pub(crate) tools: Option<Arc<Registry>>,
    /// It is the process that loaded this kit, and has already approved and recorded the call.
    pub(crate) is_cleared: bool,
    /// A worker sets this for a task, to hear when the task, or a tool that it calls, looks at another task.
    pub(crate) looks_at_tasks: Option<Arc<AtomicBool>>,
}

#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) pipeline: Arc<Pipeline>,
    /// Gets the requests. `None` if nobody drives the call.
    pub(crate) host: Option<Arc<Mailbox>>,
    /// Gets the events.
    pub(crate) listener: Option<Arc<Mailbox>>,
    pub(crate) client: Client,
    /// The kit that the host started the call on. A request for another kit's functions says which.
    pub(crate) home: u64,
    /// The kits that the call came through to a mounted one, from the outermost on, each with its mount's prefix.
    pub(crate) outer: Vec<(Arc<Pipeline>, Arc<str>)>,
    /// One of those mounts has a permission, which the caller holds.
    pub(crate) has_mount_permission: bool,
    /// The caller's thread has nothing else to do, so a blocking tool may use it.
    pub(crate) blocking: bool,
    pub(crate) environment: OnceLock<Arc<Environment>>,
    /// The depth of the call that the route was made for.
    pub(crate) depth: OnceLock<usize>,
}

impl Route {
    pub(crate) fn new(pipeline: Arc<Pipeline>) -> Self {
        Self {
            home: pipeline.id,
            pipeline,
            host: None,
            listener: None,
            client: Client::default(),
            outer: Vec::new(),
            has_mount_permission: false,
            blocking: false,
            environment: OnceLock::new(),
            depth: OnceLock::new(),
        }
    }

    /// For calls that the host did not start one by one, such as a server's.
    pub(crate) fn side_by_side(&self, client: Client) -> Arc<Self> {
        Arc::new(Self { client, blocking: false, depth: usize::MAX.into(), ..self.clone() })
    }

    /// To the same host, for another kit.
    pub(crate) fn onto(&self, pipeline: Arc<Pipeline>) -> Self {
        let client = Client { tools: None, ..self.client.clone() };
        Self { pipeline, client, depth: OnceLock::new(), ..self.clone() }
    }

    /// For the call that `context` makes to a mounted kit.
    pub(super) fn for_mount(
        &self,
        pipeline: Arc<Pipeline>,
        context: &ToolContext,
        prefix: Arc<str>,
        has_permission: bool,
    ) -> Arc<Self> {
        let mut route = self.onto(pipeline);
        route.outer.push((self.pipeline.clone(), prefix));
        route.has_mount_permission |= has_permission;
        route.depth = if self.is_direct(context) { context.depth() + 1 } else { usize::MAX }.into();
        Arc::new(route)
    }

    fn of(context: &ToolContext) -> Option<&Self> {
        (context.services() as &dyn std::any::Any).downcast_ref()
    }

    /// What a host's tool starts in its own kit has the same client and approvers as the tool's call.
    pub(crate) fn inside(self, parent: Option<&ToolContext>) -> Self {
        let theirs = parent.and_then(Self::of);
        match theirs.filter(|theirs| theirs.pipeline.id == self.pipeline.id) {
            Some(Self { client, outer, has_mount_permission, .. }) => Self {
                client: client.clone(),
                outer: outer.clone(),
                has_mount_permission: *has_mount_permission,
                ..self
            },
            None => self,
        }
    }

    pub(super) fn entry(&self, tool: &str, caller: &Caller) -> Result<Arc<Entry>> {
        let entry = self.pipeline.registry.get_vouched(tool, caller, self.has_mount_permission)?;
        Ok(self.client.tools.as_ref().and_then(|own| own.get(tool, caller).ok()).unwrap_or(entry))
    }

    /// Those on the call's way, from the outermost on.
    pub(crate) fn kits(&self) -> impl DoubleEndedIterator<Item = &Arc<Pipeline>> {
        self.outer.iter().map(|(kit, _)| kit).chain([&self.pipeline])
    }

    /// What a mounted tool calls in its own kit passes every gate that its own call did. Gives the route and the name for that.
    fn via_outermost(&self, tool: &str, caller: &Caller) -> Option<(Self, String)> {
        let (outermost, _) = self.outer.first().filter(|_| self.entry(tool, caller).is_ok())?;
        let name = self.outer.iter().map(|(_, prefix)| &**prefix).chain([tool]).collect();
        Some((
            Self { pipeline: outermost.clone(), outer: Vec::new(), has_mount_permission: false, ..self.clone() },
            name,
        ))
    }

    /// The nearest kit on the call's way that has an approver.
    pub(super) fn approving_kit(&self) -> Option<&Arc<Pipeline>> {
        self.kits().rfind(|kit| kit.handlers.has_approver() || kit.keys.approver.is_some())
    }

    pub(super) fn has_cleared(&self, context: &ToolContext) -> bool {
        self.client.is_cleared && context.depth() == 0
    }

    pub(super) fn has_approver(&self) -> bool {
        self.approving_kit().is_some() || self.client.approver.is_some()
    }

    /// A call by the host itself.
    pub(crate) fn context(self: &Arc<Self>) -> ToolContext {
        self.context_for(None, Caller::default())
    }

    pub(crate) fn context_for(self: &Arc<Self>, parent: Option<&ToolContext>, caller: Caller) -> ToolContext {
        let cancel = parent.map_or_else(|| self.pipeline.new_token(), |parent| parent.token().child_token());
        self.context_under(parent, caller, cancel)
    }

    pub(crate) fn context_under(
        self: &Arc<Self>,
        parent: Option<&ToolContext>,
        caller: Caller,
        cancel: CancellationToken,
    ) -> ToolContext {
        static PROCESS: PerProcess<u64> = PerProcess::new();
        let process =
            *PROCESS.get_or_make(|| RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now())));
        let id = u128::from(process) << 64 | u128::from(next_number());
        let context = ToolContext::new(id, parent, caller, self.clone(), cancel);
        self.depth.get_or_init(|| context.depth());
        context
    }

    /// Whether `context` is the very call that the host started.
    pub(super) fn is_direct(&self, context: &ToolContext) -> bool {
        self.depth.get() == Some(&context.depth())
    }

    pub(crate) async fn run(
        mut self: Arc<Self>,
        context: ToolContext,
        mut tool: String,
        arguments: Result<Value>,
    ) -> Outcome {
        if let Some((route, name)) = self.via_outermost(&tool, context.caller()) {
            (self, tool) = (Arc::new(route), name);
        }
        self.run_here(&context, &tool, arguments).await
    }

    pub(crate) async fn verdict(&self, context: &ToolContext, tool: String, arguments: Value) -> Verdict {
        let outside = self.via_outermost(&tool, context.caller());
        let (route, tool) = outside.as_ref().map_or((self, &tool), |(route, name)| (route, name));
        route.pipeline.check(route, context, tool, arguments).await
    }

    pub(super) async fn run_here(&self, context: &ToolContext, tool: &str, arguments: Result<Value>) -> Outcome {
        // Dropping the future is one way to cancel.
        let guard = context.token().drop_guard_ref();
        let outcome = self.pipeline.call(self, context, tool, arguments).await;
        guard.disarm();
        outcome
    }

    /// Puts a question to the host, and waits for the answer.
    pub(super) async fn ask(&self, context: &ToolContext, topic: Topic) -> Result<Answer> {
        self.ask_kit(self.pipeline.id, context, topic).await
    }

    pub(super) async fn ask_kit(&self, kit: u64, context: &ToolContext, topic: Topic) -> Result<Answer> {
        let host = self
            .host
            .as_ref()
            .ok_or_else(|| error!(Unsupported, "this needs the host program, which is not driving this call."))?;
        let mut running = Running::new(context);
        // A question that is given up, such as an approval that expires, is not the end of its call.
        running.complete();
        let (call_id, parent_id, caller) = (context.call_id(), context.parent_id(), context.caller().clone());
        let (kit, direct) = ((kit != self.home).then_some(kit), self.is_direct(context));
        let question = Question { topic, id: running.id(), call_id, parent_id, caller, kit, direct };
        let mut asked = host.ask(question);
        // Dropped first, so that a function that is told to stop can already start nothing more.
        let _running = running;
        asked.answer().await
    }

    pub(crate) fn shared_environment(&self) -> &Arc<Environment> {
        self.environment.get_or_init(crate::settings::environment)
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

    fn look_up(&self, context: &ToolContext, tool: &str) -> Result<()> {
        match self.via_outermost(tool, context.caller()) {
            Some((route, name)) => route.entry(&name, context.caller()).map(drop),
            None => self.entry(tool, context.caller()).map(drop),
        }
    }

    fn is_heard(&self) -> bool {
        self.listener.is_some() || self.client.events.as_ref().is_some_and(|client| client.is_taking())
    }

    fn emit(&self, context: &ToolContext, mut event: Event) {
        self.pipeline.secrets.scrub_event(context, &mut event);
        self.client.events.as_ref().inspect(|client| client.tell(event.clone()));
        if let Some(listener) = &self.listener {
            listener.tell(event);
        }
    }

    fn hold(&self, for_requests: bool) -> Option<Hold> {
        Some(if for_requests { self.host.as_ref() } else { self.listener.as_ref() }?.hold(for_requests))
    }

    fn environment(&self) -> &Arc<Environment> {
        self.shared_environment()
    }
}

/// Unique in this process, and never 0.
pub(crate) fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
