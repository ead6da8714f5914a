//! Confinement on Windows, which has no back end.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};

use crate::os::process::Launcher;
use crate::os::sandbox::{Backend, Policy, Unavailable};

/// The back ends to try, the best first.
pub(crate) const BACKENDS: &[Backend] = &[];

/// What a named sandbox's program needs to read. Windows has no named sandboxes.
pub(crate) const SYSTEM_PATHS: &[&str] = &[];

/// The folder in which programs make shared memory and semaphores. It need not exist.
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";

/// A variable that takes the name of the temporary folder, for programs that ignore `TMPDIR`. Only macOS has one.
pub(crate) const TEMP_NAME_VARIABLE: Option<&str> = None;

#[cfg(feature = "cli")]
pub(crate) fn has_cgroups() -> bool {
    false
}

/// What one command starts under. No value of this type can exist.
pub(crate) struct Restrictions(pub(super) Infallible);

/// A back end that works on this machine. No value of this type can exist.
pub(crate) struct Engine(Infallible);

impl Engine {
    pub(crate) fn new(
        _backend: Backend,
        _launcher: Launcher,
        _find_program: impl Fn(&str) -> Option<PathBuf>,
    ) -> Result<Self, Unavailable> {
        Err(Unavailable::permanently("that back end is not for Windows"))
    }

    pub(crate) fn backend(&self) -> Backend {
        match self.0 {}
    }

    pub(crate) fn confines_signals(&self) -> bool {
        match self.0 {}
    }

    pub(crate) fn closes_sockets(&self) -> bool {
        match self.0 {}
    }

    pub(crate) fn compile(&self, _policy: &Policy, _folder: &Path) -> io::Result<Restrictions> {
        match self.0 {}
    }

    pub(crate) fn compile_untrusted(&self, _policy: &Policy, _folder: &Path) -> io::Result<Restrictions> {
        match self.0 {}
    }
}
