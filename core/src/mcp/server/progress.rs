//! Turns one call's events into progress notifications.

use std::task::Poll;

use futures_lite::future::{or, zip};
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::{Peer, RoleServer};
use tokio_util::sync::CancellationToken;

use crate::mcp::app;
use crate::pipeline::{Mailbox, Request};
use crate::tool::Event;

/// One call's events, and the request that is to hear of them.
pub(super) struct Progress<'a> {
    pub(super) events: &'a Mailbox,
    pub(super) token: ProgressToken,
    pub(super) peer: &'a Peer<RoleServer>,
    /// Each event goes into a notification's `_meta` as it is, for the host that has mounted this kit.
    pub(super) sends_whole_events: bool,
}

impl Progress<'_> {
    /// Runs `call` and sends its events as they come. Those that are left at its end are sent before this returns.
    pub(super) async fn forward_during<T>(self, call: impl Future<Output = T>) -> T {
        let ended = CancellationToken::new();
        let call = async {
            let result = call.await;
            ended.cancel();
            result
        };
        let forward = async {
            let mut last_progress = None;
            while let Some(Request::Event(event)) = next_event(self.events, &ended).await {
                let convert = if self.sends_whole_events { with_whole_event } else { to_notification };
                let Some(notification) = convert(event, &self.token, last_progress) else { continue };
                last_progress = Some(notification.progress);
                // This fails if the client has gone away, which the transport notices by itself.
                let _ = self.peer.notify_progress(notification).await;
            }
        };
        let (result, ()) = zip(call, forward).await;
        result
    }
}

fn with_whole_event(
    event: Event,
    token: &ProgressToken,
    last_progress: Option<f64>,
) -> Option<ProgressNotificationParam> {
    let mut notification = ProgressNotificationParam::new(token.clone(), last_progress.unwrap_or(0.0) + 1.0);
    notification.meta.get_or_insert_default().insert(app::KEY.into(), serde_json::json!(event));
    Some(notification)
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
