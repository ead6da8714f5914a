//! What differs on macOS.

pub(super) mod fs;

use std::io;
use std::os::fd::OwnedFd;

/// macOS has no `eventfd`.
pub(super) fn event_counter() -> io::Result<Option<OwnedFd>> {
    Ok(None)
}

/// The program that opens a file or a URL in the user's own application.
#[allow(dead_code)]
pub(crate) const OPENER: &str = "open";
