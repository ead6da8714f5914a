//! Wakes an event loop through a file descriptor.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use crate::os::{ForkGeneration, lock, platform};

/// A handle that becomes readable when any of its wakers is woken. One wakeup serves a whole event loop.
#[derive(Clone, Debug)]
pub struct Wakeup(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    reader: File,
    /// Both ends of a socket are kept here, so that a write never meets a closed one. An eventfd has no second end.
    writer: Option<File>,
    /// The tokens that have been woken and not yet taken.
    tokens: Mutex<Vec<u32>>,
    generation: ForkGeneration,
}

impl Wakeup {
    /// Opens a socket, which every event loop can watch. It fails only when the process is out of descriptors.
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self::from_ends(reader.into(), Some(writer.into())))
    }

    /// Opens one that only `os::process::wait` has to watch.
    ///
    /// On Linux it takes one descriptor and not two, so that hundreds of jobs fit the usual limit of 1,024.
    pub(crate) fn for_processes() -> io::Result<Self> {
        match platform::event_counter()? {
            Some(counter) => Ok(Self::from_ends(counter, None)),
            None => Self::new(),
        }
    }

    fn from_ends(reader: OwnedFd, writer: Option<OwnedFd>) -> Self {
        Self(Arc::new(Shared {
            reader: reader.into(),
            writer: writer.map(File::from),
            tokens: Mutex::default(),
            generation: ForkGeneration::current(),
        }))
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.reader.as_fd()
    }

    /// The handle for an event loop to watch. It stays this wakeup's, so the loop must not close it.
    pub fn raw_handle(&self) -> i32 {
        self.0.reader.as_raw_fd()
    }

    /// A copy of the handle, for an event loop that closes what it is given.
    pub fn duplicate_raw_handle(&self) -> io::Result<i32> {
        Ok(self.0.reader.try_clone()?.into_raw_fd())
    }

    /// A waker that calls [`Self::wake`] with `token`.
    pub fn waker(&self, token: u32) -> Waker {
        struct TokenWaker(Wakeup, u32);
        impl Wake for TokenWaker {
            fn wake(self: Arc<Self>) {
                self.0.wake(self.1);
            }
        }
        Arc::new(TokenWaker(self.clone(), token)).into()
    }

    /// Makes the handle readable, and keeps `token` for [`Self::take`].
    pub fn wake(&self, token: u32) {
        // A forked child shares the descriptor, and must not wake its parent's loop.
        if !self.0.generation.is_current() {
            return;
        }
        let mut tokens = lock(&self.0.tokens);
        if tokens.is_empty() {
            let mut writer = self.0.writer.as_ref().unwrap_or(&self.0.reader);
            let _ = writer.write(&1u64.to_ne_bytes());
        }
        tokens.push(token);
    }

    /// Returns the tokens woken since the last call. It also empties the handle, unless the loop has done so.
    pub fn take(&self) -> Vec<u32> {
        // A forked child must not use up what was meant for its parent.
        if !self.0.generation.is_current() {
            return Vec::new();
        }
        let mut tokens = lock(&self.0.tokens);
        if !tokens.is_empty() {
            let _ = (&self.0.reader).read(&mut [0; 16]);
        }
        std::mem::take(&mut tokens)
    }
}
