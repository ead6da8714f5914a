//! Confinement on macOS, where no back end works.

use std::io;
use std::path::{Path, PathBuf};

use crate::os::sandbox::{Backend, Policy, Quota, Unavailable};

/// The back ends to try. Each says why it is missing, and that is what `toolhaft doctor` reports.
pub(crate) const BACKENDS: &[Backend] = &[Backend::Bubblewrap, Backend::Landlock];

/// What a program needs to read in order to run at all.
pub(crate) const SYSTEM_PATHS: &[&str] = &[];

/// The folder in which programs make shared memory and semaphores. It need not exist.
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";

/// What one command starts under.
pub(crate) struct Restrictions;

/// A back end that works on this machine.
pub(crate) struct Engine(std::convert::Infallible);

impl Engine {
    pub(crate) fn new(backend: Backend, _find_program: impl Fn(&str) -> Option<PathBuf>) -> Result<Self, Unavailable> {
        Err(Unavailable::permanently(match backend {
            Backend::Bubblewrap => "bubblewrap (bwrap) is not on PATH",
            Backend::Landlock => "Landlock is part of Linux",
        }))
    }

    pub(crate) fn backend(&self) -> Backend {
        match self.0 {}
    }

    pub(crate) fn confines_signals(&self) -> bool {
        match self.0 {}
    }

    pub(crate) fn compile(&self, _policy: &Policy, _folder: &Path, _quota: Option<Quota>) -> io::Result<Restrictions> {
        match self.0 {}
    }
}
