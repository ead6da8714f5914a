//! What a host and an app that it has mounted add to MCP, on their private pipe.
//!
//! All of it is under one key of `_meta`. A server reads that only if it was started with `--mounted`, so no other
//! client can name a caller. The two sides may be of different releases, so each ignores fields that it does not know.

use serde::{Deserialize, Serialize};

use crate::outcome::Outcome;
use crate::settings::Seconds;
use crate::tool::{Caller, Effects, Inquiry};

pub(super) const KEY: &str = "toolhaft/app";

/// What MCP's definition of a tool leaves out.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ToolExtras {
    pub(super) permission: Option<String>,
    pub(super) timeout: Option<Seconds>,
    pub(super) runs_commands: bool,
    /// The app's gate asks for approval of some calls to it.
    pub(super) may_ask: bool,
}

/// What the host says with each `tools/call`.
#[derive(Serialize, Deserialize)]
pub(super) struct CallExtras {
    pub(super) caller: Caller,
    /// The id of the host's call.
    pub(super) parent_id: String,
    /// A mount names a permission, and the caller holds it.
    pub(super) has_permission: bool,
    pub(super) has_approver: bool,
    pub(super) wants_events: bool,
    pub(super) wants_effects: bool,
    /// The change that the host's approver was shown.
    pub(super) approved_fingerprint: Option<String>,
    /// A digest of the arguments that were approved for every gate.
    pub(super) approved_arguments: Option<String>,
    /// With this, the tool does not run, and the outcome's value is the answer.
    pub(super) inquiry: Option<Inquiry>,
}

/// The `structuredContent` of a call's result. MCP's own form could not tell the value from the text, for one thing.
#[derive(Serialize, Deserialize)]
pub(super) struct Ended {
    pub(super) outcome: Outcome,
    pub(super) effects: Option<Effects>,
}
