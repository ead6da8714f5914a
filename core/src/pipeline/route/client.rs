//! What an MCP client brings to a call. A worker acts as the client of the tasks that it runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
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
    pub(crate) prompt: Prompt,
    pub(crate) answer: oneshot::Sender<Result<Value>>,
}

/// What is to be approved, with credentials masked. A mounted app sends all of it to its host.
#[derive(Serialize, Deserialize)]
pub(crate) struct Prompt {
    pub(crate) tool: String,
    pub(crate) arguments: Value,
    pub(crate) message: String,
    pub(crate) diff: Option<String>,
    /// It is equal for the requests that one approval for the session covers.
    pub(crate) key: String,
}

impl Client {
    /// Makes a client that may take events and requests for approval, and gives the end where those requests arrive.
    #[cfg(feature = "mcp")]
    pub(crate) fn listening(
        wants_events: bool,
        approves: bool,
    ) -> (Self, Option<mpsc::UnboundedReceiver<ElicitationRequest>>) {
        let (approver, questions) = approves.then(mpsc::unbounded_channel).unzip();
        (Self { events: wants_events.then(Arc::default), approver, ..Self::default() }, questions)
    }

    /// Asks the client's user for approval, and gives the answer in the form that a host's approver uses.
    pub(in crate::pipeline) async fn ask_user(&self, prompt: Prompt) -> Result<Value> {
        let no_answer = || error!(Unsupported, "the MCP client gave no answer.");
        let approver = self.approver.as_ref().ok_or_else(no_answer)?;
        let (sender, receiver) = oneshot::channel();
        approver.send(ElicitationRequest { prompt, answer: sender }).map_err(|_| no_answer())?;
        receiver.await.map_err(|_| no_answer())?
    }
}
