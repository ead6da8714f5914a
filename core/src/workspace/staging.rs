//! Writes whole files and trees under names that nobody else uses yet.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Gid, OFlags, Uid};

use super::sys::{self, Kind};

/// What a new file takes over from the one that it stands in for.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Attributes {
    /// `None` is the usual 666, less the umask.
    pub(super) mode: Option<u32>,
    pub(super) owner: Option<(u32, u32)>,
}

impl From<sys::Metadata> for Attributes {
    fn from(metadata: sys::Metadata) -> Self {
        Self { mode: Some(metadata.mode), owner: Some(metadata.owner) }
    }
}

impl Attributes {
    /// The owner is set only if that is permitted. It goes first, since changing it clears set-id bits.
    pub(super) fn apply(self, file: &File) -> io::Result<()> {
        let now = sys::Metadata::from(fs::fstat(file)?);
        if let Some((user, group)) = self.owner.filter(|owner| *owner != now.owner) {
            let _ = fs::fchown(file, Some(Uid::from_raw(user)), Some(Gid::from_raw(group)));
        }
        if let Some(mode) = self.mode.filter(|mode| *mode != now.mode) {
            fs::fchmod(file, sys::mode(mode))?;
        }
        Ok(())
    }
}

/// An unused name beside `path`.
pub(super) fn sibling(path: &Path) -> PathBuf {
    path.with_file_name(format!(".toolhaft-{:x}-{:016x}.tmp", std::process::id(), fastrand::u64(..)))
}

/// Whether [`sibling`] could have given this name.
pub(super) fn is_temporary(name: &OsStr) -> bool {
    let middle = name.to_str().and_then(|name| name.strip_prefix(".toolhaft-")?.strip_suffix(".tmp"));
    let Some((process, random)) = middle.and_then(|middle| middle.split_once('-')) else { return false };
    random.len() == 16 && process.chars().chain(random.chars()).all(|digit| digit.is_ascii_hexdigit())
}

/// Makes the file `path`, synced to disk, or nothing. `model` lends its extended attributes.
/// Returns the metadata about the new file, whose owner may not be the one asked for.
pub(super) fn write_new(
    path: &Path,
    content: &mut dyn Read,
    attributes: Attributes,
    model: Option<&Path>,
) -> io::Result<sys::Metadata> {
    let (folder, name) = sys::parent(path)?;
    // Private until it has its real mode.
    let mode = sys::mode(if attributes.mode.is_some() { 0o600 } else { 0o666 });
    let mut fill = |mut file: &File| {
        io::copy(content, &mut file)?;
        attributes.apply(file)?;
        if let Some(model) = model {
            copy_extended_attributes(model, file)?;
        }
        file.sync_all()?;
        io::Result::Ok(sys::Metadata::from(fs::fstat(file)?))
    };
    // A file that gets its name only when complete leaves nothing behind if the process is killed.
    #[cfg(target_os = "linux")]
    if let Ok(handle) = fs::openat(&folder, ".", OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, mode) {
        let link = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&handle));
        if Path::new(&link).is_symlink() {
            let file = File::from(handle);
            let metadata = fill(&file)?;
            fs::linkat(fs::CWD, link, &folder, name, AtFlags::SYMLINK_FOLLOW)?;
            return Ok(metadata);
        }
    }
    let file =
        File::from(fs::openat(&folder, name, OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC, mode)?);
    fill(&file).inspect_err(|_| {
        let _ = fs::unlinkat(&folder, name, AtFlags::empty());
    })
}

/// ACLs and labels live here. Some cannot be set by an ordinary user, and are then left out.
fn copy_extended_attributes(model: &Path, file: &File) -> io::Result<()> {
    let model = match sys::open(model, OFlags::RDONLY) {
        Ok(model) => model,
        Err(error) if sys::is_shortage(&error) => return Err(error),
        Err(_) => return Ok(()),
    };
    let mut names = [0; 4096];
    let length = fs::flistxattr(&model, &mut names[..]).unwrap_or(0);
    for name in
        names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty() && *name != b"security.capability")
    {
        let mut value = vec![0; 64 * 1024];
        if let Ok(length) = fs::fgetxattr(&model, name, &mut value[..]) {
            let _ = fs::fsetxattr(file, name, &value[..length], fs::XattrFlags::empty());
        }
    }
    Ok(())
}

/// A second name for a file's present content: a hard link, or a copy where there are none.
pub(super) fn keep(path: &Path, backup: &Path) -> io::Result<()> {
    let (folder, name) = sys::parent(path)?;
    fs::linkat(&folder, name, &folder, backup.file_name().unwrap_or_default(), AtFlags::empty())
        .or_else(|_| copy_tree(path, backup))
}

/// Renames, or copies and deletes where a rename cannot cross a mount or an overlay's layers.
pub(super) fn relocate(from: &Path, to: &Path) -> io::Result<()> {
    match sys::rename(from, to, false) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        result => return result,
    }
    let copy = sibling(to);
    copy_tree(from, &copy).and_then(|()| sys::rename(&copy, to, false)).inspect_err(|_| drop(purge(&copy)))?;
    // One rename tells whether the source may go, while the copy can still be given up without loss.
    let aside = sibling(from);
    let source = match sys::rename(from, &aside, false) {
        Ok(()) => &aside,
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => from,
        Err(error) => return purge(to).and(Err(error)),
    };
    purge(source).map_err(|error| {
        let (to, source) = (to.display(), source.display());
        io::Error::other(format!("it was copied whole to {to}, but not all of {source} could be removed: {error}"))
    })
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = sys::metadata(from)?.ok_or(io::ErrorKind::NotFound)?;
    match metadata.kind {
        Kind::File => {
            let source = File::from(sys::open(from, OFlags::RDONLY)?);
            write_new(to, &mut &source, metadata.into(), Some(from))?;
            // A move changes no content, so build tools must not see a new file. Some file systems refuse.
            let _ = sys::open(to, OFlags::RDONLY)
                .and_then(|copy| File::from(copy).set_modified(source.metadata()?.modified()?));
            Ok(())
        }
        Kind::Symlink => sys::make_link(&sys::read_link(from)?, to),
        Kind::Special => Err(io::Error::other("a FIFO, socket or device cannot be copied to another file system")),
        Kind::Dir => {
            sys::make_dir(to)?;
            let folder = File::from(sys::open(to, OFlags::DIRECTORY)?);
            // As private as its model from the start, and writable until it is full.
            Attributes { mode: Some(metadata.mode | 0o700), owner: None }.apply(&folder)?;
            sys::list_path(from)?.iter().try_for_each(|(name, _)| copy_tree(&from.join(name), &to.join(name)))?;
            Attributes::from(metadata).apply(&folder)
        }
    }
}

/// Deletes for good.
pub(super) fn purge(path: &Path) -> io::Result<()> {
    let Some(metadata) = sys::metadata(path)? else { return Ok(()) };
    if metadata.kind == Kind::Dir {
        if metadata.mode & 0o700 != 0o700 {
            fs::fchmod(sys::open(path, OFlags::DIRECTORY)?, sys::mode(metadata.mode | 0o700))?;
        }
        sys::list_path(path)?.iter().try_for_each(|(name, _)| purge(&path.join(name)))?;
    }
    sys::unlink(path, metadata.kind)
}
