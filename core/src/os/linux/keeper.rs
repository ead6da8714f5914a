//! The library's side of a keeper: starts one, reads its reports, and asks it to end its tree.
//!
//! The keeper (`core/keeper`) is a tiny program that runs above each command. It ends the command's whole process tree
//! when it is asked to, or when the host dies.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{self as system, Pid, PidfdFlags};

use super::cgroup::Cgroup;
use super::command_file::{Options, command_file};
use super::memfd::sealed_program;
use super::protocol;
use super::sandbox::{Restrictions, counting_filter};
use crate::os::process::{Command, Event, Launcher, Limit, Quota, Signal, Streams};
use crate::os::shortage::is_temporary;
use crate::os::unix::keeper::Keeper;
use crate::os::unix::open_null;
use crate::os::unix::poll::poll_until;
use crate::os::unix::spawn::{Inherits, Reaper, spawn};
use crate::os::{PerProcess, ok_unless_shortage};

/// How often to look whether a cgroup's limit has been hit. The kernel then stops one process, and we end the others.
const CGROUP_INTERVAL: Duration = Duration::from_millis(50);

/// The keeper's executable. It is empty on an architecture that the keeper does not support.
pub(super) const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/keeper"));

/// A running keeper. Dropping it ends the tree and waits for that.
pub(super) struct KeeperProcess {
    /// `None` if it is a server's child, and once someone else is to reap it.
    process: Option<Reaper>,
    control: UnixStream,
    /// In a sandbox with process ids of its own, those that it reports mean nothing here.
    shares_ids: bool,
    has_started: bool,
    /// The command's process group, while the command's own process lives.
    group: Option<Pid>,
    cgroup: Option<Cgroup>,
    /// When to look at the cgroup next. It is `None` once a limit has been hit.
    next_check: Option<Instant>,
    /// A report that waits until the limit that caused it has been reported.
    delayed: Option<Event>,
}

impl KeeperProcess {
    /// Starts a keeper, which starts `command` with `streams` as its standard input, output and error.
    pub(super) fn start(command: &Command<'_>, streams: [BorrowedFd<'_>; 3]) -> io::Result<Self> {
        Self::start_with(command, streams, None)
    }

    /// Starts the keeper of a kept sandbox, whose server takes its packets from `requests`.
    pub(super) fn start_server(
        restrictions: &Restrictions,
        streams: [BorrowedFd<'_>; 3],
        requests: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        Self::start_with(&bare_command(&[], Some(restrictions)), streams, Some(requests))
    }

    fn start_with(
        command: &Command<'_>,
        streams: [BorrowedFd<'_>; 3],
        requests: Option<BorrowedFd<'_>>,
    ) -> io::Result<Self> {
        let unrestricted = Restrictions::default();
        let restrictions = command.restrictions.unwrap_or(&unrestricted);
        let has_quota = command.quota != Quota::default();
        let cgroup = if has_quota && !restrictions.is_untrusted { Cgroup::new(command.quota)? } else { None };
        let entrances = cgroup.as_ref().map(Cgroup::entrances).transpose()?.unwrap_or_default();

        let mut options = Options { cgroups: entrances.len(), filter: &restrictions.filter, ..Options::default() };
        if cgroup.is_none() {
            options.quota = command.quota;
        }
        let has_broker = restrictions.kept.as_ref().is_some_and(|(sandbox, _)| sandbox.has_broker);
        let counts_tasks = options.quota.tasks > 0 && !restrictions.is_untrusted && !has_broker;
        let counting = if counts_tasks { counting_filter() } else { Vec::new() };
        if counts_tasks {
            options.filter = &counting;
        }
        for (is_set, flag) in [
            (matches!(command.streams, Streams::Terminal), protocol::TERMINAL),
            // A server's children have its restrictions already.
            (command.restrictions.is_some() && restrictions.kept.is_none(), protocol::CONFINED),
            (restrictions.filter_asks || counts_tasks, protocol::FILTER_ASKS),
            (restrictions.is_untrusted, protocol::UNTRUSTED),
        ] {
            options.flags |= if is_set { flag } else { 0 };
        }

        let (control, their_control) = UnixStream::pair()?;
        control.set_nonblocking(true)?;
        if let Some(file) = command.lock {
            // A file system may have no locks, and that is no reason to refuse the command.
            let _ = file.try_lock();
        }
        let descriptors =
            Descriptors { streams, control: their_control.as_fd(), held: command.lock, cgroups: &entrances };
        let process = match &restrictions.kept {
            Some((sandbox, folder)) => {
                let file = command_file(command, &Options { folder: Some(folder), ..options })?;
                sandbox.send(protocol::LAUNCH, &descriptors.in_order(&file))?;
                None
            }
            None => Some(spawn_keeper(command, restrictions, options, &descriptors, requests)?),
        };
        Ok(Self {
            shares_ids: process.is_some() && restrictions.wrapper.is_empty(),
            process,
            control,
            has_started: false,
            group: None,
            next_check: cgroup.as_ref().map(|_| Instant::now() + CGROUP_INTERVAL),
            cgroup,
            delayed: None,
        })
    }

    fn next_report(&mut self) -> Option<Event> {
        loop {
            let mut report = [[0; 4]; 2];
            match self.control.read(report.as_flattened_mut()) {
                Ok(8) => {}
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                    return None;
                }
                _ => return Some(Event::Gone { had_started: self.has_started }),
            }
            let [kind, value] = report.map(i32::from_ne_bytes);
            match kind {
                protocol::STARTED => {
                    self.has_started = true;
                    if self.shares_ids {
                        self.group = Pid::from_raw(value);
                    }
                }
                protocol::OUT_OF_MEMORY => return Some(Event::LimitHit(Limit::Memory)),
                protocol::TOO_MANY_TASKS => return Some(Event::LimitHit(Limit::Tasks)),
                protocol::FAILED => return Some(Event::StartFailed(io::Error::from_raw_os_error(value))),
                _ => {
                    self.group = None;
                    return Some(Event::Exited { code: value, was_last: kind == protocol::EXITED_LAST });
                }
            }
        }
    }
}

