//! Looks at one entry on disk, and stores its content if that is new.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::Scan;
use crate::os::fs::{self, Folder, Kind, Metadata};
use crate::os::user::path_bytes;
use crate::os::{is_shortage, ok_unless_shortage};
use crate::workspace::snapshot::contents::LARGE;
use crate::workspace::snapshot::listing::{Item, Node};
use crate::workspace::state::{Reason, State};

/// The coarsest step of a file system's times. A file that changed within this long may change again and keep them.
const TIME_STEP: Duration = Duration::from_secs(2);

impl Scan<'_> {
    /// Returns what is at `path` now. `old` is what is listed there, and `folder` is the folder that holds it.
    ///
    /// The ignore rules are slow to load, so a known folder is judged by them again only if its parent `is_read_whole`.
    pub(super) fn inspect(
        &mut self,
        folder: &Folder,
        path: &Path,
        old: Option<Node>,
        is_read_whole: bool,
    ) -> io::Result<Option<Node>> {
        let metadata = match folder.metadata(path.file_name().unwrap_or_default()) {
            Ok(metadata) => metadata,
            Err(error) if is_shortage(&error) => return Err(error),
            Err(error) if fs::is_missing(&error) => return Ok(None),
            // Nothing can be learnt, as in a folder that may be listed but not entered.
            Err(_) => return Ok(self.keep_polling(path, old)),
        };
        let stamp = stamp_of(metadata);
        let same_inode = old.filter(|old| old.inode == metadata.inode);
        let unchanged = same_inode.filter(|old| old.stamp == stamp && !old.is_doubtful);

        let item = match (metadata.kind, unchanged.map(|old| old.item)) {
            // In a submodule or a linked worktree, this is a file that leads to the folder.
            _ if path.ends_with(".git") => Some(Item::UncoveredFolder(Reason::Ignored)),
            (Kind::Dir, _) => Some(self.inspect_folder(folder, path, old, same_inode.is_some() && !is_read_whole)?),
            (Kind::Special, _) => Some(Item::Uncovered(Reason::Special)),
            (_, Some(item @ (Item::File(_) | Item::Link(..)))) => Some(item),
            (Kind::Symlink, _) => self.store_link(path, metadata)?,
            (Kind::File, _) => self.store_file(folder, path, metadata, old)?,
        };
        let Some(item) = item else { return Ok(None) };

        let is_linked = metadata.kind == Kind::File && metadata.links > 1;
        if is_linked && !(same_inode.is_some() && self.was_polled.contains(path)) {
            // The file may have been written to through this name, and no watch has reported its other names.
            self.queue_everything();
        }
        if is_linked || matches!(item, Item::UncoveredFolder(_) | Item::Uncovered(Reason::NoRoom | Reason::Unreadable))
        {
            self.snapshot.polled.insert(path.into());
        }
        if let Item::File(hash) = item
            && (self.is_in_denied_folder || self.workspace.rules.denial(path, false).is_some())
        {
            self.snapshot.secrets.insert(hash);
        }
        let birth = match unchanged {
            _ if item.is_covered() => 0,
            Some(old) if !old.item.is_covered() => old.birth,
            _ => birth_of(path),
        };
        let is_doubtful = item.content().is_some() && unchanged.is_none() && has_just_changed(metadata);
        // A folder's times and a FIFO's change with its use, which is no change to report.
        let stamp = if matches!(item, Item::Folder | Item::Uncovered(Reason::Special)) { 0 } else { stamp };
        Ok(Some(Node { item, attributes: metadata.into(), inode: metadata.inode, stamp, birth, is_doubtful }))
    }

    fn keep_polling(&mut self, path: &Path, node: Option<Node>) -> Option<Node> {
        self.snapshot.polled.insert(path.into());
        self.snapshot.partly_listed.extend(path.parent().map(Into::into));
        node
    }

    /// Decides whether the folder `path` is covered. With `keeps_verdict`, it is ignored only if it was before.
    fn inspect_folder(
        &mut self,
        parent: &Folder,
        path: &Path,
        old: Option<Node>,
        keeps_verdict: bool,
    ) -> io::Result<Item> {
        let name = path.file_name().unwrap_or_default();
        let old_item = old.map(|old| old.item);
        let was_covered = old_item == Some(Item::Folder);
        let was_ignored = old_item == Some(Item::UncoveredFolder(Reason::Ignored));
        let is_ignored = if was_covered && self.snapshot.changed_folders.contains(path) {
            false
        } else if keeps_verdict && (was_covered || (was_ignored && !self.has_new_index)) {
            was_ignored
        } else {
            self.is_ignored(path)?
        };

        if is_ignored && was_covered && self.findings.is_some() {
            // A command may have changed the folder as well as the rules, so it is dropped only between commands.
            self.snapshot.watches.unwatch(path.parent().unwrap_or(path));
            return Ok(Item::Folder);
        }
        if is_ignored {
            return Ok(Item::UncoveredFolder(Reason::Ignored));
        }
        // What is known of a folder stays while it cannot be read, so that it can still be restored.
        if !was_covered && ok_unless_shortage(parent.open_folder(name))?.is_none() {
            return Ok(Item::UncoveredFolder(Reason::Unreadable));
        }
        Ok(Item::Folder)
    }

    /// Judges a folder by the ignore rules, and remembers which index a verdict of "ignored" depends on.
    fn is_ignored(&mut self, path: &Path) -> io::Result<bool> {
        let root = self.workspace.rules.root_of(path).map_or(path, |root| &root.path);
        let is_ignored = self.ignored.contains(self.workspace, root, path)?;
        if is_ignored && let Some(index) = self.ignored.index() {
            self.snapshot.indexes.entry(index.into()).or_insert_with(|| fs::metadata(index).ok().flatten());
        }
        Ok(is_ignored)
    }

    /// Stores a link's target. Returns `None` if the link has just gone.
    fn store_link(&mut self, path: &Path, metadata: Metadata) -> io::Result<Option<Item>> {
        match fs::read_link(path) {
            Ok(target) => {
                Ok(Some(Item::Link(self.snapshot.contents.add(path_bytes(&target))?, metadata.is_folder_link)))
            }
            Err(error) => unreadable(error),
        }
    }

    /// Stores a file's content, if the limits allow that. Returns `None` if the file has just gone.
    fn store_file(
        &mut self,
        folder: &Folder,
        path: &Path,
        metadata: Metadata,
        old: Option<Node>,
    ) -> io::Result<Option<Item>> {
        if let Some(reason) = self.why_not_stored(metadata.size, old) {
            return Ok(Some(Item::Uncovered(reason)));
        }
        let file = match folder.open_file(path.file_name().unwrap_or_default()) {
            Ok(file) => file,
            Err(error) => return unreadable(error),
        };
        if metadata.size >= LARGE {
            return match self.snapshot.contents.add_large(&file, metadata.size) {
                Ok(hash) => Ok(Some(Item::File(hash))),
                // A person's file must be saved before a command may run. But if a command's own output has filled
                // the disk, the next command must be able to delete it.
                Err(error) if is_disk_full(&error) => {
                    let had_no_room = old.is_some_and(|old| old.item == Item::Uncovered(Reason::NoRoom));
                    let may_go_without = self.findings.is_some() || had_no_room;
                    if may_go_without { Ok(Some(Item::Uncovered(Reason::NoRoom))) } else { Err(error) }
                }
                Err(error) => unreadable(error),
            };
        }
        self.content.clear();
        self.content.reserve(metadata.size as usize);
        // If the file has grown meanwhile its stamp is out of date, and the next scan reads the rest.
        match file.take(metadata.size).read_to_end(&mut self.content) {
            Ok(_) => Ok(Some(Item::File(self.snapshot.contents.add(&self.content)?))),
            Err(error) => unreadable(error),
        }
    }

    /// Says which limit keeps a file of that `size` out of the snapshot, if one does. `old` is what it would replace.
    fn why_not_stored(&self, size: u64, old: Option<Node>) -> Option<Reason> {
        let limits = &self.workspace.limits;
        if size > limits.file_bytes as u64 {
            return Some(Reason::TooLarge);
        }
        let old_size = old.and_then(|old| old.item.content()).map_or(0, |hash| self.snapshot.contents.size_of(hash));
        let bytes_after = self.snapshot.listing.content_bytes - old_size + size;
        // A quarter is kept for small files, so that a folder of data cannot push out the source code that follows it.
        let room = if size >= LARGE { limits.undo_bytes / 4 * 3 } else { limits.undo_bytes };
        if size > old_size && bytes_after > room as u64 { Some(Reason::NoRoom) } else { None }
    }

    /// Hashes a file that is not stored, if that lets `undo` take it back to the state `before`.
    ///
    /// A new file of any size would qualify too, but reading it could take minutes.
    pub(super) fn identify(&self, path: &Path, reason: Reason, before: &State) -> io::Result<Option<State>> {
        let is_worth_it = match before {
            State::Uncovered(_) => false,
            State::Absent => reason == Reason::NoRoom,
            _ => matches!(reason, Reason::NoRoom | Reason::TooLarge),
        };
        if !is_worth_it {
            return Ok(None);
        }
        ok_unless_shortage(State::on_disk(path))
    }
}

/// Returns what stands for an entry that could not be read because of `error`.
fn unreadable(error: io::Error) -> io::Result<Option<Item>> {
    if is_shortage(&error) {
        return Err(error);
    }
    if fs::is_missing(&error) { Ok(None) } else { Ok(Some(Item::Uncovered(Reason::Unreadable))) }
}

fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge)
}

/// Returns the hash for [`Node::stamp`]. If a later Rust computes another, each file is only read once more.
fn stamp_of(metadata: Metadata) -> u64 {
    let mut hasher = DefaultHasher::new();
    (metadata.size, metadata.modified, metadata.changed).hash(&mut hasher);
    hasher.finish()
}

/// Returns the hash for [`Node::birth`]. Where no time of birth is kept, that of the last write stands in.
pub(super) fn birth_of(path: &Path) -> u32 {
    let time = path.symlink_metadata().and_then(|metadata| metadata.created().or_else(|_| metadata.modified()));
    let mut hasher = DefaultHasher::new();
    time.ok().hash(&mut hasher);
    hasher.finish() as u32
}

fn has_just_changed(metadata: Metadata) -> bool {
    let settled = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(TIME_STEP);
    metadata.changed >= (settled.as_secs() as i64, settled.subsec_nanos().into())
}
