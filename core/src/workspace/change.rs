//! Plans a change to files, under the workspace's locks.
//!
//! Planning writes nothing, so a dry run is a plan that is never committed. Each operation is planned against the
//! files as the operations before it will leave them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lock::Locks;
use super::staging::fixed_temporary_sibling;
use super::{Filter, LoadedFile, ResolvedPath, Workspace, failure, hash};
use crate::os::fs::{self, Kind, Metadata};
use crate::os::path::Folded;
use crate::outcome::{Result, error};
use crate::policy::Access;
use crate::tool::ToolContext;

/// A list of operations that are applied all together or not at all.
pub(crate) struct Change<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) context: &'a ToolContext,
    pub(super) operations: Vec<Operation>,
    /// How paths will be once the operations so far have run, where that differs from the disk.
    planned: HashMap<PathBuf, PlannedEntry>,
    locks: Locks,
    /// The hard-linked files that have a lock of their own.
    locked_inodes: HashSet<u64>,
}

pub(super) enum Operation {
    MakeDir {
        path: PathBuf,
        /// Whether the folder is made only to hold something else.
        implied: bool,
    },
    Create {
        path: PathBuf,
        new: LoadedFile,
    },
    Replace {
        path: PathBuf,
        old: LoadedFile,
        new: LoadedFile,
    },
    Move {
        from: PathBuf,
        to: PathBuf,
        /// The hash of the content, for a file that could be read.
        hash: Option<String>,
    },
    /// Removes what is on disk. `entries` lists the path and all below it, each folder before its entries.
    Remove {
        path: PathBuf,
        entries: Vec<(PathBuf, Metadata)>,
    },
    /// Removes a file that an earlier operation of this change writes or moves.
    RemovePlanned {
        path: PathBuf,
        old: LoadedFile,
    },
}

impl Operation {
    /// Returns the path that the operation acts on. For a move, that is the source.
    pub(super) fn path(&self) -> &Path {
        match self {
            Self::MakeDir { path, .. }
            | Self::Create { path, .. }
            | Self::Replace { path, .. }
            | Self::Move { from: path, .. }
            | Self::Remove { path, .. }
            | Self::RemovePlanned { path, .. } => path,
        }
    }

    /// Returns [`Self::path`] and, for a move, the destination.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        let destination = match self {
            Self::Move { to, .. } => Some(to.as_path()),
            _ => None,
        };
        std::iter::once(self.path()).chain(destination)
    }
}

/// What the plan so far leaves at a path.
enum PlannedEntry {
    Absent,
    Dir,
    File(LoadedFile),
    /// What is on disk at that other path.
    MovedFrom(ResolvedPath),
}

impl PlannedEntry {
    fn kind(&self) -> Option<Kind> {
        match self {
            Self::Absent => None,
            Self::Dir => Some(Kind::Dir),
            Self::File(_) => Some(Kind::File),
            Self::MovedFrom(source) => source.kind,
        }
    }
}

impl<'a> Change<'a> {
    /// Waits for the workspace's locks, and starts an empty plan.
    pub(crate) fn begin(workspace: &'a Workspace, context: &'a ToolContext) -> Result<Self> {
        Ok(Self {
            workspace,
            context,
            operations: Vec::new(),
            planned: HashMap::new(),
            locks: Locks::on_roots(workspace, context)?,
            locked_inodes: HashSet::new(),
        })
    }

    /// Returns what the plan so far leaves at `target`.
    pub(crate) fn kind(&self, target: &ResolvedPath) -> Option<Kind> {
        match self.planned.get(&target.path) {
            Some(planned) => planned.kind(),
            None => target.kind,
        }
    }

