//! Credentials: asks the host for one, and keeps it out of everything that leaves the pipeline.
//!
//! A call holds on to what it has resolved, for as long as it or any of its jobs lives. A tool may also
//! keep a credential for a later call, so the kit remembers each caller's too, within a limit.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};

use futures_lite::future::or;
use serde_json::Value;

use super::request::Topic;
use super::{Pipeline, Route};
use crate::content::Content;
use crate::os::fork::Inherited;
use crate::os::lock;
use crate::outcome::{Outcome, Result, error};
use crate::policy::Mask;
use crate::text::clip;
use crate::tool::{Event, ToolContext};

/// What one call may hold, and what is remembered for one caller.
const MAX_OWN_BYTES: usize = 4 * 1024 * 1024;
/// What each of the two generations of callers may take.
const MAX_GENERATION_BYTES: usize = 8 * 1024 * 1024;

#[derive(Default)]
pub(crate) struct Secrets {
    /// A forked child has the credentials that tools have kept, and so must mask them too.
    remembered: Inherited<Remembered>,
    any: AtomicBool,
}

/// By owner, since masking one caller's secret for another would tell that one where it is.
///
/// Each call moves its caller to `recent`. When that is full, it replaces `older`. So a caller is
/// forgotten only after a whole generation of others has gone by without a call of its own.
#[derive(Default)]
struct Remembered {
    recent: HashMap<String, Credentials>,
    recent_bytes: usize,
    older: HashMap<String, Credentials>,
}

/// One caller's, with the one that was resolved longest ago in front.
#[derive(Default)]
struct Credentials {
    masks: VecDeque<Mask>,
    bytes: usize,
}

impl Credentials {
    fn add(&mut self, mask: Mask) {
        match self.masks.iter().position(|known| *known == mask) {
            Some(at) => drop(self.masks.remove(at)),
            None => self.bytes += mask.bytes(),
        }
        self.masks.push_back(mask);
        while self.bytes > MAX_OWN_BYTES
            && let Some(oldest) = self.masks.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }
}

impl Remembered {
    fn add(&mut self, owner: String, mask: Mask) {
        let mut credentials = self.take(&owner).unwrap_or_default();
        credentials.add(mask);
        self.put(owner, credentials);
    }

    fn copy_to(&mut self, owner: String, mask: &mut Mask) {
        if let Some(credentials) = self.take(&owner) {
            credentials.masks.iter().for_each(|known| mask.extend(known));
            self.put(owner, credentials);
        }
    }

    fn take(&mut self, owner: &str) -> Option<Credentials> {
        let Some(credentials) = self.recent.remove(owner) else { return self.older.remove(owner) };
        self.recent_bytes -= credentials.bytes;
        Some(credentials)
    }

    fn put(&mut self, owner: String, credentials: Credentials) {
        if self.recent_bytes + credentials.bytes > MAX_GENERATION_BYTES {
            self.older = std::mem::take(&mut self.recent);
            self.recent_bytes = 0;
        }
        self.recent_bytes += credentials.bytes;
        self.recent.insert(owner, credentials);
    }
}

impl Pipeline {
    pub(crate) async fn credential(&self, route: &Route, context: &ToolContext, name: String) -> Result<Value> {
        let asked = route.ask(context, Topic::Credential { name: name.clone() });
        let answer = or(async { Err(context.cancelled().await) }, asked).await?;
        // The resolver's exception may quote what it was resolving, so no setting shows its message.
        let mut value = answer.into_value("the credential resolver", &Default::default())?;
        if value.is_null() {
            return Err(error!(NotFound, "this caller has no credential `{}`.", clip(&name, 100)));
        }
        let mut strings = Vec::new();
        each_string(&mut value, &mut |secret| strings.push(secret.clone()), false);
        let mask = Mask::of_credentials(&strings);
        if mask.is_empty() {
            return Ok(value);
        }
        hold(context, strings)?;
        let owner = context.caller().owner();
        self.secrets.remembered.with(|remembered| remembered.add(owner, mask));
        self.secrets.any.store(true, Ordering::Release);
        Ok(value)
    }
}

/// A call is refused a credential that it has no room for, since forgetting one would unmask it.
fn hold(context: &ToolContext, strings: Vec<String>) -> Result<()> {
    let mut held = lock(context.credentials());
    let new: Vec<_> = strings.into_iter().filter(|secret| !held.contains(secret)).collect();
    if held.iter().chain(&new).map(String::len).sum::<usize>() > MAX_OWN_BYTES {
        return Err(error!(
            TooLarge,
            "this call has resolved more credentials than can be masked. The limit is {MAX_OWN_BYTES} bytes."
        ));
    }
    held.extend(new);
    Ok(())
}

impl Secrets {
    /// Whether any caller has resolved a credential. Once true, it stays true.
    pub(crate) fn exist(&self) -> bool {
        self.any.load(Ordering::Acquire)
    }

