//! Another MCP server's tools, as tools of a kit.

mod backoff;
mod call;
mod changes;
mod chatter;
mod connect;
mod hosted;
mod http;
mod listing;
mod masking;
mod response;
mod tap;
mod target;
mod trouble;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use futures_lite::future::or;
use serde_json::Value;

use crate::os::{PerProcess, lock};
use crate::outcome::{Result, error};
use crate::pipeline::{Pipeline, next_number};
use crate::runtime;
use crate::settings::{Seconds, ServerEntry};
use crate::tool::{Environment, Tool};
use connect::Connection;
pub(crate) use hosted::hosted_tools;
use target::Target;

const CONNECT_PATIENCE: Seconds = Seconds::whole(60);

pub(crate) struct Remote {
    target: Arc<Target>,
    timeout: Option<Seconds>,
    /// Where its tools are registered.
    pipeline: Weak<Pipeline>,
    group: u64,
    /// It runs a saved kit for us, and is told who calls.
    is_own_child: bool,
    /// A forked child must leave its parent's connection alone.
    link: PerProcess<Link>,
    is_closed: AtomicBool,
}

#[derive(Default)]
struct Link {
    current: Mutex<Option<Arc<Connection>>>,
    /// Held to connect and to list, so that calls which find the server dead start just one.
    turn: tokio::sync::Mutex<()>,
}

impl Remote {
    /// Checks the entry, and reaches nothing yet.
    pub(crate) fn new(entry: &ServerEntry, pipeline: &Arc<Pipeline>, host: &Environment) -> Result<Arc<Self>> {
        let (entry, secrets) = entry.expanded(host)?;
        let target = Target::new(&entry, secrets, &pipeline.keys.env, host)?;
        Ok(Self::with(target, entry.timeout, Some(pipeline)))
    }

    /// The tools are known from the store, and so are not taken from the server's list.
    #[cfg(feature = "store")]
    pub(crate) fn of_saved_kit(
        entry: &ServerEntry,
        env: &crate::settings::Env,
        host: &Environment,
    ) -> Result<Arc<Self>> {
        Ok(Self::with(Target::new(entry, Vec::new(), env, host)?, entry.timeout, None))
    }

    fn with(target: Target, timeout: Option<Seconds>, pipeline: Option<&Arc<Pipeline>>) -> Arc<Self> {
        Arc::new(Self {
            target: Arc::new(target),
            timeout,
            pipeline: pipeline.map_or_else(Weak::new, Arc::downgrade),
            group: next_number(),
            is_own_child: pipeline.is_none(),
            link: PerProcess::new(),
            is_closed: AtomicBool::new(false),
        })
    }

    /// A tool that is defined here, and that the server runs.
    #[cfg(feature = "store")]
    pub(crate) fn forwarding(self: &Arc<Self>, spec: crate::tool::ToolSpec) -> Tool {
        let (name, remote) = (Arc::<str>::from(spec.name()), self.clone());
        let is_wrapped = spec.output_schema.as_ref().map(|schema| schema["type"] != "object");
        Tool::new_async(spec, move |context, arguments| {
            remote.clone().call(context, name.clone(), arguments, is_wrapped)
        })
    }

    /// A live connection. Each new one brings the list of tools up to date.
    pub(crate) async fn connect(self: &Arc<Self>) -> Result<Arc<Connection>> {
        let link = self.link.get();
        let live = || lock(&link.current).clone().filter(|connection| connection.is_live());
        if let Some(connection) = live() {
            return Ok(connection);
        }
        let _turn = link.turn.lock().await;
        if let Some(connection) = live() {
            return Ok(connection);
        }
        let patience = self.timeout.unwrap_or(CONNECT_PATIENCE);
        let late = async {
            runtime::sleep_until(patience.deadline()).await;
            Err(error!(Timeout, "{} did not answer within {patience}.", self.target))
        };
        let this = self.clone();
        let opening = runtime::on_our_threads(async move {
            let connection = Arc::new(Connection::open(&this.target, Arc::downgrade(&this)).await?);
            this.list(&connection).await.map(|()| connection)
        });
        let connection = or(opening, late).await?;
        let mut current = lock(&link.current);
        if self.is_closed.load(Ordering::Acquire) {
            return Err(error!(Cancelled, "this toolkit has been closed."));
        }
        Ok(current.insert(connection).clone())
    }

    /// Ends the connection. The result waits until a child's processes are gone.
    pub(crate) fn close(&self) -> impl Future<Output = ()> + use<> {
        self.is_closed.store(true, Ordering::Release);
        let closing =
            self.link.existing().and_then(|link| lock(&link.current).take()).map(|connection| connection.close());
        async {
            if let Some(closing) = closing {
                closing.await;
            }
        }
    }

    /// Lists the tools if the server has announced a change. Should that fail, the old ones stay, and this gives false.
    async fn refresh(self: Arc<Self>) -> bool {
        let link = self.link.get();
        let _turn = link.turn.lock().await;
        let connection = lock(&link.current).clone();
        // One listing serves all the announcements that came before it, and a new connection lists by itself.
        let Some(connection) = connection.filter(|open| open.is_live() && open.news.is_list_stale()) else {
            return true;
        };
        let late = async {
            runtime::sleep_until(CONNECT_PATIENCE.deadline()).await;
            false
        };
        let is_listed = or(async { self.list(&connection).await.is_ok() }, late).await;
        if !is_listed {
            connection.news.note_failed_listing();
        }
        is_listed
    }

    async fn list(self: &Arc<Self>, connection: &Connection) -> Result<()> {
        connection.news.note_listing();
        let tools = self.tools(listing::definitions(connection).await?);
        self.pipeline.upgrade().map_or(Ok(()), |pipeline| pipeline.replace_server_tools(self.group, tools))
    }

    fn tools(self: &Arc<Self>, definitions: Vec<Value>) -> Vec<Tool> {
        let remote = self.clone();
        let mut tools = listing::tools(definitions, move |context, name, arguments, is_wrapped| {
            remote.clone().call(context, name, arguments, is_wrapped)
        });
        for tool in &mut tools {
            tool.spec.timeout = self.timeout;
        }
        tools
    }
}
