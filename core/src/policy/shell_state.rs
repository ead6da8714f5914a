//! What a caller's next command takes over from its earlier ones.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Mask, is_secret_variable, mask_url_passwords};

/// How commands have changed the folder and the variables that they would otherwise start with.
#[derive(Clone, Default)]
pub(crate) struct ShellState {
    /// The folder, as the shell spells it.
    pub(crate) folder: Option<OsString>,
    /// The variables that were exported, and as `None` those that were unset.
    pub(crate) variables: BTreeMap<String, Option<OsString>>,
    /// When a command last handed it on, in seconds since 1970. It is 0 before the first.
    changed_at: f64,
}

/// The part of a [`ShellState`] that holds no secret. Its JSON is part of the store's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PublicShellState {
    folder: Option<String>,
    pub(crate) variables: BTreeMap<String, Option<String>>,
    changed_at: f64,
}

impl ShellState {
    /// How many bytes the variables take in an environment.
    pub(crate) fn size(&self) -> usize {
        self.variables.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, |value| value.len())).sum()
    }

    pub(crate) fn mark_changed(&mut self) {
        self.changed_at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    }

    /// What may be stored or shown. A command may have read a secret from a file, which nobody has then typed or seen.
    pub(crate) fn public(&self) -> PublicShellState {
        let to_text = |text: &OsString| text.to_string_lossy().into_owned();
        let mut variables = BTreeMap::new();
        for (name, value) in &self.variables {
            let value = value.as_ref().map(to_text);
            let mut passwords = Mask::default();
            mask_url_passwords(value.as_deref().unwrap_or_default(), &mut passwords);
            if value.is_none() || (passwords.is_empty() && !is_secret_variable(name.as_ref())) {
                variables.insert(name.clone(), value);
            }
        }
        PublicShellState { folder: self.folder.as_ref().map(to_text), variables, changed_at: self.changed_at }
    }

    /// Becomes `stored`, which another process has left, if that is the later of the two.
    pub(crate) fn catch_up(&mut self, stored: PublicShellState) {
        if stored.changed_at > self.changed_at {
            let variables = stored.variables.into_iter().map(|(name, value)| (name, value.map(Into::into))).collect();
            *self = Self { folder: stored.folder.map(Into::into), variables, changed_at: stored.changed_at };
        }
    }
}

impl PublicShellState {
    /// Whether no command has handed on a state yet.
    pub(crate) fn is_initial(&self) -> bool {
        self.changed_at == 0.0
    }
}
