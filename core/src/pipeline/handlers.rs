//! The functions that a host gives a kit besides its tools.
//!
//! Those in another language stay with the host, and the kit only counts them. A Rust program's are kept here.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use futures_lite::future::{or, yield_now};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Answer, Pipeline, Route, Topic};
use crate::outcome::{ErrorCode, Result, ToolError, error};
use crate::runtime;
use crate::tool::{BoxFuture, ToolContext, TraceHeaders};

/// A kind of function that a host can give a kit, besides its tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Handler {
    /// Decides on calls that need approval.
    Approver,
    /// Resolves a credential's name.
    Credentials,
    /// Sees each call's arguments.
    Before,
    /// Sees each call's outcome.
    After,
    /// Says where the toolset `storage` finds a caller's folders.
    Locations,
    /// Says who sent an HTTP request, to a server that was started with `identify`.
    Caller,
    /// Says whether a call needs approval, for the tools whose `approval` is a function.
    NeedsApproval,
    /// Wraps the run of each call's tool.
    Around,
    /// Takes each call's audit record.
    Audit,
    /// Starts and ends spans, for the setting `tracing`.
    Tracer,
}

/// A Rust program's handler. It gets the same questions as one in another language.
pub(crate) type RustHandler = Arc<dyn Fn(ToolContext, Topic) -> BoxFuture<Answer> + Send + Sync>;

/// Links a Rust program's new span to the remote parent that the headers name, and gives the span's own headers.
pub(crate) type Propagator = Arc<dyn Fn(&tracing::Span, &TraceHeaders) -> TraceHeaders + Send + Sync>;

/// Which handlers the host has added.
#[derive(Default)]
pub(crate) struct Handlers {
    approver: AtomicBool,
    locations: AtomicBool,
    audit: AtomicBool,
    tracer: AtomicBool,
    before_hooks: AtomicUsize,
    around_hooks: AtomicUsize,
    after_hooks: AtomicUsize,
    in_rust: RwLock<HashMap<(Handler, usize), RustHandler>>,
    pub(crate) propagator: RwLock<Option<Propagator>>,
}

impl Handlers {
    /// Records a handler. For a hook it gives its index among those of its stage, and otherwise 0.
    pub(crate) fn add(&self, handler: Handler) -> usize {
        match handler {
            Handler::Before => return self.before_hooks.fetch_add(1, Ordering::AcqRel),
            Handler::Around => return self.around_hooks.fetch_add(1, Ordering::AcqRel),
            Handler::After => return self.after_hooks.fetch_add(1, Ordering::AcqRel),
            Handler::Approver => self.approver.store(true, Ordering::Release),
            Handler::Locations => self.locations.store(true, Ordering::Release),
            Handler::Audit => self.audit.store(true, Ordering::Release),
            Handler::Tracer => self.tracer.store(true, Ordering::Release),
            Handler::Credentials | Handler::Caller | Handler::NeedsApproval => {}
        }
        0
    }

    /// Like [`Self::add`], and keeps the function. That happens under one lock, so no question comes before it.
    pub(crate) fn add_in_rust(&self, handler: Handler, function: RustHandler) {
        let mut functions = self.in_rust.write().unwrap_or_else(PoisonError::into_inner);
        functions.insert((handler, self.add(handler)), function);
    }

    /// The Rust function that answers `topic`, if there is one.
    pub(super) fn in_rust(&self, topic: &Topic) -> Option<RustHandler> {
        let key = topic.handler()?;
        self.in_rust.read().unwrap_or_else(PoisonError::into_inner).get(&key).cloned()
    }

    pub(super) fn takes_audit(&self) -> bool {
        self.audit.load(Ordering::Acquire)
    }

    pub(super) fn has_tracer(&self) -> bool {
        self.tracer.load(Ordering::Acquire)
    }

    pub(super) fn around_hooks(&self) -> usize {
        self.around_hooks.load(Ordering::Acquire)
    }

    pub(super) fn has_approver(&self) -> bool {
        self.approver.load(Ordering::Acquire)
    }

    pub(super) fn before_hooks(&self) -> usize {
        self.before_hooks.load(Ordering::Acquire)
    }

    pub(super) fn after_hooks(&self) -> usize {
        self.after_hooks.load(Ordering::Acquire)
    }

    #[cfg(feature = "store")]
    pub(crate) fn has_hooks(&self) -> bool {
        self.before_hooks() + self.around_hooks() + self.after_hooks() > 0
    }
}

impl Pipeline {
    /// Asks a handler, which errors call `name`. If it fails or is late, the call is denied.
    pub(super) async fn ask_handler(
        &self,
        route: &Route,
        context: &ToolContext,
        topic: Topic,
        name: &str,
    ) -> Result<Value> {
        let limit = self.config.limits.call_timeout;
        let timeout = async {
            // Yield first, so that a handler that answers at once needs no timer.
            yield_now().await;
            runtime::sleep_until(limit.deadline()).await;
            Err(error!(Denied, "{name} did not answer within {limit}."))
        };
        let answer = or(route.ask_kit(self, context, topic), timeout).await;
        let value = answer.and_then(|answer| answer.into_value(name, self.config.show_exceptions));
        value.map_err(|error| ToolError::new(ErrorCode::Denied, error.message()))
    }

    /// Asks the host where the caller's folders are. Gives `None` if it has no handler for that.
    pub(super) async fn locations(&self, route: &Route, context: &ToolContext) -> Result<Option<Value>> {
        if !self.handlers.locations.load(Ordering::Acquire) {
            return Ok(None);
        }
        let answer = self.ask_handler(route, context, Topic::Locations {}, "the host's `locations`");
        context.until_cancelled(answer).await.map(Some)
    }

    /// Asks the host who sent an HTTP request. The answer can only narrow the caller that the `server` runs as.
    #[cfg(feature = "mcp")]
    pub(crate) async fn identify(
        &self,
        route: &Route,
        server: &ToolContext,
        headers: std::collections::BTreeMap<String, String>,
    ) -> Result<crate::tool::Caller> {
        let route = route.for_concurrent_calls(Default::default());
        let context = route.context_with_token(None, server.caller().clone(), server.token().child_token());
        match self.ask_handler(&route, &context, Topic::Caller { headers }, "the host's `caller`").await? {
            Value::Null | Value::Bool(false) => Err(error!(Denied, "the host does not know this caller")),
            // serde would read an empty list as the default caller, who may do everything.
            Value::Array(_) => Err(error!(Denied, "the host's `caller` gave a list, and not a caller")),
            answer => {
                let caller = crate::settings::parse(answer)
                    .map_err(|problem| error!(Denied, "the host's `caller` did not give one: {problem}"))?;
                server.caller().clone().narrowed(caller)
            }
        }
    }
}
