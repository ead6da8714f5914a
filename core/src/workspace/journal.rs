//! Keeps the undo data, in a private folder for each first root, with one file for each change.
//!
//! A file is named `ID.STAGE`. While a change overwrites files in place, the folder `ID.written` has their new
//! contents, each under its hash. The journal is used only under the workspace's locks.

mod id;
mod mark;
mod prune;

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::record::Record;
use super::{failure, hash};
use crate::os::fork::Inherited;
use crate::os::fs::sync;
use crate::os::path::RealPath;
use crate::os::{is_shortage, user};
use crate::outcome::{Result, ToolError, error};
use crate::policy::PathRules;
use crate::settings::{home, variable};
use crate::tool::Caller;
use id::is_id_with_tag;
pub(super) use id::{caller_tag, make_id, tag_of, time_of};
pub(super) use mark::Selection;
pub(super) use prune::{MAX_CHANGES, is_idle, remove_idle_folders};

/// The extension of the folder that [`Journal::save_written`] fills.
const WRITTEN: &str = "written";

/// Returns the folders that undo data may go under, best first.
pub(super) fn state_folders() -> Vec<PathBuf> {
    let configured = variable("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let mut folders = Vec::new();
    if let Some(state_home) = configured.or_else(|| Some(home()?.join(user::STATE_FOLDER))) {
        folders.push(state_home.join("toolhaft"));
    }
    folders.extend(user::fallback_state_folders("toolhaft"));
    folders
}

/// How far a change has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// There is nothing to undo, because the undo data is still being written or has been used.
    Draft,
    /// The change is being applied or undone. If it is found at this stage later, it was interrupted.
    Begun,
    /// Like `Begun`, once a file is being overwritten in place. Only the first release writes it.
    Rewriting,
    Done,
    /// This is what a command has changed so far. It becomes `Done` when the command ends.
    Part,
    /// The file is empty. It says that this change and all before it have been deleted for lack of room.
    Pruned,
}

impl Stage {
    const ALL: [Self; 6] = [Self::Draft, Self::Begun, Self::Rewriting, Self::Done, Self::Part, Self::Pruned];

    fn extension(self) -> &'static str {
        match self {
            Self::Draft => "draft",
            Self::Begun => "begun",
            Self::Rewriting => "rewriting",
            Self::Done => "done",
            Self::Part => "part",
            Self::Pruned => "pruned",
        }
    }

    pub(super) fn can_be_undone(self) -> bool {
        matches!(self, Self::Begun | Self::Rewriting | Self::Done)
    }
}

/// One file of a journal.
pub(super) struct ListedRecord {
    pub(super) id: String,
    pub(super) stage: Stage,
}

impl ListedRecord {
    fn path_in(&self, folder: &Path) -> PathBuf {
        folder.join(&self.id).with_extension(self.stage.extension())
    }
}

pub(super) struct Journal {
    pub(super) state_folders: Vec<PathBuf>,
    /// The name of this journal's folder, which is the hash of the first root.
    pub(super) folder_name: String,
    /// A random number that tells this toolkit's marks from another's.
    kit_id: u32,
    pub(super) max_bytes: u64,
    /// Whether one history is expected to span processes, as it is when commands are tracked. A disk that is full for
    /// a moment is then no reason to use another folder, where the next process would not look.
    is_shared: bool,
    state: Inherited<State>,
}

/// What this toolkit remembers. Other toolkits and processes may share the folder.
#[derive(Default)]
struct State {
    folder: Option<PathBuf>,
    /// The ids of this toolkit's changes that it has not undone.
    own: BTreeSet<String>,
    /// The time of the latest change that has been dropped from `own`, or whose folder has been deleted.
    last_dropped: u64,
    /// The latest time that [`Journal::next_time`] has given.
    last_time: u64,
    /// The tags of the callers that have made changes through this toolkit.
    writers: HashSet<String>,
    /// How many records this toolkit has added.
    added: u64,
    /// The folder's size when it was last measured, plus what this toolkit has added since.
    bytes: u64,
}

impl State {
    fn add_own(&mut self, id: &str) {
        // A server may see any number of callers, so now and then those with no remembered change are dropped.
        if self.writers.len() > 50 * MAX_CHANGES {
            self.writers = self.own.iter().map(|id| tag_of(id).to_owned()).collect();
        }
        self.writers.insert(tag_of(id).to_owned());
        self.own.insert(id.to_owned());
        if self.own.len() > MAX_CHANGES
            && let Some(time) = self.own.pop_first().as_deref().and_then(time_of)
        {
            self.last_dropped = self.last_dropped.max(time);
        }
    }

