//! The one gate that every call passes, whether it comes from a host, an MCP client or another tool.
//!
//! ```text
//! admit -> [before-hooks] -> [approval] -> [around-hooks] -> run -> [after-hooks] -> finish
//! ```
//!
//! [`Pipeline::pass_gate`] is that line as code. `admit` and `finish` are plain functions, and `delivery` then completes the
//! text. The stages in brackets may wait, and [`Stages`] says which of them a call has. A call to a host's own function
//! that has none can take the direct path, [`Invocation`], which makes no future at all.
//!
//! Unless approval is needed, nothing before `run` does I/O or needs the runtime, so the first poll can be on the
//! caller's thread.

mod approval;
mod arguments;
mod around;
mod audit;
mod call;
mod callers;
pub(crate) mod deferred;
mod delivery;
mod durable;
mod handlers;
mod hooks;
mod ids;
mod inquiry;
mod invocation;
mod mailbox;
mod mount;
mod registry;
mod request;
mod route;
mod run;
mod secrets;
mod span;
mod stages;
mod untracked;
mod verdict;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock};

use futures_lite::FutureExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use around::run_next;
pub use call::Call;
pub(crate) use callers::CallerSpaces;
#[cfg(feature = "mcp")]
pub(crate) use durable::PendingStatus;
pub(crate) use durable::now;
#[cfg(feature = "store")]
pub(crate) use durable::{Attempt, CallRecord, Task, TaskRecord, Worker};
pub(crate) use durable::{Backend, FrameworkCall, FrameworkDecision, Stored, TaskStatus};
pub use handlers::Handler;
pub(crate) use ids::next_number;
pub use invocation::Invocation;
pub use mailbox::MAX_EVENT_BYTES;
pub(crate) use mailbox::Mailbox;
pub use mount::Mount;
#[cfg(feature = "mcp")]
pub(crate) use registry::is_name_part;
pub(crate) use registry::{Entry, Registry, ToolListListener};
pub use request::{Answer, More, Question, Request, Topic};
#[cfg(feature = "mcp")]
pub(crate) use route::{Client, ElicitationRequest, Prompt};
pub(crate) use route::{Route, running_call};
pub(crate) use untracked::UntrackedChanges;

use crate::os::PerProcess;
use crate::outcome::{ErrorCode, Outcome, Output, Result, SetupError, ToolError, error};
use crate::process::Jobs;
use crate::runtime;
use crate::settings::Config;
use crate::tool::ToolContext;
use around::Rest;
use audit::{AuditLine, AuditLog};
use delivery::shorten;
use stages::Stages;

/// How deeply tools may call tools.
const MAX_DEPTH: usize = 16;

/// One kit's gate: its tools, its settings, and the state that its calls share.
pub(crate) struct Pipeline {
    /// Identifies the kit within this process.
    pub(crate) id: u64,
    pub(crate) registry: Registry,
    pub(crate) config: Config,
    pub(crate) handlers: handlers::Handlers,
    pub(crate) secrets: secrets::Secrets,
    pub(crate) untracked: UntrackedChanges,
    session_approvals: approval::SessionApprovals,
    audit_log: Option<AuditLog>,
    /// The store for suspended calls and tasks, or the reason why there is none.
    backend: Result<Arc<dyn Backend>>,
    /// The canonical roots. An approval for a built-in tool is valid only for the roots that it was given under.
    roots: Vec<PathBuf>,
    jobs: Arc<Jobs>,
    /// The kits that this one mounts.
    mounted: RwLock<Vec<Arc<Pipeline>>>,
    caller_spaces: Arc<dyn CallerSpaces>,
    is_closed: AtomicBool,
    /// The parent of every call's cancellation token.
    shutdown: PerProcess<CancellationToken>,
}

impl Pipeline {
    /// Takes one call through the gate. `arguments` is an error if the host could not even turn them into JSON.
    async fn call(&self, route: &Route, context: &ToolContext, tool: &str, arguments: Result<Value>) -> Outcome {
        if self.config.tracing {
            return Box::pin(self.call_in_span(route, context, tool, arguments)).await;
        }
        self.pass_gate(route, context, tool, arguments).await
    }

    async fn pass_gate(&self, route: &Route, context: &ToolContext, tool: &str, arguments: Result<Value>) -> Outcome {
        // The line is started first, because a call that is refused or abandoned is recorded too.
        let mut audit =
            if route.is_cleared(context) { None } else { self.start_audit(context, tool, arguments.as_ref().ok()) };

        let found = route.look_up_for(context, tool);
        let stages = self.run_stages(route, context, found.as_ref(), arguments, audit.as_mut());
        let caught = AssertUnwindSafe(stages).catch_unwind().await;
        let mut result = caught.unwrap_or_else(|panic| Err(runtime::panic_error(&*panic)));

        // A call that has stopped to wait is stored, and whatever its tool answered after that does not count.
        if durable::is_suspending(context) {
            result = Box::pin(self.suspend(context, tool)).await;
        }
        let mut outcome = self.finish_audited(context, result.unwrap_or_else(Outcome::failure), audit).await;
        self.deliver(route, context, found.as_deref().ok(), &mut outcome);
        outcome
    }

