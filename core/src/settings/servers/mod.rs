//! An MCP server to mount, in the form that clients' `mcpServers` entries have.

mod entries;
#[cfg(feature = "mcp")]
mod env_file;
#[cfg(feature = "mcp")]
mod expand;
mod files;
mod variables;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _};
use serde_json::Value;

use super::Seconds;
pub(super) use entries::adapt_entries;
pub(super) use files::{adapt_file, anchor_entries};

/// The setting's two spellings.
pub(super) const KEYS: [&str; 2] = ["mcp_servers", "mcpServers"];

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
pub(crate) struct ServerEntry {
    #[serde(deserialize_with = "program")]
    pub(crate) command: Vec<String>,
    #[serde(deserialize_with = "words")]
    pub(crate) args: Vec<String>,
    #[serde(deserialize_with = "named_words")]
    pub(crate) env: BTreeMap<String, String>,
    #[serde(rename = "envFile")]
    pub(crate) env_file: Option<PathBuf>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) url: Option<String>,
    #[serde(deserialize_with = "named_words")]
    pub(crate) headers: BTreeMap<String, String>,
    /// `command` or `url` says as much, so this is only checked.
    #[serde(rename = "type", alias = "transport")]
    pub(crate) kind: Option<Transport>,
    /// For connecting, and for each call.
    pub(crate) timeout: Option<Seconds>,
    pub(crate) prefix: Option<String>,
    pub(crate) permission: Option<String>,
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

/// A string is the program alone, as clients read it, since its path may hold spaces.
fn program<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(program) => Ok(vec![program]),
        list => words(list).map_err(|_| D::Error::custom("must be a program, or a list of words")),
    }
}

/// Serde's own complaint would quote the value, which may be a secret.
fn words<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let words = Value::deserialize(input)?.as_array().and_then(|words| words.iter().map(word).collect());
    words.ok_or_else(|| D::Error::custom("must be a list of strings"))
}

fn named_words<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let named = |(name, value): (&String, &Value)| Some((name.clone(), word(value)?));
    let words = Value::deserialize(input)?.as_object().and_then(|words| words.iter().map(named).collect());
    words.ok_or_else(|| D::Error::custom("must be an object of names and strings"))
}

fn word(value: &Value) -> Option<String> {
    (value.is_string() || value.is_number() || value.is_boolean()).then(|| crate::outcome::text_of(value))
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

/// Its variables, headers and URL may hold secrets.
impl std::fmt::Debug for ServerEntry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("ServerEntry").finish_non_exhaustive()
    }
}

/// A string that `Debug` does not show.
#[derive(Clone)]
pub(crate) struct Secret(pub(crate) String);

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(Self).map_err(|_| D::Error::custom("must be a string"))
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("[redacted]")
    }
}
