//! What differs about files on Linux.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

pub(crate) const IGNORES_SPELLING: bool = false;

/// The flags that open a folder in order to work inside it. They need no permission to list it.
pub(crate) const FOLDER_HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);

/// Opens `path` in one system call that refuses every symlink. Returns `None` if there is no such call, as on an old
/// kernel or under a container's filter.
pub(crate) fn open_without_symlinks(path: &Path, mut flags: OFlags) -> io::Result<Option<OwnedFd>> {
    // `openat` ignores the flags that mean nothing beside `O_PATH`, but `openat2` rejects them.
    if flags.contains(OFlags::PATH) {
        flags &= FOLDER_HANDLE | OFlags::CLOEXEC;
    }
    match fs::openat2(fs::CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(handle) => Ok(Some(handle)),
        Err(Errno::NOSYS | Errno::PERM) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Returns `None`. A second way to a file on Linux is a mount that someone has made on purpose.
pub(crate) fn usual_path(_path: &Path) -> io::Result<Option<PathBuf>> {
    Ok(None)
}

/// Does nothing, since Linux keeps the access control list among the extended attributes.
pub(crate) fn copy_access_list(_source: &File, _target: &File) {}

/// Creates a file in `folder` that has no name until [`name_file`] gives it one. Returns `None` if the file system
/// cannot do that, or if `/proc` is missing.
pub(crate) fn create_unnamed(folder: &OwnedFd, mode: Mode) -> Option<File> {
    let handle = fs::openat(folder, ".", OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, mode).ok()?;
    let file = File::from(handle);
    if Path::new(&proc_link(&file)).is_symlink() { Some(file) } else { None }
}

/// Gives a file from [`create_unnamed`] its name.
pub(crate) fn name_file(file: &File, folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
    Ok(fs::linkat(fs::CWD, proc_link(file), folder, name, AtFlags::SYMLINK_FOLLOW)?)
}

/// Creates the private file `copy`, which shares the blocks of `source`. It fails if the file system cannot do that.
pub(crate) fn reflink(source: &File, copy: &Path) -> io::Result<()> {
    let file = crate::os::user::private_file_options().write(true).create_new(true).open(copy)?;
    if let Err(error) = fs::ioctl_ficlone(&file, source) {
        std::fs::remove_file(copy)?;
        return Err(error.into());
    }
    Ok(())
}

fn proc_link(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
