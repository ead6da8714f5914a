//! Takes a stdio client's calls straight to rmcp's handling of a request, past its loop.
//!
//! That loop passes each call through two tasks and a channel, and writes all the answers on one thread. A call that
//! wants progress is left to it, since it keeps the notices ahead of the answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions, GetMeta, JsonRpcMessage, JsonRpcRequest,
    RequestId,
};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer, Service};
use tokio_util::sync::CancellationToken;

use super::handler::Handler;
use crate::mcp::outbox::Outbox;
use crate::mcp::writing::to_line;
use crate::os::lock;
use crate::runtime;

pub(super) struct Shortcut {
    handler: Arc<Handler>,
    replies: Outbox,
    /// Set once rmcp has opened the connection.
    pub(super) peer: Arc<OnceLock<Peer<RoleServer>>>,
    running: Mutex<HashMap<RequestId, CancellationToken>>,
}

impl Shortcut {
    pub(super) fn new(handler: Arc<Handler>, replies: Outbox) -> Arc<Self> {
        Arc::new(Self { handler, replies, peer: Arc::default(), running: Mutex::default() })
    }

    /// Gives back what is rmcp's to handle.
    pub(super) fn take(self: &Arc<Self>, message: ClientJsonRpcMessage) -> Option<ClientJsonRpcMessage> {
        if let JsonRpcMessage::Notification(notice) = &message
            && let ClientNotification::CancelledNotification(cancelled) = &notice.notification
        {
            let given_up = cancelled.params.request_id.as_ref().and_then(|id| lock(&self.running).remove(id));
            given_up.inspect(CancellationToken::cancel);
        }
        match (message, self.peer.get()) {
            (JsonRpcMessage::Request(JsonRpcRequest { id, mut request, .. }), Some(peer))
                if matches!(request, ClientRequest::CallToolRequest(_))
                    && request.get_meta().get_progress_token().is_none() =>
            {
                let mut context = RequestContext::new(id.clone(), peer.clone());
                context.meta = std::mem::take(request.get_meta_mut());
                context.extensions = std::mem::take(request.extensions_mut());
                lock(&self.running).insert(id, context.ct.clone());
                runtime::handle().spawn(Box::pin(self.clone().answer(request, context)));
                None
            }
            (other, _) => Some(other),
        }
    }

    async fn answer(self: Arc<Self>, request: ClientRequest, context: RequestContext<RoleServer>) {
        let id = context.id.clone();
        let result = Service::handle_request(&*self.handler, request, context).await;
        // A request that was cancelled gets no answer.
        if lock(&self.running).remove(&id).is_none() {
            return;
        }
        let line = to_line(match result {
            Ok(result) => JsonRpcMessage::response(result, id),
            Err(error) => JsonRpcMessage::error(error, Some(id)),
        });
        if let Ok(line) = line {
            self.replies.answer(line);
        }
    }
}
