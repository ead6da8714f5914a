//! Plans a change under the workspace's lock. Planning touches nothing, so a dry run is a plan that
//! is never committed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lock::Lock;
use super::sys::{self, Kind, Metadata, failure};
use super::{Filter, Loaded, Place, Workspace};
use crate::outcome::{Result, error};
use crate::policy::Access;
use crate::tool::ToolContext;

pub(crate) struct Change<'a> {
    pub(crate) workspace: &'a Workspace,
    pub(crate) context: &'a ToolContext,
    pub(super) operations: Vec<Operation>,
    /// How paths will be once the operations so far have run, where that differs from the disk.
    planned: HashMap<PathBuf, Planned>,
    lock: Lock,
    locked_files: HashSet<u64>,
}

pub(super) enum Operation {
    MakeDir {
        path: PathBuf,
        implied: bool,
    },
    Create {
        path: PathBuf,
        new: Loaded,
    },
    Replace {
        path: PathBuf,
        old: Loaded,
        new: Loaded,
    },
    Move {
        from: PathBuf,
        to: PathBuf,
        hash: Option<String>,
    },
    /// `entries` lists the path and all below it, each folder before its entries.
    Remove {
        path: PathBuf,
        entries: Vec<(PathBuf, Metadata)>,
    },
    RemovePlanned {
        path: PathBuf,
        old: Loaded,
    },
}

enum Planned {
    Absent,
    Dir,
    File(Loaded),
    /// Moved here from that path, with its content as it is on disk.
    Moved(Place),
}

impl<'a> Change<'a> {
    pub(crate) fn begin(workspace: &'a Workspace, context: &'a ToolContext) -> Result<Self> {
        let lock = Lock::roots(workspace, context)?;
        Ok(Self {
            workspace,
            context,
            operations: Vec::new(),
            planned: HashMap::new(),
            lock,
            locked_files: HashSet::new(),
        })
    }

    /// What will be at `place`.
    pub(crate) fn kind(&self, place: &Place) -> Option<Kind> {
        self.planned.get(&place.path).map_or(place.kind, Planned::kind)
    }

    /// The file that will be at `place`.
    pub(crate) fn load(&mut self, place: &Place) -> Result<Loaded> {
        self.context.check()?;
        let source = match self.planned.get(&place.path) {
            Some(Planned::File(file)) => return Ok(file.clone()),
            Some(Planned::Moved(source)) => source.clone(),
            _ => Place { kind: self.kind(place), ..place.clone() },
        };
        // Its other names may lie under roots whose locks we do not hold.
        let linked = self.metadata(&source.path)?.filter(|metadata| metadata.kind == Kind::File && metadata.links > 1);
        if linked.is_some_and(|metadata| self.locked_files.insert(metadata.version.0)) {
            self.lock.add(&source.path, true, self.context)?;
        }
        self.workspace.load(&source)
    }

    pub(crate) fn create(&mut self, place: &Place, bytes: Vec<u8>, executable: bool) -> Result<()> {
        let new = self.planned_file(place, bytes, executable)?;
        self.make_room(place)?;
        self.operations.push(Operation::Create { path: place.path.clone(), new: new.clone() });
        self.planned.insert(place.path.clone(), Planned::File(new));
        Ok(())
    }

    /// `old` is what [`Self::load`] gave. Equal content is not written again.
    pub(crate) fn replace(&mut self, place: &Place, old: &Loaded, bytes: Vec<u8>, executable: bool) -> Result<()> {
        let new = self.planned_file(place, bytes, executable)?;
        if (&new.bytes, new.executable) != (&old.bytes, old.executable) {
            old.metadata.map_or(Ok(()), |metadata| writable(metadata, &place.shown))?;
            self.operations.push(Operation::Replace { path: place.path.clone(), old: old.clone(), new: new.clone() });
            self.planned.insert(place.path.clone(), Planned::File(new));
        }
        Ok(())
    }

    pub(crate) fn make_dir(&mut self, place: &Place) -> Result<()> {
        self.permit(&place.path, true, None)?;
        self.make_room(place)?;
        self.plan_dir(&place.path, false);
        Ok(())
    }

    pub(crate) fn rename(&mut self, from: &Place, to: &Place) -> Result<()> {
        if to.path.starts_with(&from.path) {
            return Err(error!(InvalidArguments, "{} cannot be moved onto or into itself.", from.shown));
        }
        let mut hash = None;
        if self.kind(from) == Some(Kind::Dir) {
            // What a folder holds must be allowed under its new names as well as its old ones.
            for (path, metadata) in self.entries(from)? {
                let rest = path.strip_prefix(&from.path).unwrap_or(&path);
                self.permit(
                    &to.path.components().chain(rest.components()).collect::<PathBuf>(),
                    metadata.kind == Kind::Dir,
                    None,
                )?;
            }
        } else if self.kind(from) == Some(Kind::File) {
            // A file too large or too private to read can still be moved. Undo then takes it as it finds it.
            hash = self.load(from).ok().map(|file| super::hash(&file.bytes));
        }
        self.make_room(to)?;
        self.operations.push(Operation::Move { from: from.path.clone(), to: to.path.clone(), hash });
        let moved = self.planned.insert(from.path.clone(), Planned::Absent);
        self.planned.insert(to.path.clone(), moved.unwrap_or_else(|| Planned::Moved(from.clone())));
        Ok(())
    }

