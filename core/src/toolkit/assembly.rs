//! Makes a kit's parts from its settings.

use std::path::Path;
use std::sync::Arc;

use super::{Parts, Toolkit};
use crate::builtin::storage::{self, Storage};
use crate::builtin::{Workspaces, files, images, shell};
use crate::outcome::SetupError;
use crate::pipeline::{Pipeline, Registry, deferred};
use crate::policy::check_variable;
use crate::settings::{Settings, Toolset, absolute};
use crate::workspace::Workspace;

impl Toolkit {
    /// Makes a kit that has not yet connected to its `mcp_servers`.
    pub(crate) fn unconnected(settings: Settings) -> Result<Self, SetupError> {
        let kit = Self::assemble(settings)?;
        kit.verify_sandbox()?;
        Ok(kit)
    }

    /// Fails if the kit runs commands, and its sandbox cannot do what the settings demand.
    pub(super) fn verify_sandbox(&self) -> Result<(), SetupError> {
        let runs_commands = self.0.pipeline.config.has(Toolset::Shell) || self.0.pipeline.config.has(Toolset::Storage);
        if runs_commands { self.0.workspaces.main.shell.sandbox.verify() } else { Ok(()) }
    }

    /// Like [`Self::unconnected`], but leaves the sandbox unverified.
    pub(crate) fn assemble(settings: Settings) -> Result<Self, SetupError> {
        Self::assemble_with(settings, &[&files::NAMES[..], &shell::NAMES, &storage::NAMES, &images::NAMES].concat())
    }

    /// The settings' rules may name the tools in `built_in_names`, even if the kit does not have them.
    pub(super) fn assemble_with(mut settings: Settings, built_in_names: &[&str]) -> Result<Self, SetupError> {
        if let Some(path) = &mut settings.config.audit_log {
            *path = absolute(path, Path::new("."))
                .map_err(|problem| SetupError(format!("settings: `audit_log`: {problem}")))?;
        }
        settings
            .config
            .resolve_store()
            .map_err(|problem| SetupError(format!("{}: `store`: {problem}", settings.source())))?;
        settings.config.resolve_launcher().map_err(SetupError)?;
        let config = &settings.config;
        config.http_address().ip().map_err(|error| SetupError(format!("{}: {error}", settings.source())))?;
        if config.trace_content && !config.tracing {
            return Err(SetupError("settings: `trace_content` needs `tracing`.".into()));
        }
        let workspace = Workspace::new(&settings)?;
        let locations = settings.locations()?;
        for (name, value) in &config.env.set {
            check_variable(name, value).map_err(|problem| SetupError(format!("settings: `env.set`: {problem}")))?;
        }

        let roots = workspace.rules.roots.iter().map(|root| root.path.clone()).collect();
        let workspaces = Workspaces::new(&settings, workspace)?;

        let registry = Registry::new(config, built_in_names)?;
        if config.has(Toolset::Files) {
            for mut tool in files::tools(&workspaces) {
                if config.native_tools && tool.spec.name() == "patch" {
                    files::patch::take_operations(
                        &mut tool,
                        registry.rules.ask.clone(),
                        registry.rules.denylist.clone(),
                    );
                }
                let offered = !config.read_only || tool.spec.read_only == Some(true);
                registry.add(tool, offered)?;
            }
        }
        if config.has(Toolset::Shell) {
            workspaces.main.shell.verify_state()?;
            let lists_cmd = registry.rules.lists("cmd");
            for (offered, tool) in shell::tools(&workspaces, lists_cmd) {
                registry.add(tool, offered)?;
            }
        }
        if config.has(Toolset::Storage) {
            let storage = Storage::new(locations, workspaces.clone());
            for (offered, tool) in storage::tools(&storage, config.read_only) {
                registry.add(tool, offered)?;
            }
        }
        if config.has(Toolset::Images) {
            for tool in images::tools(config)? {
                registry.add(tool, true)?;
            }
        }
        if !config.defer_tools.is_empty() {
            for tool in deferred::tools() {
                registry.add(tool, true)?;
            }
        }

        #[cfg(feature = "store")]
        let backend = crate::tasks::backend(config)?;
        #[cfg(not(feature = "store"))]
        let backend = Err(crate::outcome::error!(Unsupported, "this build has no store. Turn on the feature `store`."));
        let jobs = workspaces.main.shell.jobs.clone();
        let pipeline = Arc::new(Pipeline::new(config.clone(), registry, backend, roots, jobs, workspaces.clone())?);
        Ok(Self(Arc::new(Parts {
            pipeline,
            workspaces,
            settings,
            mounts: Default::default(),
            servers: Default::default(),
        })))
    }
}