/// The descriptors that every keeper gets.
struct Descriptors<'a> {
    streams: [BorrowedFd<'a>; 3],
    control: BorrowedFd<'a>,
    held: Option<&'a File>,
    cgroups: &'a [File],
}

impl<'a> Descriptors<'a> {
    /// Lists them so that each one's index is its number in the keeper.
    fn in_order(&self, command_file: &'a File) -> Vec<BorrowedFd<'a>> {
        let mut descriptors = self.streams.to_vec();
        descriptors.extend([self.control, command_file.as_fd(), self.held.unwrap_or(command_file).as_fd()]);
        descriptors.extend(self.cgroups.iter().map(AsFd::as_fd));
        descriptors
    }
}

/// Starts a keeper as a child of this process.
fn spawn_keeper(
    command: &Command<'_>,
    restrictions: &Restrictions,
    mut options: Options<'_>,
    common: &Descriptors<'_>,
    requests: Option<BorrowedFd<'_>>,
) -> io::Result<Reaper> {
    let host = open_host_pidfd()?;
    // Inside a mount namespace, a folder that was opened outside it would be a way out.
    let folder = if restrictions.wrapper.is_empty() { command.folder } else { None };
    let optional = [
        (host.as_ref().map(AsFd::as_fd), protocol::HOST, protocol::HAS_HOST),
        (folder.map(AsFd::as_fd), protocol::FOLDER, protocol::HAS_FOLDER),
        (restrictions.ruleset.as_ref().map(AsFd::as_fd), protocol::RULESET, protocol::HAS_RULESET),
        (requests, protocol::REQUESTS, protocol::HAS_REQUESTS),
    ];
    for (descriptor, _, flag) in optional {
        options.flags |= if descriptor.is_some() { flag } else { 0 };
    }
    let file = command_file(command, &options)?;
    // This is a copy, since `posix_spawn` refuses a number above a limit that the host has lowered since.
    let program = program()?.try_clone()?;

    // Every number is filled, so that none of the host's descriptors is left among ours. The last is the program's.
    let mut descriptors = common.in_order(&file);
    descriptors.resize(protocol::FIRST_UNUSED as usize + 1, program.as_fd());
    for (descriptor, number, _) in optional {
        descriptors[number as usize] = descriptor.unwrap_or(program.as_fd());
    }
    let numbered: Vec<_> = descriptors.into_iter().zip(0..).collect();

    let keeper_path = format!("/proc/self/fd/{}", protocol::FIRST_UNUSED).into();
    let words: Vec<&OsStr> = restrictions.wrapper.iter().chain([&keeper_path]).map(AsRef::as_ref).collect();
    Ok(Reaper(spawn(&words, &[], &numbered, Inherits::MaskAndDescriptors)?))
}

/// A command with no variables, folder or limits.
fn bare_command<'a>(words: &'a [std::ffi::OsString], restrictions: Option<&'a Restrictions>) -> Command<'a> {
    Command {
        launcher: Launcher::Linux,
        words,
        variables: Vec::new(),
        folder: None,
        streams: Streams::Captured { input: None, discard_stdout: true },
        restrictions,
        quota: Quota::default(),
        lock: None,
    }
}

impl Keeper for KeeperProcess {
    fn next_event(&mut self) -> Option<Event> {
        let report = self.delayed.take().or_else(|| self.next_report());
        let (Some(cgroup), Some(due)) = (&self.cgroup, self.next_check) else { return report };
        if report.is_none() && Instant::now() < due {
            return None;
        }
        let Some(limit) = cgroup.limit_hit() else {
            self.next_check = Some(Instant::now() + CGROUP_INTERVAL);
            return report;
        };
        self.next_check = None;
        self.delayed = report;
        self.signal(Signal::KILL);
        Some(Event::LimitHit(limit))
    }

