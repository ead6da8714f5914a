//! The approval stage: whether a call needs approval, and holding it to exactly what was approved.

mod ask;
mod changes;
mod grant;
mod need;
#[cfg(feature = "mcp")]
mod relay;
mod session;

use serde_json::{Value, json};

pub(super) use changes::Approved;
pub(super) use need::Need;
pub(super) use session::SessionApprovals;

use super::registry::Entry;
use super::{Pipeline, Route};
use crate::outcome::{ErrorCode, Result, ToolError, error};
use crate::text::clip;
use crate::tool::{Body, Decision, GATE_STEP, Inquiry, Preview, StoredApproval, ToolContext, digest};
use ask::ApprovalRequest;
use session::SessionKey;

impl Entry {
    /// Works out what a call would do, and changes nothing.
    pub(super) async fn preview(&self, route: &Route, context: &ToolContext, arguments: &Value) -> Result<Preview> {
        if let Some(preview) = &self.tool.preview {
            return preview(context.clone(), arguments.clone()).await;
        }
        match (&self.origin, &self.tool.remote_gate) {
            (Some(origin), _) => origin.preview(route, context, arguments.clone()).await,
            (None, Some(gate)) => gate.ask(context, Inquiry::Preview, arguments).await,
            (None, None) => Ok(Preview::default()),
        }
    }
}

impl Pipeline {
    /// Whether the host has an approver for this kit, or the settings send approvals to the store.
    pub(super) fn has_approver(&self) -> bool {
        self.handlers.has_approver() || self.config.approver.is_some()
    }

    /// Gets approval for a call, or gives `None` if it needs none. The approver may change `arguments`.
    pub(super) async fn approve(
        &self,
        route: &Route,
        context: &ToolContext,
        entry: &Entry,
        arguments: &mut Value,
    ) -> Result<Option<Approved>> {
        let tool = entry.name();
        entry.check_rules(arguments)?;
        // A decision from before the call was suspended binds it, even if the settings would not ask for one today.
        if let Some(decision) = replay(context, GATE_STEP)? {
            let preview = self.check_unchanged(route, context, entry, arguments, &decision).await?;
            return apply_decision(route, context, entry, arguments, decision, preview).await.map(Some);
        }
        if is_in_framework(context) {
            self.refuse_if_unapproved(route, context, entry, arguments).await?;
            return Ok(None);
        }
        if route.is_cleared(context) {
            return Ok(None);
        }
        if context.approved_arguments().get().is_some_and(|approved| *approved == digest(arguments)) {
            return Ok(Some(Approved::default()));
        }
        let Some(need) = entry.approval_need(route, context, arguments).await? else { return Ok(None) };
        require_approver(route, tool, &need.reason)?;

        // Trusting one command says nothing about the next, so for those tools only that very call is remembered. Its
        // preview counts too, since that has the folder and the variables which earlier commands have left.
        let mut preview = None;
        let mut detail = None;
        if entry.tool.runs_commands {
            let shown = preview.insert(entry.preview(route, context, arguments).await?);
            detail = Some(json!([arguments, shown.message]).to_string());
        }
        let session_key = SessionKey::new(context.caller(), tool, detail);
        if self.session_approvals.covers(context, &session_key) {
            return Ok(Some(Approved::default()));
        }

        let mut preview = match preview {
            Some(preview) => preview,
            None => entry.preview(route, context, arguments).await?,
        };
        let can_suspend = context.has_journal() && context.attempt().is_none();
        let request = ApprovalRequest {
            tool,
            arguments,
            subject: self.subject_of(context, entry, arguments, &preview),
            message: need.question(tool, arguments, preview.message.take()),
            diff: preview.diff.take(),
            session_key,
            suspend_at: if can_suspend { Some((context, GATE_STEP.into())) } else { None },
        };
        let decision = self.get_decision(route, context, request).await?;
        apply_decision(route, context, entry, arguments, decision, preview).await.map(Some)
    }

