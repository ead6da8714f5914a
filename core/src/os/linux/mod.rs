//! What only Linux offers.

pub(super) mod fs;

use std::io;
use std::os::fd::OwnedFd;

use rustix::event::{EventfdFlags, eventfd};

/// Opens a counter that is readable once it has been written to. It does the work of a pipe with one descriptor.
pub(super) fn event_counter() -> io::Result<Option<OwnedFd>> {
    Ok(Some(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
}

/// The program that opens a file or a URL in the user's own application.
#[allow(dead_code)]
pub(crate) const OPENER: &str = "xdg-open";