    /// Everything before [`Self::finish`]. An error is a refusal, which means that the tool did not run.
    ///
    /// The stages' futures are boxed, so that the many calls which have none of them do not carry their state.
    async fn run_stages(
        &self,
        route: &Route,
        context: &ToolContext,
        found: Result<&Arc<Entry>, &ToolError>,
        arguments: Result<Value>,
        mut audit: Option<&mut AuditLine<'_>>,
    ) -> Result<Outcome> {
        let (entry, mut arguments) = self.admit(context, found, arguments, audit.as_deref_mut())?;
        let stages = Stages::of(self, entry, context.has_journal());

        if stages.suspension {
            durable::prepare_to_suspend(context, entry, &arguments, &stages)?;
        }
        if stages.before_hooks > 0 {
            Box::pin(self.run_before_hooks(route, context, entry, stages.before_hooks, &mut arguments)).await?;
        }
        let mut approved = None;
        if stages.approval {
            approved = Box::pin(self.approve(route, context, entry, &mut arguments)).await?;
        }
        if stages.suspension {
            durable::wait_for_earlier_call(context)?;
        }
        if let Some(audit) = audit {
            audit.set_final_arguments(&arguments, approved.is_some());
        }
        context.check()?;

        let arguments_for_hooks = if stages.after_hooks > 0 { Some(arguments.clone()) } else { None };
        let mut outcome = Outcome::from(match stages.around_hooks {
            0 => self.run_tool(route, context, entry, arguments).await,
            count => Rest::new(route, context, entry, arguments, count).run().await,
        });

        if let Some(arguments) = arguments_for_hooks
            && !durable::is_suspending(context)
        {
            let hooks = self.run_after_hooks(route, context, entry.name(), stages.after_hooks, arguments, outcome);
            outcome = Box::pin(hooks).await;
        }
        if let Some(approved) = approved {
            self.report_changed_arguments(context, approved, &mut outcome);
        }
        Ok(outcome)
    }

    /// The first step of every call. It gives the tool, and arguments that fit the tool's schema.
    ///
    /// `found` is the result of looking the tool up for this caller. It is judged here, and not by whoever looked,
    /// so that a closed kit or a cancelled call is reported before an unknown tool is.
    fn admit<'a>(
        &self,
        context: &ToolContext,
        found: Result<&'a Arc<Entry>, &ToolError>,
        arguments: Result<Value>,
        audit: Option<&mut AuditLine<'_>>,
    ) -> Result<(&'a Arc<Entry>, Value)> {
        self.check_open(context)?;
        if let Some(audit) = &audit {
            audit.check_writable()?;
        }
        let entry = found.map_err(Clone::clone)?;
        let arguments = match arguments.and_then(|arguments| entry.validate(arguments)) {
            Ok(arguments) => arguments,
            Err(error) if error.code() == ErrorCode::InvalidArguments => {
                return Err(error.within(format_args!("invalid arguments for `{}`", entry.name())));
            }
            Err(error) => return Err(error),
        };
        if let Some(audit) = audit {
            audit.set_arguments(&arguments);
        }
        Ok((entry, arguments))
    }

    /// Masks credentials. For a call to a tool, [`Self::deliver`] follows.
    fn finish(&self, context: &ToolContext, mut outcome: Outcome) -> Outcome {
        self.secrets.mask_outcome(context, &mut outcome);
        outcome
    }

    /// Like [`Self::finish`], and completes the call's audit record if it has one.
    async fn finish_audited(&self, context: &ToolContext, outcome: Outcome, audit: Option<AuditLine<'_>>) -> Outcome {
        let outcome = self.finish(context, outcome);
        if let Some(audit) = audit {
            Box::pin(audit.complete(&outcome)).await;
        }
        outcome
    }

    /// Fails if no work may start: the kit is closed, calls are nested too deeply, or this one has been cancelled.
    fn check_open(&self, context: &ToolContext) -> Result<()> {
        if self.is_closed.load(Ordering::Acquire) {
            return Err(error!(Cancelled, "this toolkit has been closed."));
        }
        if context.depth() > MAX_DEPTH {
            return Err(error!(
                TooLarge,
                "tools have called tools {MAX_DEPTH} levels deep, which is the limit. One may be calling itself."
            ));
        }
        context.check()
    }

    /// Runs what a host does to files or processes without naming a tool. The audit log records it as `name`.
    pub(crate) async fn run_audited(
        &self,
        context: &ToolContext,
        name: &str,
        work: impl Future<Output = Result<Output>>,
    ) -> Outcome {
        let audit = self.start_audit(context, name, None);
        let result = async {
            self.check_open(context)?;
            if let Some(audit) = &audit {
                audit.check_writable()?;
            }
            work.await
        };
        let outcome = Outcome::from(result.await);
        context.note(|effects| effects.add_reported(&outcome.value));
        let mut outcome = self.finish_audited(context, outcome, audit).await;
        shorten(&mut outcome, self.config.limits.output_bytes, 0);
        outcome
    }

    pub(crate) fn new(
        config: Config,
        registry: Registry,
        backend: Result<Arc<dyn Backend>>,
        roots: Vec<PathBuf>,
        jobs: Arc<Jobs>,
        caller_spaces: Arc<dyn CallerSpaces>,
    ) -> Result<Self, SetupError> {
        let audit_log = config.audit_log.as_deref().map(AuditLog::open).transpose()?;
        Ok(Self {
            id: next_number(),
            registry,
            config,
            handlers: Default::default(),
            secrets: Default::default(),
            untracked: Default::default(),
            session_approvals: Default::default(),
            audit_log,
            backend,
            roots,
            jobs,
            mounted: RwLock::default(),
            caller_spaces,
            is_closed: AtomicBool::new(false),
            shutdown: Default::default(),
        })
    }

    /// Cancels the calls in flight, and refuses later ones.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        if let Some(shutdown) = self.shutdown.existing() {
            shutdown.cancel();
        }
    }

    /// A cancellation token for a new call. Closing the kit cancels it.
    pub(crate) fn new_token(&self) -> CancellationToken {
        self.shutdown.get().child_token()
    }
}
