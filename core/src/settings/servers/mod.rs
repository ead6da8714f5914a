//! An MCP server to mount, in the form that clients' `mcpServers` entries have.
//!
//! People copy these entries from other clients, so they are adapted in three steps. [`client_files`] handles what
//! depends on the file that they are in, and [`entries`] handles other clients' keys. Variables are filled in last,
//! when the server is started.

mod client_files;
pub(super) mod entries;
#[cfg(any(feature = "mcp", fuzzing))]
mod env_file;
#[cfg(any(feature = "mcp", fuzzing))]
mod expand;
mod variables;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _};
use serde_json::Value;

use super::Seconds;
pub(super) use client_files::{adapt_file, make_paths_absolute};
pub(super) use entries::adapt_entries;

/// The setting's two spellings.
pub(super) const KEYS: [&str; 2] = ["mcp_servers", "mcpServers"];

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "ServerSettings"))]
pub(crate) struct ServerEntry {
    /// A live kit in Python or JavaScript, as `FILE:NAME`, `MODULE:NAME` or a folder of tools. It runs as a child process.
    pub(crate) app: Option<String>,
    /// The language of an `app` whose name does not show it.
    pub(crate) language: Option<Language>,
    /// A program that speaks MCP on standard input and output, or a list of it and its first arguments. Beside `app`, it
    /// is the interpreter.
    #[serde(deserialize_with = "program")]
    #[cfg_attr(test, schemars(with = "crate::settings::json_schema::Program"))]
    pub(crate) command: Vec<String>,
    /// The program's arguments. No shell reads them.
    #[serde(deserialize_with = "string_list")]
    #[cfg_attr(test, schemars(with = "Vec<crate::settings::json_schema::Scalar>"))]
    pub(crate) args: Vec<String>,
    /// The program's variables, on top of those that commands get.
    #[serde(deserialize_with = "string_map")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, crate::settings::json_schema::Scalar>"))]
    pub(crate) env: BTreeMap<String, String>,
    /// A file of further variables, as `NAME=value` lines.
    #[serde(rename = "envFile")]
    pub(crate) env_file: Option<PathBuf>,
    /// Where the program starts. The default is the settings file's folder, or else the working directory.
    pub(crate) cwd: Option<PathBuf>,
    /// The address of a server on streamable HTTP.
    pub(crate) url: Option<String>,
    /// The headers to send to `url`.
    #[serde(deserialize_with = "string_map")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, crate::settings::json_schema::Scalar>"))]
    pub(crate) headers: BTreeMap<String, String>,
    /// The transport. It follows from `command` or `url`, so this is only checked against them.
    #[serde(rename = "type", alias = "transport")]
    pub(crate) kind: Option<Transport>,
    /// The time limit in seconds, for connecting and for each call.
    pub(crate) timeout: Option<Seconds>,
    /// The text to put before each tool's name, with no separator. In `mcp_servers`, the default is `NAME_`.
    pub(crate) prefix: Option<String>,
    /// A permission that a caller with a principal must hold, besides any that the tool names.
    pub(crate) permission: Option<String>,
    /// The only tools to take from it, as its own names and globs.
    pub(crate) allowlist: Option<Vec<String>>,
    /// Tools not to take from it, as its own names and globs. It wins over `allowlist`.
    pub(crate) denylist: Vec<String>,
    /// Lets the kit start while this server is down. It is tried again, and its tools are added once it answers.
    pub(crate) optional: bool,
    /// Skips this server.
    pub(crate) disabled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Transport {
    #[default]
    Stdio,
    #[serde(alias = "streamable-http", alias = "streamable_http", alias = "streamableHttp")]
    Http,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum Language {
    Python,
    Node,
}

/// Deserialises `command`. As in other clients, a string is the program alone, since its path may hold spaces.
fn program<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(program) => Ok(vec![program]),
        list => string_list(list).map_err(|_| D::Error::custom("must be a program, or a list of words")),
    }
}

/// Deserialises a list of strings. serde's own error would quote the value, which may be a secret.
fn string_list<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let strings = Value::deserialize(input)?.as_array().and_then(|items| items.iter().map(scalar_text).collect());
    strings.ok_or_else(|| D::Error::custom("must be a list of strings"))
}

/// Like [`string_list`], for an object of strings.
fn string_map<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entry = |(name, value): (&String, &Value)| Some((name.clone(), scalar_text(value)?));
    let strings = Value::deserialize(input)?.as_object().and_then(|fields| fields.iter().map(entry).collect());
    strings.ok_or_else(|| D::Error::custom("must be an object of names and strings"))
}

/// The text of a string. A number or a boolean, such as a port in `args`, is taken as its text too.
fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(_) | Value::Number(_) | Value::Bool(_) => Some(crate::outcome::text_of(value)),
        _ => None,
    }
}

impl ServerEntry {
    /// Reads one entry that was given by itself.
    pub(crate) fn from_json(mut entry: Value) -> Result<Self, String> {
        entries::adapt_entry(&mut entry)?;
        if entry["disabled"] == true {
            return Err("this server's entry is disabled.".into());
        }
        super::parse(entry)
    }
}

/// Shows no field, because the variables, headers and URL may hold secrets.
impl std::fmt::Debug for ServerEntry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ServerEntry").finish_non_exhaustive()
    }
}
