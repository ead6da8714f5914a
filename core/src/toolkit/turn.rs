//! Runs the tool calls in a model's message.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Toolkit;
use super::views::GateCall;
use crate::outcome::{ErrorCode, Outcome, Result, error};
use crate::pipeline::Route;
use crate::provider::{Format, HandledCall, Turn, messages, read_calls};
use crate::tool::{BoxFuture, ToolContext};

/// How many read-only calls run at once.
const MAX_CONCURRENT: usize = 16;

/// Runs a message's calls in order. Only neighbours that change nothing run at the same time.
///
/// `context` is the operation's own. The calls are children of its `parent`, and are cancelled with `context`.
pub(super) async fn handle(
    kit: &Toolkit,
    route: Arc<Route>,
    context: &ToolContext,
    parent: Option<&ToolContext>,
    message: Value,
    expected: Option<Format>,
) -> Result<Turn> {
    let native = kit.native_tools(Format::OpenAiResponses);
    let (format, requested) = read_calls(message, route.pipeline.config.name.as_deref(), &native)?;
    check_format(format, expected)?;
    let (registry, caller) = (&route.pipeline.registry, context.caller());
    let is_read_only =
        |tool: &str| registry.get(tool, caller).is_ok_and(|entry| entry.tool.spec.read_only == Some(true));

    let mut turn = Turn { format, messages: Vec::new(), calls: Vec::new(), outcomes: Vec::new() };
    // A call is translated only when its turn is near, since that may depend on what the earlier ones have done.
    let translated = requested
        .into_iter()
        .map(|(call, arguments)| (kit.translate(&route, context, format.unwrap_or_default(), &call, arguments), call));
    let mut requested = translated.peekable();
    while let Some(first) = requested.next() {
        let may_overlap = is_read_only(&first.0.tool);
        let mut batch = vec![first];
        while may_overlap
            && batch.len() < MAX_CONCURRENT
            && let Some(next) = requested.next_if(|(call, _)| is_read_only(&call.tool))
        {
            batch.push(next);
        }
        let route = if batch.len() > 1 { route.for_concurrent_calls(route.client.clone()) } else { route.clone() };
        // The calls keep their order, so none may run before one that has been suspended.
        let last_suspended = turn.outcomes.iter().rposition(|outcome| outcome.pending.is_some());

        let mut running: Vec<BoxFuture<Outcome>> = Vec::new();
        for (GateCall { tool, arguments, is_native }, call) in batch {
            let call_context = route.context_with_token(parent, caller.clone(), context.token().child_token());
            if let Some(index) = last_suspended {
                call_context.journal_or_new().after = Some(turn.calls[index].call_id.clone());
            }
            let call_id = call_context.call_id();
            turn.calls.push(HandledCall { id: call.id, tool: call.tool, call_id, echo: call.echo, is_native });
            running.push(Box::pin(route.clone().run(call_context, tool, arguments)));
        }
        turn.outcomes.extend(join_all(running).await);
    }
    Ok(with_messages(&route, turn))
}

fn check_format(found: Option<Format>, expected: Option<Format>) -> Result<()> {
    let (Some(found), Some(mut expected)) = (found, expected) else { return Ok(()) };
    // Strict mode changes the tools' definitions, and not the model's messages.
    if expected == Format::OpenAiStrict {
        expected = Format::OpenAi;
    }
    if found != expected {
        return Err(error!(InvalidArguments, "the message is in the format {found}, not {expected}."));
    }
    Ok(())
}

/// Resumes a turn's pending calls, in their order. The others keep their outcomes.
pub(super) async fn resume(
    route: Arc<Route>,
    context: &ToolContext,
    parent: Option<&ToolContext>,
    mut turn: Turn,
    timeout: Duration,
) -> Result<Turn> {
    if turn.calls.len() != turn.outcomes.len() {
        return Err(error!(
            InvalidArguments,
            "this is not a turn that `handle` gave: it needs an outcome for each call."
        ));
    }
    let started = Instant::now();
    for (call, outcome) in turn.calls.iter().zip(&mut turn.outcomes).filter(|(_, outcome)| outcome.pending.is_some()) {
        let resumed = route.resume(context, parent, &call.call_id, timeout.saturating_sub(started.elapsed())).await;
        *outcome = match resumed {
            // A call that is gone fails. After any other refusal it still waits, so the turn must stay as it is.
            Err(error) if error.code() == ErrorCode::NotFound => Outcome::failure(error),
            other => other?,
        };
    }
    Ok(with_messages(&route, turn))
}

/// Fills in the messages that carry the outcomes back to the model.
fn with_messages(route: &Route, mut turn: Turn) -> Turn {
    turn.messages = match turn.format {
        Some(format) => messages(format, &turn.calls, &turn.outcomes, route.pipeline.config.limits.output_bytes),
        None => Vec::new(),
    };
    turn
}

/// Runs the calls at the same time, and gives their outcomes in the calls' order.
async fn join_all(mut calls: Vec<BoxFuture<Outcome>>) -> impl Iterator<Item = Outcome> {
    let mut outcomes = vec![None; calls.len()];
    std::future::poll_fn(|task| {
        for (call, outcome) in calls.iter_mut().zip(&mut outcomes).filter(|(_, outcome)| outcome.is_none()) {
            if let Poll::Ready(ended) = call.as_mut().poll(task) {
                *outcome = Some(ended);
            }
        }
        if outcomes.iter().all(Option::is_some) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    outcomes.into_iter().flatten()
}
