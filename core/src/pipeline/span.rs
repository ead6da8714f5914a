//! A span for each call, by OpenTelemetry's conventions for generative AI.
//!
//! The core says what a span holds, and the host's own SDK makes it. A Rust program gets a span of the `tracing` crate.

use std::sync::PoisonError;

use serde_json::{Value, json};
use tracing::Instrument;
use tracing::field::Empty;

use super::registry::MAX_NAME;
use super::{Pipeline, Route, Topic, next_number};
use crate::log::log;
use crate::outcome::{Outcome, Result, ToolError, text_of};
use crate::text::clip;
use crate::tool::{ToolContext, Trace};

/// How much of a call's arguments or result an attribute holds.
const MAX_CONTENT_BYTES: usize = 16 * 1024;

/// A span that ends when it is dropped, so that a call which is abandoned ends its span too.
struct OpenSpan<'a> {
    route: &'a Route,
    context: &'a ToolContext,
    id: u64,
    /// It is disabled if the host makes the span.
    in_rust: tracing::Span,
    /// The attributes that are known only at the end.
    attributes: Value,
    /// Why the call failed, if that may be shown.
    message: Option<String>,
}

impl Pipeline {
    /// Takes one call through the gate, inside its span.
    pub(super) async fn call_in_span(
        &self,
        route: &Route,
        context: &ToolContext,
        tool: &str,
        arguments: Result<Value>,
    ) -> Outcome {
        context.keep_effects();
        let mut span = OpenSpan {
            route,
            context,
            id: next_number(),
            in_rust: tracing::Span::none(),
            attributes: json!({"error.type": "cancelled"}),
            message: None,
        };
        let name = clip(tool, MAX_NAME);
        let attributes = self.first_attributes(route, context, &name);
        let name = format!("execute_tool {name}");
        if route.host.has_tracer {
            self.start_in_host(route, context, span.id, name, attributes).await;
        } else {
            span.in_rust = start_in_rust(route, context, &name, &attributes);
        }

        let shown_arguments = arguments.as_ref().ok().filter(|_| self.config.trace_content).cloned();
        let outcome = self.pass_gate(route, context, tool, arguments).instrument(span.in_rust.clone()).await;
        span.attributes = self.last_attributes(context, &outcome);
        if let Some(mut arguments) = shown_arguments {
            // They are masked last, since the tool may have resolved a credential that they hold.
            self.secrets.mask_value(context, &mut arguments);
            span.attributes["gen_ai.tool.call.arguments"] = clip(&text_of(&arguments), MAX_CONTENT_BYTES).into();
            span.message = outcome.error.as_ref().map(|error| clip(error.message(), MAX_CONTENT_BYTES).into());
        }
        outcome
    }

    /// A call goes on without a span if the host fails to start one.
    async fn start_in_host(&self, route: &Route, context: &ToolContext, span_id: u64, name: String, attributes: Value) {
        let topic = Topic::StartSpan { span_id, name, attributes };
        match context.until_cancelled(self.ask_handler(route, context, topic, "the host's tracer")).await {
            Ok(answer) => {
                let own = Trace::headers_in(|name| answer[name].as_str());
                // A host that has no SDK gives no headers. The trace then passes through it.
                let headers = if own.is_empty() { context.trace_headers() } else { own };
                context.set_trace(Trace { span_id: Some(span_id), span: None, headers });
            }
            Err(error) if error.is_interruption() => {}
            Err(error) => log!(Warn, "a call has no span: {error}"),
        }
    }

    fn first_attributes(&self, route: &Route, context: &ToolContext, tool: &str) -> Value {
        let entry = route.look_up_for(context, tool).ok();
        without_nulls(json!({
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": context.call_id(),
            "gen_ai.tool.description": entry.as_ref().map(|entry| &entry.tool.spec.description),
            "gen_ai.conversation.id": context.caller().session_id,
            "user.id": context.caller().user_id,
            "toolhaft.attempt": context.attempt(),
        }))
    }

