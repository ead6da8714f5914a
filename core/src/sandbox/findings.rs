//! The truth about what is enforced on this machine, and hints for failures that the sandbox caused.

use std::path::PathBuf;

use super::layout::Right;
use super::shell_policy::CREDENTIALS;
use super::{Engine, Sandbox};
use crate::outcome::{Result, error};
use crate::settings::{Backend, Mode};

pub(crate) struct Finding {
    pub(crate) rule: &'static str,
    /// Why it is not enforced.
    pub(crate) gap: Option<String>,
    /// Mode `required` does not start without it.
    pub(super) is_vital: bool,
}

impl Sandbox {
    #[cfg(feature = "cli")]
    pub(crate) fn backend(&self) -> Option<Backend> {
        self.shell_engine().map(Engine::backend)
    }

    /// Each rule that bears on commands.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let (keys, place) = (&self.keys.sandbox, &self.workplace);
        let finding = |rule, is_vital, gap: Option<String>| Finding { rule, gap: self.absence().or(gap), is_vital };
        let unless = |holds: bool, gap: &str| (!holds).then(|| gap.to_owned());
        let landlock = match self.shell_engine() {
            Some(Engine::Landlock(landlock)) => Some(landlock),
            _ => None,
        };
        vec![
            finding("commands write only to the roots, `writable`, TMPDIR and package caches", true, None),
            finding(
                "commands cannot change modes or times elsewhere",
                false,
                unless(landlock.is_none(), "Landlock does not cover chmod or touch"),
            ),
            finding(
                "commands cannot write to read-only roots",
                self.keys.read_only,
                self.out_of_reach(&place.read_only_roots),
            ),
            finding("commands cannot read credential folders", false, self.out_of_reach(&place.credentials)),
            finding("commands cannot read the paths in `deny_paths`", false, self.out_of_reach(&place.denied)),
            finding(
                "commands cannot touch the store, undo data or the audit log",
                true,
                self.out_of_reach(&place.private.iter().cloned().collect::<Vec<_>>()),
            ),
            finding(
                "commands obey `default_deny` and deny globs",
                keys.strict,
                unless(keys.strict, "`sandbox.strict` is not set").or(self.strict_gap()),
            ),
            finding(
                "commands cannot use the network",
                !keys.network,
                unless(!keys.network, "`sandbox.network` is true"),
            ),
            finding(
                "commands cannot signal other processes",
                false,
                unless(landlock.is_none_or(|landlock| landlock.holds_signals()), "that takes Linux 6.12"),
            ),
            finding(
                "commands cannot reach local services through Unix sockets",
                false,
                Some("no back end restricts those".into()),
            ),
            Finding { rule: "named sandboxes", gap: self.named_engine().err(), is_vital: false },
        ]
    }

    /// Refuses commands while one could get round a setting that was asked for by name, or while it is
    /// not known what would confine it.
    pub(crate) fn require_demands(&self) -> Result<()> {
        let (keys, is_on) = (&self.keys.sandbox, self.keys.sandbox.mode != Mode::Off);
        if is_on {
            self.find_engine()?;
        }
        let require = |setting: &str, is_set: bool, gap: &dyn Fn() -> Option<String>| match is_set
            .then(|| self.absence().or_else(gap))
            .flatten()
        {
            Some(gap) => {
                Err(error!(Denied, "commands are refused, because the setting `{setting}` cannot be enforced: {gap}."))
            }
            None => Ok(()),
        };
        require("read_only", self.keys.read_only, &|| self.out_of_reach(&self.workplace.read_only_roots))?;
        require("sandbox.strict", is_on && keys.strict, &|| self.strict_gap())?;
        require("sandbox.network", is_on && !keys.network, &|| None)
    }

    /// Why there is no sandbox at all.
    fn absence(&self) -> Option<String> {
        if self.keys.sandbox.mode == Mode::Off { Some("the sandbox is off".into()) } else { self.engine().err() }
    }

    fn strict_gap(&self) -> Option<String> {
        matches!(self.shell_engine(), Some(Engine::Landlock(_)))
            .then(|| "Landlock cannot hide a file inside a root".into())
    }

    /// Why some of `paths` cannot be protected.
    fn out_of_reach(&self, paths: &[PathBuf]) -> Option<String> {
        let layout = matches!(self.shell_engine(), Some(Engine::Landlock(_))).then(|| self.workplace.layout(None))?;
        let is_exposed = |path: &PathBuf| layout.right(path) != Right::Write && layout.is_below_writable(path);
        // A command could also put a store of its own making where there is none yet.
        let unmade = self.workplace.exposed_store(&layout).filter(|store| paths.contains(store)).cloned();
        let exposed = paths.iter().filter_map(|path| path.canonicalize().ok()).find(is_exposed).or(unmade)?;
        Some(format!("{} lies inside a writable folder, where Landlock can protect nothing", exposed.display()))
    }
}

/// For a command that failed with `output`: the setting that would allow what it seems to have tried.
pub(crate) fn hint(backend: Option<Backend>, is_offline: bool, output: &str) -> Option<String> {
    const NETWORK: [&str; 9] = [
        "network is unreachable",
        "could not resolve",
        "name resolution",
        "connection refused",
        "couldn't connect",
        "failed to connect",
        "eai_again",
        "enetunreach",
        "econnrefused",
    ];
    let backend = backend?;
    let output = output.to_ascii_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    let is_refused = has(&["permission denied", "eacces"]);
    let cause = if is_offline && has(&NETWORK) {
        "it has no network. The host's setting sandbox.network would allow that"
    } else if has(&["(publickey", "host key verification"])
        || ((is_refused || has(&["no such file"]))
            && CREDENTIALS.iter().any(|name| output.contains(&format!("/{name}"))))
    {
        "it hides credential folders. The host's setting sandbox.readable would show one"
    } else if has(&["read-only file system", "erofs"]) || (is_refused && backend == Backend::Landlock) {
        "commands write only to the roots and $TMPDIR. The host's setting sandbox.writable would add a folder, unless deny_paths hides it"
    } else if backend == Backend::Bubblewrap && has(&["cross-device link", "exdev"]) {
        "$TMPDIR and protected folders are separate mounts, which a rename cannot cross. `mv` can"
    } else if has(&["can only add regular files"]) {
        "it puts a device in place of a hidden file. Add that file to .gitignore"
    } else if is_refused {
        "it hides the paths in the host's setting deny_paths"
    } else if has(&["kill"]) && has(&["no such process", "not permitted"]) {
        "a command cannot signal another job's processes. Use `ps` with `kill`"
    } else {
        return None;
    };
    Some(format!("The sandbox may be the cause: {cause}."))
}
