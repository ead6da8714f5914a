//! Says whether a call would be allowed, denied or put to an approver. No tool, hook or approver runs.

use serde_json::Value;

use super::{Pipeline, Route};
use crate::outcome::{ErrorCode, Result};
use crate::settings::Verdict;
use crate::tool::{Inquiry, ToolContext};

impl Pipeline {
    pub(super) async fn verdict(&self, route: &Route, context: &ToolContext, tool: &str, arguments: Value) -> Verdict {
        self.allow_or_ask(route, context, tool, arguments).await.unwrap_or(Verdict::Deny)
    }

    /// An error is whatever the call would be refused with.
    async fn allow_or_ask(
        &self,
        route: &Route,
        context: &ToolContext,
        tool: &str,
        arguments: Value,
    ) -> Result<Verdict> {
        let found = route.entry(tool, context.caller());
        let (entry, arguments) = self.admit(context, found.as_ref(), Ok(arguments), None)?;
        let asks_now = entry.approval_need(route, context, &arguments).await?.is_some();
        let asks_later = match entry.preview(route, context, &arguments).await {
            Ok(preview) => preview.asks_later,
            Err(error) if matches!(error.code(), ErrorCode::Denied | ErrorCode::InvalidArguments) => return Err(error),
            // A missing file, or an edit that does not match, makes the call fail. But no rule forbids it.
            Err(_) => false,
        };
        let verdict = if asks_now || asks_later { Verdict::Ask } else { Verdict::Allow };
        let inner = match (&entry.origin, &entry.tool.remote_gate) {
            (Some(origin), _) => origin.verdict(route, context, arguments).await,
            (None, Some(gate)) => gate.ask(context, Inquiry::Verdict, &arguments).await?,
            (None, None) => Verdict::Allow,
        };
        Ok(verdict.max(inner))
    }
}
