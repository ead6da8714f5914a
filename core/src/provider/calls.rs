//! Finds the tool calls in whatever a provider's SDK returned: a response, a message, or a list of its parts.

use serde_json::{Map, Value};

use super::ending::{BadEnding, unfinished};
use super::{Format, NativeTool, unanswerable};
use crate::outcome::{Result, error};
use crate::text::clip;

const MAX_CALLS: usize = 1000;

pub(crate) struct RequestedCall {
    /// The provider's id for the call. Gemini may give none.
    pub(crate) id: Option<String>,
    pub(crate) tool: String,
    /// The vendor's own tool, if the call has that tool's shape.
    pub(crate) native: Option<NativeTool>,
    /// Fields that the provider wants in the answer to this call.
    pub(crate) echo: Map<String, Value>,
}

/// A call with its arguments. If those are an error, the call is not run, and the error is its answer.
type FoundCall = (RequestedCall, Result<Value>);

/// Returns the format of `message` and its calls. The format is told from the calls, so without any there is none.
///
/// The host may have put the tools in a namespace called `kit_name`. Of OpenAI's own tools, the kit has `native`.
pub(crate) fn read_calls(
    message: Value,
    kit_name: Option<&str>,
    native: &[NativeTool],
) -> Result<(Option<Format>, Vec<FoundCall>)> {
    const MESSAGE_KEYS: [&str; 6] = ["role", "type", "choices", "candidates", "output", "parts"];
    let is_known = message.is_array() || MESSAGE_KEYS.iter().any(|key| message.get(key).is_some());
    let mut finder = CallFinder { kit_name, native, ..CallFinder::default() };
    finder.visit_list(vec![message])?;
    if !is_known && finder.calls.is_empty() {
        return Err(error!(
            InvalidArguments,
            "this is not a model's message. Give the response or the assistant's message, from OpenAI, Anthropic or Gemini."
        ));
    }
    Ok((finder.format, finder.calls))
}

/// Walks a message, and takes the calls out of it.
#[derive(Default)]
struct CallFinder<'a> {
    kit_name: Option<&'a str>,
    native: &'a [NativeTool],
    format: Option<Format>,
    calls: Vec<FoundCall>,
    /// Whether the model wrote something else after the last of `calls`.
    has_text_after_calls: bool,
}

