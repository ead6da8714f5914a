//! The one gate that every call takes, whether it comes from a host, an MCP client or another tool:
//!
//! ```text
//! look up -> allowlist and principal -> repair and validate arguments -> before-hooks -> approval
//!         -> run -> validate output -> after-hooks -> bound output -> audit record
//! ```
//!
//! Unless approval is needed, nothing before `run` does I/O or needs a runtime, so the first poll can
//! be on the caller's thread.

mod admission;
mod approval;
mod approved;
mod audit;
mod call;
mod durable;
mod hooks;
mod invocation;
mod mailbox;
mod mount;
mod registry;
mod request;
mod route;
mod run;
mod secrets;
mod untracked;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_lite::FutureExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use approval::ElicitationRequest;
pub use call::Call;
#[cfg(feature = "mcp")]
pub(crate) use durable::PendingStatus;
#[cfg(any(feature = "store", feature = "mcp"))]
pub(crate) use durable::now;
#[cfg(feature = "store")]
pub(crate) use durable::{Attempt, CallRecord, Task, TaskRecord, Worker};
pub(crate) use durable::{Backend, TaskStatus};
pub use hooks::Handler;
pub use invocation::Invocation;
pub use mailbox::MAX_EVENT_BYTES;
pub(crate) use mailbox::Mailbox;
pub use mount::Mount;
#[cfg(feature = "mcp")]
pub(crate) use registry::is_name_part;
pub(crate) use registry::{Follower, Registry};
pub use request::{Answer, More, Question, Request, Topic};
#[cfg(feature = "mcp")]
pub(crate) use route::Client;
pub(crate) use route::{Route, next_number, running};
pub(crate) use untracked::UntrackedChanges;

use crate::os::{PerProcess, lock};
use crate::outcome::{ErrorCode, Outcome, Output, Result, SetupError, error};
use crate::runtime;
use crate::settings::{Config, Seconds, Verdict};
use crate::text::cut_middle;
use crate::tool::{Body, GATE, ToolContext, Wait};
use admission::{admit, admitted, checked};
use approved::Approved;
use audit::{AuditLine, AuditLog};
use registry::Entry;

const MAX_DEPTH: usize = 16;

pub(crate) struct Pipeline {
    pub(crate) id: u64,
    pub(crate) registry: Registry,
    pub(crate) keys: Config,
    pub(crate) handlers: hooks::Handlers,
    pub(crate) secrets: secrets::Secrets,
    pub(crate) uncovered: UntrackedChanges,
    remembered: approval::Remembered,
    audit_log: Option<AuditLog>,
    backend: Result<Arc<dyn Backend>>,
    /// The real roots. An approval for a built-in tool holds only among the same ones.
    roots: Vec<PathBuf>,
    closed: AtomicBool,
    /// The parent of every call's cancellation.
    closing: PerProcess<CancellationToken>,
}

impl Pipeline {
    pub(crate) fn new(
        keys: Config,
        registry: Registry,
        backend: Result<Arc<dyn Backend>>,
        roots: Vec<PathBuf>,
    ) -> Result<Self, SetupError> {
        let audit_log = keys.audit_log.as_deref().map(AuditLog::open).transpose()?;
        let (handlers, secrets, uncovered, remembered, closed, closing) = Default::default();
        Ok(Self {
            id: next_number(),
            registry,
            keys,
            handlers,
            secrets,
            uncovered,
            remembered,
            audit_log,
            backend,
            roots,
            closed,
            closing,
        })
    }

    /// Cancels the calls in flight, and refuses later ones.
    pub(crate) fn close(&self) {
        self.closed.store(true, Ordering::Release);
        self.closing.existing().inspect(|closing| closing.cancel());
    }

    pub(crate) fn new_token(&self) -> CancellationToken {
        self.closing.get().child_token()
    }

