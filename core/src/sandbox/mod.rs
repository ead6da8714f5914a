//! OS confinement for commands: bubblewrap where it works, else Landlock and seccomp.
//!
//! A [`Layout`] says what a command may read and write. A back end turns it into a [`Confinement`],
//! which `process` applies as it starts the command. What a back end cannot do is reported by
//! [`Sandbox::findings`], and never assumed.

mod bubblewrap;
mod caches;
mod findings;
mod landlock;
mod layout;
mod named;
mod scratch;
mod seccomp;
mod shell_policy;
mod shortage;

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use once_cell::race::OnceBox;

pub(crate) use findings::hint;
pub(crate) use scratch::Scratch;
#[cfg(target_os = "linux")]
pub(crate) use shortage::is_passing;

use crate::outcome::{Result, SetupError, ToolError, error};
use crate::policy::Variables;
use crate::settings::{Backend, Config, Mode};
use crate::tool::ToolContext;
use crate::workspace::Workspace;
use layout::Layout;
use shell_policy::ShellPolicy;
use shortage::Unavailable;

/// Runs a short, trusted program with no sandbox, and gives all that it printed.
pub(crate) type Probe = fn(&[OsString], &Variables) -> std::io::Result<String>;

/// How to start one command.
#[derive(Default)]
pub(crate) struct Confinement {
    pub(crate) backend: Option<Backend>,
    pub(crate) is_offline: bool,
    /// A program and its arguments, which the keeper's command line follows.
    pub(crate) wrapper: Vec<OsString>,
    pub(crate) ruleset: Option<Arc<OwnedFd>>,
    /// A seccomp program.
    pub(crate) filter: Vec<u64>,
    /// For the whole tree: processes and threads, and bytes of memory.
    pub(crate) quota: Option<(u64, u64)>,
    /// The temporary folder stays as long as any job that uses it.
    pub(crate) scratch: Option<Arc<Scratch>>,
}

/// What outcomes call a back end.
pub(crate) fn name(backend: Option<Backend>) -> &'static str {
    backend.map_or("none", |backend| if backend == Backend::Bubblewrap { "bubblewrap" } else { "landlock" })
}

pub(crate) struct Sandbox {
    keys: Config,
    workspace: Arc<Workspace>,
    workplace: ShellPolicy,
    probe: Probe,
    /// The back end that works here, or why none does. Found at first use, since trying takes milliseconds.
    ///
    /// These cells have no lock, which a child that is forked during the trial would wait on for ever.
    engine: Arc<OnceBox<Result<Engine, String>>>,
    python: OnceBox<(PathBuf, PathBuf)>,
}

enum Engine {
    Bubblewrap(PathBuf),
    Landlock(landlock::Landlock),
}

impl Engine {
    fn backend(&self) -> Backend {
        if matches!(self, Self::Bubblewrap(_)) { Backend::Bubblewrap } else { Backend::Landlock }
    }

    fn confine(&self, layout: &Layout, folder: &Path, filter: seccomp::Filter) -> Result<Confinement> {
        let mut confinement =
            Confinement { backend: Some(self.backend()), is_offline: !layout.network, ..Confinement::default() };
        confinement.filter = filter.compile(self.backend());
        match self {
            Self::Bubblewrap(program) => confinement.wrapper = bubblewrap::command(program, layout, folder),
            Self::Landlock(landlock) => {
                confinement.ruleset = Some(landlock.ruleset(layout).map_err(not_set_up)?);
            }
        }
        Ok(confinement)
    }
}

fn not_set_up(error: std::io::Error) -> ToolError {
    error!(Failed, "the sandbox could not be set up: {error}.")
}

impl Sandbox {
    pub(crate) fn new(keys: Config, workspace: Arc<Workspace>, probe: Probe) -> Result<Self, SetupError> {
        let workplace = ShellPolicy::survey(&keys, &workspace.rules)
            .map_err(|problem| SetupError(format!("settings: `sandbox`: {problem}")))?;
        Ok(Self { keys, workspace, workplace, probe, engine: Arc::default(), python: OnceBox::new() })
    }

