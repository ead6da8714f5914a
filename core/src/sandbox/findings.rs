//! Reports which rules the sandbox really enforces on this machine, and refuses to go on without those that were
//! asked for.

use std::path::PathBuf;

use super::Sandbox;
use crate::os::path::RealPath;
use crate::os::process::Launcher;
use crate::os::sandbox::{Backend, Engine, Permission};
use crate::outcome::{Result, SetupError, error};
use crate::settings::{Mode, Seconds};

/// What can be promised about commands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    Writes,
    Metadata,
    ReadOnlyRoots,
    Credentials,
    DeniedPaths,
    OwnData,
    Strict,
    Offline,
    Hosts,
    Sockets,
    Signals,
    HiddenProcesses,
    SharedProcesses,
    PrivateTmp,
    PrivateScratch,
    CallerRoots,
    Memory,
    Processes,
    Time,
    NamedSandboxes,
}

/// Each rule with its wording, in the order of a report.
const RULES: [(Rule, &str); 20] = [
    (Rule::Writes, "commands write only to the roots, `writable`, their scratch space and package caches"),
    (Rule::Metadata, "commands cannot change modes or times elsewhere"),
    (Rule::ReadOnlyRoots, "commands cannot write to read-only roots"),
    (Rule::Credentials, "commands cannot read credential folders"),
    (Rule::DeniedPaths, "commands cannot read the paths in `deny_paths`"),
    (Rule::OwnData, "commands cannot touch the store, undo data or the audit log"),
    (Rule::Strict, "commands obey `default_deny` and deny globs"),
    (Rule::Offline, "commands cannot use the network"),
    (Rule::Hosts, "commands reach only the hosts in `allow_hosts`"),
    (Rule::Sockets, "commands cannot reach local services through Unix sockets, apart from those in `sockets`"),
    (Rule::Signals, "commands cannot signal other processes"),
    (Rule::HiddenProcesses, "commands cannot see other callers' processes"),
    (Rule::SharedProcesses, "a command can signal what its caller's earlier commands started"),
    (Rule::PrivateTmp, "each caller has a /tmp of its own"),
    (Rule::PrivateScratch, "commands cannot read other callers' scratch space"),
    (Rule::CallerRoots, "a caller with roots of its own cannot read the kit's others"),
    (Rule::Memory, "a command's processes keep to `memory_mb` together"),
    (Rule::Processes, "a command keeps to `processes`"),
    (Rule::Time, "a job ends after `limits.command_seconds`"),
    (Rule::NamedSandboxes, "named sandboxes"),
];

/// One rule for commands, and whether it holds.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) struct Finding {
    pub(crate) rule: Rule,
    pub(crate) wording: &'static str,
    /// Why this machine cannot enforce it under these settings, if it cannot.
    pub(crate) gap: Option<String>,
    /// What the settings lack, if they do not turn it on.
    pub(crate) unset: Option<&'static str>,
}

impl Sandbox {
    pub(crate) fn findings(&self) -> Vec<Finding> {
        RULES.map(|(rule, wording)| Finding { rule, wording, gap: self.gap(rule), unset: self.unset(rule) }).into()
    }

    /// Fails if the settings require a sandbox, or name a back end, that this machine cannot provide.
    pub(crate) fn verify(&self) -> Result<(), SetupError> {
        let settings = &self.config.sandbox;
        if settings.mode == Mode::Off || (settings.mode == Mode::Auto && settings.backend.is_none()) {
            return Ok(());
        }
        let refusal = |problem: String| {
            SetupError(format!("settings: `sandbox` cannot be enforced here: {problem}. `toolhaft doctor` says more."))
        };
        self.engine().map_err(refusal)?;
        if settings.mode != Mode::Required {
            return Ok(());
        }
        let demanded = self.demands();
        for Finding { rule, wording, gap, .. } in self.findings() {
            let is_required =
                matches!(rule, Rule::Writes | Rule::OwnData) || demanded.iter().any(|(_, it)| *it == rule);
            if is_required && let Some(gap) = gap {
                return Err(refusal(format!("\"{wording}\" does not hold, since {gap}")));
            }
        }
        Ok(())
    }

    /// Fails if a command could get round a setting that the host asked for, or if a shortage keeps us from knowing
    /// what would confine it.
    pub(crate) fn check_enforceable(&self) -> Result<()> {
        if self.config.sandbox.mode != Mode::Off {
            self.detect()?;
        }
        for (setting, rule) in self.demands() {
            if let Some(gap) = self.gap(rule) {
                return Err(error!(
                    Denied,
                    "commands are refused, because the setting `{setting}` cannot be enforced: {gap}. Tell the user."
                ));
            }
        }
        Ok(())
    }

