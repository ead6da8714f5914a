//! Handles a server's notifications: passes progress to the call that it is about, and records changes to the tools.
//!
//! This happens in a wrapper around the transport. rmcp gives each notification a task of its own, which could run
//! after the call's result has been returned.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, GetMeta, ProgressNotificationParam, ProgressToken, ServerJsonRpcMessage,
    ServerNotification,
};
use rmcp::transport::Transport;
use serde_json::Value;

use super::changes::ToolListChanges;
use super::http::HttpError;
use super::target::Target;
use super::transport::AnyTransport;
use crate::mcp::{app, from_wire};
use crate::os::lock;
use crate::pipeline::next_number;
use crate::tool::ToolContext;

/// Where one connection's notifications go.
pub(super) struct Notifications {
    pub(super) tool_list: ToolListChanges,
    listeners: Mutex<HashMap<ListenerId, Listener>>,
    target: Arc<Target>,
}

/// A call that wants to hear of its progress.
struct Listener {
    /// rmcp chooses the token only as it sends the request, so it is unknown at first.
    token: Option<ProgressToken>,
    context: ToolContext,
}

/// Goes in a request's extensions, so that the transport can give the request's progress token to its listener.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ListenerId(u64);

/// Removes its listener when it is dropped.
pub(super) struct ListenerGuard<'a> {
    notifications: &'a Notifications,
    pub(super) id: ListenerId,
}

impl Notifications {
    pub(super) fn new(target: Arc<Target>) -> Self {
        Self { tool_list: ToolListChanges::default(), listeners: Mutex::default(), target }
    }

    pub(super) fn listen_for_progress(&self, context: ToolContext) -> ListenerGuard<'_> {
        let id = ListenerId(next_number());
        lock(&self.listeners).insert(id, Listener { token: None, context });
        ListenerGuard { notifications: self, id }
    }

    /// The call whose request has this progress token.
    pub(super) fn call_with(&self, token: &ProgressToken) -> Option<ToolContext> {
        let listeners = lock(&self.listeners);
        let listener = listeners.values().find(|listener| listener.token.as_ref() == Some(token))?;
        Some(listener.context.clone())
    }

    /// `event` is where an app puts the whole event.
    fn report_progress(&self, update: &ProgressNotificationParam, event: Option<&Value>) {
        let Some(context) = self.call_with(&update.progress_token) else { return };
        if self.target.app.is_none() {
            let message = update.message.as_deref().map(|message| self.target.passwords.applied(message));
            return context.progress(update.progress, update.total, message.as_deref());
        }
        if let Some(event) = event
            && let Ok(event) = from_wire(event.clone())
        {
            context.emit(|_| event);
        }
    }
}

impl Drop for ListenerGuard<'_> {
    fn drop(&mut self) {
        // The context is dropped after the lock is released, since dropping it can run other code.
        let listener = lock(&self.notifications.listeners).remove(&self.id);
        drop(listener);
    }
}

/// A transport that shows its messages to [`Notifications`] as they pass.
pub(super) struct ObservedTransport {
    pub(super) inner: AnyTransport,
    pub(super) notifications: Arc<Notifications>,
}

impl Transport<RoleClient> for ObservedTransport {
    type Error = HttpError;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        if let ClientJsonRpcMessage::Request(sent) = &message
            && let Some(id) = sent.request.extensions().get::<ListenerId>()
            && let Some(listener) = lock(&self.notifications.listeners).get_mut(id)
        {
            listener.token = sent.request.get_meta().get_progress_token();
        }
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.inner.receive().await?;
        if let ServerJsonRpcMessage::Notification(received) = &message {
            match &received.notification {
                ServerNotification::ProgressNotification(update) => {
                    self.notifications.report_progress(&update.params, received.notification.get_meta().get(app::KEY));
                }
                ServerNotification::ToolListChangedNotification(_) => self.notifications.tool_list.record_change(),
                _ => {}
            }
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), HttpError>> + Send {
        self.inner.close()
    }
}
