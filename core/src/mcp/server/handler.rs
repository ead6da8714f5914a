//! Implements rmcp's `ServerHandler`, which answers one client's requests.

use std::sync::{Arc, Mutex};

use futures_lite::future::or;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, GetTaskParams, GetTaskResult, Implementation,
    InitializeRequestParams, InitializeResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
    ServerConfig, SubscriptionFilter, Tool, UpdateTaskParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::Notify;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Service;
use super::guard::HttpClient;
use super::roots::Roots;
use crate::mcp::outcomes::to_protocol_error;
use crate::mcp::{STATELESS_VERSION, from_wire};
use crate::os::lock;
use crate::pipeline::ToolListListener;
use crate::schema::served_definition;
use crate::tool::Caller;

pub(super) struct Handler {
    pub(super) service: Arc<Service>,
    pub(super) roots: Roots,
    /// Started before a handshake or a subscription is answered, and kept for the task that will announce changes.
    /// rmcp starts that task only after the answer, by when the client may have listed the tools already.
    early_watcher: Mutex<Option<ToolListWatcher>>,
    /// Cancelled when the client's session or the server ends.
    ended: CancellationToken,
    _end_on_drop: DropGuard,
}

impl Handler {
    /// A client `is_trusted` if it started the server or knows its token.
    pub(super) fn new(service: Arc<Service>, is_trusted: bool) -> Self {
        let ended = service.context.token().child_token();
        let roots = Roots::new(is_trusted, service.roots_version.clone());
        Self { service, roots, early_watcher: Mutex::default(), _end_on_drop: ended.clone().drop_guard(), ended }
    }

    /// Returns who a request is from. Over HTTP, the host can tell callers apart.
    pub(super) fn caller<'a>(&'a self, request: &'a RequestContext<RoleServer>) -> &'a Caller {
        match HttpClient::of(request) {
            Some(client) => &client.caller,
            None => self.service.context.caller(),
        }
    }

    fn start_early_watcher(&self) {
        lock(&self.early_watcher).get_or_insert_with(|| self.watch_tools());
    }

    /// If two subscriptions overlap, the first to ask takes the watcher, and announces what the other has missed.
    fn take_early_watcher(&self) -> ToolListWatcher {
        lock(&self.early_watcher).take().unwrap_or_else(|| self.watch_tools())
    }

    fn watch_tools(&self) -> ToolListWatcher {
        let changed = Arc::new(Notify::new());
        let notifier = changed.clone();
        let follower: Arc<ToolListListener> = Arc::new(move || notifier.notify_one());
        self.service.route.pipeline.registry.subscribe(&follower);
        ToolListWatcher { changed, ended: self.ended.clone(), _follower: follower }
    }
}

/// Hears of changes to the kit's list of tools.
struct ToolListWatcher {
    changed: Arc<Notify>,
    ended: CancellationToken,
    /// The registry holds only a weak reference to this.
    _follower: Arc<ToolListListener>,
}

impl ToolListWatcher {
    /// Waits for a change. Returns false if the session ends first.
    async fn changed(&self) -> bool {
        self.ended.run_until_cancelled(self.changed.notified()).await.is_some()
    }
}

// rmcp moves each request's future several times, and that future is as large as the largest of these methods'. So the
// large ones are boxed.
impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let pipeline = &self.service.route.pipeline;
        let name = pipeline.config.name.as_deref().unwrap_or("toolhaft");
        let builder = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        let capabilities = if pipeline.may_suspend_calls() { builder.enable_tasks().build() } else { builder.build() };
        ServerConfig::new(capabilities).with_server_info(Implementation::new(name, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        request: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let definitions = if self.service.is_mounted {
            self.service.definitions_for_host().map_err(internal_error)?
        } else {
            let entries = self.service.route.pipeline.registry.list_for_model(self.caller(&request));
            entries.map_err(internal_error)?.iter().map(|entry| served_definition(&entry.tool)).collect()
        };
        let tools: Result<_, _> = definitions.into_iter().map(from_wire).collect();
        Ok(ListToolsResult::with_all_items(tools.map_err(internal_error)?))
    }

    /// rmcp uses the definition to check the HTTP headers that mirror a call's arguments.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let entry = self.service.route.pipeline.registry.get(name, self.service.context.caller()).ok()?;
        from_wire(served_definition(&entry.tool)).ok()
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if self.service.is_mounted {
            return Ok(Box::pin(self.service.call_for_host(params, &request)).await?.into());
        }
        Box::pin(self.call(params, &request)).await
    }

    async fn get_task(
        &self,
        task: GetTaskParams,
        request: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        Box::pin(self.poll_task(&task.task_id, &request)).await.map_err(|error| to_protocol_error(&error))
    }

    async fn cancel_task(&self, task: CancelTaskParams, request: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        let withdrawn =
            Box::pin(self.service.route.pipeline.cancel_pending(self.caller(&request), &task.task_id)).await;
        withdrawn.map_err(|error| to_protocol_error(&error))
    }

    /// Only checks that the task exists. No task asks its client for input, since an approval is someone else's to
    /// give.
    async fn update_task(&self, task: UpdateTaskParams, request: RequestContext<RoleServer>) -> Result<(), ErrorData> {
        let status = Box::pin(self.service.route.pipeline.pending_status(self.caller(&request), &task.task_id)).await;
        status.map_err(|error| to_protocol_error(&error))?;
        Ok(())
    }

    async fn initialize(
        &self,
        params: InitializeRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        self.start_early_watcher();
        let answer = self.negotiate_initialize(&params);
        request.peer.set_peer_info(params);
        answer
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let tools = self.take_early_watcher();
        tokio::spawn(async move {
            while tools.changed().await {
                if context.peer.notify_tool_list_changed().await.is_err() {
                    break;
                }
            }
        });
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        if requested.tools_list_changed == Some(true) {
            self.start_early_watcher();
        }
        // rmcp narrows the filter to what the server's capabilities offer.
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        if subscription.accepted().tools_list_changed != Some(true) {
            or(subscription.cancelled(), self.ended.cancelled()).await;
            return Ok(());
        }
        let tools = self.take_early_watcher();
        let announce = async {
            while tools.changed().await {
                if subscription.sink().notify_tool_list_changed().await.is_err() {
                    break;
                }
            }
        };
        or(subscription.cancelled(), announce).await;
        Ok(())
    }
}

/// Whether a request uses a protocol version with no handshake, in which a server sends no requests of its own.
pub(super) fn is_stateless(request: &RequestContext<RoleServer>) -> bool {
    request.meta.protocol_version().is_some_and(|version| version.as_str() >= STATELESS_VERSION)
}

pub(super) fn internal_error(problem: impl ToString) -> ErrorData {
    ErrorData::internal_error(problem.to_string(), None)
}
