//! System calls on absolute paths that refuse to pass through any symlink.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

pub(crate) use crate::os::is_shortage;
use crate::outcome::{ToolError, error};

/// Enough to work inside a folder, even one that cannot be listed.
#[cfg(target_os = "linux")]
const HANDLE: OFlags = OFlags::PATH.union(OFlags::DIRECTORY);
#[cfg(not(target_os = "linux"))]
const HANDLE: OFlags = OFlags::DIRECTORY;

/// Opening a FIFO or a terminal must neither wait nor take it over.
const SAFE: OFlags = OFlags::CLOEXEC.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Dir,
    Symlink,
    /// A FIFO, socket or device.
    Special,
}

impl From<FileType> for Kind {
    fn from(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Dir,
            FileType::Symlink => Self::Symlink,
            _ => Self::Special,
        }
    }
}

/// The metadata about one entry, in the same types on every platform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Metadata {
    pub(super) kind: Kind,
    pub(super) size: u64,
    pub(super) links: u64,
    pub(super) mode: u32,
    pub(super) owner: (u32, u32),
    /// Differs once the file has been written or replaced.
    pub(super) version: (u64, i64, i64),
}

impl From<Stat> for Metadata {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types vary by platform")]
    fn from(stat: Stat) -> Self {
        Self {
            kind: FileType::from_raw_mode(stat.st_mode).into(),
            size: stat.st_size as u64,
            links: stat.st_nlink as u64,
            mode: stat.st_mode as u32 & 0o7777,
            owner: (stat.st_uid, stat.st_gid),
            version: (stat.st_ino as u64, stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        }
    }
}

pub(super) fn mode(bits: u32) -> Mode {
    Mode::from_raw_mode(bits as _)
}

pub(super) fn open(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    #[cfg(target_os = "linux")]
    {
        let safe = if flags == HANDLE { OFlags::CLOEXEC } else { SAFE };
        match fs::openat2(fs::CWD, path, flags | safe, Mode::empty(), fs::ResolveFlags::NO_SYMLINKS) {
            // An old kernel, or a container's filter.
            Err(Errno::NOSYS | Errno::PERM) => {}
            result => return Ok(result?),
        }
    }
    open_stepwise(path, flags)
}

fn open_stepwise(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => open_in(open_stepwise(folder, HANDLE)?, name, flags),
        _ => open_in(fs::CWD, path.as_os_str(), flags),
    }
}

/// `name` is one component.
pub(super) fn open_in(folder: impl AsFd, name: &OsStr, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(fs::openat(folder, name, flags | SAFE, Mode::empty())?)
}

pub(super) fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    open(path, HANDLE)
}

/// The folder that holds `path`, and its name there.
pub(super) fn parent(path: &Path) -> io::Result<(OwnedFd, &OsStr)> {
    Ok((open_folder(path.parent().unwrap_or(path))?, path.file_name().unwrap_or(OsStr::new("."))))
}

pub(super) fn facts_in(folder: impl AsFd, name: &OsStr) -> io::Result<Metadata> {
    Ok(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?.into())
}

/// `None` if nothing is there.
pub(super) fn metadata(path: &Path) -> io::Result<Option<Metadata>> {
    match parent(path).and_then(|(folder, name)| facts_in(folder, name)) {
        Err(error) if is_absence(&error) => Ok(None),
        result => result.map(Some),
    }
}

pub(super) fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

pub(super) fn is(error: &io::Error, any: &[Errno]) -> bool {
    Errno::from_io_error(error).is_some_and(|errno| any.contains(&errno))
}

/// A folder's entries, sorted by name.
pub(super) fn list(folder: &OwnedFd) -> io::Result<Vec<(OsString, Kind)>> {
    let mut entries = Vec::new();
    for entry in fs::Dir::new(folder.try_clone()?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            FileType::Unknown => facts_in(folder, name).map_or(Kind::Special, |metadata| metadata.kind),
            known => known.into(),
        };
        entries.push((name.to_owned(), kind));
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

pub(super) fn list_path(path: &Path) -> io::Result<Vec<(OsString, Kind)>> {
    list(&open(path, OFlags::DIRECTORY)?)
}

/// macOS also finds a file by another case or Unicode form of its name, which would get round a rule that judges names.
pub(super) const IGNORES_SPELLING: bool = cfg!(target_vendor = "apple");

/// Fails unless the folder lists the last name of `path` in exactly that spelling.
pub(super) fn require_listed(path: &Path) -> io::Result<()> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
    if list_path(folder)?.iter().any(|(listed, _)| listed == name) {
        return Ok(());
    }
    Err(io::Error::other(error!(
        Unsupported,
        "`{}` has another case or Unicode form on disk. Use `tree` to see its spelling.",
        name.display()
    )))
}

