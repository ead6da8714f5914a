//! Opens files and folders without following any symlink, and lists folders.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags};

use super::attributes::{kind_of, metadata_in};
use super::{Kind, Metadata};
use crate::os::platform::fs::{FOLDER_HANDLE, open_without_symlinks};

/// The flags of every open. The entry may be a FIFO, which must not make us wait, or a terminal, which must not become
/// the process's controlling terminal.
const ALWAYS: OFlags = OFlags::CLOEXEC.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

/// A folder that is open for listing. It stays the same folder, whatever happens to its path.
pub(crate) struct Folder(OwnedFd);

impl Folder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        open_with(path, OFlags::DIRECTORY).map(Self)
    }

    pub(crate) fn open_folder(&self, name: &OsStr) -> io::Result<Self> {
        open_in(&self.0, name, OFlags::DIRECTORY).map(Self)
    }

    /// Opens the entry `name` for reading.
    pub(crate) fn open_file(&self, name: &OsStr) -> io::Result<File> {
        open_in(&self.0, name, OFlags::RDONLY).map(File::from)
    }

    pub(crate) fn metadata(&self, name: &OsStr) -> io::Result<Metadata> {
        metadata_in(&self.0, name)
    }

    /// Returns the folder's entries, sorted by name. Call it only once, since a second call starts where this ends.
    pub(crate) fn list(&self) -> io::Result<Vec<(OsString, Kind)>> {
        let mut entries = Vec::new();
        for entry in fs::Dir::new(self.0.try_clone()?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let kind = match entry.file_type() {
                // Some file systems leave the type out of a listing.
                FileType::Unknown => self.metadata(name).map_or(Kind::Special, |metadata| metadata.kind),
                known => kind_of(known),
            };
            entries.push((name.to_owned(), kind));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<Folder> for File {
    fn from(folder: Folder) -> Self {
        folder.0.into()
    }
}

/// Returns the entries of the folder `path`, sorted by name.
pub(crate) fn list(path: &Path) -> io::Result<Vec<(OsString, Kind)>> {
    Folder::open(path)?.list()
}

/// Opens a file for reading. It also opens a folder, whose attributes can then be set.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    open_with(path, OFlags::RDONLY).map(File::from)
}

pub(crate) fn open_read_write(path: &Path) -> io::Result<File> {
    open_with(path, OFlags::RDWR).map(File::from)
}

/// The folder that a command starts in.
pub(crate) struct WorkingFolder {
    handle: OwnedFd,
    path: PathBuf,
}

impl WorkingFolder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { handle: open_with(path, FOLDER_HANDLE)?, path: path.into() })
    }

    pub(in crate::os) fn path(&self) -> &Path {
        &self.path
    }
}

impl AsFd for WorkingFolder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

/// Opens the folder that holds `path`, and returns it with the last name of `path`.
pub(super) fn open_parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    let folder = open_with(path.parent().unwrap_or(path), FOLDER_HANDLE)?;
    Ok((folder, path.file_name().unwrap_or(OsStr::new("."))))
}

fn open_with(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    match open_without_symlinks(path, flags | ALWAYS)? {
        Some(handle) => Ok(handle),
        None => open_name_by_name(path, flags),
    }
}

/// Opens each name of `path` from the folder before it. `O_NOFOLLOW` guards only the last name of a path, so this is
/// how it comes to guard them all.
fn open_name_by_name(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if folder != "/" => open_in(open_name_by_name(folder, FOLDER_HANDLE)?, name, flags),
        // The first name is not opened from `/`, which is no link. Under qemu that would be the folder of its libraries.
        _ => open_in(fs::CWD, path.as_os_str(), flags),
    }
}

/// Opens `name`, in which only the last component could be a symlink, in `folder`.
fn open_in(folder: impl AsFd, name: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(fs::openat(folder, name, flags | ALWAYS, Mode::empty())?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_way_of_opening_passes_a_symlink() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        std::fs::create_dir(base.join("real")).unwrap();
        std::fs::write(base.join("real/file"), "").unwrap();
        std::os::unix::fs::symlink("real", base.join("folder-link")).unwrap();
        std::os::unix::fs::symlink("real/file", base.join("file-link")).unwrap();
        for open in [open_with, open_name_by_name] {
            assert!(open(&base.join("real/file"), OFlags::RDONLY).is_ok());
            assert!(open(&base.join("folder-link/file"), OFlags::RDONLY).is_err());
            assert!(open(&base.join("folder-link"), FOLDER_HANDLE).is_err());
            assert!(open(&base.join("file-link"), OFlags::RDONLY).is_err());
        }
    }
}
