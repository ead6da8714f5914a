//! Serves a kit over MCP, in both of the protocol's eras: with a handshake, and stateless.

mod call;
mod guard;
mod handler;
mod http;
mod progress;
mod roots;
mod sessions;
mod shortcut;
mod tasks;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;
pub(crate) use http::listen;
use rmcp::service::{ServerInitializeError, ServiceExt};
pub(crate) use roots::Reroot;

use super::lines::{Codec, Lines};
use super::message::tool_call;
use super::writing::to_line;
use crate::outcome::{Result, error};
use crate::pipeline::Route;
use crate::process::Stdio;
use crate::runtime;
use crate::tool::ToolContext;
use crate::workspace::cancelled_changes_ended;
use handler::Handler;
use shortcut::Shortcut;

/// A client that pipes its requests in and closes the pipe still gets the answers that come this soon.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

/// What all of a server's clients share.
pub(crate) struct Service {
    /// Host tools are reached through it.
    route: Arc<Route>,
    /// Whom the host serves as, and the cancellation that ends the server.
    context: ToolContext,
    /// Set if the client's roots take the place of the kit's.
    reroot: Option<Reroot>,
    roots: roots::Changes,
    waiting: call::Waiting,
}

impl Service {
    pub(crate) fn new(route: Arc<Route>, context: ToolContext, reroot: Option<Reroot>) -> Result<Self> {
        route.pipeline.registry.verify()?;
        // Calls arrive on our threads, so the environment is copied now, on the host's.
        route.shared_environment();
        Ok(Self { route, context, reroot, roots: Default::default(), waiting: Default::default() })
    }
}

/// Serves until the client goes away or the service is cancelled.
pub(crate) async fn serve_stdio(service: Service) -> Result<()> {
    let unusable = |error| error!(Failed, "cannot serve on standard input and output: {error}.");
    let threads = runtime::start()?;
    let stdio = Stdio::take().map_err(unusable)?;
    let codec = Codec { read: tool_call, write: to_line };
    let mut transport =
        stdio.input().and_then(|input| Lines::start(input, stdio.output()?, codec)).map_err(unusable)?;
    let watched = stdio.input().map_err(unusable)?;
    transport.is_input_closed = Box::new(move || watched.has_hung_up());
    let (roots, stop) = (service.roots.clone(), service.context.token().clone());
    let handler = Arc::new(Handler::new(Arc::new(service), true));
    let shortcut = Shortcut::new(handler.clone(), transport.outgoing.clone());
    let peer = shortcut.peer.clone();
    transport.on_arrival = Box::new(move |message| {
        roots.observe(&message);
        shortcut.take(message)
    });
    let (hung_up, written) = (transport.hung_up.clone(), transport.written.clone());
    let _stop_when_dropped = stop.drop_guard_ref();
    let serving = handler.serve_with_ct(transport, stop.child_token());
    let served = threads.spawn(async move {
        let served = match serving.await {
            Ok(service) => {
                peer.get_or_init(|| service.peer().clone());
                service.waiting().await.map(drop).map_err(|error| error.to_string())
            }
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
            Err(error) => Err(error.to_string()),
        };
        // The last replies must be out before the process exits, unless the client has stopped reading.
        or(written.cancelled(), runtime::sleep_until(Some(Instant::now() + LAST_ANSWERS * 3))).await;
        served
    });
    let cancel_the_rest = async {
        hung_up.cancelled().await;
        runtime::sleep_until(Some(Instant::now() + LAST_ANSWERS)).await;
        stop.cancel();
        std::future::pending().await
    };
    let served = or(served, cancel_the_rest).await.unwrap_or_else(|panic| Err(panic.to_string()));
    stop.cancel();
    cancelled_changes_ended().await;
    served.map_err(|problem| error!(Failed, "the MCP server stopped: {problem}."))
}