impl CallFinder<'_> {
    fn visit_list(&mut self, items: Vec<Value>) -> Result<()> {
        let waiting = unanswerable::which_wait_for_host(&items);
        for (item, waits_for_host) in items.into_iter().zip(waiting) {
            if waits_for_host { self.add_native_call(item)? } else { self.visit(item)? }
        }
        Ok(())
    }

    fn visit(&mut self, mut node: Value) -> Result<()> {
        if let Value::Array(items) = node {
            return self.visit_list(items);
        }
        // Taking a whole conversation would run its earlier calls a second time.
        if is_from_host(&node) {
            return Err(error!(InvalidArguments, "give only the model's latest message, and not the conversation."));
        }
        match node["type"].as_str() {
            Some("tool_use") => self.add(Format::Anthropic, take(&mut node, &["id"]), node, "input"),
            Some("incomplete_tool_use") => self.add(Format::Anthropic, take(&mut node, &["tool_use_id"]), node, ""),
            Some("function_call") => {
                self.add(Format::OpenAiResponses, take(&mut node, &["call_id", "callId"]), node, "arguments")
            }
            Some("custom_tool_call") => {
                self.add(Format::OpenAiResponses, take(&mut node, &["call_id", "callId"]), node, "input")
            }
            _ if node["function"].is_object() || node["custom"].is_object() => self.add_chat_call(node),
            None if is_bare_gemini_call(&node) => {
                if ["arguments", "input", "parameters"].iter().any(|key| !node[key].is_null()) {
                    return Err(error!(InvalidArguments, "a call lacks the `type` that tells whose format it is in."));
                }
                self.add(Format::Gemini, take(&mut node, &["id"]), node, "args")
            }
            _ => self.visit_container(node),
        }
    }

    /// Visits a response, a choice, a message, or a part that is not itself a call.
    fn visit_container(&mut self, mut node: Value) -> Result<()> {
        let mut call = take(&mut node, &["functionCall", "function_call"]);
        if call.get("arguments").is_some() {
            return Err(error!(
                Unsupported,
                "`function_call` is OpenAI's older form. Pass the definitions as `tools`."
            ));
        }
        if call.is_object() {
            return self.add(Format::Gemini, take(&mut call, &["id"]), call, "args");
        }
        let bad_ending = BadEnding::of(&node);
        let first_call = self.calls.len();
        // Gemini ends some replies with a part of no text, which the model did not write.
        self.has_text_after_calls |=
            ["text", "thinking"].iter().any(|key| node[key].as_str().is_some_and(|text| !text.is_empty()));

        // Chat Completions keep the calls beside the text. The model wrote the text first, so the calls are added last.
        let chat_calls =
            ["tool_calls", "toolCalls"].map(|key| node.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take));
        unanswerable::check(&node)?;
        if let Value::Array(choices) = take(&mut node, &["choices", "candidates"]) {
            self.visit_first_choice(choices)?;
        }
        for key in ["message", "content", "parts", "output"] {
            let inner = take(&mut node, &[key]);
            if inner.is_array() || inner.is_object() {
                self.visit(inner)?;
            }
        }
        for call in chat_calls.into_iter().flatten().flatten() {
            self.add_chat_call(call)?;
        }
        match bad_ending {
            Some(ending) => self.withhold(first_call, &ending),
            None => Ok(()),
        }
    }

    /// Visits only the first of a response's choices, because the others are alternatives to it.
    fn visit_first_choice(&mut self, choices: Vec<Value>) -> Result<()> {
        let mut choices = choices.into_iter();
        let Some(first) = choices.next() else { return Ok(()) };
        let calls_before = self.calls.len();
        self.visit(first)?;
        if self.calls.len() == calls_before && choices.any(|choice| unanswerable::holds_call(&choice)) {
            return Err(error!(
                InvalidArguments,
                "the response's first choice has no call, but another has. Give the choice that you mean."
            ));
        }
        Ok(())
    }

    /// Keeps the calls that a bad ending affects from running. Those before `first` belong to another reply.
    fn withhold(&mut self, first: usize, ending: &BadEnding) -> Result<()> {
        let calls = &mut self.calls[first..];
        if calls.is_empty() {
            return ending.check_no_call_was_lost();
        }
        // A cut affects only what the model wrote last. If that is a call, it cannot be trusted even though it parses:
        // providers close the JSON of a call that they have cut short, so half a file would look whole.
        let affected = if !ending.is_cut() {
            calls.len()
        } else if self.has_text_after_calls {
            0
        } else {
            1
        };
        for (_, arguments) in calls.iter_mut().rev().take(affected) {
            *arguments = Err(ending.error());
        }
        Ok(())
    }

    /// Records a call to one of OpenAI's own tools, which is an error unless the kit has that tool.
    fn add_native_call(&mut self, mut call: Value) -> Result<()> {
        let Some(&tool) = self.native.iter().find(|tool| tool.call_type() == call["type"].as_str()) else {
            return Err(unanswerable::not_our_tool(&call));
        };
        // OpenAI marks a shell call as in progress when it is whole, and waits for its output.
        if tool == NativeTool::Shell && call["status"] == "in_progress" {
            call["status"] = Value::Null;
        }
        call["name"] = tool.name().into();
        let field = if tool == NativeTool::Shell { "action" } else { "operation" };
        self.add(Format::OpenAiResponses, take(&mut call, &["call_id", "callId"]), call, field)?;
        if let Some((added, _)) = self.calls.last_mut() {
            added.native = Some(tool);
        }
        Ok(())
    }

    fn add_chat_call(&mut self, mut call: Value) -> Result<()> {
        let field = if call["custom"].is_object() { "input" } else { "arguments" };
        let function = take(&mut call, &["function", "custom"]);
        // LangChain and the AI SDK have a list of the same name, with calls of their own shape.
        let has_id = call["id"].is_string() || call["toolCallId"].is_string();
        if function.is_null() && has_id && call["type"] != "function" {
            return Err(unanswerable::unknown_shape(call["type"].as_str().unwrap_or("tool_calls")));
        }
        self.add(Format::OpenAi, take(&mut call, &["id"]), function, field)
    }

    /// Records a `call` whose arguments are in `field`.
    ///
    /// A call with no name is answered as one to an unknown tool. One with no id cannot be answered, and is an error.
    fn add(&mut self, format: Format, id: Value, mut call: Value, field: &str) -> Result<()> {
        let id = id.as_str().map(String::from);
        if id.is_none() && format != Format::Gemini {
            return Err(error!(
                InvalidArguments,
                "call {} of the message lacks the name or the id that {format} gives it.",
                self.calls.len() + 1
            ));
        }
        if *self.format.get_or_insert(format) != format {
            return Err(error!(InvalidArguments, "the message mixes the calls of two providers."));
        }
        if self.calls.len() == MAX_CALLS {
            return Err(error!(TooLarge, "a message may hold at most {MAX_CALLS} calls."));
        }
        let tool = call["name"].as_str().unwrap_or_default().to_owned();
        let echo = echo(&call);
        let arguments = check_runnable(&call, &tool, self.kit_name).map(|()| take(&mut call, &[field]));
        self.calls.push((RequestedCall { id, tool, native: None, echo }, arguments));
        self.has_text_after_calls = false;
        Ok(())
    }
}

