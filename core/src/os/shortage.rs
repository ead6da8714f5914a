//! Tells a temporary shortage of descriptors, processes or memory from something that this machine cannot do.
//!
//! The sandbox does without what the machine lacks. It must not do so because of a shortage, which would leave one
//! command less confined than the next.

use std::io;

/// Whether the same call may succeed later.
pub(super) fn is_temporary(error: &io::Error) -> bool {
    use io::ErrorKind::{OutOfMemory, TimedOut, WouldBlock};
    // `WouldBlock` is how the system says that it has no room for another process.
    super::is_shortage(error) || matches!(error.kind(), WouldBlock | OutOfMemory | TimedOut)
}

/// Like [`Result::ok`], but a shortage stays an error. `None` thus means that something is missing or not allowed.
pub(crate) fn ok_unless_shortage<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_temporary(&error) => Err(error),
        result => Ok(result.ok()),
    }
}
