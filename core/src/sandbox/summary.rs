//! What a job's reports say about its sandbox.

use std::sync::Arc;

use super::hint::hint;
use super::proxy::Traffic;
use crate::os::sandbox::Backend;

const RENEWED: &str = "The sandbox was set up afresh, since what it must allow or hide has changed. Earlier jobs go on \
    in the old one, where only `ps` reaches them.";

/// The default is that of a job with no sandbox.
#[derive(Clone, Default)]
pub(crate) struct Summary {
    pub(super) backend: Option<Backend>,
    pub(super) is_offline: bool,
    pub(super) closes_sockets: bool,
    /// The caller has roots of its own.
    pub(super) has_siblings: bool,
    /// This is set if the job's connections go through the proxy.
    pub(super) traffic: Option<Arc<Traffic>>,
    /// The job's sandbox has replaced one that still has jobs.
    pub(super) is_renewed: bool,
}

impl Summary {
    pub(crate) fn name(&self) -> &'static str {
        super::name(self.backend)
    }

    /// Says what the job runs, for an approver who is asked about one of its connections.
    pub(crate) fn set_command(&self, labels: &[String]) {
        if let Some(traffic) = &self.traffic {
            traffic.set_command(labels);
        }
    }

    /// Whether the job may ask the approver something for as long as it has a process.
    pub(crate) fn may_ask(&self) -> bool {
        self.traffic.as_ref().is_some_and(|traffic| traffic.asks)
    }

    /// The destinations that the proxy has refused, each as `host:port`.
    pub(crate) fn blocked(&self) -> Vec<String> {
        self.traffic.as_ref().map(|traffic| traffic.blocked()).unwrap_or_default()
    }

    /// Tells the model what the sandbox is known to have done to the job.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = self.traffic.as_ref().map(|traffic| traffic.notes()).unwrap_or_default();
        if self.is_renewed {
            notes.push(RENEWED.into());
        }
        notes
    }

    /// Guesses from a failed command's `output` what else the sandbox did, unless a cause is known.
    pub(crate) fn hint(&self, output: &str) -> Option<String> {
        if self.blocked().is_empty() { hint(self, output) } else { None }
    }
}
