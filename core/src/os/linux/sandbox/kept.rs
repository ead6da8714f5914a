//! A sandbox that stays between commands: a keeper whose child is a server (`core/keeper/server.rs`).
//!
//! Restrictions cannot be changed once they are in force, so a sandbox also knows whether it still enforces its policy.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek};
use std::mem::MaybeUninit;
use std::net::{IpAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, AddressFamily, RecvAncillaryMessage, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::stamps::Stamps;
use super::{Restrictions, broker};
use crate::os::linux::keeper::KeeperProcess;
use crate::os::linux::{memory_file, protocol};
use crate::os::sandbox::Policy;
use crate::os::unix::open_null;

/// How long to wait for the server, which answers at once unless the machine is overloaded.
const TIMEOUT: Duration = Duration::from_secs(20);

/// Dropping it ends the sandbox and waits for that.
pub(crate) struct KeptSandbox {
    requests: OwnedFd,
    /// The sandbox's table of mounts, if it has its own.
    mounts: Option<OwnedFd>,
    policy: Policy,
    stamps: Stamps,
    /// The server's filter asks about connections, and the kernel allows only one filter that asks.
    pub(in crate::os::linux) has_broker: bool,
    _keeper: KeeperProcess,
}

impl KeptSandbox {
    /// Starts a server under `restrictions`, which were compiled from `policy` after `stamps` were taken.
    pub(super) fn start(restrictions: &Restrictions, policy: &Policy, stamps: Stamps) -> io::Result<Self> {
        let (requests, their_requests) = packet_pair()?;
        let null = open_null()?;
        let errors = memory_file(b"")?;
        let streams = [null.as_fd(), null.as_fd(), errors.as_fd()];
        let keeper = KeeperProcess::start_server(restrictions, streams, their_requests.as_fd())?;
        drop(their_requests);

        let mut descriptors = receive(&requests)?.into_iter();
        let Some(mounts) = descriptors.next() else {
            drop(keeper);
            return Err(start_failure(errors));
        };
        let sandbox = Self {
            requests,
            mounts: if restrictions.wrapper.is_empty() { None } else { Some(mounts) },
            policy: policy.clone(),
            stamps,
            has_broker: restrictions.filter_asks,
            _keeper: keeper,
        };
        if let Some(listener) = descriptors.next() {
            broker::start(listener, policy)?;
        }
        Ok(sandbox)
    }

    /// Whether it lives, and enforces `policy` on the file system as it is now. After a no, it must not be asked again.
    ///
    /// Landlock cannot read a file that has appeared beside a hidden one. If the sandbox `has_jobs`, other programs'
    /// temporary files are not worth parting from those.
    pub(crate) fn is_current(&self, policy: &Policy, has_jobs: bool) -> bool {
        let mut watched = vec![PollFd::new(&self.requests, PollFlags::IN)];
        // A mount that hides a file goes when the file is deleted, and one that the host adds would be writable.
        watched.extend(self.mounts.iter().map(|mounts| PollFd::new(mounts, PollFlags::PRI)));
        let is_undisturbed = retry_on_intr(|| poll(&mut watched, Some(&Timespec::default()))) == Ok(0);
        let has_same_files = if has_jobs { self.stamps.are_nearly_current() } else { self.stamps.are_current() };
        is_undisturbed && has_same_files && self.policy == *policy
    }

    /// The restrictions for a command that starts in this sandbox, in `folder`.
    pub(crate) fn restrictions(self: &Arc<Self>, folder: &Path) -> Restrictions {
        Restrictions { kept: Some((self.clone(), folder.into())), ..Restrictions::default() }
    }

    /// Opens a TCP socket on the sandbox's own network, for addresses like `address`. It is not yet connected or bound.
    pub(crate) fn tcp_socket(&self, address: IpAddr) -> io::Result<TcpStream> {
        let (reply, their_reply) = packet_pair()?;
        let kind = if address.is_ipv4() { protocol::SOCKET_V4 } else { protocol::SOCKET_V6 };
        self.send(kind, &[their_reply.as_fd()])?;
        drop(their_reply);
        let socket = receive(&reply)?.pop().ok_or_else(|| io::Error::other("the sandbox gave no socket"))?;
        Ok(socket.into())
    }

    pub(in crate::os::linux) fn send(&self, kind: u8, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(protocol::MAX_DESCRIPTORS))];
        let mut rights = net::SendAncillaryBuffer::new(&mut space);
        rights.push(net::SendAncillaryMessage::ScmRights(descriptors));
        let kind = [kind];
        match retry_on_intr(|| net::sendmsg(&self.requests, &[IoSlice::new(&kind)], &mut rights, SendFlags::NOSIGNAL)) {
            Ok(_) => Ok(()),
            Err(rustix::io::Errno::PIPE) => Err(io::Error::other("its sandbox has been killed")),
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for KeptSandbox {
    fn drop(&mut self) {
        // Closing would not do, since a child that the host has forked has a copy of the socket.
        let _ = net::shutdown(&self.requests, net::Shutdown::Both);
    }
}

/// Opens a pair of packet sockets, and returns our end and the server's.
fn packet_pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    for direction in [Timeout::Recv, Timeout::Send] {
        set_socket_timeout(&ours, direction, Some(TIMEOUT))?;
    }
    Ok((ours, theirs))
}

/// Waits for a packet, and returns its descriptors. There are none if the server has closed its end.
fn receive(socket: &OwnedFd) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut rights = net::RecvAncillaryBuffer::new(&mut space);
    let mut kind = [0];
    let mut data = [IoSliceMut::new(&mut kind)];
    let received = retry_on_intr(|| net::recvmsg(socket, &mut data, &mut rights, RecvFlags::CMSG_CLOEXEC))?;
    if received.flags.contains(net::ReturnFlags::CTRUNC) {
        return Err(rustix::io::Errno::MFILE.into());
    }
    match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => Ok(descriptors.collect()),
        _ => Ok(Vec::new()),
    }
}

/// The error for a server that never became ready, with what bubblewrap wrote to `errors`.
fn start_failure(mut errors: File) -> io::Error {
    let mut text = String::new();
    let _ = errors.rewind().and_then(|()| errors.take(1000).read_to_string(&mut text));
    io::Error::other(if text.trim().is_empty() { "its first process ended at once" } else { text.trim() })
}
