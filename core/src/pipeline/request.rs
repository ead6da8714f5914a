//! What passes between a call and the host that drives it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Handler;
use crate::outcome::{Outcome, Output, Result, ToolError, error};
use crate::tool::{Caller, Event, TraceHeaders};

/// The next thing that a [`Call`](super::Call) has for its host. As JSON, `op` holds the variant's name.
#[derive(Debug, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "most requests are questions, and a box would cost each an allocation")]
pub enum Request {
    /// The answer to an earlier request is no longer wanted. Stop its work if you can.
    #[non_exhaustive]
    Cancel {
        /// That request's id.
        id: u64,
    },
    /// The call's outcome.
    #[non_exhaustive]
    Done {
        /// How the call ended.
        outcome: Outcome,
        /// What a background job may still send. If it is set, keep asking until [`Request::End`].
        #[serde(skip_serializing_if = "Option::is_none")]
        more: Option<More>,
    },
    /// Nothing more will come.
    End,
    /// Something to answer.
    #[serde(untagged)]
    Question(Question),
    /// An event, for a host that asked for them.
    #[serde(untagged)]
    Event(Event),
}

/// A request that needs an answer.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Question {
    /// What is asked.
    #[serde(flatten)]
    pub topic: Topic,
    /// The id to answer with. It is also the `parent` of whatever the host starts meanwhile.
    pub id: u64,
    /// The call that it is about.
    pub call_id: String,
    /// The call that made that one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    /// On whose behalf that call is made.
    #[serde(skip_serializing_if = "Caller::is_host")]
    pub caller: Caller,
    /// Whose function is meant, if not that of the kit that the call was started on: see [`id`](crate::host::id).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kit: Option<u64>,
    /// The host started this very call, so a thread that only waits for it may as well do the work.
    /// It is false for a plan's steps and an MCP client's calls, which run side by side.
    pub direct: bool,
    /// The `span_id` of the span under which the function should run, if the host has started one for the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<u64>,
    /// That span's W3C headers. With no `span`, they name one in another process.
    #[serde(skip_serializing_if = "TraceHeaders::is_empty")]
    pub trace: TraceHeaders,
}

/// What a [`Question`] asks of the host.
#[derive(Debug, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant says what its fields are")]
pub enum Topic {
    /// Run one of the host's tools, with arguments that fit its schema.
    #[non_exhaustive]
    Invoke { tool: String, arguments: Value },
    /// Decide on a call within `expires_in` seconds. Answer with a boolean, or with
    /// `{"decision": "allow", "deny" or "defer", "reason", "arguments", "remember": "session", "by"}`.
    /// If deferred, it is stored as `approval_id`.
    #[non_exhaustive]
    Approve {
        approval_id: String,
        tool: String,
        arguments: Value,
        message: String,
        diff: Option<String>,
        expires_in: Option<f64>,
    },
    /// Say whether this call to a tool whose `approval` is a function needs it. Answer with a boolean or a question.
    #[non_exhaustive]
    NeedsApproval { tool: String, arguments: Value },
    /// Give the caller's credential of this name, or null.
    #[non_exhaustive]
    Credential { name: String },
    /// Say where the caller's folders are: `{"storage", "sandbox", "external": {name: folder}}`.
    #[non_exhaustive]
    Locations {},
    /// Say who sent an HTTP request: `{"user_id", "session_id", "principal"}`, or null to refuse it.
    /// The headers' names are in lower case.
    #[non_exhaustive]
    Caller { headers: std::collections::BTreeMap<String, String> },
    /// Run the hook that was added to `stage` as number `index`. Answer null to go on, false to deny,
    /// or with new arguments (before) or a new `text`, `value` and `content` (after). An around-hook runs the rest of
    /// the call with the operation `next`, and answers with an outcome.
    #[non_exhaustive]
    Hook {
        stage: Handler,
        index: usize,
        tool: String,
        arguments: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        outcome: Option<Box<Outcome>>,
    },
    /// Take a call's audit record.
    #[non_exhaustive]
    Audit { record: Value },
    /// Start a span, and answer with its W3C headers: `{"traceparent", "tracestate"}`.
    #[non_exhaustive]
    StartSpan { span_id: u64, name: String, attributes: Value },
    /// Add attributes to a span, and end it. It has failed if they have `error.type`, and `message` may say why.
    #[non_exhaustive]
    EndSpan { span_id: u64, attributes: Value, message: Option<String> },
}

impl Topic {
    /// The handler that answers this, and its index among those of its kind. A tool is no handler.
    pub fn handler(&self) -> Option<(Handler, usize)> {
        let handler = match self {
            Self::Invoke { .. } => return None,
            Self::Hook { stage, index, .. } => return Some((*stage, *index)),
            Self::Approve { .. } => Handler::Approver,
            Self::NeedsApproval { .. } => Handler::NeedsApproval,
            Self::Credential { .. } => Handler::Credentials,
            Self::Locations { .. } => Handler::Locations,
            Self::Caller { .. } => Handler::Caller,
            Self::Audit { .. } => Handler::Audit,
            Self::StartSpan { .. } | Self::EndSpan { .. } => Handler::Tracer,
        };
        Some((handler, 0))
    }
}

/// What may follow a call's outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum More {
    /// Only events, which are no reason to keep a program running.
    Events,
    /// Requests too.
    Requests,
}

/// A host's answer to a request. As JSON it is an object with one key, the variant's name.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// The result.
    Value(Value),
    /// A tool's result with words of its own, or blocks such as pictures: `{value, text, content}`.
    Output(Output),
    /// A failure whose message is meant for the model.
    Error(ToolError),
    /// The outcome of a nested call that failed. The failure is passed on with its output and its value.
    FailedOutcome(Box<Outcome>),
    /// A failure that was not foreseen. Its message may hold secrets, so only `show_exceptions` shows it.
    Exception {
        /// The exception's class.
        name: String,
        /// What it says.
        #[serde(default)]
        message: String,
    },
}

impl Answer {
    /// Gives the answer's value, or its failure as an error. `subject` names the function that answered.
    pub(super) fn into_value(self, subject: impl std::fmt::Display, show_exceptions: bool) -> Result<Value> {
        match self {
            Self::Value(value) => Ok(value),
            Self::Output(output) => Ok(output.value),
            Self::Error(error) => Err(error),
            Self::FailedOutcome(outcome) => match Result::<Output>::from(*outcome) {
                Err(error) => Err(error),
                Ok(_) => Err(error!(InvalidOutput, "{subject} passed on a failed outcome that has no `error`.")),
            },
            Self::Exception { name, message } if show_exceptions => {
                Err(error!(Failed, "{subject} failed with {name}: {message}"))
            }
            Self::Exception { name, .. } => Err(error!(Failed, "{subject} failed with {name}.")),
        }
    }
}
