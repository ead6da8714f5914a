//! File operations that happen all or not at all.
//!
//! Each operation takes effect at once, and notes how to roll it back. Whatever it replaces or removes is kept under a
//! temporary name until [`Batch::finish`], so rolling back needs no free space.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::staging::{self, temporary_sibling};
use super::{HashingReader, hash};
use crate::os::fs::{self, Attributes, FileExt, Kind, Metadata};
use crate::os::is_shortage;
use crate::os::user::path_bytes;
use crate::outcome::{ToolError, error};

/// How long the end of a batch waits for descriptors, which other threads may be using up.
const SHORTAGE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Batch {
    rollbacks: Vec<Rollback>,
    /// The temporary names to delete if the batch succeeds, each where it is now.
    temporaries: Vec<PathBuf>,
}

pub(super) struct BatchError {
    pub(super) error: ToolError,
    pub(super) is_rolled_back: bool,
}

/// How to take back one operation. `written` describes what the batch put at `path`, so that a rollback does not
/// destroy what another program has saved there since.
enum Rollback {
    RemoveEntry(PathBuf, Kind),
    RemoveFile {
        path: PathBuf,
        written: Metadata,
    },
    MoveBack {
        from: PathBuf,
        to: PathBuf,
    },
    RestoreBackup {
        backup: PathBuf,
        path: PathBuf,
        written: Metadata,
    },
    RestoreContent {
        path: PathBuf,
        bytes: Vec<u8>,
        attributes: Attributes,
        /// The hash of the new content, unless writing it failed.
        written: Option<String>,
    },
    RestoreAttributes(PathBuf, Attributes),
    RenameUndoData {
        from: PathBuf,
        to: PathBuf,
    },
}

impl Batch {
    pub(super) fn make_dir(&mut self, path: &Path) -> io::Result<()> {
        fs::make_dir(path)?;
        self.rollbacks.push(Rollback::RemoveEntry(path.into(), Kind::Dir));
        Ok(())
    }

    pub(super) fn make_parents(&mut self, path: &Path) -> io::Result<()> {
        if let Some(folder) = path.parent()
            && fs::metadata(folder)?.is_none()
        {
            self.make_parents(folder)?;
            self.make_dir(folder)?;
        }
        Ok(())
    }

    pub(super) fn make_symlink(&mut self, target: &Path, path: &Path, is_folder_link: bool) -> io::Result<()> {
        fs::make_symlink(target, path, is_folder_link)?;
        self.rollbacks.push(Rollback::RemoveEntry(path.into(), Kind::Symlink));
        Ok(())
    }

    pub(super) fn set_attributes(&mut self, path: &Path, attributes: Attributes) -> io::Result<()> {
        let file = fs::open(path)?;
        let old = fs::metadata_of(&file)?;
        self.rollbacks.push(Rollback::RestoreAttributes(path.into(), old.into()));
        fs::set_attributes(&file, attributes)
    }

    /// Creates a file. It fails if something is at `path`.
    pub(super) fn create(&mut self, path: &Path, content: &mut dyn Read, attributes: Attributes) -> io::Result<()> {
        let staged = temporary_sibling(path);
        let written = staging::write_new(&staged, content, attributes, None)?;
        if let Err(error) = fs::rename_no_replace(&staged, path) {
            let _ = staging::remove_tree(&staged);
            return Err(error);
        }
        self.rollbacks.push(Rollback::RemoveFile { path: path.into(), written });
        Ok(())
    }

