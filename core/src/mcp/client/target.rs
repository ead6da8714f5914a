//! How a server is reached: a command to start, or a URL.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::http::{Headers, Http};
use crate::outcome::{Result, error};
use crate::policy::{Variables, check_variable, is_secret_variable};
use crate::settings::{Env, ServerEntry, Transport, absolute};
use crate::text::clip;
use crate::tool::Environment;

/// Masking a shorter word would garble messages.
const MIN_SECRET_BYTES: usize = 8;

pub(super) struct Target {
    pub(super) way: Way,
    /// What the server is told, and may repeat when it complains. The longest is first.
    secrets: Vec<String>,
}

pub(super) enum Way {
    Command {
        /// The program's path, followed by its arguments from its name on.
        words: Vec<OsString>,
        variables: Variables,
        folder: PathBuf,
    },
    Url {
        url: reqwest::Url,
        headers: Headers,
        client: Http,
    },
}

impl Target {
    /// `secrets` are the values that were filled into the entry.
    pub(super) fn new(entry: &ServerEntry, mut secrets: Vec<String>, env: &Env, host: &Environment) -> Result<Self> {
        let has_command_keys = !entry.args.is_empty() || !entry.env.is_empty() || entry.cwd.is_some();
        let way = match (entry.command.first(), &entry.url, entry.kind) {
            (Some(name), None, None | Some(Transport::Stdio)) if entry.headers.is_empty() => {
                Way::command(name, entry, env, host)
            }
            (None, Some(url), None | Some(Transport::Http)) if !has_command_keys => Way::url(url, entry),
            _ => Err(error!(
                InvalidArguments,
                "a server needs either `command` (with `args`, `env`, `cwd`) or `url` (with `headers`)."
            )),
        }?;
        match &way {
            Way::Command { variables, .. } => {
                let named = variables.iter().filter(|(name, _)| is_secret_variable(name));
                secrets.extend(named.map(|(_, value)| value.to_string_lossy().into()));
            }
            Way::Url { url, .. } => {
                let words = entry.headers.values().flat_map(|value| value.split(' '));
                let parts = url.path().split('/').chain([url.username()]).chain(url.password());
                secrets
                    .extend(words.chain(parts).map(Into::into).chain(url.query_pairs().map(|(_, value)| value.into())));
            }
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(Self { way, secrets })
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, secret| text.replace(secret, "[redacted]"))
    }

    pub(super) fn redact_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_value(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_value(field)),
            _ => {}
        }
    }
}

impl Way {
    fn command(name: &str, entry: &ServerEntry, env: &Env, host: &Environment) -> Result<Self> {
        let invalid = |problem: String| error!(InvalidArguments, "{problem}");
        let mut variables = Variables::new(host, env, false);
        for (name, value) in &entry.env {
            check_variable(name, value).map_err(invalid)?;
            variables.set(name, value);
        }
        let folder = absolute(entry.cwd.as_deref().unwrap_or(Path::new(".")), Path::new(".")).map_err(invalid)?;
        if !folder.is_dir() {
            return Err(error!(NotFound, "`cwd` must be a folder, and {} is none.", folder.display()));
        }
        let path = if name.contains('/') { absolute(Path::new(name), &folder).map_err(invalid)? } else { name.into() };
        let program = variables.find_program(&path.to_string_lossy()).ok_or_else(|| {
            let (name, hint) = match name.split_once(' ') {
                Some((first, _)) => (format!("{first} …"), "Its arguments go in `args`."),
                None => (name.into(), "Install it, or give its whole path."),
            };
            error!(NotFound, "the server's program `{}` was not found. {hint}", clip(&name, 200))
        })?;
        // Under its path, since Python finds its virtual environment by the name that it was started with.
        let words = [&program; 2]
            .map(OsString::from)
            .into_iter()
            .chain(entry.command[1..].iter().chain(&entry.args).map(Into::into));
        Ok(Self::Command { words: words.collect(), variables, folder })
    }

    fn url(url: &str, entry: &ServerEntry) -> Result<Self> {
        let url = reqwest::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            error!(InvalidArguments, "`url` must be an http or https URL, such as http://127.0.0.1:8765/mcp.")
        })?;
        let header = |(name, value): (&String, &String)| {
            let header = name.parse().ok().zip(value.trim().parse().ok());
            let name = name.split([':', ' ']).next().unwrap_or_default();
            header.ok_or_else(|| {
                error!(InvalidArguments, "the header `{}` has a character that HTTP does not allow.", clip(name, 100))
            })
        };
        let mut headers: Headers = entry.headers.iter().map(header).collect::<Result<_>>()?;
        // Entries often spell this one out, but it is the protocol that says what a client accepts.
        headers.remove(&hyper::header::ACCEPT);
        Ok(Self::Url { client: Http::new(&url)?, url, headers })
    }
}

/// Arguments, a URL's password, and its path and query may all hold a secret.
impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.way {
            Way::Command { words, .. } => {
                write!(formatter, "the MCP server `{}`", Path::new(&words[0]).file_name().unwrap_or_default().display())
            }
            Way::Url { url, .. } => write!(formatter, "the MCP server at {}", url.origin().ascii_serialization()),
        }
    }
}
