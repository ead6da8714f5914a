//! Serving a kit over MCP, and the entry that tells a client how to reach it.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Toolkit;
use crate::os::{PerProcess, lock};
use crate::outcome::{Result, ToolError, error};
use crate::pipeline::Route;
use crate::settings::{Address, Transport};
use crate::tool::{Environment, ToolContext};

/// A running HTTP server. It ends with [`Self::stop`], or with its kit.
#[derive(Clone, Debug)]
pub struct Server {
    url: String,
    drain: CancellationToken,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Server {
    /// Where clients reach it, such as `http://127.0.0.1:8765/mcp`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Cancels its calls, and returns once its port is free.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.stopped().await;
    }

    /// Refuses new calls, gives the running ones `limits.drain_timeout` to finish, and returns once its port is free.
    pub async fn drain(&self) {
        self.drain.cancel();
        self.stopped().await;
    }

    /// Returns once something else has stopped it.
    pub async fn stopped(&self) {
        self.stopped.cancelled().await;
    }
}

#[derive(Default)]
pub(super) struct Servers {
    running: PerProcess<Mutex<Vec<Server>>>,
}

impl Servers {
    /// Stops the server at `url`, or all of them. With `drain`, the running calls may finish first.
    pub(super) async fn stop(&self, url: Option<&str>, drain: bool) {
        let Some(running) = self.running.existing() else { return };
        let running = lock(running).clone();
        for server in running.iter().filter(|server| url.is_none_or(|url| url == server.url)) {
            if drain { server.drain().await } else { server.stop().await }
        }
    }
}

/// Where to serve. What is left out comes from the settings.
#[derive(Default)]
pub(crate) struct Endpoint {
    pub(crate) transport: Option<Transport>,
    pub(crate) host: Option<String>,
    pub(crate) port: Option<u16>,
    pub(crate) allow_remote: bool,
    /// These are added to those in the settings.
    pub(crate) allowed_hosts: Vec<String>,
}

impl Toolkit {
    /// Serves MCP on standard input and output until the client goes away. Meanwhile, what the
    /// process prints goes to standard error.
    pub async fn serve_stdio(&self) -> Result<(), ToolError> {
        let route = Arc::new(self.route());
        self.serve_stdio_on(route.clone(), route.context(), false).await
    }

    /// Starts to serve MCP over HTTP. Port 0 picks a free one. `host` must be a loopback address, unless the settings
    /// have `allow_remote`.
    pub fn serve_http(&self, host: &str, port: u16) -> Result<Server, ToolError> {
        let route = Arc::new(self.route());
        let address = Address { host: host.into(), port, ..self.0.pipeline.config.http_address() };
        self.listen(route.clone(), route.context(), &address, false)
    }

    /// The address to serve HTTP on, or `None` to serve on standard input and output.
    pub(crate) fn address(&self, endpoint: Endpoint) -> Result<Option<Address>> {
        let Endpoint { transport, host, port, allow_remote, allowed_hosts } = endpoint;
        let config = &self.0.pipeline.config;
        let is_given = host.is_some() || port.is_some() || allow_remote || !allowed_hosts.is_empty();
        match transport {
            Some(Transport::Stdio) if is_given => Err(error!(
                InvalidArguments,
                "`host` and `port` are for the transport `http`, and so are the flags for remote access."
            )),
            Some(Transport::Stdio) => Ok(None),
            None if !is_given && !config.asks_for_http() => Ok(None),
            _ => {
                let default = config.http_address();
                let address = Address {
                    host: host.unwrap_or(default.host),
                    port: port.unwrap_or(default.port),
                    allow_remote: allow_remote || default.allow_remote,
                    allowed_hosts: [default.allowed_hosts, allowed_hosts].concat(),
                };
                // This refuses a host that may not be bound.
                address.ip()?;
                Ok(Some(address))
            }
        }
    }

