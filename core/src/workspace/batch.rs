//! File operations that happen all or not at all.
//!
//! Each operation takes effect at once and notes its reversal. Whatever it replaces or removes is
//! kept under a temporary name until [`Batch::finish`], so reversing needs no free space.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::staging::{self, Attributes, sibling};
use super::sys::{self, Kind, Metadata};
use super::{Hashing, hash};
use crate::outcome::{ToolError, error};

/// How long the end of a batch waits for descriptors, which other threads may be using up.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Batch {
    reversals: Vec<Reversal>,
    /// The temporary names, where they are now.
    leftovers: Vec<PathBuf>,
}

enum Reversal {
    Unlink(PathBuf, Kind),
    MoveBack {
        from: PathBuf,
        to: PathBuf,
    },
    /// `written` is the file that this batch put at `path`, here and in `Delete`.
    PutBack {
        backup: PathBuf,
        path: PathBuf,
        written: Metadata,
    },
    Delete {
        path: PathBuf,
        written: Metadata,
    },
    Rewrite {
        path: PathBuf,
        bytes: Vec<u8>,
        attributes: Attributes,
        /// The hash of the new content, unless writing it failed.
        written: Option<String>,
    },
    Reset(PathBuf, Attributes),
    Restage {
        from: PathBuf,
        to: PathBuf,
    },
}

impl Batch {
    pub(super) fn make_dir(&mut self, path: &Path) -> io::Result<()> {
        sys::make_dir(path)?;
        self.reversals.push(Reversal::Unlink(path.into(), Kind::Dir));
        Ok(())
    }

