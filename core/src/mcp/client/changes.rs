//! Keeps the list of a server's tools up to date, for as long as a connection lasts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use rmcp::service::Subscription;
use rmcp::{Peer, RoleClient};
use serde_json::json;

use super::Remote;
use super::backoff::Backoff;
use super::tap::News;
use crate::mcp::from_wire;

const SUBSCRIBE_PATIENCE: Duration = Duration::from_secs(2);

/// Lists the tools after each announcement. The server will not repeat that, so a listing that fails is tried again.
pub(super) async fn follow(remote: Weak<Remote>, news: Arc<News>) {
    loop {
        news.changed().await;
        let mut backoff = Backoff::new();
        while let Some(remote) = remote.upgrade()
            && !remote.refresh().await
        {
            backoff.pause().await;
        }
    }
}

/// A stateless server announces changes only to a client that asks. This asks once, and gives the work that keeps the
/// subscription. Over HTTP, the end of its stream is the only sign of a restart, so that sets `has_failed`.
pub(super) async fn subscribe(
    peer: Peer<RoleClient>,
    news: Arc<News>,
    has_failed: Option<Arc<AtomicBool>>,
) -> Option<impl Future<Output = ()>> {
    let server = peer.peer_info()?;
    let announces = server.capabilities.tools.as_ref().is_some_and(|tools| tools.list_changed == Some(true));
    if server.protocol_version.as_str() < "2026-07-28" || !announces {
        return None;
    }
    let first = listen(&peer).await;
    Some(async move {
        let mut subscription = match first {
            Some(subscription) => subscription,
            None => listen_later(&peer, &news).await,
        };
        while let Ok(Some(_)) = subscription.next().await {}
        if let Some(has_failed) = has_failed {
            has_failed.store(true, Ordering::Release);
        }
    })
}

async fn listen(peer: &Peer<RoleClient>) -> Option<Subscription> {
    let filter = from_wire(json!({"toolsListChanged": true})).ok()?;
    tokio::time::timeout(SUBSCRIBE_PATIENCE, peer.listen(filter)).await.ok()?.ok()
}

async fn listen_later(peer: &Peer<RoleClient>, news: &News) -> Subscription {
    let mut backoff = Backoff::new();
    loop {
        backoff.pause().await;
        if let Some(subscription) = listen(peer).await {
            // The tools may have changed while nobody listened.
            news.note_change();
            return subscription;
        }
    }
}
