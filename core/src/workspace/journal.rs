//! Where undo data is kept: a private folder for each first root, with one file for each change.
//!
//! A file is named `ID.STAGE`. An id is `chg_`, the time, and a digest of the caller if there is one.
//! While a change overwrites files in place, the folder `ID.written` has their new contents, each under its hash.
//! Every use is under the workspace's lock.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::read::hash;
use super::record::Record;
use crate::os::fork::Inherited;
use crate::outcome::{Result, error};
use crate::policy::PathRules;
use crate::settings::home;
use crate::tool::Caller;

pub(super) const MAX_CHANGES: usize = 2000;
/// The history of a root that nobody has changed for this long is deleted.
const MAX_IDLE: Duration = Duration::from_secs(7 * 24 * 3600);

/// The length of an id up to the end of its time.
const STAMPED: usize = 18;

/// The extension of the folder that [`Journal::keep_written`] fills.
const WRITTEN: &str = "written";

/// Where undo data may go, best first.
pub(super) fn places() -> Vec<PathBuf> {
    let state = crate::settings::variable("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = state.or_else(|| home().map(|home| home.join(".local/state"))).map(|state| state.join("toolhaft"));
    let user = rustix::process::geteuid().as_raw();
    state.into_iter().chain(["/var/tmp", "/tmp"].map(|shared| format!("{shared}/toolhaft-{user}").into())).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// There is nothing to undo: the undo data is still being written, or has been used.
    Draft,
    /// The change is being applied or undone. Found later, this means that it was interrupted.
    Begun,
    /// The same. Only earlier versions write it.
    Rewriting,
    Done,
}

pub(super) struct Journal {
    pub(super) places: Vec<PathBuf>,
    name: String,
    /// Tells this kit's marks from another's.
    kit: u32,
    pub(super) max_bytes: u64,
    state: Inherited<State>,
}

#[derive(Default)]
struct State {
    folder: Option<PathBuf>,
    /// This kit's changes that are not undone, each with its number.
    own: VecDeque<(u64, String)>,
    made: u64,
    /// The tags of the callers that have made changes through this kit.
    writers: HashSet<String>,
    /// The highest number that has been dropped from `own`.
    forgotten: u64,
    /// The folder's size at the last look, plus what this kit has added since.
    bytes: u64,
}

impl State {
    fn add(&mut self, id: &str, bytes: u64) {
        self.made += 1;
        if self.writers.len() > 50 * MAX_CHANGES {
            self.writers = self.own.iter().map(|(_, id)| id[STAMPED..].to_owned()).collect();
        }
        self.writers.insert(id[STAMPED..].to_owned());
        self.bytes += bytes;
        self.own.push_back((self.made, id.to_owned()));
        if self.own.len() > MAX_CHANGES {
            self.forgotten = self.own.pop_front().map_or(0, |(number, _)| number);
        }
    }
}

impl Journal {
    pub(super) fn new(mut places: Vec<PathBuf>, rules: &PathRules, max_bytes: u64) -> Self {
        let real = |place: &Path| place.ancestors().find_map(|known| known.canonicalize().ok());
        places.sort_by_cached_key(|place| real(place).is_some_and(|real| rules.root_of(&real).is_some()));
        let name = hash(rules.roots.first().map_or(&[], |root| root.path.as_os_str().as_encoded_bytes()));
        Self { places, name, kit: fastrand::u32(..), max_bytes, state: Inherited::default() }
    }

    fn folder(&self) -> io::Result<PathBuf> {
        let known = self.state.with(|state| state.folder.clone());
        if let Some(folder) = known.filter(|folder| folder.is_dir()) {
            return Ok(folder);
        }
        let mut failure = io::Error::other("there is no folder for it");
        for place in &self.places {
            match open_private(place, &self.name) {
                Ok(folder) => return Ok(self.state.with(|state| state.folder.insert(folder).clone())),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    pub(super) fn file(&self, id: &str, stage: Stage) -> io::Result<PathBuf> {
        Ok(self.folder()?.join(id).with_extension(["draft", "begun", "rewriting", "done"][stage as usize]))
    }

    /// A new id, later than any of this kit's, and its empty record.
    pub(super) fn draft(&self, caller: &Caller) -> io::Result<(String, Record)> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let last = self.state.with(|state| state.own.back().cloned());
        let last = last.and_then(|(_, id)| u64::from_str_radix(&id[4..STAMPED], 16).ok());
        let id = format!("chg_{:014x}{}", now.max(last.map_or(0, |last| last + 1)), tag(caller));
        let file = File::options().write(true).create_new(true).mode(0o600).open(self.file(&id, Stage::Draft)?)?;
        Ok((id, Record::new(file)))
    }

    pub(super) fn advance(&self, id: &str, from: Stage, to: Stage) -> io::Result<()> {
        fs::rename(self.file(id, from)?, self.file(id, to)?)
    }

    /// Counts a change as this kit's, and keeps the folder within its limits.
    pub(super) fn adopt(&self, id: &str, bytes: u64) {
        let (number, total, folder) = self.state.with(|state| {
            state.add(id, bytes);
            (state.made, state.bytes, state.folder.clone())
        });
        let Some(folder) = folder else { return };
        if number == 1 {
            expire_others(&folder);
        }
        // Other processes add to the folder too, so it is looked at now and then in any case.
        if number % 64 == 1 || total > self.max_bytes {
            let left = prune(&folder, self.max_bytes).unwrap_or(0);
            self.state.with(|state| state.bytes = left);
        }
    }

    /// Saves what the change writes to a file that is overwritten in place. With that and the old content, undo can
    /// tell a file that a crash left half written from one that someone has edited since.
    pub(super) fn keep_written(&self, id: &str, content: &[u8]) -> io::Result<()> {
        let folder = self.written_folder(id)?;
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut options = File::options();
        options.write(true).create(true).truncate(false).mode(0o600);
        let mut file = options.open(folder.join(hash(content)))?;
        file.write_all(content)?;
        file.sync_all()
    }

    /// What [`Self::keep_written`] saved with that hash, if it got to the end.
    pub(super) fn written(&self, id: &str, wanted: &str) -> io::Result<Option<Vec<u8>>> {
        match fs::read(self.written_folder(id)?.join(wanted)) {
            Ok(content) => Ok((hash(&content) == wanted).then_some(content)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn forget_written(&self, id: &str) {
        let _ = self.written_folder(id).and_then(fs::remove_dir_all);
    }

    fn written_folder(&self, id: &str) -> io::Result<PathBuf> {
        Ok(self.folder()?.join(id).with_extension(WRITTEN))
    }

    pub(super) fn forget(&self, id: &str) {
        self.forget_written(id);
        for stage in [Stage::Draft, Stage::Begun, Stage::Rewriting, Stage::Done] {
            let _ = self.file(id, stage).and_then(fs::remove_file);
        }
        self.state.with(|state| state.own.retain(|(_, own)| own != id));
    }

    /// `None` for an id that is not this caller's, was undone, or has been pruned.
    pub(super) fn open(&self, id: &str, caller: &Caller) -> io::Result<Option<(Record, Stage)>> {
        let is_id = owned_by(caller)(id);
        for stage in [Stage::Done, Stage::Begun, Stage::Rewriting].into_iter().filter(|_| is_id) {
            match Record::open(&self.file(id, stage)?) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                record => return Ok(Some((record?, stage))),
            }
        }
        Ok(None)
    }

    /// A kit that has made changes takes back only its own. One that has made none, like each run of
    /// the command line or a server after a crash, reaches the root's whole history.
    pub(super) fn latest(&self, caller: &Caller) -> io::Result<Option<String>> {
        let kept = changes(&self.folder()?)?;
        let mut ids = kept
            .iter()
            .rev()
            .filter(|file| file.extension().is_some_and(|stage| stage != "draft"))
            .filter_map(|file| file.file_stem()?.to_str());
        let (is_owned, tag) = (owned_by(caller), tag(caller));
        let is_new = self.state.with(|state| !state.writers.contains(&tag));
        let is_own = |id: &str| self.state.with(|state| state.own.iter().rev().any(|(_, own)| own == id));
        Ok(ids.find(|id| is_owned(id) && (is_new || is_own(id))).map(Into::into))
    }

    pub(super) fn mark(&self) -> String {
        format!("mark_{:x}_{}", self.kit, self.state.with(|state| state.made))
    }

    /// The caller's changes through this kit after `mark`, newest first.
    pub(super) fn since(&self, mark: &str, caller: &Caller) -> Result<Vec<String>> {
        let number = mark.strip_prefix(&format!("mark_{:x}_", self.kit)).and_then(|number| number.parse::<u64>().ok());
        let mark =
            number.ok_or_else(|| error!(InvalidArguments, "that is not a mark from this kit's `checkpoint`."))?;
        let (forgotten, own) = self.state.with(|state| (state.forgotten, state.own.clone()));
        let is_owned = owned_by(caller);
        if mark < forgotten {
            return Err(error!(
                NotFound,
                "more than {MAX_CHANGES} changes followed that mark, and only so many are kept."
            ));
        }
        Ok(own
            .into_iter()
            .rev()
            .take_while(|(number, _)| *number > mark)
            .map(|(_, id)| id)
            .filter(|id| is_owned(id))
            .collect())
    }
}

fn tag(caller: &Caller) -> String {
    caller.owner().chars().take(20).collect()
}

fn owned_by(caller: &Caller) -> impl Fn(&str) -> bool {
    let tag = tag(caller);
    move |id| {
        id.split_at_checked(STAMPED).is_some_and(|(stamp, rest)| {
            rest == tag
                && stamp.strip_prefix("chg_").is_some_and(|time| time.bytes().all(|digit| digit.is_ascii_hexdigit()))
        })
    }
}

fn open_private(place: &Path, name: &str) -> io::Result<PathBuf> {
    let make = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
    make(place)?;
    // In a shared temporary folder, someone else may have got there first.
    let metadata = place.symlink_metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("{} belongs to another user", place.display())));
    }
    let folder = place.join("undo").join(name);
    make(&folder)?;
    rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK)?;
    Ok(folder)
}

/// Oldest first.
fn changes(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_none_or(|stage| stage != WRITTEN));
    files.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(files)
}

/// Deletes the oldest changes past the limits, but never the newest. Returns the bytes that are left.
fn prune(folder: &Path, max_bytes: u64) -> io::Result<u64> {
    let (mut kept, mut full) = (0, false);
    for (newer, file) in changes(folder)?.iter().rev().enumerate() {
        let size = file.metadata()?.len();
        full |= newer >= MAX_CHANGES || (newer > 0 && kept + size > max_bytes);
        if full {
            let _ = fs::remove_dir_all(file.with_extension(WRITTEN));
            fs::remove_file(file)?;
        } else {
            kept += size;
        }
    }
    Ok(kept)
}

fn expire_others(folder: &Path) {
    for other in folder.parent().and_then(|all| fs::read_dir(all).ok()).into_iter().flatten().flatten() {
        let idle = other.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if idle.is_some_and(|idle| idle > MAX_IDLE) {
            let _ = fs::remove_dir_all(other.path());
        }
    }
}
