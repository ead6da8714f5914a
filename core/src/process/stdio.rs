//! Takes over the process's standard input and output for a protocol.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::stdio::{dup2_stdin, dup2_stdout, stderr, stdin, stdout};

use crate::os::{PerProcess, Wakeup};

static TAKEN: PerProcess<AtomicBool> = PerProcess::new();

/// While this lives, descriptor 0 is empty and descriptor 1 leads to stderr, so nothing that a tool
/// reads or prints can disturb the protocol.
pub(crate) struct Stdio {
    input: OwnedFd,
    output: OwnedFd,
    stop: Wakeup,
}

impl Stdio {
    pub(crate) fn take() -> io::Result<Self> {
        let stdio = (fcntl_dupfd_cloexec(stdin(), 3)?, fcntl_dupfd_cloexec(stdout(), 3)?, Wakeup::new()?);
        if TAKEN.get().swap(true, Ordering::AcqRel) {
            return Err(io::Error::other("another server is using them"));
        }
        let stdio = Self { input: stdio.0, output: stdio.1, stop: stdio.2 };
        let null = File::options().read(true).write(true).open("/dev/null")?;
        dup2_stdin(&null)?;
        dup2_stdout(stderr()).or_else(|_| dup2_stdout(&null))?;
        Ok(stdio)
    }

    /// Ends once this `Stdio` is dropped, so that it takes no input that is the host's again.
    pub(crate) fn input(&self) -> io::Result<Input> {
        Ok(Input { file: self.input.try_clone()?.into(), stop: self.stop.clone() })
    }

    pub(crate) fn output(&self) -> io::Result<impl Write + Send + use<>> {
        Ok(Output(self.output.try_clone()?.into()))
    }
}

impl Drop for Stdio {
    fn drop(&mut self) {
        self.stop.wake(0);
        let _ = (dup2_stdin(&self.input), dup2_stdout(&self.output));
        TAKEN.get().store(false, Ordering::Release);
    }
}

pub(crate) struct Input {
    file: File,
    stop: Wakeup,
}

impl Input {
    /// Whether the other side has closed its end, although not all that it wrote has been read.
    pub(crate) fn has_hung_up(&self) -> bool {
        // Node gives a child a socket, and closing only one direction of that is no `HUP`.
        #[cfg(target_os = "linux")]
        let closed = PollFlags::HUP | PollFlags::RDHUP;
        #[cfg(not(target_os = "linux"))]
        let closed = PollFlags::HUP;
        let mut watched = [PollFd::new(&self.file, closed)];
        let at_once = rustix::event::Timespec::default();
        poll(&mut watched, Some(&at_once)).is_ok() && watched[0].revents().intersects(closed)
    }
}

impl Read for Input {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            if wait(self.file.as_fd(), PollFlags::IN, Some(&self.stop))? {
                return Ok(0);
            }
            match self.file.read(into) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
    }
}

/// Blocks even if the host, as Node does, made the descriptor non-blocking.
struct Output(File);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => wait(self.0.as_fd(), PollFlags::OUT, None)?,
                result => return result,
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether it was `stop` that ended the wait.
fn wait(handle: BorrowedFd<'_>, ready: PollFlags, stop: Option<&Wakeup>) -> io::Result<bool> {
    let mut watched = vec![PollFd::new(&handle, ready)];
    watched.extend(stop.map(|stop| PollFd::new(stop, PollFlags::IN)));
    match poll(&mut watched, None) {
        Ok(_) | Err(Errno::INTR) => Ok(watched.get(1).is_some_and(|stop| !stop.revents().is_empty())),
        Err(error) => Err(error.into()),
    }
}