    pub(super) fn make_parents(&mut self, path: &Path) -> io::Result<()> {
        match path.parent() {
            Some(folder) if sys::metadata(folder)?.is_none() => {
                self.make_parents(folder).and_then(|()| self.make_dir(folder))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn make_link(&mut self, target: &Path, path: &Path) -> io::Result<()> {
        sys::make_link(target, path)?;
        self.reversals.push(Reversal::Unlink(path.into(), Kind::Symlink));
        Ok(())
    }

    pub(super) fn set_attributes(&mut self, path: &Path, attributes: Attributes) -> io::Result<()> {
        let file = File::from(sys::open(path, OFlags::RDONLY)?);
        self.reversals.push(Reversal::Reset(path.into(), Metadata::from(rustix::fs::fstat(&file)?).into()));
        attributes.apply(&file)
    }

    /// Fails if something is at `path`.
    pub(super) fn create(&mut self, path: &Path, content: &mut dyn Read, attributes: Attributes) -> io::Result<()> {
        let staged = sibling(path);
        let written = staging::write_new(&staged, content, attributes, None)?;
        sys::rename(&staged, path, false).inspect_err(|_| drop(staging::purge(&staged)))?;
        self.reversals.push(Reversal::Delete { path: path.into(), written });
        Ok(())
    }

    /// Gives the file that `seen` describes new content, in one rename if that keeps all else about it.
    /// If it must be overwritten instead, `before_rewrite` runs first, with the old content.
    pub(super) fn replace(
        &mut self,
        path: &Path,
        bytes: &[u8],
        seen: Metadata,
        mode: u32,
        before_rewrite: impl FnOnce(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let attributes = Attributes { mode: Some(mode), owner: Some(seen.owner) };
        if seen.links == 1 {
            let (staged, backup) = (sibling(path), sibling(path));
            let swap = || {
                let written = staging::write_new(&staged, &mut &*bytes, attributes, Some(path))?;
                if written.owner != seen.owner {
                    return Err(Errno::PERM.into());
                }
                unchanged(path, seen)?;
                staging::keep(path, &backup)?;
                sys::rename(&staged, path, true).map(|()| written)
            };
            match swap().inspect_err(|_| drop([&staged, &backup].map(|name| staging::purge(name)))) {
                Ok(written) => {
                    self.leftovers.push(backup.clone());
                    self.reversals.push(Reversal::PutBack { backup, path: path.into(), written });
                    return Ok(());
                }
                // Another user's file, a folder that is not ours to write, or a file that is a mount.
                Err(error) if sys::is(&error, &[Errno::PERM, Errno::ACCESS, Errno::BUSY]) => {}
                Err(error) => return Err(error),
            }
        }
        let mut file = File::from(sys::open(path, OFlags::RDWR)?);
        let mut old = Vec::new();
        file.read_to_end(&mut old)?;
        before_rewrite(&old)?;
        unchanged(path, seen)?;
        // Growing is what fails on a full disk, and a failure there has touched none of the old bytes.
        let kept = old.len().min(bytes.len());
        file.write_all_at(&bytes[kept..], kept as u64).inspect_err(|_| drop(file.set_len(old.len() as u64)))?;
        let result = overwrite(&file, &bytes[..kept], bytes.len(), attributes);
        let written = result.is_ok().then(|| hash(bytes));
        self.reversals.push(Reversal::Rewrite { path: path.into(), bytes: old, attributes: seen.into(), written });
        result
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        staging::relocate(from, to)?;
        for leftover in &mut self.leftovers {
            if leftover.as_os_str().as_encoded_bytes().starts_with(from.as_os_str().as_encoded_bytes())
                && let Ok(rest) = leftover.strip_prefix(from)
            {
                *leftover = to.join(rest);
            }
        }
        self.reversals.push(Reversal::MoveBack { from: to.into(), to: from.into() });
        Ok(())
    }

    /// Removes a file, a symlink or a whole folder.
    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        let aside = sibling(path);
        self.rename(path, &aside)?;
        self.leftovers.push(aside);
        Ok(())
    }

    /// Has [`Self::finish`] delete a temporary name that an interrupted batch left behind.
    pub(super) fn adopt_leftover(&mut self, path: PathBuf) {
        self.leftovers.push(path);
    }

    /// Renames undo data, whose name says how far its change has got. As part of the batch, the name stays true
    /// while the batch is taken back.
    pub(super) fn restage(&mut self, from: PathBuf, to: PathBuf) -> io::Result<()> {
        std::fs::rename(&from, &to)?;
        self.reversals.push(Reversal::Restage { from: to, to: from });
        Ok(())
    }

    /// Keeps the work if `result` is a success, and else takes all of it back.
    pub(super) fn finish(self, result: Result<(), ToolError>) -> Result<(), Unfinished> {
        let deadline = &mut None;
        let Err(mut error) = result else {
            self.leftovers.iter().for_each(|leftover| drop(patiently(deadline, || staging::purge(leftover))));
            return Ok(());
        };
        let reversals = self.reversals.iter().rev();
        let stuck: Vec<_> = reversals.filter_map(|reversal| patiently(deadline, || reversal.run()).err()).collect();
        let Some(cause) = stuck.first() else {
            error.message_mut().push_str(" Nothing was changed.");
            return Err(Unfinished { error, taken_back: true });
        };
        // Not the first error's code, since `cancelled`, `timeout` and `conflict` all promise that nothing changed.
        let error = error!(
            Failed,
            "{error} Taking back the earlier steps failed too ({cause}), so some files did change. Call `undo`."
        );
        Err(Unfinished { error, taken_back: false })
    }
}

pub(super) struct Unfinished {
    pub(super) error: ToolError,
    pub(super) taken_back: bool,
}

impl Reversal {
    fn run(&self) -> io::Result<()> {
        match self {
            Self::Unlink(path, kind) => sys::unlink(path, *kind),
            Self::MoveBack { from, to } => staging::relocate(from, to),
            Self::PutBack { backup, path, written } => {
                still_ours(path, *written)?;
                sys::rename(backup, path, true)
            }
            Self::Delete { path, written } => {
                still_ours(path, *written)?;
                sys::unlink(path, Kind::File)
            }
            Self::Rewrite { path, bytes, attributes, written } => {
                let file = File::from(sys::open(path, OFlags::RDWR)?);
                if let Some(written) = written
                    && Hashing::new(&file).finish()? != *written
                {
                    return Err(saved_over(path));
                }
                overwrite(&file, bytes, bytes.len(), *attributes)
            }
            Self::Reset(path, attributes) => attributes.apply(&sys::open(path, OFlags::RDONLY)?.into()),
            Self::Restage { from, to } => std::fs::rename(from, to),
        }
    }
}

/// Tries `step` again while there are no descriptors. The first such failure sets the `deadline`.
fn patiently(deadline: &mut Option<Instant>, step: impl Fn() -> io::Result<()>) -> io::Result<()> {
    loop {
        let result = step();
        let is_short = result.as_ref().is_err_and(sys::is_shortage);
        if !is_short || Instant::now() >= *deadline.get_or_insert_with(|| Instant::now() + PATIENCE) {
            return result;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Fails if another program has saved over the file that the batch wrote.
fn still_ours(path: &Path, written: Metadata) -> io::Result<()> {
    // The inode is left out, since a later operation that is taken back may have had to copy the file.
    let stamp = |metadata: Metadata| (metadata.size, metadata.version.1, metadata.version.2);
    match sys::metadata(path)? {
        Some(now) if stamp(now) != stamp(written) => Err(saved_over(path)),
        _ => Ok(()),
    }
}

fn saved_over(path: &Path) -> io::Error {
    io::Error::other(format!("another program changed {} meanwhile", path.display()))
}

fn overwrite(file: &File, start: &[u8], length: usize, attributes: Attributes) -> io::Result<()> {
    file.write_all_at(start, 0)?;
    file.set_len(length as u64)?;
    attributes.apply(file)?;
    file.sync_all()
}

/// Editors and commands take no lock, so a file is looked at once more at the last moment.
pub(super) fn unchanged(path: &Path, seen: Metadata) -> io::Result<()> {
    if sys::metadata(path)?.is_some_and(|now| (now.version, now.size) == (seen.version, seen.size)) {
        return Ok(());
    }
    Err(io::Error::other(error!(
        Conflict,
        "another program changed {} during the call. Read it and try again.",
        path.display()
    )))
}
