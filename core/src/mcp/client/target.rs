//! How a server is reached: a command to start, or a URL.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::http::{Headers, Http};
use crate::outcome::{Result, error};
use crate::policy::{Mask, Variables, check_variable, is_secret_variable, mask_url_passwords};
use crate::settings::{Env, ServerEntry, Transport, absolute};
use crate::text::clip;
use crate::tool::Environment;

/// Masking a shorter word would garble messages.
const MIN_SECRET_BYTES: usize = 8;

pub(super) struct Target {
    pub(super) way: Way,
    /// What the server is told, and may repeat when it complains. The longest is first.
    secrets: Vec<String>,
    /// The passwords in the URLs that it is given. These are masked in its results too.
    pub(super) passwords: Mask,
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
        let mut passwords = Mask::default();
        match &way {
            Way::Command { variables, words, .. } => {
                passwords = variables.url_passwords();
                words.iter().for_each(|word| mask_url_passwords(&word.to_string_lossy(), &mut passwords));
                let named = variables.iter().filter(|(name, _)| is_secret_variable(name));
                secrets.extend(named.map(|(_, value)| value.to_string_lossy().into()));
            }
            Way::Url { url, .. } => {
                mask_url_passwords(url.as_str(), &mut passwords);
                let words = entry.headers.values().flat_map(|value| value.split(' '));
                let parts = url.path().split('/').chain([url.username()]).chain(url.password());
                secrets
                    .extend(words.chain(parts).map(Into::into).chain(url.query_pairs().map(|(_, value)| value.into())));
            }
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(Self { way, secrets, passwords })
    }

    pub(super) fn redact(&self, text: &str) -> String {
        let text = self.passwords.applied(text).into_owned();
        self.secrets.iter().fold(text, |text, secret| text.replace(secret, Mask::REPLACEMENT))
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
