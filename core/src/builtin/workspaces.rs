//! Finds the workspace that a call works in.
//!
//! Most calls use the kit's own. An MCP client's roots, a bound caller and a storage location each have another, which
//! is made at its first use and costs no system resources until a command runs in it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::files::Files;
use super::shell::Shell;
use crate::os::path::with_slashes;
use crate::os::{PerProcess, lock};
use crate::outcome::{Result, SetupError, error};
use crate::pipeline::CallerSpaces;
use crate::policy::ShellState;
use crate::settings::{Settings, Toolset, environment, with_environment};
use crate::tool::{Caller, Environment, ToolContext};
use crate::workspace::Workspace;

/// Past this many, the one that was used longest ago is dropped. Its history is on disk, and it is made again if
/// needed.
const MAX_KEPT: usize = 256;

/// The file and shell tools' state for one set of roots.
#[derive(Clone)]
pub(crate) struct Rooted {
    pub(crate) files: Arc<Files>,
    pub(crate) shell: Arc<Shell>,
}

/// A storage location. All its paths are real.
#[derive(Clone, PartialEq)]
pub(super) struct LocationFolders {
    pub(super) folder: PathBuf,
    /// The folders of those of the caller's locations that exist.
    pub(super) own: Vec<PathBuf>,
    /// The folders that callers share, if they exist.
    pub(super) shared: Vec<PathBuf>,
}

/// All that tells one workspace of a kit from another.
#[derive(Default, PartialEq)]
struct Key {
    client_roots: Option<Vec<PathBuf>>,
    caller_roots: Option<Vec<String>>,
    read_only: bool,
    location: Option<LocationFolders>,
}

pub(crate) struct Workspaces {
    /// The kit's own.
    pub(crate) main: Rooted,
    settings: Settings,
    /// The host's variables when the kit was made. A client names its roots on one of our threads, which has none.
    variables: Arc<Environment>,
    /// The one that was used last comes last.
    others: PerProcess<Mutex<VecDeque<(Key, Rooted)>>>,
}

impl Rooted {
    fn new(shell: Shell) -> Self {
        Self { files: Files::new(shell.workspace.clone()), shell: Arc::new(shell) }
    }

    /// The file tools' state as `caller` has it, which includes its scratch space and its memory.
    pub(crate) fn files_of(&self, caller: &Caller) -> Arc<Files> {
        let workspace = self.shell.sandbox.workspace_of(caller);
        let with_memory = workspace.with_memory(caller, self.shell.config.read_only);
        self.files.in_view(with_memory.map_or(workspace, Arc::new))
    }
}

impl Workspaces {
    pub(crate) fn new(settings: &Settings, workspace: Workspace) -> Result<Arc<Self>, SetupError> {
        let main = Rooted::new(Shell::new(Arc::new(workspace), settings.config.clone(), None)?);
        Ok(Arc::new(Self { main, settings: settings.clone(), variables: environment(), others: PerProcess::new() }))
    }

    pub(crate) fn files(&self, context: &ToolContext) -> Result<Arc<Files>> {
        Ok(self.of(context)?.files_of(context.caller()))
    }

    pub(crate) fn shell(&self, context: &ToolContext) -> Result<Arc<Shell>> {
        Ok(self.of(context)?.shell)
    }

    fn of(&self, context: &ToolContext) -> Result<Rooted> {
        let caller = context.caller();
        // The host has chosen a caller's roots, so a client cannot choose others.
        let client_roots = context.services().client_roots().filter(|_| caller.roots.is_none());
        self.of_caller(caller, client_roots)
    }

    pub(crate) fn of_caller(&self, caller: &Caller, client_roots: Option<&[PathBuf]>) -> Result<Rooted> {
        let outer = match client_roots {
            Some(roots) => self.of_client(roots)?,
            None => self.main.clone(),
        };
        if !caller.has_own_workspace() {
            return Ok(outer);
        }
        let key = Key { client_roots: client_roots.map(Into::into), ..Key::of(caller) };
        self.get_or_make(key, || Ok(Rooted::new(outer.shell.narrowed(caller)?)))
    }

