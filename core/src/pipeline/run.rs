//! Runs a tool's body under its deadline and cancellation, and checks its result.

use std::time::{Duration, Instant};

use futures_lite::future::{or, yield_now};
use serde_json::Value;

use super::registry::Entry;
use super::{Answer, Pipeline, Route, Topic, durable};
use crate::outcome::{Output, Result, ToolError, error};
use crate::runtime;
use crate::settings::Seconds;
use crate::tool::{Body, ToolContext};
use crate::workspace::cancelled_changes_ended;

/// How long a built-in tool may take to stop. It takes this long only if it is stuck in the kernel.
pub(super) const BUILT_IN_GRACE: Duration = Duration::from_secs(15);

const MAY_FINISH: &str = " The tool was told to stop, but its work may still finish.";

impl Pipeline {
    pub(super) async fn run_tool(
        &self,
        route: &Route,
        context: &ToolContext,
        entry: &Entry,
        arguments: Value,
    ) -> Result<Output> {
        let caller = context.caller();
        let is_foreign = entry.origin.is_some() || entry.tool.uses_storage_location || route.client.roots.is_some();
        // A caller with roots of its own has a history of its own, which its user's other views lack.
        let is_outside_roots = is_foreign || caller.roots.is_some();
        let note_change = || self.untracked.record(caller, entry.name(), !is_foreign);
        let is_untracked = entry.writes_files() && is_outside_roots && !is_dry_run(&arguments);
        // A command may change files however it ends. Only a kit that tracks commands claims to cover those.
        if self.config.track_commands && is_outside_roots && entry.runs_commands() {
            note_change();
        }

        self.start_tool(route, context, entry, &arguments);
        durable::set_started(context, true);
        let output = within_limits(context, entry, run_body(route, context, entry, arguments)).await;
        let output = output.and_then(|output| check_output(entry, output));
        if entry.is_own_built_in() {
            let value = output.as_ref().map_or_else(ToolError::value, |output| &output.value);
            context.note(|effects| effects.add_reported(value));
        }

        match &output {
            // A file tool that was interrupted has changed nothing, so it is as if it had not started.
            Err(error) if entry.writes_files() && error.is_interruption() => durable::set_started(context, false),
            Ok(_) if is_untracked => note_change(),
            _ => {}
        }
        output
    }

    /// The last step before a tool runs. It starts the time limit, and keeps what an approver may later need to see.
    pub(super) fn start_tool(&self, route: &Route, context: &ToolContext, entry: &Entry, arguments: &Value) {
        let spec = &entry.tool.spec;
        let may_ask_midway = (route.has_approver() || spec.durable) && !entry.is_own_built_in();
        if may_ask_midway {
            context.set_tool_call(&spec.name, arguments);
        }
        let default_timeout = if spec.task.is_some() { Seconds::NONE } else { self.config.limits.call_timeout };
        context.clock().start(spec.timeout.unwrap_or(default_timeout));
    }
}

fn is_dry_run(arguments: &Value) -> bool {
    arguments["dry_run"] == true || arguments["check_only"] == true
}

async fn run_body(route: &Route, context: &ToolContext, entry: &Entry, arguments: Value) -> Result<Output> {
    if let Some(origin) = &entry.origin {
        return origin.call(route, context, arguments).await;
    }
    match &entry.tool.body {
        Body::BuiltIn(run) => run(context.clone(), arguments).await,
        Body::Async(run) => runtime::with_tokio(Box::pin(async { run(context.clone(), arguments).await })).await,
        Body::Blocking(run) if route.host.may_block(context) => run(context.clone(), arguments),
        Body::Blocking(run) => {
            let (run, context) = (run.clone(), context.clone());
            let span = tracing::Span::current();
            runtime::blocking(move || span.in_scope(|| run(context, arguments))).await
        }
        Body::Host => {
            let answer = route.ask(context, Topic::Invoke { tool: entry.name().into(), arguments }).await?;
            output_of(route, context, entry.name(), answer)
        }
    }
}

/// Runs a tool's `work` until it ends, or until the call is cancelled or passes its deadline.
pub(super) async fn within_limits(
    context: &ToolContext,
    entry: &Entry,
    work: impl Future<Output = Result<Output>>,
) -> Result<Output> {
    let interrupted = async {
        if let Err(shortage) = until_interrupted(context).await {
            return Err(error!(Failed, "{shortage}{MAY_FINISH}"));
        }
        // However slow the disk is, the interruption is not reported while a change to files could still land.
        Box::pin(cancelled_changes_ended()).await;
        // A built-in tool and a mounted kit's gate stop by themselves, and their own outcome says how far they got.
        if matches!(entry.tool.body, Body::BuiltIn(_)) || entry.origin.is_some() {
            runtime::sleep_until(Some(Instant::now() + BUILT_IN_GRACE)).await;
        }
        Err(interruption(context))
    };
    or(work, interrupted).await
}

/// Waits until the call is cancelled or passes its deadline, and then cancels it. Without the runtime there is no
/// timer, so the call is also cancelled, with an error, if it has a time limit and that cannot be started.
pub(super) async fn until_interrupted(context: &ToolContext) -> Result<()> {
    // Yield first, so that work that ends at once needs neither a timer nor the runtime behind it.
    yield_now().await;
    while !context.is_cancelled() {
        let due = context.clock().due();
        if due.is_some()
            && let Err(shortage) = runtime::start()
        {
            context.token().cancel();
            return Err(shortage);
        }
        or(context.token().cancelled(), runtime::sleep_until(due)).await;
    }
    context.token().cancel();
    Ok(())
}

/// The error for a tool that was stopped from outside, and so could not say for itself how far it got.
fn interruption(context: &ToolContext) -> ToolError {
    let landed =
        if context.clock().has_change() { " It had already changed files, and that change stands." } else { "" };
    context.interruption(&format!("{landed}{MAY_FINISH}"))
}

/// Reads the answer of a host's function as its tool's result.
pub(super) fn output_of(route: &Route, context: &ToolContext, tool: &str, answer: Answer) -> Result<Output> {
    // A function that sees its nested calls cancelled may answer before this call has noticed the cancellation.
    if context.token().is_cancelled() {
        return Err(interruption(context));
    }
    match answer {
        Answer::Output(output) => Ok(output),
        other => other.into_value(format_args!("`{tool}`"), route.pipeline.config.show_exceptions).map(Output::new),
    }
}

/// Checks that a result's blocks are well formed, and that its value fits the tool's output schema.
pub(super) fn check_output(entry: &Entry, output: Output) -> Result<Output> {
    let tool = entry.name();
    for block in &output.content {
        if let Err(problem) = block.check() {
            return Err(error!(InvalidOutput, "`{tool}` ran, but its result cannot be used: {problem}"));
        }
    }
    if let Some(schema) = &entry.output_schema
        && let Err(problem) = schema.check(&output.value, "the result")
    {
        return Err(error!(InvalidOutput, "`{tool}` ran, but its result does not fit its output schema: {problem}"));
    }
    Ok(output)
}
