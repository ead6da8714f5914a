//! Checks a server's entry in the settings, and works out how to reach the server and which secrets it is given.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::http::{Headers, Http};
use super::interpreter;
use crate::log::log;
use crate::os::process::Launcher;
use crate::outcome::{Result, error};
use crate::policy::{Mask, Variables, check_variable, is_secret_variable, mask_url_passwords};
use crate::settings::{Config, ServerEntry, Transport, absolute};
use crate::text::clip;
use crate::tool::Environment;

/// Shorter secrets are not masked, because that would garble ordinary words in messages.
const MIN_SECRET_BYTES: usize = 8;

pub(super) struct Target {
    pub(super) address: Address,
    /// What the entry's `app` says, if the server is a mounted app.
    pub(super) app: Option<String>,
    /// The secrets that the server is given, and may repeat in an error. The longest comes first.
    secrets: Vec<String>,
    /// The passwords in the URLs that the server is given. These are masked in its results too.
    pub(super) passwords: Mask,
}

pub(super) enum Address {
    Command {
        launcher: Launcher,
        /// The program's path, followed by its `argv`.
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
    /// `secrets` are the values of the variables that were filled into the entry.
    pub(super) fn new(
        entry: &ServerEntry,
        mut secrets: Vec<String>,
        config: &Config,
        host: &Environment,
    ) -> Result<Self> {
        let has_command_keys = !entry.args.is_empty() || !entry.env.is_empty() || entry.cwd.is_some();
        let has_program = entry.app.is_some() || !entry.command.is_empty();
        if entry.language.is_some() && entry.app.is_none() {
            return Err(error!(InvalidArguments, "`language` is for an `app`."));
        }
        let address = match (has_program, &entry.url, entry.kind) {
            (true, None, None | Some(Transport::Stdio)) if entry.headers.is_empty() => {
                Address::command(entry, config, host)?
            }
            (false, Some(url), None | Some(Transport::Http)) if !has_command_keys => Address::url(url, entry)?,
            _ => {
                return Err(error!(
                    InvalidArguments,
                    "a server needs either `command` or `app` (with `args`, `env`, `cwd`) or `url` (with `headers`)."
                ));
            }
        };
        let mut passwords = Mask::default();
        match &address {
            Address::Command { variables, words, .. } => {
                passwords = variables.url_passwords();
                for word in words {
                    mask_url_passwords(&word.to_string_lossy(), &mut passwords);
                }
                let secret_variables = variables.iter().filter(|(name, _)| is_secret_variable(name));
                secrets.extend(secret_variables.map(|(_, value)| value.to_string_lossy().into()));
            }
            Address::Url { url, .. } => {
                mask_url_passwords(url.as_str(), &mut passwords);
                secrets.extend(entry.headers.values().flat_map(|value| value.split(' ')).map(String::from));
                secrets.extend(url.path().split('/').map(String::from));
                secrets.push(url.username().into());
                secrets.extend(url.password().map(String::from));
                secrets.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
            }
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(Self { address, app: entry.app.clone(), secrets, passwords })
    }

    /// Logs a line of the program's standard error. An app's holds its tools' tracebacks, so it matters more.
    pub(super) fn log_stderr(&self, line: &str) {
        if self.app.is_some() {
            log!(Warn, "{self} wrote: {}", self.redact(line));
        } else {
            log!(Debug, "{self} wrote: {}", self.redact(line));
        }
    }

    /// Masks all the secrets and passwords in an error's text.
    pub(super) fn redact(&self, text: &str) -> String {
        let mut text = self.passwords.applied(text).into_owned();
        for secret in &self.secrets {
            text = text.replace(secret, Mask::REPLACEMENT);
        }
        text
    }
}

impl Address {
    fn command(entry: &ServerEntry, config: &Config, host: &Environment) -> Result<Self> {
        let invalid = |problem: String| error!(InvalidArguments, "{problem}");
        // An app is the host's own code, and may need its API keys.
        let mut variables =
            if entry.app.is_some() { Variables::all_of(host) } else { Variables::new(host, &config.env, false) };
        for (name, value) in &entry.env {
            check_variable(name, value).map_err(invalid)?;
            variables.set(name, value);
        }
        let folder = absolute(entry.cwd.as_deref().unwrap_or(Path::new(".")), Path::new(".")).map_err(invalid)?;
        if !folder.is_dir() {
            return Err(error!(NotFound, "`cwd` must be a folder, and {} is none.", folder.display()));
        }
        let mut command = [&entry.command[..], &entry.args].concat();
        if let Some(app) = &entry.app {
            command = interpreter::command_for(app, entry, &folder, &mut variables)?;
        }
        let name = command[0].as_str();
        let path = if name.contains(std::path::is_separator) {
            absolute(Path::new(name), &folder).map_err(invalid)?
        } else {
            name.into()
        };
        let Some(program) = variables.find_program(&path.to_string_lossy()) else {
            // A name with a space is probably a whole command line. Its arguments are left out, as they may be secret.
            let (name, hint) = match name.split_once(' ') {
                Some((first, _)) => (format!("{first} …"), "Its arguments go in `args`."),
                None => (name.into(), "Install it, or give its whole path."),
            };
            return Err(error!(NotFound, "the server's program `{}` was not found. {hint}", clip(&name, 200)));
        };
        // `argv[0]` is the whole path too, because Python finds its virtual environment by that name.
        let mut words = vec![OsString::from(program); 2];
        words.extend(command[1..].iter().map(OsString::from));
        Ok(Self::Command { launcher: config.launcher(), words, variables, folder })
    }

    fn url(url: &str, entry: &ServerEntry) -> Result<Self> {
        let url = reqwest::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            error!(InvalidArguments, "`url` must be an http or https URL, such as http://127.0.0.1:8765/mcp.")
        })?;
        let mut headers = Headers::new();
        for (name, value) in &entry.headers {
            let (Ok(name), Ok(value)) = (name.parse(), value.trim().parse()) else {
                // The name may be a whole header line by mistake, so only its first word is shown.
                let name = clip(name.split([':', ' ']).next().unwrap_or_default(), 100);
                return Err(error!(InvalidArguments, "the header `{name}` has a character that HTTP does not allow."));
            };
            headers.insert(name, value);
        }
        // Entries often set this header, but the protocol decides what a client accepts.
        headers.remove(&hyper::header::ACCEPT);
        Ok(Self::Url { client: Http::new(&url)?, url, headers })
    }
}

/// Shows only the program's name or the URL's origin, because arguments and the rest of a URL may hold secrets.
impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(app) = &self.app {
            return write!(formatter, "the app `{}`", clip(app, 200));
        }
        match &self.address {
            Address::Command { words, .. } => {
                let name = Path::new(&words[0]).file_name().unwrap_or_default();
                write!(formatter, "the MCP server `{}`", name.display())
            }
            Address::Url { url, .. } => write!(formatter, "the MCP server at {}", url.origin().ascii_serialization()),
        }
    }
}
