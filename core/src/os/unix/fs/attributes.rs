//! Reads and sets what a file has besides its content: its type, mode, owner and extended attributes.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, FileType, Gid, Mode, Stat, Uid, XattrFlags};

use super::open::open_parent;
use super::{Attributes, Kind, Metadata, is_missing, open};
use crate::os::{is_shortage, platform};

/// Returns the metadata of `path`, or `None` if nothing is there.
pub(crate) fn metadata(path: &Path) -> io::Result<Option<Metadata>> {
    match open_parent(path).and_then(|(folder, name)| metadata_in(&folder, name)) {
        Ok(metadata) => Ok(Some(metadata)),
        Err(error) if is_missing(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(crate) fn metadata_of(file: &File) -> io::Result<Metadata> {
    Ok(from_stat(fs::fstat(file)?))
}

pub(super) fn metadata_in(folder: &OwnedFd, name: &OsStr) -> io::Result<Metadata> {
    Ok(from_stat(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?))
}

/// Returns what tells the file that `path` leads to from every other on the machine. It differs once the file has been
/// replaced.
#[cfg(feature = "store")]
pub(crate) fn identity(path: &Path) -> io::Result<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Returns when a file's content or metadata last changed, in seconds and nanoseconds. No program can set this back.
#[cfg(feature = "store")]
pub(crate) fn change_time(metadata: &std::fs::Metadata) -> (i64, i64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Gives `file` a mode and an owner. If this user may not set the owner, it stays as it is.
pub(crate) fn set_attributes(file: &File, attributes: Attributes) -> io::Result<()> {
    let current = metadata_of(file)?;
    // The owner is set first, because changing it clears the set-id bits.
    if let Some((user, group)) = attributes.owner
        && (user, group) != current.owner
    {
        let _ = fs::fchown(file, Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
    }
    if let Some(mode) = attributes.mode
        && mode != current.mode
    {
        fs::fchmod(file, mode_from(mode))?;
    }
    Ok(())
}

pub(crate) fn set_modified(path: &Path, time: SystemTime) -> io::Result<()> {
    open(path)?.set_modified(time)
}

/// Copies the extended attributes, which hold ACLs and security labels, from the file `source` to `target`.
/// An attribute that this user may not read or set is left out.
pub(crate) fn copy_extended_attributes(source: &Path, target: &File) -> io::Result<()> {
    let source = match open(source) {
        Ok(source) => source,
        Err(error) if is_shortage(&error) => return Err(error),
        Err(_) => return Ok(()),
    };
    let mut names = [0; 4096];
    let names_length = fs::flistxattr(&source, &mut names[..]).unwrap_or(0);
    for name in names[..names_length].split(|byte| *byte == 0) {
        // Capabilities were granted to the old content. The kernel also drops them when a file is written.
        if name.is_empty() || name == b"security.capability" {
            continue;
        }
        let mut value = vec![0; 64 * 1024];
        if let Ok(length) = fs::fgetxattr(&source, name, &mut value[..]) {
            let _ = fs::fsetxattr(target, name, &value[..length], XattrFlags::empty());
        }
    }
    platform::fs::copy_access_list(&source, target);
    Ok(())
}

pub(super) fn mode_from(bits: u32) -> Mode {
    Mode::from_raw_mode(bits as _)
}

pub(super) fn kind_of(file_type: FileType) -> Kind {
    match file_type {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Dir,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::Special,
    }
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types vary by platform")]
fn from_stat(stat: Stat) -> Metadata {
    Metadata {
        is_folder_link: false,
        kind: kind_of(FileType::from_raw_mode(stat.st_mode)),
        size: stat.st_size as u64,
        links: stat.st_nlink as u64,
        mode: stat.st_mode as u32 & 0o7777,
        owner: (stat.st_uid, stat.st_gid),
        inode: stat.st_ino as u64,
        modified: (stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        changed: (stat.st_ctime as i64, stat.st_ctime_nsec as i64),
    }
}
