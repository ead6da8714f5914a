//! The user on Windows: private files and folders, finding a program, and the bytes of a path.
//!
//! A new file takes its access list from its folder, and the user's profile is private. So nothing is set here.

use std::ffi::OsStr;
use std::fs::{Metadata, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Storage::FileSystem::GetTempPathW;
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
use windows_sys::Win32::UI::Shell::GetUserProfileDirectoryW;

use super::path::top_of;
use super::{check, from_wide, read_wide};

/// Where programs keep their state, their data and their caches, from the home folder.
pub(crate) const STATE_FOLDER: &str = r"AppData\Local";
pub(crate) const DATA_FOLDER: &str = r"AppData\Local";
pub(crate) const CACHE_FOLDER: &str = r"AppData\Local";

/// The variables that commands get on this platform alone.
pub(crate) const OWN_VARIABLES: &[(&str, &str)] = &[
    // Python would write to a pipe in the ANSI code page.
    ("PYTHONIOENCODING", "utf-8"),
    // Git's credential manager would open a dialog, and wait for it.
    ("GCM_INTERACTIVE", "never"),
];

/// The endings of the files that can be started, in the order in which cmd tries them.
const PROGRAM_EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

/// Whether two names are those of one environment variable.
pub(crate) fn is_same_variable(one: &OsStr, other: &OsStr) -> bool {
    one.eq_ignore_ascii_case(other)
}

/// Returns options under which a file that is created can be read and written only by this user.
pub(crate) fn private_file_options() -> OpenOptions {
    OpenOptions::new()
}

/// Creates a folder and its missing parents. An existing folder is left as it is.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// Creates a folder in `parent`. Its name is `prefix` and some random characters.
pub(crate) fn create_private_temp_folder(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).tempdir_in(parent)
}

/// Does nothing. Only sandboxed commands make folders among our own, and Windows has no sandbox.
pub(crate) fn regain_access(_folder: &Path) {}

/// Returns where `program` can keep this user's state if the home folder will not do, best first.
pub(crate) fn fallback_state_folders(program: &str) -> Vec<PathBuf> {
    let local = profile_folder().map(|profile| profile.join(STATE_FOLDER));
    // SAFETY: the length is the buffer's.
    let temporary = read_wide(|buffer, length| unsafe { GetTempPathW(length, buffer) }).map(PathBuf::from);
    [local, temporary].into_iter().flatten().map(|folder| folder.join(program)).collect()
}

fn profile_folder() -> io::Result<PathBuf> {
    /// What the header's `GetCurrentProcessToken` returns.
    const OWN_TOKEN: HANDLE = -4_isize as HANDLE;
    let mut buffer = [0; 1024];
    let mut length = buffer.len() as u32;
    // SAFETY: the length is the buffer's.
    check(unsafe { GetUserProfileDirectoryW(OWN_TOKEN, buffer.as_mut_ptr(), &mut length) })?;
    Ok(from_wide(&buffer).into())
}

/// The folder of Windows's own programs.
pub(super) fn system_folder() -> io::Result<PathBuf> {
    // SAFETY: the length is the buffer's.
    read_wide(|buffer, length| unsafe { GetSystemDirectoryW(buffer, length) }).map(PathBuf::from)
}

/// Whether this user owns a file in a state folder. That is so, since no other user shares those.
pub(crate) fn is_owner(_metadata: &Metadata) -> bool {
    true
}

/// Whether `file` is as safe to run as one that is `trusted`. Owners are not compared on Windows.
#[cfg(feature = "mcp")]
pub(crate) fn is_trusted_like(_file: &Metadata, _trusted: &Metadata) -> bool {
    true
}

/// Fails unless this user may write to the folder `path`.
pub(crate) fn check_writable(path: &Path) -> io::Result<()> {
    tempfile::tempfile_in(path).map(drop)
}

/// Returns the folders that a value of `PATH` lists. A relative entry would depend on the host's working directory, so
/// it is left out.
pub(crate) fn search_path(path_variable: Option<&OsStr>) -> impl Iterator<Item = PathBuf> {
    std::env::split_paths(path_variable.unwrap_or_default()).filter(|folder| folder.is_absolute())
}

/// Returns each program of that name, with or without its extension, in the order of [`search_path`]. A name with a
/// separator is not searched for, and must be absolute.
///
/// Windows's own shells and Git's are found even if they are not on `PATH`. The working folder is never searched.
pub(crate) fn find_programs(name: &str, path_variable: Option<&OsStr>) -> impl Iterator<Item = PathBuf> + use<> {
    let candidates: Vec<PathBuf> = if Path::new(name).is_absolute() {
        vec![Path::new(name).components().collect()]
    } else if name.contains(['/', '\\', ':']) {
        Vec::new()
    } else {
        let mut folders: Vec<PathBuf> = search_path(path_variable).collect();
        folders.extend(unlisted_folders(name, &folders));
        folders.iter().map(|folder| folder.join(name)).filter(|path| !is_wsl_bash(path)).collect()
    };
    // An app's alias, such as the Store's `pwsh.exe`, can be started but not opened.
    let is_file = |path: &PathBuf| path.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir());
    candidates.into_iter().flat_map(with_extensions).filter(is_file)
}

/// The folders that may hold the program `name` although they are not among those `on_path`.
fn unlisted_folders(name: &str, on_path: &[PathBuf]) -> Vec<PathBuf> {
    let Ok(system) = system_folder() else { return Vec::new() };
    if !matches!(name, "bash" | "sh") {
        return vec![system.join(r"WindowsPowerShell\v1.0"), system];
    }
    // Git's installer puts only its folder `cmd` on PATH.
    let with_git = on_path.iter().filter(|folder| folder.join("git.exe").is_file());
    let beside_git = with_git.filter_map(|folder| Some(folder.parent()?.join("bin")));
    beside_git.chain([top_of(&system).join(r"Program Files\Git\bin")]).collect()
}

/// Whether `path` would start bash in the Windows Subsystem for Linux, which is another machine with other paths.
fn is_wsl_bash(path: &Path) -> bool {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
    path.file_stem().is_some_and(|name| name.eq_ignore_ascii_case("bash"))
        && (folder.eq_ignore_ascii_case("System32") || folder.eq_ignore_ascii_case("WindowsApps"))
}

/// The files that `path` may mean. Beside `npx.cmd` lies a script for Unix named `npx`, which is never meant.
fn with_extensions(path: PathBuf) -> Vec<PathBuf> {
    let extension = path.extension().unwrap_or_default();
    if PROGRAM_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
        return vec![path];
    }
    PROGRAM_EXTENSIONS.map(|extension| path.with_added_extension(extension)).into()
}

/// Returns the bytes of a path. [`path_from_bytes`] turns them back, unless the path has half a surrogate pair.
pub(crate) fn path_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

pub(crate) fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    String::from_utf8_lossy(&bytes).into_owned().into()
}
