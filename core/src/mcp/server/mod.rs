//! Serves a kit over MCP, both in the protocol versions that have a handshake and in the stateless one.
//!
//! A request comes in through `stdio` or `http`. rmcp passes it to `handler`, and `call` runs a tool call in the
//! pipeline.

mod call;
mod elicitation;
mod guard;
mod handler;
mod http;
mod parked;
mod progress;
mod request_queue;
mod roots;
mod sessions;
mod stdio;
mod tasks;
mod transport;

use std::sync::Arc;

pub(crate) use http::listen;
pub(crate) use roots::Reroot;
pub(crate) use stdio::serve_stdio;

use crate::outcome::Result;
use crate::pipeline::{Client, Route};
use crate::tool::{Caller, ToolContext};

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
}

impl Service {
    pub(crate) fn new(route: Arc<Route>, context: ToolContext, reroot: Option<Reroot>) -> Result<Self> {
        route.pipeline.registry.verify()?;
        // The host's variables must be read on its own thread, and calls arrive on ours. So they are copied here.
        route.host_environment();
        Ok(Self { route, context, reroot, roots_version: Default::default(), parked: Default::default() })
    }

    /// Makes the route and the context for one call of a client's. The call is cancelled when the server stops.
    fn new_call(&self, client: Client, caller: &Caller) -> (Arc<Route>, ToolContext) {
        let route = self.route.for_concurrent_calls(client);
        let context = route.context_with_token(None, caller.clone(), self.context.token().child_token());
        (route, context)
    }
}
