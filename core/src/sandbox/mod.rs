//! Decides what a caller's commands may touch.
//!
//! The answer is a `Policy`, which is plain data: `shell_policy` makes it for the shell tools, and `named` for
//! untrusted code. `os::sandbox` enforces it with the back end that works here, and `process` starts the commands under
//! the resulting [`Confinement`]. What a back end cannot enforce is reported by [`Sandbox::findings`], and never
//! assumed.
//!
//! A job begins in `confine`. Between jobs, `callers` keeps each caller's sandbox, `scratch` space and `grants`. With
//! `sandbox.allow_hosts`, the only way out is the `proxy`.

mod caches;
mod callers;
mod confine;
mod findings;
mod git;
mod grants;
mod hint;
mod kept_results;
mod named;
mod private_folders;
mod proxy;
mod scratch;
mod shell_policy;
mod summary;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use callers::{CallerState, Callers, Key, Lease};
#[cfg(feature = "cli")]
pub(crate) use findings::{Finding, Rule};
use named::Python;
use once_cell::race::OnceBox;
use proxy::Proxy;
#[cfg(fuzzing)]
pub(crate) use proxy::requested_destination;
pub(crate) use scratch::Scratch;
use shell_policy::ShellPolicy;
pub(crate) use summary::Summary;

use crate::os::sandbox::{BACKENDS, Backend, Engine, Restrictions};
use crate::os::{PerProcess, lock, user};
use crate::outcome::{Result, SetupError, ToolError, error};
use crate::policy::ShellState;
use crate::settings::{self, Config, Mode};
use crate::text::clip;
use crate::tool::Caller;
use crate::workspace::Workspace;

/// The sandbox that a job's commands start in. The default is none.
///
/// The fields are dropped in this order, so a sandbox has ended before its folders are removed.
#[derive(Default)]
pub(crate) struct Confinement {
    pub(crate) summary: Summary,
    pub(crate) restrictions: Option<Restrictions>,
    _proxy: Option<Proxy>,
    _lease: Option<Lease>,
    /// It stays for as long as any job uses it.
    pub(crate) scratch: Option<Arc<Scratch>>,
}

fn setup_failed(error: std::io::Error) -> ToolError {
    error!(Failed, "the sandbox could not be set up: {error}. Try again, or tell the user.")
}

/// What outcomes call a back end.
pub(crate) fn name(backend: Option<Backend>) -> &'static str {
    match backend {
        Some(Backend::Bubblewrap) => "bubblewrap",
        Some(Backend::Landlock) => "landlock",
        Some(Backend::Seatbelt) => "seatbelt",
        None => "none",
    }
}

/// The back end that works on this machine, or why none does.
type Detection = Result<Engine, String>;

/// Confines the commands that run in one workspace.
pub(crate) struct Sandbox {
    config: Config,
    workspace: Arc<Workspace>,
    shell_policy: ShellPolicy,
    // These two are found at first use, since that takes milliseconds. Their cells have no lock, because a child that
    // is forked during the search would wait on it for ever.
    detection: Arc<OnceBox<Detection>>,
    python: OnceBox<Python>,
    /// All the workspaces of a kit share this, so that its limits hold for the whole kit.
    callers: Arc<PerProcess<Arc<Callers>>>,
}

impl Sandbox {
    /// Makes a sandbox for the roots in `config`. One for a kit's further workspace names the kit's `first`.
    pub(crate) fn new(config: Config, workspace: Arc<Workspace>, first: Option<&Self>) -> Result<Self, SetupError> {
        let refused = |problem: String| SetupError(format!("settings: `sandbox`: {problem}"));
        config.sandbox.check().map_err(refused)?;
        let shell_policy = ShellPolicy::new(&config, &workspace.rules).map_err(refused)?;
        let callers = first.map(|first| first.callers.clone()).unwrap_or_default();
        Ok(Self { config, workspace, shell_policy, detection: Arc::default(), python: OnceBox::new(), callers })
    }

    /// A sandbox for the commands of one storage location. The folders are as in [`ShellPolicy::within`].
    pub(crate) fn within(&self, workspace: Arc<Workspace>, own: &[PathBuf], shared: &[PathBuf]) -> Self {
        let shell_policy = self.shell_policy.within(&workspace.rules, own, shared);
        self.derived(workspace, shell_policy)
    }

    /// A sandbox for `caller`, whose `workspace` is a part of this one's.
    pub(crate) fn narrowed(&self, workspace: Arc<Workspace>, caller: &Caller) -> Self {
        let shell_policy = self.shell_policy.narrowed(&workspace.rules, caller.roots.is_some());
        let mut sandbox = self.derived(workspace, shell_policy);
        sandbox.config.read_only |= caller.read_only;
        sandbox
    }

