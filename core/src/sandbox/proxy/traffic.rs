//! The connections that the proxy has refused for one job, and the words for those.

use std::net::SocketAddr;
use std::sync::{Mutex, OnceLock};

use crate::os::lock;
use crate::settings::Destination;
use crate::text::clip;

/// A job that has been refused this many destinations has no more of them listed, or put to the approver.
const MAX_BLOCKED: usize = 20;
/// How many of the refusals that have a cause of their own are explained.
const MAX_EXPLAINED: usize = 3;

pub(in crate::sandbox) struct Traffic {
    /// The approver is asked about a destination that is not listed.
    pub(in crate::sandbox) asks: bool,
    command: OnceLock<String>,
    blocked: Mutex<Vec<(Destination, Cause)>>,
}

/// Why a connection was not made.
#[derive(Clone, PartialEq)]
pub(super) enum Cause {
    Unlisted,
    /// It is a loopback port on which nothing in the sandbox listens.
    HostsLoopback,
    /// The name is allowed, but leads only to addresses like this one.
    PrivateAddress(SocketAddr),
    /// The approver has not answered yet.
    Waiting,
    /// The approver has not allowed it, for this reason.
    Denied(String),
}

impl Traffic {
    pub(super) fn new(asks: bool) -> Self {
        Self { asks, command: OnceLock::new(), blocked: Mutex::default() }
    }

    pub(in crate::sandbox) fn set_command(&self, labels: &[String]) {
        self.command.get_or_init(|| clip(&labels.join("; "), 300).escape_debug().to_string());
    }

    pub(super) fn command(&self) -> &str {
        self.command.get().map_or("", String::as_str)
    }

    /// Notes why `destination` is blocked, in place of any earlier cause. Returns false if there is no room for that.
    pub(super) fn block(&self, destination: &Destination, cause: Cause) -> bool {
        let mut blocked = lock(&self.blocked);
        if let Some((_, earlier)) = blocked.iter_mut().find(|(known, _)| known == destination) {
            *earlier = cause;
        } else if blocked.len() < MAX_BLOCKED {
            blocked.push((destination.clone(), cause));
        } else {
            return false;
        }
        true
    }

    /// Forgets a refusal that a later connection has made good, as when a server has finished starting.
    pub(super) fn unblock(&self, destination: &Destination) {
        lock(&self.blocked).retain(|(known, _)| known != destination);
    }

    pub(super) fn cause(&self, destination: &Destination) -> Option<Cause> {
        lock(&self.blocked).iter().find(|(known, _)| known == destination).map(|(_, cause)| cause.clone())
    }

    pub(in crate::sandbox) fn blocked(&self) -> Vec<String> {
        lock(&self.blocked).iter().map(|(destination, _)| destination.to_string()).collect()
    }

    pub(in crate::sandbox) fn notes(&self) -> Vec<String> {
        let blocked = lock(&self.blocked);
        let mut notes = Vec::new();
        let mut others = Vec::new();
        for (destination, cause) in blocked.iter() {
            if *cause == Cause::Unlisted || notes.len() == MAX_EXPLAINED {
                others.push(destination.to_string());
            } else {
                notes.push(cause.explain(&destination.to_string()));
            }
        }
        if !others.is_empty() {
            notes.push(Cause::Unlisted.explain(&clip(&others.join(", "), 500)));
        }
        if blocked.len() == MAX_BLOCKED {
            notes.push(format!("Only the first {MAX_BLOCKED} blocked destinations are listed."));
        }
        notes
    }
}

impl Cause {
    /// Says what was blocked, and what can be done about it.
    pub(super) fn explain(&self, blocked: &str) -> String {
        match self {
            Self::Unlisted => format!(
                "The sandbox blocked {blocked}. Do without it, or ask the user to add it to the setting sandbox.allow_hosts."
            ),
            Self::HostsLoopback => format!(
                "Nothing in the sandbox listens on {blocked}. The host's own port is blocked, unless the setting \
                 sandbox.allow_hosts lists its address."
            ),
            Self::PrivateAddress(address) => format!(
                "The sandbox blocked {blocked}, which leads to a private address. The setting sandbox.allow_hosts would \
                 have to list {address} too."
            ),
            Self::Waiting => format!("The connection to {blocked} is blocked until the approver answers."),
            Self::Denied(reason) => format!(
                "The sandbox blocked {blocked}, which is not in the setting sandbox.allow_hosts: {}",
                clip(reason, 300)
            ),
        }
    }
}
