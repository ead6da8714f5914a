//! Serves a kit over MCP, both in the protocol versions that have a handshake and in the stateless one.
//!
//! A request comes in through `stdio` or `http`. rmcp passes it to `handler`, and `call` runs a tool call in the
//! pipeline.

mod access;
mod app;
mod call;
mod elicitation;
mod guard;
mod handler;
mod http;
mod parked;
mod progress;
mod quota;
mod refusal;
mod request_queue;
mod roots;
mod sessions;
mod stdio;
mod tasks;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub(crate) use access::Access;
pub(crate) use http::listen;
pub(crate) use roots::Reroot;
pub(crate) use stdio::serve_stdio;

use crate::outcome::Result;
use crate::pipeline::Route;
use crate::tool::{Caller, ToolContext};
use quota::{Permit, Quota};

/// How long a server that ends waits for the calls that it has cancelled.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

/// The state that all of a server's clients share.
pub(crate) struct Service {
    /// The route to the host, which runs the host's own tools.
    route: Arc<Route>,
    /// Holds the caller that the host serves as, and the token that stops the server.
    context: ToolContext,
    /// Set if a client's roots take the place of the kit's.
    reroot: Option<Reroot>,
    roots_version: roots::RootsVersion,
    parked: parked::ParkedCalls,
    /// Counts the calls that are in the pipeline, whether or not a request waits for them.
    running: Quota,
    /// Cancels those calls. It is cancelled when the server stops, if not before.
    cancel_calls: CancellationToken,
    /// The only client is a host that has started this process to mount its kit.
    pub(crate) is_mounted: bool,
}

impl Service {
    pub(crate) fn new(route: Arc<Route>, context: ToolContext, reroot: Option<Reroot>) -> Result<Self> {
        route.pipeline.registry.verify()?;
        // The host's variables must be read on its own thread, and calls arrive on ours. So they are copied here.
        route.host_environment();
        Ok(Self {
            cancel_calls: context.token().child_token(),
            route,
            context,
            reroot,
            roots_version: Default::default(),
            parked: Default::default(),
            running: Quota::new(usize::MAX, usize::MAX),
            is_mounted: false,
        })
    }

    /// Makes the context for one call of a client's. The call counts as running for as long as the permit is held.
    fn new_call(&self, route: &Arc<Route>, caller: &Caller) -> (ToolContext, Option<Permit>) {
        let context = route.context_with_token(None, caller.clone(), self.cancel_calls.child_token());
        (context, self.running.take("").ok())
    }

    /// Cancels the calls, and gives them a moment to end, so that the host still gets their audit records and spans.
    async fn end_calls(&self) {
        self.cancel_calls.cancel();
        self.parked.clear();
        self.running.wait_until_unused(CANCEL_TIMEOUT).await;
    }
}
