//! Judges a destination, asks the approver if need be, and connects to the very address that was judged.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::net::TcpSocket;

use super::traffic::{Cause, Traffic};
use super::upstream::{Purpose, Upstream};
use super::{CallerNetwork, RETRY_INTERVAL, Stream, open_socket};
use crate::os::lock;
use crate::os::sandbox::KeptSandbox;
use crate::runtime;
use crate::settings::{Destination, Host, HostRule, is_public};
use crate::tool::{Grant, ToolContext};

/// How long each of a name's addresses gets to answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server in the sandbox gets to start listening.
const OWN_SERVER_GRACE: Duration = Duration::from_secs(3);

pub(super) struct Gate {
    /// It is cancelled when the job is gone.
    pub(super) context: ToolContext,
    pub(super) listed: Vec<HostRule>,
    pub(super) caller: Arc<CallerNetwork>,
    /// This is set if the job has a loopback of its own.
    pub(super) sandbox: Option<Weak<KeptSandbox>>,
    pub(super) upstream: Upstream,
    pub(super) traffic: Arc<Traffic>,
}

pub(super) struct Connection {
    pub(super) stream: Stream,
    /// If it leads to an upstream HTTP proxy and is no tunnel, the headers that a request to that needs.
    pub(super) proxy_headers: Option<hyper::HeaderMap>,
}

