//! Everything that a host can ask of a kit, as one enum.
//!
//! A new feature adds a variant here and an arm in `run.rs`. It needs no new function in any binding.

mod run;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::adapters::{Performance, Proposal};
use super::backend::BackendRequest;
#[cfg(feature = "store")]
use super::saved::{Code, Reference};
use crate::content::Content;
use crate::outcome::{Result, error};
use crate::pipeline::TaskStatus;
use crate::provider::Turn;
use crate::settings::{Seconds, Transport};
use crate::text::clip;

/// As JSON, `op` holds the variant's name, so renaming one breaks every binding. `docs/reference/c.md` describes each.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Operation {
    // Calling and listing tools.
    Call(ToolCall),
    /// Gives the verdict that a call would get, and runs nothing.
    Check {
        tool: String,
        #[serde(default)]
        arguments: Value,
    },
    Definitions {
        format: Option<String>,
    },
    Handle {
        message: Value,
        format: Option<String>,
    },
    /// Replaces the definition of one of the host's tools.
    Amend {
        spec: Value,
    },
    Remove {
        name: String,
    },

    // For the adapters to agent frameworks.
    /// Gives the tools as an adapter should offer them to a model.
    Offer {
        /// Only this tool, by the kit's name for it.
        tool: Option<String>,
        /// The framework has OpenAI's own tools.
        #[serde(default)]
        native: bool,
    },
    /// Gives the request for approval that a framework should pause for, if a call needs one.
    Propose(Proposal),
    /// Makes a call for which the framework has paused, or need not.
    Perform(Performance),
    /// Does what one of a framework's own tools asks of its back end.
    Backend(BackendRequest),
    /// Fails if a call may not run, because of how the model's reply ended.
    CheckEnding {
        reason: String,
        is_last_call: bool,
    },
    /// Gives an outcome as an adapter should hand it to a model.
    Present {
        text: String,
        #[serde(default)]
        content: Vec<Content>,
        #[serde(default)]
        audio: bool,
    },
    /// Gives an outcome as the result of MCP's `tools/call`, for a host that serves with another library.
    #[cfg(feature = "mcp")]
    McpResult {
        tool: String,
        outcome: Box<crate::outcome::Outcome>,
        /// The client's name.
        client: Option<String>,
    },
    ToolOptions {},
    /// Gives MCP's definition of every tool that can be called, even of those that are deferred.
    Tools {},

    // The kit's files, sandboxes and callers.
    ResolvePath {
        path: String,
        #[serde(default)]
        write: bool,
    },
    Checkpoint {},
    Undo {
        to: Option<String>,
    },
    Changes {
        since: Option<String>,
    },
    Diff {
        since: Option<String>,
    },
    Execute {
        sandbox: String,
        code: String,
    },
    Jobs {},
    KillJob {
        id: String,
    },
    /// Gives the caller, as the options narrowed it, with the real paths of its roots.
    Caller {},
    Credential {
        name: String,
    },
    /// Masks the caller's credentials in a text that the host is about to log.
    Redact {
        text: String,
    },
    Close {},
    IsClosed {},

    // For a running tool, whose request the option `parent` names.
    Progress {
        progress: f64,
        total: Option<f64>,
        message: Option<String>,
    },
    Scope {},
    IsCancelled {},
    Approve {
        message: String,
    },
    /// Runs the rest of the call that an around-hook wraps.
    Next {},

    // Serving and mounting over MCP.
    Serve {
        transport: Option<Transport>,
        host: Option<String>,
        port: Option<u16>,
        wait: Option<bool>,
        /// The host answers the request `caller` for each HTTP request.
        #[serde(default)]
        identify: bool,
    },
    /// Ends a server that was started without waiting.
    Stop {
        url: String,
        /// The running calls may finish first.
        #[serde(default)]
        drain: bool,
    },
    McpJson {
        transport: Option<Transport>,
        host: Option<String>,
        port: Option<u16>,
        #[serde(default)]
        command: Vec<String>,
    },
    Connect {},
    Mount {
        server: Value,
    },
    /// Mounts a server that the host reaches with an MCP client of its own, or brings its tools up to date.
    MountHosted {
        /// The server's list of tools, as JSON text.
        definitions: String,
        /// The name under which the request `invoke` asks for the host's function that makes a call.
        function: String,
    },

    // Suspended calls, their approvals, and tasks.
    /// Resumes one call by its pending `id`, or a whole `turn`. It waits up to `wait` seconds for them to be ready.
    Resume {
        id: Option<String>,
        turn: Option<Turn>,
        wait: Option<Seconds>,
    },
    Approvals {},
    Decide {
        id: String,
        approve: bool,
        by: Option<String>,
        reason: Option<String>,
    },
    Defer {
        task: String,
        #[serde(default)]
        arguments: Value,
        idempotency_key: Option<String>,
    },
    Task {
        id: String,
    },
    Tasks {
        status: Option<TaskStatus>,
        limit: Option<usize>,
    },
    TaskResult {
        id: String,
        timeout: Option<Seconds>,
    },
    CancelTask {
        id: String,
    },
    Work {
        concurrency: Option<usize>,
        #[serde(default)]
        until_idle: bool,
    },

    // Saved kits.
    /// Loads a kit that another language saved. This kit must have been made with the `settings` that `kit` gave.
    AdoptKit {},
    #[cfg(feature = "store")]
    Save {
        language: String,
        launcher: Vec<String>,
        tools: std::collections::BTreeMap<String, Code>,
    },
    #[cfg(feature = "store")]
    Kits {},
    /// Gives what is stored, checked against its hash. It runs none of it.
    #[cfg(feature = "store")]
    Kit {
        kit: Reference,
    },
    /// Checks that the tools, which the language that saved them has added again, still match what was saved.
    #[cfg(feature = "store")]
    VerifyKit {
        kit: Reference,
    },
    #[cfg(feature = "store")]
    RemoveKit {
        kit: Reference,
    },

    /// Any other name. [`Self::parse`] refuses it with another code than it gives to a bad field.
    #[serde(other)]
    Unknown,
}

/// The fields of [`Operation::Call`]. Whatever is wrong with them, the error says what they should be.
#[derive(Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct ToolCall {
    pub(super) tool: String,
    pub(super) arguments: Value,
}

impl TryFrom<Map<String, Value>> for ToolCall {
    type Error = &'static str;

    fn try_from(mut fields: Map<String, Value>) -> Result<Self, Self::Error> {
        let arguments = fields.shift_remove("arguments").unwrap_or_default();
        match fields.shift_remove("tool") {
            Some(Value::String(tool)) if fields.is_empty() => Ok(Self { tool, arguments }),
            _ => Err("the op `call` takes `tool`, a string, and `arguments`"),
        }
    }
}

impl Operation {
    /// Reads an operation. An unknown `op` is `unsupported`, and a bad field is `invalid_arguments`.
    pub(crate) fn parse(json: Value) -> Result<Self> {
        let name = json["op"].as_str().unwrap_or_default().to_owned();
        match serde_json::from_value(json) {
            Ok(Self::Unknown) => Err(error!(Unsupported, "there is no `op` called `{}`.", clip(&name, 60))),
            Ok(operation) => Ok(operation),
            Err(problem) => Err(error!(InvalidArguments, "{problem}.")),
        }
    }
}
