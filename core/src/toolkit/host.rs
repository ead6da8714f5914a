//! The facade under the Python, Node and C bindings.
//!
//! The core never calls into another language. A host [starts](start) a [`Call`], asks it for its
//! next [`Request`], and [answers](Call::answer) those that need it, until the outcome comes.
//!
//! ```
//! use serde_json::json;
//! use toolhaft::host::{self, Answer, Options, Request};
//! use toolhaft::{Settings, Tool, ToolSpec, Toolkit};
//!
//! let kit = Toolkit::new(Settings::default())?;
//! kit.register(Tool::hosted(ToolSpec::new("ping", "Answers pong.", json!({"type": "object"}))))?;
//! let call = host::call(&kit, "ping".into(), Ok(json!({})), Options::default());
//! let outcome = loop {
//!     match call.next(None) {
//!         Some(Request::Question(question)) => call.answer(question.id, Answer::Value(json!("pong"))),
//!         Some(Request::Done { outcome, .. }) => break outcome,
//!         _ => {}
//!     }
//! };
//! assert_eq!(outcome.text, "pong");
//! # Ok::<(), toolhaft::SetupError>(())
//! ```

mod errors;
mod logs;
mod reply;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value};

pub use self::errors::*;
pub use self::logs::{LogQueue, LogRecord};
pub use self::reply::read_operation;
use super::Toolkit;
use super::operation::{Operation, ToolCall};
pub use crate::log::{LogLevel, LogListener, set_log_listener};
#[cfg(feature = "mcp")]
pub use crate::mcp::set_own_python;
pub use crate::os::{ForkGeneration, StdoutRedirect, Wakeup};
use crate::outcome::{Outcome, Result, SetupError, ToolError, error};
pub use crate::pipeline::{Answer, Call, Handler, Invocation, MAX_EVENT_BYTES, More, Question, Request, Topic};
use crate::pipeline::{Mailbox, Route, running_call};
pub use crate::policy::{is_secret_field, is_secret_variable};
pub use crate::runtime::spawn_thread;
use crate::settings::{Settings, parse};
pub use crate::settings::{check_unique_keys, set_environment};
use crate::tool::{Caller, ToolContext, ToolSpec};
pub use crate::workspace::stop_changes;

/// How a call is driven.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The `id` of the request that the host is working on, if this call is made from inside one.
    pub parent: Option<u64>,
    /// Whether the host wants [`Request::Event`].
    pub events: bool,
    /// On whose behalf the call is made. Each narrows the one before, and the first narrows the parent's caller.
    pub callers: Vec<Caller>,
}

/// Like [`Toolkit::new`], but leaves `mcp_servers` to the op `connect`, so that the host's thread need not block.
pub fn unconnected(settings: Settings) -> Result<Toolkit, SetupError> {
    Toolkit::unconnected(settings)
}

/// The number that stands for this kit in [`Question::kit`].
pub fn id(kit: &Toolkit) -> u64 {
    kit.0.pipeline.id
}

/// Says that the host has such a function, so that the kit sends it [`Question`]s. For a hook, returns its index.
pub fn add_handler(kit: &Toolkit, handler: Handler) -> usize {
    kit.0.pipeline.handlers.add(handler)
}

/// Whether the kit has the setting `tracing`, and so needs the host's OpenTelemetry.
pub fn is_tracing(kit: &Toolkit) -> bool {
    kit.0.pipeline.config.tracing
}

/// Whether the kit has ever resolved a credential. Until it has, nothing in an outcome is masked.
pub fn may_mask(kit: &Toolkit) -> bool {
    kit.0.pipeline.secrets.exist()
}

/// Reads a tool's definition, as a host writes it.
pub fn tool_spec(mut spec: Value) -> Result<ToolSpec, SetupError> {
    let name = spec.get("name").and_then(Value::as_str).unwrap_or("?").to_owned();
    // `parse` drops nulls, but inside a schema null is a value. So the schemas are taken out first.
    let mut take_schema = |key: &str| spec.get_mut(key).map(Value::take).filter(|schema| !schema.is_null());
    let input = take_schema("input_schema");
    let output = take_schema("output_schema");
    let spec: ToolSpec = parse(spec).map_err(|problem| SetupError(format!("tool `{name}`: {problem}")))?;
    Ok(ToolSpec { input_schema: input.unwrap_or(spec.input_schema), output_schema: output, ..spec })
}

