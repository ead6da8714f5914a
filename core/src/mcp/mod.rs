//! MCP's server and client, on rmcp. No rmcp type leaves this module.

mod client;
mod held;
mod lines;
mod message;
mod outbox;
pub(crate) mod outcomes;
mod server;
mod writing;

pub(crate) use client::{Remote, hosted_tools};
pub(crate) use server::{Reroot, Service, listen, serve_stdio};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::outcome::{Result, error};

/// Where a saved kit's child process finds the caller in `_meta`. No other server reads it.
const CALLER: &str = "toolhaft/caller";

/// rmcp's types are built from the wire's JSON, which is what the specification describes.
fn from_wire<T: DeserializeOwned>(message: Value) -> Result<T> {
    serde_json::from_value(message).map_err(|problem| error!(Failed, "not an MCP message: {problem}."))
}
