//! The hooks that wrap the run of a call's tool. One may run the tool several times, or answer in its place.
//!
//! A hook goes on with the operation `next`. The host drives that operation like any other, so the tool's function
//! runs inside the hook, and a hook that blocks cannot keep it from running.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_lite::future::or;
use serde_json::{Value, json};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::hooks::apply_changes;
use super::registry::Entry;
use super::run::{BUILT_IN_GRACE, check_output, until_interrupted};
use super::{Answer, Handler, Route, Topic, durable};
use crate::os::lock;
use crate::outcome::{Outcome, Output, Result, Status, ToolError, error};
use crate::runtime;
use crate::settings::Verdict;
use crate::tool::{BoxFuture, ToolContext};

/// What is left of a call: the around-hooks from number `index` on, and then the tool.
#[derive(Clone)]
pub(super) struct Rest {
    route: Arc<Route>,
    call: ToolContext,
    entry: Arc<Entry>,
    arguments: Arc<Value>,
    index: usize,
    count: usize,
    /// The tool has succeeded at least once.
    has_run: Arc<AtomicBool>,
    /// Each run of this rest holds the lock for reading, so whoever gets it for writing knows that none goes on.
    runs: Arc<RwLock<()>>,
    /// What the last of those runs gave the hook.
    last_outcome: Arc<Mutex<Option<Outcome>>>,
}

impl Rest {
    /// The whole of a call that has `count` such hooks.
    pub(super) fn new(route: &Route, call: &ToolContext, entry: &Arc<Entry>, arguments: Value, count: usize) -> Self {
        Self {
            route: Arc::new(route.clone()),
            call: call.clone(),
            entry: entry.clone(),
            arguments: Arc::new(arguments),
            index: 0,
            count,
            has_run: Arc::default(),
            runs: Arc::default(),
            last_outcome: Arc::default(),
        }
    }

    /// The future is boxed because a hook's `next` leads back here.
    pub(super) fn run(self) -> BoxFuture<Result<Output>> {
        Box::pin(async move {
            if self.index < self.count {
                return self.run_hook().await;
            }
            let Self { route, call, entry, arguments, has_run, .. } = self;
            let output = route.pipeline.run_tool(&route, &call, &entry, Value::clone(&arguments)).await?;
            has_run.store(true, Ordering::Release);
            Ok(output)
        })
    }

    async fn run_hook(self) -> Result<Output> {
        let Self { route, call, entry, .. } = &self;
        let pipeline = &route.pipeline;
        let rest = Self { index: self.index + 1, runs: Arc::default(), last_outcome: Arc::default(), ..self.clone() };
        let (runs, last_outcome) = (rest.runs.clone(), rest.last_outcome.clone());
        let hook = call.part(route.clone(), call.token().child_token());
        let _ = hook.rest().set(Arc::new(rest));
        hook.set_tool_call(entry.name(), &self.arguments);
        hook.clock().start(pipeline.config.limits.call_timeout);

        let mut arguments = Value::clone(&self.arguments);
        pipeline.secrets.mask_value(call, &mut arguments);
        let tool = entry.name().into();
        let topic = Topic::Hook { stage: Handler::Around, index: self.index, tool, arguments, outcome: None };
        let interrupted = async {
            until_interrupted(&hook).await?;
            // A built-in tool stops by itself. It must be awaited, which needs the hook to go on running.
            runs_ended(&runs).await;
            Err(match hook.clock().passed() {
                Some(limit) => error!(Timeout, "a hook did not answer within {limit} (`limits.call_timeout`)."),
                None => hook.interruption(""),
            })
        };
        let answer = or(route.ask_kit(pipeline, &hook, topic), interrupted).await;
        // What the hook has left running must not change anything after the outcome.
        hook.token().cancel();
        runs_ended(&runs).await;

        if durable::is_suspending(call) {
            return Err(ToolError::suspension());
        }
        let show_exceptions = pipeline.config.show_exceptions;
        let last_outcome = lock(&last_outcome).take();
        let has_run = self.has_run.load(Ordering::Acquire);
        let answered = answer.and_then(|answer| outcome_in(answer, show_exceptions));
        let outcome = match answered.and_then(|answered| with_edits(last_outcome.clone(), answered)) {
            Ok(outcome) => outcome,
            Err(error) if has_run => {
                return Err(error.within(format_args!("`{}` has run, but its result is withheld", entry.name())));
            }
            Err(error) => return Err(error),
        };
        let output = Result::from(outcome)?;
        if !has_run {
            self.check_rules().await?;
        }
        // The tool's own value has been checked already, and masking a credential in it may have made it unfit since.
        if last_outcome.is_some_and(|last| last.is_ok() && last.value == output.value) {
            return Ok(output);
        }
        check_output(entry, output)
    }