    /// `arguments` is an error if the host could not even turn them into JSON.
    pub(crate) async fn call(
        &self,
        route: &Route,
        context: &ToolContext,
        tool: &str,
        arguments: Result<Value>,
    ) -> Outcome {
        let mut audit =
            if route.has_cleared(context) { None } else { self.audit(context, tool, arguments.as_ref().ok()) };
        let stages = std::panic::AssertUnwindSafe(self.stages(route, context, tool, arguments, &mut audit));
        let mut outcome = stages.catch_unwind().await.unwrap_or_else(|panic| Err(runtime::panicked(&*panic)));
        if context.journal().get().is_some() {
            outcome = Box::pin(self.suspend(context, tool)).await.unwrap_or(outcome);
        }
        self.conclude(context, outcome.unwrap_or_else(|refusal| Err(refusal).into()), audit)
    }

    /// For what a host does to files or processes without naming a tool. The log calls it `name`.
    pub(crate) async fn recorded(
        &self,
        context: &ToolContext,
        name: &str,
        work: impl Future<Output = Result<Output>>,
    ) -> Outcome {
        let audit = self.audit(context, name, None);
        let result = async { self.is_open(context, audit.as_ref()).map(|()| work)?.await }.await;
        self.conclude(context, result.into(), audit)
    }

    /// What a call would be told. Nothing runs: no tool, no hook and no approver.
    async fn check(&self, route: &Route, context: &ToolContext, tool: &str, arguments: Value) -> Verdict {
        let verdict = async {
            self.is_open(context, None)?;
            let entry = route.entry(tool, context.caller())?;
            let arguments = admit(&entry, arguments)?;
            let asks = entry.review(&arguments)?.is_some();
            // That a file is missing, or an edit does not match, is no rule's verdict.
            let asks_later = match entry.preview(route, context, &arguments).await {
                Err(error) if matches!(error.code(), ErrorCode::Denied | ErrorCode::InvalidArguments) => {
                    return Err(error);
                }
                preview => preview.is_ok_and(|preview| preview.asks_later),
            };
            let own = if asks || asks_later { Verdict::Ask } else { Verdict::Allow };
            Ok(match &entry.origin {
                Some(origin) => own.max(origin.check(route, context, arguments).await),
                None => own,
            })
        };
        verdict.await.unwrap_or(Verdict::Deny)
    }

    /// An error is a refusal: the tool did not run.
    async fn stages(
        &self,
        route: &Route,
        context: &ToolContext,
        tool: &str,
        arguments: Result<Value>,
        audit: &mut Option<AuditLine<'_>>,
    ) -> Result<Outcome> {
        self.is_open(context, audit.as_ref())?;
        let entry = match context.attempt() {
            Some(_) => self.registry.task(tool, context.caller())?,
            None => route.entry(tool, context.caller())?,
        };
        let mut arguments = admitted(&entry, arguments)?;
        audit.iter_mut().for_each(|audit| audit.describe(&arguments));
        // Boxed, so that the many calls which need none of this do not carry its state.
        let has_hooks = self.handlers.hooks(Handler::Before) > 0;
        let why = if has_hooks { None } else { entry.review(&arguments)? };
        let mut approved = None;
        if has_hooks || why.is_some() || entry.tool.spec.durable || context.journal().get().is_some() {
            approved = Box::pin(self.gate(route, context, &entry, &mut arguments, why)).await?;
            audit.iter_mut().filter(|_| approved.is_some()).for_each(AuditLine::note_approval);
        }
        audit.iter_mut().for_each(|audit| audit.describe(&arguments));
        context.check()?;
        let is_dry = |arguments: &Value| arguments["dry_run"] == true || arguments["check_only"] == true;
        let is_uncovered = entry.writes_files()
            && (entry.origin.is_some() || entry.tool.is_located || route.client.tools.is_some())
            && !is_dry(&arguments);
        let for_hooks = (self.handlers.hooks(Handler::After) > 0).then(|| arguments.clone());

        self.start_clock(route, context, &entry, &arguments);
        durable::note_start(context, true);
        let output = run::run(route, context, &entry, arguments).await.and_then(|output| checked(&entry, output));
        // A file tool that was interrupted has changed nothing, so it is as if it had not started.
        if entry.writes_files() && output.as_ref().is_err_and(durable::is_interruption) {
            durable::note_start(context, false);
        }
        if is_uncovered && output.is_ok() {
            self.uncovered.note(context.caller(), tool);
        }
        let mut outcome = Outcome::from(output);
        if let Some(arguments) =
            for_hooks.filter(|_| context.journal().get().is_none_or(|journal| lock(journal).wait.is_none()))
        {
            self.secrets.scrub_outcome(context, &mut outcome);
            outcome = Box::pin(self.after(route, context, tool, arguments, outcome)).await;
        }
        if let Some(approved) = approved {
            self.tell_of_changes(context, approved, &mut outcome);
        }
        Ok(outcome)
    }

