//! Private folders for confined commands' temporary files and caches. With all of /tmp, they could reach other
//! programs' files.
//!
//! A kit has one folder in a scratch home, and in it a numbered folder for each caller.

use std::fs::DirEntry;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::os::fs::PathLock;
use crate::os::path::RealPath;
use crate::os::{ForkGeneration, is_shortage, user};
use crate::workspace::remove_own_folder;

/// A folder that is younger than this may be in use although it has not been locked yet.
const MIN_ABANDONED_AGE: Duration = Duration::from_secs(60);

/// It is removed when this is dropped. One that a killed host has left is removed by a later host.
pub(super) struct KitFolder {
    path: PathBuf,
    /// This tells other processes that the folder is in use.
    _lock: PathLock,
    /// A forked child must not remove it.
    creator: ForkGeneration,
    next_number: AtomicU64,
}

/// One caller's scratch space, which is removed when this is dropped.
pub(crate) struct Scratch {
    pub(crate) temporary: PathBuf,
    pub(super) cache: PathBuf,
    /// The folder that holds those two. Commands cannot write to it, so they cannot swap either for a symlink.
    pub(super) path: PathBuf,
    kit: Arc<KitFolder>,
}

impl KitFolder {
    /// Makes a folder in the first of `homes` that works.
    pub(super) fn new(homes: &[PathBuf]) -> io::Result<Self> {
        let mut last_error = io::Error::other("there is no place for it");
        for home in homes {
            match Self::new_in(home) {
                Err(error) if !is_shortage(&error) => last_error = error,
                result => return result,
            }
        }
        Err(last_error)
    }

    fn new_in(home: &Path) -> io::Result<Self> {
        // A `TMPDIR` that does not exist is passed over, and not made.
        home.parent().unwrap_or(home).metadata()?;
        user::create_private_folder(home)?;
        let metadata = home.symlink_metadata()?;
        if !metadata.is_dir() || !user::is_owner(&metadata) {
            return Err(io::Error::other(format!("{} is another user's", home.display())));
        }
        let home = home.real_path()?;
        for sibling in home.read_dir()?.flatten().filter(is_abandoned) {
            remove_own_folder(&sibling.path());
        }
        let folder = user::create_private_temp_folder(&home, "")?;
        let lock = PathLock::open(folder.path())?;
        let _ = lock.try_lock(false);
        Ok(Self { path: folder.keep(), _lock: lock, creator: ForkGeneration::current(), next_number: 1.into() })
    }

    pub(super) fn exists(&self) -> bool {
        self.path.is_dir()
    }

    pub(super) fn new_scratch(self: &Arc<Self>) -> io::Result<Scratch> {
        let path = self.path.join(self.next_number.fetch_add(1, Ordering::Relaxed).to_string());
        let scratch = Scratch { temporary: path.join("tmp"), cache: path.join("cache"), path, kit: self.clone() };
        user::create_private_folder(&scratch.temporary)?;
        user::create_private_folder(&scratch.cache)?;
        Ok(scratch)
    }
}

impl Drop for KitFolder {
    fn drop(&mut self) {
        if self.creator.is_current() {
            remove_own_folder(&self.path);
        }
    }
}

impl Scratch {
    pub(super) fn folders(&self) -> Vec<PathBuf> {
        vec![self.temporary.clone(), self.cache.clone()]
    }

    pub(super) fn exists(&self) -> bool {
        self.temporary.is_dir() && self.cache.is_dir()
    }

    /// The path of the temporary folder from the folder that holds the scratch home.
    pub(super) fn relative_temporary(&self) -> &Path {
        let base = self.kit.path.ancestors().nth(2).unwrap_or(&self.kit.path);
        self.temporary.strip_prefix(base).unwrap_or(&self.temporary)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.kit.creator.is_current() {
            remove_own_folder(&self.path);
        }
    }
}

/// Whether `entry` is a kit's folder that no process uses.
fn is_abandoned(entry: &DirEntry) -> bool {
    let Ok(metadata) = entry.metadata() else { return false };
    let age = metadata.modified().ok().and_then(|time| time.elapsed().ok());
    metadata.is_dir()
        && age.is_some_and(|age| age > MIN_ABANDONED_AGE)
        && PathLock::open(&entry.path()).is_ok_and(|folder| folder.try_lock(true).is_ok())
}
