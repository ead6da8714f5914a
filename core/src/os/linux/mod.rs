//! What only Linux offers. `macos/` has the same names.

mod cgroup;
mod command_file;
pub(super) mod fs;
mod keeper;
mod memfd;
#[path = "../../../keeper/protocol.rs"]
#[allow(dead_code, reason = "each side uses a part")]
mod protocol;
pub(super) mod sandbox;
pub(super) mod watcher;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};

pub(super) use memfd::memory_file;
use once_cell::race::OnceBool;
use rustix::event::{EventfdFlags, eventfd};
use rustix::pty::OpenptFlags;

use super::Opener;
use super::ok_unless_shortage;
use super::process::{Command, Launcher};
use super::unix::keeper::Keeper;
use super::unix::posix::ProcessGroup;

pub(super) const LAUNCHERS: &[Launcher] =
    if keeper::PROGRAM.is_empty() { &[Launcher::Posix] } else { &[Launcher::Linux, Launcher::Posix] };

pub(crate) const OPENER: Opener =
    Opener { program: "xdg-open", options: &[], may_run: |_| false, runs_executables: false };

/// The libc crate does not name this flag on every platform.
pub(super) const POSIX_SPAWN_SETSID: i32 = 0x80;

/// Linux has no flag that closes the descriptors that a child is not given. See [`inheritable_descriptors`].
pub(super) const POSIX_SPAWN_CLOSE_OTHERS: i32 = 0;

pub(super) const CAN_POLL_DEVICES: bool = true;

/// A little less than the longest line that a terminal holds.
pub(super) const MAX_TERMINAL_LINE_BYTES: usize = 4000;

/// How our end of a pseudo-terminal is opened.
pub(super) const TERMINAL_FLAGS: OpenptFlags = OpenptFlags::RDWR.union(OpenptFlags::NOCTTY).union(OpenptFlags::CLOEXEC);

/// How `poll` says that a writer is done. Node gives a child a socket, and closing one direction of that is no `HUP`.
#[cfg(feature = "mcp")]
pub(super) const HANG_UP: rustix::event::PollFlags =
    rustix::event::PollFlags::HUP.union(rustix::event::PollFlags::RDHUP);

/// Picks the keeper, unless it cannot run here: under an emulator such as qemu, with no `/proc`, or where programs may
/// not be run from memory.
pub(super) fn best_launcher() -> Launcher {
    static KEEPER_RUNS: OnceBool = OnceBool::new();
    // A shortage is not remembered, and is no reason to settle for less.
    let keeper_runs = !keeper::PROGRAM.is_empty() && KEEPER_RUNS.get_or_try_init(keeper::runs_here).unwrap_or(true);
    if keeper_runs { Launcher::Linux } else { Launcher::Posix }
}

/// Starts `command` with `streams` as its standard input, output and error.
pub(super) fn launch(command: &Command<'_>, streams: [BorrowedFd<'_>; 3]) -> io::Result<Box<dyn Keeper>> {
    if command.launcher == Launcher::Posix {
        return Ok(Box::new(ProcessGroup::start(command, streams)?));
    }
    Ok(Box::new(keeper::KeeperProcess::start(command, streams)?))
}

/// The descriptors that the host has left open across exec.
pub(super) fn inheritable_descriptors() -> io::Result<Vec<RawFd>> {
    let listing = ok_unless_shortage(std::fs::read_dir("/proc/self/fd"))?;
    let open = listing.into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    // SAFETY: the call takes no pointer, and fails for a number that has been closed since.
    Ok(open.filter(|descriptor| unsafe { libc::fcntl(*descriptor, libc::F_GETFD) } == 0).collect())
}

/// Does nothing. Linux sends SIGPIPE to the thread that wrote, and ours block it.
pub(super) fn silence_broken_pipe(_writer: BorrowedFd<'_>) {}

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
