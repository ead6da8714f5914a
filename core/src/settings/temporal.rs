//! The settings under `tasks.temporal`, for a Temporal server that keeps tasks and waiting calls.
//!
//! Every build checks them, but only one with the feature `temporal` uses them.
#![cfg_attr(not(feature = "temporal"), allow(dead_code))]

use std::path::{Path, PathBuf};

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use super::absolute;
use super::secret::{Secret, is_valid_token};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with an `address`")]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "TemporalSettings"))]
pub(crate) struct TemporalConfig {
    /// The server, as `HOST:PORT`. Without a port, it is 7233.
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) address: Endpoint,
    /// Temporal's namespace, which must exist. The default is `default`.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    namespace: Option<Name>,
    /// The prefix of every queue and id. The default is `toolhaft`.
    #[serde(alias = "taskQueue")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    task_queue: Option<Name>,
    /// A key that is sent as a bearer token. It is never saved or shown.
    #[serde(alias = "apiKey")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    api_key: Option<ApiKey>,
    /// Whether to use TLS, or its files. It is on by default with an `api_key` or an `https://` address.
    #[cfg_attr(test, schemars(with = "super::json_schema::Tls", default))]
    tls: Option<Tls>,
}

impl TemporalConfig {
    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_ref().map_or("default", |name| &name.0)
    }

    pub(crate) fn task_queue(&self) -> &str {
        self.task_queue.as_ref().map_or("toolhaft", |name| &name.0)
    }

    pub(crate) fn api_key(&self) -> Option<&str> {
        self.api_key.as_ref().map(|key| key.0.0.as_str())
    }

    /// How to use TLS, or `None` for a plain connection. An API key turns TLS on unless the settings turn it off.
    pub(crate) fn tls(&self) -> Option<TlsFiles> {
        match &self.tls {
            Some(Tls(files)) => files.clone(),
            None if self.address.is_https || self.api_key.is_some() => Some(TlsFiles::default()),
            None => None,
        }
    }

    /// Makes the paths of the TLS files absolute. They are read at each connection, and the working directory may have
    /// changed by then.
    pub(super) fn make_paths_absolute(&mut self) -> Result<(), String> {
        let Some(Tls(Some(TlsFiles { ca, cert, key, .. }))) = &mut self.tls else { return Ok(()) };
        for path in [ca, cert, key].into_iter().flatten() {
            *path = absolute(path, Path::new("."))?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Endpoint {
    /// The address as `HOST:PORT`.
    pub(crate) authority: String,
    is_https: bool,
}

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(given: String) -> Result<Self, Self::Error> {
        let secure = given.strip_prefix("https://");
        let authority = secure.or(given.strip_prefix("http://")).unwrap_or(&given).trim_end_matches('/');
        let (host, port) = match authority.rsplit_once(':') {
            // A colon inside the brackets of an IPv6 address starts no port.
            Some(host_and_port) if !authority.ends_with(']') => host_and_port,
            _ => (authority, "7233"),
        };
        let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(inner) => inner.parse::<std::net::Ipv6Addr>().is_ok(),
            None => is_plain_name(host),
        };
        match port.parse::<u16>() {
            Ok(port @ 1..) if is_host => Ok(Self { authority: format!("{host}:{port}"), is_https: secure.is_some() }),
            _ => Err("must be HOST:PORT, such as localhost:7233"),
        }
    }
}

fn is_plain_name(name: &str) -> bool {
    (1..=255).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// A namespace or a queue. Its characters are limited, because it goes into headers and queries without escaping.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(given: String) -> Result<Self, Self::Error> {
        if !is_plain_name(&given) {
            return Err("must be 1 to 255 letters, digits, `.`, `_` and `-`");
        }
        Ok(Self(given))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Secret")]
struct ApiKey(Secret);

impl TryFrom<Secret> for ApiKey {
    type Error = &'static str;

    fn try_from(given: Secret) -> Result<Self, Self::Error> {
        let key = given.0.trim();
        if !is_valid_token(key) {
            return Err("must be visible ASCII, and not empty. Leave it out for none");
        }
        Ok(Self(Secret(key.into())))
    }
}

/// The key `tls`, which is true, false or a table. `None` stands for false.
#[derive(Clone, Debug)]
struct Tls(Option<TlsFiles>);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "TlsSettings"))]
pub(crate) struct TlsFiles {
    /// The PEM file of the authorities to trust. The default is the system's.
    pub(crate) ca: Option<PathBuf>,
    /// The PEM file of the client's certificate. It needs `key`.
    pub(crate) cert: Option<PathBuf>,
    /// The PEM file of the client's private key. It needs `cert`.
    pub(crate) key: Option<PathBuf>,
    /// The name to expect in the server's certificate.
    #[serde(alias = "serverName")]
    pub(crate) server_name: Option<String>,
}

impl<'de> Deserialize<'de> for Tls {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(TlsVisitor)
    }
}

struct TlsVisitor;

impl<'de> Visitor<'de> for TlsVisitor {
    type Value = Tls;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("true, false, or a table of `ca`, `cert`, `key` and `server_name`")
    }

    fn visit_bool<E: Error>(self, is_on: bool) -> Result<Tls, E> {
        Ok(Tls(if is_on { Some(TlsFiles::default()) } else { None }))
    }

    /// Refuses a string. The usual error would show the string, which may be a key.
    fn visit_str<E: Error>(self, _: &str) -> Result<Tls, E> {
        Err(E::invalid_type(Unexpected::Other("string"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Tls, A::Error> {
        let files = TlsFiles::deserialize(MapAccessDeserializer::new(table))?;
        // A key that was taken for a path would be shown in the error about that file.
        let is_content = |path: &PathBuf| path.to_string_lossy().contains("-----BEGIN");
        if [&files.ca, &files.cert, &files.key].into_iter().flatten().any(is_content) {
            return Err(Error::custom("takes the paths of PEM files, not their contents"));
        }
        if files.cert.is_some() != files.key.is_some() {
            return Err(Error::custom("needs both `cert` and `key`, or neither"));
        }
        Ok(Tls(Some(files)))
    }
}
