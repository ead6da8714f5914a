//! Credentials: asks the host for one, and keeps it out of everything that leaves the pipeline.
//!
//! A call holds on to what it has resolved, for as long as it or any of its jobs lives. A tool may also
//! keep a credential for a later call, so the kit remembers each caller's too, within a limit.

mod cache;
mod masking;

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

pub(super) use masking::{mask_strings, unmask};

use super::{Pipeline, Route, Topic};
use crate::content::Content;
use crate::os::fork::Inherited;
use crate::os::lock;
use crate::outcome::{Outcome, Result, error};
use crate::policy::Mask;
use crate::text::clip;
use crate::tool::{Event, ToolContext};
use cache::MaskCache;
use masking::mask_text;

/// How many bytes of credentials one call may hold, and how many are remembered for one caller.
const MAX_CALLER_BYTES: usize = 4 * 1024 * 1024;

/// The credentials that a kit's calls have resolved.
#[derive(Default)]
pub(crate) struct Secrets {
    /// A forked child inherits this, because it also inherits the credentials that tools have kept.
    cache: Inherited<MaskCache>,
    /// Lets a kit that has no credentials skip the locks.
    exist: AtomicBool,
}

impl Pipeline {
    /// Asks the host for the caller's credential `name`. From then on it is masked for that caller.
    pub(crate) async fn credential(&self, route: &Route, context: &ToolContext, name: String) -> Result<Value> {
        let answer = context.until_cancelled(route.ask(context, Topic::Credential { name: name.clone() })).await?;
        // The resolver's exception may quote what it was resolving, so no setting shows its message.
        let show_exceptions = false;
        let value = answer.into_value("the credential resolver", show_exceptions)?;
        if value.is_null() {
            return Err(error!(NotFound, "this caller has no credential `{}`.", clip(&name, 100)));
        }
        let strings = strings_in(&value);
        let mask = Mask::of_credentials(&strings);
        if mask.is_empty() {
            return Ok(value);
        }
        keep_with_call(context, strings)?;
        let owner = context.caller().owner();
        self.secrets.cache.with(|cache| cache.add(owner, mask));
        self.secrets.exist.store(true, Ordering::Release);
        Ok(value)
    }
}

/// Every string in a credential, however deep. The keys of its objects are not secret.
fn strings_in(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(fields) => fields.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

/// Adds to the secrets that a call holds. It fails if there is no room, since forgetting one would unmask it.
fn keep_with_call(context: &ToolContext, strings: Vec<String>) -> Result<()> {
    let mut held = lock(context.credentials());
    let new: Vec<_> = strings.into_iter().filter(|secret| !held.contains(secret)).collect();
    if held.iter().chain(&new).map(String::len).sum::<usize>() > MAX_CALLER_BYTES {
        return Err(error!(
            TooLarge,
            "this call has resolved more credentials than can be masked. The limit is {MAX_CALLER_BYTES} bytes."
        ));
    }
    held.extend(new);
    Ok(())
}

impl Secrets {
    /// Whether any caller has resolved a credential. Once true, it stays true.
    pub(crate) fn exist(&self) -> bool {
        self.exist.load(Ordering::Acquire)
    }

    /// The secrets of this call and its caller, if there are any.
    pub(super) fn mask_for(&self, context: &ToolContext) -> Option<Mask> {
        if !self.exist() {
            return None;
        }
        let mut mask = Mask::of_credentials(lock(context.credentials()).iter());
        let owner = context.caller().owner();
        self.cache.with(|cache| cache.copy_to(owner, &mut mask));
        if mask.is_empty() { None } else { Some(mask) }
    }

    pub(crate) fn mask_value(&self, context: &ToolContext, value: &mut Value) {
        if let Some(mask) = self.mask_for(context) {
            mask_strings(&mask, value);
        }
    }

    pub(super) fn mask_outcome(&self, context: &ToolContext, outcome: &mut Outcome) {
        let Some(mask) = self.mask_for(context) else { return };
        mask_text(&mask, &mut outcome.text);
        mask_strings(&mask, &mut outcome.value);
        for block in &mut outcome.content {
            if let Content::Resource { uri, text, .. } = block {
                mask_text(&mask, uri);
                if let Some(text) = text {
                    mask_text(&mask, text);
                }
            }
        }
        if let Some(error) = &mut outcome.error {
            mask_text(&mask, error.message_mut());
        }
    }

    pub(super) fn mask_event(&self, context: &ToolContext, event: &mut Event) {
        if let Event::Output { text, .. } | Event::Progress { message: Some(text), .. } = event
            && let Some(mask) = self.mask_for(context)
        {
            mask_text(&mask, text);
        }
    }
}
