//! The two errors: that of a call, with its code, and that of setting a kit up.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    pub(super) is_suspension: bool,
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
