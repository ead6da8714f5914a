//! Says whether a call would be allowed, denied or put to an approver. No tool, hook or approver runs.

use serde_json::Value;

use super::registry::Entry;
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
        let verdict = if asks_now { Verdict::Ask } else { Verdict::Allow };
        Ok(verdict.max(entry.own_verdict(route, context, arguments).await?))
    }
}

impl Entry {
    /// What the tool would make of the call once it has passed this kit's gate: by the rules for paths, or by the
    /// gate of the kit that it is mounted from.
    pub(super) async fn own_verdict(&self, route: &Route, context: &ToolContext, arguments: Value) -> Result<Verdict> {
        let asks_later = match self.preview(route, context, &arguments).await {
            Ok(preview) => preview.asks_later,
            Err(error) if matches!(error.code(), ErrorCode::Denied | ErrorCode::InvalidArguments) => return Err(error),
            // A missing file, or an edit that does not match, makes the call fail. But no rule forbids it.
            Err(_) => false,
        };
        let verdict = if asks_later { Verdict::Ask } else { Verdict::Allow };
        let inner = match (&self.origin, &self.tool.remote_gate) {
            (Some(origin), _) => origin.verdict(route, context, arguments).await,
            (None, Some(gate)) => gate.ask(context, Inquiry::Verdict, &arguments).await?,
            (None, None) => Verdict::Allow,
        };
        Ok(verdict.max(inner))
    }
}