    fn derived(&self, workspace: Arc<Workspace>, shell_policy: ShellPolicy) -> Self {
        Self {
            config: self.config.clone(),
            workspace,
            shell_policy,
            detection: self.detection.clone(),
            python: OnceBox::new(),
            callers: self.callers.clone(),
        }
    }

    /// Finds the back end, unless that has been done.
    ///
    /// An error means that a shortage got in the way. That is not remembered, and no weaker back end is taken instead.
    fn detect(&self) -> Result<&Detection> {
        self.detection.get_or_try_init(|| self.try_backends().map(Box::new))
    }

    fn try_backends(&self) -> Result<Detection> {
        let candidates = match self.config.sandbox.backend {
            Some(settings::Backend::Bubblewrap) => &[Backend::Bubblewrap],
            Some(settings::Backend::Landlock) => &[Backend::Landlock],
            Some(settings::Backend::Seatbelt) => &[Backend::Seatbelt],
            None => BACKENDS,
        };
        let mut reasons = Vec::new();
        for &backend in candidates {
            let find_program = |name: &str| self.shell_policy.find_trusted_program(name);
            let unavailable = match Engine::new(backend, self.config.launcher(), find_program) {
                Ok(engine) => return Ok(Ok(engine)),
                Err(unavailable) => unavailable,
            };
            let reason = match unavailable.output {
                Some(output) => format!("{} ({})", unavailable.reason, clip(output.trim(), 200)),
                None => unavailable.reason,
            };
            if unavailable.is_temporary {
                return Err(error!(
                    Failed,
                    "the sandbox could not be set up just now, so nothing was run: {reason}. Try again."
                ));
            }
            reasons.push(reason);
        }
        if reasons.is_empty() {
            return Ok(Err("Toolhaft has no sandbox for this operating system".into()));
        }
        Ok(Err(reasons.join(", and ")))
    }

    /// The back end that works here, or why there is none at the moment.
    fn engine(&self) -> Result<&Engine, String> {
        let detection = self.detect().map_err(|shortage| shortage.to_string())?;
        detection.as_ref().map_err(String::clone)
    }

    /// The back end that confines the shell tools, or why none does.
    fn shell_engine(&self) -> Result<&Engine, String> {
        if self.config.sandbox.mode == Mode::Off {
            return Err("the sandbox is off".into());
        }
        self.engine()
    }

    pub(crate) fn backend(&self) -> Option<Backend> {
        self.shell_engine().ok().map(Engine::backend)
    }

    /// The workspace as `caller` has it: with its scratch space, once it has one.
    pub(crate) fn workspace_of(&self, caller: &Caller) -> Arc<Workspace> {
        match self.find_caller(caller).and_then(|state| lock(&state.scratch_space).clone()) {
            Some(space) => Arc::new(self.workspace.with_scratch(&space)),
            None => self.workspace.clone(),
        }
    }

    /// What the caller's next command takes over from its earlier ones, if the shell keeps that.
    pub(crate) fn shell_state(&self, caller: &Caller) -> Arc<Mutex<ShellState>> {
        self.caller_state(caller).shell_state.clone()
    }

    fn find_caller(&self, caller: &Caller) -> Option<Arc<CallerState>> {
        self.callers.existing()?.find(self.key_of(caller))
    }

    fn caller_state(&self, caller: &Caller) -> Arc<CallerState> {
        self.callers.get().get(self.key_of(caller))
    }

    /// Two views of one user share nothing if their folders differ, or the narrower could use the other's processes.
    fn key_of(&self, caller: &Caller) -> Key {
        let mut hasher = blake3::Hasher::new();
        hasher.update(caller.owner().as_bytes());
        hasher.update(&[0, self.shell_policy.is_derived.into(), self.shell_policy.has_siblings().into()]);
        for root in &self.workspace.rules.roots {
            hasher.update(user::path_bytes(&root.path));
            hasher.update(&[0, root.writable.into()]);
        }
        hasher.finalize()
    }

    /// Whether `program`, which must reach the user's desktop, may start with no sandbox.
    pub(crate) fn exempts(&self, program: &Path) -> bool {
        let settings = &self.config.sandbox;
        settings.mode != Mode::Required
            && settings.network
            && !settings.strict
            && !settings.closes_sockets()
            && !self.config.read_only
            && !self.shell_policy.has_siblings()
            && self.shell_policy.is_trusted(program)
    }

    /// Ends the kit's sandboxes and removes its scratch spaces, as soon as no job uses them.
    pub(crate) fn close(&self) {
        if let Some(callers) = self.callers.existing() {
            callers.close();
        }
    }
}
