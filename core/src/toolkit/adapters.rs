//! What the adapters to agent frameworks ask of a kit: its tools, and calls that can pause for approval.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Toolkit;
use crate::outcome::{Outcome, Result, error};
use crate::pipeline::{FrameworkCall, FrameworkDecision, Route, Stored};
use crate::provider::{Format, NativeTool, RequestedCall, portable_definitions};
use crate::tool::{Caller, ToolContext};

/// No framework holds back the calls that follow a paused one, so the model is told that its order was not kept.
const OVERTAKING_NOTE: &str = "\n[This ran before an earlier call of the same reply, which was waiting for approval.]";

/// The fields of the operation `propose`. Those without a comment are as in [`FrameworkCall`].
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Proposal {
    tool: String,
    #[serde(default)]
    arguments: Value,
    id: String,
    scope: Option<String>,
    /// `tool` is one of OpenAI's own, and `arguments` is its action or operation.
    #[serde(default)]
    native: bool,
    /// The framework is not resuming this call, so a request that has been used is another call's.
    #[serde(default)]
    fresh: bool,
    /// Only a request that is in the store already is wanted.
    #[serde(default)]
    stored: bool,
}

/// The fields of the operation `perform`. Those without a comment are as in [`Proposal`].
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Performance {
    tool: String,
    #[serde(default)]
    arguments: Value,
    id: String,
    scope: Option<String>,
    #[serde(default)]
    native: bool,
    /// What the framework's user said, if it has paused for this call.
    decision: Option<FrameworkDecision>,
    /// The framework may make this very call again.
    #[serde(default)]
    repeats: bool,
    /// An earlier call of the same reply has been paused.
    #[serde(default)]
    overtakes: bool,
}

impl Toolkit {
    /// The caller's tools, or `only` one of them, under names and schemas that every provider takes.
    ///
    /// A framework that `has_native` tools gets OpenAI's own in place of those that they replace.
    pub(super) fn offer(&self, caller: &Caller, only: Option<String>, has_native: bool) -> Result<Vec<Value>> {
        let mut listed = self.0.pipeline.registry.list_for_model(caller)?;
        let mut native = Vec::new();
        if has_native {
            native = self.put_native_in_place(Format::OpenAiResponses, &mut listed);
        }
        if let Some(only) = only {
            listed.retain(|entry| entry.name() == only);
            native.retain(|tool| tool.name() == only);
        }
        let offer_native = |tool: &NativeTool| {
            let name = tool.name();
            json!({"name": name, "description": "", "inputSchema": {}, "tool": name, "fields": {}, "may_ask": true, "native": true})
        };
        // The tool that calls deferred ones asks whenever one of those does.
        let asking = listed.iter().filter(|entry| entry.may_need_approval_in_any_kit() || entry.tool.serves_deferred);
        let asking: Vec<_> = asking.map(|entry| entry.name()).collect();
        let mut ours = portable_definitions(listed.iter().map(|entry| &entry.tool.spec));
        for offer in &mut ours {
            offer["may_ask"] = asking.iter().any(|name| offer["tool"] == *name).into();
        }
        Ok(native.iter().map(offer_native).chain(ours).collect())
    }

    pub(super) async fn propose(&self, route: Arc<Route>, context: &ToolContext, proposal: Proposal) -> Result<Value> {
        let Proposal { tool, arguments, id, scope, native, fresh, stored } = proposal;
        let stored = match (fresh, stored) {
            (true, true) => return Err(error!(InvalidArguments, "a call cannot be both `fresh` and `stored`.")),
            (true, false) => Stored::IfWaiting,
            (false, true) => Stored::Only,
            (false, false) => Stored::Reuse,
        };
        let mut call = FrameworkCall { tool, arguments, id, scope };
        if native && self.translate_native(&route, context, self.openai_tool(&call.tool)?, &mut call).is_err() {
            return Ok(Value::Null);
        }
        route.propose(context, call, stored).await
    }

    /// For one of OpenAI's own tools, the outcome's value is the answer in that tool's shape.
    pub(super) async fn perform(
        &self,
        route: Arc<Route>,
        context: &ToolContext,
        parent: Option<&ToolContext>,
        performance: Performance,
    ) -> Outcome {
        let Performance { tool, arguments, id, scope, native, decision, repeats, overtakes } = performance;
        let native = match native.then(|| self.openai_tool(&tool)).transpose() {
            Ok(native) => native,
            Err(error) => return Outcome::failure(error),
        };
        let max_length = arguments["max_output_length"].as_u64();
        let mut call = FrameworkCall { tool, arguments, id: id.clone(), scope };
        let translated = native.map_or(Ok(()), |tool| self.translate_native(&route, context, tool, &mut call));
        let mut outcome = match translated {
            Ok(()) => route.perform(context, parent, call, decision, repeats).await.unwrap_or_else(Outcome::failure),
            // The gate gives the refusal its usual words, and records it.
            Err(refusal) => route.run(context.clone(), call.tool, Err(refusal)).await,
        };
        if overtakes {
            outcome.text += OVERTAKING_NOTE;
        }
        if let Some(tool) = native {
            outcome.value = tool.answer(Some(&id), max_length, &outcome);
        }
        outcome
    }

    fn openai_tool(&self, name: &str) -> Result<NativeTool> {
        let found = self.native_tools(Format::OpenAiResponses).into_iter().find(|tool| tool.name() == name);
        found.ok_or_else(|| error!(UnknownTool, "this kit does not answer OpenAI's own tool `{name}`."))
    }

    /// Turns `call` into one to the built-in tool that serves `tool`.
    fn translate_native(
        &self,
        route: &Route,
        context: &ToolContext,
        tool: NativeTool,
        call: &mut FrameworkCall,
    ) -> Result<()> {
        let requested =
            RequestedCall { id: None, tool: tool.name().into(), native: Some(tool), echo: Default::default() };
        let translated = self.translate(route, context, Format::OpenAiResponses, &requested, Ok(call.arguments.take()));
        call.tool = translated.tool;
        call.arguments = translated.arguments?;
        Ok(())
    }
}
