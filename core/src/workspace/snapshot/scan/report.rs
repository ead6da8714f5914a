//! Turns what a scan finds into differences.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use super::Scan;
use super::inspect::birth_of;
use crate::os::user::path_from_bytes;
use crate::workspace::record::StoredPath;
use crate::workspace::snapshot::listing::{Item, Node};
use crate::workspace::state::{Difference, Move, Reason, State};

/// What a scan has found.
#[derive(Default)]
pub(in crate::workspace) struct Findings {
    pub(in crate::workspace) differences: Vec<Difference>,
    /// The folders that have changed, and whose entries are not listed.
    pub(in crate::workspace) uncovered_folders: BTreeMap<PathBuf, Reason>,
    /// What was not covered, and is no longer at its path.
    departed: Vec<(PathBuf, Node)>,
    /// The path of each inode that is new there.
    arrived: HashMap<u64, PathBuf>,
}

impl Findings {
    /// Returns what was not covered and has only moved. No copy of it is kept, so an undo must not delete it.
    pub(in crate::workspace) fn moves(&self) -> Vec<Move> {
        let mut moves = Vec::new();
        for (from, node) in &self.departed {
            // The inode of something that is deleted may at once be given to something new.
            if let Some(to) = self.arrived.get(&node.inode)
                && birth_of(to) == node.birth
            {
                moves.push(Move { from: from.as_path().into(), to: to.as_path().into() });
            }
        }
        moves
    }

    fn note_inodes(&mut self, path: &Path, old: Option<Node>, new: Option<Node>) {
        if old.map(|old| old.inode) == new.map(|new| new.inode) {
            return;
        }
        if let Some(old) = old.filter(|old| !old.item.is_covered()) {
            self.departed.push((path.into(), old));
        }
        // Where one folder replaces another, the differences do not show all that the old one held.
        if let Some(new) = new.filter(|_| old.is_none_or(|old| old.item != Item::Folder)) {
            self.arrived.insert(new.inode, path.into());
        }
    }

    /// Adds the difference between two states, of which `folder_reason` says why one is a folder that is not covered.
    fn add(&mut self, difference: Difference, folder_reason: Option<Reason>) {
        if let Some(reason) = folder_reason {
            self.uncovered_folders.insert(difference.path().into(), reason);
            // A folder that has come to be covered, or has ceased to be, was neither made nor deleted.
            if difference.before.is_folder() || difference.after.is_folder() {
                return;
            }
        }
        if !difference.before.is_same(&difference.after) {
            self.differences.push(difference);
        }
    }
}

impl Scan<'_> {
    /// Adds to the findings what has changed at `path`, if anything has.
    pub(super) fn report(&mut self, path: &Path, old: Option<Node>, new: Option<Node>) -> io::Result<()> {
        if self.findings.is_none() || self.snapshot.newly_covered.iter().any(|folder| path.starts_with(folder)) {
            return Ok(());
        }
        if let (Some(old), Some(new)) = (old, new)
            && !(old.item.is_covered() && new.item.is_covered())
            && (old.inode, old.stamp) == (new.inode, new.stamp)
        {
            // It is untouched, and has only come to be covered or ceased to be.
            return Ok(());
        }
        let before = self.state_of(old)?;
        let mut after = self.state_of(new)?;
        if let State::Uncovered(reason) = after {
            after = self.identify(path, reason, &before)?.unwrap_or(after);
        }
        let folder_reason = [new, old].into_iter().flatten().find_map(|node| match node.item {
            Item::UncoveredFolder(reason) => Some(reason),
            _ => None,
        });
        if folder_reason.is_none() {
            self.note_changed_folders(path);
        }
        if let Some(findings) = &mut self.findings {
            findings.note_inodes(path, old, new);
            findings.add(Difference::new(path, before, after), folder_reason);
        }
        Ok(())
    }

    fn note_changed_folders(&mut self, path: &Path) {
        for folder in path.ancestors().skip(1) {
            if !self.snapshot.changed_folders.insert(folder.into()) {
                break;
            }
        }
    }

    /// A folder that is not covered counts as absent, since undo neither makes nor removes one.
    fn state_of(&self, node: Option<Node>) -> io::Result<State> {
        let Some(Node { item, attributes, inode, .. }) = node else { return Ok(State::Absent) };
        Ok(match item {
            Item::File(hash) => State::File { hash, attributes, inode },
            Item::Link(hash, is_folder_link) => {
                let target = StoredPath(path_from_bytes(self.snapshot.contents.read(hash)?));
                State::Link { target, is_folder_link }
            }
            Item::Folder => State::Folder(attributes),
            Item::UncoveredFolder(_) => State::Absent,
            Item::Uncovered(reason) => State::Uncovered(reason),
        })
    }
}
