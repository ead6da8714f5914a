//! A copy of the writable roots, which is brought up to date to learn what has changed.
//!
//! A command may overwrite any file, so its old content has to be saved beforehand. The `listing` says what is at each
//! path, and `contents` keeps each content once, under its hash. A `scan` compares the listing with the disk, at the
//! paths that `watches` cannot vouch for. The `log` keeps the listing on disk, so that another process can go on from
//! it, even after a crash. One process at a time uses a snapshot, in a folder that it has locked (`slot`). A walk reads
//! the listing's `names` in place of the folders that have not changed.
//!
//! The journal never refers to a snapshot. So one that no command is using can be deleted without loss.

mod contents;
mod ignored;
mod listing;
mod log;
mod names;
mod scan;
mod slot;
mod watches;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::Workspace;
use super::hash::Digest;
use super::lock::Check;
use crate::os::fs::Metadata;
use contents::Contents;
use listing::Listing;
use log::Log;
#[cfg(fuzzing)]
pub(crate) use log::rewrite_log;
pub(super) use scan::Findings;
use scan::Scan;
pub(super) use slot::{RunningNote, Slot, Slots};
use watches::Watches;

/// The least waste for which a snapshot is written anew.
const MIN_WASTE: u64 = 16 * 1024 * 1024;

pub(super) struct Snapshot {
    listing: Listing,
    pub(super) contents: Contents,
    log: Log,
    watches: Watches,
    /// The paths that every scan looks at, because they can change with no notice from a watch.
    polled: BTreeSet<PathBuf>,
    /// The folders that hold an entry which the listing lacks, such as another root.
    partly_listed: HashSet<PathBuf>,
    /// The folders that are being listed for the first time, although they are not new. What they hold is no change.
    newly_covered: Vec<PathBuf>,
    /// The folders in which a command has changed something. They stay covered even if they come to be ignored, since
    /// a change that went unseen there would keep the earlier one from being undone.
    changed_folders: HashSet<PathBuf>,
    /// The indexes of the repositories whose rules have ignored a folder, each with its metadata at that time.
    indexes: HashMap<PathBuf, Option<Metadata>>,
    /// The contents that denied files have had since the snapshot was opened.
    pub(super) secrets: HashSet<Digest>,
    /// The journal's time when the snapshot was last saved.
    pub(super) saved_at: u64,
    /// This comes last, so that the lock is released only once the files are closed.
    pub(super) slot: Slot,
}

impl Snapshot {
    /// Opens the snapshot in `slot`. If there is none, or it cannot be read, this starts an empty one.
    pub(super) fn open(slot: Slot) -> io::Result<Self> {
        let loaded = match log::load(slot.path()) {
            Ok(loaded) => loaded,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) => {
                log::start_empty(slot.path())?
            }
            Err(error) => return Err(error),
        };
        let log::Loaded { log, listing, contents, saved_at } = loaded;
        let (watches, polled, partly_listed, newly_covered, changed_folders, indexes, secrets) = Default::default();
        Ok(Self {
            listing,
            contents,
            log,
            watches,
            polled,
            partly_listed,
            newly_covered,
            changed_folders,
            indexes,
            secrets,
            saved_at,
            slot,
        })
    }

    /// Brings the snapshot up to date, and adds what has changed to `findings`. Those hold even if it fails half way.
    pub(super) fn refresh(
        &mut self,
        workspace: &Workspace,
        findings: Option<&mut Findings>,
        check: Check<'_>,
    ) -> io::Result<()> {
        let result = Scan::new(self, workspace, findings).run(check);
        if result.is_ok() {
            self.newly_covered.clear();
        } else {
            // The scan has used up notices that it did not act on.
            self.watches = Watches::default();
        }
        result
    }

    /// Returns the ignored folders, as far as they are known.
    pub(super) fn ignored_folders(&self) -> impl Iterator<Item = &Path> {
        self.polled.iter().map(PathBuf::as_path).filter(|path| self.listing.is_ignored(path))
    }

    /// Writes the snapshot to disk as it was at `time`. Contents that it no longer lists may be lost from here on.
    pub(super) fn save(&mut self, time: u64, max_bytes: u64) -> io::Result<()> {
        self.contents.flush()?;
        self.log.append(&mut self.listing, &self.contents, time)?;
        self.saved_at = time;

        let listed_bytes = self.listing.content_bytes;
        let waste = self.contents.stored_bytes().saturating_sub(listed_bytes) + self.log.waste(&self.listing);
        if waste > (listed_bytes / 2).max(MIN_WASTE.min(max_bytes / 4)) {
            // The snapshot is whole without this, as on a disk that has no room for a second copy.
            let _ = self.compact();
        }
        Ok(())
    }

    /// Writes the snapshot anew, without what it no longer lists.
    fn compact(&mut self) -> io::Result<()> {
        let folder = self.slot.path();
        let rewrite = || {
            let contents = self.contents.copy_listed(&self.listing)?;
            let log = Log::replace(folder, &self.listing, &contents, self.saved_at)?;
            io::Result::Ok((contents, log))
        };
        let result = rewrite().map(|rewritten| (self.contents, self.log) = rewritten);
        self.contents.remove_strays();
        result
    }
}
