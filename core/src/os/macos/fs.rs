//! What differs about files on macOS.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use once_cell::race::OnceBool;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

/// Every volume ignores Unicode form, and most ignore case.
pub(crate) const IGNORES_SPELLING: bool = true;

/// The flags that open a folder in order to work inside it.
pub(crate) const FOLDER_HANDLE: OFlags = OFlags::DIRECTORY;

/// The volume that holds users' files is mounted here, and firmlinks show its folders at the top as well.
const DATA_VOLUME: &str = "/System/Volumes/Data";

/// The kernel reads what follows one of these as another way to name any file.
const SPECIAL_PREFIXES: [&str; 4] = ["/.vol", "/.file", "/.nofollow", "/.resolve"];

/// Opens `path` in one system call that refuses every symlink. Returns `None` before macOS 11, which has no such call.
///
/// Unlike opening one name at a time, this needs no permission to list the folders on the way.
pub(crate) fn open_without_symlinks(path: &Path, flags: OFlags) -> io::Result<Option<OwnedFd>> {
    static IS_ENFORCED: OnceBool = OnceBool::new();
    // The two flags may not be given together.
    let open = |path: &Path, flags: OFlags| {
        fs::open(path, (flags - OFlags::NOFOLLOW) | OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as _), Mode::empty())
    };
    // An older system would ignore the flag, so it is tried on a path that leads through the link /var.
    let is_enforced = || open(Path::new("/var/tmp"), FOLDER_HANDLE | OFlags::CLOEXEC).err() == Some(Errno::LOOP);
    if !IS_ENFORCED.get_or_init(is_enforced) {
        return Ok(None);
    }
    Ok(Some(open(path, flags)?))
}

/// If the real `path` is a second way to a file, returns the usual one, which is the one that rules are about.
pub(crate) fn usual_path(path: &Path) -> io::Result<Option<PathBuf>> {
    if SPECIAL_PREFIXES.iter().any(|prefix| path.starts_with(prefix)) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let Ok(rest) = path.strip_prefix(DATA_VOLUME) else { return Ok(None) };
    let usual = Path::new("/").join(rest);
    let identity = |path: &Path| path.symlink_metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let is_same = usual.parent().is_some() && identity(&usual).is_some() && identity(&usual) == identity(path);
    Ok(if is_same { Some(usual) } else { None })
}

/// Copies the access control list, which macOS does not keep among the extended attributes.
///
/// Those are copied again too, because one can be of any size here, as a resource fork with a custom icon shows.
pub(crate) fn copy_access_list(source: &File, target: &File) {
    // Each part has a call of its own, since a call stops at its first failure.
    for part in [libc::COPYFILE_XATTR, libc::COPYFILE_ACL] {
        // SAFETY: both descriptors are open, and the state may be null.
        unsafe { libc::fcopyfile(source.as_raw_fd(), target.as_raw_fd(), std::ptr::null_mut(), part) };
    }
}

/// Returns `None`, because macOS cannot create a file without a name.
pub(crate) fn create_unnamed(_folder: &OwnedFd, _mode: Mode) -> Option<File> {
    None
}

/// This is never reached, since [`create_unnamed`] makes no file.
pub(crate) fn name_file(_file: &File, _folder: &OwnedFd, _name: &OsStr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Creates the private file `copy`, which shares the blocks of `source`. It fails if the file system cannot do that.
pub(crate) fn reflink(source: &File, copy: &Path) -> io::Result<()> {
    fs::fclonefileat(source, fs::CWD, copy, fs::CloneFlags::NOOWNERCOPY)?;
    Ok(fs::chmod(copy, Mode::RUSR | Mode::WUSR)?)
}
