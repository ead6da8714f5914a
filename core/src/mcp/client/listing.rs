//! A server's list of tools, and the names that they get here.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rmcp::ServiceError;
use rmcp::model::ServerResult;
use serde_json::{Value, json};

use super::connect::Connection;
use crate::mcp::from_wire;
use crate::outcome::{Output, Result, error};
use crate::pipeline::{Mount, is_name_part};
use crate::schema::{Schema, mcp_spec, served_aliases};
use crate::tool::{Tool, ToolContext};

const MAX_PAGES: usize = 1000;
/// Leaves room for a mount's prefix.
const MAX_NAME: usize = 96;

/// The definitions on every page. They stay JSON, so that one odd tool does not cost the others.
pub(super) async fn definitions(connection: &Connection) -> Result<Vec<Value>> {
    let target = &connection.target;
    let (mut definitions, mut request) = (Vec::new(), json!({"method": "tools/list"}));
    for _ in 0..MAX_PAGES {
        // By the specification an empty cursor is a cursor, but some servers send it for "no more". Asked for that
        // page, they refuse, or start again from the first.
        let may_be_past_end = request["params"]["cursor"] == "";
        let mut page = match connection.peer.send_request(from_wire(request.clone())?).await {
            Ok(ServerResult::CustomResult(page)) => page.0,
            Ok(page) => json!(page),
            Err(ServiceError::McpError(_))
                if may_be_past_end
                    || connection.peer.peer_info().is_some_and(|server| server.capabilities.tools.is_none()) =>
            {
                return Ok(definitions);
            }
            Err(problem) => {
                return Err(error!(Failed, "{target} did not list its tools: {}", connection.explain(&problem).await));
            }
        };
        let Some(Value::Array(tools)) = page.get_mut("tools").map(Value::take) else {
            return Err(error!(Failed, "{target} answered with something that is not a list of tools."));
        };
        let is_known = |tool: &Value| definitions.iter().any(|known: &Value| known["name"] == tool["name"]);
        if may_be_past_end && tools.iter().all(is_known) {
            return Ok(definitions);
        }
        definitions.extend(tools);
        match page["nextCursor"].as_str() {
            None => return Ok(definitions),
            Some(cursor) => request["params"] = json!({"cursor": cursor}),
        }
    }
    Err(error!(Failed, "{target} gave a list of tools that has no end after {MAX_PAGES} pages."))
}

/// A tool for each definition that has a name. `call` gets the server's own name for the tool, the arguments, and
/// whether the output schema, if there is one, wraps the value.
pub(super) fn tools<F, R>(mut definitions: Vec<Value>, call: F) -> Vec<Tool>
where
    F: Fn(ToolContext, Arc<str>, Value, Option<bool>) -> R + Clone + Send + Sync + 'static,
    R: Future<Output = Result<Output>> + Send + 'static,
{
    let mut seen = HashSet::new();
    definitions.retain(|definition| definition["name"].as_str().is_some_and(|name| seen.insert(name.to_owned())));
    let tool = |(local_name, definition): (String, Value)| {
        let aliases = served_aliases(&definition);
        let (mut spec, is_wrapped) = mcp_spec(definition);
        // The TypeScript SDK compiles every output schema that it is offered, and one that fails costs it the whole list.
        spec.output_schema.take_if(|schema| Schema::compile(schema).is_err());
        let name = Arc::<str>::from(std::mem::replace(&mut spec.name, local_name));
        let call = call.clone();
        let run = move |context, arguments| call(context, name.clone(), arguments, is_wrapped);
        Tool { aliases, ..Tool::new_async(spec, run) }
    };
    local_names(&definitions).into_iter().zip(definitions).map(tool).collect()
}

/// A usable name stays. Another gets `_` for each odd character, and a hash if it is then empty, too long or not unique.
fn local_names(definitions: &[Value]) -> Vec<String> {
    let given = definitions.iter().map(|definition| definition["name"].as_str().unwrap_or_default());
    let plain: Vec<_> = given.clone().map(|name| name.replace(|part| !is_name_part(part), "_")).collect();
    let mut uses = HashMap::<&str, usize>::new();
    plain.iter().for_each(|name| *uses.entry(name).or_default() += 1);
    let local = |(given, plain): (&str, &String)| {
        if (1..=MAX_NAME).contains(&plain.len()) && (given == plain || uses[plain.as_str()] == 1) {
            return plain.clone();
        }
        Mount::hashed_name(plain, given)
    };
    given.zip(&plain).map(local).collect()
}
