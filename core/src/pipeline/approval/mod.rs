//! The approval stage: whether a call needs approval, and holding it to exactly what was approved.

mod ask;
mod changes;
mod grant;
mod session;

use serde_json::{Value, json};

pub(super) use changes::Approved;
pub(super) use session::SessionApprovals;

use super::registry::Entry;
use super::{Pipeline, Route};
use crate::outcome::{ErrorCode, Result, ToolError, error};
use crate::text::clip;
use crate::tool::{Approval, Body, Decision, GATE_STEP, Preview, ToolContext, digest};
use ask::ApprovalRequest;
use session::SessionKey;

impl Entry {
    /// Gives the reason why a call needs approval, if it does. It fails if a rule denies the call outright.
    pub(super) fn approval_reason(&self, arguments: &Value) -> Result<Option<String>> {
        if let Some(rules) = &self.tool.rules
            && let Some(reason) = rules(arguments)?
        {
            return Ok(Some(reason));
        }
        if self.is_in_ask {
            return Ok(Some("the setting `ask` names it".into()));
        }
        if self.asks_by_itself() {
            return Ok(Some("the tool asks for it".into()));
        }
        Ok(None)
    }

    /// False if [`Self::approval_reason`] lets every call through, whatever its arguments.
    pub(super) fn may_need_approval(&self) -> bool {
        self.tool.rules.is_some() || self.is_in_ask || self.asks_by_itself()
    }

    fn asks_by_itself(&self) -> bool {
        matches!(self.tool.spec.approval, Approval::Flag(true) | Approval::Message(_))
    }

    /// Works out what a call would do, and changes nothing.
    pub(super) async fn preview(&self, route: &Route, context: &ToolContext, arguments: &Value) -> Result<Preview> {
        if let Some(preview) = &self.tool.preview {
            return preview(context.clone(), arguments.clone()).await;
        }
        match &self.origin {
            Some(origin) => origin.preview(route, context, arguments.clone()).await,
            None => Ok(Preview::default()),
        }
    }

    /// The question for the approver: the tool's own message, or else its preview's, or else a general one.
    fn approval_message(&self, arguments: &Value, from_preview: Option<String>) -> String {
        if let Approval::Message(template) = &self.tool.spec.approval {
            return fill_template(template, arguments, &self.tool.spec.input_schema);
        }
        from_preview.unwrap_or_else(|| format!("Call `{}` with {}?", self.name(), clip(&arguments.to_string(), 2000)))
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
        let reason = entry.approval_reason(arguments)?;
        // A decision from before the call was suspended binds it, even if the settings would not ask for one today.
        if let Some(decision) = replay(context, GATE_STEP)? {
            let preview = self.check_unchanged(route, context, entry, arguments, &decision).await?;
            return apply_decision(route, context, entry, arguments, decision, preview).await.map(Some);
        }
        let Some(reason) = reason else { return Ok(None) };
        if route.is_cleared(context) {
            return Ok(None);
        }
        require_approver(route, tool, &reason)?;

        // Trusting one command says nothing about the next, so for those tools only that very call is remembered. Its
        // preview counts too, since that has the folder and the variables which earlier commands have left.
        let mut preview = None;
        let mut detail = None;
        if entry.tool.runs_commands {
            let shown = preview.insert(entry.preview(route, context, arguments).await?);
            detail = Some(json!([arguments, shown.message]).to_string());
        }
        let session_key = SessionKey::new(context.caller(), tool, detail);
        if self.session_approvals.contains(&session_key) {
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
            message: entry.approval_message(arguments, preview.message.take()),
            diff: preview.diff.take(),
            session_key,
            suspend_at: if can_suspend { Some((context, GATE_STEP.into())) } else { None },
        };
        let decision = self.get_decision(route, context, request).await?;
        apply_decision(route, context, entry, arguments, decision, preview).await.map(Some)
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
                if self.session_approvals.contains(&session_key) {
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
        let changed = entry
            .validate(changed)
            .map_err(|error| error.within("the approver changed the arguments, and they are invalid"))?;
        approved = Approved::with_changes(arguments, &changed);
        *arguments = changed;

        // An approver cannot overrule a rule that denies the new arguments.
        let refused = |error: ToolError| error.within("the approver changed the arguments");
        entry.approval_reason(arguments).map_err(refused)?;
        preview = entry.preview(route, context, arguments).await.map_err(refused)?;
    }
    if let Some(fingerprint) = preview.fingerprint {
        let _ = context.approved_fingerprint().set(fingerprint);
    }
    Ok(approved)
}

/// Gives the approval that `step` got before the call was suspended, if it got one. A denial is an error.
fn replay(call: &ToolContext, step: &str) -> Result<Option<Decision>> {
    let Some(mut journal) = call.journal() else { return Ok(None) };
    journal.reach(step);
    journal.decisions.get(step).cloned().map(Decision::into_result).transpose()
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

/// Puts each argument, or its default, in place of its `{name}`. It makes one pass, so braces in a value stay text.
fn fill_template(template: &str, arguments: &Value, schema: &Value) -> String {
    let argument = |name: &str| arguments.get(name).or_else(|| Some(&schema["properties"].get(name)?["default"]));
    let mut parts = template.split('{');
    let mut message = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        if let Some((name, rest)) = part.split_once('}')
            && let Some(value) = argument(name)
        {
            match value {
                Value::String(text) if !text.contains(char::is_control) => message.push_str(text),
                other => message.push_str(&other.to_string()),
            }
            message.push_str(rest);
        } else {
            message.push('{');
            message.push_str(part);
        }
    }
    message
}