    /// The caller's secrets, if there are any.
    pub(super) fn of(&self, context: &ToolContext) -> Option<Mask> {
        if !self.exist() {
            return None;
        }
        let mut mask = Mask::of_credentials(lock(context.credentials()).iter());
        let owner = context.caller().owner();
        self.remembered.with(|remembered| remembered.copy_to(owner, &mut mask));
        (!mask.is_empty()).then_some(mask)
    }

    pub(crate) fn scrub_value(&self, context: &ToolContext, value: &mut Value) {
        if let Some(mask) = self.of(context) {
            mask_value(&mask, value);
        }
    }

    pub(super) fn scrub_outcome(&self, context: &ToolContext, outcome: &mut Outcome) {
        if let Some(mask) = self.of(context) {
            mask_text(&mask, &mut outcome.text);
            mask_value(&mask, &mut outcome.value);
            for block in &mut outcome.content {
                if let Content::Resource { uri, text, .. } = block {
                    text.iter_mut().chain([uri]).for_each(|text| mask_text(&mask, text));
                }
            }
            outcome.error.iter_mut().for_each(|error| mask_text(&mask, error.message_mut()));
        }
    }

    pub(super) fn scrub_event(&self, context: &ToolContext, event: &mut Event) {
        if let Event::Output { text, .. } | Event::Progress { message: Some(text), .. } = event
            && let Some(mask) = self.of(context)
        {
            mask_text(&mask, text);
        }
    }
}

pub(super) fn mask_value(mask: &Mask, value: &mut Value) {
    each_string(value, &mut |text| mask_text(mask, text), true);
}

fn mask_text(mask: &Mask, text: &mut String) {
    if let Cow::Owned(masked) = mask.applied(text) {
        *text = masked;
    }
    if text.contains("bytes omitted ...]") {
        mask.secrets().for_each(|secret| mask_at_cuts(text, secret));
    }
}

/// A built-in cuts its output before the pipeline sees it, perhaps in the middle of a secret.
fn mask_at_cuts(text: &mut String, secret: &str) {
    const MASK: &str = Mask::REPLACEMENT;
    // The second is how JSON spells it.
    for newline in ["\n", r"\n"] {
        for (at, _) in secret.char_indices().rev().filter(|(at, _)| *at >= Mask::SHORTEST) {
            *text = text.replace(&format!("{}{newline}[... ", &secret[..at]), &format!("{MASK}{newline}[... "));
        }
        for (at, _) in secret.char_indices().filter(|(at, _)| secret.len() - at >= Mask::SHORTEST) {
            *text = text.replace(&format!(" ...]{newline}{}", &secret[at..]), &format!(" ...]{newline}{MASK}"));
        }
    }
}

/// Puts the real value back wherever a hook or an approver returned what it was `shown`.
pub(super) fn unmask(returned: &mut Value, shown: &Value, real: &Value) {
    match returned {
        _ if returned == shown => returned.clone_from(real),
        Value::Object(fields) => fields
            .iter_mut()
            .filter(|(key, _)| real.get(key).is_some())
            .for_each(|(key, value)| unmask(value, &shown[key], &real[key])),
        Value::Array(items) => items
            .iter_mut()
            .enumerate()
            .filter(|(at, _)| real.get(at).is_some())
            .for_each(|(at, item)| unmask(item, &shown[at], &real[at])),
        _ => {}
    }
}

fn each_string(value: &mut Value, visit: &mut dyn FnMut(&mut String), with_keys: bool) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, visit, with_keys)),
        Value::Object(fields) => {
            for (mut key, mut value) in std::mem::take(fields) {
                if with_keys {
                    visit(&mut key);
                }
                each_string(&mut value, visit, with_keys);
                fields.insert(key, value);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask_of(secret: &str) -> Mask {
        let mut mask = Mask::default();
        mask.add(secret);
        mask
    }

    fn knows(remembered: &mut Remembered, owner: &str, secret: &str) -> bool {
        let mut mask = Mask::default();
        remembered.copy_to(owner.into(), &mut mask);
        mask.applied(secret) == Mask::REPLACEMENT
    }

    #[test]
    fn only_idle_callers_are_forgotten_to_stay_within_the_limit() {
        let mut remembered = Remembered::default();
        remembered.add("active".into(), mask_of("walnut"));
        remembered.add("idle".into(), mask_of("almond"));
        for number in 0..300 {
            remembered.add(number.to_string(), mask_of(&"x".repeat(100_000)));
            assert!(knows(&mut remembered, "active", "walnut"));
        }
        assert!(!knows(&mut remembered, "idle", "almond"));
        let all = remembered.recent.values().chain(remembered.older.values());
        assert!(all.map(|credentials| credentials.bytes).sum::<usize>() <= 2 * MAX_GENERATION_BYTES);
    }

    #[test]
    fn one_caller_does_not_use_up_the_share_of_another() {
        let mut remembered = Remembered::default();
        remembered.add("quiet".into(), mask_of("walnut"));
        for number in 0..300 {
            remembered.add("busy".into(), mask_of(&format!("{number}{}", "x".repeat(100_000))));
        }
        assert!(knows(&mut remembered, "quiet", "walnut"));
    }
}
