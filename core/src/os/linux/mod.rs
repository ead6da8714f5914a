//! What only Linux offers. `macos/` has the same names.

pub(super) mod fs;
pub(super) mod keeper;
mod memfd;
pub(super) mod sandbox;

use std::io;
use std::os::fd::OwnedFd;

pub(super) use memfd::memory_file;
use rustix::event::{EventfdFlags, eventfd};
use rustix::pty::OpenptFlags;

/// The program that opens a file or a URL in the user's own application.
pub(crate) const OPENER: &str = "xdg-open";

/// The libc crate does not name this flag on every platform.
pub(super) const POSIX_SPAWN_SETSID: i32 = 0x80;

/// How our end of a pseudo-terminal is opened.
pub(super) const TERMINAL_FLAGS: OpenptFlags = OpenptFlags::RDWR.union(OpenptFlags::NOCTTY).union(OpenptFlags::CLOEXEC);

/// How `poll` says that a writer is done. Node gives a child a socket, and closing one direction of that is no `HUP`.
#[cfg(feature = "mcp")]
pub(super) const HANG_UP: rustix::event::PollFlags =
    rustix::event::PollFlags::HUP.union(rustix::event::PollFlags::RDHUP);

/// Opens a counter that is readable once it has been written to. It does the work of a pipe with one descriptor.
pub(super) fn event_counter() -> io::Result<Option<OwnedFd>> {
    Ok(Some(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
}

/// Lets a pipe hold `bytes`, if the user's limits allow that.
pub(super) fn enlarge_pipe(pipe: &OwnedFd, bytes: usize) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

/// Gives freed memory back to the system. glibc otherwise keeps what each thread has freed.
#[cfg(feature = "cli")]
pub(crate) fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and locks what it works on.
    unsafe {
        libc::malloc_trim(0)
    };
}
