//! A program that we talk to over its standard input and output. Like a job, it cannot outlive its host.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use tokio_util::sync::CancellationToken;

use super::Setup;
use super::keeper::{IS_AVAILABLE, Keeper, KeeperEvent, UNAVAILABLE};
use crate::os::{Wakeup, lock};
use crate::policy::Variables;
use crate::runtime;

/// How long it has to end by itself, once its input is closed.
const GRACE: Duration = Duration::from_millis(500);
const KEPT_BYTES: usize = 2000;

/// Dropping it ends the program's whole tree.
pub(crate) struct Child {
    /// A copy that is never read.
    output: PipeReader,
    stop: Wakeup,
    gone: CancellationToken,
    remains: Arc<Mutex<Remains>>,
}

#[derive(Default)]
struct Remains {
    /// The end of its standard error. A library prints nothing, so the rest is dropped.
    complaints: Vec<u8>,
    end: Option<String>,
}

impl Child {
    /// `command` is a program's path, followed by its arguments from its name on.
    pub(crate) fn start(
        command: &[OsString],
        variables: Variables,
        folder: Option<OwnedFd>,
    ) -> io::Result<(Self, PipeWriter, PipeReader)> {
        if !IS_AVAILABLE {
            return Err(io::Error::new(io::ErrorKind::Unsupported, UNAVAILABLE));
        }
        let ((stdin, input), (output, stdout), (errors, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
        rustix::io::ioctl_fionbio(&errors, true)?;
        let setup = Setup { folder, variables, input: None, interactive: false, confinement: Default::default() };
        let keeper =
            Keeper::start(command, &Variables::default(), &setup, [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()])?;
        let child = Self {
            output: output.try_clone()?,
            stop: Wakeup::new()?,
            gone: CancellationToken::new(),
            remains: Arc::default(),
        };
        let (stop, gone, remains) = (child.stop.clone(), child.gone.clone().drop_guard(), child.remains.clone());
        runtime::spawn_thread("toolhaft-child", move || {
            watch(keeper, errors, &stop, &remains);
            drop(gone);
        })?;
        Ok((child, input, output))
    }

    /// False as soon as its output is closed, which the thread that reads it learns only later.
    pub(crate) fn can_speak(&self) -> bool {
        let mut watched = [PollFd::new(&self.output, PollFlags::IN)];
        let _ = poll(&mut watched, Some(&Default::default()));
        !watched[0].revents().contains(PollFlags::HUP)
    }

    /// Ends the tree, and gives what is cancelled once it is gone.
    pub(crate) fn stop(&self) -> CancellationToken {
        self.stop.wake(0);
        self.gone.clone()
    }

    /// How it ended and what it last said, as sentences with a leading space.
    pub(crate) fn last_words(&self) -> String {
        let Remains { complaints, end } = &*lock(&self.remains);
        let complaints = String::from_utf8_lossy(complaints);
        let said = (!complaints.trim().is_empty()).then(|| format!(" Its last output:\n{}", complaints.trim()));
        end.iter().cloned().chain(said).collect()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stop();
    }
}

fn watch(mut keeper: Keeper, errors: PipeReader, stop: &Wakeup, remains: &Mutex<Remains>) {
    let (mut errors, mut deadline, mut is_ending) = (Some(errors), None::<Instant>, false);
    loop {
        let mut watched = vec![PollFd::new(&keeper, PollFlags::IN), PollFd::new(stop, PollFlags::IN)];
        watched.extend(errors.as_ref().map(|errors| PollFd::new(errors, PollFlags::IN)));
        let patience = deadline.and_then(|deadline| deadline.saturating_duration_since(Instant::now()).try_into().ok());
        let _ = poll(&mut watched, patience.as_ref());
        let mut chunk = [0; 65536];
        match errors.as_mut().map(|errors| errors.read(&mut chunk)) {
            Some(Ok(0)) => errors = None,
            Some(Ok(length)) => {
                let complaints = &mut lock(remains).complaints;
                complaints.extend_from_slice(&chunk[..length]);
                complaints.drain(..complaints.len().saturating_sub(KEPT_BYTES));
            }
            _ => {}
        }
        if !stop.take().is_empty() && !is_ending {
            deadline.get_or_insert(Instant::now() + GRACE);
        }
        while let Some(news) = keeper.news() {
            match news {
                KeeperEvent::Gone { .. } => return,
                KeeperEvent::Failed(error) => lock(remains).end = Some(format!(" It could not be started: {error}.")),
                KeeperEvent::Exited { code, .. } if !is_ending => {
                    lock(remains).end = Some(format!(" It ended with exit code {code}."));
                    // What it left behind would hold the pipes open.
                    deadline = Some(Instant::now());
                }
                _ => {}
            }
        }
        if deadline.take_if(|deadline| Instant::now() >= *deadline).is_some() {
            is_ending = true;
            keeper.end_tree(libc::SIGTERM as u8);
        }
    }
}