    /// Takes a framework's call as far as its request for approval, if it needs one. Nobody is asked.
    pub(super) async fn request_for_framework(
        &self,
        route: &Route,
        context: &ToolContext,
        entry: &Entry,
        mut arguments: Value,
    ) -> Result<Option<StoredApproval>> {
        self.run_before_hooks(route, context, entry, self.handlers.before_hooks(), &mut arguments).await?;
        // The framework cannot pause again once the call has started, so it asks for the mounted kits too.
        let Some(need) = entry.approval_need_in_any_kit(route, context, &arguments).await? else { return Ok(None) };
        let mut preview = entry.preview(route, context, &arguments).await?;
        let tool = entry.name();
        let request = ApprovalRequest {
            tool,
            arguments: &arguments,
            subject: self.subject_of(context, entry, &arguments, &preview),
            message: need.question(tool, &arguments, preview.message.take()),
            diff: preview.diff,
            session_key: SessionKey::new(context.caller(), tool, None),
            suspend_at: Some((context, GATE_STEP.into())),
        };
        Ok(Some(self.as_shown(context, &request)))
    }

    /// Fails if a call for which its framework has no decision needs approval.
    async fn refuse_if_unapproved(
        &self,
        route: &Route,
        context: &ToolContext,
        entry: &Entry,
        arguments: &Value,
    ) -> Result<()> {
        let Some(Need { reason, .. }) = entry.approval_need_in_any_kit(route, context, arguments).await? else {
            return Ok(());
        };
        // Nobody was asked about a call that would fail or could not be stored, and the model should read why.
        entry.preview(route, context, arguments).await?;
        self.refuse_secrets(context, arguments)?;
        self.backend()?.call(context.call_id()).await?;
        Err(error!(
            Denied,
            "`{}` needs approval ({reason}), and the store has none for this call as it now stands. Nothing ran. Call it again.",
            entry.name()
        ))
    }

    /// A digest of everything that a yes allows. It is part of the store's format.
    fn subject_of(&self, context: &ToolContext, entry: &Entry, arguments: &Value, preview: &Preview) -> String {
        let roots = match (&entry.tool.body, &context.caller().roots) {
            (Body::BuiltIn(_), Some(own)) => Some(format!("{own:?}")),
            (Body::BuiltIn(_), None) => Some(format!("{:?}", self.roots)),
            _ => None,
        };
        digest(&json!([arguments, preview.fingerprint, preview.message, roots]))
    }

    /// Checks that a resumed call would still do what its approver was shown, and gives its preview.
    async fn check_unchanged(
        &self,
        route: &Route,
        context: &ToolContext,
        entry: &Entry,
        arguments: &Value,
        decision: &Decision,
    ) -> Result<Preview> {
        let preview = match entry.preview(route, context, arguments).await {
            Ok(preview) => preview,
            Err(error) if error.code() == ErrorCode::Denied || error.is_interruption() => return Err(error),
            // The preview worked when the approver was asked, so any other failure means that the files have changed.
            Err(_) => return Err(Preview::outdated()),
        };
        if self.subject_of(context, entry, arguments, &preview) == decision.subject {
            return Ok(preview);
        }
        if preview.fingerprint.is_some() {
            return Err(Preview::outdated());
        }
        Err(error!(
            Conflict,
            "this call is no longer what was approved: a hook, the kit's roots, or the shell's folder or variables have changed it. Nothing ran. Call it again."
        ))
    }

