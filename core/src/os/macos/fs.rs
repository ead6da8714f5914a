//! What differs about files on macOS.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

pub(crate) const IGNORES_SPELLING: bool = cfg!(target_vendor = "apple");

/// The flags that open a folder in order to work inside it.
pub(crate) const FOLDER_HANDLE: OFlags = OFlags::DIRECTORY;

/// Returns `None`, so that a path is opened one name at a time. `O_NOFOLLOW_ANY` would do it in one call.
pub(crate) fn open_without_symlinks(_path: &Path, _flags: OFlags) -> io::Result<Option<OwnedFd>> {
    Ok(None)
}

/// Returns `None`, because macOS cannot create a file without a name.
pub(crate) fn create_unnamed(_folder: &OwnedFd, _mode: Mode) -> Option<File> {
    None
}

/// This is never reached, since [`create_unnamed`] makes no file.
pub(crate) fn name_file(_file: &File, _folder: &OwnedFd, _name: &OsStr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
