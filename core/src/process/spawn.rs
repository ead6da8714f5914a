//! Starts a program with `posix_spawn`. Forking would copy the host's page tables, which takes tens
//! of milliseconds once its heap is large.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, waitid, waitpid};

use crate::policy::Variables;
use crate::sandbox::Confinement;

/// What all the commands of one job share.
pub(crate) struct Setup {
    /// Closed once the last command has started.
    pub(crate) folder: Option<OwnedFd>,
    pub(crate) variables: Variables,
    /// Every command reads its own copy.
    pub(crate) input: Option<String>,
    pub(crate) interactive: bool,
    pub(crate) confinement: Confinement,
}

/// Runs a short program with no keeper, and gives all that it printed. `command` starts with its path.
///
/// A program that hangs or is killed has given no answer, which is an error.
pub(crate) fn probe(command: &[OsString], variables: &Variables) -> io::Result<String> {
    const PATIENCE: Duration = Duration::from_secs(20);
    const GLANCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
    let (null, (mut reader, writer)) = (File::open("/dev/null")?, io::pipe()?);
    let descriptors = [(null.as_fd(), 0), (writer.as_fd(), 1), (writer.as_fd(), 2)];
    let variables = variables.iter().map(|(name, value)| assignment(b"", name, value));
    let child = spawn(Path::new(&command[0]), command.iter().map(OsString::as_os_str), variables, &descriptors)?;
    drop(writer);
    let (mut output, mut chunk, started) = (Vec::new(), [0; 4096], Instant::now());
    loop {
        if started.elapsed() > PATIENCE || output.len() > 1 << 20 {
            let _ = kill_process_group(child, Signal::KILL);
            reap(child);
            return Err(io::Error::new(io::ErrorKind::TimedOut, "it did not end"));
        }
        // A child that the host has forked meanwhile holds the pipe open, so its end is not the only sign.
        let was_over = has_ended(child);
        match poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&GLANCE)) {
            Ok(1) => match reader.read(&mut chunk).unwrap_or(0) {
                0 => break,
                length => output.extend_from_slice(&chunk[..length]),
            },
            Ok(_) if was_over => break,
            _ => {}
        }
    }
    match rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())) {
        Ok(Some((_, status))) if status.terminating_signal() == Some(libc::SIGKILL) => {
            Err(io::Error::new(io::ErrorKind::OutOfMemory, "it was killed, as when memory runs out"))
        }
        _ => Ok(String::from_utf8_lossy(&output).into_owned()),
    }
}

/// It does not reap the child.
fn has_ended(child: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(WaitId::Pid(child), options), Ok(None) | Err(Errno::INTR))
}

/// It fails if the host ignores SIGCHLD, so nothing may depend on the status.
pub(super) fn reap(child: Pid) {
    while matches!(waitpid(Some(child), WaitOptions::empty()), Err(Errno::INTR)) {}
}

/// One entry of an environment. `mark` goes before its name.
pub(super) fn assignment(mark: &[u8], name: &OsStr, value: &OsStr) -> Vec<u8> {
    [mark, name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat()
}

/// The child gets `descriptors` under the numbers given, a session of its own, and default signal handling.
pub(super) fn spawn<'a>(
    program: &Path,
    arguments: impl Iterator<Item = &'a OsStr>,
    variables: impl Iterator<Item = Vec<u8>>,
    descriptors: &[(BorrowedFd<'_>, i32)],
) -> io::Result<Pid> {
    let program = CString::new(program.as_os_str().as_encoded_bytes())?;
    let arguments =
        arguments.map(|argument| CString::new(argument.as_encoded_bytes())).collect::<Result<Vec<_>, _>>()?;
    let variables = variables.map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let [argv, envp] = [&arguments, &variables]
        .map(|list| list.iter().map(|text| text.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect::<Vec<_>>());
    // A source with a low number could be overwritten before its turn.
    let floor = descriptors.iter().map(|(_, number)| number + 1).max().unwrap_or(0);
    let raise = |source: &BorrowedFd<'_>| {
        (source.as_raw_fd() < floor).then(|| rustix::io::fcntl_dupfd_cloexec(source, floor)).transpose()
    };
    let raised = descriptors.iter().map(|(source, _)| raise(source)).collect::<Result<Vec<_>, _>>()?;

    let mut child = 0;
    // SAFETY: each structure is initialised before use and destroyed once; the lists are
    // null-terminated, and they and the descriptors outlive the call.
    let errno = unsafe {
        let (mut actions, mut attributes, mut signals) =
            (MaybeUninit::uninit(), MaybeUninit::uninit(), MaybeUninit::uninit());
        let (actions, attributes, signals) = (actions.as_mut_ptr(), attributes.as_mut_ptr(), signals.as_mut_ptr());
        let mut errno = libc::posix_spawn_file_actions_init(actions) | libc::posix_spawnattr_init(attributes);
        if errno != 0 {
            return Err(io::Error::from_raw_os_error(errno));
        }
        for ((source, number), raised) in descriptors.iter().zip(&raised) {
            errno |= libc::posix_spawn_file_actions_adddup2(
                actions,
                raised.as_ref().map_or(source.as_raw_fd(), AsRawFd::as_raw_fd),
                *number,
            );
        }
        libc::sigfillset(signals);
        libc::posix_spawnattr_setsigdefault(attributes, signals);
        libc::posix_spawnattr_setflags(attributes, (libc::POSIX_SPAWN_SETSIGDEF | NEW_SESSION) as _);
        if errno == 0 {
            errno = libc::posix_spawn(&mut child, program.as_ptr(), actions, attributes, argv.as_ptr(), envp.as_ptr());
        }
        libc::posix_spawn_file_actions_destroy(actions);
        libc::posix_spawnattr_destroy(attributes);
        errno
    };
    Pid::from_raw(child).filter(|_| errno == 0).ok_or_else(|| io::Error::from_raw_os_error(errno))
}

/// `POSIX_SPAWN_SETSID`, which the libc crate does not name on every platform.
const NEW_SESSION: i32 = if cfg!(target_os = "linux") { 0x80 } else { 0x400 };
