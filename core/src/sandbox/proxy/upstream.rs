//! The proxy that the host's own variables name, through which allowed connections go on.

use std::io;

use fast_socks5::client::{Config, Socks5Stream};
use fast_socks5::util::target_addr::TargetAddr;
use fast_socks5::{AuthenticationMethod, Socks5Command};
use hyper::header::{HeaderMap, PROXY_AUTHORIZATION};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::gate::{Connection, connect_to_any, resolve};
use super::{Stream, http};
use crate::policy::Variables;
use crate::settings::{Destination, Host};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Bytes that we do not read.
    Tunnel,
    /// One plain HTTP request. Many proxies allow no tunnel to such a port.
    Request,
}

pub(super) struct Upstream(Matcher);

pub(super) struct UpstreamProxy(Intercept);

impl Upstream {
    /// A proxy that cannot be understood is an error, since connections would otherwise go round it.
    pub(super) fn new(variables: &Variables) -> io::Result<Self> {
        let value = |name: &str| {
            let spellings = [name.into(), name.to_ascii_uppercase()];
            let found = spellings.iter().find_map(|name| variables.get(name).filter(|value| !value.is_empty()));
            found.unwrap_or_default().to_string_lossy().into_owned()
        };
        let proxies = Matcher::builder().all(value("all_proxy")).http(value("http_proxy")).https(value("https_proxy"));
        let matcher = proxies.no(value("no_proxy")).build_strict();
        matcher.map(Self).map_err(|_| io::Error::other("one of the host's proxy variables is not a proxy's URL"))
    }

    pub(super) fn proxy_for(&self, destination: &Destination, purpose: Purpose) -> Option<UpstreamProxy> {
        let scheme = if purpose == Purpose::Tunnel { "https" } else { "http" };
        self.0.intercept(&format!("{scheme}://{destination}/").parse().ok()?).map(UpstreamProxy)
    }
}

impl UpstreamProxy {
    /// The proxy is given the name and not an address, since its own rules are about names.
    pub(super) async fn connect(&self, destination: &Destination, purpose: Purpose) -> io::Result<Connection> {
        let connected = match self.0.uri().scheme_str() {
            Some("http") => self.connect_by_http(destination, purpose).await,
            Some("socks5" | "socks5h") => self.connect_by_socks(destination).await.map(Connection::from),
            _ => Err(io::Error::other("its URL must start with http, socks5 or socks5h")),
        };
        connected.map_err(|error| io::Error::other(format!("the host's own proxy failed: {error}")))
    }

    async fn open(&self, default_port: u16) -> io::Result<Stream> {
        let url = self.0.uri();
        let host = url.host().and_then(Host::parse).ok_or_else(|| io::Error::other("its URL names no host"))?;
        connect_to_any(&resolve(&Destination { host, port: url.port_u16().unwrap_or(default_port) }).await?).await
    }

    async fn connect_by_http(&self, destination: &Destination, purpose: Purpose) -> io::Result<Connection> {
        let stream = self.open(80).await?;
        let mut headers = HeaderMap::new();
        if let Some(login) = self.0.basic_auth() {
            headers.insert(PROXY_AUTHORIZATION, login.clone());
        }
        match purpose {
            Purpose::Request => Ok(Connection { stream, proxy_headers: Some(headers) }),
            Purpose::Tunnel => Ok(http::open_tunnel(stream, destination, headers).await?.into()),
        }
    }

    async fn connect_by_socks(&self, Destination { host, port }: &Destination) -> io::Result<Stream> {
        let login = self.0.raw_auth().map(|(user, password)| AuthenticationMethod::Password {
            username: user.into(),
            password: password.into(),
        });
        let target = match host {
            Host::Name(name) => TargetAddr::Domain(name.clone(), *port),
            Host::Address(address) => TargetAddr::Ip((*address, *port).into()),
        };
        let greeted = Socks5Stream::use_stream(self.open(1080).await?, login, Config::default()).await;
        let mut proxy = greeted.map_err(io::Error::other)?;
        proxy.request(Socks5Command::TCPConnect, target).await.map_err(io::Error::other)?;
        Ok(proxy.get_socket())
    }
}
