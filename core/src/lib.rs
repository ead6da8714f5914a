//! The tool layer of an LLM agent: a registry, permissions, a shell executor and file tools.
//!
//! A [`Toolkit`] holds the built-in tools that its [`Settings`] ask for, and your own [`Tool`]s.
//! Every call ends in an [`Outcome`]: text for the model, and JSON for programs.
//!
//! ```
//! use serde_json::json;
//! use toolhaft::{Output, Settings, Tool, ToolSpec, Toolkit};
//!
//! let kit = Toolkit::new(Settings::from_json(json!({"toolsets": ["files"], "roots": ["."]}))?)?;
//! let schema = json!({"type": "object", "properties": {"n": {"type": "number"}}, "required": ["n"]});
//! kit.register(Tool::new(ToolSpec::new("double", "Double a number.", schema), |_, arguments| {
//!     Ok(Output::new(2.0 * arguments["n"].as_f64().unwrap_or_default()))
//! }))?;
//!
//! assert_eq!(kit.call_blocking("double", json!({"n": "21"})).value, 42.0);
//! assert!(kit.call_blocking("read", json!({"path": "Cargo.toml"})).text.contains("toolhaft"));
//! assert!(!kit.call_blocking("read", json!({"path": "/etc/hostname"})).is_ok());
//! # Ok::<(), toolhaft::SetupError>(())
//! ```

// The modules are layers, and each imports only from those above it. The blank lines keep rustfmt from sorting them.
mod os;

mod log;

mod content;

mod outcome;

mod runtime;

mod text;

mod settings;

mod tool;

mod schema;

mod provider;

mod policy;

mod workspace;

mod sandbox;

mod process;

mod pipeline;

mod builtin;

#[cfg(feature = "store")]
mod store;

#[cfg(feature = "store")]
mod tasks;

#[cfg(feature = "mcp")]
mod mcp;

mod toolkit;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;

pub use content::Content;
pub use outcome::{ErrorCode, Outcome, Output, Pending, PendingKind, SetupError, Status, ToolError};
pub use pipeline::Mount;
pub use provider::{Format, HandledCall, Turn};
pub use settings::{Settings, Verdict};
pub use tool::{Caller, Tool, ToolContext, ToolSpec};
pub use toolkit::{Approval, ApprovalRequest, BoundToolkit, Decision, Next, RunningJob, Server, ToolCall, Toolkit};
pub use workspace::{FileAction, FileChange};

// Like `cli`, these are for the bindings in this workspace, and may change in any release.
#[doc(hidden)]
pub use tool::{Event, Stream};
#[doc(hidden)]
pub use toolkit::host;

#[cfg(doctest)]
#[doc = include_str!("../../docs/reference/rust.md")]
struct Manual;
