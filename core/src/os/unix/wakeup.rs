//! Wakes an event loop through a file descriptor.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use crate::os::{ForkGeneration, lock, platform};

/// A descriptor that becomes readable when any of its wakers is woken. One wakeup serves a whole event loop.
#[derive(Clone, Debug)]
pub struct Wakeup(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    listener: File,
    /// Both ends live here, so a write can never meet a closed socket. An eventfd has only one.
    ringer: Option<File>,
    rung: Mutex<Vec<u32>>,
    generation: ForkGeneration,
}

impl Wakeup {
    /// A socket, which every event loop can watch. Fails only when the process is out of descriptors.
    pub fn new() -> io::Result<Self> {
        let (listener, ringer) = UnixStream::pair()?;
        listener.set_nonblocking(true)?;
        ringer.set_nonblocking(true)?;
        Ok(Self::of(listener.into(), Some(ringer.into())))
    }

    /// For `poll`. It takes one descriptor, so that hundreds of jobs fit the usual limit of 1,024.
    pub(crate) fn small() -> io::Result<Self> {
        match platform::event_counter()? {
            Some(counter) => Ok(Self::of(counter, None)),
            None => Self::new(),
        }
    }

    fn of(listener: OwnedFd, ringer: Option<OwnedFd>) -> Self {
        Self(Arc::new(Shared {
            listener: listener.into(),
            ringer: ringer.map(Into::into),
            rung: Mutex::default(),
            generation: ForkGeneration::current(),
        }))
    }

    /// The handle for an event loop to watch. It stays this wakeup's, so the loop must not close it.
    pub fn raw_handle(&self) -> i32 {
        self.0.listener.as_raw_fd()
    }

    /// A copy of the handle, for an event loop that closes what it is given.
    pub fn duplicate_raw_handle(&self) -> io::Result<i32> {
        Ok(self.0.listener.try_clone()?.into_raw_fd())
    }

    /// A waker that makes [`Self::take`] give `token`.
    pub fn waker(&self, token: u32) -> Waker {
        struct Rope(Wakeup, u32);
        impl Wake for Rope {
            fn wake(self: Arc<Self>) {
                self.0.wake(self.1);
            }
        }
        Arc::new(Rope(self.clone(), token)).into()
    }

    /// Makes the descriptor readable.
    pub fn wake(&self, token: u32) {
        // A forked child shares the descriptor, and must not wake its parent's loop.
        if !self.0.generation.is_current() {
            return;
        }
        let mut rung = lock(&self.0.rung);
        if rung.is_empty() {
            let _ = self.0.ringer.as_ref().unwrap_or(&self.0.listener).write(&1u64.to_ne_bytes());
        }
        rung.push(token);
    }

    /// The tokens rung since the last look. It silences the wakeup, whether or not the loop read from it.
    pub fn take(&self) -> Vec<u32> {
        // A forked child must not use up what was meant for its parent.
        if !self.0.generation.is_current() {
            return Vec::new();
        }
        let mut rung = lock(&self.0.rung);
        if !rung.is_empty() {
            let _ = (&self.0.listener).read(&mut [0; 16]);
        }
        std::mem::take(&mut rung)
    }
}

impl AsFd for Wakeup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.listener.as_fd()
    }
}