    /// Gives the file that `seen` describes new content and `mode`.
    ///
    /// It does so in one rename if that keeps the file's owner and its other names. Otherwise the file is overwritten
    /// in place, and `before_overwrite` runs first, with the old content.
    pub(super) fn replace(
        &mut self,
        path: &Path,
        bytes: &[u8],
        seen: Metadata,
        mode: u32,
        before_overwrite: impl FnOnce(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let attributes = Attributes { mode: Some(mode), owner: Some(seen.owner) };
        if seen.links == 1 {
            match self.replace_by_rename(path, bytes, seen, attributes) {
                // The file is another user's, or is a mount, or its folder is not ours to write.
                Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy) => {}
                result => return result,
            }
        }

        let mut file = fs::open_read_write(path)?;
        let mut old = Vec::new();
        file.read_to_end(&mut old)?;
        before_overwrite(&old)?;
        check_unchanged(path, seen)?;
        // On a full disk it is growing that fails. So the end is written first, while the old bytes are untouched.
        let (start, end) = bytes.split_at(old.len().min(bytes.len()));
        if let Err(error) = file.write_all_at(end, start.len() as u64) {
            let _ = file.set_len(old.len() as u64);
            return Err(error);
        }
        let result = overwrite(&file, start, bytes.len(), attributes);
        let written = if result.is_ok() { Some(hash(bytes)) } else { None };
        self.rollbacks.push(Rollback::RestoreContent {
            path: path.into(),
            bytes: old,
            attributes: seen.into(),
            written,
        });
        result
    }

    fn replace_by_rename(
        &mut self,
        path: &Path,
        bytes: &[u8],
        seen: Metadata,
        attributes: Attributes,
    ) -> io::Result<()> {
        let staged = temporary_sibling(path);
        let backup = temporary_sibling(path);
        let swap = || {
            let written = staging::write_new(&staged, &mut &*bytes, attributes, Some(path))?;
            if written.owner != seen.owner {
                return Err(ErrorKind::PermissionDenied.into());
            }
            check_unchanged(path, seen)?;
            staging::back_up(path, &backup)?;
            fs::rename(&staged, path)?;
            Ok(written)
        };
        match swap() {
            Ok(written) => {
                self.temporaries.push(backup.clone());
                self.rollbacks.push(Rollback::RestoreBackup { backup, path: path.into(), written });
                Ok(())
            }
            Err(error) => {
                let _ = staging::remove_tree(&staged);
                let _ = staging::remove_tree(&backup);
                Err(error)
            }
        }
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        staging::move_tree(from, to)?;
        // The temporary names in a folder move with it. A batch can have thousands, and comparing their bytes first
        // is much quicker than comparing their components.
        let is_file = fs::metadata(to).is_ok_and(|metadata| metadata.is_some_and(|moved| moved.kind == Kind::File));
        let temporaries = if is_file { &mut [] } else { &mut self.temporaries[..] };
        for temporary in temporaries {
            if path_bytes(temporary).starts_with(path_bytes(from))
                && let Ok(rest) = temporary.strip_prefix(from)
            {
                *temporary = to.join(rest);
            }
        }
        self.rollbacks.push(Rollback::MoveBack { from: to.into(), to: from.into() });
        Ok(())
    }

    /// Removes a file, a symlink or a whole folder.
    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        let temporary = temporary_sibling(path);
        self.rename(path, &temporary)?;
        self.temporaries.push(temporary);
        Ok(())
    }

    /// Has [`Self::finish`] delete a temporary name that an interrupted batch left behind.
    pub(super) fn remove_on_success(&mut self, temporary: PathBuf) {
        self.temporaries.push(temporary);
    }

    /// Renames undo data, whose name says how far its change has got. Doing that as a part of the batch keeps the name
    /// true while the batch is rolled back.
    pub(super) fn rename_undo_data(&mut self, from: PathBuf, to: PathBuf) -> io::Result<()> {
        std::fs::rename(&from, &to)?;
        self.rollbacks.push(Rollback::RenameUndoData { from: to, to: from });
        Ok(())
    }

    /// Keeps the work if `result` is a success, and otherwise rolls all of it back.
    pub(super) fn finish(self, result: Result<(), ToolError>) -> Result<(), BatchError> {
        let mut deadline = None;
        let Err(mut error) = result else {
            for temporary in &self.temporaries {
                let _ = retry_during_shortage(&mut deadline, || staging::remove_tree(temporary));
            }
            return Ok(());
        };

        let mut first_failure = None;
        for rollback in self.rollbacks.iter().rev() {
            if let Err(failure) = retry_during_shortage(&mut deadline, || rollback.run()) {
                first_failure.get_or_insert(failure);
            }
        }
        let Some(cause) = first_failure else {
            error.message_mut().push_str(" Nothing was changed.");
            return Err(BatchError { error, is_rolled_back: true });
        };
        // The first error's code is dropped, since `cancelled`, `timeout` and `conflict` promise that nothing changed.
        let error = error!(
            Failed,
            "{error} Taking back the earlier steps failed too ({cause}), so some files did change. Call `undo`."
        );
        Err(BatchError { error, is_rolled_back: false })
    }
}

