//! The library's side of a keeper: starts one, hears its reports, and asks it to end its tree.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::OnceLock;

use rustix::process::{Pid, Signal};

use super::spawn::{Setup, assignment, reap, spawn};
use crate::os::PerProcess;
use crate::policy::Variables;
use crate::sandbox::Confinement;

#[path = "../../keeper/protocol.rs"]
#[allow(dead_code, reason = "each side uses a part")]
mod protocol;

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/keeper"));

/// Whether this platform has a keeper.
pub(super) const IS_AVAILABLE: bool = !PROGRAM.is_empty();
pub(super) const UNAVAILABLE: &str = "commands run only on Linux, on x86-64 or ARM64";

pub(super) struct Keeper {
    /// `None` once someone else is to reap it.
    id: Option<Pid>,
    control: UnixStream,
    /// It then has a PID namespace of its own, and the ids that it reports mean nothing here.
    is_wrapped: bool,
    has_started: bool,
    /// The command's process group, while its shell lives.
    group: Option<Pid>,
}

pub(super) enum KeeperEvent {
    /// The program could not be started.
    Failed(io::Error),
    Exited {
        code: i32,
        alone: bool,
    },
    OutOfMemory,
    /// The keeper has exited.
    Gone {
        had_started: bool,
    },
}

impl Keeper {
    /// `command` is a program's path, followed by its arguments from its name on. It gets `own_variables`
    /// beside those of `setup`.
    pub(super) fn start(
        command: &[OsString],
        own_variables: &Variables,
        setup: &Setup,
        streams: [BorrowedFd<'_>; 3],
    ) -> io::Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        control.set_nonblocking(true)?;
        let (host, confinement) = (platform::watch_host()?, &setup.confinement);
        let is_wrapped = !confinement.wrapper.is_empty();
        // Inside a mount namespace, a folder that was opened outside it would be a way out.
        let folder = setup.folder.as_ref().filter(|_| !is_wrapped);
        let optional = [
            (host.as_ref(), protocol::HOST, protocol::HAS_HOST),
            (folder, protocol::FOLDER, protocol::HAS_FOLDER),
            (confinement.ruleset.as_deref(), protocol::RULESET, protocol::HAS_RULESET),
        ];
        let flags = [(setup.interactive, protocol::TERMINAL), (confinement.backend.is_some(), protocol::CONFINED)];
        let flags = optional.iter().map(|(handle, _, flag)| (handle.is_some(), *flag)).chain(flags);
        (&control).write_all(&orders(flags.filter(|(on, _)| *on).map(|(_, flag)| flag).sum(), confinement))?;

        // A copy, since `posix_spawn` refuses a number above a limit that the host has lowered since.
        let program = program()?.try_clone()?;
        let mut descriptors: Vec<_> = streams.into_iter().zip(0..).collect();
        descriptors.extend([(theirs.as_fd(), protocol::CONTROL), (program.as_fd(), protocol::FIRST_UNUSED)]);
        // Every number is filled, so that none of the host's descriptors is left among ours.
        descriptors.extend(optional.map(|(handle, number, _)| (handle.unwrap_or(&program).as_fd(), number)));
        let keeper = OsString::from(format!("/proc/self/fd/{}", protocol::FIRST_UNUSED));
        let words = confinement.wrapper.iter().chain([&keeper]).chain(command).map(OsString::as_os_str);
        let path = Path::new(confinement.wrapper.first().unwrap_or(&keeper));
        let variables = setup.variables.iter().chain(own_variables.iter());
        let variables = variables.map(|(name, value)| assignment(&[protocol::VARIABLE_MARK], name, value));
        let id = spawn(path, words, variables, &descriptors)?;
        Ok(Self { id: Some(id), control, is_wrapped, has_started: false, group: None })
    }

