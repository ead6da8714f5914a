//! One running command: its keeper, and our ends of its output.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::{Errno, ioctl_fionbio};

use super::keeper::{Keeper, memory_file};
use super::{Setup, terminal};
use crate::policy::Variables;

/// How much one read takes. A pipe that fills up is enlarged to this, so a flood needs fewer wake-ups.
const CHUNK: usize = 256 * 1024;
const USUAL_PIPE: usize = 64 * 1024;

pub(super) struct Command {
    pub(super) step: usize,
    pub(super) keeper: Keeper,
    /// Standard output (or the terminal) and standard error, until each ends.
    pub(super) outputs: [Option<OwnedFd>; 2],
    enlarged: [bool; 2],
    /// Open until the tree is gone: closing it would hang up on a program that has only closed its own end.
    pub(super) terminal: Option<OwnedFd>,
}

impl Command {
    pub(super) fn start(
        step: usize,
        command: &[OsString],
        own: &Variables,
        setup: &Setup,
        quiet: bool,
    ) -> io::Result<Self> {
        let (keeper, outputs) = if setup.interactive {
            let (ours, theirs) = terminal::open()?;
            (Keeper::start(command, own, setup, [theirs.as_fd(); 3])?, [Some(ours), None])
        } else {
            let null = File::options().read(true).write(true).open("/dev/null")?;
            // A file rather than a pipe: it needs no feeding, and ends even if the host forks meanwhile.
            let input = setup.input.as_ref().map(|input| memory_file(input.as_bytes(), false)).transpose()?;
            let (out, errors) = ((!quiet).then(io::pipe).transpose()?, io::pipe()?);
            let streams =
                [input.as_ref().map(AsFd::as_fd), out.as_ref().map(|out| out.1.as_fd()), Some(errors.1.as_fd())];
            let keeper = Keeper::start(command, own, setup, streams.map(|stream| stream.unwrap_or(null.as_fd())))?;
            (keeper, [out.map(|out| out.0.into()), Some(errors.0.into())])
        };
        outputs.iter().flatten().try_for_each(|output| ioctl_fionbio(output, true))?;
        let terminal = outputs[0].as_ref().filter(|_| setup.interactive).map(OwnedFd::try_clone).transpose()?;
        Ok(Self { step, keeper, outputs, terminal, enlarged: [setup.interactive; 2] })
    }

    /// Fills `buffer` with what is ready on one output. Returns whether there was any.
    pub(super) fn read(&mut self, stream: usize, buffer: &mut Vec<u8>) -> bool {
        let Some(output) = &self.outputs[stream] else { return false };
        buffer.clear();
        buffer.reserve(if self.enlarged[stream] { CHUNK } else { USUAL_PIPE });
        match rustix::io::read(output, rustix::buffer::spare_capacity(buffer)) {
            Err(Errno::AGAIN | Errno::INTR) => {}
            // A terminal ends with an error.
            Ok(0) | Err(_) => self.outputs[stream] = None,
            Ok(length) if length >= USUAL_PIPE / 2 && !std::mem::replace(&mut self.enlarged[stream], true) => {
                #[cfg(target_os = "linux")]
                let _ = rustix::pipe::fcntl_setpipe_size(output, CHUNK);
            }
            Ok(_) => {}
        }
        !buffer.is_empty()
    }
}