pub(super) fn read_link(path: &Path) -> io::Result<PathBuf> {
    let (folder, name) = parent(path)?;
    Ok(OsString::from_vec(fs::readlinkat(folder, name, Vec::new())?.into_bytes()).into())
}

pub(super) fn rename(from: &Path, to: &Path, replace: bool) -> io::Result<()> {
    let ((from_folder, from), (to_folder, to)) = (parent(from)?, parent(to)?);
    if !replace {
        match fs::renameat_with(&from_folder, from, &to_folder, to, fs::RenameFlags::NOREPLACE) {
            // Some network file systems lack the flag. The workspace's lock is then the only guard.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) if facts_in(&to_folder, to).is_ok() => {
                return Err(Errno::EXIST.into());
            }
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
            result => return Ok(result?),
        }
    }
    Ok(fs::renameat(from_folder, from, to_folder, to)?)
}

pub(super) fn make_dir(path: &Path) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    Ok(fs::mkdirat(folder, name, mode(0o777))?)
}

pub(super) fn make_link(target: &Path, path: &Path) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    Ok(fs::symlinkat(target, folder, name)?)
}

pub(super) fn unlink(path: &Path, kind: Kind) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    Ok(fs::unlinkat(folder, name, if kind == Kind::Dir { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
}

/// Words a system error about the path `shown`.
pub(crate) fn failure(error: &io::Error, shown: &str) -> ToolError {
    if let Some(own) = error.get_ref().and_then(|inner| inner.downcast_ref::<ToolError>()) {
        return own.clone();
    }
    match Errno::from_io_error(error) {
        Some(Errno::NOENT) => error!(NotFound, "{shown} does not exist. Use `find` to look for it."),
        Some(Errno::NOTDIR) => error!(NotFound, "{shown} does not exist: a part of its path is not a folder."),
        Some(Errno::ACCESS | Errno::PERM) => error!(Denied, "the operating system does not permit this on {shown}."),
        Some(Errno::ROFS) => error!(Denied, "{shown} is on a read-only file system."),
        Some(Errno::LOOP) => error!(Conflict, "a part of {shown} became a symlink during the call. Try again."),
        Some(Errno::EXIST | Errno::NOTEMPTY) => error!(Conflict, "{shown} already exists."),
        Some(Errno::NAMETOOLONG) => error!(InvalidArguments, "{shown}: the name is too long."),
        Some(Errno::NOSPC | Errno::DQUOT) => {
            error!(Failed, "the disk is full: no space is left for {shown}. Free some and try again.")
        }
        _ if is_shortage(error) => {
            error!(Failed, "{shown} could not be opened, for want of file descriptors: {error}. Try again.")
        }
        _ => error!(Failed, "{shown}: {error}."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_spelling_on_disk_counts_as_listed() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        std::fs::write(base.join("key.pem"), "").unwrap();
        require_listed(&base.join("key.pem")).unwrap();
        let refusal = failure(&require_listed(&base.join("KEY.PEM")).unwrap_err(), "KEY.PEM");
        assert_eq!(refusal.code(), crate::outcome::ErrorCode::Unsupported);
    }

    #[test]
    fn neither_way_of_opening_passes_a_symlink() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        std::fs::create_dir(base.join("real")).unwrap();
        std::fs::write(base.join("real/file"), "").unwrap();
        std::os::unix::fs::symlink("real", base.join("folder-link")).unwrap();
        std::os::unix::fs::symlink("real/file", base.join("file-link")).unwrap();
        for open in [open, open_stepwise] {
            assert!(open(&base.join("real/file"), OFlags::RDONLY).is_ok());
            assert!(open(&base.join("folder-link/file"), OFlags::RDONLY).is_err());
            assert!(open(&base.join("folder-link"), HANDLE).is_err());
            assert!(open(&base.join("file-link"), OFlags::RDONLY).is_err());
        }
    }
}
