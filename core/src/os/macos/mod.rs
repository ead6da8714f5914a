//! What differs on macOS.

use std::io;
use std::os::fd::OwnedFd;

/// macOS has no `eventfd`.
pub(super) fn event_counter() -> io::Result<Option<OwnedFd>> {
    Ok(None)
}
