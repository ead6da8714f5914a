//! What a running tool knows about its call.

mod observing;

use std::any::Any;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use futures_lite::future::or;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::clock::Clock;
use super::{BoxFuture, Caller, Event, Journal, Trace};
use crate::os::lock;
use crate::outcome::{Outcome, Result, ToolError, error};
use crate::runtime;
use crate::settings::{Limits, Verdict, with_environment};

/// Bounds the result of a call that serves a back end, unless `limits.output_bytes` allows more.
const BACKEND_BYTES: usize = 10 * 1024 * 1024;

pub(crate) type Environment = Vec<(OsString, OsString)>;

/// While one lives, the host keeps listening to a call that has already ended.
pub(crate) type Hold = Box<dyn Send + Sync>;

/// More than the settings give a caller's commands, which an approver may allow.
pub(crate) struct Grant {
    /// It stands where a tool's name would, in the approver's request and in the audit log.
    pub(crate) name: &'static str,
    pub(crate) arguments: Value,
    pub(crate) message: String,
}

/// What the pipeline does for a running tool. It is a trait because the pipeline is in a later layer than this one.
pub(crate) trait Services: Any + Send + Sync {
    /// See [`ToolContext::call`].
    fn call(self: Arc<Self>, context: ToolContext, tool: String, arguments: Value) -> BoxFuture<Outcome>;
    /// See [`ToolContext::verdict`].
    fn check(self: Arc<Self>, context: ToolContext, tool: String, arguments: Value) -> BoxFuture<Verdict>;
    /// See [`ToolContext::locations`].
    fn locations(self: Arc<Self>, context: ToolContext) -> BoxFuture<Result<Option<Value>>>;
    /// See [`ToolContext::ask_for`].
    fn ask_for(self: Arc<Self>, context: ToolContext, grant: Grant) -> BoxFuture<Result<()>>;
    /// The roots that the call's MCP client has named in place of the kit's.
    fn client_roots(&self) -> Option<&[PathBuf]>;

    /// See [`ToolContext::request_human_approval`].
    fn approve(self: Arc<Self>, context: ToolContext, message: String) -> BoxFuture<Result<()>>;
    /// Fails as a call to `tool` would, if the caller has no such tool.
    fn look_up(&self, context: &ToolContext, tool: &str) -> Result<()>;
    /// Whether a host or an MCP client wants this call's events.
    fn has_listener(&self) -> bool;
    /// Sends an event to whoever listens, with credentials masked.
    fn emit(&self, context: &ToolContext, event: Event);
    /// Keeps the host answering requests, or only taking events, after the outcome. `None` if it does not do that.
    fn hold(&self, for_requests: bool) -> Option<Hold>;
    /// The host's variables. Reading them races with `setenv`, so the first use must be on the host's thread.
    fn environment(&self) -> &Arc<Environment>;
}

/// A running call: its identity, its caller, its cancellation, and the way to other tools.
#[derive(Clone)]
pub struct ToolContext(Arc<State>);

struct State {
    id: u128,
    parent: Option<u128>,
    /// How many calls this one is nested in.
    depth: usize,
    caller: Caller,
    cancel: CancellationToken,
    clock: Clock,
    services: Arc<dyn Services>,
    /// The tool and its arguments, kept if the tool may ask for approval in mid-call.
    tool_call: OnceLock<(String, Value)>,
    /// The fingerprint of the change that an approver was shown.
    approved: OnceLock<String>,
    approved_arguments: OnceLock<String>,
    serves_backend: AtomicBool,
    /// Only a call that may be suspended, or that runs a task, has one.
    journal: OnceLock<Arc<Mutex<Journal>>>,
    /// The jobs that this call is a step of, however deep.
    jobs: Vec<String>,
    /// The call shares these with the calls and jobs that it starts. They are allocated at their first use.
    credentials: OnceLock<Arc<Mutex<BTreeSet<String>>>>,
    /// Only a call that is audited or traced has these.
    effects: OnceLock<Arc<observing::KeptEffects>>,
    /// The span that the call began under.
    outer_trace: Option<Arc<Trace>>,
    own_trace: OnceLock<Arc<Trace>>,
    /// In the context of an around-hook, the rest of the call. Its type is in a later layer than this one.
    rest: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl State {
    /// The state of a call that no other call has made.
    fn new(id: u128, caller: Caller, services: Arc<dyn Services>, cancel: CancellationToken) -> Self {
        Self {
            id,
            parent: None,
            depth: 0,
            caller,
            cancel,
            clock: Clock::default(),
            services,
            tool_call: OnceLock::new(),
            approved: OnceLock::new(),
            approved_arguments: OnceLock::new(),
            serves_backend: AtomicBool::new(false),
            journal: OnceLock::new(),
            jobs: Vec::new(),
            credentials: OnceLock::new(),
            effects: OnceLock::new(),
            outer_trace: None,
            own_trace: OnceLock::new(),
            rest: OnceLock::new(),
        }
    }
}

impl ToolContext {
    pub(crate) fn new(
        id: u128,
        parent: Option<&Self>,
        caller: Caller,
        services: Arc<dyn Services>,
        cancel: CancellationToken,
    ) -> Self {
        let mut state = State::new(id, caller, services, cancel);
        if let Some(parent) = parent {
            state.parent = Some(parent.0.id);
            state.depth = parent.0.depth + 1;
            state.clock = parent.0.clock.inner();
            state.jobs = parent.0.jobs.clone();
            state.credentials = parent.shared_credentials();
            state.outer_trace = parent.trace().cloned();
        }
        Self(Arc::new(state))
    }