    /// Notes the journal's folder. If one was known already it has been deleted, and our changes with it.
    fn set_folder(&mut self, folder: PathBuf) {
        if self.folder.replace(folder).is_some()
            && let Some(time) = self.own.last().and_then(|id| time_of(id))
        {
            self.last_dropped = time;
        }
    }
}

impl Journal {
    pub(super) fn new(mut state_folders: Vec<PathBuf>, rules: &PathRules, max_bytes: u64, is_shared: bool) -> Self {
        // A folder that lies inside a root is the last resort.
        state_folders.sort_by_cached_key(|folder| {
            let real = folder.ancestors().find_map(|ancestor| ancestor.real_path().ok());
            real.is_some_and(|real| rules.root_of(&real).is_some())
        });
        let folder_name = hash(rules.roots.first().map_or(&[], |root| user::path_bytes(&root.path)));
        Self {
            state_folders,
            folder_name,
            kit_id: fastrand::u32(..),
            max_bytes,
            is_shared,
            state: Inherited::default(),
        }
    }

    /// Makes a journal with the same place and limit, for the roots in `rules`.
    pub(super) fn for_other_roots(&self, rules: &PathRules, is_shared: bool) -> Self {
        Self::new(self.state_folders.clone(), rules, self.max_bytes, is_shared)
    }

    /// Returns this journal's folder, which is made in the first state folder that works if need be.
    pub(super) fn folder(&self) -> io::Result<PathBuf> {
        if let Some(folder) = self.state.with(|state| state.folder.clone())
            && folder.is_dir()
        {
            return Ok(folder);
        }
        let mut last_error = io::Error::other("there is no folder for it");
        for state_folder in &self.state_folders {
            match create_folder(state_folder, &self.folder_name) {
                Ok(folder) => {
                    self.state.with(|state| state.set_folder(folder.clone()));
                    return Ok(folder);
                }
                Err(error) if self.is_shared && error.kind() == io::ErrorKind::StorageFull => return Err(error),
                Err(error) => last_error = error,
            }
        }
        Err(last_error)
    }

    pub(super) fn record_path(&self, id: &str, stage: Stage) -> io::Result<PathBuf> {
        Ok(self.folder()?.join(id).with_extension(stage.extension()))
    }

    /// Returns the folder `name` beside those of all journals, for other data that is as private. It need not exist.
    pub(super) fn sibling_folder(&self, name: &str) -> io::Result<PathBuf> {
        let mut folder = self.folder()?;
        folder.pop();
        folder.set_file_name(name);
        Ok(folder)
    }

    /// Returns the present time, but always a later one than before, even if the clock has been set back.
    pub(super) fn next_time(&self) -> u64 {
        let now = id::now();
        self.state.with(|state| {
            state.last_time = now.max(state.last_time + 1);
            state.last_time
        })
    }

    /// Returns a new id, which sorts after all of this toolkit's.
    pub(super) fn next_id(&self, tag: &str) -> String {
        make_id(self.next_time(), tag)
    }

    /// Returns an empty record for the change `id`.
    pub(super) fn create_draft(&self, id: &str) -> io::Result<Record> {
        Record::create(self.record_path(id, Stage::Draft)?)
    }

    pub(super) fn set_stage(&self, id: &str, from: Stage, to: Stage) -> io::Result<()> {
        fs::rename(self.record_path(id, from)?, self.record_path(id, to)?)
    }

    /// Counts a change as this toolkit's.
    pub(super) fn add_own(&self, id: &str) {
        self.state.with(|state| state.add_own(id));
    }

    /// Keeps the folder within its limits, now that a record with that many `bytes` has been added.
    pub(super) fn make_room(&self, bytes: u64) {
        let (added, total_bytes, folder) = self.state.with(|state| {
            state.added += 1;
            state.bytes += bytes;
            (state.added, state.bytes, state.folder.clone())
        });
        let Some(folder) = folder else { return };
        if added == 1
            && let Some(journals) = folder.parent()
        {
            remove_idle_folders(journals);
        }
        // Other processes add to the folder too, so it is measured now and then even if our count is within the limit.
        if added % 64 == 1 || total_bytes > self.max_bytes {
            let bytes_left = prune::prune(&folder, self.max_bytes).unwrap_or(0);
            self.state.with(|state| state.bytes = bytes_left);
        }
    }

    /// Saves what the change writes to a file that is overwritten in place. With that and the old content, undo can
    /// tell a file that a crash left half written from one that someone has edited since.
    pub(super) fn save_written(&self, id: &str, content: &[u8]) -> io::Result<()> {
        let folder = self.written_folder(id)?;
        user::create_private_folder(&folder)?;
        let path = folder.join(hash(content));
        let mut file = user::private_file_options().write(true).create(true).truncate(false).open(path)?;
        file.write_all(content)?;
        sync(&file)
    }

