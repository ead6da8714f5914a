//! Makes a kit's parts from its settings.

use std::path::Path;
use std::sync::Arc;

use super::{Parts, Toolkit};
use crate::builtin::files::{self, Files};
use crate::builtin::images;
use crate::builtin::shell::{self, Shell};
use crate::builtin::storage::{self, Storage};
use crate::outcome::SetupError;
use crate::pipeline::{Pipeline, Registry};
use crate::policy::check_variable;
use crate::settings::{Config, Settings, Toolset, absolute};
use crate::workspace::Workspace;

impl Toolkit {
    /// A kit that has not yet reached its `mcp_servers`.
    pub(crate) fn unconnected(settings: Settings) -> Result<Self, SetupError> {
        let kit = Self::assemble(settings)?;
        kit.verify_sandbox().map(|()| kit)
    }

    pub(super) fn verify_sandbox(&self) -> Result<(), SetupError> {
        let runs_commands = self.0.pipeline.keys.has(Toolset::Shell) || self.0.pipeline.keys.has(Toolset::Storage);
        if runs_commands { self.0.shell.sandbox.verify() } else { Ok(()) }
    }

    /// An unconnected kit whose sandbox may not be able to do what the settings demand.
    pub(crate) fn assemble(mut settings: Settings) -> Result<Self, SetupError> {
        let audit_log = settings.keys.audit_log.as_deref().map(|path| absolute(path, Path::new("."))).transpose();
        settings.keys.audit_log =
            audit_log.map_err(|problem| SetupError(format!("settings: `audit_log`: {problem}")))?;
        settings
            .keys
            .settle_store()
            .map_err(|problem| SetupError(format!("{}: `store`: {problem}", settings.source())))?;
        let (keys, workspace) = (&settings.keys, Arc::new(Workspace::new(&settings)?));
        let locations = settings.locations()?;
        for (name, value) in &keys.env.set {
            check_variable(name, value).map_err(|problem| SetupError(format!("settings: `env.set`: {problem}")))?;
        }
        let (files, shell) = (Files::new(workspace.clone()), Shell::new(workspace, keys.clone(), Arc::default())?);
        let storage = Storage::new(locations, files.workspace.clone(), shell.clone());
        let registry =
            Registry::new(keys, &[&files::NAMES[..], &shell::NAMES, &storage::NAMES, &images::NAMES].concat())?;
        add_rooted_tools(&registry, keys, &files, &shell)?;
        if keys.has(Toolset::Storage) {
            storage::tools(&storage, keys.read_only).try_for_each(|(offered, tool)| registry.add(tool, offered))?;
        }
        if keys.has(Toolset::Images) {
            images::tools(keys)?.into_iter().try_for_each(|tool| registry.add(tool, true))?;
        }
        #[cfg(feature = "store")]
        let backend = crate::tasks::backend(keys)?;
        #[cfg(not(feature = "store"))]
        let backend = Err(crate::outcome::error!(Unsupported, "this build has no store. Turn on the feature `store`."));
        let roots = files.workspace.rules.roots.iter().map(|root| root.path.clone()).collect();
        let pipeline = Arc::new(Pipeline::new(keys.clone(), registry, backend, roots)?);
        Ok(Self(Arc::new(Parts {
            pipeline,
            files,
            shell,
            storage,
            settings,
            mounts: Default::default(),
            servers: Default::default(),
        })))
    }
}

/// The built-in tools that work in the roots.
pub(super) fn add_rooted_tools(
    registry: &Registry,
    keys: &Config,
    files: &Arc<Files>,
    shell: &Arc<Shell>,
) -> Result<(), SetupError> {
    if keys.has(Toolset::Files) {
        for tool in files::tools(files) {
            let offered = !keys.read_only || tool.spec.read_only == Some(true);
            registry.add(tool, offered)?;
        }
    }
    if keys.has(Toolset::Shell) {
        shell::tools(shell).into_iter().try_for_each(|(offered, tool)| registry.add(tool, offered))?;
    }
    Ok(())
}
