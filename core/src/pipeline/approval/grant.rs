//! Asks the approver for more than the settings give a caller's commands.

use super::ask::ApprovalRequest;
use super::session::SessionKey;
use crate::outcome::{Outcome, Output, Result, error};
use crate::pipeline::{Pipeline, Route};
use crate::tool::{Grant, ToolContext};

impl Pipeline {
    /// Puts `grant` to the approver as a call of its own, `context`, so that it has its own line in the audit log.
    pub(in crate::pipeline) async fn ask_for(&self, route: &Route, context: &ToolContext, grant: Grant) -> Result<()> {
        let mut audit = self.start_audit(context, grant.name, None);
        if let Some(audit) = &audit {
            audit.check_writable()?;
        }
        let result = self.decide_on(route, context, &grant).await;
        if let Some(audit) = &mut audit {
            audit.set_grant(&grant.arguments, result.is_ok());
        }
        self.finish_audited(context, Outcome::from(result.clone().map(|()| Output::new(()))), audit).await;
        result
    }

    async fn decide_on(&self, route: &Route, context: &ToolContext, grant: &Grant) -> Result<()> {
        super::require_approver(route, grant.name, "the settings do not grant it")?;
        let request = ApprovalRequest {
            tool: grant.name,
            arguments: &grant.arguments,
            subject: String::new(),
            message: grant.message.clone(),
            diff: None,
            // The sandbox itself remembers what has been granted, so nothing looks this up.
            session_key: SessionKey::new(context.caller(), grant.name, Some(grant.arguments.to_string())),
            suspend_at: None,
        };
        if self.get_decision(route, context, request).await?.arguments.is_some() {
            return Err(error!(Denied, "the approver wanted other arguments, which `{}` cannot take.", grant.name));
        }
        Ok(())
    }
}
