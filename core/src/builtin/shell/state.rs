//! Decides which commands take over their caller's shell state, and gives it to them.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::interpreter::Interpreter;
use super::{Shell, WindowsShell, visible};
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

    /// Makes what carries the caller's state into a job and its changes back, and has `interpreter` play its part.
    pub(super) fn carrier(
        &self,
        caller: &Caller,
        cwd: Option<&str>,
        env: &BTreeMap<String, String>,
        interpreter: &mut Interpreter,
    ) -> Result<Carrier> {
        interpreter.carry_state()?;
        let state = self.state_for(caller, cwd, env);
        Ok(Carrier::new(self.sandbox.shell_state(caller), state, self.sandbox.scratch_for(caller)?))
    }

    pub(super) fn forget_state(&self, caller: &Caller) {
        let mut fresh = ShellState::default();
        fresh.mark_changed();
        *lock(&self.sandbox.shell_state(caller)) = fresh;
    }

    /// Tells an approver where `lines` would run, and with which of the variables in `state`.
    ///
    /// `start` is the folder that the call names, or else the first root.
    pub(super) fn describe_run(&self, state: &ShellState, start: String, lines: &str) -> String {
        let folder = state.folder.as_ref().map_or(start, |folder| self.workspace.show(Path::new(folder)));
        let mut message = format!("Run in {}:{lines}", visible(&folder));
        // The values of secrets are left out, and every `cd` sets `OLDPWD`.
        let mut variables = state.public().variables;
        variables.remove("OLDPWD");
        if !variables.is_empty() {
            message += &format!("\nwith variables from earlier commands {}", visible(&json!(variables).to_string()));
        }
        message
    }

    /// Fails if the settings ask for a state that the default shell cannot hand on.
    pub(crate) fn verify_state(&self) -> Result<(), SetupError> {
        if self.config.keep_shell_state
            && let Some(name) = &self.windows_default
            && WindowsShell::named(name).is_some()
        {
            return Err(SetupError(format!(
                "settings: `keep_shell_state` needs Git Bash on Windows, and the default shell here is {name}."
            )));
        }
        Ok(())
    }
}