    /// The last step before a tool runs.
    fn start_clock(&self, route: &Route, context: &ToolContext, entry: &Entry, arguments: &Value) {
        let spec = &entry.tool.spec;
        if (route.has_approver() || spec.durable) && matches!(entry.tool.body, Body::Host) {
            let _ = context.subject().set((spec.name.clone(), arguments.clone()));
        }
        let usual = if spec.task.is_some() { Seconds::NONE } else { self.keys.limits.call_timeout };
        context.clock().start(spec.timeout.unwrap_or(usual));
    }

    /// Before-hooks and approval, and the wait for an earlier call. Gives the approval, if one was needed.
    async fn gate(
        &self,
        route: &Route,
        context: &ToolContext,
        entry: &Entry,
        arguments: &mut Value,
        mut why: Option<String>,
    ) -> Result<Option<Approved>> {
        // Whoever makes a nested call is waiting for it, and could not be resumed with it.
        let may_wait = context.attempt().is_none() && (context.depth() == 0 || context.journal().get().is_some());
        let (mut after, mut was_asked) = (None, false);
        if may_wait {
            let journal = &mut *lock(context.journal().get_or_init(Default::default));
            (journal.arguments, journal.is_durable) = (arguments.clone(), entry.tool.spec.durable);
            (after, was_asked) = (journal.after.clone(), journal.decisions.contains_key(GATE));
        }
        let hold = || after.clone().map_or(Ok(()), |id| Err(durable::stop_for(context, Wait::Call { id })));
        // What a built-in would do depends on the earlier call, so it is too soon to show that to anyone.
        if entry.tool.preview.is_some() || entry.writes_files() {
            hold()?;
        }
        if self.handlers.hooks(Handler::Before) > 0 {
            self.before(route, context, entry, arguments).await?;
            why = entry.review(arguments)?;
        }
        // A decision binds, even where the settings would no longer ask for one.
        let why = why.filter(|_| !route.has_cleared(context)).or(was_asked.then(String::new));
        let approved = match &why {
            Some(why) => Some(self.approve(route, context, entry, arguments, why, may_wait).await?),
            None => None,
        };
        hold()?;
        Ok(approved)
    }

    fn is_open(&self, context: &ToolContext, audit: Option<&AuditLine<'_>>) -> Result<()> {
        if self.closed.load(Ordering::Acquire) {
            return Err(error!(Cancelled, "this toolkit has been closed."));
        }
        if context.depth() > MAX_DEPTH {
            return Err(error!(
                TooLarge,
                "tools have called tools {MAX_DEPTH} levels deep, which is the limit. One may be calling itself."
            ));
        }
        context.check()?;
        audit.map_or(Ok(()), AuditLine::require_working)
    }

    /// Takes credentials out of an outcome, keeps its text within the limit, and records it.
    fn conclude(&self, context: &ToolContext, mut outcome: Outcome, audit: Option<AuditLine<'_>>) -> Outcome {
        self.secrets.scrub_outcome(context, &mut outcome);
        if let Some(mut audit) = audit {
            (audit.status, audit.code) = (outcome.status, outcome.error.as_ref().map(crate::ToolError::code));
        }
        let limit = self.keys.limits.output_bytes;
        for text in
            [Some(&mut outcome.text), outcome.error.as_mut().map(|error| error.message_mut())].into_iter().flatten()
        {
            if text.len() > limit {
                *text = cut_middle(text, limit).0.into_owned();
            }
        }
        outcome
    }
}
