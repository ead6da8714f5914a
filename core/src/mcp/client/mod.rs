//! Mounts another MCP server's tools as tools of a kit.

mod app;
mod backoff;
mod call;
mod changes;
mod connection;
mod errors;
mod hosted;
mod http;
mod interpreter;
mod listing;
mod masking;
mod notifications;
mod response;
mod stdio;
mod stray_output;
mod target;
mod transport;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use futures_lite::future::or;
use serde_json::Value;

use crate::log::log;
use crate::os::{PerProcess, lock};
use crate::outcome::{Result, error};
use crate::pipeline::{Pipeline, next_number};
use crate::runtime;
use crate::settings::{Seconds, ServerEntry};
use crate::tool::{Environment, Tool};
pub(crate) use backoff::Backoff;
use connection::Connection;
pub(crate) use hosted::hosted_tools;
pub use interpreter::set_own_python;
use target::Target;

const CONNECT_TIMEOUT: Seconds = Seconds::whole(60);

/// A mounted server. It connects when it is first needed, and again whenever its connection has been lost.
pub(crate) struct Remote {
    target: Arc<Target>,
    timeout: Option<Seconds>,
    /// The pipeline in which its tools are registered.
    pipeline: Weak<Pipeline>,
    /// Identifies its tools in that pipeline, so that a new list can replace them.
    group: u64,
    /// Whether the server is our own child process that runs a saved kit. Such a server is told who is calling.
    runs_saved_kit: bool,
    /// Each process has its own, because a forked child must leave its parent's connection alone.
    slot: PerProcess<ConnectionSlot>,
    is_closed: AtomicBool,
}

#[derive(Default)]
struct ConnectionSlot {
    current: Mutex<Option<Arc<Connection>>>,
    /// Held while connecting or listing, so that several calls which find the server dead start only one new one.
    updating: tokio::sync::Mutex<()>,
}

impl ConnectionSlot {
    fn live(&self) -> Option<Arc<Connection>> {
        lock(&self.current).clone().filter(|connection| connection.is_live())
    }
}

impl Remote {
    /// Checks a server's entry in the settings, without connecting to it.
    pub(crate) fn new(entry: &ServerEntry, pipeline: &Arc<Pipeline>, host: &Environment) -> Result<Arc<Self>> {
        let (entry, secrets) = entry.expanded(host)?;
        let target = Target::new(&entry, secrets, &pipeline.config, host)?;
        Ok(Self::with_target(target, entry.timeout, Some(pipeline)))
    }

    /// Like [`Self::new`], for the child process that runs a saved kit. Its tools are known from the store, so the
    /// server's list is not registered anywhere.
    #[cfg(feature = "store")]
    pub(crate) fn of_saved_kit(
        entry: &ServerEntry,
        config: &crate::settings::Config,
        host: &Environment,
    ) -> Result<Arc<Self>> {
        let target = Target::new(entry, Vec::new(), config, host)?;
        Ok(Self::with_target(target, entry.timeout, None))
    }

    fn with_target(target: Target, timeout: Option<Seconds>, pipeline: Option<&Arc<Pipeline>>) -> Arc<Self> {
        Arc::new(Self {
            target: Arc::new(target),
            timeout,
            pipeline: pipeline.map(Arc::downgrade).unwrap_or_default(),
            group: next_number(),
            runs_saved_kit: pipeline.is_none(),
            slot: PerProcess::new(),
            is_closed: AtomicBool::new(false),
        })
    }

    /// Makes a tool that has the given spec, and that the server runs.
    #[cfg(feature = "store")]
    pub(crate) fn forwarding(self: &Arc<Self>, spec: crate::tool::ToolSpec) -> Tool {
        let name = Arc::<str>::from(spec.name());
        let is_wrapped = spec.output_schema.as_ref().map(|schema| schema["type"] != "object");
        let remote = self.clone();
        Tool::new_async(spec, move |context, arguments| {
            remote.clone().call(context, name.clone(), arguments, is_wrapped)
        })
    }

    /// Returns a live connection. Opening a new one also brings the list of tools up to date.
    pub(crate) async fn connect(self: &Arc<Self>) -> Result<Arc<Connection>> {
        let slot = self.slot.get();
        if let Some(connection) = slot.live() {
            return Ok(connection);
        }
        let _updating = slot.updating.lock().await;
        // Another call may have connected while this one waited for the lock.
        if let Some(connection) = slot.live() {
            return Ok(connection);
        }

        let remote = self.clone();
        let open = runtime::spawn_abortable(async move {
            let connection = Connection::open(&remote.target, Arc::downgrade(&remote)).await?;
            remote.register_tools(&connection).await?;
            Ok(Arc::new(connection))
        });
        let timeout = self.timeout.unwrap_or(CONNECT_TIMEOUT);
        let time_out = async {
            runtime::sleep_until(timeout.deadline()).await;
            Err(error!(Timeout, "{} did not answer within {timeout}.", self.target))
        };
        let connection = or(open, time_out).await?;

        // The flag is checked under the lock, so that `close` cannot miss this connection.
        let mut current = lock(&slot.current);
        if self.is_closed.load(Ordering::Acquire) {
            return Err(error!(Cancelled, "this toolkit has been closed."));
        }
        let is_replacement = current.replace(connection.clone()).is_some();
        drop(current);
        log!(Info, "connected to {}{}", self.target, if is_replacement { " again" } else { "" });
        Ok(connection)
    }

    /// Ends the connection. The future waits until a child's processes are gone.
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        self.is_closed.store(true, Ordering::Release);
        let connection = self.slot.existing().and_then(|slot| lock(&slot.current).take());
        let closed = connection.map(|connection| connection.close());
        async {
            if let Some(closed) = closed {
                closed.await;
            }
        }
    }

    /// Lists the tools if the server has announced a change. If that fails, the old tools stay and this returns false.
    async fn refresh(self: Arc<Self>) -> bool {
        let slot = self.slot.get();
        let _updating = slot.updating.lock().await;
        // The next connection will list the tools by itself.
        let Some(connection) = slot.live() else { return true };
        // One listing serves all the announcements that came before it.
        if !connection.notifications.tool_list.is_stale() {
            return true;
        }
        let list = async { self.register_tools(&connection).await.is_ok() };
        let time_out = async {
            runtime::sleep_until(CONNECT_TIMEOUT.deadline()).await;
            false
        };
        let is_listed = or(list, time_out).await;
        if !is_listed {
            connection.notifications.tool_list.set_stale(true);
        }
        is_listed
    }

    /// Lists the server's tools, and registers them in place of those that it had before.
    async fn register_tools(self: &Arc<Self>, connection: &Connection) -> Result<()> {
        connection.notifications.tool_list.set_stale(false);
        let tools = self.make_tools(listing::fetch_definitions(connection).await?);
        match self.pipeline.upgrade() {
            Some(pipeline) => pipeline.replace_server_tools(self.group, tools),
            None => Ok(()),
        }
    }

    /// This is a function of its own, because inside an async one the compiler finds a cycle while proving `Send`.
    fn make_tools(self: &Arc<Self>, definitions: Vec<Value>) -> Vec<Tool> {
        if self.target.app.is_some() {
            return self.tools_of_app(definitions);
        }
        let remote = self.clone();
        let mut tools = listing::to_tools(definitions, move |context, name, arguments, is_wrapped| {
            remote.clone().call(context, name, arguments, is_wrapped)
        });
        for tool in &mut tools {
            tool.spec.timeout = self.timeout;
        }
        tools
    }
}
