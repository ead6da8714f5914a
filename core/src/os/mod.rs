//! The only code that knows the operating system. It imports from no other module.
//!
//! `unix/` holds what every Unix shares. `linux/` and `macos/` hold what differs, and each offers the same names.
//! This file picks one of them as `platform`, so that no other code needs a `cfg`.
//!
//! | Interface | Job |
//! |---|---|
//! | [`fs`], [`user`] | Files, and what belongs to the user |
//! | [`process`] | A command's process tree and its terminal: spawn, next event, signal |
//! | [`sandbox`] | From what a command may touch to the restrictions that it starts under |
//! | `Stdio` | Standard streams that only a protocol can reach |
//! | [`Wakeup`] | Waking an event loop |
//! | [`fork`], [`signals`] | Living in a process whose forks and signals are the host's |

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux runs commands"))]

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
pub(crate) mod sandbox;
mod shortage;
mod unix;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use fork::ForkGeneration;
pub(crate) use fork::PerProcess;
#[cfg(feature = "store")]
pub(crate) use fork::closed_at_fork;
pub(crate) use platform::OPENER;
#[cfg(feature = "cli")]
pub(crate) use platform::release_free_memory;
pub(crate) use shortage::ok_unless_shortage;
pub use unix::host::StdoutRedirect;
pub(crate) use unix::host::*;
#[cfg(feature = "mcp")]
pub(crate) use unix::stdio::Stdio;
pub use unix::wakeup::Wakeup;
pub(crate) use unix::{fork, fs, signals, user};

/// Locks a mutex. Our locks guard plain data that stays usable after a panic, so poisoning is ignored.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a detached thread that, like all of Toolhaft's, takes none of the host's signals.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(|| {
        signals::block_on_this_thread();
        work();
    })?;
    Ok(())
}
