//! Calls the tools of a mounted app. Unlike any other server, it is told who is calling.

use std::sync::Arc;

use rmcp::model::{ElicitResult, ElicitationAction, ProgressToken, ServerResult};
use serde_json::{Value, json};

use super::Remote;
use super::notifications::Notifications;
use crate::mcp::app::{CallExtras, Ended, KEY, ToolExtras};
use crate::mcp::from_wire;
use crate::outcome::{Output, Result};
use crate::pipeline::{Prompt, Route};
use crate::schema::{mcp_spec, served_aliases};
use crate::tool::{Inquiry, RemoteGate, Tool, ToolContext};

impl Remote {
    pub(super) fn tools_of_app(self: &Arc<Self>, definitions: Vec<Value>) -> Vec<Tool> {
        // A tool whose permission cannot be read is left out.
        definitions.into_iter().filter_map(|definition| self.tool_of_app(definition).ok()).collect()
    }

    fn tool_of_app(self: &Arc<Self>, mut definition: Value) -> Result<Tool> {
        let extras: ToolExtras = from_wire(definition["_meta"][KEY].take())?;
        let aliases = served_aliases(&definition);
        let (mut spec, _) = mcp_spec(definition);
        spec.permission = extras.permission;
        spec.timeout = self.timeout.or(extras.timeout);

        let (remote, name) = (self.clone(), spec.name.clone());
        let send =
            move |context, inquiry, arguments| remote.clone().call_app(context, name.clone(), inquiry, arguments);
        let send_inquiry = send.clone();
        let gate = RemoteGate {
            may_ask: extras.may_ask,
            inquire: Arc::new(move |context, inquiry, arguments| {
                let answer = send_inquiry(context, Some(inquiry), arguments);
                Box::pin(async { Ok(answer.await?.value) })
            }),
        };
        let tool = Tool::new_async(spec, move |context, arguments| send(context, None, arguments));
        Ok(Tool { aliases, runs_commands: extras.runs_commands, remote_gate: Some(gate), ..tool })
    }

    async fn call_app(
        self: Arc<Self>,
        context: ToolContext,
        name: String,
        inquiry: Option<Inquiry>,
        arguments: Value,
    ) -> Result<Output> {
        let route = Route::required_by(&context)?;
        let mut caller = context.caller().clone();
        caller.read_only |= route.kits().any(|kit| kit.config.read_only);
        let extras = CallExtras {
            caller,
            parent_id: context.recorded_id(),
            has_permission: route.has_mount_permission(),
            has_approver: route.has_approver(),
            wants_events: context.services().has_listener(),
            wants_effects: context.effects().is_some(),
            approved_fingerprint: context.approved_fingerprint().get().cloned(),
            approved_arguments: context.approved_arguments().get().cloned(),
            inquiry,
        };
        let mut params = super::call::params_for(&context, &name, arguments);
        params.meta.get_or_insert_default().insert(KEY.into(), json!(extras));

        let content = match self.request(&context, &params).await? {
            ServerResult::CallToolResult(result) => result.structured_content,
            _ => None,
        };
        let Ended { outcome, effects } = from_wire(content.unwrap_or_default())
            .map_err(|error| error.within(format_args!("{} may have run the call, but its answer", self.target)))?;
        context.note(|own| own.add(effects.unwrap_or_default()));
        outcome.into()
    }
}

/// Answers an app's request for approval. `meta` names the call, by its progress token, and holds the question.
pub(super) async fn approve(notifications: &Notifications, meta: Option<&Value>) -> Option<ElicitResult> {
    let (token, prompt): (ProgressToken, Prompt) = from_wire(meta?.clone()).ok()?;
    let call = notifications.call_with(&token)?;
    let answer = Route::of(&call)?.approve_for_app(&call, prompt).await;
    Some(ElicitResult::new(ElicitationAction::Accept).with_content(json!(answer)))
}