    /// The workspace whose roots are an MCP client's, in place of the kit's default root.
    pub(crate) fn of_client(&self, roots: &[PathBuf]) -> Result<Rooted> {
        let make = || {
            let mut settings = self.settings.clone();
            settings.config.roots = Some(roots.into());
            let workspace = Arc::new(Workspace::new(&settings)?);
            let shell = Shell::new(workspace, settings.config, Some(&self.main.shell))?;
            if self.settings.config.has(Toolset::Shell) {
                shell.sandbox.verify()?;
            }
            Ok(Rooted::new(shell))
        };
        let key = Key { client_roots: Some(roots.into()), ..Key::default() };
        self.get_or_make(key, || with_environment(self.variables.clone(), make))
    }

    pub(super) fn of_location(&self, caller: &Caller, location: &LocationFolders) -> Result<Rooted> {
        let outer = self.of_caller(caller, None)?;
        // A location is outside the roots as a rule. One that is not must not lead a caller out of its own.
        let kit_roots = &self.main.shell.workspace.rules.roots;
        let leads_out = |folder: &PathBuf| {
            let overlaps = kit_roots.iter().any(|root| root.path.starts_with(folder) || folder.starts_with(&root.path));
            caller.roots.is_some() && overlaps && outer.shell.workspace.rules.root_of(folder).is_none()
        };
        if leads_out(&location.folder) {
            return Err(error!(
                Denied,
                "that location is among the kit's roots, and outside this caller's. Use another location."
            ));
        }
        let mut location = location.clone();
        location.own.retain(|folder| !leads_out(folder));
        let key = Key { location: Some(location.clone()), ..Key::of(caller) };
        self.get_or_make(key, || Ok(Rooted::new(outer.shell.within(&location))))
    }

    /// Returns `caller` with the real paths of its roots. It fails unless each is a folder that the kit allows.
    pub(crate) fn checked(&self, caller: &Caller) -> Result<Caller> {
        let mut checked = caller.clone();
        for root in checked.roots.iter_mut().flatten() {
            *root = self.main.shell.workspace.caller_root(root)?.to_string_lossy().into_owned();
        }
        Ok(checked)
    }

    fn get_or_make(&self, key: Key, make: impl FnOnce() -> Result<Rooted>) -> Result<Rooted> {
        let mut kept = lock(self.others.get());
        let known = kept.iter().rposition(|(known, _)| *known == key).and_then(|index| kept.remove(index));
        let rooted = match known {
            Some((_, rooted)) => rooted,
            None => make()?,
        };
        kept.push_back((key, rooted.clone()));
        // While a tracked command runs, edits must go through the very workspace that tracks it.
        if kept.len() > MAX_KEPT
            && let Some(oldest) = kept.iter().position(|(_, rooted)| !rooted.shell.workspace.has_commands())
        {
            let dropped = kept.remove(oldest);
            // Closing its snapshot takes time, which other calls need not wait for.
            drop(kept);
            drop(dropped);
        }
        Ok(rooted)
    }

    /// Lets go of the snapshots, sandboxes and scratch spaces that no job uses.
    pub(crate) fn close(&self) {
        let others = self.others.existing().map(|kept| std::mem::take(&mut *lock(kept))).unwrap_or_default();
        for rooted in others.iter().map(|(_, rooted)| rooted).chain([&self.main]) {
            rooted.shell.workspace.stop_tracking();
        }
        self.main.shell.sandbox.close();
    }
}

impl CallerSpaces for Workspaces {
    fn keep_result(&self, context: &ToolContext, text: &str) -> Option<String> {
        let path = self.shell(context).ok()?.sandbox.keep_result(context.caller(), text)?;
        Some(with_slashes(&path.to_string_lossy()).into_owned())
    }

    fn shell_state(&self, context: &ToolContext) -> Option<Arc<Mutex<ShellState>>> {
        if !self.settings.config.may_keep_shell_state() {
            return None;
        }
        Some(self.shell(context).ok()?.sandbox.shell_state(context.caller()))
    }
}

impl Key {
    fn of(caller: &Caller) -> Self {
        Self { caller_roots: caller.roots.clone(), read_only: caller.read_only, ..Self::default() }
    }
}
