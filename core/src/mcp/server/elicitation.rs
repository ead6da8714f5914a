//! Asks the client's user for an approval, through MCP's elicitation.

use futures_lite::future::or;
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};

use crate::mcp::from_wire;
use crate::mcp::request::send_cancellable;
use crate::pipeline::ElicitationRequest;
use crate::text::cut_middle;

const MAX_DIFF_BYTES: usize = 100_000;

/// Sends the question to the client, and passes the user's decision to the call.
///
/// If the call ends or stops waiting first, the request is cancelled, which takes the question off the user's screen.
pub(super) async fn ask(peer: &Peer<RoleServer>, mut question: ElicitationRequest) {
    let Ok(request) = from_wire(form(&question)) else { return };
    let reply = async { send_cancellable(peer, request).await.ok() };
    let withdrawn = async {
        question.answer.closed().await;
        None
    };
    if let Some(reply) = or(reply, withdrawn).await
        && let Some(is_approved) = decision(&json!(reply))
    {
        let _ = question.answer.send(is_approved.into());
    }
}

/// Builds the `elicitation/create` request. It has a checkbox, because some clients cannot show a form with no field.
pub(super) fn form(question: &ElicitationRequest) -> Value {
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
