//! What holds a command's process tree together. macOS has no keeper, so no command starts.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use crate::os::process::{Command, Event, Reaper, Signal};

/// Why commands cannot run on this platform, or `None` if they can.
pub(crate) const UNSUPPORTED: Option<&str> = Some("commands run only on Linux, on x86-64 or ARM64");

/// No value of this type can exist.
pub(in crate::os) struct Keeper(std::convert::Infallible);

impl Keeper {
    pub(in crate::os) fn start(_command: &Command<'_>, _streams: [BorrowedFd<'_>; 3]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(in crate::os) fn next_event(&mut self) -> Option<Event> {
        match self.0 {}
    }

    pub(in crate::os) fn signal(&mut self, _signal: Signal) {
        match self.0 {}
    }

    pub(in crate::os) fn detach(&mut self) -> Option<Reaper> {
        match self.0 {}
    }
}

impl AsFd for Keeper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self.0 {}
    }
}
