//! What the gate needs of the things that a kit keeps for each caller.

use std::sync::{Arc, Mutex};

use crate::policy::ShellState;
use crate::tool::ToolContext;

/// It is a trait because the workspaces that hold those things are in a later layer than this one.
pub(crate) trait CallerSpaces: Send + Sync {
    /// Keeps a text where the call's caller can read it. It gives the file's path, or `None` if it could not.
    fn keep_result(&self, context: &ToolContext, text: &str) -> Option<String>;
    /// The shell state of the call's caller, if the kit keeps any.
    fn shell_state(&self, context: &ToolContext) -> Option<Arc<Mutex<ShellState>>>;
}
