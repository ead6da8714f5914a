//! Starts a command, and reports what happens to it.
//!
//! A [`ProcessTree`] is a command with every process that it starts. None of them outlives the tree's owner, or the
//! host. One thread serves any number of trees: it blocks in [`wait`], and then takes each tree's [`Event`]s with
//! [`ProcessTree::next_event`]. Output is read only as its event is taken, so a slow owner slows the command down, and
//! nothing piles up in memory.
//!
//! This file has the types that every platform shares.

use std::ffi::OsString;
use std::fs::File;
use std::io;

pub(crate) use super::family::process::{ProcessTree, Reaper, Terminal, decode_output, probe, wait};
#[cfg(feature = "mcp")]
pub(crate) use super::family::process::{has_hung_up, input_pipe};
use super::fs::WorkingFolder;
use super::sandbox::Restrictions;

/// How a command's processes are held together, so that they can be ended together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "each platform has only some of them")]
pub(crate) enum Launcher {
    /// A keeper program that adopts every orphan, so that no process can leave the tree.
    Linux,
    /// A process group and a watcher.
    Posix,
    /// A Job Object.
    Windows,
}

impl Launcher {
    /// The launchers that this platform has, the best first.
    pub(crate) const AVAILABLE: &[Self] = super::platform::LAUNCHERS;

    /// The best launcher that works on this machine.
    pub(crate) fn best() -> Self {
        super::platform::best_launcher()
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Linux => "linux",
            Self::Posix => "posix",
            Self::Windows => "windows",
        }
    }
}

/// What to start, and how.
pub(crate) struct Command<'a> {
    pub(crate) launcher: Launcher,
    /// The program's path, followed by its arguments from its name on.
    pub(crate) words: &'a [OsString],
    /// The whole environment.
    pub(crate) variables: Vec<(&'a OsString, &'a OsString)>,
    pub(crate) folder: Option<&'a WorkingFolder>,
    pub(crate) streams: Streams<'a>,
    /// `None` starts it with no sandbox.
    pub(crate) restrictions: Option<&'a Restrictions>,
    /// Only the Linux launcher enforces one.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(crate) quota: Quota,
    /// The Linux launcher keeps this file locked until the last process is gone, even if the host dies before then.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(crate) lock: Option<&'a File>,
}

/// Limits on a whole process tree. A field that is 0 sets no limit.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Quota {
    /// Processes and threads together.
    pub(crate) tasks: u64,
    pub(crate) memory_bytes: u64,
}

/// One of the limits in a [`Quota`].
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux enforces them"))]
pub(crate) enum Limit {
    Tasks,
    Memory,
}

/// Where a command's standard streams lead.
#[derive(Clone, Copy)]
pub(crate) enum Streams<'a> {
    /// The command reads `input`, or nothing, and its output comes as events.
    Captured { input: Option<&'a str>, discard_stdout: bool },
    /// All three are a new [`Terminal`], whose output comes as [`Event::Stdout`].
    Terminal,
    /// Standard input and output are the caller's pipes. Only standard error comes as events.
    #[cfg(feature = "mcp")]
    Piped { stdin: &'a io::PipeReader, stdout: &'a io::PipeWriter },
}

/// Something that has happened to a process tree. What the command wrote before it exited comes before the exit.
#[allow(dead_code, reason = "not every launcher reports each of them")]
pub(crate) enum Event {
    /// The buffer holds more of its standard output.
    Stdout,
    /// The buffer holds more of its standard error.
    Stderr,
    /// Its terminal may have room for input. This comes after every [`wait`], so a write may still take nothing.
    Writable,
    /// The program could not be started.
    StartFailed(io::Error),
    /// The tree is being killed, because it has reached a limit of its quota.
    LimitHit(Limit),
    /// The command's own process has ended. `was_last` says that no other process of the tree is left.
    Exited { code: i32, was_last: bool },
    /// The tree's keeper has exited, so no further event will come.
    Gone { had_started: bool },
}

/// A request to end a process tree. It has its POSIX number on every platform, since `ps` takes those from the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signal(pub(crate) u8);

impl Signal {
    /// Ends a process at once.
    pub(crate) const KILL: Self = Self(9);
    /// Asks a process to end.
    pub(crate) const TERMINATE: Self = Self(15);

    /// The exit code that a shell reports for a process that this signal ended.
    pub(crate) fn exit_code(self) -> i32 {
        128 + i32::from(self.0)
    }
}
