//! Writes, copies, moves and deletes whole files and trees, by way of temporary names so that no half is ever seen.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::hash;
use crate::os::fs::{self, Attributes, Folder, Kind, Metadata};
use crate::os::user::path_bytes;

/// The mode bits that let a folder's owner list it, enter it and change its entries.
pub(super) const OWNER_ACCESS: u32 = 0o700;

/// Returns an unused name beside `path`.
pub(super) fn temporary_sibling(path: &Path) -> PathBuf {
    path.with_file_name(format!(".toolhaft-{:x}-{:016x}.tmp", std::process::id(), fastrand::u64(..)))
}

/// Returns a name like [`temporary_sibling`]'s that is always the same for `path`, so that a plan can be approved.
pub(super) fn fixed_temporary_sibling(path: &Path) -> PathBuf {
    path.with_file_name(format!(".toolhaft-0-{:.16}.tmp", hash(path_bytes(path))))
}

/// Whether [`fixed_temporary_sibling`] could have given this name.
pub(super) fn is_fixed_temporary(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".toolhaft-0-")
}

/// Whether [`temporary_sibling`] could have given this name.
pub(super) fn is_temporary(name: &OsStr) -> bool {
    let middle = name.to_str().and_then(|name| name.strip_prefix(".toolhaft-")?.strip_suffix(".tmp"));
    let Some((process, random)) = middle.and_then(|middle| middle.split_once('-')) else { return false };
    random.len() == 16 && process.chars().chain(random.chars()).all(|digit| digit.is_ascii_hexdigit())
}

/// Creates the file `path` and syncs it to disk, or else leaves nothing. With no mode in `attributes`, it gets the
/// usual 666 less the umask. If it stands in for an `original`, it gets that file's extended attributes.
///
/// Returns the new file's metadata, whose owner may not be the one that was asked for.
pub(super) fn write_new(
    path: &Path,
    content: &mut dyn Read,
    attributes: Attributes,
    original: Option<&Path>,
) -> io::Result<Metadata> {
    // The content may be a secret, so the file is private until it has its real mode.
    let first_mode = if attributes.mode.is_some() { 0o600 } else { 0o666 };
    fs::create_file(path, first_mode, |mut file| {
        io::copy(content, &mut file)?;
        fs::set_attributes(file, attributes)?;
        if let Some(original) = original {
            fs::copy_extended_attributes(original, file)?;
        }
        fs::sync(file)
    })
}

/// Keeps a file's present content under the sibling name `backup`, as a hard link or, failing that, as a copy.
pub(super) fn back_up(path: &Path, backup: &Path) -> io::Result<()> {
    if fs::hard_link(path, backup.file_name().unwrap_or_default()).is_ok() {
        return Ok(());
    }
    copy_tree(path, backup)
}

/// Moves a file, a symlink or a folder to an unused name. A rename cannot cross a mount or an overlay's layers, and
/// there it is copied and then deleted.
pub(super) fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename_no_replace(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {}
        result => return result,
    }
    let copy = temporary_sibling(to);
    if let Err(error) = copy_tree(from, &copy).and_then(|()| fs::rename_no_replace(&copy, to)) {
        let _ = remove_tree(&copy);
        return Err(error);
    }
    // Deleting the source could fail half way. Renaming it first shows whether it may go, while the copy can still be
    // given up without loss.
    let renamed = temporary_sibling(from);
    let source = match fs::rename_no_replace(from, &renamed) {
        Ok(()) => &renamed,
        Err(error) if error.kind() == ErrorKind::CrossesDevices => from,
        Err(error) => {
            remove_tree(to)?;
            return Err(error);
        }
    };
    remove_tree(source).map_err(|error| {
        let (to, source) = (to.display(), source.display());
        io::Error::other(format!("it was copied whole to {to}, but not all of {source} could be removed: {error}"))
    })
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = fs::metadata(from)?.ok_or(ErrorKind::NotFound)?;
    match metadata.kind {
        Kind::File => {
            let source = fs::open(from)?;
            write_new(to, &mut &source, metadata.into(), Some(from))?;
            // A move changes no content, so build tools must not see a newer file. Some file systems refuse this.
            let _ = source.metadata().and_then(|metadata| fs::set_modified(to, metadata.modified()?));
            Ok(())
        }
        Kind::Symlink => fs::make_symlink(&fs::read_link(from)?, to, metadata.is_folder_link),
        Kind::Special => Err(io::Error::other("a FIFO, socket or device cannot be copied to another file system")),
        Kind::Dir => {
            fs::make_dir(to)?;
            let folder = File::from(Folder::open(to)?);
            // The copy is as private as the original from the start, but it must be writable until it is full.
            fs::set_attributes(&folder, Attributes { mode: Some(metadata.mode | OWNER_ACCESS), owner: None })?;
            for (name, _) in fs::list(from)? {
                copy_tree(&from.join(&name), &to.join(&name))?;
            }
            fs::set_attributes(&folder, metadata.into())
        }
    }
}

/// Deletes a file, a symlink or a whole folder for good, even if it holds read-only folders. It need not exist.
pub(super) fn remove_tree(path: &Path) -> io::Result<()> {
    let Some(metadata) = fs::metadata(path)? else { return Ok(()) };
    if metadata.kind == Kind::Dir {
        if metadata.mode & OWNER_ACCESS != OWNER_ACCESS {
            let folder = File::from(Folder::open(path)?);
            fs::set_attributes(&folder, Attributes { mode: Some(metadata.mode | OWNER_ACCESS), owner: None })?;
        }
        for (name, _) in fs::list(path)? {
            remove_tree(&path.join(name))?;
        }
    }
    fs::remove(path, metadata.kind)
}
