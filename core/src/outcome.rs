//! How a call ends: what a tool returns, and the outcome that every language shows.

mod errors;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::content::Content;
pub use errors::{ErrorCode, SetupError, ToolError};
pub(crate) use errors::{Result, error};

/// What a tool returns when it succeeds.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    pub(crate) value: Value,
    pub(crate) text: Option<String>,
    pub(crate) content: Vec<Content>,
}

impl Output {
    /// Makes a result of a value. The model reads a string as it is, and any other value as JSON.
    pub fn new(value: impl Into<Value>) -> Self {
        Self { value: value.into(), ..Self::default() }
    }

    /// Gives the model other words than the value.
    pub fn with_text(mut self, text: impl Into<String>) -> Self {
        self.text = Some(text.into());
        self
    }

    /// Adds a block, such as a picture.
    pub fn with_content(mut self, block: Content) -> Self {
        self.content.push(block);
        self
    }

    /// Puts hints in both the text and `value.note`, since a client may show the model only one.
    pub(crate) fn with_notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        let note = notes.into_iter().collect::<Vec<_>>().join(" ");
        if !note.is_empty() {
            let text = self.text.get_or_insert_default();
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(&format!("[{note}]"));
            self.value["note"] = note.into();
        }
        self
    }
}

/// Whether a call succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The tool did what it says.
    Ok,
    /// See [`Outcome::error`].
    Error,
    /// The call has been suspended. See [`Outcome::pending`].
    Pending,
}

/// What a call that has been suspended waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// The id to resume the call with. For an approval, it is also the id to approve or deny.
    pub id: String,
    /// What sort of thing it waits for.
    pub kind: PendingKind,
    /// The question, or the name of what it waits for.
    pub message: String,
}

/// The sorts of thing that a call can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PendingKind {
    /// A person's decision.
    Approval,
    /// A task's end.
    Task,
    /// An earlier call of the same message.
    Call,
}

/// The end of a call. It serialises to the same JSON in every language.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether the call succeeded.
    pub status: Status,
    /// What the model reads.
    pub text: String,
    /// What programs read.
    pub value: Value,
    /// Blocks that are not text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub content: Vec<Content>,
    /// Why the call failed, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ToolError>,
    /// What the call waits for, if it has been suspended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending: Option<Box<Pending>>,
}

impl Outcome {
    /// Whether the call succeeded.
    pub fn is_ok(&self) -> bool {
        self.status == Status::Ok
    }

    pub(crate) fn failure(error: ToolError) -> Self {
        Err(error).into()
    }

    pub(crate) fn pending(text: String, pending: Pending) -> Self {
        Self {
            status: Status::Pending,
            text,
            value: Value::Null,
            content: Vec::new(),
            error: None,
            pending: Some(pending.into()),
        }
    }
}

/// What the model reads for a value that has no words of its own.
pub(crate) fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => serde_json::to_string(other).unwrap_or_default(),
    }
}

impl From<Result<Output>> for Outcome {
    fn from(result: Result<Output>) -> Self {
        match result {
            Ok(Output { value, text, content }) => {
                let text = text.unwrap_or_else(|| match value {
                    Value::Null if !content.is_empty() => Content::labels(&content),
                    _ => text_of(&value),
                });
                Self { status: Status::Ok, text, value, content, error: None, pending: None }
            }
            Err(mut error) => {
                let (output, value) = error.take_output();
                let gap = if output.is_empty() { "" } else { "\n" };
                let text = format!("Error: {error}{gap}{output}");
                let status = if error.is_suspension { Status::Pending } else { Status::Error };
                Self { status, text, value, content: Vec::new(), error: Some(error), pending: None }
            }
        }
    }
}

impl From<Outcome> for Result<Output> {
    /// Lets a tool pass on a nested call's outcome as its own.
    fn from(Outcome { text, value, content, error, .. }: Outcome) -> Self {
        let Some(error) = error else { return Ok(Output { value, text: Some(text), content }) };
        // What the tool produced follows the message in the text.
        let after_message = text.strip_prefix("Error: ").and_then(|rest| rest.strip_prefix(error.message()));
        let output = after_message.and_then(|rest| rest.strip_prefix('\n'));
        Err(error.with_output(output.unwrap_or_default().into(), value))
    }
}
