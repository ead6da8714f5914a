//! The two tools that stand in a kit's definitions for those that the setting `defer_tools` leaves out.
//!
//! Nothing in their definitions depends on the other tools, so a provider's cache of the prompt holds when those
//! change.

use serde_json::{Value, json};

use super::Route;
use super::registry::Entry;
use crate::outcome::{Output, Result, error};
use crate::schema::{mcp_definition, object};
use crate::text::count;
use crate::tool::{Caller, Tool, ToolContext, ToolSpec};

pub(super) const TOOL_SEARCH: &str = "tool_search";
pub(super) const TOOL_CALL: &str = "tool_call";
const DEFAULT_LIMIT: usize = 5;

pub(crate) fn tools() -> [Tool; 2] {
    [search_tool(), call_tool()].map(|tool| Tool { serves_deferred: true, ..tool })
}

fn search_tool() -> Tool {
    let description = "There are more tools than these. Find them by keywords or by name, and then use `tool_call`.";
    let properties = json!({
        "query": {"type": "string", "minLength": 1},
        "limit": {"type": "integer", "minimum": 1, "description": format!("Default {DEFAULT_LIMIT}.")},
    });
    let schema = object(&["query"], properties);
    let spec = ToolSpec::new(TOOL_SEARCH, description, schema).read_only(true);
    Tool::built_in(spec, |context, arguments| async move { search(&context, &arguments) })
}

fn call_tool() -> Tool {
    let properties = json!({"name": {"type": "string"}, "arguments": {"type": "object"}});
    let schema = object(&["name"], properties);
    let mut spec = ToolSpec::new(TOOL_CALL, "Call a tool that `tool_search` found.", schema);
    // The pipeline reads an object out of a string.
    spec.strict_fields = json!({"arguments": {"type": "string", "description": "A JSON object."}});
    // A call is unwrapped before the gate, so this body is reached only by one that names `tool_call` again.
    let tool = Tool::built_in(spec, |_, _| async {
        Err(error!(InvalidArguments, "`name` must be a tool that `tool_search` found, and not `tool_call` itself."))
    });
    Tool { aliases: &[("tool", "name"), ("input", "arguments"), ("args", "arguments")], ..tool }
}

fn search(context: &ToolContext, arguments: &Value) -> Result<Output> {
    let route = Route::required_by(context)?;
    let query = arguments["query"].as_str().unwrap_or_default();
    let limit = arguments["limit"].as_u64().map_or(DEFAULT_LIMIT, |limit| limit as usize);
    let found = route.pipeline.registry.search(query, context.caller(), limit);

    // Half a schema is of no use, so the result holds as many whole tools as fit, and at least one.
    let budget = route.pipeline.config.limits.content_bytes();
    let mut tools = Vec::new();
    let mut text = String::new();
    for entry in &found {
        let tool = describe(entry);
        let line = format!("{tool}\n");
        if !tools.is_empty() && text.len() + line.len() > budget {
            break;
        }
        tools.push(tool);
        text += &line;
    }
    let mut notes = Vec::new();
    if found.is_empty() {
        notes.push(
            "No tool matches. Try other words for what it should do. Those in your list are not searched.".into(),
        );
    }
    if let Some(next) = found.get(tools.len()) {
        let left_out = count(found.len() - tools.len(), "more tool");
        notes.push(format!("{left_out} did not fit. The next is `{}`: search for that name.", next.name()));
    }
    Ok(Output::new(json!({"tools": tools})).with_text(text).with_notes(notes))
}

fn describe(entry: &Entry) -> Value {
    let spec = &entry.tool.spec;
    let schema = mcp_definition(spec)["inputSchema"].take();
    json!({"name": spec.name, "description": spec.description, "input_schema": schema})
}

impl Route {
    /// Turns a call to `tool_call` into the call that it holds, so that the gate sees only the real tool.
    ///
    /// Any other call stays as it is, and so does a malformed one, which the gate then refuses and records.
    pub(crate) fn unwrap_call(&self, caller: &Caller, tool: &mut String, arguments: &mut Value) {
        if tool == TOOL_CALL
            && let Ok(entry) = self.entry(tool, caller)
            && entry.tool.serves_deferred
            && let Ok(mut call) = entry.validate(arguments.clone())
        {
            *tool = call["name"].as_str().unwrap_or_default().into();
            *arguments = call["arguments"].take();
        }
    }
}
