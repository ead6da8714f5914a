//! Stands in for Linux's kept sandbox on macOS and Windows, where each command is confined by itself or not at all.

use std::io;
use std::net::{IpAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;

use super::sandbox::{Engine, Policy, Restrictions};

pub(crate) enum KeptSandbox {}

impl KeptSandbox {
    pub(crate) fn is_current(&self, _policy: &Policy, _has_jobs: bool) -> bool {
        match *self {}
    }

    pub(crate) fn restrictions(self: &Arc<Self>, _folder: &Path) -> Restrictions {
        match **self {}
    }

    pub(crate) fn tcp_socket(&self, _address: IpAddr) -> io::Result<TcpStream> {
        match *self {}
    }
}

impl Engine {
    pub(crate) fn keeps_sandboxes(&self) -> bool {
        false
    }

    pub(crate) fn keep(&self, _policy: &Policy) -> io::Result<KeptSandbox> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
