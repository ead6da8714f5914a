//! Files on Unix: opening, metadata, listing, renaming, linking, creating and locking.
//!
//! A path that is given here is absolute. No function passes through a symlink in any part of it, so a path that has
//! been checked cannot be made to lead elsewhere before it is used.

mod attributes;
mod entries;
mod lock;
mod open;
mod spelling;

use std::fs::File;
use std::io;
/// Gives a `File` the methods `read_exact_at` and `write_all_at`.
pub(crate) use std::os::unix::fs::FileExt;

use rustix::io::Errno;

#[cfg(feature = "store")]
pub(crate) use attributes::{change_time, identity};
pub(crate) use attributes::{copy_extended_attributes, metadata, metadata_of, set_attributes, set_modified};
pub(crate) use entries::{
    create_file, hard_link, make_dir, make_symlink, read_link, remove, rename, rename_no_replace,
};
pub(crate) use lock::PathLock;
pub(crate) use open::{Folder, WorkingFolder, list, open, open_read_write};
pub(crate) use spelling::{ignores_spelling, look_up};

pub(crate) use crate::os::fs_types::{Attributes, Kind, Metadata, Notice, WatchId};
use crate::os::platform;
pub(crate) use crate::os::platform::fs::reflink;

/// Whether the platform's usual volumes also find a file by another case or Unicode form of its name.
pub(crate) const IGNORES_SPELLING: bool = platform::fs::IGNORES_SPELLING;

/// Waits until what has been written to `file` is on its disk.
pub(crate) fn sync(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| match Errno::from_io_error(&error) {
        // On macOS the standard library asks for the drive's own cache to be emptied too, which a share may not offer.
        Some(Errno::NOTSUP | Errno::NOTTY | Errno::INVAL) => Ok(rustix::fs::fsync(file)?),
        _ => Err(error),
    })
}

/// Whether `error` means that nothing is at a path.
pub(crate) fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Whether `error` means that a part of a path is a symlink, which was not followed.
pub(crate) fn is_symlink_error(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::LOOP)
}

/// Whether `error` means that another program has a file open, and does not share it. On Unix all files are shared.
pub(crate) fn is_held(_error: &io::Error) -> bool {
    false
}
