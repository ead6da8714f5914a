//! Asks the host's approver, and holds a call to what was approved.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Instant;

use futures_lite::future::{or, yield_now};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::approved::Approved;
use super::durable::{is_interruption, now, stop_for};
use super::registry::Entry;
use super::request::Topic;
use super::secrets::unmask;
use super::{Answer, Pipeline, Route, admit, next_number};
use crate::os::{PerProcess, lock};
use crate::outcome::{ErrorCode, Result, ToolError, error};
use crate::runtime;
use crate::settings::{Seconds, parse};
use crate::text::clip;
use crate::tool::{Approval, Body, GATE, Preview, Settled, StoredApproval, ToolContext, Wait, digest};

/// Past this many, all are forgotten, which only means asking again.
const MAX_REMEMBERED: usize = 100_000;

#[derive(Default)]
pub(super) struct Remembered(PerProcess<Mutex<HashSet<blake3::Hash>>>);

/// A question for an MCP client's user, who is asked if the host has no approver.
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
pub(crate) struct ElicitationRequest {
    pub(crate) message: String,
    pub(crate) diff: Option<String>,
    pub(crate) answer: oneshot::Sender<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Decision {
    decision: Choice,
    reason: Option<String>,
    #[serde(skip)]
    arguments: Option<Value>,
    remember: Option<Remember>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Allow,
    Deny,
    Defer,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Remember {
    Session,
}

impl Entry {
    /// Why a call needs approval, if it does. An error if a rule denies it outright.
    pub(super) fn review(&self, arguments: &Value) -> Result<Option<String>> {
        let by_rule = self.tool.rules.as_ref().map(|rules| rules(arguments)).transpose()?.flatten();
        let by_tool = self.asks_by_itself().then(|| "the tool asks for it".into());
        Ok(by_rule.or_else(|| self.is_in_ask.then(|| "the setting `ask` names it".into())).or(by_tool))
    }

    /// False if [`Self::review`] lets all arguments by.
    pub(super) fn may_need_review(&self) -> bool {
        self.tool.rules.is_some() || self.is_in_ask || self.asks_by_itself()
    }

    fn asks_by_itself(&self) -> bool {
        matches!(self.tool.spec.approval, Approval::Flag(true) | Approval::Message(_))
    }

    pub(super) async fn preview(&self, route: &Route, context: &ToolContext, arguments: &Value) -> Result<Preview> {
        match (&self.tool.preview, &self.origin) {
            (Some(preview), _) => preview(context.clone(), arguments.clone()).await,
            (_, Some(origin)) => origin.preview(route, context, arguments.clone()).await,
            _ => Ok(Preview::default()),
        }
    }
}

/// One question for an approver.
struct Asking<'a> {
    tool: &'a str,
    arguments: &'a Value,
    message: String,
    diff: Option<String>,
    /// A digest of what a yes would allow.
    subject: String,
    /// The call to put aside if the answer is deferred, and the step that it has reached.
    resumable: Option<(&'a ToolContext, String)>,
}

impl Pipeline {
    /// The approver may change `arguments`.
    pub(super) async fn approve(
        &self,
        route: &Route,
        context: &ToolContext,
        entry: &Entry,
        arguments: &mut Value,
        why: &str,
        may_wait: bool,
    ) -> Result<Approved> {
        let (tool, earlier) = (entry.tool.spec.name(), replay(context, GATE)?);
        // Trusting one command says nothing about the next, so only that very call is remembered.
        let memory = memory(context, tool, entry.tool.runs_commands.then(|| arguments.to_string()));
        if earlier.is_none() {
            require_approver(route, tool, why)?;
            if lock(self.remembered.0.get()).contains(&memory) {
                return Ok(Approved::default());
            }
        }
        // The preview worked when the approver was asked. An interruption says nothing about the files.
        let is_outdated =
            |error: &ToolError| earlier.is_some() && error.code() != ErrorCode::Denied && !is_interruption(error);
        let mut preview = entry
            .preview(route, context, arguments)
            .await
            .map_err(|error| if is_outdated(&error) { Preview::outdated() } else { error })?;
        let roots = matches!(entry.tool.body, Body::BuiltIn(_)).then(|| format!("{:?}", self.roots));
        let subject = digest(&json!([arguments, preview.fingerprint, preview.message, roots]));
        let settled = match earlier {
            Some(earlier) if earlier.subject == subject => earlier,
            Some(_) if preview.fingerprint.is_some() => return Err(Preview::outdated()),
            Some(_) => {
                return Err(error!(
                    Conflict,
                    "this call is no longer what was approved: a hook or the kit's roots have changed it. Nothing ran."
                ));
            }
            None => {
                let message = match &entry.tool.spec.approval {
                    Approval::Message(template) => fill(template, arguments, &entry.tool.spec.input_schema),
                    Approval::Flag(_) => preview
                        .message
                        .take()
                        .unwrap_or_else(|| format!("Call `{tool}` with {}?", clip(&arguments.to_string(), 2000))),
                };
                let resumable = may_wait.then(|| (context, GATE.into()));
                self.settle(
                    route,
                    context,
                    Asking { tool, arguments, message, diff: preview.diff.take(), subject, resumable },
                    memory,
                )
                .await?
            }
        };
        let mut approved = Approved::default();
        if let Some(changed) = settled.arguments {
            let shown = match entry.preview(route, context, arguments).await {
                Err(error) if is_interruption(&error) => return Err(error),
                now => now.ok().and_then(|now| now.fingerprint),
            };
            if shown != preview.fingerprint {
                return Err(Preview::outdated());
            }
            let changed = admit(entry, changed)
                .map_err(|error| error.within("the approver changed the arguments, and they are invalid"))?;
            approved = Approved::with_changes(arguments, &changed);
            *arguments = changed;
            let refused = |error: ToolError| error.within("the approver changed the arguments");
            entry.review(arguments).map_err(refused)?;
            preview = entry.preview(route, context, arguments).await.map_err(refused)?;
        }
        preview.fingerprint.map(|fingerprint| context.approved().set(fingerprint));
        Ok(approved)
    }

    /// A running tool's own question. `running` is its call, and `context` the question's.
    pub(crate) async fn approve_midway(
        &self,
        route: &Route,
        context: &ToolContext,
        running: &ToolContext,
        message: String,
    ) -> Result<()> {
        let (tool, arguments) =
            running.subject().get().map_or(("this call", &Value::Null), |(tool, arguments)| (tool, arguments));
        let journal = running.journal().get().map(|journal| lock(journal));
        let step = journal.filter(|journal| journal.is_durable).map(|mut journal| journal.step(&json!(message)));
        let settled = match step.as_ref().map(|step| replay(running, step)).transpose()?.flatten() {
            Some(earlier) => earlier,
            None => {
                require_approver(route, tool, &clip(&message, 300))?;
                let memory = memory(context, tool, Some(message.clone()));
                if lock(self.remembered.0.get()).contains(&memory) {
                    return Ok(());
                }
                let resumable = step.map(|step| (running, step));
                self.settle(
                    route,
                    context,
                    Asking { tool, arguments, message, diff: None, subject: String::new(), resumable },
                    memory,
                )
                .await?
            }
        };
        match settled.arguments {
            Some(_) => Err(error!(
                Denied,
                "the approver wanted other arguments, which a tool that is already running cannot take."
            )),
            None => Ok(()),
        }
    }

    /// Anything but a clear and timely yes is an error. The answer goes into the call's journal.
    async fn settle(
        &self,
        route: &Route,
        context: &ToolContext,
        asking: Asking<'_>,
        memory: blake3::Hash,
    ) -> Result<Settled> {
        let Asking { tool, arguments, message, diff, subject, resumable } = asking;
        context.check()?;
        let (_paused, patience) = (context.clock().pause(), self.keys.limits.approval_timeout);
        let mut shown = json!([arguments, message, diff]);
        self.secrets.scrub_value(context, &mut shown);
        let id = match &resumable {
            Some((call, step)) if step != GATE => call.own_id("approval", step),
            Some((call, _)) => call.own_id("approval", ""),
            None => format!(
                "approval_{}",
                &blake3::hash(json!([context.call_id(), next_number()]).to_string().as_bytes()).to_hex()[..32]
            ),
        };
        let question = StoredApproval {
            id,
            step: resumable.as_ref().map(|(_, step)| step.clone()).unwrap_or_default(),
            subject: subject.clone(),
            arguments: shown[0].take(),
            message: shown[1].as_str().unwrap_or_default().into(),
            diff: shown[2].as_str().map(Into::into),
            created_at: now(),
            expires_at: (patience != Seconds::NONE).then(|| now() + patience.as_f64()),
            ruling: None,
        };
        let decision = self.decide(route, context, (tool, arguments), &question).await?;
        let changed = decision.arguments.filter(|changed| changed != arguments);
        let settled = match (decision.decision, &resumable) {
            (Choice::Defer, _) if changed.is_some() => {
                return Err(error!(Denied, "an approver cannot both defer a call and change it."));
            }
            (Choice::Defer, Some((call, _))) => return Err(stop_for(call, Wait::Approval(question.into()))),
            (Choice::Defer, None) => {
                route.approving_kit().map_or(self, |kit| kit).await_ruling(context, tool, question).await?
            }
            (Choice::Deny, _) => {
                Settled { denial: Some(denial(tool, decision.reason.as_deref())), arguments: None, subject }
            }
            (Choice::Allow, _) => {
                decision.remember.filter(|_| changed.is_none()).inspect(|_| self.remember(memory));
                Settled { denial: None, arguments: changed, subject }
            }
        };
        if let Some((journal, step)) = resumable.and_then(|(call, step)| Some((call.journal().get()?, step))) {
            lock(journal).decisions.insert(step, settled.clone());
        }
        allowed(settled)
    }

    async fn decide(
        &self,
        route: &Route,
        context: &ToolContext,
        (tool, real): (&str, &Value),
        question: &StoredApproval,
    ) -> Result<Decision> {
        let patience = self.keys.limits.approval_timeout;
        let deadline = patience.deadline();
        let expired = || error!(Denied, "the request to approve `{tool}` expired after {patience}.");
        let waited = async {
            yield_now().await;
            runtime::sleep_until(deadline).await;
            Err(expired())
        };
        let StoredApproval { id: approval_id, arguments, message, diff, .. } = question.clone();
        let asked = async {
            match route.approving_kit() {
                Some(kit) if kit.handlers.has_approver() => {
                    let expires_in = deadline.map(|_| patience.as_f64());
                    let topic = Topic::Approve { approval_id, tool: tool.into(), arguments, message, diff, expires_in };
                    route.ask_kit(kit.id, context, topic).await
                }
                Some(_) => Ok(Answer::Value(json!({"decision": "defer"}))),
                None => {
                    let (answer, answered) = oneshot::channel();
                    drop(
                        route
                            .client
                            .approver
                            .as_ref()
                            .map(|client| client.send(ElicitationRequest { message, diff, answer })),
                    );
                    answered.await.map(Answer::Value).map_err(|_| error!(Unsupported, "the MCP client gave no answer."))
                }
            }
        };
        let answer = or(or(async { Err(context.cancelled().await) }, asked), waited).await;
        let decision = match answer {
            Err(error) if error.code() == ErrorCode::Unsupported => Err(error.to_string()),
            Err(error) => return Err(error),
            // An approver on the driving thread cannot be interrupted, so its answer may come late.
            Ok(_) if deadline.is_some_and(|deadline| Instant::now() > deadline) => return Err(expired()),
            Ok(Answer::Value(Value::Bool(yes))) => parse(json!({"decision": if yes { "allow" } else { "deny" }})),
            Ok(Answer::Value(Value::Object(mut fields))) => {
                let mut arguments = fields.shift_remove("arguments").filter(|arguments| !arguments.is_null());
                arguments.iter_mut().for_each(|changed| unmask(changed, &question.arguments, real));
                parse(fields.into()).map(|decision| Decision { arguments, ..decision })
            }
            Ok(Answer::Value(_)) => Err("its answer is neither a decision nor a boolean.".into()),
            Ok(failure) => {
                Err(failure.into_value("it", &self.keys).err().map(|error| error.to_string()).unwrap_or_default())
            }
        };
        decision.map_err(|problem| error!(Denied, "`{tool}` was not approved, because the approver failed: {problem}"))
    }

    fn remember(&self, memory: blake3::Hash) {
        let mut remembered = lock(self.remembered.0.get());
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(memory);
    }
}

/// What was decided at `step` before the call was put aside.
fn replay(call: &ToolContext, step: &str) -> Result<Option<Settled>> {
    let Some(mut journal) = call.journal().get().map(|journal| lock(journal)) else { return Ok(None) };
    journal.reach(step);
    journal.decisions.get(step).cloned().map(allowed).transpose()
}

fn allowed(mut settled: Settled) -> Result<Settled> {
    settled.denial.take().map_or(Ok(settled), |denial| Err(error!(Denied, "{denial}")))
}

pub(super) fn denial(tool: &str, reason: Option<&str>) -> String {
    reason.map_or_else(
        || format!("the approver denied `{tool}`."),
        |reason| format!("the approver denied `{tool}`: {reason}"),
    )
}

fn require_approver(route: &Route, tool: &str, why: &str) -> Result<()> {
    match route.has_approver() {
        true => Ok(()),
        false => Err(error!(Denied, "`{tool}` needs approval ({why}), and there is no approver to give it.")),
    }
}

fn memory(context: &ToolContext, tool: &str, detail: Option<String>) -> blake3::Hash {
    blake3::hash(json!([context.caller().owner(), tool, detail]).to_string().as_bytes())
}

/// Puts each argument, or its default, in place of its `{name}`, in one pass, so that braces in a value stay text.
fn fill(template: &str, arguments: &Value, schema: &Value) -> String {
    let field = |name: &str| arguments.get(name).or_else(|| Some(&schema["properties"].get(name)?["default"]));
    let mut parts = template.split('{');
    let mut message = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}').and_then(|(name, rest)| Some((field(name)?, rest))) {
            Some((Value::String(text), rest)) if !text.contains(char::is_control) => message.extend([text, rest]),
            Some((value, rest)) => message.extend([&value.to_string(), rest]),
            None => message.extend(["{", part]),
        }
    }
    message
}