    /// The same call with no deadline and a cancellation of its own, for work that outlives the tool, such as a `job`.
    pub(crate) fn detached(&self, job: Option<&str>) -> Self {
        let mut state = self.same_call(self.0.services.clone(), CancellationToken::new());
        state.jobs.extend(job.map(Into::into));
        Self(Arc::new(state))
    }

    /// The same call, for a part of it that has a time limit and a cancellation of its own, such as one of several
    /// runs of its tool.
    pub(crate) fn part(&self, services: Arc<dyn Services>, cancel: CancellationToken) -> Self {
        let own = &*self.0;
        Self(Arc::new(State {
            clock: own.clock.inner(),
            approved: own.approved.clone(),
            approved_arguments: own.approved_arguments.clone(),
            serves_backend: self.serves_backend().into(),
            journal: own.journal.clone(),
            effects: own.effects.clone(),
            ..self.same_call(services, cancel)
        }))
    }

    fn same_call(&self, services: Arc<dyn Services>, cancel: CancellationToken) -> State {
        let own = &*self.0;
        State {
            parent: own.parent,
            depth: own.depth,
            jobs: own.jobs.clone(),
            credentials: self.shared_credentials(),
            outer_trace: self.trace().cloned(),
            ..State::new(own.id, own.caller.clone(), services, cancel)
        }
    }

    pub(crate) fn rest(&self) -> &OnceLock<Arc<dyn Any + Send + Sync>> {
        &self.0.rest
    }

    /// Runs blocking work on a pool thread, where it sees the host's environment variables and not the process's.
    pub(crate) fn run_blocking<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let variables = self.services().environment().clone();
        runtime::blocking(move || with_environment(variables, work))
    }

    /// An id that is unique among all calls.
    pub fn call_id(&self) -> String {
        format_call_id(self.0.id)
    }

    /// The id of the call that made this one.
    pub fn parent_id(&self) -> Option<String> {
        self.0.parent.map(format_call_id)
    }

    /// On whose behalf the call is made.
    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    /// Whether the caller gave up or the time limit passed. A long tool should check now and then.
    pub fn is_cancelled(&self) -> bool {
        self.0.clock.passed().is_some() || self.0.cancel.is_cancelled()
    }

    /// Calls another tool through the whole pipeline, as the same caller.
    pub fn call(&self, tool: &str, arguments: Value) -> impl Future<Output = Outcome> + Send + use<> {
        self.0.services.clone().call(self.clone(), tool.to_owned(), arguments)
    }

    /// Asks the approver in mid-call. Anything but a yes is an error. The time limit stands still meanwhile.
    pub fn request_human_approval(&self, message: &str) -> impl Future<Output = Result<(), ToolError>> + Send + use<> {
        self.0.services.clone().approve(self.clone(), message.to_owned())
    }

