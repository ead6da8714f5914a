//! The only code that knows the operating system. It imports from no other module.
//!
//! `unix/` and `windows/` offer the same names, and this file picks one as `family`. `linux/` and `macos/` hold what
//! differs among the Unixes, and one of them is `platform`, as `windows/` is on Windows. So no other code needs a
//! `cfg`.
//!
//! | Interface | Job |
//! |---|---|
//! | [`fs`], [`path`], [`user`] | Files, how their paths are spelt, and what belongs to the user |
//! | [`Watcher`] | Learning which entries of folders have changed |
//! | [`process`] | A command's process tree and its terminal: spawn, next event, signal |
//! | [`sandbox`] | From what a command may touch to the restrictions that it starts under |
//! | `Stdio` | Standard streams that only a protocol can reach |
//! | [`Wakeup`] | Waking an event loop |
//! | [`fork`], [`signals`] | Living in a process whose forks and signals are the host's |

#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as family;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as platform;

#[cfg(target_os = "macos")]
mod macos;
#[cfg(target_os = "macos")]
use macos as platform;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
use {windows as family, windows as platform};

// These parts call nothing that is particular to their platform, so their tests run on the others too.
#[cfg(all(test, target_os = "linux"))]
#[allow(dead_code, reason = "only the tests use it here")]
mod macos {
    mod seatbelt;
}

#[cfg(all(test, unix))]
#[allow(dead_code, reason = "only the tests use it here")]
mod windows {
    mod text;
}

mod fs_types;
#[cfg(not(target_os = "linux"))]
mod no_kept_sandbox;
#[cfg(not(target_os = "linux"))]
mod no_watcher;
pub(crate) mod path;
mod per_process;
pub(crate) mod process;
pub(crate) mod sandbox;
mod shortage;
mod wakeup;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use family::host::StdoutRedirect;
pub(crate) use family::host::*;
#[cfg(feature = "mcp")]
pub(crate) use family::stdio::Stdio;
pub(crate) use family::{fork, fs, signals, user};
pub use fork::ForkGeneration;
#[cfg(feature = "store")]
pub(crate) use fork::closed_at_fork;
#[cfg(target_os = "linux")]
pub(crate) use linux::watcher::Watcher;
#[cfg(not(target_os = "linux"))]
pub(crate) use no_watcher::Watcher;
pub(crate) use per_process::PerProcess;
pub(crate) use platform::OPENER;
#[cfg(feature = "cli")]
pub(crate) use platform::release_free_memory;
pub(crate) use shortage::ok_unless_shortage;
pub use wakeup::Wakeup;

/// Windows has shells of its own, which the shell tools must know about.
pub(crate) const IS_WINDOWS: bool = cfg!(windows);

/// The program that opens a file or a URL in the user's own application.
pub(crate) struct Opener {
    pub(crate) program: &'static str,
    /// What comes before the file or the URL.
    pub(crate) options: &'static [&'static str],
    /// Whether it might run a file with this extension, which is in lower case or empty, and not just show it.
    pub(crate) may_run: fn(&str) -> bool,
    /// Whether it would run any file that has execute permission.
    pub(crate) runs_executables: bool,
}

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
