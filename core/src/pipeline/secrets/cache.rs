//! Remembers each caller's credentials from one call to the next, in bounded memory.

use std::collections::{HashMap, VecDeque};

use super::MAX_CALLER_BYTES;
use crate::policy::Mask;

/// How many bytes each of the two generations of callers may take.
const MAX_GENERATION_BYTES: usize = 8 * 1024 * 1024;

/// Masks by owner. They are kept apart, since masking one caller's secret for another would show where it occurs.
///
/// Each call moves its caller to `recent`. When that is full, it replaces `older`. So a caller is
/// forgotten only after a whole generation of others has gone by without a call of its own.
#[derive(Default)]
pub(super) struct MaskCache {
    recent: HashMap<String, Credentials>,
    recent_bytes: usize,
    older: HashMap<String, Credentials>,
}

/// One caller's credentials, with the one that was resolved longest ago in front.
#[derive(Default)]
struct Credentials {
    masks: VecDeque<Mask>,
    bytes: usize,
}

impl Credentials {
    fn add(&mut self, mask: Mask) {
        if let Some(index) = self.masks.iter().position(|known| *known == mask) {
            self.masks.remove(index);
        } else {
            self.bytes += mask.bytes();
        }
        self.masks.push_back(mask);
        while self.bytes > MAX_CALLER_BYTES
            && let Some(oldest) = self.masks.pop_front()
        {
            self.bytes -= oldest.bytes();
        }
    }
}

impl MaskCache {
    pub(super) fn add(&mut self, owner: String, mask: Mask) {
        let mut credentials = self.take(&owner).unwrap_or_default();
        credentials.add(mask);
        self.put(owner, credentials);
    }

    /// Adds an owner's credentials to `mask`, and counts that owner as recent.
    pub(super) fn copy_to(&mut self, owner: String, mask: &mut Mask) {
        let Some(credentials) = self.take(&owner) else { return };
        for known in &credentials.masks {
            mask.extend(known);
        }
        self.put(owner, credentials);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn mask_of(secret: &str) -> Mask {
        let mut mask = Mask::default();
        mask.add(secret);
        mask
    }

    fn knows(cache: &mut MaskCache, owner: &str, secret: &str) -> bool {
        let mut mask = Mask::default();
        cache.copy_to(owner.into(), &mut mask);
        mask.applied(secret) == Mask::REPLACEMENT
    }

    #[test]
    fn only_idle_callers_are_forgotten_to_stay_within_the_limit() {
        let mut cache = MaskCache::default();
        cache.add("active".into(), mask_of("walnut"));
        cache.add("idle".into(), mask_of("almond"));
        for number in 0..300 {
            cache.add(number.to_string(), mask_of(&"x".repeat(100_000)));
            assert!(knows(&mut cache, "active", "walnut"));
        }
        assert!(!knows(&mut cache, "idle", "almond"));
        let all = cache.recent.values().chain(cache.older.values());
        assert!(all.map(|credentials| credentials.bytes).sum::<usize>() <= 2 * MAX_GENERATION_BYTES);
    }

    #[test]
    fn one_caller_does_not_use_up_the_share_of_another() {
        let mut cache = MaskCache::default();
        cache.add("quiet".into(), mask_of("walnut"));
        for number in 0..300 {
            cache.add("busy".into(), mask_of(&format!("{number}{}", "x".repeat(100_000))));
        }
        assert!(knows(&mut cache, "quiet", "walnut"));
    }
}