pub(super) enum Failure {
    Blocked(Cause),
    Unreachable(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

impl From<Stream> for Connection {
    fn from(stream: Stream) -> Self {
        Self { stream, proxy_headers: None }
    }
}

impl Gate {
    /// A refusal has been noted for the job's report by the time that this returns.
    pub(super) async fn connect(
        self: &Arc<Self>,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<Connection, Failure> {
        let loopback = destination.loopback_addresses();
        let result = if loopback.is_empty() {
            self.connect_outside(destination, purpose).await
        } else {
            self.connect_to_loopback(destination, &loopback).await.map(Connection::from)
        };
        match &result {
            Err(Failure::Blocked(cause)) => _ = self.traffic.block(destination, cause.clone()),
            _ => self.traffic.unblock(destination),
        }
        result
    }

    async fn connect_outside(
        self: &Arc<Self>,
        destination: &Destination,
        purpose: Purpose,
    ) -> Result<Connection, Failure> {
        // A name is not looked up before it is allowed, since a look-up can carry data out too.
        if !self.allows(destination) {
            self.ask(destination, destination.clone(), Cause::Unlisted).await?;
        }
        let upstream = self.upstream.proxy_for(destination, purpose);
        let found = match resolve(destination).await {
            Ok(found) => found,
            // Behind a proxy, only that proxy may be able to look names up.
            Err(_) if upstream.is_some() => Vec::new(),
            Err(error) => return Err(error.into()),
        };
        let mut addresses = usable_addresses(&found, |address| self.allows(address));
        if let ([], [private, ..]) = (&addresses[..], &found[..]) {
            self.ask(destination, (*private).into(), Cause::PrivateAddress(*private)).await?;
            addresses.push(*private);
        }
        match upstream {
            Some(proxy) => Ok(proxy.connect(destination, purpose).await?),
            None => Ok(connect_to_any(&addresses).await?.into()),
        }
    }

    /// A loopback port is the host's if it is listed by number, and otherwise first of all the sandbox's own.
    async fn connect_to_loopback(
        self: &Arc<Self>,
        destination: &Destination,
        addresses: &[SocketAddr],
    ) -> Result<Stream, Failure> {
        let mut listed_ports = self.listed.iter().filter_map(HostRule::loopback_port);
        if let Some(listed) = listed_ports.find(|listed| addresses.contains(listed)) {
            return Ok(connect_to_any(&[listed]).await?);
        }
        if let Some(stream) = self.connect_inside(addresses).await {
            return Ok(stream);
        }
        let mut allowed = usable_addresses(addresses, |address| self.allows(address));
        if allowed.is_empty() {
            let Some(&address) = addresses.iter().find(|address| is_taken(**address)) else {
                return self.wait_for_own_server(destination, addresses).await;
            };
            self.ask(destination, address.into(), Cause::HostsLoopback).await?;
            allowed.push(address);
        }
        Ok(connect_to_any(&allowed).await?)
    }

    /// A proxy has no way to say "connection refused", on which a client that has just started a server would try
    /// again. So the proxy tries again itself, and nobody is asked about a port that the host does not use.
    async fn wait_for_own_server(
        &self,
        destination: &Destination,
        addresses: &[SocketAddr],
    ) -> Result<Stream, Failure> {
        self.traffic.block(destination, Cause::HostsLoopback);
        let deadline = Instant::now() + OWN_SERVER_GRACE;
        while self.sandbox.is_some() && Instant::now() < deadline && !self.context.is_cancelled() {
            tokio::time::sleep(RETRY_INTERVAL).await;
            if let Some(stream) = self.connect_inside(addresses).await {
                return Ok(stream);
            }
        }
        Err(Failure::Blocked(Cause::HostsLoopback))
    }

    /// Connects to a server that one of the caller's commands runs.
    async fn connect_inside(&self, addresses: &[SocketAddr]) -> Option<Stream> {
        for &address in addresses {
            // A proxy gets a random port on the sandbox's loopback, and a server on the host may have the same number.
            if self.caller.has_proxy_at(address) {
                continue;
            }
            let sandbox = self.sandbox.as_ref()?.upgrade()?;
            let Ok(Ok(socket)) = runtime::blocking(move || Ok(open_socket(Some(&sandbox), address))).await else {
                continue;
            };
            if let Ok(stream) = connect(socket, address).await {
                return Some(stream);
            }
        }
        None
    }

    fn allows(&self, destination: &Destination) -> bool {
        self.listed.iter().chain(&*lock(&self.caller.granted)).any(|rule| rule.allows(destination))
    }

    /// Asks the approver to allow `wanted`, which is `destination` or the address that it leads to. If the settings do
    /// not have that done, it fails for `cause`.
    async fn ask(
        self: &Arc<Self>,
        destination: &Destination,
        wanted: Destination,
        cause: Cause,
    ) -> Result<(), Failure> {
        if !self.traffic.asks {
            return Err(Failure::Blocked(cause));
        }
        // The question has a task of its own, so that it stays open when a client gives up and tries again.
        let question = self.clone().ask_in_turn(destination.clone(), wanted);
        runtime::handle().spawn(question).await.unwrap_or(Err(cause)).map_err(Failure::Blocked)
    }

    async fn ask_in_turn(self: Arc<Self>, destination: Destination, wanted: Destination) -> Result<(), Cause> {
        let is_noted = self.traffic.cause(&destination).is_some() || self.traffic.block(&destination, Cause::Waiting);
        if !is_noted {
            return Err(Cause::Unlisted);
        }
        let _turn = self.caller.asking.lock().await;
        if self.allows(&wanted) {
            return Ok(());
        }
        if let Some(denial @ Cause::Denied(_)) = self.traffic.cause(&destination) {
            return Err(denial);
        }
        if let Err(error) = self.context.ask_for(self.request_for(&destination, &wanted)).await {
            // Once the job is gone, its report goes on saying that no answer came.
            let cause = if error.is_interruption() { Cause::Waiting } else { Cause::Denied(error.to_string()) };
            self.traffic.block(&destination, cause.clone());
            return Err(cause);
        }
        lock(&self.caller.granted).push(wanted.into());
        self.traffic.unblock(&destination);
        Ok(())
    }

    fn request_for(&self, destination: &Destination, wanted: &Destination) -> Grant {
        let mut arguments = json!({"host": destination.host.to_string(), "port": destination.port});
        let mut shown = destination.to_string();
        if wanted != destination {
            arguments["address"] = wanted.host.to_string().into();
            shown += &format!(", at the private address {}", wanted.host);
        }
        let message =
            format!("Let this caller's commands connect to {shown}? It is asked for:\n{}", self.traffic.command());
        Grant { name: "sandbox:connect", arguments, message }
    }
}

/// Those of a name's `addresses` that are public, or are allowed by themselves.
fn usable_addresses(addresses: &[SocketAddr], is_allowed: impl Fn(&Destination) -> bool) -> Vec<SocketAddr> {
    addresses.iter().copied().filter(|address| is_public(address.ip()) || is_allowed(&(*address).into())).collect()
}

pub(super) async fn resolve(Destination { host, port }: &Destination) -> io::Result<Vec<SocketAddr>> {
    match host {
        Host::Address(address) => Ok(vec![(*address, *port).into()]),
        Host::Name(name) => Ok(tokio::net::lookup_host((name.as_str(), *port)).await?.collect()),
    }
}

/// Connects from the host's network to the first of `addresses` that answers.
pub(super) async fn connect_to_any(addresses: &[SocketAddr]) -> io::Result<Stream> {
    let mut last_error = io::Error::other("it has no address");
    for &address in addresses {
        let connecting = async { connect(open_socket(None, address)?, address).await };
        match tokio::time::timeout(CONNECT_TIMEOUT, connecting).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => last_error = error,
            Err(timeout) => last_error = timeout.into(),
        }
    }
    Err(last_error)
}

async fn connect(socket: TcpSocket, address: SocketAddr) -> io::Result<Stream> {
    let stream = socket.connect(address).await?;
    // If nothing listens on a local port, the system may pick that very port as the source. TCP then joins the socket
    // to itself.
    if stream.local_addr()? == address {
        // A plain close would keep the port from its server for a minute.
        let _ = stream.set_zero_linger();
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    let _ = stream.set_nodelay(true);
    Ok(Box::new(stream))
}

/// Whether something on the host has `address`. It is found out by binding, which that server never notices.
fn is_taken(address: SocketAddr) -> bool {
    let bind = || {
        let socket = open_socket(None, address)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)
    };
    // A user may not bind a low port, so nothing is known about one.
    bind().is_err_and(|error| matches!(error.kind(), io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn a_socket_that_reaches_only_itself_is_refused() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let address = socket.local_addr().unwrap();
        assert!(runtime::start().unwrap().block_on(connect(socket, address)).is_err());

        // A child that another test has just forked may hold the socket for a moment. The fault would last a minute.
        let deadline = Instant::now() + Duration::from_secs(10);
        while let Err(error) = TcpSocket::new_v4().unwrap().bind(address) {
            assert!(Instant::now() < deadline, "the port is still taken: {error}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[test]
    fn a_name_leads_only_to_its_public_and_its_listed_addresses() {
        let found = ["10.0.0.5:443", "1.2.3.4:443", "[::ffff:10.0.0.6]:443", "[fe80::1]:443", "127.0.0.1:443"];
        let found = found.map(|address| address.parse::<SocketAddr>().unwrap());
        let usable = |entry: &str| {
            let rule = HostRule::try_from(entry.to_owned()).unwrap();
            usable_addresses(&found, |address| rule.allows(address))
        };
        assert_eq!(usable("example.org"), [found[1]]);
        assert_eq!(usable("*"), [found[1]]);
        assert_eq!(usable("10.0.0.5:80"), [found[1]]);
        assert_eq!(usable("10.0.0.5"), [found[0], found[1]]);
        assert_eq!(usable("10.0.0.6:443"), [found[1], found[2]]);
    }
}
