//! Tells a passing shortage of descriptors, processes or memory from what this machine cannot do.
//!
//! The sandbox does without what the machine lacks. It must not do so for a shortage, which would
//! leave a command less confined than the next one.

use std::io;

/// Why a back end cannot be used.
pub(super) enum Unavailable {
    ForNow(String),
    ForGood(String),
}

pub(crate) fn is_passing(error: &io::Error) -> bool {
    use io::ErrorKind::{OutOfMemory, TimedOut, WouldBlock};
    // `WouldBlock` is how the system says that it has no room for another process.
    crate::os::is_shortage(error) || matches!(error.kind(), WouldBlock | OutOfMemory | TimedOut)
}

/// Whether a program failed for a shortage, by what it printed. It ran with no locale, so that is in English.
pub(super) fn tells_of_shortage(output: &str) -> bool {
    const SIGNS: [&str; 9] = [
        "too many open files",
        "no file descriptors available",
        "resource temporarily unavailable",
        "cannot fork",
        "cannot allocate memory",
        "out of memory",
        // The dynamic loader has no words for EMFILE and ENFILE, and its own for ENOMEM.
        "error 24",
        "error 23",
        "failed to map segment",
    ];
    let output = output.to_ascii_lowercase();
    SIGNS.iter().any(|sign| output.contains(sign))
}

/// `None` for what is missing or out of reach, and an error only for a shortage.
pub(super) fn unless_short<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_passing(&error) => Err(error),
        result => Ok(result.ok()),
    }
}
