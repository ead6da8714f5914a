//! Decides which commands take over their caller's shell state, and gives it to them.

use std::collections::BTreeMap;
use std::path::Path;

use super::Shell;
use crate::os::lock;
use crate::outcome::{Result, SetupError};
use crate::policy::ShellState;
use crate::process::Carrier;
use crate::tool::Caller;

impl Shell {
    /// The state that a call starts with. Its own `cwd` and `env` win, and are for that call alone.
    pub(super) fn state_for(&self, caller: &Caller, cwd: Option<&str>, env: &BTreeMap<String, String>) -> ShellState {
        let mut state = lock(&self.sandbox.shell_state(caller)).clone();
        if cwd.is_some() {
            state.folder = None;
        }
        state.variables.retain(|name, _| !env.contains_key(name));
        state
    }

    /// Makes what carries `state` into a job, and the job's changes back to its caller.
    pub(super) fn carrier(&self, caller: &Caller, state: ShellState) -> Result<Carrier> {
        Ok(Carrier::new(self.sandbox.shell_state(caller), state, self.sandbox.scratch_for(caller)?))
    }

    pub(super) fn forget_state(&self, caller: &Caller) {
        *lock(&self.sandbox.shell_state(caller)) = ShellState::default();
    }

    /// Spells the folder of `state` as results do.
    pub(super) fn shown_folder(&self, state: &ShellState) -> Option<String> {
        Some(self.workspace.show(Path::new(state.folder.as_ref()?)))
    }

    /// Fails if the settings ask for a state that the default shell cannot hand on.
    pub(crate) fn verify_state(&self) -> Result<(), SetupError> {
        if self.config.keep_shell_state
            && let Some(name) = &self.windows_default
            && super::WindowsShell::named(name).is_some()
        {
            return Err(SetupError(format!(
                "settings: `keep_shell_state` needs Git Bash on Windows, and the default shell here is {name}."
            )));
        }
        Ok(())
    }
}

/// Lists the variables of `state` for an approver, since they decide what a command does. An unset one is null.
pub(super) fn shown_variables(state: &ShellState) -> Option<serde_json::Value> {
    let variables = state.variables.iter().filter(|(name, _)| *name != "OLDPWD");
    let shown: serde_json::Map<_, _> = variables
        .map(|(name, value)| (name.clone(), value.as_ref().map(|value| value.to_string_lossy()).into()))
        .collect();
    if shown.is_empty() { None } else { Some(shown.into()) }
}
