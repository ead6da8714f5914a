//! Decides which of the roots that an MCP client names take the place of the kit's.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Parts, Toolkit};
use crate::mcp::Reroot;
use crate::os::path::RealPath;
use crate::outcome::{Result, error};
use crate::policy::Access;
use crate::settings::Toolset;

impl Toolkit {
    /// The function that gives a server the folders for a client's roots. It is `None` if the settings name folders, or
    /// if no tool would use them.
    pub(super) fn reroot(&self) -> Option<Reroot> {
        let config = &self.0.pipeline.config;
        let names_folders = config.roots.is_some() || !config.read_only_roots.is_empty();
        let uses_roots = config.has(Toolset::Files) || config.has(Toolset::Shell);
        if names_folders || !uses_roots {
            return None;
        }
        let parts = Arc::downgrade(&self.0);
        Some(Box::new(move |urls, is_trusted| {
            let parts = parts.upgrade().ok_or_else(|| error!(Cancelled, "this toolkit has been closed."))?;
            parts.folders_at(urls, is_trusted)
        }))
    }
}

impl Parts {
    /// Gives the folders at `urls`. A client that is not trusted can only narrow the default root, and gets `None`,
    /// which means the kit's own, if none of its roots does that.
    fn folders_at(&self, urls: &[String], is_trusted: bool) -> Result<Option<Arc<[PathBuf]>>> {
        let default = &self.workspaces.main.shell.workspace;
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
        self.workspaces.of_client(&roots)?;
        Ok(Some(roots.into()))
    }
}