    /// `None` when there is nothing to read for now.
    pub(super) fn news(&mut self) -> Option<KeeperEvent> {
        loop {
            let mut report = [0; 8];
            match self.control.read(&mut report) {
                Ok(8) => {}
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                    return None;
                }
                _ => return Some(KeeperEvent::Gone { had_started: self.has_started }),
            }
            let [kind, value] =
                [0, 4].map(|at| i32::from_ne_bytes([report[at], report[at + 1], report[at + 2], report[at + 3]]));
            match kind {
                protocol::STARTED => {
                    (self.has_started, self.group) = (true, Pid::from_raw(value).filter(|_| !self.is_wrapped))
                }
                protocol::OUT_OF_MEMORY => return Some(KeeperEvent::OutOfMemory),
                protocol::FAILED => return Some(KeeperEvent::Failed(io::Error::from_raw_os_error(value))),
                _ => {
                    self.group = None;
                    return Some(KeeperEvent::Exited { code: value, alone: kind == protocol::EXITED_ALONE });
                }
            }
        }
    }

    /// Sends `signal` to the whole tree, and KILL to whatever is left after the grace period.
    pub(super) fn end_tree(&mut self, signal: u8) {
        let _ = self.control.write(&[signal]);
        // The command may have stopped its keeper.
        let _ = self.id.map(|id| rustix::process::kill_process(id, Signal::CONT));
    }

    /// For a keeper that has said its last. Whoever gets its id must reap it.
    pub(super) fn release(&mut self) -> Option<Pid> {
        self.id.take()
    }
}

impl AsFd for Keeper {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // The keeper takes this as the host's death, should it still run.
        let _ = self.control.shutdown(std::net::Shutdown::Both);
        // If it was killed from outside, its command's group is all that can still be reached.
        if let Some(group) = self.group {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
        self.id.into_iter().for_each(reap);
    }
}

/// Written once for each process, and sealed so that no command can change what later ones run under.
fn program() -> io::Result<&'static OwnedFd> {
    static FILE: PerProcess<OnceLock<OwnedFd>> = PerProcess::new();
    if let Some(file) = FILE.get().get() {
        return Ok(file);
    }
    let file = memory_file(PROGRAM, true)?;
    platform::seal(&file)?;
    Ok(FILE.get().get_or_init(|| file))
}

/// The bytes of a `protocol::Orders`.
fn orders(flags: u64, confinement: &Confinement) -> Vec<u8> {
    let ((max_tasks, max_memory_bytes), filter) = (confinement.quota.unwrap_or_default(), &confinement.filter);
    assert!(filter.len() <= protocol::MAX_FILTER);
    let words = [flags, max_tasks, max_memory_bytes, filter.len() as u64].into_iter().chain(filter.iter().copied());
    words.chain(std::iter::repeat(0)).flat_map(u64::to_ne_bytes).take(size_of::<protocol::Orders>()).collect()
}

/// A file with no name, ready to be read from its start.
pub(super) fn memory_file(content: &[u8], executable: bool) -> io::Result<OwnedFd> {
    let mut file = File::from(platform::memory_file(executable)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file.into())
}

#[cfg(target_os = "linux")]
mod platform {
    use std::io;
    use std::os::fd::OwnedFd;

    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
    use rustix::io::Errno;
    use rustix::process::{PidfdFlags, getpid, pidfd_open};

    /// The control socket closes at the host's death too, but not while a child that it forked lives.
    /// `None` on a kernel that has no such handle.
    pub(super) fn watch_host() -> io::Result<Option<OwnedFd>> {
        match pidfd_open(getpid(), PidfdFlags::empty()).map_err(io::Error::from) {
            Err(error) if crate::sandbox::is_passing(&error) => Err(error),
            handle => Ok(handle.ok()),
        }
    }

    pub(super) fn seal(file: &OwnedFd) -> io::Result<()> {
        Ok(fcntl_add_seals(file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK | SealFlags::SEAL)?)
    }

    pub(super) fn memory_file(executable: bool) -> io::Result<OwnedFd> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let purpose = if executable { MemfdFlags::EXEC } else { MemfdFlags::NOEXEC_SEAL };
        match memfd_create("toolhaft", flags | purpose) {
            // Kernels before 6.3 know neither flag.
            Err(Errno::INVAL) => Ok(memfd_create("toolhaft", flags)?),
            Err(Errno::ACCESS) => {
                Err(io::Error::other("this machine forbids running a program from memory (vm.memfd_noexec is 2)"))
            }
            result => Ok(result?),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;
    use std::os::fd::OwnedFd;

    pub(super) fn watch_host() -> io::Result<Option<OwnedFd>> {
        Ok(None)
    }

    pub(super) fn seal(_: &OwnedFd) -> io::Result<()> {
        Ok(())
    }

    pub(super) fn memory_file(_: bool) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
