//! Streamable HTTP at `/mcp`, on a loopback address only.

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::Service;
use super::guard::Guard;
use crate::os::fork::ParentOnly;
use crate::os::is_shortage;
use crate::outcome::{Result, error};
use crate::runtime;
use crate::settings::Address;
use crate::tool::Hold;
use crate::workspace::cancelled_changes_ended;

const MAX_CONNECTIONS: usize = 4096;
/// For a request's headers to arrive, which also ends a connection that stays idle.
const PATIENCE: Duration = Duration::from_secs(120);

/// Gives the URL, and what is cancelled once the server has stopped and its port is free.
pub(crate) fn listen(
    service: Service,
    address: &Address,
    identifies: bool,
    hold: Option<Hold>,
) -> Result<(String, CancellationToken)> {
    let wanted = SocketAddr::new(address.ip()?, address.port);
    let failed = |problem: std::io::Error| {
        let advice = if is_shortage(&problem) { "Try again" } else { "Choose another `port`" };
        error!(Failed, "cannot listen on {wanted}: {problem}. {advice}.")
    };
    let _inside = runtime::start()?.enter();
    let listener = ParentOnly::new(bind(wanted).map_err(failed)?);
    let bound = listener.local_addr().map_err(failed)?;
    let (stop, stopped) = (service.context.token().clone(), CancellationToken::new());
    let (guard, on_end) = (Arc::new(Guard::new(service, identifies)?), stopped.clone().drop_guard());
    tokio::spawn(async move {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        stop.run_until_cancelled(accept(&listener, guard, &room, &stop)).await;
        // A child that has only just been forked may still have the socket, and must not keep the port.
        let _ = rustix::net::shutdown(&*listener, rustix::net::Shutdown::Both);
        drop(listener);
        // Every connection gives its place back as it closes.
        drop(room.acquire_many(MAX_CONNECTIONS as u32).await);
        cancelled_changes_ended().await;
        drop((on_end, hold));
    });
    Ok((Address { host: bound.ip().to_string(), port: bound.port() }.url(), stopped))
}

fn bind(address: SocketAddr) -> std::io::Result<tokio::net::TcpListener> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    tokio::net::TcpListener::from_std(listener)
}

async fn accept(
    listener: &tokio::net::TcpListener,
    guard: Arc<Guard>,
    room: &Arc<Semaphore>,
    stop: &CancellationToken,
) {
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of descriptors, most likely. Some will be freed.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let mut stream = ParentOnly::new(stream);
        let _ = stream.set_nodelay(true);
        let guard = guard.clone();
        let answer = hyper::service::service_fn(move |request| {
            let guard = guard.clone();
            async move { Ok::<_, Infallible>(guard.answer(request).await) }
        });
        let stop = stop.clone();
        tokio::spawn(async move {
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(PATIENCE)
                .serve_connection(TokioIo::new(&mut *stream), answer);
            stop.run_until_cancelled(connection).await;
            drop((stream, place));
        });
    }
}
