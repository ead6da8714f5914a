//! Puts a mounted app's request for approval to whoever approves for the call that reached the app.

use serde_json::{Value, json};

use super::ask::ApprovalRequest;
use super::session::SessionKey;
use crate::outcome::Result;
use crate::pipeline::Route;
use crate::pipeline::route::Prompt;
use crate::tool::ToolContext;

impl Route {
    /// Gives a yes in the form that an approver uses. Anything else is the error that the app's call is to end with.
    pub(crate) async fn approve_for_app(&self, call: &ToolContext, prompt: Prompt) -> Result<Value> {
        let Prompt { tool, arguments, message, diff, key } = prompt;
        // The app is told who has decided, for its own audit record.
        call.keep_effects();
        let session_key = SessionKey::new(call.caller(), &tool, Some(key));
        let mut changed = None;
        if !self.pipeline.session_approvals.covers(call, &session_key) {
            let subject = String::new();
            let arguments = &arguments;
            let request =
                ApprovalRequest { tool: &tool, arguments, subject, message, diff, session_key, suspend_at: None };
            changed = self.pipeline.get_decision(self, call, request).await?.arguments;
        }
        let by = call.effects().and_then(|effects| effects.approved_by);
        Ok(json!({"decision": "allow", "arguments": changed, "by": by}))
    }
}
