//! Where an HTTP server listens, and the token that it demands.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr};

use serde::Deserialize;
use serde_json::Value;

use super::Config;
use super::secret::is_valid_token;
use crate::outcome::{Result, error};
use crate::text::clip;

#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Default for Address {
    fn default() -> Self {
        Self { host: "127.0.0.1".into(), port: 8765 }
    }
}

impl Config {
    /// The address to listen on, if the settings ask for HTTP.
    pub(crate) fn http_address(&self) -> Option<Address> {
        if !self.implies_http && self.host.is_none() && self.port.is_none() {
            return None;
        }
        let mut address = Address::default();
        if let Some(Host(host)) = &self.host {
            address.host.clone_from(host);
        }
        if let Some(Port(port)) = self.port {
            address.port = port;
        }
        Some(address)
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

    /// Takes the name and the token of `inner`, unless these settings have their own. A kit that only stands in front
    /// of another must not serve it more openly.
    #[cfg(feature = "cli")]
    pub(crate) fn inherit_serving(&mut self, inner: &Self) {
        self.name = self.name.take().or(inner.name.clone());
        self.http_token = self.http_token.take().or(inner.http_token.clone());
    }
}

impl Address {
    /// The address to bind. No name is looked up, since DNS could point it anywhere.
    pub(crate) fn ip(&self) -> Result<IpAddr> {
        loopback(&self.host).ok_or_else(|| {
            error!(
                Denied,
                "`host` must be a loopback address, such as 127.0.0.1, and not `{}`. To reach the server from elsewhere, put a proxy that authenticates in front of it.",
                clip(&self.host, 100)
            )
        })
    }

    pub(crate) fn url(&self) -> String {
        let Self { host, port } = self;
        if host.contains(':') && !host.starts_with('[') {
            format!("http://[{host}]:{port}/mcp")
        } else {
            format!("http://{host}:{port}/mcp")
        }
    }
}

/// The address that `host` names, if that is this machine's own.
pub(crate) fn loopback(host: &str) -> Option<IpAddr> {
    if host.eq_ignore_ascii_case("localhost") {
        return Some(Ipv4Addr::LOCALHOST.into());
    }
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    bracketed.unwrap_or(host).parse().ok().filter(IpAddr::is_loopback)
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct Host(String);

impl TryFrom<String> for Host {
    type Error = &'static str;

    fn try_from(host: String) -> Result<Self, Self::Error> {
        let host = host.trim();
        if loopback(host).is_none() {
            return Err("must be a loopback address: 127.0.0.1, localhost or ::1");
        }
        Ok(Self(host.into()))
    }
}

/// A port, given as a number or as a string.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Port(u16);

impl TryFrom<Value> for Port {
    type Error = &'static str;

    fn try_from(port: Value) -> Result<Self, Self::Error> {
        match crate::outcome::text_of(&port).trim().parse() {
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
            Settings::from_json(settings).unwrap().config.http_address().map(|address| (address.host, address.port))
        };
        assert_eq!(address(json!({"account": "a", "host": null})), Some(("127.0.0.1".into(), 8765)));
        assert_eq!(address(json!({"account": "a", "toolsets": ["storage"]})), None);
        assert_eq!(address(json!({"toolsets": ["files"], "port": "9000"})), Some(("127.0.0.1".into(), 9000)));
        assert_eq!(address(json!({"host": "::1"})), Some(("::1".into(), 8765)));
        assert_eq!(address(json!({})), None);
    }
}
