//! Makes a copy of the built-in tools for each set of roots that an MCP client names.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::assembly::add_rooted_tools;
use super::{Parts, Toolkit};
use crate::builtin::files::Files;
use crate::builtin::shell::Shell;
use crate::mcp::Reroot;
use crate::os::path::RealPath;
use crate::os::{PerProcess, lock};
use crate::outcome::{Result, error};
use crate::pipeline::Registry;
use crate::policy::Access;
use crate::settings::{Toolset, environment, with_environment};
use crate::workspace::Workspace;

/// How many sets of roots keep their tools. The least recently used set goes first, and with it go its temporary
/// folder and its list of changes to undo.
const MAX_ROOT_SETS: usize = 64;

struct RootSet {
    roots: Vec<PathBuf>,
    tools: Arc<Registry>,
    shell: Arc<Shell>,
}

/// The sets of roots that have tools, the most recently used first.
#[derive(Default)]
pub(super) struct Rerooted(PerProcess<Mutex<VecDeque<RootSet>>>);

impl Rerooted {
    pub(super) fn close(&self) {
        let Some(sets) = self.0.existing() else { return };
        for set in lock(sets).iter() {
            set.shell.sandbox.close();
            set.shell.workspace.stop_tracking();
        }
    }
}

impl Toolkit {
    /// The function that gives a server the tools for a client's roots. It is `None` if the settings name folders, or
    /// if no tool would use them.
    pub(super) fn reroot(&self) -> Option<Reroot> {
        let config = &self.0.pipeline.config;
        let names_folders = config.roots.is_some() || !config.read_only_roots.is_empty();
        let uses_roots = config.has(Toolset::Files) || config.has(Toolset::Shell);
        if names_folders || !uses_roots {
            return None;
        }
        let parts = Arc::downgrade(&self.0);
        // A client names its roots on one of our threads, so the host's variables are read here.
        let variables = environment();
        Some(Box::new(move |urls, is_trusted| {
            let parts = parts.upgrade().ok_or_else(|| error!(Cancelled, "this toolkit has been closed."))?;
            with_environment(variables.clone(), || parts.tools_in(urls, is_trusted))
        }))
    }
}

impl Parts {
    /// Gives the tools for the roots at `urls`. A client that is not trusted can only narrow the default root, and gets
    /// `None`, which means the kit's own tools, if none of its roots does that.
    fn tools_in(&self, urls: &[String], is_trusted: bool) -> Result<Option<Arc<Registry>>> {
        let default = &self.files.workspace;
        let folders =
            urls.iter().filter_map(|url| default.parse(url).ok()?.real_path().ok()).filter(|path| path.is_dir());
        // A glob is matched from a root down, so `config/keys` would not hold in a root that is `config` itself.
        let may_narrow = !self.settings.config.deny_paths.iter().any(|rule| crate::policy::spans_folders(rule));
        let is_allowed =
            |path: &PathBuf| is_trusted || (may_narrow && default.rules.refusal(path, true, Access::Read).is_none());
        let roots: Vec<_> = folders.filter(is_allowed).collect();
        if roots.is_empty() && !is_trusted {
            return Ok(None);
        }
        let mut sets = lock(self.servers.rerooted.0.get());
        if let Some(index) = sets.iter().position(|set| set.roots == roots) {
            // Move the set to the front.
            sets.make_contiguous()[..=index].rotate_right(1);
            return Ok(Some(sets[0].tools.clone()));
        }
        let mut settings = self.settings.clone();
        settings.config.roots = Some(roots.clone());
        let workspace = Arc::new(Workspace::new(&settings)?);
        let shell = Shell::new(workspace.clone(), settings.config.clone(), self.shell.jobs.clone())?;
        if settings.config.has(Toolset::Shell) {
            shell.sandbox.verify()?;
        }
        let tools = Arc::new(self.pipeline.registry.empty_copy());
        add_rooted_tools(&tools, &settings.config, &Files::new(workspace), &shell)?;
        sets.truncate(MAX_ROOT_SETS - 1);
        sets.push_front(RootSet { roots, tools: tools.clone(), shell });
        Ok(Some(tools))
    }
}
