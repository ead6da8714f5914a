//! Prepares the sandbox for one job of the shell tools.

use std::mem::replace;
use std::path::Path;
use std::sync::Arc;

use super::callers::{CallerState, Lease, Resources, RunningSandbox, end_when_idle, is_idle};
use super::proxy::{Proxy, forward_listed_ports};
use super::{Confinement, Sandbox, Scratch, Summary, git, setup_failed};
use crate::os::lock;
use crate::os::sandbox::{Backend, Engine, Network, Permission, Policy};
use crate::outcome::{Result, error};
use crate::policy::{Access, Variables};
use crate::settings::Mode;
use crate::tool::{Caller, ToolContext};
use crate::workspace::{Filter, Follow, Kind, ScratchSpace};

impl Sandbox {
    /// Whether [`Self::confine`] is likely to take too long for the thread of a host's event loop.
    pub(crate) fn is_slow_for(&self, caller: &Caller) -> Result<bool> {
        let settings = &self.config.sandbox;
        if settings.mode == Mode::Off {
            return Ok(false);
        }
        let keeps_sandboxes = self.detect()?.as_ref().is_ok_and(Engine::keeps_sandboxes);
        let must_start = keeps_sandboxes && !self.find_caller(caller).is_some_and(|caller| caller.has_sandbox());
        Ok(settings.strict || settings.uses_proxy() || must_start)
    }

    /// Prepares the sandbox for commands in `folder`, and points `variables` at its scratch space and its proxy.
    pub(crate) fn confine(
        &self,
        context: &ToolContext,
        folder: &Path,
        variables: &mut Variables,
    ) -> Result<Confinement> {
        self.check_enforceable()?;
        let Ok(engine) = self.shell_engine() else { return Ok(Confinement::default()) };
        self.workspace.prepare_undo_folder()?;
        let caller = self.caller_state(context.caller());
        let mut lease = Lease { callers: self.callers.get().clone(), caller: caller.clone(), sandbox: None };
        let scratch = self.scratch_of(&caller)?;
        if engine.backend() != Backend::Bubblewrap && !replace(&mut lock(&caller.resources).has_cache_links, true) {
            self.shell_policy.link_caches(&scratch);
        }
        let mut policy = self.policy_for(context, &caller, &scratch)?;
        if engine.backend() == Backend::Bubblewrap {
            self.shell_policy.replace_folders(&mut policy, &scratch, variables);
        }
        self.shell_policy.redirect(&policy, &scratch, variables);

        let mut summary = Summary {
            backend: Some(engine.backend()),
            is_offline: policy.network == Network::Off,
            closes_sockets: policy.sockets.is_some(),
            has_siblings: self.shell_policy.has_siblings(),
            ..Summary::default()
        };
        if engine.keeps_sandboxes() {
            let (sandbox, is_renewed) = self.kept_sandbox(&caller, engine, &policy)?;
            lease.sandbox = Some(sandbox);
            summary.is_renewed = is_renewed;
        }
        let space = ScratchSpace { folders: scratch.folders(), replacements: policy.replacements().into() };
        *lock(&caller.scratch_space) = Some(Arc::new(space));

        let kept = lease.sandbox.as_ref().map(|sandbox| &sandbox.kept);
        let mut proxy = None;
        if let Network::Proxy { ports } = &mut policy.network {
            let started = Proxy::start(context, &self.config.sandbox, &caller.network, kept, variables);
            let started = proxy.insert(started.map_err(setup_failed)?);
            ports.push(started.port);
            summary.traffic = Some(started.traffic.clone());
        }
        let restrictions = match kept {
            Some(kept) => kept.restrictions(folder),
            None => engine.compile(&policy, folder).map_err(setup_failed)?,
        };
        Ok(Confinement {
            summary,
            restrictions: Some(restrictions),
            _proxy: proxy,
            _lease: Some(lease),
            scratch: Some(scratch),
        })
    }

