//! Approvals, for a Rust program: its approver, the requests that wait in the store, and resuming their calls.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Toolkit;
use crate::outcome::{Outcome, Output, Result, ToolError, error};
use crate::pipeline::{Answer, Handler, Topic};
use crate::provider::Turn;
use crate::tool::{Caller, ToolContext};

/// A call that an approver is asked about. Credentials are masked in it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The id under which [`Decision::defer`] stores it.
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// The call's arguments.
    pub arguments: Value,
    /// What to ask: the command, or what happens to which files.
    pub message: String,
    /// The change to files, if the call makes one.
    pub diff: Option<String>,
    /// On whose behalf the call is made.
    pub caller: Caller,
    /// How long it can still be answered.
    pub expires_in: Option<Duration>,
}

/// An approver's answer.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Decision(Value);

impl Decision {
    /// Lets the call run.
    pub fn allow() -> Self {
        Self(json!({"decision": "allow"}))
    }

    /// Lets the call run with other arguments, which are validated and checked again.
    pub fn allow_with(arguments: Value) -> Self {
        // To the core, null arguments are none, and the call would run unchanged.
        let arguments = if arguments.is_null() { json!({}) } else { arguments };
        Self(json!({"decision": "allow", "arguments": arguments}))
    }

    /// Lets the call run, and this caller's like it too for as long as the kit lives.
    pub fn allow_for_session() -> Self {
        Self(json!({"decision": "allow", "remember": "session"}))
    }

    /// Refuses the call. The model reads `reason`.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self(json!({"decision": "deny", "reason": reason.into()}))
    }

    /// Stores the request for [`Toolkit::approve`] or [`Toolkit::deny`]. The call is pending.
    pub fn defer() -> Self {
        Self(json!({"decision": "defer"}))
    }

    /// Names who has decided, for the audit record.
    pub fn by(mut self, name: impl Into<String>) -> Self {
        self.0["by"] = name.into().into();
        self
    }
}

/// A request for approval that waits in the store.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Approval {
    /// What to approve or deny, and to resume.
    pub id: String,
    /// The kit that was called, as `namespace/name`. Kits that share a store see each other's requests.
    pub kit: String,
    /// The tool's name.
    pub tool: String,
    /// The call's arguments.
    pub arguments: Value,
    /// What to ask.
    pub message: String,
    /// The change to files, if the call makes one.
    pub diff: Option<String>,
    /// The user who made the call.
    pub user_id: Option<String>,
    /// That user's conversation.
    pub session_id: Option<String>,
    /// When it can no longer be decided.
    #[serde(deserialize_with = "unix_time")]
    pub expires_at: Option<SystemTime>,
}

fn unix_time<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<SystemTime>, D::Error> {
    let seconds = Option::<f64>::deserialize(input)?;
    Ok(seconds.and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)))
}

impl Approval {
    pub(super) fn from_views(views: Value) -> Result<Vec<Self>> {
        serde_json::from_value(views).map_err(|problem| error!(Failed, "a stored approval cannot be read: {problem}."))
    }
}

impl Toolkit {
    /// Sets the function that decides on the calls that need approval, in place of an earlier one.
    ///
    /// Its future is dropped if the call is cancelled, or `limits.approval_timeout` passes. A panic denies the call.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolhaft::{Decision, Settings, Toolkit};
    ///
    /// let kit = Toolkit::new(Settings::from_json(json!({"toolsets": ["files"], "roots": ["."], "ask": ["changes"]}))?)?;
    /// kit.set_approver(|request| async move {
    ///     assert!(request.diff.unwrap().contains("+hello"));
    ///     Decision::deny("not today.").by("ann")
    /// });
    ///
    /// let outcome = kit.call_blocking("write", json!({"path": "a.txt", "content": "hello\n"}));
    /// assert_eq!(outcome.text, "Error: the approver denied `write`: not today.");
    /// # Ok::<(), toolhaft::SetupError>(())
    /// ```
    pub fn set_approver<F, R>(&self, approver: F)
    where
        F: Fn(ApprovalRequest) -> R + Send + Sync + 'static,
        R: Future<Output = Decision> + Send + 'static,
    {
        let answer = move |context: ToolContext, topic| -> crate::tool::BoxFuture<Answer> {
            let Topic::Approve { approval_id: id, tool, arguments, message, diff, expires_in } = topic else {
                unreachable!("an approver gets only requests for approval");
            };
            let (caller, expires_in) = (context.caller().clone(), expires_in.map(Duration::from_secs_f64));
            let decision = approver(ApprovalRequest { id, tool, arguments, message, diff, caller, expires_in });
            Box::pin(async { Answer::Value(decision.await.0) })
        };
        self.0.pipeline.handlers.add_in_rust(Handler::Approver, Arc::new(answer));
    }

    /// Lists every caller's requests that wait in the store, the oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>, ToolError> {
        self.as_host().approvals().await
    }

    /// Lets a waiting call run once, when it is resumed. `by` is who decides. The first decision stands.
    pub async fn approve(&self, id: &str, by: Option<&str>) -> Result<(), ToolError> {
        self.as_host().approve(id, by).await
    }

    /// Refuses a waiting call. The model reads `reason`, unless it is empty.
    pub async fn deny(&self, id: &str, reason: &str, by: Option<&str>) -> Result<(), ToolError> {
        self.as_host().deny(id, reason, by).await
    }

    /// Goes on with a pending call, in any process. It is pending again if nobody has decided within `wait`.
    ///
    /// A kit resumes only the calls that it may see: the host its own, and a [view](Self::bind) its caller's.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// use serde_json::json;
    /// use toolhaft::{Settings, Toolkit};
    ///
    /// # #[cfg(feature = "store")]
    /// # futures_lite::future::block_on(async {
    /// # let folder = tempfile::tempdir()?;
    /// # let store = format!("file:{}", folder.path().join("app.db").display());
    /// let settings = json!({"toolsets": ["files"], "roots": ["."], "ask": ["read"], "approver": "defer", "store": store});
    /// let kit = Toolkit::new(Settings::from_json(settings)?)?;
    ///
    /// let pending = kit.call("read", json!({"path": "Cargo.toml"})).await.pending.unwrap();
    /// assert_eq!(kit.approvals().await?[0].id, pending.id);
    /// kit.approve(&pending.id, Some("ann")).await?;
    /// assert!(kit.resume(&pending.id, Duration::ZERO).await.text.contains("toolhaft"));
    /// # kit.close();
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// # }).unwrap();
    /// ```
    pub async fn resume(&self, id: &str, wait: Duration) -> Outcome {
        self.as_host().resume(id, wait).await
    }

    /// Resumes the pending calls of a turn that [`Self::handle`] gave. The others keep their outcomes.
    pub async fn resume_turn(&self, turn: &Turn, wait: Duration) -> Result<Turn, ToolError> {
        self.as_host().resume_turn(turn, wait).await
    }

    /// Writes a decision into the store and the audit log. The outcome's value is the approval.
    pub(super) async fn decide(
        &self,
        context: &ToolContext,
        id: &str,
        approve: bool,
        by: Option<String>,
        reason: Option<String>,
    ) -> Outcome {
        let pipeline = &self.0.pipeline;
        let action = if approve { "approve" } else { "deny" };
        let work = async {
            let approval = pipeline.decide(context.caller(), id, approve, by.clone(), reason).await?;
            context.note(|effects| *if approve { &mut effects.approved_by } else { &mut effects.denied_by } = by);
            Ok(Output::new(approval).with_text(""))
        };
        pipeline.run_audited(context, &format!("{action}:{id}"), work).await
    }
}
