//! Serves an HTTP proxy's client: `CONNECT` opens a tunnel, and any other request is passed on.
//!
//! Each request is judged by itself, since a client may send several for different hosts over one connection.

use std::io;
use std::sync::Arc;

use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue, UPGRADE};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;

use super::gate::{Connection, Failure, Gate};
use super::upstream::Purpose;
use super::{Slot, Stream, relay, spawn_until};
use crate::runtime;
use crate::settings::{Destination, Host};

/// These are about one connection, and are not passed on.
const HOP_HEADERS: [&str; 5] = ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te"];

/// A body that is passed on, or one of our own.
type Body = Either<Incoming, String>;

pub(super) async fn serve(gate: Arc<Gate>, client: Stream, slot: Slot) {
    let service = hyper::service::service_fn(move |request| respond(gate.clone(), request, slot.clone()));
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.preserve_header_case(true).auto_date_header(false);
    let _ = builder.serve_connection(TokioIo::new(client), service).with_upgrades().await;
}

/// An error closes the connection with no response.
async fn respond(gate: Arc<Gate>, mut request: Request<Incoming>, slot: Slot) -> io::Result<Response<Body>> {
    let purpose = if request.method() == Method::CONNECT { Purpose::Tunnel } else { Purpose::Request };
    let Some(destination) = destination_of(request.uri(), purpose) else {
        let advice = "This is the sandbox's proxy. It takes CONNECT to a host and port, or a request for an http URL.";
        return Ok(own_response(StatusCode::BAD_REQUEST, advice));
    };
    let client = hyper::upgrade::on(&mut request);
    let is_loopback = !destination.loopback_addresses().is_empty();
    let join = |server: Stream| {
        let tunnel = async move {
            if let Ok(client) = upgraded(client).await {
                relay(client, server, slot).await;
            }
        };
        spawn_until(gate.context.token(), Box::pin(tunnel));
    };
    let failure = match gate.connect(&destination, purpose).await {
        Ok(connection) if purpose == Purpose::Tunnel => {
            join(connection.stream);
            return Ok(Response::new(Either::Right(String::new())));
        }
        Ok(connection) => match pass_on(request, connection, is_loopback).await {
            Ok(mut response) => {
                if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                    join(upgraded(hyper::upgrade::on(&mut response)).await?);
                }
                return Ok(response);
            }
            Err(error) => Failure::Unreachable(error),
        },
        Err(failure) => failure,
    };
    // A script that waits for its own server would take any response for that server's.
    if is_loopback {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(match failure {
        Failure::Blocked(cause) => own_response(StatusCode::FORBIDDEN, &cause.explain(&destination.to_string())),
        Failure::Unreachable(error) => own_response(
            StatusCode::BAD_GATEWAY,
            &format!("The sandbox's proxy could not reach {destination}: {error}."),
        ),
    })
}

fn destination_of(url: &Uri, purpose: Purpose) -> Option<Destination> {
    // A port that is no number below 65536 reads as none at all, which must not make it the default.
    let has_port = url.authority()?.as_str().rsplit(['@', ']']).next()?.trim_end_matches(':').contains(':');
    let port = match purpose {
        Purpose::Tunnel => url.port_u16()?,
        Purpose::Request if url.scheme_str() != Some("http") => return None,
        Purpose::Request if has_port => url.port_u16()?,
        Purpose::Request => 80,
    };
    Some(Destination { host: Host::parse(url.host()?)?, port })
}

/// Where a request line with this `target` asks to go.
#[cfg(fuzzing)]
pub(crate) fn requested_destination(target: &str, is_connect: bool) -> Option<Destination> {
    destination_of(&target.parse().ok()?, if is_connect { Purpose::Tunnel } else { Purpose::Request })
}

fn own_response(status: StatusCode, text: &str) -> Response<Body> {
    let mut response = Response::new(Either::Right(format!("{text}\n")));
    *response.status_mut() = status;
    response
}

async fn pass_on(
    mut request: Request<Incoming>,
    connection: Connection,
    is_loopback: bool,
) -> io::Result<Response<Body>> {
    // The URL and the header `Host` are both written from what was judged, so that neither can name another site.
    let url = request.uri();
    let host = url.host().unwrap_or_default();
    let authority = url.port_u16().map_or(host.into(), |port| format!("{host}:{port}"));
    let path = url.path_and_query().map_or("/", |path| path.as_str());
    let target = if connection.proxy_headers.is_some() { format!("http://{authority}{path}") } else { path.into() };
    *request.uri_mut() = target.parse().map_err(io::Error::other)?;
    remove_hop_headers(request.headers_mut());
    // A loopback port is open as a whole, and whoever tests a server there may want to name a site.
    if !is_loopback || !request.headers().contains_key(HOST) {
        request.headers_mut().insert(HOST, HeaderValue::try_from(authority).map_err(io::Error::other)?);
    }
    request.headers_mut().extend(connection.proxy_headers.unwrap_or_default());

    let mut response = send(connection.stream, request.map(Either::Left)).await?;
    remove_hop_headers(response.headers_mut());
    Ok(response.map(Either::Left))
}

/// A wish to switch protocols, as to WebSocket, is the only one that is passed on.
fn remove_hop_headers(headers: &mut HeaderMap) {
    let protocol = headers.remove(UPGRADE);
    let named = headers.get(CONNECTION).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
    for name in named.split(',').map(str::trim).chain(HOP_HEADERS) {
        headers.remove(name);
    }
    if let Some(protocol) = protocol {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, protocol);
    }
}

/// Asks the HTTP proxy at the other end of `stream` for a tunnel.
pub(super) async fn open_tunnel(stream: Stream, destination: &Destination, headers: HeaderMap) -> io::Result<Stream> {
    let authority = destination.to_string();
    let request = Request::connect(&authority).header(HOST, &authority).body(Either::Right(String::new()));
    let mut request = request.map_err(io::Error::other)?;
    request.headers_mut().extend(headers);
    let response = send(stream, request).await?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("it answered {}", response.status())));
    }
    upgraded(hyper::upgrade::on(response)).await
}

/// Sends one request. The connection ends with the response's body, or when that is dropped.
async fn send(stream: Stream, request: Request<Body>) -> io::Result<Response<Incoming>> {
    let mut builder = hyper::client::conn::http1::Builder::new();
    builder.preserve_header_case(true);
    let (mut sender, connection) = builder.handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    runtime::handle().spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(io::Error::other)
}

async fn upgraded(upgrade: OnUpgrade) -> io::Result<Stream> {
    Ok(Box::new(TokioIo::new(upgrade.await.map_err(io::Error::other)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_url_with_no_port_gets_the_default() {
        let cases = [
            ("a.test", Some(80)),
            ("a.test:", Some(80)),
            ("me:secret@[::1]", Some(80)),
            ("[::1]:8080", Some(8080)),
            ("a.test:65536", None),
            ("a.test:https", None),
        ];
        for (authority, port) in cases {
            let url = format!("http://{authority}/a:b").parse().unwrap();
            assert_eq!(destination_of(&url, Purpose::Request).map(|found| found.port), port, "{authority}");
        }
    }
}
