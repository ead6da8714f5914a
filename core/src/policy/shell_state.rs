//! What a caller's next command takes over from its earlier ones.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// How commands have changed the folder and the variables that they would otherwise start with.
#[derive(Clone, Default)]
pub(crate) struct ShellState {
    /// The folder, as the shell spells it.
    pub(crate) folder: Option<OsString>,
    /// The variables that were exported, and as `None` those that were unset.
    pub(crate) variables: BTreeMap<String, Option<OsString>>,
}

impl ShellState {
    /// How many bytes the variables take in an environment.
    pub(crate) fn size(&self) -> usize {
        self.variables.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, |value| value.len())).sum()
    }
}
