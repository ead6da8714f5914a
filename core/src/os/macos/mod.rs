//! What differs on macOS. `linux/` has the same names. Commands and their sandbox are not supported.

pub(super) mod fs;
pub(super) mod keeper;
pub(super) mod sandbox;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use rustix::pty::OpenptFlags;

/// The program that opens a file or a URL in the user's own application.
pub(crate) const OPENER: &str = "open";

/// The libc crate does not name this flag on every platform.
pub(super) const POSIX_SPAWN_SETSID: i32 = 0x400;

/// How our end of a pseudo-terminal is opened. macOS has no flag here that closes it at `exec`.
pub(super) const TERMINAL_FLAGS: OpenptFlags = OpenptFlags::RDWR.union(OpenptFlags::NOCTTY);

/// How `poll` says that a writer is done.
#[cfg(feature = "mcp")]
pub(super) const HANG_UP: rustix::event::PollFlags = rustix::event::PollFlags::HUP;

/// Returns `None`, since macOS has no `eventfd`.
pub(super) fn event_counter() -> io::Result<Option<OwnedFd>> {
    Ok(None)
}

/// Does nothing, since a pipe's size cannot be set.
pub(super) fn enlarge_pipe(_pipe: &OwnedFd, _bytes: usize) {}

/// Fails, since macOS has no `memfd_create`.
pub(super) fn memory_file(_content: &[u8]) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Does nothing, since only glibc needs to be asked.
#[cfg(feature = "cli")]
pub(crate) fn release_free_memory() {}
