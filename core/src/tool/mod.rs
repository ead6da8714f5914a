//! A tool: what it says about itself, and the code that runs it.

mod caller;
mod clock;
mod context;
mod effects;
mod event;
mod journal;
mod ranking;
mod spec;
mod trace;

use std::pin::Pin;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use caller::Caller;
pub use context::ToolContext;
pub(crate) use context::{Environment, Grant, Hold, Services, parse_call_id};
pub(crate) use effects::Effects;
pub use event::{Event, Stream};
pub(crate) use journal::{Decision, GATE_STEP, Journal, StoredApproval, StoredDecision, Wait, denial_message, digest};
pub(crate) use ranking::ToolIndex;
pub(crate) use spec::Approval;
pub use spec::ToolSpec;
pub(crate) use trace::{Trace, TraceHeaders};

use crate::outcome::{Output, Result, ToolError, error};

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Function<T> = Arc<dyn Fn(ToolContext, Value) -> T + Send + Sync>;

type Rules = Arc<dyn Fn(&Value) -> Result<Option<String>> + Send + Sync>;
type ApprovalFunction = Arc<dyn Fn(&Value) -> Option<String> + Send + Sync>;

/// The storage tools' other names for `path`.
pub(crate) const STORAGE_PATH_ALIASES: &[(&str, &str)] = &[("file_path", "path"), ("relative_path", "path")];

/// Something that a [`Toolkit`](crate::Toolkit) can call. It gets arguments that fit its schema.
#[derive(Clone)]
pub struct Tool {
    pub(crate) spec: ToolSpec,
    pub(crate) body: Body,
    /// Other names for arguments. Each pair is the name that a model may send, and then the real one.
    pub(crate) aliases: &'static [(&'static str, &'static str)],
    /// It runs commands. The setting `ask` covers all such tools under the name `cmd`.
    pub(crate) runs_commands: bool,
    /// The fields in which a placeholder (`""`, `[]` or `"none"`) means that nothing was given.
    pub(crate) placeholder_fields: &'static [&'static str],
    /// A built-in tool's optional fields in which `""` is a real value. In its others, `""` means that none was given.
    pub(crate) keeps_empty_string: &'static [&'static str],
    /// It works in a storage location, and not in the roots.
    pub(crate) uses_storage_location: bool,
    /// It finds or calls deferred tools. Every caller may use it, and the settings neither hide nor defer it.
    pub(crate) serves_deferred: bool,
    /// The schemas of further arguments, which only a vendor's tool passes to it. No definition lists them.
    pub(crate) unlisted_fields: Value,
    /// Judges the arguments, with no I/O. An error denies the call, and a string is a reason to ask for approval.
    pub(crate) rules: Option<Rules>,
    /// Works out what a call would do, and changes nothing.
    pub(crate) preview: Option<Function<BoxFuture<Result<Preview>>>>,
    /// A Rust program's function that says whether a call needs approval, and with what question.
    pub(crate) approval: Option<ApprovalFunction>,
    /// The gate of the mounted app whose tool this stands for.
    pub(crate) remote_gate: Option<RemoteGate>,
}

/// A gate in another process, which a call passes after this kit's.
#[derive(Clone)]
pub(crate) struct RemoteGate {
    /// It asks for approval of some calls to the tool.
    pub(crate) may_ask: bool,
    /// Puts an inquiry about a call's arguments to it.
    pub(crate) inquire: Arc<dyn Fn(ToolContext, Inquiry, Value) -> BoxFuture<Result<Value>> + Send + Sync>,
}

/// What a gate can say of a call without running it.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Inquiry {
    Preview,
    ApprovalNeed,
    Verdict,
}

/// What a call would do, as an approver is shown it.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Preview {
    pub(crate) message: Option<String>,
    pub(crate) diff: Option<String>,
    /// Identifies the change. It differs if the same call would do something else, because files have changed.
    pub(crate) fingerprint: Option<String>,
    /// One of the calls that it would make needs approval in its turn.
    pub(crate) asks_later: bool,
}

impl Preview {
    /// The error for a call whose fingerprint is not the one that was approved.
    pub(crate) fn outdated() -> ToolError {
        error!(
            Conflict,
            "the files changed while this call waited for approval, so it would no longer do what was approved. Nothing was changed. Read them and try again."
        )
    }
}

/// The code that runs a tool.
#[derive(Clone)]
pub(crate) enum Body {
    /// One of ours. It stops by itself when it is cancelled or late, and is awaited until then, so its outcome says
    /// what really happened.
    BuiltIn(Function<BoxFuture<Result<Output>>>),
    /// A Rust program's async function.
    Async(Function<BoxFuture<Result<Output>>>),
    /// A Rust program's plain function.
    Blocking(Function<Result<Output>>),
    /// Code that the kit does not hold: a function in the host's language, or a mounted kit's tool.
    Host,
}

impl Tool {
    /// Makes a tool of a plain function. It may block, since it runs on a pool thread unless its caller blocks anyway.
    pub fn new<F>(spec: ToolSpec, run: F) -> Self
    where
        F: Fn(ToolContext, Value) -> Result<Output, ToolError> + Send + Sync + 'static,
    {
        Self::with_body(spec, Body::Blocking(Arc::new(run)))
    }

    /// Makes a tool of an async function. Its future is dropped when the call is cancelled or times out.
    pub fn new_async<F, R>(spec: ToolSpec, run: F) -> Self
    where
        F: Fn(ToolContext, Value) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Output, ToolError>> + Send + 'static,
    {
        Self::with_body(spec, Body::Async(Arc::new(move |context, arguments| Box::pin(run(context, arguments)))))
    }

    /// Makes a tool whose function is in the host's language. See [`host`](crate::host).
    #[doc(hidden)]
    pub fn hosted(spec: ToolSpec) -> Self {
        Self::with_body(spec, Body::Host)
    }

    /// Changes what the tool says about itself, such as its permission or time limit.
    pub fn with_spec(mut self, change: impl FnOnce(ToolSpec) -> ToolSpec) -> Self {
        self.spec = change(self.spec);
        self
    }

    /// Has each call approved for which `question` gives the question to ask. It gets the arguments, with their defaults.
    pub fn with_approval(mut self, question: impl Fn(&Value) -> Option<String> + Send + Sync + 'static) -> Self {
        self.spec.approval = Approval::Function(spec::ApprovalSource::Function);
        self.approval = Some(Arc::new(question));
        self
    }

    pub(crate) fn built_in<F, R>(spec: ToolSpec, run: F) -> Self
    where
        F: Fn(ToolContext, Value) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Output>> + Send + 'static,
    {
        Self::with_body(spec, Body::BuiltIn(Arc::new(move |context, arguments| Box::pin(run(context, arguments)))))
    }

    pub(crate) fn with_preview<R>(mut self, preview: impl Fn(ToolContext, Value) -> R + Send + Sync + 'static) -> Self
    where
        R: Future<Output = Result<Preview>> + Send + 'static,
    {
        self.preview = Some(Arc::new(move |context, arguments| Box::pin(preview(context, arguments))));
        self
    }

    fn with_body(spec: ToolSpec, body: Body) -> Self {
        Self {
            spec,
            body,
            aliases: &[],
            runs_commands: false,
            uses_storage_location: false,
            placeholder_fields: &[],
            keeps_empty_string: &[],
            serves_deferred: false,
            unlisted_fields: Value::Null,
            rules: None,
            preview: None,
            approval: None,
            remote_gate: None,
        }
    }
}

impl std::fmt::Debug for Tool {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Tool").field("spec", &self.spec).finish_non_exhaustive()
    }
}
