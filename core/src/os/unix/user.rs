//! The user on Unix: private files and folders, finding a program, and the bytes of a path.
//!
//! These functions are for paths that Toolhaft or its host chose, so they follow symlinks.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::process::geteuid;
use tempfile::TempDir;

/// Where programs keep their state, their data and their caches, from the home folder.
pub(crate) const STATE_FOLDER: &str = ".local/state";
pub(crate) const DATA_FOLDER: &str = ".local/share";
pub(crate) const CACHE_FOLDER: &str = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };

/// The variables that commands get on this platform alone.
pub(crate) const OWN_VARIABLES: &[(&str, &str)] = &[];

/// Whether two names are those of one environment variable.
pub(crate) fn is_same_variable(one: &OsStr, other: &OsStr) -> bool {
    one == other
}

/// Returns options under which a file that is created can be read and written only by this user.
pub(crate) fn private_file_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Creates a folder and its missing parents, which only this user can enter. An existing folder is left as it is.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates a folder in `parent` that only this user can enter. Its name is `prefix` and some random characters.
pub(crate) fn create_private_temp_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

/// Gives this user full access to a folder and all those below it. Nothing else may be changing them meanwhile.
pub(crate) fn regain_access(folder: &Path) {
    let _ = std::fs::set_permissions(folder, Permissions::from_mode(0o700));
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            regain_access(&entry.path());
        }
    }
}

/// Returns where `program` can keep this user's state if the home folder will not do, best first. Other users can
/// create these paths too, so check [`is_owner`].
pub(crate) fn fallback_state_folders(program: &str) -> Vec<PathBuf> {
    let name = format!("{program}-{}", geteuid().as_raw());
    vec![Path::new("/var/tmp").join(&name), Path::new("/tmp").join(&name)]
}

/// Whether this user owns the file that `metadata` describes.
pub(crate) fn is_owner(metadata: &Metadata) -> bool {
    metadata.uid() == geteuid().as_raw()
}

/// Whether `file` belongs to this user, to root, or to the owner of a file that is `trusted`.
#[cfg(feature = "mcp")]
pub(crate) fn is_trusted_like(file: &Metadata, trusted: &Metadata) -> bool {
    is_owner(file) || file.uid() == 0 || file.uid() == trusted.uid()
}

/// Fails unless this user may write to `path`.
pub(crate) fn check_writable(path: &Path) -> io::Result<()> {
    Ok(access(path, Access::WRITE_OK)?)
}

/// Returns the folders that a value of `PATH` lists, or the system's usual ones if there is none. A relative entry
/// would depend on the host's working directory, so it is left out.
pub(crate) fn search_path(path_variable: Option<&OsStr>) -> impl Iterator<Item = PathBuf> {
    let list = path_variable.unwrap_or(OsStr::new("/usr/local/bin:/usr/bin:/bin"));
    std::env::split_paths(list).filter(|folder| folder.is_absolute())
}

/// Returns each program of that name that this user may run, in the order of [`search_path`]. A name with a slash is
/// not searched for, and must be absolute.
pub(crate) fn find_programs(name: &str, path_variable: Option<&OsStr>) -> impl Iterator<Item = PathBuf> + use<> {
    let candidates = if name.starts_with('/') {
        vec![PathBuf::from(name)]
    } else if name.contains('/') {
        Vec::new()
    } else {
        search_path(path_variable).map(|folder| folder.join(name)).collect()
    };
    candidates.into_iter().filter(|path| access(path, Access::EXEC_OK).is_ok() && path.is_file())
}

/// Returns the bytes of a path, which need not be Unicode. [`path_from_bytes`] turns them back.
pub(crate) fn path_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

pub(crate) fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}
