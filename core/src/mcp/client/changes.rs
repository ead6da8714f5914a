//! Keeps the list of a server's tools up to date, for as long as a connection lasts.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use rmcp::service::Subscription;
use rmcp::{Peer, RoleClient};
use serde_json::json;
use tokio::sync::Notify;

use super::Remote;
use super::backoff::Backoff;
use super::notifications::Notifications;
use crate::mcp::{STATELESS_VERSION, from_wire};

const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(2);

/// The changes that a server has announced to its list of tools.
#[derive(Default)]
pub(super) struct ToolListChanges {
    count: AtomicU64,
    is_stale: AtomicBool,
    announced: Notify,
}

impl ToolListChanges {
    pub(super) fn record_change(&self) {
        self.set_stale(true);
        self.count.fetch_add(1, Ordering::AcqRel);
        self.announced.notify_one();
    }

    pub(super) fn count(&self) -> u64 {
        self.count.load(Ordering::Acquire)
    }

    pub(super) fn is_stale(&self) -> bool {
        self.is_stale.load(Ordering::Acquire)
    }

    pub(super) fn set_stale(&self, is_stale: bool) {
        self.is_stale.store(is_stale, Ordering::Release);
    }
}

/// Lists the tools after each announcement. The server will not repeat an announcement, so a failed listing is retried.
pub(super) async fn refresh_on_change(remote: Weak<Remote>, notifications: Arc<Notifications>) {
    loop {
        notifications.tool_list.announced.notified().await;
        let mut backoff = Backoff::new();
        while let Some(remote) = remote.upgrade()
            && !remote.refresh().await
        {
            backoff.wait().await;
        }
    }
}

/// Whether the server announces changes only to a client that subscribes, as a stateless one does.
pub(super) fn needs_subscription(peer: &Peer<RoleClient>) -> bool {
    let Some(server) = peer.peer_info() else { return false };
    let announces = server.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true));
    announces && server.protocol_version.as_str() >= STATELESS_VERSION
}

/// Tries once to subscribe to changes.
pub(super) async fn subscribe(peer: &Peer<RoleClient>) -> Option<Subscription> {
    let filter = from_wire(json!({"toolsListChanged": true})).ok()?;
    let subscribed = tokio::time::timeout(SUBSCRIBE_TIMEOUT, peer.listen(filter)).await.ok()?;
    subscribed.ok()
}

/// Keeps a subscription open until its stream ends. If the first attempt gave none, this tries until it has one.
pub(super) async fn stay_subscribed(
    first_attempt: Option<Subscription>,
    peer: &Peer<RoleClient>,
    changes: &ToolListChanges,
) {
    let mut subscription = match first_attempt {
        Some(subscription) => subscription,
        None => resubscribe(peer, changes).await,
    };
    // The transport has already recorded each announcement.
    while let Ok(Some(_)) = subscription.next().await {}
}

async fn resubscribe(peer: &Peer<RoleClient>, changes: &ToolListChanges) -> Subscription {
    let mut backoff = Backoff::new();
    loop {
        backoff.wait().await;
        if let Some(subscription) = subscribe(peer).await {
            // The tools may have changed while there was no subscription.
            changes.record_change();
            return subscription;
        }
    }
}
