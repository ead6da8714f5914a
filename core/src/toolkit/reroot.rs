//! The built-in tools again, for the roots that an MCP client names.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::assembly::add_rooted_tools;
use super::{Parts, Toolkit};
use crate::builtin::files::Files;
use crate::builtin::shell::Shell;
use crate::mcp::Reroot;
use crate::os::{PerProcess, lock};
use crate::outcome::{Result, error};
use crate::pipeline::Registry;
use crate::policy::Access;
use crate::settings::{Toolset, environment, with_environment};
use crate::workspace::Workspace;

/// How many sets of roots keep their tools, by latest use. With a set go its temporary folder and its list of changes to undo.
const KEPT: usize = 64;

struct Site {
    roots: Vec<PathBuf>,
    tools: Arc<Registry>,
    shell: Arc<Shell>,
}

#[derive(Default)]
pub(super) struct Rerooted(PerProcess<Mutex<VecDeque<Site>>>);

impl Rerooted {
    pub(super) fn close(&self) {
        self.0.existing().inspect(|sites| lock(sites).iter().for_each(|site| site.shell.sandbox.close()));
    }
}

impl Toolkit {
    /// `None` if the settings name folders, or no tool would use them.
    pub(super) fn reroot(&self) -> Option<Reroot> {
        let (keys, parts) = (&self.0.pipeline.keys, Arc::downgrade(&self.0));
        let is_open = keys.roots.is_none()
            && keys.read_only_roots.is_empty()
            && (keys.has(Toolset::Files) || keys.has(Toolset::Shell));
        is_open.then(|| -> Reroot {
            // A client names its roots on one of our threads, so the host's variables are read now.
            let variables = environment();
            Box::new(move |urls, is_trusted| {
                let parts = parts.upgrade().ok_or_else(|| error!(Cancelled, "this toolkit has been closed."))?;
                with_environment(variables.clone(), || parts.tools_in(urls, is_trusted))
            })
        })
    }
}

impl Parts {
    /// A client that is not trusted can only narrow the default root.
    fn tools_in(&self, urls: &[String], is_trusted: bool) -> Result<Option<Arc<Registry>>> {
        let default = &self.files.workspace;
        let folders =
            urls.iter().filter_map(|url| default.parse(url).ok()?.canonicalize().ok()).filter(|path| path.is_dir());
        // A glob is matched from a root down, so `config/keys` would not hold in a root that is `config` itself.
        let spans_folders = |rule: &String| {
            !rule.starts_with('/')
                && !rule.starts_with("~/")
                && rule.trim_start_matches("**/").trim_end_matches('/').contains('/')
        };
        let may_narrow = !self.settings.keys.deny_paths.iter().any(spans_folders);
        let is_allowed =
            |path: &PathBuf| is_trusted || (may_narrow && default.rules.refusal(path, true, Access::Read).is_none());
        let roots: Vec<_> = folders.filter(is_allowed).collect();
        if roots.is_empty() && !is_trusted {
            return Ok(None);
        }
        let mut sites = lock(self.servers.rerooted.0.get());
        if let Some(used) = sites.iter().position(|site| site.roots == roots) {
            sites.make_contiguous()[..=used].rotate_right(1);
            return Ok(Some(sites[0].tools.clone()));
        }
        let mut settings = self.settings.clone();
        settings.keys.roots = Some(roots.clone());
        let workspace = Arc::new(Workspace::new(&settings)?);
        let shell = Shell::new(workspace.clone(), settings.keys.clone(), self.shell.jobs.clone())?;
        if settings.keys.has(Toolset::Shell) {
            shell.sandbox.verify()?;
        }
        let tools = Arc::new(self.pipeline.registry.empty_copy());
        add_rooted_tools(&tools, &settings.keys, &Files::new(workspace), &shell)?;
        sites.truncate(KEPT - 1);
        sites.push_front(Site { roots, tools: tools.clone(), shell });
        Ok(Some(tools))
    }
}
