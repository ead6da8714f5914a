//! Records as Temporal's payloads: plain JSON, which its own tools can show, with a format version.

use serde::Serialize;
use serde::de::DeserializeOwned;
use temporalio_common::protos::temporal::api::common::v1::{Payload, Payloads};

use crate::outcome::{Result, error};

/// This is just under the 2 MiB that a server takes by default. It answers a larger result by failing the activity.
const MAX_BYTES: usize = 2_000_000;
const FORMAT: (&str, &[u8]) = ("toolhaft-format", b"1");

/// Encodes `value`. `what` names it in an error.
pub(super) fn pack(what: &str, value: &impl Serialize) -> Result<Payloads> {
    let data = serde_json::to_vec(value).map_err(|problem| error!(Failed, "{what} is not JSON: {problem}."))?;
    if data.len() > MAX_BYTES {
        return Err(error!(
            TooLarge,
            "{what} takes {} bytes as JSON, and Temporal keeps at most {MAX_BYTES}. Pass a path or an id instead of the data.",
            data.len()
        ));
    }
    let metadata = [("encoding", &b"json/plain"[..]), FORMAT].map(|(key, value)| (key.into(), value.into())).into();
    Ok(Payloads { payloads: vec![Payload { metadata, data, ..Default::default() }] })
}

pub(super) fn unpack<T: DeserializeOwned>(payloads: Option<&Payloads>) -> Result<T> {
    let first = payloads.and_then(|payloads| payloads.payloads.first());
    let is_ours = |payload: &&Payload| payload.metadata.get(FORMAT.0).is_some_and(|format| format == FORMAT.1);
    let Some(payload) = first.filter(is_ours) else {
        return Err(error!(Unsupported, "Temporal holds a record that a newer Toolhaft or another program wrote."));
    };
    let mut reader = serde_json::Deserializer::from_slice(&payload.data);
    // A value that just met the limit on nesting lies a few levels deeper in its record, so the limit is lifted.
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(|problem| error!(Unsupported, "Temporal holds a damaged record: {problem}."))
}
