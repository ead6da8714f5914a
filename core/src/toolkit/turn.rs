//! Runs the tool calls in a model's message.

use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::outcome::{ErrorCode, Outcome, Result, error};
use crate::pipeline::Route;
use crate::provider::{Format, HandledCall, Requested, Turn, alias, messages, read_calls, restore_fields};
use crate::tool::{BoxFuture, Caller, ToolContext};

/// How many read-only calls run at once.
const OVERLAP: usize = 16;

/// Each call is a sibling of `context`, and is cancelled with it. Only neighbours that change nothing overlap.
pub(super) async fn handle(
    route: Arc<Route>,
    context: &ToolContext,
    parent: Option<&ToolContext>,
    message: Value,
    expected: Option<Format>,
) -> Result<Turn> {
    let (format, requested) = read_calls(message, route.pipeline.keys.name.as_deref())?;
    let expected = expected.map(|format| if format == Format::OpenAiStrict { Format::OpenAi } else { format });
    if let Some((found, expected)) = format.zip(expected).filter(|(found, expected)| found != expected) {
        return Err(error!(InvalidArguments, "the message is in the format {found}, not {expected}."));
    }
    let is_read_only = |tool: &str| {
        let entry = route.pipeline.registry.get(tool, context.caller());
        entry.is_ok_and(|entry| entry.tool.spec.read_only == Some(true))
    };
    let (mut calls, mut outcomes) = (Vec::<HandledCall>::new(), Vec::<Outcome>::new());
    let mut requested =
        requested.into_iter().map(|call| (own_name(&route, context.caller(), &call.tool), call)).peekable();
    while let Some(first) = requested.next() {
        let mut group = vec![first];
        while group.len() < OVERLAP && is_read_only(&group[0].0) {
            let Some(next) = requested.next_if(|(tool, _)| is_read_only(tool)) else { break };
            group.push(next);
        }
        let route = if group.len() > 1 { route.side_by_side(route.client.clone()) } else { route.clone() };
        // The calls keep their order, so none runs before one that has been put aside.
        let after = calls
            .iter()
            .zip(&outcomes)
            .rfind(|(_, outcome)| outcome.pending.is_some())
            .map(|(call, _)| call.call_id.clone());
        let start = |(tool, mut call): (String, Requested)| -> BoxFuture<Outcome> {
            let own = route.context_under(parent, context.caller().clone(), context.token().child_token());
            if after.is_some() {
                own.journal_or_new().after = after.clone();
            }
            if format == Some(Format::Anthropic)
                && let (Ok(entry), Ok(arguments)) =
                    (route.pipeline.registry.get(&tool, context.caller()), &mut call.arguments)
            {
                restore_fields(&entry.tool.spec, arguments);
            }
            calls.push(HandledCall { id: call.id, tool: call.tool, call_id: own.call_id(), echo: call.echo });
            Box::pin(route.clone().run(own, tool, call.arguments))
        };
        let running = group.into_iter().map(start).collect();
        outcomes.extend(together(running).await);
    }
    Ok(answered(&route, Turn { format, messages: Vec::new(), calls, outcomes }))
}

/// The kit's name for the tool that the model named, which may be a mounted tool's alias.
fn own_name(route: &Route, caller: &Caller, named: &str) -> String {
    let registry = &route.pipeline.registry;
    if registry.get(named, caller).is_ok() {
        return named.to_owned();
    }
    let listed = registry.list(caller).unwrap_or_default();
    let mut mounted = listed.iter().map(|entry| &entry.tool.spec).filter(|spec| spec.is_mounted);
    mounted.find(|spec| alias(&spec.name) == named).map_or(named, |spec| spec.name()).to_owned()
}

/// Takes up a turn's pending calls, in their order. The others keep their outcomes.
pub(super) async fn resume(
    route: Arc<Route>,
    context: &ToolContext,
    parent: Option<&ToolContext>,
    mut turn: Turn,
    patience: Duration,
) -> Result<Turn> {
    if turn.calls.len() != turn.outcomes.len() {
        return Err(error!(
            InvalidArguments,
            "this is not a turn that `handle` gave: it needs an outcome for each call."
        ));
    }
    let started = Instant::now();
    for (call, outcome) in turn.calls.iter().zip(&mut turn.outcomes).filter(|(_, outcome)| outcome.pending.is_some()) {
        let resumed = route.resume(context, parent, &call.call_id, patience.saturating_sub(started.elapsed())).await;
        *outcome = match resumed {
            // Any other refusal leaves the call waiting, and the turn must stay able to resume it.
            Err(error) if error.code() == ErrorCode::NotFound => Err(error).into(),
            other => other?,
        };
    }
    Ok(answered(&route, turn))
}

fn answered(route: &Route, turn: Turn) -> Turn {
    let limit = route.pipeline.keys.limits.output_bytes;
    Turn {
        messages: turn.format.map(|format| messages(format, &turn.calls, &turn.outcomes, limit)).unwrap_or_default(),
        ..turn
    }
}

async fn together(mut calls: Vec<BoxFuture<Outcome>>) -> impl Iterator<Item = Outcome> {
    let mut outcomes = vec![None; calls.len()];
    std::future::poll_fn(|waker| {
        for (call, outcome) in calls.iter_mut().zip(&mut outcomes).filter(|(_, outcome)| outcome.is_none()) {
            if let Poll::Ready(ended) = call.as_mut().poll(waker) {
                *outcome = Some(ended);
            }
        }
        if outcomes.iter().all(Option::is_some) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    outcomes.into_iter().flatten()
}