/// Whether `node` is an item of the list that Gemini's SDKs give as `function_calls`, which has no `type`.
fn is_bare_gemini_call(node: &Value) -> bool {
    const KEYS_OF_OTHER_SHAPES: [&str; 5] = ["role", "content", "part_kind", "tool_name", "toolName"];
    (node["name"].is_string() || node["args"].is_object()) && KEYS_OF_OTHER_SHAPES.iter().all(|key| node[key].is_null())
}

/// Whether `node` is a message or a result that the host wrote, and not the model.
fn is_from_host(node: &Value) -> bool {
    match node["type"].as_str() {
        Some("tool_result" | "function_call_output" | "custom_tool_call_output") => true,
        // OpenAI's tool search puts this in a reply, under any role.
        Some("additional_tools") => false,
        _ => matches!(node["role"].as_str(), Some("user" | "tool" | "system" | "developer")),
    }
}

/// Refuses a call that is for another group of tools, or that says that it is incomplete.
fn check_runnable(call: &Value, tool: &str, kit_name: Option<&str>) -> Result<()> {
    // OpenAI puts a function that has no namespace in `functions` or, if it was deferred, in one of its own name.
    let ours = [Some("functions"), Some(tool), kit_name];
    let namespace = call["namespace"].as_str().filter(|namespace| !ours.contains(&Some(namespace)));
    if let Some(group) = namespace.or(call["toolset_name"].as_str())
        && !group.is_empty()
    {
        return Err(error!(
            UnknownTool,
            "this call is for `{}` of `{}`, and these tools belong to no such group, so it was not run. Call a tool from your list.",
            clip(tool, 128),
            clip(group, 128)
        ));
    }
    let is_unfinished = call["type"] == "incomplete_tool_use"
        || matches!(call["status"].as_str(), Some("incomplete" | "in_progress"))
        || ["willContinue", "will_continue"].iter().any(|key| call[key] == true)
        || ["partialArgs", "partial_args"].iter().any(|key| call[key].get(0).is_some());
    if is_unfinished { Err(unfinished()) } else { Ok(()) }
}

/// The fields that the provider wants in the answer to `call`.
fn echo(call: &Value) -> Map<String, Value> {
    let mut echo = Map::new();
    if let Some(kind @ ("custom_tool_call" | "shell_call" | "apply_patch_call")) = call["type"].as_str() {
        echo.insert("type".into(), format!("{kind}_output").into());
    }
    if let Some(limit) = call["action"]["max_output_length"].as_u64() {
        echo.insert("max_output_length".into(), limit.into());
    }
    if call["toolset_name"].is_string() {
        echo.insert("toolset_name".into(), call["toolset_name"].clone());
    }
    // This tells OpenAI which of the model's programs to resume.
    if call["caller"]["type"] == "program" {
        echo.insert("caller".into(), call["caller"].clone());
    }
    echo
}

/// Takes out the first of a field's spellings that is not null. An SDK's objects have every field, and most are null.
fn take(node: &mut Value, spellings: &[&str]) -> Value {
    let mut fields = spellings.iter().filter_map(|name| node.get_mut(name).map(Value::take));
    fields.find(|field| !field.is_null()).unwrap_or_default()
}