    /// The settings entry for a client. Without an `address`, the client is to run `command`.
    pub(crate) fn mcp_json(&self, address: Option<Address>, command: &[String], host: &Environment) -> Result<Value> {
        let config = &self.0.pipeline.config;
        let mut entry = match (&address, command) {
            (Some(address), _) => json!({"type": "http", "url": address.url()}),
            (None, [program, arguments @ ..]) => json!({"command": program, "args": arguments}),
            (None, []) => return Err(error!(InvalidArguments, "a client needs the `command` that serves this kit.")),
        };
        // The entry gets pasted into files that are shared, so it names the token's variable instead.
        if address.is_some() && (config.bearer_token(host)?.is_some() || !config.http_tokens.is_empty()) {
            entry["headers"] = json!({"Authorization": "Bearer ${TOOLHAFT_HTTP_TOKEN}"});
        }
        Ok(json!({"mcpServers": {config.name.as_deref().unwrap_or("toolhaft"): entry}}))
    }
}

#[cfg(feature = "mcp")]
impl Toolkit {
    /// If the kit `is_mounted`, the client is the host that has started this process, and is trusted to say who calls.
    pub(crate) async fn serve_stdio_on(&self, route: Arc<Route>, context: ToolContext, is_mounted: bool) -> Result<()> {
        let mut service = crate::mcp::Service::new(route, context, self.reroot())?;
        service.is_mounted = is_mounted;
        crate::mcp::serve_stdio(service).await
    }

    /// Starts an HTTP server. It ends when `context` is cancelled, and until then the host keeps answering on `route`.
    pub(crate) fn listen(
        &self,
        route: Arc<Route>,
        context: ToolContext,
        address: &Address,
        identifies: bool,
    ) -> Result<Server> {
        context.check()?;
        let narrow = |caller| context.caller().clone().strictly_narrowed(self.0.workspaces.checked(&caller)?);
        let access = crate::mcp::Access::new(&self.0.pipeline, address, identifies, route.host_environment(), narrow)?;
        let drain = CancellationToken::new();
        let stop = context.token().clone();
        let hold = context.services().hold(true);
        let service = crate::mcp::Service::new(route, context, self.reroot())?;
        let (url, stopped) = crate::mcp::listen(service, address, access, drain.clone(), hold)?;
        let server = Server { url, drain, stop, stopped };
        let mut running = lock(self.0.servers.running.get());
        running.retain(|server| !server.stopped.is_cancelled());
        running.push(server.clone());
        Ok(server)
    }
}

#[cfg(not(feature = "mcp"))]
impl Toolkit {
    pub(crate) async fn serve_stdio_on(&self, _: Arc<Route>, _: ToolContext, _: bool) -> Result<()> {
        Err(no_mcp())
    }

    pub(crate) fn listen(&self, _: Arc<Route>, _: ToolContext, _: &Address, _: bool) -> Result<Server> {
        Err(no_mcp())
    }
}

#[cfg(not(feature = "mcp"))]
pub(super) fn no_mcp() -> ToolError {
    error!(Unsupported, "this build has no MCP. Turn on the feature `mcp`.")
}

/// The operation `serve`. Without `wait`, it gives the server's URL as soon as that listens.
pub(super) async fn serve_for_host(
    kit: &Toolkit,
    route: Arc<Route>,
    context: ToolContext,
    endpoint: Endpoint,
    wait: bool,
    identify: bool,
) -> Result<Value> {
    let Some(address) = kit.address(endpoint)? else {
        if !wait || identify {
            return Err(error!(
                InvalidArguments,
                "only a server on the transport `http` can run without waiting, or tell callers apart."
            ));
        }
        kit.serve_stdio_on(route, context, false).await?;
        return Ok(Value::Null);
    };
    if wait {
        kit.listen(route, context, &address, identify)?.stopped().await;
        return Ok(Value::Null);
    }
    // The operation's context ends with its outcome, so a server that outlives it needs one of its own.
    let server_context = route.context_for(None, context.caller().clone());
    let server = kit.listen(route, server_context, &address, identify)?;
    Ok(json!({"url": server.url()}))
}
