//! Runs a tool's body under its deadline and cancellation.

use std::time::{Duration, Instant};

use futures_lite::future::{or, yield_now};
use serde_json::Value;

use super::registry::Entry;
use super::{Answer, Route, Topic};
use crate::outcome::{Output, Result, ToolError, error};
use crate::runtime;
use crate::tool::{Body, ToolContext};
use crate::workspace::cancelled_changes_ended;

/// How long a built-in may take to stop, should it be stuck in the kernel.
const BUILT_IN_GRACE: Duration = Duration::from_secs(15);

const MAY_FINISH: &str = " The tool was told to stop, but its work may still finish.";

pub(super) async fn run(route: &Route, context: &ToolContext, entry: &Entry, arguments: Value) -> Result<Output> {
    let work = async {
        match &entry.tool.body {
            Body::BuiltIn(run) => run(context.clone(), arguments).await,
            Body::Async(run) => runtime::with_tokio(Box::pin(async { run(context.clone(), arguments).await })).await,
            Body::Blocking(run) if route.blocking && route.is_direct(context) => run(context.clone(), arguments),
            Body::Blocking(run) => {
                let (run, context) = (run.clone(), context.clone());
                runtime::blocking(move || run(context, arguments)).await
            }
            Body::Host => match &entry.origin {
                Some(origin) => origin.call(route, context, arguments).await,
                None => invoke(route, context, entry.tool.spec.name(), arguments).await,
            },
        }
    };
    within_limits(context, entry, work).await
}

pub(super) async fn within_limits(
    context: &ToolContext,
    entry: &Entry,
    work: impl Future<Output = Result<Output>>,
) -> Result<Output> {
    let interrupted = async {
        // A tool that answers at once then needs neither a timer nor the runtime behind it.
        yield_now().await;
        while !context.is_cancelled() {
            let due = context.clock().due();
            if due.is_some()
                && let Err(shortage) = runtime::start()
            {
                // With no timer, the time limit could not be kept.
                context.token().cancel();
                return Err(error!(Failed, "{shortage}{MAY_FINISH}"));
            }
            or(context.token().cancelled(), runtime::sleep_until(due)).await;
        }
        context.token().cancel();
        // However slow the disk, nobody hears of the interruption while a change could still land.
        Box::pin(cancelled_changes_ended()).await;
        // A mounted kit's gate stops its own tool, and says how that went.
        if matches!(entry.tool.body, Body::BuiltIn(_)) || entry.origin.is_some() {
            runtime::sleep_until(Some(Instant::now() + BUILT_IN_GRACE)).await;
        }
        Err(interruption(context))
    };
    or(work, interrupted).await
}

/// For a tool that was stopped from outside, and so could not say for itself how far it got.
fn interruption(context: &ToolContext) -> ToolError {
    let landed =
        if context.clock().has_change() { " It had already changed files, and that change stands." } else { "" };
    context.interruption(&format!("{landed}{MAY_FINISH}"))
}

async fn invoke(route: &Route, context: &ToolContext, tool: &str, arguments: Value) -> Result<Output> {
    output_of(route, context, tool, route.ask(context, Topic::Invoke { tool: tool.into(), arguments }).await?)
}

pub(super) fn output_of(route: &Route, context: &ToolContext, tool: &str, answer: Answer) -> Result<Output> {
    // A function that sees its nested calls cancelled may answer before this call has noticed.
    if context.token().is_cancelled() {
        return Err(interruption(context));
    }
    match answer {
        Answer::Output(output) => Ok(output),
        other => other.into_value(format_args!("`{tool}`"), &route.pipeline.keys).map(Output::new),
    }
}
