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
mod reply;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

pub use self::errors::*;
pub use self::reply::read_operation;
use super::Toolkit;
use super::operation::{Operation, ToolCall};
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
    /// On whose behalf. Each narrows the one before, and the first narrows the parent's caller.
    pub callers: Vec<Caller>,
}

/// Like [`Toolkit::new`], but leaves `mcp_servers` to the op `connect`, so that the host's thread need not block.
pub fn unconnected(settings: Settings) -> Result<Toolkit, SetupError> {
    Toolkit::unconnected(settings)
}

/// What [`Question::kit`] calls this kit.
pub fn id(kit: &Toolkit) -> u64 {
    kit.0.pipeline.id
}

/// Says that the host has such a function, so that the kit sends it [`Question`]s. For a hook, returns its index.
pub fn add_handler(kit: &Toolkit, handler: Handler) -> usize {
    kit.0.pipeline.handlers.add(handler)
}

/// Whether the kit has ever resolved a credential. Until it has, nothing in an outcome is masked.
pub fn may_mask(kit: &Toolkit) -> bool {
    kit.0.pipeline.secrets.exist()
}

/// Reads a tool's definition, as a host writes it.
pub fn tool_spec(mut spec: Value) -> Result<ToolSpec, SetupError> {
    let name = spec.get("name").and_then(Value::as_str).unwrap_or("?").to_owned();
    // In a schema, null is a value and does not mean "the default".
    let [input, output] = ["input_schema", "output_schema"]
        .map(|key| spec.get_mut(key).map(Value::take).filter(|schema| !schema.is_null()));
    let spec: ToolSpec = parse(spec).map_err(|problem| SetupError(format!("tool `{name}`: {problem}")))?;
    Ok(ToolSpec { input_schema: input.unwrap_or(spec.input_schema), output_schema: output, ..spec })
}

/// Starts a call to a tool. `arguments` is an object or JSON text, or says why the host's could not be made JSON.
pub fn call(kit: &Toolkit, tool: String, arguments: Result<Value, String>, options: Options) -> Call {
    let Connection { mailbox, route, context, refusal, .. } = connect(kit, options);
    // A caller that may not be, is refused inside the pipeline, so that the audit log has it.
    let arguments = refusal.map_or(arguments.map_err(|problem| error!(InvalidArguments, "{problem}")), Err);
    let kit = kit.clone();
    Call::new(mailbox, context.token().clone(), async move {
        let outcome = route.run(context, tool, arguments).await;
        // The host may have let go of the kit, which must not close under a running call.
        drop(kit);
        outcome
    })
}

/// The short way to call one of the host's own tools. `None` if this call has to go by [`call`].
pub fn begin(kit: &Toolkit, tool: &str, options: &Options) -> Option<Invocation> {
    if options.parent.is_some() || options.events {
        return None;
    }
    let caller = options.callers.iter().cloned().try_fold(Caller::default(), Caller::narrowed).ok()?;
    Invocation::new(kit.0.clone(), kit.route(), tool, caller)
}

/// Starts `operation`: an object with an `op`, that op's fields, and the [`Options`].
/// `docs/c.md` lists them. Each one ends in an outcome, and an unknown one is `unsupported`.
pub fn start(kit: &Toolkit, mut operation: Value) -> Call {
    let mut take = |name: &str| operation.as_object_mut().and_then(|fields| fields.shift_remove(name));
    let options =
        Value::from_iter(["parent", "events", "callers"].into_iter().filter_map(|name| Some((name, take(name)?))));
    let options = match parse(options) {
        Ok(options) => options,
        Err(problem) => return refused(kit, error!(InvalidArguments, "{problem}")),
    };
    match Operation::parse(operation) {
        // `drive` refuses contradictory callers at once, but a refused call to a tool belongs in the audit log.
        Ok(Operation::Call(ToolCall { tool, arguments })) => call(kit, tool, Ok(arguments), options),
        Ok(operation) => {
            drive(kit, options, |kit, route, context, parent| operation.perform(kit, route, context, parent))
        }
        Err(error) => refused(kit, error),
    }
}

/// `work` gets the kit, the route to the host, its own context and its parent's.
pub(crate) fn drive<F: Future<Output = Outcome> + Send>(
    kit: &Toolkit,
    options: Options,
    work: impl FnOnce(Toolkit, Arc<Route>, ToolContext, Option<ToolContext>) -> F + Send + 'static,
) -> Call {
    let Connection { mailbox, route, context, parent, refusal } = connect(kit, options);
    if let Some(refusal) = refusal {
        return refused(kit, refusal);
    }
    let kit = kit.clone();
    Call::new(mailbox, context.token().clone(), async move {
        let _cancel_when_dropped = context.token().clone().drop_guard();
        work(kit, route, context, parent).await
    })
}

struct Connection {
    mailbox: Arc<Mailbox>,
    route: Arc<Route>,
    context: ToolContext,
    parent: Option<ToolContext>,
    /// Set if the callers contradict each other. The context then has the parent's.
    refusal: Option<ToolError>,
}

fn connect(kit: &Toolkit, options: Options) -> Connection {
    let mailbox = Arc::<Mailbox>::default();
    let parent = options.parent.and_then(running_call);
    let route = Arc::new(kit.route().nested_in(parent.as_ref()).driven_by(&mailbox, options.events));
    let inherited = || parent.as_ref().map(|parent| parent.caller().clone()).unwrap_or_default();
    let (caller, refusal) = match options.callers.into_iter().try_fold(inherited(), Caller::narrowed) {
        Ok(caller) => (caller, None),
        Err(refusal) => (inherited(), Some(refusal)),
    };
    let context = route.context_for(parent.as_ref(), caller);
    // The request has been withdrawn, so a tool that was told to stop can start nothing more.
    if options.parent.is_some() && parent.is_none() {
        context.token().cancel();
    }
    Connection { context, mailbox, route, parent, refusal }
}

fn refused(kit: &Toolkit, error: ToolError) -> Call {
    Call::new(Arc::default(), kit.0.pipeline.new_token(), async { Err(error).into() })
}