    /// Returns the file that the plan so far leaves at `target`.
    pub(crate) fn load(&mut self, target: &ResolvedPath) -> Result<LoadedFile> {
        self.context.check()?;
        let source = match self.planned.get(&target.path) {
            Some(PlannedEntry::File(file)) => return Ok(file.clone()),
            Some(PlannedEntry::MovedFrom(source)) => source.clone(),
            _ => ResolvedPath { kind: self.kind(target), ..target.clone() },
        };
        // A hard-linked file may have other names under roots whose locks we do not hold, so it gets its own lock.
        if let Some(metadata) = self.metadata(&source.path)?
            && metadata.kind == Kind::File
            && metadata.links > 1
            && self.locked_inodes.insert(metadata.inode)
        {
            self.locks.acquire(&source.path, true, &|| self.context.check())?;
        }
        self.workspace.load(&source)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    /// Plans a new file, and the folders that it needs.
    pub(crate) fn create(&mut self, target: &ResolvedPath, bytes: Vec<u8>, executable: bool) -> Result<()> {
        self.push_create(target, self.new_content(target, bytes, executable)?)
    }

    fn push_create(&mut self, target: &ResolvedPath, new: LoadedFile) -> Result<()> {
        self.make_parents(target)?;
        self.operations.push(Operation::Create { path: target.path.clone(), new: new.clone() });
        self.planned.insert(target.path.clone(), PlannedEntry::File(new));
        Ok(())
    }

    /// Plans a copy of a file or a whole folder at an unused name, with the files' permissions.
    pub(crate) fn copy(&mut self, from: &ResolvedPath, to: &ResolvedPath) -> Result<()> {
        let workspace = self.workspace;
        if to.path.starts_with(&from.path) {
            return Err(error!(InvalidArguments, "{} cannot be copied into itself.", from.shown));
        }
        let mut sources = vec![from.clone()];
        if from.kind == Some(Kind::Dir) {
            let mut walk = workspace.walk(from, Filter::AllowedWithGit, usize::MAX)?;
            sources.extend((&mut walk).map(|entry| ResolvedPath {
                shown: workspace.show(&entry.path),
                kind: Some(entry.kind),
                path: entry.path,
            }));
            walk.finish()?;
            if walk.denied + walk.unreadable > 0 {
                return Err(error!(
                    Denied,
                    "{} holds a path that may not be read, so no copy would be whole.", from.shown
                ));
            }
        }
        let mut total_bytes = 0;
        for source in sources {
            self.context.check()?;
            let inside = source.path.strip_prefix(&from.path).unwrap_or(Path::new(""));
            let path: PathBuf = to.path.components().chain(inside.components()).collect();
            let target = ResolvedPath { shown: workspace.show(&path), path, kind: None };
            if source.kind == Some(Kind::Dir) {
                self.make_dir(&target)?;
                continue;
            }
            // This refuses a symlink, which a change has no way to make.
            let new = workspace.load(&source)?;
            total_bytes += new.bytes.len() as u64;
            workspace.check_size(total_bytes, &from.shown)?;
            self.check_allowed(&target.path, false)?;
            self.push_create(&target, new)?;
        }
        Ok(())
    }

    /// Plans new content for a file, unless it has that already. `old` is what [`Self::load`] returned.
    pub(crate) fn replace(
        &mut self,
        target: &ResolvedPath,
        old: &LoadedFile,
        bytes: Vec<u8>,
        executable: bool,
    ) -> Result<()> {
        let new = self.new_content(target, bytes, executable)?;
        if new.bytes == old.bytes && new.executable == old.executable {
            return Ok(());
        }
        if let Some(metadata) = old.metadata {
            check_not_read_only(metadata, &target.shown)?;
        }
        self.operations.push(Operation::Replace { path: target.path.clone(), old: old.clone(), new: new.clone() });
        self.planned.insert(target.path.clone(), PlannedEntry::File(new));
        Ok(())
    }

    /// Plans a new folder, and the folders that it needs.
    pub(crate) fn make_dir(&mut self, target: &ResolvedPath) -> Result<()> {
        self.check_allowed(&target.path, true)?;
        self.make_parents(target)?;
        self.push_make_dir(&target.path, false);
        Ok(())
    }

    /// Plans a move to an unused name, and the folders that it needs.
    pub(crate) fn rename(&mut self, from: &ResolvedPath, to: &ResolvedPath) -> Result<()> {
        if to.path.starts_with(&from.path) {
            return Err(error!(
                InvalidArguments,
                "{} cannot be moved onto or into itself. Give a destination outside it.", from.shown
            ));
        }
        let mut content_hash = None;
        if self.kind(from) == Some(Kind::Dir) {
            // What a folder holds must be allowed under its new names as well as its old ones.
            for (path, metadata) in self.changeable_entries(from)? {
                let rest = path.strip_prefix(&from.path).unwrap_or(&path);
                let new_path: PathBuf = to.path.components().chain(rest.components()).collect();
                self.check_allowed(&new_path, metadata.kind == Kind::Dir)?;
            }
        } else if self.kind(from) == Some(Kind::File) {
            // A file that is too large or too private to read can still be moved. Undo then moves it back unchecked.
            content_hash = self.load(from).ok().map(|file| hash(&file.bytes));
        }
        self.make_parents(to)?;
        let mut source = from.path.clone();
        // Where both spellings name the one file, the new name is free only once the file has left.
        if Folded::new(&from.path).is(&to.path) && fs::ignores_spelling(&from.path) {
            source = fixed_temporary_sibling(&from.path);
            let hash = content_hash.clone();
            self.operations.push(Operation::Move { from: from.path.clone(), to: source.clone(), hash });
        }
        self.operations.push(Operation::Move { from: source, to: to.path.clone(), hash: content_hash });
        let at_source = self.planned.insert(from.path.clone(), PlannedEntry::Absent);
        self.planned.insert(to.path.clone(), at_source.unwrap_or_else(|| PlannedEntry::MovedFrom(from.clone())));
        Ok(())
    }

    /// Plans to remove a file, a symlink, or a folder with all that it holds. Returns how many entries that is.
    pub(crate) fn remove(&mut self, target: &ResolvedPath) -> Result<usize> {
        let path = target.path.clone();
        let mut count = 1;
        if self.planned.contains_key(&path) {
            let old = self.load(target)?;
            self.operations.push(Operation::RemovePlanned { path, old });
        } else {
            let entries = self.changeable_entries(target)?;
            let (_, own_metadata) = entries[0];
            check_not_read_only(own_metadata, &target.shown)?;
            // A back end must remove whatever a file system would. Such an entry has no content to lose.
            if !self.context.serves_backend()
                && let Some((special, _)) = entries.iter().find(|(_, metadata)| metadata.kind == Kind::Special)
            {
                let special = self.workspace.show(special);
                return Err(error!(
                    Unsupported,
                    "{special} is a FIFO, socket or device, which `undo` could not bring back. \
                     Delete the other paths one by one, or ask the user."
                ));
            }
            count = entries.len();
            self.operations.push(Operation::Remove { path, entries });
        }
        self.planned.insert(target.path.clone(), PlannedEntry::Absent);
        Ok(count)
    }

    /// Whether `target` is a folder from which the plan removes the last file.
    pub(crate) fn is_emptied(&self, target: &ResolvedPath) -> bool {
        if self.kind(target) != Some(Kind::Dir) {
            return false;
        }
        let planned_inside: Vec<_> = self.planned.iter().filter(|(path, _)| path.starts_with(&target.path)).collect();
        if planned_inside.is_empty() || planned_inside.iter().any(|(_, planned)| planned.kind().is_some()) {
            return false;
        }
        let Ok(entries) = self.changeable_entries(target) else { return false };
        entries.iter().all(|(_, metadata)| metadata.kind == Kind::Dir)
    }

    /// Returns the folders to make before something can be put at `target`, outermost first. It fails with a conflict
    /// if nothing can be put there.
    pub(crate) fn missing_folders<'p>(&self, target: &'p ResolvedPath) -> Result<Vec<&'p Path>> {
        if self.kind(target).is_some() {
            return Err(error!(
                Conflict,
                "{} already exists. Choose another name, or change what is there.", target.shown
            ));
        }
        let mut missing = Vec::new();
        for folder in target.path.ancestors().skip(1) {
            let kind = match self.planned.get(folder) {
                Some(planned) => planned.kind(),
                None => self.metadata(folder)?.map(|metadata| metadata.kind),
            };
            match kind {
                None => missing.insert(0, folder),
                Some(Kind::Dir) => break,
                Some(_) => {
                    let shown = self.workspace.show(folder);
                    return Err(error!(
                        Conflict,
                        "{shown} is not a folder, so it cannot hold {}. Choose another path, or move that file away.",
                        target.shown
                    ));
                }
            }
        }
        Ok(missing)
    }

    /// Lists `target` and then all below it that the plan has not removed. It fails unless all of it may be changed.
    fn changeable_entries(&self, target: &ResolvedPath) -> Result<Vec<(PathBuf, Metadata)>> {
        let workspace = self.workspace;
        if let Some(root) = workspace.rules.allowed_folders().find(|root| root.path.starts_with(&target.path)) {
            return Err(error!(
                Denied,
                "{} is one of the allowed folders, and must stay where it is. Move or delete what it holds instead.",
                root.path.display()
            ));
        }
        let metadata_of = |path: &Path| self.metadata(path)?.ok_or_else(|| workspace.missing(target));
        let mut entries = vec![(target.path.clone(), metadata_of(&target.path)?)];
        if target.kind != Some(Kind::Dir) {
            return Ok(entries);
        }
        let mut walk = workspace.walk(target, Filter::Everything, usize::MAX)?;
        for entry in &mut walk {
            if matches!(self.planned.get(&entry.path), Some(PlannedEntry::Absent)) {
                continue;
            }
            self.context.check()?;
            // The message names only the folder, so that it does not give a denied name away.
            if let Some(reason) = workspace.rules.refusal(&entry.path, entry.kind == Kind::Dir, Access::Write) {
                return Err(error!(
                    Denied,
                    "{} holds a path that {reason}. Move or delete its other entries one by one.", target.shown
                ));
            }
            let metadata = metadata_of(&entry.path)?;
            entries.push((entry.path, metadata));
        }
        walk.finish()?;
        if walk.unreadable > 0 {
            return Err(error!(
                Denied,
                "{} holds a folder that cannot be listed. Ask the user to correct its permissions.", target.shown
            ));
        }
        Ok(entries)
    }

    fn check_allowed(&self, path: &Path, is_dir: bool) -> Result<()> {
        match self.workspace.rules.refusal(path, is_dir, Access::Write) {
            Some(reason) => Err(error!(Denied, "{} {reason}. Choose another path.", self.workspace.show(path))),
            None => Ok(()),
        }
    }

    fn make_parents(&mut self, target: &ResolvedPath) -> Result<()> {
        for folder in self.missing_folders(target)? {
            self.check_allowed(folder, true)?;
            self.push_make_dir(folder, true);
        }
        Ok(())
    }

    fn push_make_dir(&mut self, path: &Path, implied: bool) {
        self.operations.push(Operation::MakeDir { path: path.into(), implied });
        self.planned.insert(path.into(), PlannedEntry::Dir);
    }

    fn new_content(&self, target: &ResolvedPath, bytes: Vec<u8>, executable: bool) -> Result<LoadedFile> {
        self.workspace.check_size(bytes.len() as u64, &target.shown)?;
        Ok(LoadedFile { bytes: Arc::new(bytes), executable, metadata: None })
    }

    fn metadata(&self, path: &Path) -> Result<Option<Metadata>> {
        fs::metadata(path).map_err(|error| failure(&error, &self.workspace.show(path)))
    }
}

/// Fails for a file that has no write permission. The system would not stop us, since a rename replaces a read-only
/// file and root may write to any.
pub(super) fn check_not_read_only(metadata: Metadata, shown: &str) -> Result<()> {
    if metadata.kind == Kind::File && metadata.mode & 0o222 == 0 {
        return Err(error!(
            Denied,
            "{shown} is read-only (mode {:o}). Someone must give it write permission first.",
            metadata.mode & 0o7777
        ));
    }
    Ok(())
}
