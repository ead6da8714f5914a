//! Opens and reads paths that have been resolved.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use super::{ResolvedPath, Workspace, failure};
use crate::os::fs::{self, Kind, Metadata, WorkingFolder};
use crate::outcome::{Result, error};

/// A whole file in memory, as it was at one moment or as a change will leave it.
#[derive(Clone)]
pub(crate) struct LoadedFile {
    pub(crate) bytes: Arc<Vec<u8>>,
    pub(crate) executable: bool,
    /// This is `None` for content that is only planned.
    pub(super) metadata: Option<Metadata>,
}

impl LoadedFile {
    /// What all the names of a hard-linked file have in common. It is `None` for a file with one name.
    pub(crate) fn link_identity(&self) -> Option<(u64, (i64, i64))> {
        let metadata = self.metadata.filter(|metadata| metadata.links > 1)?;
        // Two file systems can use the same number, but hardly with the same time.
        Some((metadata.inode, metadata.changed))
    }
}

impl Workspace {
    /// Opens a regular file, and returns it with its size.
    pub(crate) fn open_file(&self, target: &ResolvedPath) -> Result<(File, u64)> {
        let (file, metadata) = self.open_regular(target)?;
        Ok((file, metadata.size))
    }

    /// Opens a folder for a command to start in.
    pub(crate) fn open_folder(&self, target: &ResolvedPath) -> Result<WorkingFolder> {
        if target.kind != Some(Kind::Dir) {
            return Err(error!(InvalidArguments, "{} is not a folder. Give a folder's path.", target.shown));
        }
        WorkingFolder::open(&target.path).map_err(|error| failure(&error, &target.shown))
    }

    /// Reads the whole of a file that is about to be changed.
    pub(crate) fn load(&self, target: &ResolvedPath) -> Result<LoadedFile> {
        let (file, metadata) = self.open_regular(target)?;
        self.check_size(metadata.size, &target.shown)?;
        // The file may be growing, so the limit is checked again on what was really read.
        let mut bytes = Vec::with_capacity(metadata.size as usize + 1);
        let mut limited = file.take(self.limits.file_bytes as u64 + 1);
        limited.read_to_end(&mut bytes).map_err(|error| failure(&error, &target.shown))?;
        self.check_size(bytes.len() as u64, &target.shown)?;
        Ok(LoadedFile { bytes: bytes.into(), executable: metadata.mode & 0o100 != 0, metadata: Some(metadata) })
    }

    /// Whether `target` is a file that anyone may run.
    pub(crate) fn is_executable(&self, target: &ResolvedPath) -> Result<bool> {
        let metadata = fs::metadata(&target.path).map_err(|error| failure(&error, &target.shown))?;
        Ok(metadata.is_some_and(|metadata| metadata.kind == Kind::File && metadata.mode & 0o111 != 0))
    }

    /// Fails if a file of `size` bytes is too large to change.
    pub(crate) fn check_size(&self, size: u64, shown: &str) -> Result<()> {
        let limit = self.limits.file_bytes as u64;
        if size > limit {
            return Err(error!(
                TooLarge,
                "{shown}: {size} bytes is past the limit of {limit} for changing a file (limits.file_bytes). \
                 Work on a smaller file, or use a command."
            ));
        }
        Ok(())
    }

    fn open_regular(&self, target: &ResolvedPath) -> Result<(File, Metadata)> {
        let Some(kind) = target.kind else { return Err(self.missing(target)) };
        // Merely opening a device can have effects, so the kind is checked before the open as well as after it.
        check_regular(kind, &target.shown)?;
        let failed = |error| failure(&error, &target.shown);
        let file = fs::open(&target.path).map_err(failed)?;
        let metadata = fs::metadata_of(&file).map_err(failed)?;
        check_regular(metadata.kind, &target.shown)?;
        Ok((file, metadata))
    }
}

fn check_regular(kind: Kind, shown: &str) -> Result<()> {
    match kind {
        Kind::File => Ok(()),
        Kind::Dir => Err(error!(InvalidArguments, "{shown} is a folder, not a file. `tree` lists it.")),
        Kind::Symlink | Kind::Special => {
            Err(error!(Unsupported, "{shown} is not a regular file. Give the path of one, or use a command."))
        }
    }
}