    /// The rules without which no command may run, each with the setting that demands it.
    fn demands(&self) -> Vec<(&'static str, Rule)> {
        let settings = &self.config.sandbox;
        let is_on = settings.mode != Mode::Off;
        let socket_setting = if settings.sockets.is_some() { "sandbox.sockets" } else { "sandbox.allow_hosts" };
        let all = [
            (self.config.read_only, "read_only", Rule::ReadOnlyRoots),
            (self.shell_policy.has_siblings(), "roots", Rule::CallerRoots),
            (is_on && settings.strict, "sandbox.strict", Rule::Strict),
            (is_on && !settings.network, "sandbox.network", Rule::Offline),
            (settings.uses_proxy(), "sandbox.allow_hosts", Rule::Hosts),
            (settings.closes_sockets(), socket_setting, Rule::Sockets),
            (settings.memory_mb.is_some(), "sandbox.memory_mb", Rule::Memory),
            (settings.processes.is_some(), "sandbox.processes", Rule::Processes),
        ];
        all.into_iter().filter(|(is_demanded, ..)| *is_demanded).map(|(_, setting, rule)| (setting, rule)).collect()
    }

    fn unset(&self, rule: Rule) -> Option<&'static str> {
        let settings = &self.config.sandbox;
        match rule {
            Rule::Strict if !settings.strict => Some("`sandbox.strict` is not set"),
            Rule::Offline if settings.network => Some("`sandbox.network` is true"),
            Rule::Hosts if !settings.uses_proxy() => Some("`sandbox.allow_hosts` is not set"),
            Rule::Sockets if !settings.closes_sockets() => Some("`sandbox.sockets` is not set"),
            Rule::Memory if settings.memory_mb.is_none() => Some("`sandbox.memory_mb` is not set"),
            Rule::Processes if settings.processes.is_none() => Some("`sandbox.processes` is not set"),
            Rule::Time if self.config.limits.command_seconds == Seconds::NONE => Some("that limit is not set"),
            _ => None,
        }
    }

    /// Why `rule` cannot be enforced, if it cannot.
    fn gap(&self, rule: Rule) -> Option<String> {
        match rule {
            Rule::NamedSandboxes => self.named_engine().err(),
            Rule::Time => None,
            Rule::Memory | Rule::Processes => gap_if(
                self.config.launcher() != Launcher::Linux,
                "only the Linux launcher can limit memory and processes",
            ),
            // With no sandbox at all, that is the reason for every other rule.
            _ => self.shell_engine().map_or_else(Some, |engine| self.engine_gap(engine, rule)),
        }
    }

    fn engine_gap(&self, engine: &Engine, rule: Rule) -> Option<String> {
        let paths = &self.shell_policy;
        let is_landlock = engine.backend() == Backend::Landlock;
        let is_scratch_home = |path: &&PathBuf| path.file_name() == self.workspace.scratch_homes[0].file_name();
        match rule {
            Rule::Metadata => gap_if(is_landlock, "Landlock does not cover chmod or touch"),
            Rule::ReadOnlyRoots => self.protection_gap(&paths.read_only_roots),
            Rule::Credentials => self.protection_gap(&paths.credentials),
            Rule::DeniedPaths => self.protection_gap(&paths.denied),
            Rule::OwnData => self.protection_gap(
                &paths.private.iter().filter(|path| !is_scratch_home(path)).cloned().collect::<Vec<_>>(),
            ),
            Rule::Strict => gap_if(is_landlock, "Landlock cannot hide a file inside a root"),
            Rule::Hosts => gap_if(is_landlock, "Landlock tells connections apart by their ports alone"),
            Rule::Sockets => gap_if(!engine.closes_sockets(), "that takes Linux 7.1, or bubblewrap and Linux 5.8"),
            Rule::Signals => gap_if(!engine.confines_signals(), "that takes Linux 6.12"),
            Rule::HiddenProcesses => gap_if(is_landlock, "Landlock lets their command lines be read"),
            Rule::SharedProcesses => gap_if(!engine.keeps_sandboxes(), "only the Linux launcher keeps a sandbox"),
            Rule::PrivateTmp => {
                gap_if(engine.backend() != Backend::Bubblewrap, "only bubblewrap can replace it, but TMPDIR is private")
            }
            Rule::PrivateScratch => self.protection_gap(&self.workspace.scratch_homes),
            Rule::CallerRoots => match paths.unhideable_root() {
                Some(root) => {
                    Some(format!("the root {} holds the system's programs, and cannot be hidden", root.display()))
                }
                None => self.protection_gap(&paths.siblings),
            },
            _ => None,
        }
    }

    /// Why the back end cannot protect one of `paths`.
    fn protection_gap(&self, paths: &[PathBuf]) -> Option<String> {
        if self.backend() != Some(Backend::Landlock) {
            return None;
        }
        let policy = self.shell_policy.current(None, &[]);
        let is_exposed =
            |path: &PathBuf| policy.permission(path) != Permission::Write && policy.is_below_writable(path);
        let existing = paths.iter().filter_map(|path| path.real_path().ok()).find(is_exposed);
        // A command could also put a store of its own making where there is none yet.
        let store = self.shell_policy.exposed_store(&policy).filter(|store| paths.contains(store));
        let exposed = existing.as_ref().or(store)?;
        Some(format!("{} lies inside a writable folder, where Landlock can protect nothing", exposed.display()))
    }
}

fn gap_if(condition: bool, reason: &str) -> Option<String> {
    if condition { Some(reason.into()) } else { None }
}
