//! The vendors' own tools, which their models were trained on.
//!
//! Each is a view of built-in tools, and does nothing itself. A call is translated into a call to one of those before
//! the gate, so every rule that binds that tool binds the vendor's too.

mod apply_patch;
mod editor;
mod shell;

use serde_json::{Map, Value, json};

use super::{Format, HandledCall};
use crate::outcome::{Outcome, Result, error};
pub(crate) use apply_patch::tool_for_patch;
pub(crate) use editor::Paths;

/// One of the vendors' tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NativeTool {
    TextEditor,
    Bash,
    Memory,
    Shell,
    ApplyPatch,
}

/// The built-in tool to call, with its arguments or the reason why the vendor's call cannot be run.
pub(crate) type Translation = (&'static str, Result<Value>);

impl NativeTool {
    /// The tools that the vendor of `format` has.
    pub(crate) fn of(format: Format) -> &'static [Self] {
        match format {
            Format::Anthropic => &[Self::TextEditor, Self::Bash, Self::Memory],
            Format::OpenAiResponses => &[Self::Shell, Self::ApplyPatch],
            _ => &[],
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::TextEditor => "str_replace_based_edit_tool",
            Self::Bash => "bash",
            Self::Memory => "memory",
            Self::Shell => "shell",
            Self::ApplyPatch => "apply_patch",
        }
    }

    /// The `type` of an item that calls it. Anthropic's tools have none, since they are called by name like any other.
    pub(super) fn call_type(self) -> Option<&'static str> {
        match self {
            Self::Shell => Some("shell_call"),
            Self::ApplyPatch => Some("apply_patch_call"),
            _ => None,
        }
    }

    pub(crate) fn definition(self) -> Value {
        match self {
            Self::TextEditor => json!({"type": "text_editor_20250728", "name": self.name()}),
            Self::Bash => json!({"type": "bash_20250124", "name": self.name()}),
            Self::Memory => json!({"type": "memory_20250818", "name": self.name()}),
            Self::Shell => json!({"type": "shell", "environment": {"type": "local"}}),
            Self::ApplyPatch => json!({"type": "apply_patch"}),
        }
    }

    /// The built-in tools without which it is not worth offering.
    pub(crate) fn needs(self) -> &'static [&'static str] {
        match self {
            Self::TextEditor => &["read", "edit"],
            Self::Memory => &["read"],
            Self::Bash | Self::Shell => &["bash"],
            Self::ApplyPatch => &["patch"],
        }
    }

    /// The built-in tools that it takes the place of. `send` goes too, since no vendor's shell starts a job for it.
    pub(crate) fn replaces(self) -> &'static [&'static str] {
        match self {
            Self::TextEditor => &["read", "write", "edit"],
            Self::Memory => &[],
            Self::Bash | Self::Shell => &["cmd", "bash", "zsh", "shell", "send"],
            Self::ApplyPatch => &["write", "edit", "patch"],
        }
    }

    /// The answer of one of OpenAI's tools. `max_length` bounds the characters of a shell's output.
    pub(crate) fn answer(self, id: Option<&str>, max_length: Option<u64>, outcome: &Outcome) -> Value {
        match self {
            Self::Shell => shell::answer(id, max_length, outcome),
            _ => apply_patch::answer(id, outcome),
        }
    }

    /// Turns the `input` of a call to this tool into a call to one of ours.
    pub(crate) fn translate(self, input: Result<Value>, paths: &dyn Paths) -> Translation {
        match self {
            Self::TextEditor | Self::Memory => editor::translate(self, input, paths),
            Self::Bash => ("bash", input.and_then(shell::from_anthropic)),
            Self::Shell => ("bash", input.and_then(shell::from_openai)),
            Self::ApplyPatch => ("patch", input.and_then(apply_patch::translate)),
        }
    }
}

/// The tool with which the vendor of `format` searches deferred tools on its own side, if it has one.
pub(crate) fn search_definition(format: Format) -> Option<Value> {
    match format {
        Format::Anthropic => Some(json!({"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"})),
        Format::OpenAiResponses => Some(json!({"type": "tool_search"})),
        _ => None,
    }
}

/// The answer to a call to one of OpenAI's own tools, which has a shape of its own. It is `None` for any other call.
pub(super) fn answer(call: &HandledCall, outcome: &Outcome) -> Option<Value> {
    let tool = match call.echo.get("type")?.as_str()? {
        "shell_call_output" => NativeTool::Shell,
        "apply_patch_call_output" => NativeTool::ApplyPatch,
        _ => return None,
    };
    let max_length = call.echo.get("max_output_length").and_then(Value::as_u64);
    Some(tool.answer(call.id.as_deref(), max_length, outcome))
}

/// The outcome's text, in the words of the tool that the model called.
pub(super) fn text_for(call: &HandledCall, outcome: &Outcome) -> String {
    let is_editor = [NativeTool::TextEditor, NativeTool::Memory].iter().any(|tool| tool.name() == call.tool);
    if call.is_native && is_editor { editor::reword(&call.tool, outcome) } else { outcome.text.clone() }
}

/// Takes the fields of a vendor's `input` that are not null.
fn fields_of(input: Value) -> Result<Map<String, Value>> {
    let Value::Object(mut fields) = input else {
        return Err(error!(InvalidArguments, "they must be an object. Send the call again."));
    };
    fields.retain(|_, value| !value.is_null());
    Ok(fields)
}
