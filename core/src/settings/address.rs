//! Where an HTTP server listens, and the token that it demands.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;
use serde_json::Value;

use super::Config;
use super::secret::is_valid_token;
use super::strict::Strict;
use crate::outcome::{Result, error};
use crate::text::clip;

#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
    /// `host` need not be a loopback address.
    pub(crate) allow_remote: bool,
    /// The names that a request's `Host` may have, besides those of the loopback.
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    pub(crate) allowed_hosts: Vec<String>,
}

impl Config {
    /// Whether `serve` uses HTTP unless it is told otherwise.
    pub(crate) fn asks_for_http(&self) -> bool {
        self.implies_http || self.host.is_some() || self.port.is_some()
    }

    /// Where an HTTP server listens unless it is told otherwise.
    pub(crate) fn http_address(&self) -> Address {
        Address {
            host: self.host.as_ref().map_or("127.0.0.1", |Host(host)| host.trim()).into(),
            port: self.port.map_or(8765, |Port(port)| port),
            allow_remote: self.allow_remote,
            allowed_hosts: self.allowed_hosts.clone(),
        }
    }

    /// The token that clients must send, from the settings or else from the host's `variables`.
    pub(crate) fn bearer_token(&self, variables: &[(OsString, OsString)]) -> Result<Option<String>> {
        let inherited = variables.iter().find(|(name, _)| name == "TOOLHAFT_HTTP_TOKEN");
        let token = match (&self.http_token, inherited) {
            (Some(token), _) => token.0.trim().to_owned(),
            (None, Some((_, token))) => token.to_string_lossy().trim().to_owned(),
            (None, None) => return Ok(None),
        };
        // An empty token most likely comes from a variable that was not set, and must not leave the server open.
        if !is_valid_token(&token) {
            return Err(error!(
                InvalidArguments,
                "`http_token` (or TOOLHAFT_HTTP_TOKEN) must be visible ASCII, and not empty. Leave it out for none."
            ));
        }
        Ok(Some(token))
    }

    /// Takes the name, the tokens and the hosts of `inner`, unless these settings have their own. A kit that only stands in front
    /// of another must not serve it more openly.
    #[cfg(feature = "cli")]
    pub(crate) fn inherit_serving(&mut self, inner: &Self) {
        self.name = self.name.take().or(inner.name.clone());
        self.http_token = self.http_token.take().or(inner.http_token.clone());
        if self.http_tokens.is_empty() {
            self.http_tokens = inner.http_tokens.clone();
        }
        if self.allowed_hosts.is_empty() {
            self.allowed_hosts = inner.allowed_hosts.clone();
        }
        self.allow_remote |= inner.allow_remote;
        // A token's roots must lie within this kit's. With no tools of its own, it has no other use for those.
        let has_toolsets = self.toolsets.as_ref().is_some_and(|toolsets| !toolsets.is_empty());
        if !self.http_tokens.is_empty() && self.roots.is_none() && !has_toolsets {
            self.roots = inner.roots.clone();
            self.read_only_roots.extend_from_slice(&inner.read_only_roots);
        }
    }
}

impl Address {
    /// The address to bind. No name is looked up, since DNS could point it anywhere.
    pub(crate) fn ip(&self) -> Result<IpAddr> {
        let host = clip(&self.host, 100);
        match ip_address(&self.host) {
            Some(ip) if ip.is_loopback() || self.allow_remote => Ok(ip),
            None if self.allow_remote => {
                Err(error!(InvalidArguments, "`host` must be an IP address, such as 0.0.0.0, and not `{host}`."))
            }
            _ => Err(error!(
                Denied,
                "`host` must be a loopback address, such as 127.0.0.1, and not `{host}`. Any other needs `allow_remote` (--allow-remote)."
            )),
        }
    }

    pub(crate) fn url(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') && !host.starts_with('[') {
            format!("http://[{host}]:{port}/mcp")
        } else {
            format!("http://{host}:{port}/mcp")
        }
    }
}

/// The address that `host` names, if that is this machine's own.
#[cfg(any(feature = "mcp", feature = "cli"))]
pub(crate) fn loopback(host: &str) -> Option<IpAddr> {
    ip_address(host).filter(IpAddr::is_loopback)
}

fn ip_address(host: &str) -> Option<IpAddr> {
    if host.eq_ignore_ascii_case("localhost") {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    bracketed.unwrap_or(host).parse().ok()
}

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct Host(String);

/// A port, given as a number or as a string.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Port(u16);

impl TryFrom<Value> for Port {
    type Error = &'static str;

    fn try_from(port: Value) -> Result<Self, Self::Error> {
        match crate::outcome::text_of(&Strict(port).whole().0).trim().parse() {
            Ok(port @ 1..) => Ok(Self(port)),
            _ => Err("must be a whole number from 1 to 65535"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Settings;

    #[test]
    fn http_is_implied_by_storage_keys_without_toolsets_or_by_an_address() {
        let address = |settings| {
            let config = Settings::from_json(settings).unwrap().config;
            let address = config.http_address();
            config.asks_for_http().then_some((address.host, address.port))
        };
        assert_eq!(address(json!({"account": "a", "host": null})), Some(("127.0.0.1".into(), 8765)));
        assert_eq!(address(json!({"account": "a", "toolsets": ["storage"]})), None);
        assert_eq!(address(json!({"toolsets": ["files"], "port": "9000"})), Some(("127.0.0.1".into(), 9000)));
        assert_eq!(address(json!({"host": "::1"})), Some(("::1".into(), 8765)));
        assert_eq!(address(json!({})), None);
    }
}
