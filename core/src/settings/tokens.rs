//! The bearer tokens of an HTTP server, and the caller that each stands for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Deserialize;

use super::Config;
use super::environment::is_variable_name;
use super::secret::Secret;

/// A bearer token, and on whose behalf the requests that have it are made.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "TokenSettings"))]
pub(crate) struct TokenEntry {
    /// The token, or `${NAME}` for a variable that holds it.
    pub(crate) token: Option<Secret>,
    /// The token's SHA-256 in hexadecimal, in place of `token`. The settings then hold no secret.
    pub(crate) sha256: Option<String>,
    /// Whose token it is. The default is the entry's name.
    pub(crate) user_id: Option<String>,
    /// The permissions that the caller holds. Without this, it may use every tool.
    pub(crate) principal: Option<BTreeSet<String>>,
    /// The folders within the kit's roots that the caller keeps to.
    pub(crate) roots: Option<Vec<PathBuf>>,
    /// Lets the caller change nothing.
    pub(crate) read_only: bool,
}

impl TokenEntry {
    /// The name of the variable that holds the token, if one does.
    pub(crate) fn variable(&self) -> Option<&str> {
        let name = self.token.as_ref()?.0.trim().strip_prefix("${")?.strip_suffix('}')?;
        is_variable_name(name).then_some(name)
    }
}

impl Config {
    /// Whether the settings spell out a caller's token, which no other caller may then be able to read.
    pub(crate) fn spells_out_tokens(&self) -> bool {
        let has_callers = !self.http_tokens.is_empty();
        (has_callers && self.http_token.is_some())
            || self.http_tokens.values().any(|entry| entry.token.is_some() && entry.variable().is_none())
    }
}

#[cfg(feature = "mcp")]
impl Config {
    /// How many calls one user may have in flight.
    pub(crate) fn calls_per_caller(&self) -> usize {
        self.limits.http_calls_per_caller.unwrap_or(if self.http_tokens.is_empty() { usize::MAX } else { 64 })
    }

    /// How many sessions one user may have open.
    pub(crate) fn sessions_per_caller(&self) -> usize {
        self.limits.http_sessions_per_caller.unwrap_or(if self.http_tokens.is_empty() { usize::MAX } else { 128 })
    }
}
