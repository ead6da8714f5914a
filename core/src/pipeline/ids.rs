//! Numbers that identify kits, requests and calls.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use crate::os::PerProcess;

/// A number that is unique in this process, greater than all earlier ones, and never 0.
pub(crate) fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// An id for a call. Processes can share a store, so its upper half is a random number that each process draws once.
pub(super) fn next_call_id() -> u128 {
    static PROCESS: PerProcess<u64> = PerProcess::new();
    let process = *PROCESS.get_or_make(|| RandomState::new().hash_one((std::process::id(), SystemTime::now())));
    u128::from(process) << 64 | u128::from(next_number())
}
