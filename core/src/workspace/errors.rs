//! Turns an I/O error into a message that a model can act on.

use std::io::{self, ErrorKind};

use crate::os::{fs, is_shortage};
use crate::outcome::{ToolError, error};

/// Describes an I/O error about the path `shown`.
///
/// Code that returns `io::Result` can wrap a [`ToolError`] with `io::Error::other`. Such an error is unwrapped here.
pub(crate) fn failure(error: &io::Error, shown: &str) -> ToolError {
    if let Some(wrapped) = error.get_ref().and_then(|inner| inner.downcast_ref::<ToolError>()) {
        return wrapped.clone();
    }
    if fs::is_symlink_error(error) {
        return error!(Conflict, "a part of {shown} became a symlink during the call. Try again.");
    }
    if fs::is_held(error) {
        return error!(Conflict, "another program has {shown} open, or a file in it. Close it there, and try again.");
    }
    if is_shortage(error) {
        return error!(Failed, "{shown} could not be opened, for want of file descriptors: {error}. Try again.");
    }
    match error.kind() {
        ErrorKind::NotFound => error!(NotFound, "{shown} does not exist. Use `find` to look for it."),
        ErrorKind::NotADirectory => {
            error!(NotFound, "{shown} does not exist: a part of its path is not a folder. Check each name in it.")
        }
        ErrorKind::PermissionDenied => error!(
            Denied,
            "the operating system does not permit this on {shown}. Ask the user to check its permissions."
        ),
        ErrorKind::ReadOnlyFilesystem => error!(Denied, "{shown} is on a read-only file system. Write somewhere else."),
        ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty => {
            error!(Conflict, "{shown} already exists. Choose another name.")
        }
        ErrorKind::InvalidFilename => error!(InvalidArguments, "{shown}: the name is too long. Choose a shorter one."),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            error!(Failed, "the disk is full: no space is left for {shown}. Free some and try again.")
        }
        _ => error!(Failed, "{shown}: {error}. Try again, and tell the user if it persists."),
    }
}
