//! What an MCP client brings to a call. A worker acts as the client of the tasks that it runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::outcome::{Result, error};
use crate::pipeline::Mailbox;

/// The default stands for no client.
#[derive(Clone, Default)]
pub(crate) struct Client {
    /// Where events go, if the client asked for progress.
    pub(crate) events: Option<Arc<Mailbox>>,
    /// Where requests for approval go, if the client can ask its user.
    pub(crate) approver: Option<mpsc::UnboundedSender<ElicitationRequest>>,
    /// The client's own roots, in which the built-in tools then work.
    pub(crate) roots: Option<Arc<[PathBuf]>>,
    /// The client is the process that loaded this saved kit, and its own gate has approved and recorded the call.
    pub(crate) is_cleared: bool,
    /// Tells a worker that its task, or a tool that the task calls, has looked at another task.
    pub(crate) looks_at_tasks: Option<Arc<AtomicBool>>,
}

/// A request for approval by an MCP client's user, who is asked if the host has no approver.
#[cfg_attr(not(feature = "mcp"), allow(dead_code))]
pub(crate) struct ElicitationRequest {
    pub(crate) message: String,
    pub(crate) diff: Option<String>,
    pub(crate) answer: oneshot::Sender<Value>,
}

impl Client {
    /// Asks the client's user for approval, and gives the answer in the form that a host's approver uses.
    pub(in crate::pipeline) async fn ask_user(&self, message: String, diff: Option<String>) -> Result<Value> {
        let no_answer = || error!(Unsupported, "the MCP client gave no answer.");
        let approver = self.approver.as_ref().ok_or_else(no_answer)?;
        let (sender, receiver) = oneshot::channel();
        approver.send(ElicitationRequest { message, diff, answer: sender }).map_err(|_| no_answer())?;
        receiver.await.map_err(|_| no_answer())
    }
}
