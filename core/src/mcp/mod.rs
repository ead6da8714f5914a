//! The MCP server and client, built on the rmcp crate. No rmcp type leaves this module.

mod app;
mod client;
mod message;
pub(crate) mod outcomes;
mod request;
mod server;
mod stdio;

pub use client::set_own_python;
pub(crate) use client::{Backoff, Remote, hosted_tools};
pub(crate) use server::{Access, Reroot, Service, listen, serve_stdio};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::outcome::{Result, error};

/// The key in a request's `_meta` that tells a saved kit's child process who is calling. No other server reads it.
const CALLER_KEY: &str = "toolhaft/caller";
/// The first protocol version with no handshake. Versions are dates, so they can be compared as text.
const STATELESS_VERSION: &str = "2026-07-28";

/// Builds one of rmcp's types from JSON. Messages are written as JSON because the specification describes that form.
fn from_wire<T: DeserializeOwned>(message: Value) -> Result<T> {
    serde_json::from_value(message).map_err(|problem| error!(Failed, "not an MCP message: {problem}."))
}
