//! A server that the host reaches with an MCP client of its own. The host passes on the server's JSON as it is, so
//! that its tools and results mean the same as any other server's.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::ServerResult;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::listing::tools;
use crate::mcp::outcomes::{from_protocol_error, from_result, tool_result};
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

/// `definitions` is the server's list, as JSON text. Each call asks the host of the kit `kit` to run its `function`.
pub(crate) fn hosted_tools(definitions: &str, kit: u64, function: &str) -> Result<Vec<Tool>> {
    let function = Arc::<str>::from(function);
    Ok(tools(read(definitions)?, move |context, name, arguments, is_wrapped| {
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
    match read(reply.as_str().unwrap_or_default())? {
        Reply::Error(error) => Err(from_protocol_error(error)),
        Reply::Result(result) => {
            let misfit = || error!(InvalidOutput, "the server answered with something that is not a tool's result.");
            from_result(tool_result(*result).ok_or_else(misfit)?, is_wrapped)
        }
    }
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_slice(&replace_lone_surrogates(json.as_bytes()))
        .map_err(|problem| error!(InvalidOutput, "the server's answer cannot be read: {problem}."))
}
