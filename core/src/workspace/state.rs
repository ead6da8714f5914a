//! What is at a path, and how that differs between two moments. Undo data stores these, so their names must not change.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::HashingReader;
use super::hash::Digest;
use super::record::{SavedAttributes, StoredPath};
use crate::os::fs::{self, Kind};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Absent,
    File {
        hash: Digest,
        attributes: SavedAttributes,
        /// This tells a file that was written to from one that was replaced. It is 0 if it is not known.
        inode: u64,
    },
    Link {
        target: StoredPath,
        is_folder_link: bool,
    },
    Folder(SavedAttributes),
    /// Something is there, but no copy of it is kept.
    Uncovered(Reason),
}

/// Why something is not covered by `undo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    /// It is `.git`, or a folder that git ignores.
    Ignored,
    TooLarge,
    /// The snapshot has reached its limit, or its disk is full.
    NoRoom,
    Unreadable,
    /// It is a FIFO, socket or device.
    Special,
    /// It was changed after the command had died with its host, and so by someone else.
    Later,
    /// The command may have changed it, but it is recorded for another that ran at the same time.
    Uncertain,
    /// It was not covered and has been renamed, and its old name is no longer free or its new one is gone.
    Moved,
}

impl Reason {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Ignored => "ignored",
            Self::TooLarge => "too large for limits.file_bytes",
            Self::NoRoom => "too large for what is left of limits.undo_bytes or the disk",
            Self::Unreadable => "unreadable",
            Self::Special => "a FIFO, socket or device",
            Self::Later => "changed after the command's host had died",
            Self::Uncertain => "recorded for another command that ran at the same time",
            Self::Moved => "renamed, and could not be moved back",
        }
    }
}

impl State {
    /// Returns what is at `path` now, for which it reads a file to its end.
    pub(super) fn on_disk(path: &Path) -> io::Result<Self> {
        let metadata = match fs::metadata(path) {
            Ok(Some(metadata)) => metadata,
            Ok(None) => return Ok(Self::Absent),
            // What lies beyond a link is another path's.
            Err(error) if fs::is_symlink_error(&error) => return Ok(Self::Absent),
            Err(error) => return Err(error),
        };
        Ok(match metadata.kind {
            Kind::File => {
                let hash = HashingReader::new(fs::open(path)?).digest()?;
                Self::File { hash, attributes: metadata.into(), inode: metadata.inode }
            }
            Kind::Symlink => {
                Self::Link { target: StoredPath(fs::read_link(path)?), is_folder_link: metadata.is_folder_link }
            }
            Kind::Dir => Self::Folder(metadata.into()),
            Kind::Special => Self::Uncovered(Reason::Special),
        })
    }

    /// Whether both are the same, apart from their modes. Nothing is known to be the same as something uncovered.
    pub(super) fn has_content_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Absent, Self::Absent) | (Self::Folder(_), Self::Folder(_)) => true,
            (Self::File { hash, .. }, Self::File { hash: other, .. }) => hash == other,
            (Self::Link { target, .. }, Self::Link { target: other, .. }) => target.0 == other.0,
            _ => false,
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.has_content_of(other) && self.mode() == other.mode()
    }

    pub(super) fn mode(&self) -> Option<u32> {
        match self {
            Self::File { attributes, .. } | Self::Folder(attributes) => Some(attributes.mode),
            _ => None,
        }
    }

    pub(super) fn hash(&self) -> Option<Digest> {
        match self {
            Self::File { hash, .. } => Some(*hash),
            _ => None,
        }
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub(super) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Difference {
    pub(super) path: StoredPath,
    pub(super) before: State,
    pub(super) after: State,
}

impl Difference {
    pub(super) fn new(path: &Path, before: State, after: State) -> Self {
        Self { path: path.into(), before, after }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path.0
    }

    /// Whether a file was written to, and not replaced by another.
    pub(super) fn is_same_file(&self) -> bool {
        matches!((&self.before, &self.after), (State::File { inode, .. }, State::File { inode: new, .. }) if inode == new)
    }

    /// Why `undo` leaves this path as it is, if it does.
    pub(super) fn why_not_covered(&self) -> Option<Reason> {
        match (&self.before, &self.after) {
            (State::Uncovered(reason), _) | (State::Absent, State::Uncovered(reason)) => Some(*reason),
            _ => None,
        }
    }
}

/// Something that is not covered, and has been renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Move {
    pub(super) from: StoredPath,
    pub(super) to: StoredPath,
}

/// The net effect of some differences, with at most one for each path.
#[derive(Clone, Default)]
pub(super) struct Differences(BTreeMap<PathBuf, Difference>);

impl Differences {
    /// Adds a difference that followed all those so far.
    pub(super) fn push(&mut self, later: Difference) {
        match self.0.entry(later.path().into()) {
            Entry::Vacant(entry) => _ = entry.insert(later),
            Entry::Occupied(mut entry) => entry.get_mut().after = later.after,
        }
    }

    /// Adds a difference that came before all those so far.
    pub(super) fn push_earlier(&mut self, earlier: Difference) {
        match self.0.entry(earlier.path().into()) {
            Entry::Vacant(entry) => _ = entry.insert(earlier),
            Entry::Occupied(mut entry) => entry.get_mut().before = earlier.before,
        }
    }

    /// Returns the difference at `path`, even if the path has ended as it began.
    pub(super) fn get(&self, path: &Path) -> Option<&Difference> {
        self.0.get(path)
    }

    /// Returns the differences at and below `path`, in path order, even where a path has ended as it began.
    pub(super) fn within(&self, path: &Path) -> impl Iterator<Item = &Difference> {
        let from_here = self.0.range(path.to_path_buf()..).map(|(_, difference)| difference);
        from_here.take_while(move |difference| difference.path().starts_with(path))
    }

    /// Returns the differences in path order, without the paths that have ended as they began.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Difference> {
        self.0.values().filter(|difference| !difference.before.is_same(&difference.after))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}
