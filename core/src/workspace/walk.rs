//! Lists a tree in path order, through folder handles, and never through a symlink.
//!
//! The `ignore` crate's walker cannot do this job: it opens folders and ignore files by path, so a folder that is
//! swapped for a symlink leads it out of the roots, it hides ignored files that git tracks, and it does not count what
//! it skips.
//!
//! In a tracked tree, a folder that has not changed is listed from memory, and is opened only if one of its files is.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::ignores::Ignores;
use super::tracking::KeptListing;
use super::{ResolvedPath, Workspace, failure};
use crate::os::fs::{Folder, Kind};
use crate::os::is_shortage;
use crate::outcome::{Result, error};
use crate::policy::FolderRules;

/// The smallest block that a disk has.
const BLOCK_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Filter {
    /// Leaves out `.git`, denied paths and what git ignores.
    Unignored,
    /// Leaves out `.git` and denied paths.
    Allowed,
    /// Leaves out only denied paths.
    AllowedWithGit,
    Everything,
}

impl Filter {
    fn leaves_out_git(self) -> bool {
        matches!(self, Self::Unignored | Self::Allowed)
    }
}

/// A folder of a walk, which is opened when it is first needed.
struct LazyFolder {
    path: PathBuf,
    handle: OnceLock<Folder>,
    /// Whether it is known to lie on a local disk, as every folder of the kept listing does.
    is_local: bool,
}

impl LazyFolder {
    fn handle(&self) -> io::Result<&Folder> {
        if let Some(handle) = self.handle.get() {
            return Ok(handle);
        }
        let handle = Folder::open(&self.path)?;
        Ok(self.handle.get_or_init(|| handle))
    }
}

/// One entry of a walk. It keeps its folder open, so it is opened there and not by its path.
pub(crate) struct Entry {
    folder: Arc<LazyFolder>,
    pub(crate) path: PathBuf,
    pub(crate) kind: Kind,
    /// The entries of the folder that the walk starts at have depth 1.
    pub(crate) depth: usize,
}

impl Entry {
    pub(crate) fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    /// Opens the file for reading. This never waits, even if a FIFO has taken the file's place.
    pub(crate) fn open(&self) -> io::Result<impl Read> {
        let file = self.folder.handle()?.open_file(self.name())?;
        Ok(EntryReader { file, is_local: self.folder.is_local, offset: 0, has_ended: false })
    }

    pub(crate) fn size(&self) -> Option<u64> {
        Some(self.folder.handle().ok()?.metadata(self.name()).ok()?.size)
    }
}

/// Reads a file, and spares a local one the last read, which only says that nothing is left.
struct EntryReader {
    file: File,
    is_local: bool,
    offset: usize,
    has_ended: bool,
}

impl Read for EntryReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let count = self.file.read(buffer)?;
        self.offset += count;
        // A local disk also stops short before a block that it cannot read, but never inside one.
        self.has_ended = self.is_local && count < buffer.len() && !self.offset.is_multiple_of(BLOCK_BYTES);
        Ok(count)
    }
}

/// An iterator over a tree, which counts what it leaves out. Call [`Self::finish`] at its end.
pub(crate) struct Walk<'a> {
    workspace: &'a Workspace,
    /// The folder that the walk starts at, as results show it.
    shown_start: String,
    filter: Filter,
    max_depth: usize,
    /// The folders that are being listed, from the start inwards.
    stack: Vec<Level<'a>>,
    ignores: Ignores,
    kept: Option<KeptListing<'a>>,
    /// The path of the entry that is being judged. It is copied only for an entry that is returned.
    path: PathBuf,
    /// How many entries the ignore rules have hidden so far.
    pub(crate) ignored: usize,
    /// How many folders could not be listed.
    pub(crate) unreadable: usize,
    /// How many entries the path rules have hidden.
    pub(crate) denied: usize,
    /// Whether a `.git` was left out.
    pub(crate) skipped_git: bool,
    /// The shortage of descriptors that ended the walk early.
    shortage: Option<io::Error>,
}

/// A folder that is being listed.
struct Level<'a> {
    folder: Arc<LazyFolder>,
    rules: FolderRules<'a>,
    remaining: std::vec::IntoIter<(Arc<OsStr>, Kind)>,
}

