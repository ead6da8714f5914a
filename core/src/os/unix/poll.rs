//! Waits for descriptors to become ready.

use std::io;
use std::time::Instant;

use rustix::event::{PollFd, Timespec, poll};
use rustix::io::Errno;

/// Blocks until one of `watched` is ready, or until `deadline`. After an interruption none is marked as ready.
pub(super) fn poll_until(watched: &mut [PollFd<'_>], deadline: Option<Instant>) -> io::Result<()> {
    let remaining = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let timeout = remaining.and_then(|remaining| Timespec::try_from(remaining).ok());
    match poll(watched, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Whether the last poll found something to read, room to write, an end or an error.
pub(super) fn is_ready(watched: &PollFd<'_>) -> bool {
    !watched.revents().is_empty()
}

/// Whether the writer has closed its end of a pipe or socket, even if not all that it wrote has been read.
#[cfg(feature = "mcp")]
pub(crate) fn has_hung_up(reader: &impl std::os::fd::AsFd) -> bool {
    use crate::os::platform::HANG_UP;
    let mut watched = [PollFd::new(reader, HANG_UP)];
    poll(&mut watched, Some(&Timespec::default())).is_ok() && watched[0].revents().intersects(HANG_UP)
}