    /// For commands that belong to one location: see [`ShellPolicy::within`].
    pub(crate) fn within(&self, workspace: Arc<Workspace>, own: &[PathBuf], shared: &[PathBuf]) -> Self {
        let workplace = self.workplace.within(&workspace.rules, own, shared);
        let (keys, engine) = (self.keys.clone(), self.engine.clone());
        Self { keys, workspace, workplace, probe: self.probe, engine, python: OnceBox::new() }
    }

    /// The back end that works here, or why none does. An error means that a shortage kept it from being
    /// found out. That is not remembered, and no weaker back end is taken in the meantime.
    fn find_engine(&self) -> Result<&Result<Engine, String>> {
        let landlock = || landlock::Landlock::new().map(Engine::Landlock);
        let choose = || {
            if self.keys.sandbox.backend == Some(Backend::Landlock) {
                return Ok(landlock());
            }
            match bubblewrap::find(self.workplace.trusted_program("bwrap"), self.probe) {
                Ok(program) => Ok(Ok(Engine::Bubblewrap(program))),
                Err(Unavailable::ForNow(why)) => Err(error!(
                    Failed,
                    "the sandbox could not be set up just now, so nothing was run: {why}. Try again."
                )),
                Err(Unavailable::ForGood(why)) if self.keys.sandbox.backend.is_some() => Ok(Err(why)),
                Err(Unavailable::ForGood(why)) => Ok(landlock().map_err(|second| format!("{why}, and {second}"))),
            }
        };
        self.engine.get_or_try_init(|| choose().map(Box::new))
    }

    fn engine(&self) -> Result<&Engine, String> {
        let found = self.find_engine().map_err(|shortage| shortage.to_string())?;
        found.as_ref().map_err(String::clone)
    }

    /// What confines the shell tools.
    fn shell_engine(&self) -> Option<&Engine> {
        (self.keys.sandbox.mode != Mode::Off).then(|| self.engine().ok()).flatten()
    }

    /// A sandbox that was demanded and cannot be had stops the kit from starting.
    pub(crate) fn verify(&self) -> Result<(), SetupError> {
        let keys = &self.keys.sandbox;
        if keys.mode == Mode::Off || (keys.mode == Mode::Auto && keys.backend.is_none()) {
            return Ok(());
        }
        let refuse = |problem: &str| {
            SetupError(format!("settings: `sandbox` cannot be enforced here: {problem}. `toolhaft doctor` says more."))
        };
        self.engine().map_err(|problem| refuse(&problem))?;
        match self
            .findings()
            .into_iter()
            .find(|finding| finding.is_vital && keys.mode == Mode::Required && finding.gap.is_some())
        {
            Some(finding) => {
                Err(refuse(&format!("\"{}\" does not hold, since {}", finding.rule, finding.gap.unwrap_or_default())))
            }
            None => Ok(()),
        }
    }

    /// How to start a shell tool's command in `folder`. It also gives the command a temporary folder.
    pub(crate) fn confine(
        &self,
        context: &ToolContext,
        folder: &Path,
        variables: &mut Variables,
    ) -> Result<Confinement> {
        self.require_demands()?;
        let Some(engine) = self.shell_engine() else { return Ok(Confinement::default()) };
        let scratch = self
            .workplace
            .scratch()
            .map_err(|error| error!(Failed, "the sandbox's temporary folder could not be made: {error}."))?;
        let mut layout = self.workplace.layout(Some(scratch.path()));
        if self.keys.sandbox.strict {
            shell_policy::add_denied(&mut layout, &self.workspace, context)?;
            if self.keys.default_deny != Some(false) {
                self.workplace.protect_git(&mut layout).map_err(not_set_up)?;
            }
        }
        self.workplace.redirect(scratch.path(), variables);
        let filter = if layout.network { seccomp::Filter::None } else { seccomp::Filter::Offline };
        Ok(Confinement { scratch: Some(scratch), ..engine.confine(&layout, folder, filter)? })
    }

    /// Whether `program`, which must reach the user's desktop, may start with no sandbox.
    pub(crate) fn exempts(&self, program: &Path) -> bool {
        let keys = &self.keys.sandbox;
        keys.mode != Mode::Required
            && keys.network
            && !keys.strict
            && !self.keys.read_only
            && self.workplace.is_trusted(program)
    }

    /// Removes the temporary folder, once no job uses it.
    pub(crate) fn close(&self) {
        self.workplace.release_scratch();
    }
}