    /// Removes a file, a symlink, or a folder with all that it holds. Returns how many entries that is.
    pub(crate) fn remove(&mut self, place: &Place) -> Result<usize> {
        let path = place.path.clone();
        let (operation, count) = if self.planned.contains_key(&path) {
            (Operation::RemovePlanned { old: self.load(place)?, path }, 1)
        } else {
            let entries = self.entries(place)?;
            entries.iter().take(1).try_for_each(|(_, metadata)| writable(*metadata, &place.shown))?;
            if let Some((special, _)) = entries.iter().find(|(_, metadata)| metadata.kind == Kind::Special) {
                let special = self.workspace.show(special);
                return Err(error!(
                    Unsupported,
                    "{special} is a FIFO, socket or device, which `undo` could not bring back."
                ));
            }
            let count = entries.len();
            (Operation::Remove { path, entries }, count)
        };
        self.operations.push(operation);
        self.planned.insert(place.path.clone(), Planned::Absent);
        Ok(count)
    }

    /// Whether `place` is a folder that the plan leaves with no file in it.
    pub(crate) fn is_emptied(&self, place: &Place) -> bool {
        let was_touched = || self.planned.keys().any(|path| path.starts_with(&place.path));
        let gains =
            || self.planned.iter().any(|(path, planned)| path.starts_with(&place.path) && planned.kind().is_some());
        let only_folders =
            || self.entries(place).is_ok_and(|entries| entries.iter().all(|(_, metadata)| metadata.kind == Kind::Dir));
        self.kind(place) == Some(Kind::Dir) && was_touched() && !gains() && only_folders()
    }

    /// `place` and all below it that the plan has not removed, provided that all of it may be changed.
    fn entries(&self, place: &Place) -> Result<Vec<(PathBuf, Metadata)>> {
        let workspace = self.workspace;
        if let Some(root) = workspace.rules.roots.iter().find(|root| root.path.starts_with(&place.path)) {
            return Err(error!(
                Denied,
                "{} is one of the allowed folders, and must stay where it is.",
                root.path.display()
            ));
        }
        let metadata = |path: &Path| self.metadata(path)?.ok_or_else(|| workspace.missing(place));
        let mut entries = vec![(place.path.clone(), metadata(&place.path)?)];
        if place.kind == Some(Kind::Dir) {
            let mut walk = workspace.walk(place, Filter::Everything, usize::MAX)?;
            for entry in walk.by_ref().filter(|entry| !matches!(self.planned.get(&entry.path), Some(Planned::Absent))) {
                self.context.check()?;
                self.permit(&entry.path, entry.kind == Kind::Dir, Some(place))?;
                entries.push((entry.path.clone(), metadata(&entry.path)?));
            }
            walk.finish()?;
            if walk.unreadable > 0 {
                return Err(error!(Denied, "{} holds a folder that cannot be listed.", place.shown));
            }
        }
        Ok(entries)
    }

    /// A denied name inside a `holder` is not given away.
    fn permit(&self, path: &Path, is_dir: bool, holder: Option<&Place>) -> Result<()> {
        match (self.workspace.rules.refusal(path, is_dir, Access::Write), holder) {
            (None, _) => Ok(()),
            (Some(reason), Some(holder)) => Err(error!(Denied, "{} holds a path that {reason}.", holder.shown)),
            (Some(reason), None) => Err(error!(Denied, "{} {reason}.", self.workspace.show(path))),
        }
    }

    /// The folders to make before something can be put at `place`, outermost first. A conflict if nothing can.
    pub(crate) fn missing_folders<'p>(&self, place: &'p Place) -> Result<Vec<&'p Path>> {
        if self.kind(place).is_some() {
            return Err(error!(Conflict, "{} already exists.", place.shown));
        }
        let mut missing = Vec::new();
        for folder in place.path.ancestors().skip(1) {
            let kind = match self.planned.get(folder) {
                Some(planned) => planned.kind(),
                None => self.metadata(folder)?.map(|metadata| metadata.kind),
            };
            match kind {
                Some(Kind::Dir) => break,
                Some(_) => {
                    return Err(error!(
                        Conflict,
                        "{} is not a folder, so it cannot hold {}.",
                        self.workspace.show(folder),
                        place.shown
                    ));
                }
                None => missing.insert(0, folder),
            }
        }
        Ok(missing)
    }

    fn make_room(&mut self, place: &Place) -> Result<()> {
        for folder in self.missing_folders(place)? {
            self.permit(folder, true, None)?;
            self.plan_dir(folder, true);
        }
        Ok(())
    }

    fn plan_dir(&mut self, path: &Path, implied: bool) {
        self.operations.push(Operation::MakeDir { path: path.into(), implied });
        self.planned.insert(path.into(), Planned::Dir);
    }

    fn planned_file(&self, place: &Place, bytes: Vec<u8>, executable: bool) -> Result<Loaded> {
        self.workspace.check_size(bytes.len() as u64, &place.shown)?;
        Ok(Loaded { bytes: Arc::new(bytes), executable, metadata: None })
    }

    fn metadata(&self, path: &Path) -> Result<Option<Metadata>> {
        sys::metadata(path).map_err(|error| failure(&error, &self.workspace.show(path)))
    }
}

impl Planned {
    fn kind(&self) -> Option<Kind> {
        match self {
            Self::Absent => None,
            Self::Dir => Some(Kind::Dir),
            Self::File(_) => Some(Kind::File),
            Self::Moved(source) => source.kind,
        }
    }
}

/// A rename would replace a read-only file, and root may write to any, so the bit is checked here.
pub(super) fn writable(metadata: Metadata, shown: &str) -> Result<()> {
    if metadata.kind == Kind::File && metadata.mode & 0o222 == 0 {
        return Err(error!(
            Denied,
            "{shown} is read-only (mode {:o}). Someone must give it write permission first.", metadata.mode
        ));
    }
    Ok(())
}