    /// A tool applies the rules for paths as it runs. A hook that answers in its place must not get past them.
    async fn check_rules(&self) -> Result<()> {
        let Self { route, call, entry, arguments, .. } = self;
        match Box::pin(entry.own_verdict(route, call, Value::clone(arguments))).await? {
            Verdict::Deny => Err(error!(Denied, "the rules of the kit that has `{}` deny this call.", entry.name())),
            _ => Ok(()),
        }
    }
}

/// Takes a hook's answer as an edit of the outcome that it was given, if it is one. A secret that it has taken out of
/// the value then leaves the text too, as with an after-hook.
fn with_edits(given: Option<Outcome>, answered: Outcome) -> Result<Outcome> {
    let Some(mut outcome) = given.filter(|given| json!(given.error) == json!(answered.error)) else {
        return Ok(answered);
    };
    apply_changes(&mut outcome, json!({"text": answered.text, "value": answered.value, "content": answered.content}))?;
    Ok(outcome)
}

/// Runs the rest of the call that the around-hook `hook` wraps, until `cancel` is cancelled.
///
/// `driver` is the route of the host's operation that asks for this. A Rust program's hook needs none.
pub(crate) async fn run_next(hook: &ToolContext, driver: Option<&Route>, cancel: CancellationToken) -> Result<Outcome> {
    let Some(rest) = hook.rest().get().and_then(|rest| rest.downcast_ref::<Rest>()) else {
        return Err(error!(InvalidArguments, "only an around-hook that is still running has a `next`."));
    };
    let _running = rest.runs.read().await;
    hook.check()?;
    // A call that has stopped to wait runs again only when it is resumed.
    if durable::is_suspending(&rest.call) {
        return Err(ToolError::suspension());
    }
    let _paused = hook.clock().pause();
    let route = match driver {
        Some(driver) => Arc::new(rest.route.taken_over_by(driver, &rest.call)),
        None => rest.route.clone(),
    };
    let call = rest.call.part(route.clone(), cancel).with_own_effects();
    call.check()?;
    let cancel_when_dropped = call.token().clone().drop_guard();
    let mut outcome = Outcome::from(Rest { route, call, ..rest.clone() }.run().await);
    cancel_when_dropped.disarm();
    if durable::is_suspending(&rest.call) {
        return Err(ToolError::suspension());
    }
    rest.route.pipeline.secrets.mask_outcome(hook, &mut outcome);
    *lock(&rest.last_outcome) = Some(outcome.clone());
    Ok(outcome)
}

/// The wait is limited, since a run goes on only while its host drives it.
async fn runs_ended(runs: &RwLock<()>) {
    let ended = async { drop(runs.write().await) };
    or(ended, runtime::sleep_until(Some(Instant::now() + BUILT_IN_GRACE))).await;
}

/// Reads a hook's answer. One that has forgotten to return an outcome must not pass for a success.
fn outcome_in(answer: Answer, show_exceptions: bool) -> Result<Outcome> {
    let value = answer.into_value("a hook", show_exceptions)?;
    match serde_json::from_value::<Outcome>(value) {
        Ok(outcome) if outcome.status == if outcome.error.is_some() { Status::Error } else { Status::Ok } => {
            Ok(outcome)
        }
        _ => Err(error!(
            Denied,
            "an around-hook answered with something that is not an outcome. Return what `next` gave, or one with `status`, `text` and `value`."
        )),
    }
}
