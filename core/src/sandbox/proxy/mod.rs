//! The proxy through which commands reach the hosts in `sandbox.allow_hosts`.
//!
//! It runs in the host's process, and listens on the sandbox's loopback. Each job has a port of its own, which speaks
//! both `http` and `socks`, so a refusal can be reported for the right job. Both protocols hand their destination to
//! the `gate`, which judges it and connects, directly or through the host's `upstream` proxy.

mod gate;
mod http;
mod socks;
mod traffic;
mod upstream;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::os::lock;
use crate::os::sandbox::KeptSandbox;
use crate::policy::Variables;
use crate::runtime;
use crate::settings::{HostRule, OnBlock, SandboxConfig};
use crate::tool::{BoxFuture, ToolContext};
use gate::Gate;
#[cfg(fuzzing)]
pub(crate) use http::requested_destination;
pub(super) use traffic::Traffic;
use upstream::Upstream;

/// Each takes two of the host's descriptors. A caller's further connections wait for their turn.
const MAX_CONNECTIONS_PER_CALLER: usize = 128;
/// How long a connection may go on after its job, to deliver what the job has sent.
const LINGER: Duration = Duration::from_secs(2);
/// How long to wait before trying again to accept or to make a connection.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// The variables that name the proxy. A package manager's own would win over the usual ones, as would its files.
const PROXY_VARIABLES: [&str; 10] = [
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "CARGO_HTTP_PROXY",
    "PIP_PROXY",
];
/// Nothing goes round the proxy, which also finds the servers on the sandbox's own loopback.
const BYPASS_VARIABLES: [&str; 3] = ["no_proxy", "NO_PROXY", "npm_config_noproxy"];

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

type Stream = Box<dyn Duplex>;

/// One of a caller's connections, counted against its limit for as long as any clone lives.
type Slot = Arc<OwnedSemaphorePermit>;

/// What all the jobs of one caller share.
pub(super) struct CallerNetwork {
    /// The destinations that an approver has allowed.
    granted: Mutex<Vec<HostRule>>,
    /// Whoever asks the approver holds this, so that many connections to one destination make one question.
    asking: tokio::sync::Mutex<()>,
    slots: Arc<Semaphore>,
    /// Where its jobs' proxies listen. Each entry dies when that port closes.
    proxies: Mutex<Vec<Weak<SocketAddr>>>,
}

impl Default for CallerNetwork {
    fn default() -> Self {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS_PER_CALLER));
        Self { granted: Mutex::default(), asking: Default::default(), slots, proxies: Mutex::default() }
    }
}

impl CallerNetwork {
    /// Notes that a proxy listens at `address`, for as long as that value lives.
    fn add_proxy(&self, address: &Arc<SocketAddr>) {
        let mut proxies = lock(&self.proxies);
        proxies.retain(|proxy| proxy.strong_count() > 0);
        proxies.push(Arc::downgrade(address));
    }

    fn has_proxy_at(&self, address: SocketAddr) -> bool {
        lock(&self.proxies).iter().filter_map(Weak::upgrade).any(|proxy| *proxy == address)
    }
}

/// One job's proxy. Dropping it closes the port, and withdraws any question to the approver.
pub(super) struct Proxy {
    pub(super) port: u16,
    pub(super) traffic: Arc<Traffic>,
    _stop: DropGuard,
}

impl Proxy {
    /// Starts to listen, and points `variables` at the port. With no kept `sandbox`, it is on the host's loopback.
    pub(super) fn start(
        context: &ToolContext,
        settings: &SandboxConfig,
        caller: &Arc<CallerNetwork>,
        sandbox: Option<&Arc<KeptSandbox>>,
        variables: &mut Variables,
    ) -> io::Result<Self> {
        let listener = listen(sandbox.map(Arc::as_ref), (Ipv4Addr::LOCALHOST, 0).into())?;
        let address = Arc::new(listener.local_addr()?);
        caller.add_proxy(&address);
        let port = address.port();
        let traffic = Arc::new(Traffic::new(settings.on_block == OnBlock::Ask));
        let context = context.detached(None);
        let stop = context.token().clone();
        let gate = Arc::new(Gate {
            context,
            listed: settings.allow_hosts.clone().unwrap_or_default(),
            caller: caller.clone(),
            sandbox: sandbox.map(Arc::downgrade),
            upstream: Upstream::new(variables)?,
            traffic: traffic.clone(),
        });
        let serve = move |client, slot| -> BoxFuture<()> {
            // This closure is dropped with the listener, so holding the address here keeps it noted until then.
            let _noted = &address;
            Box::pin(serve(gate.clone(), client, slot))
        };
        accept_all(listener, caller, &stop, Box::new(serve));
        point_at(port, variables);
        Ok(Self { port, traffic, _stop: stop.drop_guard() })
    }
}

