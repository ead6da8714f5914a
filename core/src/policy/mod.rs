//! The rules: which paths a tool may touch, which commands may run, which variables they get, and what is secret.

mod commands;
mod deny_rules;
mod mask;
mod paths;
mod secret_names;
mod shared_paths;
mod shell_state;
mod tool_names;
mod url_passwords;
mod variables;

pub(crate) use commands::{CommandRules, Judgement, SHELLS, each_command};
#[cfg(feature = "mcp")]
pub(crate) use deny_rules::spans_folders;
pub(crate) use mask::{Mask, StreamMask};
pub(crate) use paths::{Access, FolderRules, PathRules, Root};
pub use secret_names::{is_secret_field, is_secret_variable};
pub(crate) use shared_paths::SharedPaths;
pub(crate) use shell_state::{PublicShellState, ShellState};
pub(crate) use tool_names::{ToolNames, ToolPattern};
pub(crate) use url_passwords::{mask_url_passwords, url_login};
pub(crate) use variables::{Variables, check_variable};
