//! Serves the host that has mounted this kit as an app.

use std::sync::Arc;

use rmcp::model::{CallToolRequestParams, CallToolResult};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};

use super::Service;
use super::call::{RunningCall, Step, trace_of};
use super::handler::internal_error;
use super::tasks;
use crate::mcp::app::{CallExtras, Ended, KEY, ToolExtras};
use crate::mcp::from_wire;
use crate::outcome::{Output, Result};
use crate::pipeline::Client;
use crate::schema::served_definition;
use crate::tool::Caller;

impl Service {
    /// Defines every tool, even those that are deferred. The host's own settings say which its model is shown.
    pub(super) fn definitions_for_host(&self) -> Result<Vec<Value>> {
        let mut definitions = Vec::new();
        for entry in self.route.pipeline.registry.list(&Caller::default())? {
            let mut definition = served_definition(&entry.tool);
            definition["_meta"][KEY] = json!(ToolExtras {
                permission: entry.permissions().next().map(Into::into),
                timeout: entry.innermost().spec.timeout,
                runs_commands: entry.tool.runs_commands,
                may_ask: entry.may_need_approval_in_any_kit(),
            });
            definitions.push(definition);
        }
        Ok(definitions)
    }

    pub(super) async fn call_for_host(
        &self,
        params: CallToolRequestParams,
        request: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, ErrorData> {
        let extras = request.meta.get(KEY).cloned().unwrap_or_default();
        let extras: CallExtras = from_wire(extras).map_err(internal_error)?;
        let (client, questions) = Client::listening(extras.wants_events, extras.has_approver);
        let events = client.events.clone();
        let mut route = self.route.for_concurrent_calls(client);
        Arc::make_mut(&mut route).set_mount_permission(extras.has_permission);

        let (context, running) = self.new_call(&route, &extras.caller);
        let context = context.under_remote(Some(&extras.parent_id), trace_of(request));
        if extras.wants_effects {
            context.keep_effects();
        }
        if let Some(fingerprint) = extras.approved_fingerprint {
            let _ = context.approved_fingerprint().set(fingerprint);
        }
        if let Some(digest) = extras.approved_arguments {
            let _ = context.approved_arguments().set(digest);
        }

        let arguments = params.arguments.map_or(Value::Null, Value::Object);
        let call_context = context.clone();
        let outcome = Box::pin(async move {
            let _running = running;
            let Some(inquiry) = extras.inquiry else {
                return tasks::run_to_end(route, call_context, params.name.into(), arguments).await;
            };
            let answer = Box::pin(route.answer(&call_context, inquiry, &params.name, arguments)).await;
            answer.map(|answer| Output::new(answer).with_text("")).into()
        });
        let mut call = RunningCall { outcome, context, events, questions, is_spawned: false, is_for_host: true };
        let Step::Finished(outcome) = call.drive_with_progress(request, false).await else {
            unreachable!("only a call that may be parked stops for an approval");
        };
        let mut result = CallToolResult::success(Vec::new());
        result.structured_content = Some(json!(Ended { outcome, effects: call.context.effects() }));
        Ok(result)
    }
}
