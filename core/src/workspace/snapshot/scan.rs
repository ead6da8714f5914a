//! Compares a snapshot with the disk, and brings it up to date.
//!
//! A scan works through a queue of folders in path order. It reads a folder whole if no watch covers it, and otherwise
//! looks only at the entries that a watch has named. It opens nothing through a symlink.

mod inspect;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::Snapshot;
use super::ignored::IgnoredFolders;
use super::listing::{Item, Node, OpenFolder};
use crate::os::fs::{self, Folder};
use crate::os::is_shortage;
use crate::policy::Access;
use crate::workspace::Workspace;
use crate::workspace::lock::Check;
use crate::workspace::staging::is_temporary;
pub(in crate::workspace) use report::Findings;

/// How much of a folder to look at.
enum Scope {
    Whole,
    Names(BTreeSet<OsString>),
}

pub(super) struct Scan<'a> {
    snapshot: &'a mut Snapshot,
    workspace: &'a Workspace,
    /// This is `None` if nobody wants to know what has changed.
    findings: Option<&'a mut Findings>,
    queue: BTreeMap<PathBuf, Scope>,
    ignored: IgnoredFolders,
    /// The paths that were polled when the scan began.
    was_polled: BTreeSet<PathBuf>,
    /// Whether every folder has been queued whole.
    is_full: bool,
    /// Whether a repository's index has changed, so that an ignored folder may have come to hold a tracked file.
    has_new_index: bool,
    /// Whether the folder that is being read is denied, or lies in one that is.
    is_in_denied_folder: bool,
    /// A buffer that is used again for each small file.
    content: Vec<u8>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(
        snapshot: &'a mut Snapshot,
        workspace: &'a Workspace,
        findings: Option<&'a mut Findings>,
    ) -> Self {
        let was_polled = std::mem::take(&mut snapshot.polled);
        let has_new_index = snapshot.indexes.iter().any(|(index, seen)| fs::metadata(index).ok().flatten() != *seen);
        if has_new_index {
            snapshot.indexes.clear();
        }
        let (queue, ignored, is_full, is_in_denied_folder, content) = Default::default();
        Self {
            snapshot,
            workspace,
            findings,
            queue,
            ignored,
            was_polled,
            is_full,
            has_new_index,
            is_in_denied_folder,
            content,
        }
    }

    pub(super) fn run(mut self, check: Check<'_>) -> io::Result<()> {
        self.fill_queue();
        while let Some((path, scope)) = self.queue.pop_first() {
            check().map_err(io::Error::other)?;
            // A folder has left the listing if it, or one above it, has been found to be gone.
            if self.snapshot.listing.folders().contains_key(&path) {
                self.scan_folder(&path, scope)?;
            }
        }
        Ok(())
    }

    fn fill_queue(&mut self) {
        let roots = self.workspace.rules.roots.iter().filter(|root| root.writable);
        for root in roots.clone() {
            let is_writable = self.workspace.rules.root_of(&root.path).is_some_and(|root| root.writable);
            if is_writable && !self.snapshot.listing.folders().contains_key(&root.path) {
                self.cover(&root.path, false);
            }
        }
        for (folder, name) in self.snapshot.watches.drain(roots.map(|root| root.path.as_path())) {
            self.snapshot.listing.doubt(&folder, &name);
            if name == ".gitignore" {
                self.queue_within(&folder);
            }
            self.queue_name(folder, name);
        }
        for path in self.was_polled.clone() {
            if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
                self.queue_name(folder.into(), name.into());
            }
        }

        let Snapshot { listing, watches, .. } = &*self.snapshot;
        self.is_full = watches.len() == 0;
        if watches.len() < listing.folders().len() {
            let unwatched = listing.folders().keys().filter(|folder| !watches.has(folder));
            self.queue.extend(unwatched.map(|folder| (folder.clone(), Scope::Whole)));
        }
    }

    fn queue_name(&mut self, folder: PathBuf, name: OsString) {
        if let Scope::Names(names) = self.queue.entry(folder).or_insert(Scope::Names(BTreeSet::new())) {
            names.insert(name);
        }
    }

    /// Queues the folder `top`, and every listed folder below it.
    fn queue_within(&mut self, top: &Path) {
        let within = self.snapshot.listing.folders_within(top);
        self.queue.extend(within.map(|folder| (folder.clone(), Scope::Whole)));
    }

    /// Queues every folder, unless this scan has done so already.
    fn queue_everything(&mut self) {
        if !self.is_full {
            self.is_full = true;
            self.queue_within(Path::new(""));
        }
    }

    /// Starts to list the folder `path`. Unless it `is_new`, what it holds is not reported as added.
    fn cover(&mut self, path: &Path, is_new: bool) {
        self.snapshot.listing.add_folder(path);
        self.queue.insert(path.into(), Scope::Whole);
        if !is_new {
            self.snapshot.newly_covered.push(path.into());
        }
    }

    fn scan_folder(&mut self, path: &Path, scope: Scope) -> io::Result<()> {
        let is_whole = matches!(scope, Scope::Whole);
        let (handle, names) = match self.open_folder(path, scope) {
            Ok(opened) => opened,
            Err(error) if is_shortage(&error) => return Err(error),
            Err(error) => return self.skip_folder(path, &error),
        };
        self.is_in_denied_folder = self.workspace.rules.refusal_by_name(path, true, Access::Read).is_some();
        let mut folder = self.snapshot.listing.take(path);
        let result = self.scan_entries(&handle, &mut folder, &names, is_whole);
        self.snapshot.listing.put_back(folder);
        result
    }

    /// Opens a folder, and returns the names to look at, in order.
    fn open_folder(&mut self, path: &Path, scope: Scope) -> io::Result<(Folder, Vec<OsString>)> {
        let handle = Folder::open(path)?;
        if let Scope::Names(names) = scope {
            return Ok((handle, names.into_iter().collect()));
        }
        // The watch comes first, so that a change is either in the list or is reported.
        self.snapshot.watches.watch(&handle, path, self.snapshot.listing.entry_count);
        let names = handle.list()?.into_iter().map(|(name, _)| name).collect();
        Ok((handle, names))
    }

    /// Deals with a folder that cannot be read. It is no longer watched, so the next scan tries again.
    fn skip_folder(&mut self, path: &Path, error: &io::Error) -> io::Result<()> {
        self.snapshot.watches.unwatch(path);
        if fs::is_missing(error) || fs::is_symlink_error(error) {
            self.forget_within(path, true)?;
            self.snapshot.listing.add_folder(path);
        }
        Ok(())
    }

    fn scan_entries(
        &mut self,
        handle: &Folder,
        folder: &mut OpenFolder,
        names: &[OsString],
        is_whole: bool,
    ) -> io::Result<()> {
        if is_whole {
            self.snapshot.partly_listed.remove(&folder.path);
            // Only the list can say that a name is gone, since some volumes also find a file by another spelling.
            let is_gone = |name: &&OsStr| names.binary_search_by(|listed| listed.as_os_str().cmp(name)).is_err();
            let gone: Vec<OsString> = folder.names().filter(is_gone).map(Into::into).collect();
            for name in gone.iter().rev() {
                self.update(folder, name, None)?;
            }
        }
        for name in names {
            let path = folder.path.join(name);
            let old = folder.get(name);
            if self.is_left_out(&path, name) {
                if !handle.metadata(name).is_err_and(|error| fs::is_missing(&error)) {
                    self.snapshot.partly_listed.insert(folder.path.clone());
                }
                self.leave_out(folder, name, old)?;
                continue;
            }
            let new = self.inspect(handle, &path, old, is_whole)?;
            self.update(folder, name, new)?;
        }
        Ok(())
    }

    /// Whether `path` is Toolhaft's own, or is a root. A writable root is scanned by itself.
    fn is_left_out(&self, path: &Path, name: &OsStr) -> bool {
        let rules = &self.workspace.rules;
        let mut special = rules.roots.iter().map(|root| &root.path).chain(rules.private.iter());
        is_temporary(name) || special.any(|other| other.as_os_str() == path.as_os_str())
    }

    /// Forgets an entry, and reports nothing. The toolkit that last had the snapshot may have had other private paths.
    fn leave_out(&mut self, folder: &mut OpenFolder, name: &OsStr, old: Option<Node>) -> io::Result<()> {
        let Some(old) = old else { return Ok(()) };
        self.count_out(old);
        folder.set(name, None);
        self.forget_within(&folder.path.join(name), false)
    }

    /// Lists what has been found under a name, and reports how it differs from what was listed.
    fn update(&mut self, folder: &mut OpenFolder, name: &OsStr, new: Option<Node>) -> io::Result<()> {
        let old = folder.get(name);
        if old == new {
            return Ok(());
        }
        let path = folder.path.join(name);
        self.report(&path, old, new)?;
        let [old_item, new_item] = [old, new].map(|node| node.map(|node| node.item));
        let is_covered_folder = |item| item == Some(Item::Folder);
        if is_covered_folder(old_item) && !is_covered_folder(new_item) {
            self.forget_within(&path, !new.is_some_and(|new| new.is_uncovered_folder()))?;
        } else if is_covered_folder(new_item) && !is_covered_folder(old_item) {
            self.cover(&path, !old.is_some_and(|old| old.is_uncovered_folder()));
        } else if is_covered_folder(new_item) && old.map(|old| old.inode) != new.map(|new| new.inode) {
            self.queue.insert(path, Scope::Whole);
        }

        if let Some(old) = old {
            self.count_out(old);
        }
        if let Some(hash) = new_item.and_then(Item::content) {
            self.snapshot.listing.content_bytes += self.snapshot.contents.size_of(hash);
        }
        folder.set(name, new);
        Ok(())
    }

    fn count_out(&mut self, node: Node) {
        if let Some(hash) = node.item.content() {
            self.snapshot.listing.content_bytes -= self.snapshot.contents.size_of(hash);
        }
    }

    /// Forgets all that is below the folder `top`, and reports it as deleted if it `is_gone`.
    fn forget_within(&mut self, top: &Path, is_gone: bool) -> io::Result<()> {
        let mut folders = vec![top.to_path_buf()];
        while let Some(folder) = folders.pop() {
            self.snapshot.watches.unwatch(&folder);
            for entry in self.snapshot.listing.remove_folder(&folder) {
                let path = folder.join(&*entry.name);
                self.count_out(entry.node);
                if is_gone {
                    self.report(&path, Some(entry.node), None)?;
                }
                if entry.node.item == Item::Folder {
                    folders.push(path);
                }
            }
            self.snapshot.changed_folders.remove(&folder);
            self.snapshot.partly_listed.remove(&folder);
        }
        Ok(())
    }
}
