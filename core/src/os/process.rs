//! Starting a command, and hearing what happens to it.

/// A request to end a process tree. It has its POSIX number on every platform, since `ps` takes those from the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signal(pub(crate) u8);

impl Signal {
    /// Ends a process at once.
    pub(crate) const KILL: Self = Self(9);
    /// Asks a process to end.
    pub(crate) const TERMINATE: Self = Self(15);
}

impl From<u8> for Signal {
    fn from(number: u8) -> Self {
        Self(number)
    }
}
