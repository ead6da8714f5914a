//! What the process shares with its host: forks, signals and threads.

pub(crate) mod fork;
pub(crate) mod signals;
mod wakeup;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::io::Errno;

#[cfg(feature = "store")]
pub(crate) use fork::closed_at_fork;
pub(crate) use fork::{ForkGeneration, PerProcess};
pub use wakeup::Wakeup;

/// Our locks guard plain data that stays usable after a panic, so poisoning is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the process or the system is out of descriptors. That passes, and says nothing about the file at hand.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// Starts a detached thread that, like all of Toolhaft's, takes none of the host's signals.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let run = || {
        signals::block_on_this_thread();
        work();
    };
    std::thread::Builder::new().name(name.into()).spawn(run).map(drop)
}
