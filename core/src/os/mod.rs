//! The only code that knows the operating system.
//!
//! `unix/` holds what every Unix shares. `linux/` and `macos/` hold what differs, and each offers the same names.
//! This file picks one of them as `platform`, so that no other code needs a `cfg`.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as platform;

#[cfg(not(target_os = "linux"))]
mod macos;
#[cfg(not(target_os = "linux"))]
use macos as platform;

mod fs_types;
pub(crate) mod process;
mod unix;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use fork::ForkGeneration;
pub(crate) use fork::PerProcess;
#[cfg(feature = "store")]
pub(crate) use fork::closed_at_fork;
#[allow(unused_imports)]
pub(crate) use platform::OPENER;
#[allow(unused_imports)]
pub use unix::host::StdoutRedirect;
pub(crate) use unix::host::*;
pub use unix::wakeup::Wakeup;
#[allow(unused_imports)]
pub(crate) use unix::{fork, fs, signals, user};

/// Our locks guard plain data that stays usable after a panic, so poisoning is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a detached thread that, like all of Toolhaft's, takes none of the host's signals.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let run = || {
        signals::block_on_this_thread();
        work();
    };
    std::thread::Builder::new().name(name.into()).spawn(run).map(drop)
}
