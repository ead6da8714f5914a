//! How a call ends: what a tool returns, and the outcome that every language shows.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::content::Content;

/// Why a call failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// No such tool, or one that is hidden from this caller.
    UnknownTool,
    /// The arguments do not fit the tool.
    InvalidArguments,
    /// The tool's result does not fit its output schema, or is not JSON.
    InvalidOutput,
    /// A rule or an approver forbids the call.
    Denied,
    /// A file, job or change does not exist.
    NotFound,
    /// Something exists or has changed, and the call would overwrite it.
    Conflict,
    /// The text to replace is not there.
    NoMatch,
    /// The text to replace is there more than once.
    Ambiguous,
    /// The input is past a limit.
    TooLarge,
    /// The time limit passed.
    Timeout,
    /// The caller cancelled the call.
    Cancelled,
    /// A command ended with an exit code other than 0.
    CommandFailed,
    /// The tool cannot work on this kind of input.
    Unsupported,
    /// Any other failure.
    #[default]
    Failed,
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The longest code that a host may make up. Anything longer is probably a message that was put in the wrong place.
const MAX_CODE_BYTES: usize = 64;

/// A code as JSON holds it: one of ours, or one that a host has made up.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Code {
    Known(ErrorCode),
    Custom(Box<str>),
}

impl Default for Code {
    fn default() -> Self {
        Self::Known(ErrorCode::Failed)
    }
}

impl<'de> Deserialize<'de> for Code {
    /// What cannot be a code becomes `failed`, since to refuse it would lose the message as well.
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = Value::deserialize(deserializer)?;
        if let Ok(known) = ErrorCode::deserialize(&given) {
            return Ok(Self::Known(known));
        }
        let name = match given {
            Value::String(name) => name,
            Value::Number(number) => number.to_string(),
            _ => return Ok(Self::default()),
        };
        let is_name = (1..=MAX_CODE_BYTES).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic());
        // The bindings use `pending` for a call that has been suspended, and only the core can do that.
        Ok(if is_name && name != "pending" { Self::Custom(name.into()) } else { Self::default() })
    }
}

/// A failure whose message the model reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolError {
    #[serde(default)]
    code: Code,
    message: String,
    /// The text and the value that the tool produced before it failed.
    #[serde(skip)]
    output: Option<Box<(String, Value)>>,
    /// This is no failure. It unwinds a call that is being suspended.
    #[serde(skip)]
    is_suspension: bool,
}

pub(crate) type Result<T, E = ToolError> = std::result::Result<T, E>;

/// Makes a [`ToolError`] from a code's name and a format string.
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::outcome::ToolError::new($crate::outcome::ErrorCode::$code, format!($($message)+))
    };
}
pub(crate) use error;

impl ToolError {
    /// Makes an error. A good message names the cause and says what to try.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code: Code::Known(code), message: message.into(), output: None, is_suspension: false }
    }

    /// Makes an error with a code of your own, of up to 64 visible ASCII characters. Any other becomes `failed`.
    pub fn custom(code: &str, message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Failed, message).with_code(&code.into())
    }

    pub(crate) fn suspension() -> Self {
        Self {
            is_suspension: true,
            ..Self::new(ErrorCode::Cancelled, "the call stops here, and starts again when it is resumed.")
        }
    }

    /// The kind of failure. A code that a host has made up counts as [`ErrorCode::Failed`].
    pub fn code(&self) -> ErrorCode {
        match self.code {
            Code::Known(code) => code,
            Code::Custom(_) => ErrorCode::Failed,
        }
    }

    /// Whether the call was stopped from outside, and did not fail by itself.
    pub(crate) fn is_interruption(&self) -> bool {
        matches!(self.code(), ErrorCode::Cancelled | ErrorCode::Timeout)
    }

    /// The code as JSON spells it, which may be one that a host has made up.
    pub fn code_name(&self) -> String {
        match &self.code {
            Code::Known(code) => code.to_string(),
            Code::Custom(name) => name.to_string(),
        }
    }

    /// Sets the code from JSON that a host or a server sent.
    pub(crate) fn with_code(mut self, code: &Value) -> Self {
        self.code = Code::deserialize(code).unwrap_or_default();
        self
    }

    /// The cause, without the `Error: ` that the outcome's text starts with.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Keeps what the tool produced before it failed: `text` follows the message.
    pub(crate) fn with_output(mut self, text: String, value: Value) -> Self {
        self.output = Some(Box::new((text, value)));
        self
    }

    /// The value that the tool produced before it failed.
    pub(crate) fn value(&self) -> &Value {
        self.output.as_ref().map_or(&Value::Null, |output| &output.1)
    }

    /// Takes back what [`Self::with_output`] was given.
    pub(crate) fn take_output(&mut self) -> (String, Value) {
        self.output.take().map(|both| *both).unwrap_or_default()
    }

    /// Starts the message with the file or step that the failure is about.
    pub(crate) fn within(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }

    pub(crate) fn message_mut(&mut self) -> &mut String {
        &mut self.message
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for ToolError {}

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

/// Settings or a tool's definition were refused. Nothing was changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetupError(pub(crate) String);

impl fmt::Display for SetupError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for SetupError {}

impl From<SetupError> for ToolError {
    fn from(error: SetupError) -> Self {
        Self::new(ErrorCode::Failed, error.0)
    }
}
