//! Confinement on macOS, whose one back end is Seatbelt.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::seatbelt;
use crate::os::process::Launcher;
use crate::os::sandbox::{Backend, Policy, Unavailable};

/// The back ends to try, the best first.
pub(crate) const BACKENDS: &[Backend] = &[Backend::Seatbelt];

/// What a named sandbox's program needs to read. macOS has no named sandboxes.
pub(crate) const SYSTEM_PATHS: &[&str] = &[];

/// The folder in which programs make shared memory and semaphores. It need not exist.
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";

/// Apple's own programs, such as `mktemp`, ignore `TMPDIR`. They use the folder that this variable names within the
/// user's usual temporary folder.
pub(crate) const TEMP_NAME_VARIABLE: Option<&str> = Some("DIRHELPER_USER_DIR_SUFFIX");

/// This is never looked for on `PATH`. Not even root can replace a program in `/usr/bin`.
const PROGRAM: &str = "/usr/bin/sandbox-exec";

#[cfg(feature = "cli")]
pub(crate) fn has_cgroups() -> bool {
    false
}

/// What one command starts under.
pub(crate) struct Restrictions {
    command_line: Vec<OsString>,
}

impl Restrictions {
    /// The words that go before a command, which may have a `terminal`.
    pub(in crate::os) fn wrapper(&self, terminal: Option<&OsStr>) -> Vec<OsString> {
        seatbelt::wrapper(&self.command_line, terminal)
    }
}

/// Runs `start`. The restrictions need nothing more, since their wrapper applies them.
pub(in crate::os) fn start_under<T>(_: &Restrictions, start: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    start()
}

/// Seatbelt, once it has proved itself on this machine.
pub(crate) struct Engine(());

impl Engine {
    pub(crate) fn new(
        backend: Backend,
        _launcher: Launcher,
        _find_program: impl Fn(&str) -> Option<PathBuf>,
    ) -> Result<Self, Unavailable> {
        if backend != Backend::Seatbelt {
            return Err(Unavailable::permanently("that back end is for Linux"));
        }
        seatbelt::prove(Path::new(PROGRAM))?;
        Ok(Self(()))
    }

    pub(crate) fn backend(&self) -> Backend {
        Backend::Seatbelt
    }

    /// Whether a command is kept from signalling processes outside its own tree.
    pub(crate) fn confines_signals(&self) -> bool {
        true
    }

    /// Whether it can enforce [`Policy::sockets`].
    pub(crate) fn closes_sockets(&self) -> bool {
        true
    }

    pub(crate) fn compile(&self, policy: &Policy, _folder: &Path) -> io::Result<Restrictions> {
        Ok(Restrictions { command_line: seatbelt::command_line(Path::new(PROGRAM), policy) })
    }

    /// Untrusted code needs a quota, which the launcher could not enforce.
    pub(crate) fn compile_untrusted(&self, _policy: &Policy, _folder: &Path) -> io::Result<Restrictions> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
