//! Fetches a server's list of tools, and turns it into tools with names that are valid here.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rmcp::ServiceError;
use rmcp::model::ServerResult;
use serde_json::{Value, json};

use super::connection::Connection;
use crate::mcp::from_wire;
use crate::outcome::{Output, Result, error};
use crate::pipeline::{Mount, is_name_part};
use crate::schema::{Schema, mcp_spec, served_aliases};
use crate::tool::{Tool, ToolContext};

const MAX_PAGES: usize = 1000;
/// This is less than a name may have, to leave room for a mount's prefix.
const MAX_NAME_LENGTH: usize = 96;

/// Fetches the definitions on every page. They stay JSON, so that one malformed tool does not cost the others.
pub(super) async fn fetch_definitions(connection: &Connection) -> Result<Vec<Value>> {
    let target = &connection.target;
    let offers_no_tools = connection.peer.peer_info().is_some_and(|server| server.capabilities.tools.is_none());
    let mut definitions: Vec<Value> = Vec::new();
    let mut request = json!({"method": "tools/list"});
    for _ in 0..MAX_PAGES {
        // By the specification an empty cursor is a cursor, but some servers send it to mean "no more". Asked for that
        // page, they refuse, or start again from the first.
        let may_be_past_end = request["params"]["cursor"] == "";
        let mut page = match connection.peer.send_request(from_wire(request.clone())?).await {
            Ok(ServerResult::CustomResult(page)) => page.0,
            Ok(page) => json!(page),
            Err(ServiceError::McpError(_)) if may_be_past_end || offers_no_tools => return Ok(definitions),
            Err(error) => {
                let reason = connection.handle_failure(&error, false).await;
                return Err(error!(Failed, "{target} did not list its tools: {reason}"));
            }
        };
        let Some(Value::Array(tools)) = page.get_mut("tools").map(Value::take) else {
            return Err(error!(Failed, "{target} answered with something that is not a list of tools."));
        };
        let is_known = |tool: &Value| definitions.iter().any(|known| known["name"] == tool["name"]);
        if may_be_past_end && tools.iter().all(is_known) {
            return Ok(definitions);
        }
        definitions.extend(tools);
        let Some(cursor) = page["nextCursor"].as_str() else { return Ok(definitions) };
        request["params"] = json!({"cursor": cursor});
    }
    Err(error!(Failed, "{target} gave a list of tools that has no end after {MAX_PAGES} pages."))
}

/// Makes a tool for each definition that has a name. If a name occurs twice, the first definition counts.
///
/// `call` gets the server's own name for the tool, the arguments, and whether the output schema, if there is one, wraps
/// the value.
pub(super) fn to_tools<F, R>(mut definitions: Vec<Value>, call: F) -> Vec<Tool>
where
    F: Fn(ToolContext, Arc<str>, Value, Option<bool>) -> R + Clone + Send + Sync + 'static,
    R: Future<Output = Result<Output>> + Send + 'static,
{
    let mut seen = HashSet::new();
    definitions.retain(|definition| definition["name"].as_str().is_some_and(|name| seen.insert(name.to_owned())));

    let mut tools = Vec::new();
    for (local_name, definition) in local_names(&definitions).into_iter().zip(definitions) {
        let aliases = served_aliases(&definition);
        let (mut spec, is_wrapped) = mcp_spec(definition);
        // The kit may serve this tool in turn. The TypeScript SDK compiles every output schema that it is offered, and
        // one that fails costs it the whole list.
        if spec.output_schema.as_ref().is_some_and(|schema| Schema::compile(schema).is_err()) {
            spec.output_schema = None;
        }
        let server_name = Arc::<str>::from(std::mem::replace(&mut spec.name, local_name));
        let call = call.clone();
        let run = move |context, arguments| call(context, server_name.clone(), arguments, is_wrapped);
        tools.push(Tool { aliases, ..Tool::new_async(spec, run) });
    }
    tools
}

/// Chooses each tool's name here. A valid name stays. Any other gets `_` for each invalid character, and then a hash if
/// it is empty, too long or not unique.
fn local_names(definitions: &[Value]) -> Vec<String> {
    let originals: Vec<_> = definitions.iter().map(|tool| tool["name"].as_str().unwrap_or_default()).collect();
    let cleaned: Vec<_> = originals.iter().map(|name| name.replace(|part| !is_name_part(part), "_")).collect();
    let mut counts = HashMap::<&str, usize>::new();
    for name in &cleaned {
        *counts.entry(name).or_default() += 1;
    }

    let mut names = Vec::new();
    for (original, name) in originals.into_iter().zip(&cleaned) {
        let fits = (1..=MAX_NAME_LENGTH).contains(&name.len());
        let is_free = original == name || counts[name.as_str()] == 1;
        names.push(if fits && is_free { name.clone() } else { Mount::hashed_name(name, original) });
    }
    names
}
