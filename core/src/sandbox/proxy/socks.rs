//! Serves a SOCKS5 client. Only TCP connections are offered.

use std::net::Ipv4Addr;
use std::sync::Arc;

use fast_socks5::server::Socks5ServerProtocol;
use fast_socks5::util::target_addr::TargetAddr;
use fast_socks5::{ReplyError, Socks5Command};

use super::gate::{Failure, Gate};
use super::upstream::Purpose;
use super::{Slot, Stream, relay};
use crate::settings::{Destination, Host};

/// The first byte that a client sends.
pub(super) const VERSION: u8 = 5;

pub(super) async fn serve(gate: &Arc<Gate>, client: Stream, slot: Slot) {
    let Ok(greeted) = Socks5ServerProtocol::accept_no_auth(client).await else { return };
    let Ok((request, command, target)) = greeted.read_command().await else { return };
    match connect(gate, command, target).await {
        Ok(server) => {
            if let Ok(client) = request.reply_success((Ipv4Addr::UNSPECIFIED, 0).into()).await {
                relay(client, server, slot).await;
            }
        }
        Err(refusal) => _ = request.reply_error(&refusal).await,
    }
}

async fn connect(gate: &Arc<Gate>, command: Socks5Command, target: TargetAddr) -> Result<Stream, ReplyError> {
    if command != Socks5Command::TCPConnect {
        return Err(ReplyError::CommandNotSupported);
    }
    let destination = match target {
        TargetAddr::Ip(address) => address.into(),
        TargetAddr::Domain(name, port) => {
            Destination { host: Host::parse(&name).ok_or(ReplyError::AddressTypeNotSupported)?, port }
        }
    };
    match gate.connect(&destination, Purpose::Tunnel).await {
        Ok(connection) => Ok(connection.stream),
        Err(Failure::Blocked(_)) => Err(ReplyError::ConnectionNotAllowed),
        Err(Failure::Unreachable(_)) => Err(ReplyError::HostUnreachable),
    }
}
