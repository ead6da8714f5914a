//! What a call that can be suspended and resumed remembers in between.
//!
//! The JSON of the types here is part of the store's format, so their fields keep their names.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The name of the step at which a call is approved, before its tool runs.
pub(crate) const GATE_STEP: &str = "gate";

/// The state of one run of such a call. A step is a point at which the call may have to wait.
#[derive(Default)]
pub(crate) struct Journal {
    /// The decisions so far, by step. A resumed call gets the same ones again.
    pub(crate) decisions: BTreeMap<String, Decision>,
    /// The arguments to start from again, as they were before any hook.
    pub(crate) arguments: Value,
    /// The tool may be suspended in mid-call, and then runs again from its start.
    pub(crate) is_durable: bool,
    /// The id of a call of the same message that must end before this one runs.
    pub(crate) after: Option<String>,
    /// What the call has stopped for.
    pub(crate) wait: Option<Wait>,
    /// The step that the call was resumed for, until it gets there again.
    pub(crate) resumed_for: Option<String>,
    /// The tool may have had an effect, or the call has been suspended again.
    pub(crate) has_started: bool,
    /// Which attempt at a task the call is, counted from 1, if it is one.
    pub(crate) attempt: Option<u32>,
    /// The framework's id for the call, if its approval is up to an agent framework.
    pub(crate) tool_call_id: Option<String>,
    /// How many steps there have been with each subject, by its digest.
    step_counts: HashMap<String, u32>,
}

impl Journal {
    /// Names a new step. The same step gets the same name each time the tool runs, in whatever order its steps come.
    pub(crate) fn next_step(&mut self, subject: &Value) -> String {
        let digest = digest(subject);
        let count = self.step_counts.entry(digest.clone()).or_default();
        *count += 1;
        format!("{digest}{count}")
    }

    /// Notes that the call has got to `step`.
    pub(crate) fn reach(&mut self, step: &str) {
        if self.resumed_for.as_deref() == Some(step) {
            self.resumed_for = None;
        }
    }
}

/// A hash that is equal for equal JSON, whatever the order of its keys. It is part of the store's format.
pub(crate) fn digest(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    blake3::hash(value.to_string().as_bytes()).to_hex()[..16].to_owned()
}

/// How a request for approval ended, as the call acts on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Decision {
    /// Why it was refused, if it was.
    pub(crate) denial: Option<String>,
    /// The arguments that the approver wants the tool to run with instead.
    pub(crate) arguments: Option<Value>,
    /// A digest of what the approver was shown.
    pub(crate) subject: String,
    /// Who decided. Nobody did if the request expired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
}

/// The [`Decision::denial`] for an approver's no.
pub(crate) fn denial_message(tool: &str, reason: Option<&str>) -> String {
    match reason {
        Some(reason) => format!("the approver denied `{tool}`: {reason}"),
        None => format!("the approver denied `{tool}`. Do not repeat the call. Ask the user how to go on."),
    }
}

/// What a suspended call waits for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Wait {
    Approval(Box<StoredApproval>),
    Task {
        id: String,
    },
    /// The call that [`Journal::after`] names.
    Call {
        id: String,
    },
}

/// A request for approval, with credentials masked. Times are in seconds since 1970.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredApproval {
    pub(crate) id: String,
    pub(crate) step: String,
    /// A digest of what a yes would allow.
    pub(crate) subject: String,
    pub(crate) arguments: Value,
    pub(crate) message: String,
    pub(crate) diff: Option<String>,
    pub(crate) created_at: f64,
    pub(crate) expires_at: Option<f64>,
    /// The decision on it, once someone has made one.
    pub(crate) ruling: Option<StoredDecision>,
}

/// A person's yes or no to a [`StoredApproval`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredDecision {
    pub(crate) approved: bool,
    pub(crate) by: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) at: f64,
    /// The arguments to run with instead, if the person has edited them in an agent framework.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) arguments: Option<Value>,
}

impl StoredDecision {
    pub(crate) fn status(&self) -> &'static str {
        if self.approved { "approved" } else { "denied" }
    }
}
