//! Starts a program with `posix_spawn`. Forking would copy the host's page tables, which takes tens of milliseconds
//! once its heap is large.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, fcntl_dupfd_cloexec, retry_on_intr};
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus, kill_process_group, waitid, waitpid,
};

use super::open_null;
use crate::os::platform;

/// A child of this process. Dropping this waits for the child to exit, so that no zombie is left.
pub(crate) struct Reaper(pub(in crate::os) Pid);

impl Drop for Reaper {
    fn drop(&mut self) {
        reap(self.0);
    }
}

/// Waits for `child` to exit. There is no status if the host ignores SIGCHLD, so nothing may depend on one.
fn reap(child: Pid) -> Option<WaitStatus> {
    let (_, status) = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).ok()??;
    Some(status)
}

/// Whether `child` has exited. This does not reap it.
fn has_exited(child: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(WaitId::Pid(child), options), Ok(None) | Err(Errno::INTR))
}

/// Runs a short, trusted program with no keeper and no sandbox, and returns all that it printed.
///
/// `words` start with the program's path. A program that hangs or is killed has given no answer, which is an error.
pub(crate) fn probe<'a>(
    words: &[OsString],
    variables: impl IntoIterator<Item = (&'a OsString, &'a OsString)>,
) -> io::Result<String> {
    const TIMEOUT: Duration = Duration::from_secs(20);
    const MAX_OUTPUT_BYTES: usize = 1024 * 1024;
    const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

    let null = open_null()?;
    let (mut reader, writer) = io::pipe()?;
    let environment = environment(variables)?;
    let descriptors = [(null.as_fd(), 0), (writer.as_fd(), 1), (writer.as_fd(), 2)];
    let child = spawn(words, &environment, &descriptors, Inherits::Nothing)?;
    drop(writer);

    let started = Instant::now();
    let mut output = Vec::new();
    let mut chunk = [0; 4096];
    loop {
        if started.elapsed() > TIMEOUT || output.len() > MAX_OUTPUT_BYTES {
            let _ = kill_process_group(child, Signal::KILL);
            reap(child);
            return Err(io::Error::new(io::ErrorKind::TimedOut, "it did not end"));
        }
        // If the host has forked meanwhile, its child holds the pipe open, so the pipe's end may never come.
        let had_exited = has_exited(child);
        match poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&POLL_INTERVAL)) {
            Ok(1) => match reader.read(&mut chunk) {
                Ok(0) | Err(_) => break,
                Ok(length) => output.extend_from_slice(&chunk[..length]),
            },
            Ok(_) if had_exited => break,
            _ => {}
        }
    }
    if reap(child).is_some_and(|status| status.terminating_signal() == Some(libc::SIGKILL)) {
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, "it was killed, as when memory runs out"));
    }
    Ok(String::from_utf8_lossy(&output).into_owned())
}

/// Formats `variables` as the entries of an environment.
pub(in crate::os) fn environment<'a>(
    variables: impl IntoIterator<Item = (&'a OsString, &'a OsString)>,
) -> io::Result<Vec<CString>> {
    let mut entries = Vec::new();
    for (name, value) in variables {
        entries.push(CString::new([name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat())?);
    }
    Ok(entries)
}

/// What a new process gets from this one without being given it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::os) enum Inherits {
    Nothing,
    /// The signal mask, and the descriptors that the host has left open across exec. This saves time for a program
    /// that deals with both itself.
    #[allow(dead_code, reason = "only Linux's keeper does that")]
    MaskAndDescriptors,
}

/// Starts the program whose path is the first of `words`.
///
/// It gets each of `descriptors` under the number beside it, a session of its own, and default signal handling.
pub(in crate::os) fn spawn(
    words: &[impl AsRef<OsStr>],
    environment: &[CString],
    descriptors: &[(BorrowedFd<'_>, RawFd)],
    inherits: Inherits,
) -> io::Result<Pid> {
    let words: Vec<CString> =
        words.iter().map(|word| CString::new(word.as_ref().as_encoded_bytes())).collect::<Result<_, _>>()?;
    let program = words[0].as_ptr();
    let argv = null_terminated(&words);
    let envp = null_terminated(environment);

    // A source whose number is also a target could be overwritten before its turn, so it is copied above them all.
    let first_free = descriptors.iter().map(|(_, target)| target + 1).max().unwrap_or(0);
    let mut copies = Vec::new();
    let mut moves = Vec::new();
    for &(source, target) in descriptors {
        if source.as_raw_fd() < first_free {
            let copy = fcntl_dupfd_cloexec(source, first_free)?;
            moves.push((copy.as_raw_fd(), target));
            copies.push(copy);
        } else {
            moves.push((source.as_raw_fd(), target));
        }
    }

    let mut flags = libc::POSIX_SPAWN_SETSIGDEF | platform::POSIX_SPAWN_SETSID;
    let mut unwanted = Vec::new();
    if inherits == Inherits::Nothing {
        flags |= libc::POSIX_SPAWN_SETSIGMASK | platform::POSIX_SPAWN_CLOSE_OTHERS;
        unwanted = platform::inheritable_descriptors()?;
        unwanted.retain(|descriptor| *descriptor >= first_free);
    }

    let (mut actions, mut attributes, mut signals) =
        (MaybeUninit::uninit(), MaybeUninit::uninit(), MaybeUninit::uninit());
    let (actions, attributes, signals) = (actions.as_mut_ptr(), attributes.as_mut_ptr(), signals.as_mut_ptr());
    let mut child = 0;
    // SAFETY: each structure is initialised before use and destroyed once. The lists end in a null pointer, and they,
    // their strings and the descriptors outlive the call.
    let errno = unsafe {
        let mut errno = libc::posix_spawn_file_actions_init(actions) | libc::posix_spawnattr_init(attributes);
        if errno != 0 {
            return Err(io::Error::from_raw_os_error(errno));
        }
        for (source, target) in moves {
            errno |= libc::posix_spawn_file_actions_adddup2(actions, source, target);
        }
        for descriptor in unwanted {
            libc::posix_spawn_file_actions_addclose(actions, descriptor);
        }
        libc::sigfillset(signals);
        libc::posix_spawnattr_setsigdefault(attributes, signals);
        libc::sigemptyset(signals);
        libc::posix_spawnattr_setsigmask(attributes, signals);
        libc::posix_spawnattr_setflags(attributes, flags as _);
        if errno == 0 {
            errno = libc::posix_spawn(&mut child, program, actions, attributes, argv.as_ptr(), envp.as_ptr());
        }
        libc::posix_spawn_file_actions_destroy(actions);
        libc::posix_spawnattr_destroy(attributes);
        errno
    };
    match Pid::from_raw(child) {
        Some(child) if errno == 0 => Ok(child),
        _ => Err(io::Error::from_raw_os_error(errno)),
    }
}

fn null_terminated(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
}
