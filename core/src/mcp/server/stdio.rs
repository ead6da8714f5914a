//! Runs a server on the process's standard input and output, and shuts it down.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;
use rmcp::service::{ServerInitializeError, ServiceExt};
use tokio_util::sync::CancellationToken;

use super::Service;
use super::handler::Handler;
use super::transport::StdioTransport;
use crate::os::Stdio;
use crate::outcome::{Result, error};
use crate::runtime;
use crate::tool::BoxFuture;
use crate::workspace::cancelled_changes_ended;

/// How long running calls may go on after the client has left. A client that pipes its requests in and then closes the
/// pipe still gets the responses that come within this time.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// How long the server waits at its end for the client to read the last responses.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// Serves until the client goes away or the service is cancelled.
pub(crate) async fn serve_stdio(service: Service) -> Result<()> {
    let unusable = |error| error!(Failed, "cannot serve on standard input and output: {error}.");
    let runtime = runtime::start()?;
    let stdio = Stdio::take().map_err(unusable)?;
    let transport = StdioTransport::start(&stdio, service.roots_version.clone()).map_err(unusable)?;
    let input_ended = transport.input_ended();
    let output_closed = transport.output_closed();
    let stop = service.context.token().clone();
    let _stop_on_drop = stop.drop_guard_ref();

    let service = Arc::new(service);
    let handler = Handler::new(service.clone(), true);
    let mut session: BoxFuture<_> = Box::pin(run_session(handler, transport, stop.child_token()));
    // An app's tools run on its interpreter's threads, which leaves its session little to do but pass messages on.
    if service.is_mounted {
        session = Box::pin(runtime::on_one_worker(session)?);
    }
    let session = runtime.spawn(session);
    let stop_after_client_leaves = async {
        or(input_ended.cancelled(), output_closed.cancelled()).await;
        runtime::sleep_until(Some(Instant::now() + GRACE_PERIOD)).await;
        stop.cancel();
        std::future::pending().await
    };
    let result = or(session, stop_after_client_leaves).await.unwrap_or_else(|panic| Err(panic.to_string()));

    stop.cancel();
    service.end_calls().await;
    cancelled_changes_ended().await;
    result.map_err(|problem| error!(Failed, "the MCP server stopped: {problem}."))
}

async fn run_session(handler: Handler, transport: StdioTransport, stop: CancellationToken) -> Result<(), String> {
    let output_closed = transport.output_closed();
    let result = match handler.serve_with_ct(transport, stop).await {
        Ok(session) => match session.waiting().await {
            Ok(_) => Ok(()),
            Err(error) => Err(error.to_string()),
        },
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(error) => Err(error.to_string()),
    };
    // The process may exit as soon as this returns, so the last responses must be written first.
    let _ = tokio::time::timeout(FLUSH_TIMEOUT, output_closed.cancelled()).await;
    result
}