    fn last_attributes(&self, context: &ToolContext, outcome: &Outcome) -> Value {
        let effects = context.effects().unwrap_or_default();
        let shows_result = self.config.trace_content && outcome.is_ok();
        without_nulls(json!({
            "error.type": outcome.error.as_ref().map(ToolError::code_name),
            "gen_ai.tool.call.result": shows_result.then(|| clip(&outcome.text, MAX_CONTENT_BYTES)),
            "toolhaft.status": outcome.status,
            "toolhaft.pending_id": outcome.pending.as_ref().map(|pending| &pending.id),
            "toolhaft.approved_by": effects.approved_by,
            "toolhaft.denied_by": effects.denied_by,
            "toolhaft.sandbox": effects.sandbox,
            "toolhaft.change_id": effects.change_id,
        }))
    }
}

/// The fields that start with `otel.` are the ones that the crate `tracing-opentelemetry` reads.
fn start_in_rust(route: &Route, context: &ToolContext, name: &str, attributes: &Value) -> tracing::Span {
    let outer = context.trace();
    // A plan's steps run on a thread of ours, where no span is current.
    let outer_span = outer.and_then(|outer| outer.span.as_ref());
    let parent = tracing::Span::current().id().or_else(|| outer_span?.id());
    let span = tracing::info_span!(
        target: "toolhaft",
        parent: parent,
        "execute_tool",
        otel.name = name,
        otel.status_code = Empty,
        otel.status_description = Empty,
        "error.type" = Empty,
        gen_ai.operation.name = Empty,
        gen_ai.tool.name = Empty,
        "gen_ai.tool.type" = Empty,
        gen_ai.tool.call.id = Empty,
        gen_ai.tool.description = Empty,
        gen_ai.tool.call.arguments = Empty,
        gen_ai.tool.call.result = Empty,
        gen_ai.conversation.id = Empty,
        user.id = Empty,
        toolhaft.attempt = Empty,
        toolhaft.status = Empty,
        toolhaft.pending_id = Empty,
        toolhaft.approved_by = Empty,
        toolhaft.denied_by = Empty,
        toolhaft.sandbox = Empty,
        toolhaft.change_id = Empty,
    );
    let mut headers = context.trace_headers();
    let propagator_of = |kit: &Pipeline| kit.handlers.propagator.read().unwrap_or_else(PoisonError::into_inner).clone();
    if let Some(propagate) = route.kits().find_map(|kit| propagator_of(kit)) {
        // Headers that came with a span of this process name no remote parent.
        if outer_span.is_some() {
            headers.clear();
        }
        let own = crate::runtime::catch_panic(|| Ok(propagate(&span, &headers))).unwrap_or_default();
        headers = Trace::headers_in(|name| Some(own.get(name)?));
    }
    record(&span, attributes);
    context.set_trace(Trace { span_id: None, span: Some(span.clone()), headers });
    span
}

fn record(span: &tracing::Span, attributes: &Value) {
    for (name, value) in attributes.as_object().into_iter().flatten() {
        match value.as_i64() {
            Some(number) => span.record(name.as_str(), number),
            None => span.record(name.as_str(), value.as_str()),
        };
    }
}

fn without_nulls(mut attributes: Value) -> Value {
    if let Some(fields) = attributes.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    attributes
}

impl Drop for OpenSpan<'_> {
    fn drop(&mut self) {
        let Self { route, context, id, in_rust, attributes, message } = self;
        if route.host.has_tracer {
            let topic = Topic::EndSpan { span_id: *id, attributes: attributes.take(), message: message.take() };
            return route.host.tell(route.pipeline.id, context, topic);
        }
        record(in_rust, attributes);
        if attributes.get("error.type").is_some() {
            in_rust.record("otel.status_code", "error");
            in_rust.record("otel.status_description", message.as_deref());
        }
    }
}
