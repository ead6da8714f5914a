//! Turns one call's events into progress notifications.

use std::task::Poll;

use futures_lite::future::{or, zip};
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::{Peer, RoleServer};
use tokio_util::sync::CancellationToken;

use crate::pipeline::{Mailbox, Request};
use crate::tool::Event;

/// Runs `call` and sends its events as they come. Those that are left at its end are sent before this returns.
pub(super) async fn forward_during<T>(
    call: impl Future<Output = T>,
    events: &Mailbox,
    token: ProgressToken,
    peer: &Peer<RoleServer>,
) -> T {
    let ended = CancellationToken::new();
    let call = async {
        let result = call.await;
        ended.cancel();
        result
    };
    let forward = async {
        let mut last_progress = None;
        while let Some(Request::Event(event)) = next_event(events, &ended).await {
            let Some(notification) = to_notification(event, &token, last_progress) else { continue };
            last_progress = Some(notification.progress);
            // This fails if the client has gone away, which the transport notices by itself.
            let _ = peer.notify_progress(notification).await;
        }
    };
    let (result, ()) = zip(call, forward).await;
    result
}

/// Waits for an event. Returns `None` once the call has ended and none is left.
async fn next_event(events: &Mailbox, ended: &CancellationToken) -> Option<Request> {
    let arrived = std::future::poll_fn(|context| {
        events.clear_wakeup();
        let Some(event) = events.take() else {
            events.notify(context.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(Some(event))
    });
    let left_over = async {
        ended.cancelled().await;
        events.take()
    };
    or(arrived, left_over).await
}

fn to_notification(
    event: Event,
    token: &ProgressToken,
    last_progress: Option<f64>,
) -> Option<ProgressNotificationParam> {
    let (mut progress, total, message) = match event {
        Event::Progress { progress, total, message, .. } => (progress, total, message),
        // A command's progress is the number of bytes that it has written.
        Event::Output { mut text, omitted_bytes, .. } => {
            let progress = last_progress.unwrap_or(0.0) + (text.len() as u64 + omitted_bytes) as f64;
            if omitted_bytes > 0 {
                text.insert_str(0, &format!("[... {omitted_bytes} bytes omitted ...]\n"));
            }
            (progress, None, Some(text))
        }
        Event::Changed { .. } | Event::JobEnded { .. } => return None,
    };
    // The protocol demands a number that rises with every notification.
    if let Some(last) = last_progress {
        progress = progress.max(last.next_up());
    }
    let mut notification = ProgressNotificationParam::new(token.clone(), progress);
    notification.total = total;
    notification.message = message;
    Some(notification)
}