    /// Returns what [`Self::save_written`] saved with that hash, if it saved all of it.
    pub(super) fn load_written(&self, id: &str, content_hash: &str) -> io::Result<Option<Vec<u8>>> {
        match fs::read(self.written_folder(id)?.join(content_hash)) {
            Ok(content) if hash(&content) == content_hash => Ok(Some(content)),
            Ok(_) => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn remove_written(&self, id: &str) {
        let _ = self.written_folder(id).and_then(fs::remove_dir_all);
    }

    fn written_folder(&self, id: &str) -> io::Result<PathBuf> {
        Ok(self.folder()?.join(id).with_extension(WRITTEN))
    }

    /// Deletes all that is kept about a change.
    pub(super) fn remove(&self, id: &str) {
        if let Ok(draft) = self.record_path(id, Stage::Draft) {
            prune::remove_folders_of(&draft);
            for stage in [Stage::Draft, Stage::Begun, Stage::Rewriting, Stage::Done] {
                let _ = fs::remove_file(draft.with_extension(stage.extension()));
            }
        }
        self.state.with(|state| state.own.remove(id));
    }

    /// Opens a change's record. Returns `None` for an id that does not end with `tag`, was undone, or has been pruned.
    pub(super) fn open(&self, id: &str, tag: &str) -> io::Result<Option<(Record, Stage)>> {
        if !is_id_with_tag(id, tag) {
            return Ok(None);
        }
        for stage in [Stage::Done, Stage::Begun, Stage::Rewriting] {
            match Record::open(self.record_path(id, stage)?) {
                Ok(record) => return Ok(Some((record, stage))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Lists the records of all toolkits and callers, oldest first.
    pub(super) fn list(&self) -> io::Result<Vec<ListedRecord>> {
        list_records(&self.folder()?)
    }

    /// Returns the ids of the caller's changes, newest first.
    ///
    /// Once a caller has made changes through this toolkit, only those count. Until then the root's whole history
    /// does, which is what each run of the command line needs, and a server after a crash.
    pub(super) fn history(&self, caller: &Caller) -> io::Result<Vec<String>> {
        let tag = caller_tag(caller);
        let mut records = self.list()?;
        records.retain(|record| is_id_with_tag(&record.id, &tag));
        if self.has_written(&tag) {
            self.state.with(|state| records.retain(|record| state.own.contains(&record.id)));
        }
        Ok(undoable_ids(&records))
    }

    fn has_written(&self, tag: &str) -> bool {
        self.state.with(|state| state.writers.contains(tag))
    }

    /// Returns those of a command's `parts` that have not been undone, newest first. It fails if one has been pruned.
    pub(super) fn remaining_parts(&self, parts: &[String]) -> Result<Vec<String>> {
        let Some(start) = parts.first().and_then(|first| time_of(first)) else { return Ok(Vec::new()) };
        let mut records = self.list().map_err(read_error)?;
        records.retain(|record| parts.contains(&record.id) || !record.stage.can_be_undone());
        if records.iter().any(|record| record.stage == Stage::Pruned) {
            mark::check_reaches_back(&records, start.saturating_sub(1))?;
        }
        Ok(undoable_ids(&records))
    }
}

/// Returns the ids of those `records` that can be undone, newest first.
fn undoable_ids(records: &[ListedRecord]) -> Vec<String> {
    records.iter().rev().filter(|record| record.stage.can_be_undone()).map(|record| record.id.clone()).collect()
}

pub(super) fn read_error(error: io::Error) -> ToolError {
    if is_shortage(&error) {
        return failure(&error, "the undo data");
    }
    error!(Failed, "the undo data could not be read: {error}. Try again, or change the files back yourself.")
}

/// Makes sure of the journal's folder `name` under `state_folder`, and returns its path.
fn create_folder(state_folder: &Path, name: &str) -> io::Result<PathBuf> {
    user::create_private_folder(state_folder)?;
    // In a shared temporary folder, someone else may have got there first.
    if !user::is_owner(&state_folder.symlink_metadata()?) {
        return Err(io::Error::other(format!("{} belongs to another user", state_folder.display())));
    }
    let folder = state_folder.join("undo").join(name);
    user::create_private_folder(&folder)?;
    user::check_writable(&folder)?;
    Ok(folder)
}

/// Returns the records in `folder`, oldest first.
fn list_records(folder: &Path) -> io::Result<Vec<ListedRecord>> {
    let mut records = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if let Some((id, extension)) = name.to_str().and_then(|name| name.split_once('.'))
            && let Some(stage) = Stage::ALL.into_iter().find(|stage| stage.extension() == extension)
        {
            records.push(ListedRecord { id: id.into(), stage });
        }
    }
    records.sort_unstable_by(|a, b| a.id.cmp(&b.id));
    Ok(records)
}