/// Starts a call to a tool. `arguments` is an object or JSON text, or says why the host's could not be made JSON.
pub fn call(kit: &Toolkit, tool: String, arguments: Result<Value, String>, options: Options) -> Call {
    let Prepared { mailbox, route, context, refusal, .. } = prepare(kit, options);
    // Contradictory callers are refused inside the pipeline, so that the audit log has the call.
    let arguments = match refusal {
        Some(refusal) => Err(refusal),
        None => arguments.map_err(|problem| error!(InvalidArguments, "{problem}")),
    };
    let kit = kit.clone();
    Call::new(mailbox, context.token().clone(), async move {
        let outcome = route.run(context, tool, arguments).await;
        // This reference has kept the kit open under the call, even if the host has let go of it.
        drop(kit);
        outcome
    })
}

/// Starts a call to one of the host's own tools on the direct path. Gives `None` if it has to go through [`call`].
pub fn begin(kit: &Toolkit, tool: &str, options: &Options) -> Option<Invocation> {
    if options.parent.is_some() || options.events {
        return None;
    }
    let caller = options.callers.iter().cloned().try_fold(Caller::default(), Caller::narrowed).ok()?;
    Invocation::new(kit.0.clone(), kit.route(), tool, caller)
}

/// Starts `operation`: an object with an `op`, that op's fields, and the [`Options`].
/// `docs/reference/c.md` lists them. Each one ends in an outcome, and an unknown one is `unsupported`.
pub fn start(kit: &Toolkit, mut operation: Value) -> Call {
    let options = match take_options(&mut operation) {
        Ok(options) => options,
        Err(error) => return refused(kit, error),
    };
    match Operation::parse(operation) {
        // This is how a host checks a new view, so a root that would only be cut down is an error here.
        Ok(Operation::Caller {})
            if let Err(error) =
                options.callers.iter().cloned().try_fold(Caller::default(), Caller::strictly_narrowed) =>
        {
            refused(kit, error)
        }
        // `drive` refuses contradictory callers at once, but a refused call to a tool belongs in the audit log.
        Ok(Operation::Call(ToolCall { tool, arguments })) => call(kit, tool, Ok(arguments), options),
        Ok(operation) => {
            drive(kit, options, |kit, route, context, parent| operation.perform(kit, route, context, parent))
        }
        Err(error) => refused(kit, error),
    }
}

/// Takes the fields that every operation has out of its JSON.
fn take_options(operation: &mut Value) -> Result<Options> {
    let mut options = Map::new();
    if let Some(fields) = operation.as_object_mut() {
        for name in ["parent", "events", "callers"] {
            options.extend(fields.shift_remove_entry(name));
        }
    }
    parse(options.into()).map_err(|problem| error!(InvalidArguments, "{problem}"))
}

/// Makes a [`Call`] of any work. `work` gets the kit, the route to the host, its own context and its parent's.
pub(crate) fn drive<F: Future<Output = Outcome> + Send>(
    kit: &Toolkit,
    options: Options,
    work: impl FnOnce(Toolkit, Arc<Route>, ToolContext, Option<ToolContext>) -> F + Send + 'static,
) -> Call {
    let Prepared { mailbox, route, context, parent, refusal } = prepare(kit, options);
    if let Some(refusal) = refusal {
        return refused(kit, refusal);
    }
    let kit = kit.clone();
    Call::new(mailbox, context.token().clone(), async move {
        let _cancel_when_dropped = context.token().clone().drop_guard();
        work(kit, route, context, parent).await
    })
}

/// What every call that a host drives starts with.
struct Prepared {
    mailbox: Arc<Mailbox>,
    route: Arc<Route>,
    context: ToolContext,
    parent: Option<ToolContext>,
    /// The error, if the callers contradict each other. The context then has the parent's caller.
    refusal: Option<ToolError>,
}

fn prepare(kit: &Toolkit, options: Options) -> Prepared {
    let mailbox = Arc::<Mailbox>::default();
    let parent = options.parent.and_then(running_call);
    let route = Arc::new(kit.route().nested_in(parent.as_ref()).driven_by(&mailbox, options.events));
    let inherited = || parent.as_ref().map(|parent| parent.caller().clone()).unwrap_or_default();
    let (caller, refusal) = match options.callers.into_iter().try_fold(inherited(), Caller::narrowed) {
        Ok(caller) => (caller, None),
        Err(refusal) => (inherited(), Some(refusal)),
    };
    let context = route.context_for(parent.as_ref(), caller);
    // An unknown parent is a request that has been withdrawn. A tool that was told to stop may start nothing more.
    if options.parent.is_some() && parent.is_none() {
        context.token().cancel();
    }
    Prepared { context, mailbox, route, parent, refusal }
}

/// A call that ends at once with `error`.
fn refused(kit: &Toolkit, error: ToolError) -> Call {
    Call::new(Arc::default(), kit.0.pipeline.new_token(), async { Outcome::failure(error) })
}
