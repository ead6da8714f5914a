//! The calls that wait for a stateless client to come back with its user's approval.
//!
//! The question is the result of the client's request, and the answer comes with a repeat of that request. The call
//! stays in the server meanwhile, so nothing runs twice, and what runs is what the user was shown.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Mutex;

use rmcp::ErrorData;
use rmcp::model::CallToolRequestParams;
use serde_json::json;

use super::call::RunningCall;
use super::handler::internal_error;
use crate::os::lock;
use crate::pipeline::ElicitationRequest;
use crate::tool::Caller;

const MAX_PARKED: usize = 1000;

/// The parked calls, by the secret `requestState` that each one's client was given.
#[derive(Default)]
pub(super) struct ParkedCalls(Mutex<HashMap<String, ParkedCall>>);

pub(super) struct ParkedCall {
    /// Only a request with the same [`fingerprint`] may continue the call.
    pub(super) fingerprint: blake3::Hash,
    pub(super) call: RunningCall,
    pub(super) question: ElicitationRequest,
}

impl ParkedCalls {
    /// Keeps a call, and returns its `requestState`. One user may have `per_caller` calls here.
    pub(super) fn insert(&self, call: ParkedCall, per_caller: usize) -> Result<String, ErrorData> {
        let mut calls = lock(&self.0);
        // A call whose approval has expired has stopped waiting for the answer.
        calls.retain(|_, parked| !parked.question.answer.is_closed());
        if calls.len() >= MAX_PARKED {
            return Err(internal_error(format!("{MAX_PARKED} calls already wait for approval")));
        }
        let user_of = |parked: &ParkedCall| parked.call.context.caller().user_id.clone();
        if calls.values().filter(|parked| user_of(parked) == user_of(&call)).count() >= per_caller {
            return Err(internal_error(format!("{per_caller} of this caller's calls already wait for approval")));
        }
        let state = uuid::Uuid::new_v4().simple().to_string();
        calls.insert(state.clone(), call);
        Ok(state)
    }

    /// Drops every call, which stops it.
    pub(super) fn clear(&self) {
        let dropped = std::mem::take(&mut *lock(&self.0));
        drop(dropped);
    }

    /// Removes and returns a call, so that each `requestState` works once.
    pub(super) fn take(&self, state: &str, fingerprint: blake3::Hash) -> Result<ParkedCall, ErrorData> {
        match lock(&self.0).entry(state.to_owned()) {
            Entry::Occupied(entry) if entry.get().fingerprint == fingerprint => Ok(entry.remove()),
            _ => Err(ErrorData::invalid_params("`requestState` is not this call's, or was used, or has expired", None)),
        }
    }
}

/// Hashes a call's tool, arguments and caller. Keys are sorted, because a client may repeat them in another order.
pub(super) fn fingerprint(params: &CallToolRequestParams, caller: &Caller) -> blake3::Hash {
    let arguments = params.arguments.as_ref().filter(|arguments| !arguments.is_empty());
    let mut call = json!([params.name, arguments, caller]);
    call.sort_all_objects();
    blake3::hash(call.to_string().as_bytes())
}