/// Joins each listed loopback port in `sandbox` to the host's own, for programs that know nothing of proxies. That
/// lasts until the result is dropped.
pub(super) fn forward_listed_ports(
    settings: &SandboxConfig,
    caller: &Arc<CallerNetwork>,
    sandbox: &KeptSandbox,
) -> io::Result<DropGuard> {
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    for address in settings.loopback_ports() {
        let Some(listener) = crate::os::ok_unless_shortage(listen(Some(sandbox), address))? else { continue };
        let forward = move |client: TcpStream, slot| -> BoxFuture<()> {
            Box::pin(async move {
                if let Ok(server) = gate::connect_to_any(&[address]).await {
                    relay(Box::new(client), server, slot).await;
                }
            })
        };
        accept_all(listener, caller, &stop, Box::new(forward));
    }
    Ok(guard)
}

fn point_at(port: u16, variables: &mut Variables) {
    // `ALL_PROXY` too names HTTP, since some libraries fail on a SOCKS URL even when they would not use it.
    let url = format!("http://127.0.0.1:{port}");
    for name in PROXY_VARIABLES {
        variables.set(name, &url);
    }
    for name in BYPASS_VARIABLES {
        variables.set(name, "");
    }
    variables.set("NODE_USE_ENV_PROXY", "1");
    variables.add_git_settings(&format!("'http.proxy={url}'"));
}

/// Opens a socket for `address`, on the sandbox's network if there is one.
fn open_socket(sandbox: Option<&KeptSandbox>, address: SocketAddr) -> io::Result<TcpSocket> {
    let Some(sandbox) = sandbox else {
        return if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
    };
    let socket = sandbox.tcp_socket(address.ip())?;
    socket.set_nonblocking(true)?;
    Ok(TcpSocket::from_std_stream(socket))
}

fn listen(sandbox: Option<&KeptSandbox>, address: SocketAddr) -> io::Result<TcpListener> {
    const BACKLOG: u32 = 1024;
    let _entered = runtime::start().map_err(io::Error::other)?.enter();
    let socket = open_socket(sandbox, address)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

type Serve = Box<dyn Fn(TcpStream, Slot) -> BoxFuture<()> + Send + Sync>;

/// Serves each connection to `listener` in a task of its own, until `stop` is cancelled.
fn accept_all(listener: TcpListener, caller: &CallerNetwork, stop: &CancellationToken, serve: Serve) {
    let (slots, stop_each) = (caller.slots.clone(), stop.clone());
    let accepting = async move {
        loop {
            let Ok((client, _)) = listener.accept().await else {
                tokio::time::sleep(RETRY_INTERVAL).await;
                continue;
            };
            let Ok(slot) = slots.clone().acquire_owned().await else { return };
            let _ = client.set_nodelay(true);
            spawn_until(&stop_each, serve(client, Arc::new(slot)));
        }
    };
    runtime::handle().spawn(stop.clone().run_until_cancelled_owned(accepting));
}

/// Runs `work` on the runtime, until it ends or [`LINGER`] has passed since `stop` was cancelled.
fn spawn_until(stop: &CancellationToken, work: BoxFuture<()>) {
    let stop = stop.clone();
    let stopped = async move {
        stop.cancelled().await;
        tokio::time::sleep(LINGER).await;
    };
    runtime::handle().spawn(futures_lite::future::or(work, stopped));
}

/// Tells the two protocols apart by a connection's first byte.
async fn serve(gate: Arc<Gate>, client: TcpStream, slot: Slot) {
    let mut first = [0];
    match client.peek(&mut first).await {
        Ok(1) if first == [socks::VERSION] => socks::serve(&gate, Box::new(client), slot).await,
        Ok(1) => http::serve(gate, Box::new(client), slot).await,
        _ => {}
    }
}

/// Copies bytes both ways, until both sides have finished or one has failed.
async fn relay(mut client: Stream, mut server: Stream, _slot: Slot) {
    const BUFFER_BYTES: usize = 64 * 1024;
    let _ = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES).await;
}
