//! The folders that snapshots lie in: `snapshots/HASH/N`, where `HASH` stands for a set of roots.
//!
//! A toolkit locks one such slot for as long as it tracks commands, and the next toolkit takes over what it leaves. A
//! slot also has a file `ID.running` for each command that runs. If the slot is not locked, their host has died.

use std::fs::{self, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::os::fs::PathLock;
use crate::os::path::RealPath;
use crate::os::user;
use crate::workspace::journal::is_idle;
use crate::workspace::{Workspace, hash, own_entries};

const RUNNING: &str = "running";

/// The slots for one workspace's roots.
pub(in crate::workspace) struct Slots(PathBuf);

/// A slot that this process has locked.
pub(in crate::workspace) struct Slot {
    path: PathBuf,
    _lock: PathLock,
}

/// What a slot says about a running command.
pub(in crate::workspace) struct RunningNote {
    pub(in crate::workspace) id: String,
    pub(in crate::workspace) parts: Vec<String>,
    pub(in crate::workspace) alive_at: SystemTime,
}

impl Slots {
    pub(in crate::workspace) fn of(workspace: &Workspace) -> io::Result<Self> {
        let roots: Vec<_> = workspace.rules.roots.iter().map(|root| (&root.path, root.writable)).collect();
        let name = hash(format!("{roots:?}").as_bytes());
        Ok(Self(workspace.journal.sibling_folder("snapshots")?.join(name)))
    }

    /// Locks a slot in which no command was running, or makes one. Any other such slots are deleted.
    pub(in crate::workspace) fn claim(&self) -> io::Result<Slot> {
        if let Some(all) = self.0.parent() {
            remove_idle_slots(all);
        }
        let mut free = self.unlocked()?.into_iter().filter(|slot| running_in(&slot.path).is_empty());
        if let Some(slot) = free.next() {
            free.for_each(Slot::remove);
            return Ok(slot);
        }
        let path = self.0.join(format!("{:08x}", fastrand::u32(..) ^ std::process::id()));
        user::create_private_folder(&path)?;
        match Slot::lock(path)? {
            Some(slot) => Ok(slot),
            None => self.claim(),
        }
    }

    /// Locks the slots whose hosts have died while commands were running.
    pub(in crate::workspace) fn abandoned(&self) -> io::Result<Vec<Slot>> {
        let mut slots = Vec::new();
        for path in subfolders(&self.0).filter(|path| !running_in(path).is_empty()) {
            slots.extend(Slot::lock(path)?);
        }
        Ok(slots)
    }

    /// Whether any toolkit, but for the one that has the slot `own`, is running a command in these roots.
    pub(in crate::workspace) fn is_any_running(&self, own: Option<&Slot>) -> bool {
        let mut others = subfolders(&self.0).filter(|path| own.is_none_or(|own| *path != own.path));
        others.any(|path| !running_in(&path).is_empty() && matches!(Slot::lock(path), Ok(None)))
    }

    fn unlocked(&self) -> io::Result<Vec<Slot>> {
        subfolders(&self.0).filter_map(|path| Slot::lock(path).transpose()).collect()
    }
}

impl Slot {
    /// Returns `None` if someone else has the slot.
    fn lock(path: PathBuf) -> io::Result<Option<Self>> {
        let lock = PathLock::open(&path.real_path()?)?;
        match lock.try_lock(true) {
            Ok(()) => Ok(Some(Self { path, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub(in crate::workspace) fn path(&self) -> &Path {
        &self.path
    }

    fn remove(self) {
        let _ = fs::remove_dir_all(&self.path);
    }

    /// Notes that the command `id` is running. The time of the file that this returns says when that was last known.
    pub(in crate::workspace) fn add_running(&self, id: &str) -> io::Result<fs::File> {
        user::private_file_options().write(true).create_new(true).open(self.running_path(id))
    }

    /// Notes that the record `part` belongs to the running command `id`.
    pub(in crate::workspace) fn add_part(&self, id: &str, part: &str) -> io::Result<()> {
        // The line starts with its break, in case the one before it was cut short.
        fs::File::options().append(true).open(self.running_path(id))?.write_all(format!("\n{part}").as_bytes())
    }

    pub(in crate::workspace) fn remove_running(&self, id: &str) {
        let _ = fs::remove_file(self.running_path(id));
    }

    /// Returns the commands that are noted as running, in the order of their start.
    pub(in crate::workspace) fn running(&self) -> io::Result<Vec<RunningNote>> {
        let mut notes = Vec::new();
        for id in running_in(&self.path) {
            let path = self.running_path(&id);
            let parts = fs::read_to_string(&path)?.split_whitespace().map(String::from).collect();
            notes.push(RunningNote { id, parts, alive_at: path.metadata()?.modified()? });
        }
        Ok(notes)
    }

    /// Whether the launcher of the command `id` still holds its note, and so has processes left.
    pub(in crate::workspace) fn has_processes(&self, id: &str) -> bool {
        let note = fs::File::open(self.running_path(id));
        note.is_ok_and(|note| matches!(note.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn running_path(&self, id: &str) -> PathBuf {
        self.path.join(id).with_extension(RUNNING)
    }
}

/// Returns the ids of the commands that are noted as running in `slot`, in order.
fn running_in(slot: &Path) -> Vec<String> {
    let names = own_entries(slot).filter_map(|file| file.file_name().into_string().ok());
    let mut ids: Vec<_> =
        names.filter_map(|name| Some(name.strip_suffix(RUNNING)?.strip_suffix('.')?.into())).collect();
    ids.sort();
    ids
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    own_entries(folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

/// Deletes the slots of any roots in which no command has started or ended for a long time.
fn remove_idle_slots(all: &Path) {
    for slots in subfolders(all).filter(|slots| is_idle(slots)) {
        for path in subfolders(&slots).filter(|path| is_idle(path)) {
            if let Ok(Some(slot)) = Slot::lock(path) {
                slot.remove();
            }
        }
        // This succeeds only if no slot is left.
        let _ = fs::remove_dir(slots);
    }
}
