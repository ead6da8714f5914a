//! What a call that can be put aside and taken up again remembers in between.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The step of the approval that comes before a tool runs.
pub(crate) const GATE: &str = "gate";

#[derive(Default)]
pub(crate) struct Journal {
    /// Decisions so far, by step. A resumed call gets the same ones again.
    pub(crate) decisions: BTreeMap<String, Settled>,
    /// The arguments to start from again, as they were before any hook.
    pub(crate) arguments: Value,
    /// The tool may stop in mid-call, and start again from its top.
    pub(crate) is_durable: bool,
    /// A call of the same message that must end before this one runs.
    pub(crate) after: Option<String>,
    /// What the call has stopped for.
    pub(crate) wait: Option<Wait>,
    /// The step that it was resumed for, until it gets there again.
    pub(crate) expected: Option<String>,
    /// The tool may have had an effect, or the call has been put aside again.
    pub(crate) has_started: bool,
    /// Set if the call is an attempt at a task, counted from 1.
    pub(crate) attempt: Option<u32>,
    counts: HashMap<String, u32>,
}

impl Journal {
    /// A name that the same step has each time the tool runs, in whatever order its steps come.
    pub(crate) fn step(&mut self, subject: &Value) -> String {
        let digest = digest(subject);
        let count = self.counts.entry(digest.clone()).or_default();
        *count += 1;
        format!("{digest}{count}")
    }

    pub(crate) fn reach(&mut self, step: &str) {
        self.expected.take_if(|expected| expected == step);
    }
}

/// Equal for equal JSON, whatever the order of its keys. It is part of the store's format.
pub(crate) fn digest(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    blake3::hash(value.to_string().as_bytes()).to_hex()[..16].to_owned()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settled {
    /// Why it was refused, if it was.
    pub(crate) denial: Option<String>,
    /// What the approver wanted to run with instead.
    pub(crate) arguments: Option<Value>,
    /// A digest of what the approver was shown.
    pub(crate) subject: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Wait {
    Approval(Box<StoredApproval>),
    Task {
        id: String,
    },
    /// For [`Journal::after`].
    Call {
        id: String,
    },
}

/// Times are in seconds since 1970.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StoredApproval {
    pub(crate) id: String,
    pub(crate) step: String,
    pub(crate) subject: String,
    pub(crate) arguments: Value,
    pub(crate) message: String,
    pub(crate) diff: Option<String>,
    pub(crate) created_at: f64,
    pub(crate) expires_at: Option<f64>,
    pub(crate) ruling: Option<Ruling>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Ruling {
    pub(crate) approved: bool,
    pub(crate) by: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) at: f64,
}
