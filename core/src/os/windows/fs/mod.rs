//! Files on Windows: opening, metadata, listing, renaming, linking, creating and locking.
//!
//! A path that is given here is absolute and plain. Windows has no way to refuse links on the way to a file, so each
//! handle is asked where it really leads before it is used. A path that has been checked thus cannot be made to lead
//! elsewhere. A junction counts as a symlink.

mod attributes;
mod entries;
mod listing;
mod lock;
mod open;
mod retry;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use windows_sys::Win32::Foundation::{ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION, ERROR_STOPPED_ON_SYMLINK};

#[cfg(feature = "store")]
pub(crate) use attributes::{change_time, identity};
pub(crate) use attributes::{copy_extended_attributes, metadata, metadata_of, set_attributes, set_modified};
pub(crate) use entries::{
    create_file, hard_link, make_dir, make_symlink, read_link, remove, rename, rename_no_replace,
};
pub(crate) use listing::{list, look_up};
pub(crate) use lock::PathLock;
pub(crate) use open::{Folder, WorkingFolder, open, open_read_write};

use super::has_code;
pub(crate) use crate::os::fs_types::{Attributes, Kind, Metadata, Notice, WatchId};

/// Whether the platform's usual volumes also find a file by another case or Unicode form of its name.
pub(crate) const IGNORES_SPELLING: bool = true;

/// Whether another case or Unicode form of `path`, which need not exist, may name the same file.
pub(crate) fn ignores_spelling(_path: &Path) -> bool {
    true
}

/// Waits until what has been written to `file` is on its disk.
pub(crate) fn sync(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Fails, since files on NTFS cannot share blocks.
pub(crate) fn reflink(_source: &File, _copy: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Whether `error` means that nothing is at a path.
pub(crate) fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Whether `error` means that a part of a path is a symlink, which was not followed.
pub(crate) fn is_symlink_error(error: &io::Error) -> bool {
    has_code(error, &[ERROR_STOPPED_ON_SYMLINK])
}

/// Whether `error` means that another program has a file open, and does not share it.
pub(crate) fn is_held(error: &io::Error) -> bool {
    has_code(error, &[ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION])
}

/// Reads and writes at an offset. Unlike on Unix, that moves the file's position.
pub(crate) trait FileExt {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

impl FileExt for File {
    fn read_exact_at(mut self: &Self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        self.read_exact(buffer)
    }

    fn write_all_at(mut self: &Self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        self.write_all(bytes)
    }
}
