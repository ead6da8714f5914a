//! Passes a server's progress to the call that it is about, and counts the changes to its tools.
//!
//! It sits in the transport because rmcp gives each notification a task of its own, which could run after the result.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, GetMeta, ProgressToken, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::transport::Transport;
use tokio::sync::Notify;

use crate::os::lock;
use crate::pipeline::next_number;
use crate::policy::Mask;
use crate::tool::ToolContext;

#[derive(Default)]
pub(super) struct News {
    listeners: Mutex<HashMap<u64, (Option<ProgressToken>, ToolContext)>>,
    changes: AtomicU64,
    is_list_stale: AtomicBool,
    announced: Notify,
    passwords: Mask,
}

/// Goes with a request, whose token rmcp chooses only as it sends it.
#[derive(Clone)]
pub(super) struct Slot(u64);

pub(super) struct Listening<'a>(&'a News, u64);

impl News {
    /// `passwords` are masked in the messages of progress.
    pub(super) fn new(passwords: Mask) -> Self {
        Self { passwords, ..Self::default() }
    }

    pub(super) fn listen(&self, context: ToolContext) -> Listening<'_> {
        let number = next_number();
        lock(&self.listeners).insert(number, (None, context));
        Listening(self, number)
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    pub(super) fn is_list_stale(&self) -> bool {
        self.is_list_stale.load(Ordering::Acquire)
    }

    pub(super) fn note_listing(&self) {
        self.is_list_stale.store(false, Ordering::Release);
    }

    pub(super) fn note_change(&self) {
        self.is_list_stale.store(true, Ordering::Release);
        self.changes.fetch_add(1, Ordering::AcqRel);
        self.announced.notify_one();
    }

    pub(super) fn note_failed_listing(&self) {
        self.is_list_stale.store(true, Ordering::Release);
    }

    /// Returns once there has been a change since it last returned.
    pub(super) async fn changed(&self) {
        self.announced.notified().await;
    }

    fn hear(&self, notification: &ServerNotification) {
        match notification {
            ServerNotification::ProgressNotification(progress) => {
                let news = &progress.params;
                let listener = lock(&self.listeners)
                    .values()
                    .find(|(token, _)| token.as_ref() == Some(&news.progress_token))
                    .cloned();
                let message = news.message.as_deref().map(|message| self.passwords.applied(message));
                listener.inspect(|(_, context)| context.progress(news.progress, news.total, message.as_deref()));
            }
            ServerNotification::ToolListChangedNotification(_) => self.note_change(),
            _ => {}
        }
    }
}

impl Listening<'_> {
    pub(super) fn slot(&self) -> Slot {
        Slot(self.1)
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        let listener = lock(&self.0.listeners).remove(&self.1);
        drop(listener);
    }
}

pub(super) struct Tap<T>(pub(super) T, pub(super) Arc<News>);

impl<T: Transport<RoleClient>> Transport<RoleClient> for Tap<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let ClientJsonRpcMessage::Request(sent) = &message
            && let Some(Slot(number)) = sent.request.extensions().get()
            && let Some((token, _)) = lock(&self.1.listeners).get_mut(number)
        {
            *token = sent.request.get_meta().get_progress_token();
        }
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.0.receive().await?;
        if let ServerJsonRpcMessage::Notification(received) = &message {
            self.1.hear(&received.notification);
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.0.close()
    }
}
