//! Finds the tool calls in whatever a provider's SDK returned: a response, a message, or a list of its parts.

use serde_json::{Map, Value};

use super::ending::{Stop, unfinished};
use super::{Format, foreign};
use crate::outcome::{Result, error};
use crate::text::clip;

const MAX_CALLS: usize = 1000;

pub(crate) struct Requested {
    /// Gemini's calls may have none.
    pub(crate) id: Option<String>,
    pub(crate) tool: String,
    /// An error is the call's answer, and it is not run.
    pub(crate) arguments: Result<Value>,
    /// Fields that the provider wants in the answer to this call.
    pub(crate) echo: Map<String, Value>,
}

/// With no call in the message, there may be nothing to tell the format by.
/// The host may have put the tools in a namespace called `kit_name`.
pub(crate) fn read_calls(message: Value, kit_name: Option<&str>) -> Result<(Option<Format>, Vec<Requested>)> {
    const MARKS: [&str; 6] = ["role", "type", "choices", "candidates", "output", "parts"];
    let is_known = message.is_array() || MARKS.iter().any(|mark| message.get(mark).is_some());
    foreign::check_vendor_tools(std::slice::from_ref(&message))?;
    let mut found = Found { kit_name, ..Found::default() };
    found.visit(message)?;
    if !is_known && found.calls.is_empty() {
        return Err(error!(
            InvalidArguments,
            "this is not a model's message. Give the response or the assistant's message, from OpenAI, Anthropic or Gemini."
        ));
    }
    Ok((found.format, found.calls))
}

#[derive(Default)]
struct Found<'a> {
    kit_name: Option<&'a str>,
    format: Option<Format>,
    calls: Vec<Requested>,
    /// Whether the model wrote something else after the last of `calls`.
    has_moved_on: bool,
}

impl Found<'_> {
    fn visit(&mut self, mut node: Value) -> Result<()> {
        if let Value::Array(items) = node {
            foreign::check_vendor_tools(&items)?;
            return items.into_iter().try_for_each(|item| self.visit(item));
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
            // One of the list that Gemini's SDKs give as `function_calls`.
            None if (node["name"].is_string() || node["args"].is_object())
                && ["role", "content", "part_kind", "tool_name", "toolName"].iter().all(|key| node[key].is_null()) =>
            {
                if ["arguments", "input", "parameters"].iter().any(|key| !node[key].is_null()) {
                    return Err(error!(InvalidArguments, "a call lacks the `type` that tells whose format it is in."));
                }
                self.add(Format::Gemini, take(&mut node, &["id"]), node, "args")
            }
            _ => self.visit_container(node),
        }
    }

    /// A response, a choice, a message, or a part that is not itself a call.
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
        let (stop, earlier) = (Stop::of(&node), self.calls.len());
        // Gemini ends some replies with a part of no text, which the model did not write.
        self.has_moved_on |=
            ["text", "thinking"].iter().any(|key| node[key].as_str().is_some_and(|text| !text.is_empty()));

        // Chat Completions keep the calls beside the words, which the model wrote first.
        let chat_calls =
            ["tool_calls", "toolCalls"].map(|key| node.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take));
        foreign::check(&node)?;
        if let Value::Array(choices) = take(&mut node, &["choices", "candidates"]) {
            self.visit_first(choices)?;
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
        stop.map_or(Ok(()), |stop| self.withhold(earlier, &stop))
    }

    /// The other choices are alternatives to the first.
    fn visit_first(&mut self, choices: Vec<Value>) -> Result<()> {
        let (mut choices, earlier) = (choices.into_iter(), self.calls.len());
        let Some(first) = choices.next() else { return Ok(()) };
        self.visit(first)?;
        if self.calls.len() == earlier && choices.any(|choice| foreign::holds_call(&choice)) {
            return Err(error!(
                InvalidArguments,
                "the response's first choice has no call, but another has. Give the choice that you mean."
            ));
        }
        Ok(())
    }

    /// Keeps the calls that a bad ending touches from running. Those before `first` belong to another reply.
    fn withhold(&mut self, first: usize, stop: &Stop) -> Result<()> {
        let calls = &mut self.calls[first..];
        if calls.is_empty() {
            return stop.lost_call().map_or(Ok(()), Err);
        }
        // Providers close the JSON of a call that they have cut short, so half a file would look whole.
        let spoilt = match (stop.is_cut(), self.has_moved_on) {
            (false, _) => calls.len(),
            (true, false) => 1,
            (true, true) => 0,
        };
        for call in calls.iter_mut().rev().take(spoilt) {
            call.arguments = Err(stop.error());
        }
        Ok(())
    }

    fn add_chat_call(&mut self, mut call: Value) -> Result<()> {
        let field = if call["custom"].is_object() { "input" } else { "arguments" };
        let function = take(&mut call, &["function", "custom"]);
        // LangChain and the AI SDK have a list of the same name, with calls of their own shape.
        let has_id = call["id"].is_string() || call["toolCallId"].is_string();
        if function.is_null() && has_id && call["type"] != "function" {
            return Err(foreign::unknown_shape(call["type"].as_str().unwrap_or("tool_calls")));
        }
        self.add(Format::OpenAi, take(&mut call, &["id"]), function, field)
    }

    /// A call with no name is answered as one to an unknown tool. One with no id could not be answered at all.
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
        let arguments = check_runnable(&call, &tool, self.kit_name).map(|()| take(&mut call, &[field]));
        self.calls.push(Requested { id, tool, arguments, echo: echo(&call) });
        self.has_moved_on = false;
        Ok(())
    }
}

fn is_from_host(node: &Value) -> bool {
    match node["type"].as_str() {
        Some("tool_result" | "function_call_output" | "custom_tool_call_output") => true,
        // OpenAI's tool search puts this in a reply, under any role.
        Some("additional_tools") => false,
        _ => matches!(node["role"].as_str(), Some("user" | "tool" | "system" | "developer")),
    }
}

fn check_runnable(call: &Value, tool: &str, kit_name: Option<&str>) -> Result<()> {
    // OpenAI puts a function that has no namespace in `functions` or, if it was deferred, in one of its own name.
    let ours = [Some("functions"), Some(tool), kit_name];
    let namespace = call["namespace"].as_str().filter(|namespace| !ours.contains(&Some(namespace)));
    if let Some(group) = namespace.or(call["toolset_name"].as_str()).filter(|group| !group.is_empty()) {
        return Err(error!(
            UnknownTool,
            "this call is for `{}` of `{}`, and these tools belong to no such group, so it was not run.",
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

fn echo(call: &Value) -> Map<String, Value> {
    let mut echo = Map::new();
    if call["type"] == "custom_tool_call" {
        echo.insert("type".into(), "custom_tool_call_output".into());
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

/// The first of a field's spellings that is not null. An SDK's objects have every field, and most are null.
fn take(node: &mut Value, spellings: &[&str]) -> Value {
    let mut fields = spellings.iter().filter_map(|name| node.get_mut(name).map(Value::take));
    fields.find(|field| !field.is_null()).unwrap_or_default()
}
