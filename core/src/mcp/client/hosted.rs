//! Mounts a server that the host reaches with an MCP client of its own.
//!
//! The host passes on the server's JSON unchanged, so that its tools and results are read like any other server's.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::ServerResult;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::listing::to_tools;
use crate::mcp::outcomes::{from_protocol_error, from_result, read_tool_result};
use crate::outcome::{Output, Result, error};
use crate::pipeline::Route;
use crate::text::replace_lone_surrogates;
use crate::tool::{Tool, ToolContext};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Result(Box<ServerResult>),
    Error(ErrorData),
}

/// Makes tools from the server's list, given as JSON text. Each call has the host of the kit `kit` run its `function`.
pub(crate) fn hosted_tools(definitions: &str, kit: u64, function: &str) -> Result<Vec<Tool>> {
    let function = Arc::<str>::from(function);
    Ok(to_tools(parse(definitions)?, move |context, name, arguments, is_wrapped| {
        call(context, kit, function.clone(), json!({"name": *name, "arguments": arguments}), is_wrapped)
    }))
}

async fn call(
    context: ToolContext,
    kit: u64,
    function: Arc<str>,
    request: Value,
    is_wrapped: Option<bool>,
) -> Result<Output> {
    let reply = Route::invoke_host(&context, kit, &function, request).await?;
    match parse(reply.as_str().unwrap_or_default())? {
        Reply::Error(error) => Err(from_protocol_error(error)),
        Reply::Result(result) => {
            let result = read_tool_result(*result).ok_or_else(|| {
                error!(InvalidOutput, "the server answered with something that is not a tool's result. It may have run, so check before you try again.")
            })?;
            from_result(result, is_wrapped)
        }
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_slice(&replace_lone_surrogates(json.as_bytes()))
        .map_err(|problem| error!(InvalidOutput, "the server's answer cannot be read: {problem}."))
}
