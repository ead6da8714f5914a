//! Asks the client's user for an approval, through MCP's elicitation.

use futures_lite::future::or;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use serde_json::{Value, json};

use crate::mcp::request::send_cancellable;
use crate::mcp::{app, from_wire};
use crate::pipeline::{ElicitationRequest, Prompt};
use crate::text::cut_middle;

const MAX_DIFF_BYTES: usize = 100_000;

/// Sends the question to the client, and passes the user's decision to the call.
///
/// If the call ends or stops waiting first, the request is cancelled, which takes the question off the user's screen.
/// A host that has mounted this kit gets the whole question, and answers with its approver's decision or with an error.
pub(super) async fn ask(call: &RequestContext<RoleServer>, mut question: ElicitationRequest, is_for_host: bool) {
    let mut request = form(&question.prompt);
    if is_for_host {
        request["params"]["_meta"][app::KEY] = json!([call.meta.get_progress_token(), question.prompt]);
    }
    let Ok(request) = from_wire(request) else { return };
    let reply = async { send_cancellable(&call.peer, request).await.ok() };
    let withdrawn = async {
        question.answer.closed().await;
        None
    };
    let mut reply = json!(or(reply, withdrawn).await);
    let answer = if is_for_host {
        from_wire(reply["content"].take()).ok()
    } else {
        decision(&reply).map(|is_approved| Ok(is_approved.into()))
    };
    if let Some(answer) = answer {
        let _ = question.answer.send(answer);
    }
}

/// Builds the `elicitation/create` request. It has a checkbox, because some clients cannot show a form with no field.
pub(super) fn form(question: &Prompt) -> Value {
    let message = match &question.diff {
        Some(diff) => format!("{}\n\n{}", question.message, cut_middle(diff, MAX_DIFF_BYTES).0),
        None => question.message.clone(),
    };
    let checkbox = json!({"type": "boolean", "title": "Approve", "default": true});
    let schema = json!({"type": "object", "properties": {"approve": checkbox}});
    json!({"method": "elicitation/create", "params": {"mode": "form", "message": message, "requestedSchema": schema}})
}

/// Returns whether the user approved, or `None` if the reply is not an elicitation's result.
pub(super) fn decision(reply: &Value) -> Option<bool> {
    match reply["action"].as_str()? {
        "accept" => Some(matches!(reply["content"]["approve"], Value::Null | Value::Bool(true))),
        "decline" | "cancel" => Some(false),
        _ => None,
    }
}
