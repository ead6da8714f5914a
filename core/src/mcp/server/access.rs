//! Who may use an HTTP server: the names under which it is reached, and the caller that each token stands for.

use std::collections::HashMap;

use hyper::Uri;
use hyper::header::{self, HeaderMap, HeaderValue};

use crate::outcome::{Result, error};
use crate::pipeline::Pipeline;
use crate::policy::is_secret_variable;
use crate::settings::{Address, TokenEntry, absolute, is_valid_token, loopback};
use crate::text::clip;
use crate::tool::{Caller, Environment};

/// A server that other machines can reach refuses to start with a shorter token.
const MIN_REMOTE_TOKEN_BYTES: usize = 16;

pub(crate) struct Access {
    /// Tokens are looked up by their SHA-256, so the time that this takes says nothing about them.
    callers: HashMap<String, Caller>,
    /// The names besides the loopback's, each with its port if it has one.
    hosts: Vec<Uri>,
    /// The host says who each request is from.
    pub(super) identifies: bool,
    /// Whoever gets in may name its own roots. That needs one user, on this machine.
    pub(super) trusts_roots: bool,
}

impl Access {
    /// `narrow` checks a token's caller against the kit, and against the caller that the server runs as.
    pub(crate) fn new(
        kit: &Pipeline,
        address: &Address,
        identifies: bool,
        variables: &Environment,
        narrow: impl Fn(Caller) -> Result<Caller>,
    ) -> Result<Self> {
        let config = &kit.config;
        let is_remote = address.allow_remote || !address.allowed_hosts.is_empty();
        let mut callers = HashMap::new();
        if let Some(token) = config.bearer_token(variables)? {
            if token.contains("${") && (is_remote || !config.http_tokens.is_empty()) {
                return Err(error!(
                    InvalidArguments,
                    "`http_token` cannot name a variable. Leave it out and set TOOLHAFT_HTTP_TOKEN, or use `http_tokens`."
                ));
            }
            let hash = hash_of_own(&token, is_remote).map_err(|error| error.within("`http_token`"))?;
            callers.insert(hash, narrow(Caller::default())?);
        }
        let trusts_roots = !callers.is_empty() && config.http_tokens.is_empty() && !identifies && !is_remote;
        for (name, entry) in &config.http_tokens {
            let mut add = || match callers.insert(entry.hash(kit, variables, is_remote)?, narrow(entry.caller(name)?)?)
            {
                Some(_) => Err(error!(InvalidArguments, "another entry has the same token.")),
                None => Ok(()),
            };
            add().map_err(|error| error.within(format_args!("`http_tokens.{name}`")))?;
        }

        if is_remote && callers.is_empty() && !identifies {
            return Err(error!(
                InvalidArguments,
                "a server that other machines can reach needs tokens. Give `http_tokens`, or set TOOLHAFT_HTTP_TOKEN."
            ));
        }
        if is_remote && address.allowed_hosts.is_empty() {
            return Err(error!(
                InvalidArguments,
                "`allow_remote` needs `allowed_hosts` (--allowed-hosts): the names under which clients reach the server."
            ));
        }
        let hosts = address.allowed_hosts.iter().map(|host| allowed_host(host)).collect::<Result<_>>()?;
        Ok(Self { callers, hosts, identifies, trusts_roots })
    }

    pub(super) fn demands_token(&self) -> bool {
        !self.callers.is_empty()
    }

    /// The caller that the request's bearer token stands for.
    pub(super) fn caller_for(&self, headers: &HeaderMap) -> Option<&Caller> {
        let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        self.callers.get(&sha256(token.trim())).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
    }

    /// Checks Host and Origin. A web page can send requests to any port, but it cannot make both of these name us.
    pub(super) fn allows_address(&self, headers: &HeaderMap) -> bool {
        let all_allowed = |name| headers.get_all(name).iter().all(|value| self.allows_host(value));
        headers.contains_key(header::HOST) && all_allowed(header::HOST) && all_allowed(header::ORIGIN)
    }