    /// The caller's scratch space, for a use that needs no sandbox.
    pub(crate) fn scratch_for(&self, caller: &Caller) -> Result<Arc<Scratch>> {
        let state = self.caller_state(caller);
        self.callers.get().trim();
        self.scratch_of(&state)
    }

    /// The caller's scratch space, which is made at its first use, and again if something has removed it.
    fn scratch_of(&self, caller: &CallerState) -> Result<Arc<Scratch>> {
        let mut resources = lock(&caller.resources);
        if let Some(scratch) = resources.scratch.as_ref().filter(|scratch| scratch.exists()) {
            return Ok(scratch.clone());
        }
        let scratch = self.new_scratch()?;
        let space = ScratchSpace { folders: scratch.folders(), replacements: Vec::new() };
        *lock(&caller.scratch_space) = Some(Arc::new(space));
        resources.has_cache_links = false;
        Ok(resources.scratch.insert(scratch).clone())
    }

    pub(super) fn new_scratch(&self) -> Result<Arc<Scratch>> {
        match self.callers.get().new_scratch(&self.workspace.scratch_homes) {
            Ok(scratch) => Ok(Arc::new(scratch)),
            Err(error) => {
                Err(error!(Failed, "the sandbox's temporary folder could not be made: {error}. Tell the user."))
            }
        }
    }

    fn policy_for(&self, context: &ToolContext, caller: &CallerState, scratch: &Scratch) -> Result<Policy> {
        let granted = lock(&caller.granted_folders).clone();
        let mut policy = self.shell_policy.current(Some(scratch), &granted);
        if self.config.sandbox.strict {
            self.apply_path_rules(&mut policy, context)?;
            if self.config.default_deny != Some(false) {
                git::protect(&mut policy, &self.shell_policy.git_folders).map_err(setup_failed)?;
            }
        }
        Ok(policy)
    }

    /// Walks the roots, hides every path that the file tools deny, and makes those that they protect read-only.
    fn apply_path_rules(&self, policy: &mut Policy, context: &ToolContext) -> Result<()> {
        let workspace = &self.workspace;
        for root in &workspace.rules.roots {
            let start = workspace.existing(&root.path.to_string_lossy(), Access::Read, Follow::Target)?;
            let mut walk = workspace.walk(&start, Filter::Everything, usize::MAX)?;
            for entry in walk.by_ref() {
                context.check()?;
                let is_dir = entry.kind == Kind::Dir;
                if workspace.rules.denial(&entry.path, is_dir).is_some() {
                    policy.restrict(&entry.path, Permission::Hidden);
                } else if workspace.rules.protection(&entry.path).is_some() {
                    policy.restrict(&entry.path, Permission::Read);
                }
            }
            // This fails if a shortage kept the walk from seeing something, which would then not be hidden.
            walk.finish()?;
        }
        Ok(())
    }

    /// The caller's sandbox for `policy`, and whether it has just replaced one that still has jobs.
    fn kept_sandbox(
        &self,
        caller: &Arc<CallerState>,
        engine: &Engine,
        policy: &Policy,
    ) -> Result<(Arc<RunningSandbox>, bool)> {
        let Resources { sandbox: current, .. } = &mut *lock(&caller.resources);
        if let Some(sandbox) = current.as_ref().filter(|sandbox| sandbox.kept.is_current(policy, !is_idle(sandbox))) {
            return Ok((sandbox.clone(), false));
        }
        let leaves_jobs = current.take().is_some_and(|outdated| !is_idle(&outdated));
        let settings = &self.config.sandbox;
        let kept = Arc::new(engine.keep(policy).map_err(setup_failed)?);
        let forwarding = forward_listed_ports(settings, &caller.network, &kept).map_err(setup_failed)?;
        let sandbox = Arc::new(RunningSandbox { kept, _forwarding: forwarding });
        end_when_idle(caller, &sandbox, settings.idle_timeout.duration())?;
        Ok((current.insert(sandbox).clone(), leaves_jobs))
    }
}