    /// Tells a listening host or MCP client how far the tool is.
    pub fn progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        self.emit(|call_id| Event::Progress { call_id, progress, total, message: message.map(Into::into) });
    }

    /// Whether [`Self::call`] would be allowed, denied or put to an approver.
    pub(crate) fn verdict(&self, tool: &str, arguments: Value) -> BoxFuture<Verdict> {
        self.0.services.clone().check(self.clone(), tool.to_owned(), arguments)
    }

    /// Asks the host where the caller's folders are. Gives `None` if it has no handler for that.
    pub(crate) fn locations(&self) -> BoxFuture<Result<Option<Value>>> {
        self.0.services.clone().locations(self.clone())
    }

    /// Asks the approver for `grant`, and audits the answer. Anything but a yes is an error.
    pub(crate) fn ask_for(&self, grant: Grant) -> BoxFuture<Result<()>> {
        self.0.services.clone().ask_for(self.clone(), grant)
    }

    /// Sends an event. The function that makes it gets the call's id, and runs only if someone listens.
    pub(crate) fn emit(&self, event: impl FnOnce(String) -> Event) {
        if self.0.services.has_listener() {
            self.0.services.emit(self, event(self.call_id()));
        }
    }

    pub(crate) fn services(&self) -> &dyn Services {
        &*self.0.services
    }

    pub(crate) fn jobs(&self) -> &[String] {
        &self.0.jobs
    }

    /// The strings of the credentials that the outermost call, or anything that it started, has resolved.
    pub(crate) fn credentials(&self) -> &Arc<Mutex<BTreeSet<String>>> {
        self.0.credentials.get_or_init(Arc::default)
    }

    fn shared_credentials(&self) -> OnceLock<Arc<Mutex<BTreeSet<String>>>> {
        self.credentials().clone().into()
    }

    pub(crate) fn depth(&self) -> usize {
        self.0.depth
    }

    pub(crate) fn token(&self) -> &CancellationToken {
        &self.0.cancel
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// Keeps the tool's name and arguments, to show to an approver if the tool asks for approval in mid-call.
    pub(crate) fn set_tool_call(&self, tool: &str, arguments: &Value) {
        self.0.tool_call.get_or_init(|| (tool.into(), arguments.clone()));
    }

    pub(crate) fn tool_call(&self) -> Option<(&str, &Value)> {
        self.0.tool_call.get().map(|(tool, arguments)| (tool.as_str(), arguments))
    }

    /// The fingerprint of the change that was approved. If it is set, the tool must make no other.
    pub(crate) fn approved_fingerprint(&self) -> &OnceLock<String> {
        &self.0.approved
    }

    /// A digest of the arguments that were approved for every gate on the call's way, those of mounted kits too.
    pub(crate) fn approved_arguments(&self) -> &OnceLock<String> {
        &self.0.approved_arguments
    }

    /// Whether the result is for one of a framework's own tools, and not for a model. Such a tool needs bytes, output
    /// as it was printed, and whole results, and cannot take `pending` for an answer.
    pub(crate) fn serves_backend(&self) -> bool {
        self.0.serves_backend.load(Ordering::Relaxed)
    }

    pub(crate) fn set_serves_backend(&self) {
        self.0.serves_backend.store(true, Ordering::Relaxed);
    }

    /// How many bytes of content the call's result may have.
    pub(crate) fn content_bytes(&self, limits: &Limits) -> usize {
        let for_model = limits.content_bytes();
        if self.serves_backend() { for_model.max(BACKEND_BYTES) } else { for_model }
    }

    pub(crate) fn has_journal(&self) -> bool {
        self.0.journal.get().is_some()
    }

    /// Locks the call's journal, if it has one.
    pub(crate) fn journal(&self) -> Option<MutexGuard<'_, Journal>> {
        self.0.journal.get().map(|journal| lock(journal))
    }

    /// Locks the call's journal, and makes it first if there is none.
    pub(crate) fn journal_or_new(&self) -> MutexGuard<'_, Journal> {
        lock(self.0.journal.get_or_init(Arc::default))
    }

    /// Which attempt at a task this is, if it is one.
    pub(crate) fn attempt(&self) -> Option<u32> {
        self.journal()?.attempt
    }

    /// An id for an approval or a task that this call makes at `step`. The call's own id can be read from it.
    pub(crate) fn derived_id(&self, kind: &str, step: &str) -> String {
        format!("{kind}_{:032x}_{step}", self.0.id).trim_end_matches('_').into()
    }

    /// Fails if the call has been cancelled or is late. A built-in tool calls this wherever it can safely stop.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(self.interruption("")) } else { Ok(()) }
    }

    /// Waits until the call is cancelled. The pipeline also cancels a call that has passed its deadline.
    pub(crate) async fn cancelled(&self) -> ToolError {
        self.0.cancel.cancelled().await;
        self.interruption("")
    }

    /// Runs `work`, and drops it if the call is cancelled first.
    pub(crate) fn until_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
        or(async { Err(self.cancelled().await) }, work)
    }

    /// The error for a call that has stopped early. `remark` is a sentence with a leading space, or empty.
    pub(crate) fn interruption(&self, remark: &str) -> ToolError {
        match self.0.clock.passed() {
            Some(limit) => error!(Timeout, "the call passed its time limit of {limit}.{remark} Ask for less at once."),
            None => error!(Cancelled, "the call was cancelled.{remark}"),
        }
    }
}

/// Gives the same as `format!("call_{id:032x}")`, which would take a tenth of the time of a call on the direct path.
fn format_call_id(id: u128) -> String {
    let mut text = *b"call_00000000000000000000000000000000";
    for (digits, byte) in text[5..].chunks_exact_mut(2).zip(id.to_be_bytes()) {
        digits.copy_from_slice(&[byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)]));
    }
    str::from_utf8(&text).unwrap_or_default().into()
}

/// The number in an id that [`format_call_id`] has made.
pub(crate) fn parse_call_id(id: &str) -> Option<u128> {
    u128::from_str_radix(id.strip_prefix("call_")?, 16).ok()
}

impl std::fmt::Debug for ToolContext {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ToolContext").field("call_id", &self.call_id()).finish_non_exhaustive()
    }
}