    fn allows_host(&self, value: &HeaderValue) -> bool {
        let has_user_name = value.as_bytes().contains(&b'@');
        let Ok(uri) = Uri::try_from(value.as_bytes()) else { return false };
        let Some(host) = uri.host().filter(|_| !has_user_name) else { return false };
        // Clients leave out the usual port of HTTP or HTTPS.
        let has_port = |port| uri.port_u16().map_or(matches!(port, 80 | 443), |given| given == port);
        let matches = |allowed: &Uri| {
            allowed.host().is_some_and(|allowed| allowed.eq_ignore_ascii_case(host))
                && allowed.port_u16().is_none_or(has_port)
        };
        loopback(host).is_some() || self.hosts.iter().any(matches)
    }
}

fn allowed_host(name: &str) -> Result<Uri> {
    let has_valid_port = |uri: &Uri| uri.port().is_some() || uri.host() == Some(name.trim());
    let uri = Uri::try_from(name.trim()).ok().filter(|uri| has_valid_port(uri) && !name.contains(['*', '/', '@']));
    uri.ok_or_else(|| {
        let name = clip(name, 100);
        error!(
            InvalidArguments,
            "`allowed_hosts` takes whole names, such as tools.example.com or 10.0.0.5:8765, and not `{name}`."
        )
    })
}

impl TokenEntry {
    fn caller(&self, name: &str) -> Result<Caller> {
        let mut roots = Vec::new();
        for root in self.roots.iter().flatten() {
            let root = absolute(root, ".".as_ref()).map_err(|problem| error!(InvalidArguments, "{problem}"))?;
            roots.push(root.to_string_lossy().into_owned());
        }
        Ok(Caller {
            user_id: Some(self.user_id.as_deref().unwrap_or(name).into()),
            session_id: None,
            principal: self.principal.clone(),
            roots: self.roots.as_ref().map(|_| roots),
            read_only: self.read_only,
        })
    }

    fn hash(&self, kit: &Pipeline, variables: &Environment, is_remote: bool) -> Result<String> {
        match (&self.token, self.sha256.as_deref().map(str::trim)) {
            (Some(token), None) => match self.variable() {
                Some(name) => hash_of_own(&secret_variable(name, kit, variables)?, is_remote),
                // Such a text would itself become the token, although its writer meant a variable's value.
                None if token.0.contains("${") => {
                    Err(error!(InvalidArguments, "`token` is either the token itself, or one `${{NAME}}` and no more."))
                }
                None => hash_of_own(&token.0, is_remote),
            },
            // This is what `sha256sum` gives for a variable that was not set.
            (None, Some(hash)) if hash.eq_ignore_ascii_case(&sha256("")) => {
                Err(error!(InvalidArguments, "`sha256` is that of an empty token."))
            }
            (None, Some(hash)) if hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Ok(hash.to_ascii_lowercase())
            }
            _ => Err(error!(InvalidArguments, "give either `token`, or its `sha256` as 64 hexadecimal digits.")),
        }
    }
}

/// Reads a variable that holds a token. It must be one that commands do not get, or any caller could print it.
fn secret_variable(name: &str, kit: &Pipeline, variables: &Environment) -> Result<String> {
    let is_passed = kit.any_kit(&|config| config.env.pass.iter().any(|passed| passed == name));
    if is_passed || !is_secret_variable(name.as_ref()) {
        return Err(error!(
            InvalidArguments,
            "every caller's commands would get the variable {name}. End its name in _TOKEN, and keep it out of `env.pass`."
        ));
    }
    match variables.iter().find(|(known, _)| known == name) {
        Some((_, value)) => Ok(value.to_string_lossy().into()),
        None => Err(error!(InvalidArguments, "the variable {name} is not set.")),
    }
}

/// Checks a token from the settings, and hashes it.
fn hash_of_own(token: &str, is_remote: bool) -> Result<String> {
    let token = token.trim();
    if !is_valid_token(token) {
        return Err(error!(InvalidArguments, "a token must be visible ASCII, and not empty."));
    }
    if is_remote && token.len() < MIN_REMOTE_TOKEN_BYTES {
        return Err(error!(
            InvalidArguments,
            "a token for other machines needs {MIN_REMOTE_TOKEN_BYTES} characters or more."
        ));
    }
    Ok(sha256(token))
}

fn sha256(token: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, token.as_bytes());
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
