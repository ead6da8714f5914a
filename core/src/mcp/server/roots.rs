//! Finds out a client's roots, for a kit that was given none of its own.

#![allow(deprecated, reason = "the newest protocol version deprecates roots, but clients still send them")]

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientJsonRpcMessage, ClientNotification, ListRootsResult,
};
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServiceError};
use serde_json::json;

use super::handler::is_stateless;
use crate::mcp::from_wire;
use crate::outcome::{Result, error};

/// The key of the roots in a stateless server's `inputRequests`, and in the client's `inputResponses`.
pub(super) const KEY: &str = "roots";
const LIST_TIMEOUT: Duration = Duration::from_secs(30);

/// Gives the folders for a client's root URLs, given whether the client is trusted. `None` keeps the kit's own.
pub(crate) type Reroot = Box<dyn Fn(&[String], bool) -> Result<Option<Arc<[PathBuf]>>> + Send + Sync>;

pub(super) fn has_roots(capabilities: &ClientCapabilities) -> bool {
    capabilities.roots.is_some()
}

/// Counts how often any client has said that its roots changed. After each change, every client is asked again.
#[derive(Clone, Default)]
pub(super) struct RootsVersion(Arc<AtomicU64>);

impl RootsVersion {
    /// Looks at a message as it arrives. rmcp's handler would be too late, because rmcp handles messages concurrently
    /// and a call could overtake the notification before it.
    pub(super) fn observe(&self, message: &ClientJsonRpcMessage) {
        if let ClientJsonRpcMessage::Notification(message) = message
            && matches!(message.notification, ClientNotification::RootsListChangedNotification(_))
        {
            self.0.fetch_add(1, Ordering::AcqRel);
        }
    }
}

pub(super) struct Roots {
    /// Any program on the machine can reach an open port, so only a trusted client may widen what the tools can touch.
    is_trusted: bool,
    version: RootsVersion,
    /// The version at which the client was last asked, and its answer.
    cached: tokio::sync::Mutex<Option<(u64, Vec<String>)>>,
}

pub(super) enum ClientRoots {
    /// The folders to use in place of the kit's, if any.
    Ready(Option<Arc<[PathBuf]>>),
    /// A stateless client must send the call again, with its roots.
    NeedRoots,
}

impl Roots {
    pub(super) fn new(is_trusted: bool, version: RootsVersion) -> Self {
        Self { is_trusted, version, cached: Default::default() }
    }

    /// Returns the folders for a call from a client that [has roots](has_roots).
    pub(super) async fn folders(
        &self,
        reroot: &Reroot,
        params: &CallToolRequestParams,
        request: &RequestContext<RoleServer>,
    ) -> Result<ClientRoots> {
        let roots = if is_stateless(request) {
            let response = params.input_responses.as_ref().and_then(|responses| responses.get(KEY));
            let Some(response) = response else { return Ok(ClientRoots::NeedRoots) };
            let Ok(list) = from_wire(json!(response)) else { return Ok(ClientRoots::NeedRoots) };
            urls(list)
        } else {
            Box::pin(self.ask_client(request)).await?
        };
        if roots.is_empty() {
            return Ok(ClientRoots::Ready(None));
        }
        reroot(&roots, self.is_trusted).map(ClientRoots::Ready)
    }

    /// Asks a client that has a session for its roots, unless its last answer is still current.
    async fn ask_client(&self, request: &RequestContext<RoleServer>) -> Result<Vec<String>> {
        let mut cached = self.cached.lock().await;
        let version = self.version.0.load(Ordering::Acquire);
        if let Some((cached_version, roots)) = &*cached
            && *cached_version == version
        {
            return Ok(roots.clone());
        }
        let roots = match tokio::time::timeout(LIST_TIMEOUT, request.peer.list_roots()).await {
            Ok(Ok(list)) => urls(list),
            // Some clients declare that they have roots, and then do not know the request.
            Ok(Err(ServiceError::McpError(_))) => Vec::new(),
            _ => return Err(error!(Failed, "the client did not say which its roots are. Give the server `roots`.")),
        };
        *cached = Some((version, roots.clone()));
        Ok(roots)
    }
}

fn urls(list: ListRootsResult) -> Vec<String> {
    list.roots.into_iter().map(|root| root.uri).collect()
}
