//! Lists a tree in path order, through folder handles, and never through a symlink.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::OFlags;

use super::ignores::Ignores;
use super::sys::{self, Kind, failure};
use super::{Place, Workspace};
use crate::os::is_shortage;
use crate::outcome::{Result, error};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Filter {
    /// Leaves out `.git`, denied paths and what `.gitignore` names.
    Unignored,
    /// Leaves out `.git` and denied paths.
    Allowed,
    Everything,
}

pub(crate) struct Entry {
    folder: Arc<OwnedFd>,
    pub(crate) path: PathBuf,
    pub(crate) kind: Kind,
    /// 1 for the start's own entries.
    pub(crate) depth: usize,
}

impl Entry {
    fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    /// Never waits, even if a FIFO has taken the file's place.
    pub(crate) fn open(&self) -> io::Result<File> {
        sys::open_in(&*self.folder, self.name(), OFlags::RDONLY).map(File::from)
    }

    pub(crate) fn size(&self) -> Option<u64> {
        sys::facts_in(&*self.folder, self.name()).ok().map(|metadata| metadata.size)
    }
}

pub(crate) struct Walk<'a> {
    workspace: &'a Workspace,
    /// The start, as results spell it.
    shown: String,
    filter: Filter,
    max_depth: usize,
    open: Vec<Folder>,
    ignores: Ignores,
    /// How many entries ignore rules have hidden so far.
    pub(crate) ignored: usize,
    /// How many folders could not be listed.
    pub(crate) unreadable: usize,
    /// How many entries the path rules have hidden.
    pub(crate) denied: usize,
    /// Whether a `.git` was left out.
    pub(crate) passed_git: bool,
    /// The shortage of descriptors or memory that ended the walk early.
    shortage: Option<io::Error>,
}

struct Folder {
    handle: Arc<OwnedFd>,
    path: PathBuf,
    entries: std::vec::IntoIter<(OsString, Kind)>,
}

impl Workspace {
    /// Everything below the folder `start`, each folder before its entries.
    pub(crate) fn walk(&self, start: &Place, filter: Filter, max_depth: usize) -> Result<Walk<'_>> {
        if start.kind != Some(Kind::Dir) {
            return Err(error!(InvalidArguments, "{} is not a folder. `read` shows a file.", start.shown));
        }
        let outermost =
            self.rules.roots.iter().map(|root| &root.path).filter(|root| start.path.starts_with(root)).min();
        let ignores = match outermost.filter(|_| filter == Filter::Unignored) {
            Some(root) => Ignores::above(self, &start.path, root).map_err(|error| failure(&error, &start.shown))?,
            None => Ignores::default(),
        };
        let mut walk = Walk {
            workspace: self,
            shown: start.shown.clone(),
            filter,
            max_depth,
            open: Vec::new(),
            ignores,
            ignored: 0,
            unreadable: 0,
            denied: 0,
            passed_git: false,
            shortage: None,
        };
        let entered =
            sys::open(&start.path, OFlags::DIRECTORY).and_then(|handle| walk.enter(handle, start.path.clone()));
        entered.map_err(|error| failure(&error, &start.shown))?;
        Ok(walk)
    }
}

impl Walk<'_> {
    /// Fails if the walk was cut short, so that a part of a tree is not taken for all of it.
    pub(crate) fn finish(&self) -> Result<()> {
        self.shortage.as_ref().map_or(Ok(()), |error| Err(failure(error, &self.shown)))
    }

    /// Ends the walk. [`Self::finish`] then reports `shortage`.
    pub(crate) fn abort(&mut self, shortage: io::Error) {
        self.shortage.get_or_insert(shortage);
        self.open.clear();
    }

    fn enter(&mut self, handle: OwnedFd, path: PathBuf) -> io::Result<()> {
        let entries = sys::list(&handle)?;
        if self.filter == Filter::Unignored {
            let has = |name: &str| entries.binary_search_by(|entry| entry.0.as_os_str().cmp(name.as_ref())).is_ok();
            self.ignores.enter(self.workspace, &path, has(".gitignore"), has(".git"))?;
        }
        self.open.push(Folder { handle: Arc::new(handle), path, entries: entries.into_iter() });
        Ok(())
    }
}

impl Iterator for Walk<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        loop {
            let depth = self.open.len();
            let folder = self.open.last_mut()?;
            let Some((name, kind)) = folder.entries.next() else {
                self.open.pop();
                self.ignores.leave();
                continue;
            };
            let mut path = PathBuf::with_capacity(folder.path.as_os_str().len() + name.len() + 1);
            path.extend([folder.path.as_os_str(), &name]);
            let is_dir = kind == Kind::Dir;
            if self.filter != Filter::Everything && name == ".git" {
                self.passed_git = true;
                continue;
            }
            if self.filter != Filter::Everything && self.workspace.rules.denial(&path, is_dir).is_some() {
                self.denied += 1;
                continue;
            }
            match self.ignores.hides(&path, is_dir) {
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
            let entry = Entry { folder: folder.handle.clone(), path, kind, depth };
            if is_dir && depth < self.max_depth {
                let handle = sys::open_in(&*entry.folder, &name, OFlags::DIRECTORY);
                match handle.and_then(|handle| self.enter(handle, entry.path.clone())) {
                    Ok(()) => {}
                    Err(error) => {
                        self.unreadable += 1;
                        if is_shortage(&error) {
                            self.abort(error);
                        }
                    }
                }
            }
            return Some(entry);
        }
    }
}
