//! What a tool says about itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::settings::Seconds;

/// A tool's name, description and schemas. Hosts in other languages send it as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolSpec {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) description: String,
    #[serde(default = "no_arguments")]
    pub(crate) input_schema: Value,
    pub(crate) output_schema: Option<Value>,
    pub(crate) timeout: Option<Seconds>,
    pub(crate) read_only: Option<bool>,
    pub(crate) destructive: Option<bool>,
    pub(crate) idempotent: Option<bool>,
    pub(crate) permission: Option<String>,
    #[serde(default)]
    pub(crate) approval: Approval,
    /// It may be suspended in mid-call, and then runs again from its start.
    #[serde(default)]
    pub(crate) durable: bool,
    /// The tool's own library checks its arguments against each `pattern`, so those are only shown.
    #[serde(default)]
    pub(crate) checks_patterns: bool,
    /// It came from a server or another kit, so the host cannot change its name or its schemas.
    #[serde(default, skip_serializing)]
    pub(crate) is_mounted: bool,
    /// This is set for a task, which is deferred and never called.
    pub(crate) task: Option<Retries>,
    /// A built-in tool's simpler schemas for those fields that OpenAI's strict mode cannot express.
    #[serde(skip)]
    pub(crate) strict_fields: Value,
}

/// Whether a tool asks for approval of each call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "must be true, false, a message or a function")]
pub(crate) enum Approval {
    Flag(bool),
    /// It does, with this question. `{name}` stands for the argument of that name.
    Message(String),
    /// One of the host's functions says so for each call. As JSON this is `{"by": "function"}`.
    Function(ApprovalSource),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "snake_case")]
pub(crate) enum ApprovalSource {
    Function,
}

/// How often a task that fails is tried again, and the pause before the first retry.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retries {
    pub(crate) retries: u32,
    pub(crate) backoff: Seconds,
}

impl Default for Retries {
    fn default() -> Self {
        Self { retries: 0, backoff: Seconds::whole(1) }
    }
}

impl Default for Approval {
    fn default() -> Self {
        Self::Flag(false)
    }
}

fn no_arguments() -> Value {
    json!({"type": "object", "properties": {}, "additionalProperties": false})
}

impl ToolSpec {
    /// Describes a tool. `input_schema` is a JSON Schema for an object.
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema,
            output_schema: None,
            timeout: None,
            read_only: None,
            destructive: None,
            idempotent: None,
            permission: None,
            approval: Approval::default(),
            durable: false,
            checks_patterns: false,
            is_mounted: false,
            task: None,
            strict_fields: Value::Null,
        }
    }

    /// The input schema with the `strict_fields` in place of those that they stand for.
    pub(crate) fn strict_input_schema(&self) -> Value {
        let mut schema = self.input_schema.clone();
        for (name, field) in self.strict_fields.as_object().into_iter().flatten() {
            if let Some(original) = schema.get_mut("properties").and_then(|fields| fields.get_mut(name)) {
                *original = field.clone();
            }
        }
        schema
    }

    /// Whether the tool's hints say that it changes something. It is false for a tool that gives no hint.
    pub(crate) fn says_it_writes(&self) -> bool {
        self.read_only == Some(false) || self.destructive == Some(true)
    }

    /// The name that calls use.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets a JSON Schema for the result. One that does not fit it is `invalid_output`.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.output_schema = Some(schema);
        self
    }

    /// Replaces `limits.call_timeout` for this tool. Zero means no limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout.into());
        self
    }

    /// Sets what a caller with a principal must hold to see and call the tool.
    pub fn permission(mut self, permission: impl Into<String>) -> Self {
        self.permission = Some(permission.into());
        self
    }

    /// Says that the tool changes nothing.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = Some(read_only);
        self
    }

    /// Says whether the tool may overwrite or remove something.
    pub fn destructive(mut self, destructive: bool) -> Self {
        self.destructive = Some(destructive);
        self
    }

    /// Says whether a repeated call has no further effect.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.idempotent = Some(idempotent);
        self
    }
}
