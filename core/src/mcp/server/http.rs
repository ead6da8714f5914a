//! Listens for streamable HTTP on a loopback address, and passes each request to the guard.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Service;
use super::guard::Guard;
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
/// With `identifies`, the host says who each request is from. `hold` keeps the host listening until the server stops.
pub(crate) fn listen(
    service: Service,
    address: &Address,
    identifies: bool,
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
    let stop = service.context.token().clone();
    let guard = Arc::new(Guard::new(service, identifies)?);

    let stopped = CancellationToken::new();
    let signal_stopped = stopped.clone().drop_guard();
    tokio::spawn(async move {
        serve(listener, guard, stop).await;
        drop(signal_stopped);
        drop(hold);
    });
    Ok((Address { host: bound.ip().to_string(), port: bound.port() }.url(), stopped))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Accepts connections until `stop` is cancelled, and then waits for them all to close.
async fn serve(listener: ParentOnly<TcpListener>, guard: Arc<Guard>, stop: CancellationToken) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    stop.run_until_cancelled(accept(&listener, &guard, &permits, &stop)).await;
    drop(guard);
    // A child that has only just been forked may still have the socket, so closing it is not enough to free the port.
    stop_listening(&listener);
    drop(listener);
    // Each connection returns its permit as it closes.
    let _ = permits.acquire_many(MAX_CONNECTIONS).await;
    cancelled_changes_ended().await;
}

async fn accept(listener: &TcpListener, guard: &Arc<Guard>, permits: &Arc<Semaphore>, stop: &CancellationToken) {
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // The process has most likely run out of descriptors, and some will be freed.
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        let connection = serve_connection(ParentOnly::new(stream), guard.clone());
        let connection = stop.clone().run_until_cancelled_owned(connection);
        tokio::spawn(async move {
            connection.await;
            drop(permit);
        });
    }
}

async fn serve_connection(mut stream: ParentOnly<TcpStream>, guard: Arc<Guard>) {
    let _ = stream.set_nodelay(true);
    let service = hyper::service::service_fn(move |request| {
        let guard = guard.clone();
        async move { Ok::<_, Infallible>(guard.respond(request).await) }
    });
    // An error ends only this connection, and there is nobody to report it to.
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .serve_connection(TokioIo::new(&mut *stream), service)
        .await;
}
