//! Listens for streamable HTTP, passes each request to the guard, and ends the server.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::guard::Guard;
use super::{Access, CANCEL_TIMEOUT, Service};
use crate::log::log;
use crate::os::fork::ParentOnly;
use crate::os::{is_shortage, stop_listening};
use crate::outcome::{Result, error};
use crate::runtime;
use crate::settings::Address;
use crate::tool::Hold;
use crate::workspace::cancelled_changes_ended;

const MAX_CONNECTIONS: u32 = 4096;
/// How long a request's headers may take to arrive. This also ends a connection that stays idle.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// Starts a server. Returns its URL, and a token that is cancelled once it has stopped and its port is free.
///
/// Cancelling `drain` lets the running calls finish, and then stops it. `hold` keeps the host listening until then.
pub(crate) fn listen(
    service: Service,
    address: &Address,
    access: Access,
    drain: CancellationToken,
    hold: Option<Hold>,
) -> Result<(String, CancellationToken)> {
    let requested = SocketAddr::new(address.ip()?, address.port);
    let cannot_listen = |problem: io::Error| {
        let advice = if is_shortage(&problem) { "Try again" } else { "Choose another `port`" };
        error!(Failed, "cannot listen on {requested}: {problem}. {advice}.")
    };
    let _runtime = runtime::start()?.enter();
    let listener = ParentOnly::new(bind(requested).map_err(cannot_listen)?);
    let bound = listener.local_addr().map_err(cannot_listen)?;
    let url = Address { host: bound.ip().to_string(), port: bound.port(), ..address.clone() }.url();
    let stop = service.context.token().clone();
    let closing = stop.child_token();
    let guard = Arc::new(Guard::new(service, access, closing.child_token()));
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    let server = Server { guard, permits, closing, stop };
    let stopped = CancellationToken::new();
    let signal_stopped = stopped.clone().drop_guard();
    tokio::spawn(async move {
        server.serve(listener, drain).await;
        log!(Info, "the server on {bound} has stopped");
        drop(signal_stopped);
        drop(hold);
    });
    Ok((url, stopped))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

struct Server {
    guard: Arc<Guard>,
    /// Each connection holds a permit, and returns it as it closes.
    permits: Arc<Semaphore>,
    /// Has each connection close once its response is out.
    closing: CancellationToken,
    /// Drops the connections at once.
    stop: CancellationToken,
}

impl Server {
    /// Accepts connections until the server is stopped or has drained, and then waits for them all to close.
    async fn serve(self, listener: ParentOnly<TcpListener>, drain: CancellationToken) {
        // The port stays open meanwhile, since a running call may need a new request to be answered or cancelled.
        let drained = async {
            drain.cancelled().await;
            self.guard.drain().await;
        };
        self.stop.run_until_cancelled(or(self.accept(&listener), drained)).await;
        // A child that has only just been forked may still have the socket, so closing it is not enough to free the port.
        stop_listening(&listener);
        drop(listener);

        self.closing.cancel();
        let _ = tokio::time::timeout(CANCEL_TIMEOUT, self.permits.acquire_many(MAX_CONNECTIONS)).await;
        self.stop.cancel();
        let _ = self.permits.acquire_many(MAX_CONNECTIONS).await;
        self.guard.service.end_calls().await;
        cancelled_changes_ended().await;
    }

    async fn accept(&self, listener: &TcpListener) {
        while let Ok(permit) = self.permits.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // The process has most likely run out of descriptors, and some will be freed.
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            };
            let connection = serve_connection(ParentOnly::new(stream), self.guard.clone(), self.closing.clone());
            let connection = self.stop.clone().run_until_cancelled_owned(connection);
            tokio::spawn(async move {
                connection.await;
                drop(permit);
            });
        }
    }
}

async fn serve_connection(mut stream: ParentOnly<TcpStream>, guard: Arc<Guard>, closing: CancellationToken) {
    let _ = stream.set_nodelay(true);
    let service = hyper::service::service_fn(move |request| {
        let guard = guard.clone();
        async move { Ok::<_, Infallible>(guard.respond(request).await) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(&mut *stream), service));
    // An error ends only this connection, and there is nobody to report it to.
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
