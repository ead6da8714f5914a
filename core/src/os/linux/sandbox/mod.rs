//! Confinement on Linux: bubblewrap where it works, and otherwise Landlock. Seccomp covers what those two do not.

mod broker;
mod bubblewrap;
mod kept;
mod landlock;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod seccomp;
mod stamps;
mod thread;

/// No filter has been written for other architectures, so [`Engine::new`] offers no back end on them.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod seccomp {
    pub(super) fn for_commands(_: &super::Policy, _: super::Backend, _: bool) -> Vec<u64> {
        Vec::new()
    }

    pub(super) fn untrusted(_: super::Backend) -> Vec<u64> {
        Vec::new()
    }

    pub(in crate::os::linux) fn counting_filter() -> Vec<u64> {
        Vec::new()
    }
}

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::kept::KeptSandbox;
use self::landlock::Landlock;
pub(super) use self::seccomp::counting_filter;
use self::stamps::Stamps;
pub(in crate::os) use self::thread::start_under;
#[cfg(feature = "cli")]
pub(crate) use super::cgroup::has_cgroups;
use crate::os::process::Launcher;
use crate::os::sandbox::{Backend, Permission, Policy, Unavailable};

/// The back ends to try, the best first.
pub(crate) const BACKENDS: &[Backend] = &[Backend::Bubblewrap, Backend::Landlock];

/// What a program needs to read in order to run at all.
pub(crate) const SYSTEM_PATHS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/ssl/openssl.cnf",
    "/etc/mime.types",
];

/// The folder in which programs make shared memory and semaphores.
pub(crate) const SHARED_MEMORY: &str = "/dev/shm";

/// A variable that takes the name of the temporary folder, for programs that ignore `TMPDIR`. Only macOS has one.
pub(crate) const TEMP_NAME_VARIABLE: Option<&str> = None;

/// What one command starts under. The keeper applies it.
#[derive(Default)]
pub(crate) struct Restrictions {
    /// A program and its arguments, which the keeper's command line follows.
    pub(in crate::os) wrapper: Vec<OsString>,
    /// A Landlock ruleset.
    pub(super) ruleset: Option<Arc<OwnedFd>>,
    /// A seccomp program.
    pub(super) filter: Vec<u64>,
    /// The filter holds some calls until they are answered.
    pub(super) filter_asks: bool,
    /// The command is code that nobody has read.
    pub(super) is_untrusted: bool,
    /// The sandbox that the command starts in, with its folder there. The other fields are then not in use.
    pub(super) kept: Option<(Arc<KeptSandbox>, PathBuf)>,
}

impl Restrictions {
    /// The words that go before a command. On Linux they do not depend on its terminal.
    pub(in crate::os) fn wrapper(&self, _terminal: Option<&OsStr>) -> Vec<OsString> {
        self.wrapper.clone()
    }
}

/// A back end that works on this machine.
pub(crate) struct Engine {
    mechanism: Mechanism,
    launcher: Launcher,
}

enum Mechanism {
    Bubblewrap(PathBuf),
    Landlock(Landlock),
}

impl Engine {
    /// Tries `backend`. `find_program` looks for a program that it needs, where no confined command can write.
    pub(crate) fn new(
        backend: Backend,
        launcher: Launcher,
        find_program: impl Fn(&str) -> Option<PathBuf>,
    ) -> Result<Self, Unavailable> {
        if !Launcher::AVAILABLE.contains(&Launcher::Linux) {
            return Err(Unavailable::permanently("the sandbox on Linux is only for x86-64 and ARM64"));
        }
        match backend {
            Backend::Seatbelt => Err(Unavailable::permanently("Seatbelt is part of macOS")),
            Backend::Bubblewrap if launcher == Launcher::Posix => {
                Err(Unavailable::permanently("the POSIX launcher does not use bubblewrap"))
            }
            Backend::Bubblewrap => {
                let Some(program) = find_program("bwrap") else {
                    return Err(Unavailable::permanently("bubblewrap (bwrap) is not on PATH"));
                };
                bubblewrap::check(&program)?;
                Ok(Self { mechanism: Mechanism::Bubblewrap(program), launcher })
            }
            Backend::Landlock => Ok(Self { mechanism: Mechanism::Landlock(Landlock::new()?), launcher }),
        }
    }

    pub(crate) fn backend(&self) -> Backend {
        match self.mechanism {
            Mechanism::Bubblewrap(_) => Backend::Bubblewrap,
            Mechanism::Landlock(_) => Backend::Landlock,
        }
    }

    /// Whether a command is kept from signalling processes outside its sandbox.
    pub(crate) fn confines_signals(&self) -> bool {
        self.backend() == Backend::Bubblewrap || landlock::confines_signals()
    }

    /// Whether it can enforce [`Policy::sockets`].
    pub(crate) fn closes_sockets(&self) -> bool {
        landlock::closes_sockets() || (self.backend() == Backend::Bubblewrap && broker::is_supported())
    }

    /// Whether [`Self::keep`] works.
    pub(crate) fn keeps_sandboxes(&self) -> bool {
        self.launcher == Launcher::Linux
    }

    /// Starts a sandbox that enforces `policy` for all the commands that are started in it.
    pub(crate) fn keep(&self, policy: &Policy) -> io::Result<KeptSandbox> {
        // The stamps come first, so that a change during the set-up makes the sandbox outdated.
        let stamps = match self.mechanism {
            Mechanism::Bubblewrap(_) => Stamps::take(policy, &[]),
            Mechanism::Landlock(_) => landlock::stamps(policy),
        };
        refuse_moved_paths(policy)?;
        bubblewrap::clear_mount_points(policy);
        KeptSandbox::start(&self.compile(policy, Path::new("/"))?, policy, stamps)
    }

    /// Compiles `policy` for one command that starts in `folder`.
    pub(crate) fn compile(&self, policy: &Policy, folder: &Path) -> io::Result<Restrictions> {
        let mut restrictions = Restrictions::default();
        match &self.mechanism {
            Mechanism::Landlock(landlock) => restrictions.ruleset = Some(landlock.ruleset(policy)?),
            Mechanism::Bubblewrap(program) => {
                restrictions.wrapper = bubblewrap::command_line(program, policy, folder);
                match &policy.sockets {
                    Some(listed) if landlock::closes_sockets() => {
                        restrictions.ruleset = Some(landlock::sockets_ruleset(listed)?);
                    }
                    listed => restrictions.filter_asks = listed.is_some(),
                }
            }
        }
        restrictions.filter = seccomp::for_commands(policy, self.backend(), restrictions.filter_asks);
        Ok(restrictions)
    }

    /// Like [`Self::compile`], for untrusted code. That also loses the system calls that could get round its quota.
    pub(crate) fn compile_untrusted(&self, policy: &Policy, folder: &Path) -> io::Result<Restrictions> {
        let filter = seccomp::untrusted(self.backend());
        Ok(Restrictions { filter, filter_asks: true, is_untrusted: true, ..self.compile(policy, folder)? })
    }
}

/// Fails if a symlink has taken the place of a path that is to be opened up, since its target would be opened instead.
fn refuse_moved_paths(policy: &Policy) -> io::Result<()> {
    for (path, permission) in policy.boundaries() {
        if permission != Permission::Hidden && path.canonicalize().is_ok_and(|real| real != path) {
            return Err(io::Error::other(format!("{} now leads through a symlink", path.display())));
        }
    }
    Ok(())
}