impl Rollback {
    fn run(&self) -> io::Result<()> {
        match self {
            Self::RemoveEntry(path, kind) => fs::remove(path, *kind),
            Self::RemoveFile { path, written } => {
                check_still_ours(path, *written)?;
                fs::remove(path, Kind::File)
            }
            Self::MoveBack { from, to } => staging::move_tree(from, to),
            Self::RestoreBackup { backup, path, written } => {
                check_still_ours(path, *written)?;
                fs::rename(backup, path)
            }
            Self::RestoreContent { path, bytes, attributes, written } => {
                let file = fs::open_read_write(path)?;
                if let Some(written) = written
                    && HashingReader::new(&file).finish()? != *written
                {
                    return Err(changed_meanwhile(path));
                }
                overwrite(&file, bytes, bytes.len(), *attributes)
            }
            Self::RestoreAttributes(path, attributes) => fs::set_attributes(&fs::open(path)?, *attributes),
            Self::RenameUndoData { from, to } => std::fs::rename(from, to),
        }
    }
}

/// Runs `step`, and tries again while there are no free descriptors. The first such failure sets the `deadline`.
fn retry_during_shortage(deadline: &mut Option<Instant>, step: impl Fn() -> io::Result<()>) -> io::Result<()> {
    loop {
        let result = step();
        if !result.as_ref().is_err_and(is_shortage) {
            return result;
        }
        let deadline = *deadline.get_or_insert_with(|| Instant::now() + SHORTAGE_TIMEOUT);
        if Instant::now() >= deadline {
            return result;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Writes `start` over the beginning of `file`, sets its length and its attributes, and syncs it.
fn overwrite(file: &File, start: &[u8], length: usize, attributes: Attributes) -> io::Result<()> {
    file.write_all_at(start, 0)?;
    file.set_len(length as u64)?;
    fs::set_attributes(file, attributes)?;
    fs::sync(file)
}

/// Fails if another program has saved over the file that the batch wrote.
fn check_still_ours(path: &Path, written: Metadata) -> io::Result<()> {
    // The inode is not compared, since rolling back a later operation may have had to copy the file.
    if let Some(current) = fs::metadata(path)?
        && (current.size != written.size || current.modified != written.modified)
    {
        return Err(changed_meanwhile(path));
    }
    Ok(())
}

fn changed_meanwhile(path: &Path) -> io::Error {
    io::Error::other(format!("another program changed {} meanwhile", path.display()))
}

/// Fails unless `path` is still as it was `seen`. Editors and commands take no lock, so this is checked at the last
/// moment before a file is replaced or removed.
pub(super) fn check_unchanged(path: &Path, seen: Metadata) -> io::Result<()> {
    if let Some(current) = fs::metadata(path)?
        && current.is_same_version(&seen)
        && current.size == seen.size
    {
        return Ok(());
    }
    Err(io::Error::other(error!(
        Conflict,
        "another program changed {} during the call. Read it and try again.",
        path.display()
    )))
}