impl Workspace {
    /// Walks everything below the folder `start`. Each folder comes before its entries.
    pub(crate) fn walk(&self, start: &ResolvedPath, filter: Filter, max_depth: usize) -> Result<Walk<'_>> {
        if start.kind != Some(Kind::Dir) {
            return Err(error!(InvalidArguments, "{} is not a folder. `read` shows a file.", start.shown));
        }
        let failed = |error| failure(&error, &start.shown);
        let mut ignores = Ignores::default();
        let roots = self.rules.roots.iter().map(|root| &root.path);
        if filter == Filter::Unignored
            && let Some(outermost_root) = roots.filter(|root| start.path.starts_with(root)).min()
        {
            ignores = Ignores::above(self, &start.path, outermost_root).map_err(failed)?;
        }
        let mut walk = Walk {
            workspace: self,
            shown_start: start.shown.clone(),
            filter,
            max_depth,
            stack: Vec::new(),
            ignores,
            // The kept listing does not say whether a `.git` is a file or a folder.
            kept: if filter.leaves_out_git() { KeptListing::of(self) } else { None },
            path: PathBuf::new(),
            ignored: 0,
            unreadable: 0,
            denied: 0,
            skipped_git: false,
            shortage: None,
        };
        walk.enter(&start.path, || Folder::open(&start.path)).map_err(failed)?;
        Ok(walk)
    }

    /// Whether `folder` holds nothing at all, not even entries that the rules hide.
    pub(crate) fn is_empty_folder(&self, folder: &ResolvedPath) -> Result<bool> {
        Ok(self.walk(folder, Filter::Everything, 1)?.next().is_none())
    }
}

impl Walk<'_> {
    /// Fails if the walk was cut short, so that a part of a tree is not taken for all of it.
    pub(crate) fn finish(&self) -> Result<()> {
        match &self.shortage {
            Some(error) => Err(failure(error, &self.shown_start)),
            None => Ok(()),
        }
    }

    /// Ends the walk. [`Self::finish`] then reports `shortage`.
    pub(crate) fn abort(&mut self, shortage: io::Error) {
        self.shortage.get_or_insert(shortage);
        self.stack.clear();
    }

    /// Lists the folder `path`, so that its entries come next. It calls `open` if it has to read the disk for that.
    fn enter(&mut self, path: &Path, open: impl FnOnce() -> io::Result<Folder>) -> io::Result<()> {
        let kept = self.kept.as_ref().and_then(|kept| kept.entries(path));
        let is_local = kept.is_some();
        let (entries, handle) = match kept {
            Some(entries) => (entries, OnceLock::new()),
            None => {
                let folder = open()?;
                let entries = folder.list()?.into_iter().map(|(name, kind)| (name.into(), kind));
                (entries.collect(), OnceLock::from(folder))
            }
        };
        if self.filter == Filter::Unignored {
            let has = |name: &str| entries.binary_search_by(|entry| (*entry.0).cmp(name.as_ref())).is_ok();
            self.ignores.enter(self.workspace, path, has(".gitignore"), has(".git"))?;
        }
        let folder = Arc::new(LazyFolder { path: path.into(), handle, is_local });
        self.stack.push(Level { folder, rules: self.workspace.rules.in_folder(path), remaining: entries.into_iter() });
        Ok(())
    }

    /// Enters the folder `entry`, or counts it as unreadable.
    fn descend(&mut self, entry: &Entry) {
        if let Err(error) = self.enter(&entry.path, || entry.folder.handle()?.open_folder(entry.name())) {
            self.unreadable += 1;
            if is_shortage(&error) {
                self.abort(error);
            }
        }
    }

    /// Like `next`, but passes over the regular files for which `is_wanted` is false.
    ///
    /// That spares them the ignore rules, which are slow, so they are not counted as ignored. They do count as denied,
    /// or else the count would tell whether a denied name is a wanted one.
    pub(crate) fn next_wanted(&mut self, is_wanted: impl Fn(&Path) -> bool) -> Option<Entry> {
        loop {
            let depth = self.stack.len();
            let level = self.stack.last_mut()?;
            let Some((name, kind)) = level.remaining.next() else {
                self.stack.pop();
                self.ignores.leave();
                continue;
            };
            let path = &mut self.path;
            level.folder.path.clone_into(path);
            path.push(&*name);
            let is_dir = kind == Kind::Dir;

            if self.filter.leaves_out_git() && &*name == ".git" {
                self.skipped_git = true;
                continue;
            }
            if self.filter != Filter::Everything && level.rules.denies(path, &name, is_dir) {
                self.denied += 1;
                continue;
            }
            if kind == Kind::File && !is_wanted(path) {
                continue;
            }
            match self.ignores.hides(path, is_dir) {
                Ok(false) => {}
                Ok(true) => {
                    self.ignored += 1;
                    continue;
                }
                Err(shortage) => {
                    self.abort(shortage);
                    return None;
                }
            }

            let entry = Entry { folder: level.folder.clone(), path: path.clone(), kind, depth };
            if is_dir && depth < self.max_depth {
                self.descend(&entry);
            }
            return Some(entry);
        }
    }
}

impl Iterator for Walk<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        self.next_wanted(|_| true)
    }
}