    /// Gets approval for a running tool's own question. `running` is the tool's call, and `context` the question's.
    pub(crate) async fn approve_midway(
        &self,
        route: &Route,
        context: &ToolContext,
        running: &ToolContext,
        message: String,
    ) -> Result<()> {
        context.share_effects_of(running);
        // Only a durable tool can be suspended here, since only it can be run again from its start.
        let step = match running.journal() {
            Some(mut journal) if journal.is_durable => Some(journal.next_step(&json!(message))),
            _ => None,
        };
        let earlier = match &step {
            Some(step) => replay(running, step)?,
            None => None,
        };
        let decision = match earlier {
            Some(decision) => decision,
            None => {
                let (tool, arguments) = running.tool_call().unwrap_or(("this call", &Value::Null));
                require_approver(route, tool, &clip(&message, 300))?;
                let session_key = SessionKey::new(context.caller(), tool, Some(message.clone()));
                if self.session_approvals.covers(context, &session_key) {
                    return Ok(());
                }
                let request = ApprovalRequest {
                    tool,
                    arguments,
                    subject: String::new(),
                    message,
                    diff: None,
                    session_key,
                    suspend_at: step.map(|step| (running, step)),
                };
                self.get_decision(route, context, request).await?
            }
        };
        if decision.arguments.is_some() {
            return Err(error!(
                Denied,
                "the approver wanted other arguments, which a tool that is already running cannot take."
            ));
        }
        Ok(())
    }
}

/// Takes over the arguments that the approver wants, if any, and binds the tool to the change that was approved.
async fn apply_decision(
    route: &Route,
    context: &ToolContext,
    entry: &Entry,
    arguments: &mut Value,
    decision: Decision,
    mut preview: Preview,
) -> Result<Approved> {
    let mut approved = Approved::default();
    if let Some(changed) = decision.arguments {
        // The new arguments get a new preview that nobody sees, so the files must be as the approver saw them.
        let fingerprint = match entry.preview(route, context, arguments).await {
            Ok(current) => current.fingerprint,
            Err(error) if error.is_interruption() => return Err(error),
            Err(_) => None,
        };
        if fingerprint != preview.fingerprint {
            return Err(Preview::outdated());
        }
        let refused = |error: ToolError| error.within("the approver changed the arguments");
        let mut changed = entry
            .validate(changed)
            .map_err(|error| error.within("the approver changed the arguments, and they are invalid"))?;
        // In a framework, a person edits the model's arguments, and not those that the hooks have made of them.
        if is_in_framework(context) {
            let pipeline = &route.pipeline;
            let hooks = pipeline.handlers.before_hooks();
            pipeline.run_before_hooks(route, context, entry, hooks, &mut changed).await.map_err(refused)?;
        }
        approved = Approved::with_changes(arguments, &changed);
        *arguments = changed;

        // An approver cannot overrule a rule that denies the new arguments.
        entry.check_rules(arguments).map_err(refused)?;
        preview = entry.preview(route, context, arguments).await.map_err(refused)?;
    }
    if let Some(fingerprint) = preview.fingerprint {
        let _ = context.approved_fingerprint().set(fingerprint);
    }
    if is_in_framework(context) {
        let _ = context.approved_arguments().set(digest(arguments));
    }
    Ok(approved)
}

/// Whether the call's approval is up to an agent framework.
fn is_in_framework(context: &ToolContext) -> bool {
    context.journal().is_some_and(|journal| journal.tool_call_id.is_some())
}

/// Gives the approval that `step` got before the call was suspended, if it got one. A denial is an error.
fn replay(call: &ToolContext, step: &str) -> Result<Option<Decision>> {
    let Some(mut journal) = call.journal() else { return Ok(None) };
    journal.reach(step);
    journal.decisions.get(step).cloned().map(|decision| act_on(call, decision)).transpose()
}

/// Notes who has decided on the call, and turns a denial into an error.
fn act_on(call: &ToolContext, decision: Decision) -> Result<Decision> {
    match &decision.denial {
        Some(denial) => {
            call.note(|effects| effects.denied_by = decision.by.clone());
            Err(error!(Denied, "{denial}"))
        }
        None => {
            call.note(|effects| effects.approved_by = decision.by.clone());
            Ok(decision)
        }
    }
}

fn require_approver(route: &Route, tool: &str, reason: &str) -> Result<()> {
    if !route.has_approver() {
        return Err(error!(
            Denied,
            "`{tool}` needs approval ({reason}), and there is no approver to give it. Do without it, or ask the user."
        ));
    }
    Ok(())
}