    fn deadline(&self) -> Option<Instant> {
        self.next_check
    }

    fn signal(&mut self, signal: Signal) {
        let _ = self.control.write(&[signal.0]);
        // The command may have stopped its keeper.
        if let Some(Reaper(id)) = &self.process {
            let _ = system::kill_process(*id, system::Signal::CONT);
        }
    }

    fn detach(&mut self) -> Option<Reaper> {
        self.process.take()
    }
}

impl AsFd for KeeperProcess {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.control.as_fd()
    }
}

impl Drop for KeeperProcess {
    fn drop(&mut self) {
        // If the keeper still runs, it takes this as the host's death.
        let _ = self.control.shutdown(std::net::Shutdown::Both);
        // If it was killed from outside, its command's group is all that can still be reached.
        if let Some(group) = self.group {
            let _ = system::kill_process_group(group, system::Signal::KILL);
        }
    }
}

/// Whether a keeper can start a child on this machine. An error is a shortage, which leaves that open.
pub(super) fn runs_here() -> io::Result<bool> {
    // The child is told to run a folder, so it fails at once.
    let words = ["/".into(), "trial".into()];
    let trial = bare_command(&words, None);
    let started = open_null().and_then(|null| KeeperProcess::start(&trial, [null.as_fd(); 3]));
    let Some(mut keeper) = ok_unless_shortage(started)? else { return Ok(false) };
    loop {
        poll_until(&[(keeper.as_fd(), PollFlags::IN)], None)?;
        match keeper.next_event() {
            Some(Event::StartFailed(error)) if is_temporary(&error) => return Err(error),
            Some(Event::Exited { .. }) => return Ok(true),
            Some(Event::Gone { had_started }) => return Ok(had_started),
            _ => {}
        }
    }
}

/// The keeper's executable, written once for each process. It is sealed, so no command can change what later ones run
/// under.
fn program() -> io::Result<&'static File> {
    static FILE: PerProcess<OnceLock<File>> = PerProcess::new();
    if let Some(file) = FILE.get().get() {
        return Ok(file);
    }
    let file = sealed_program(PROGRAM)?;
    Ok(FILE.get().get_or_init(|| file))
}

/// Opens a handle that becomes readable when this process dies, or returns `None` on a kernel that has none.
///
/// The control socket closes at the host's death too, but not while a child that the host has forked lives.
fn open_host_pidfd() -> io::Result<Option<OwnedFd>> {
    let opened = system::pidfd_open(system::getpid(), PidfdFlags::empty());
    ok_unless_shortage(opened.map_err(io::Error::from))
}
