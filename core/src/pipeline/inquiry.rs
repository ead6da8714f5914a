//! What a kit asks the gate of a mounted app about a call, and that gate's answers. No tool runs.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::outcome::{Result, error};
use crate::tool::{Inquiry, RemoteGate, ToolContext};

impl RemoteGate {
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        context: &ToolContext,
        inquiry: Inquiry,
        arguments: &Value,
    ) -> Result<T> {
        let answer = context.until_cancelled((self.inquire)(context.clone(), inquiry, arguments.clone())).await?;
        serde_json::from_value(answer).map_err(|problem| error!(Failed, "the app's answer cannot be read: {problem}."))
    }
}

#[cfg(feature = "mcp")]
impl super::Route {
    /// Answers the inquiry of the host that has mounted this kit.
    pub(crate) async fn answer(
        &self,
        context: &ToolContext,
        inquiry: Inquiry,
        tool: &str,
        arguments: Value,
    ) -> Result<Value> {
        use serde_json::json;

        let found = self.entry(tool, context.caller());
        let (entry, arguments) = self.pipeline.admit(context, found.as_ref(), Ok(arguments), None)?;
        Ok(match inquiry {
            Inquiry::Preview => json!(entry.preview(self, context, &arguments).await?),
            Inquiry::ApprovalNeed => json!(entry.approval_need_in_any_kit(self, context, &arguments).await?),
            Inquiry::Verdict => json!(self.pipeline.verdict(self, context, tool, arguments).await),
        })
    }
}
