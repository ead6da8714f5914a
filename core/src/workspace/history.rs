//! Works out the net effect of a run of changes, whether edits or commands made them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::commit::with_executable;
use super::hash::Digest;
use super::journal::{read_error, tag_of};
use super::lock::Locks;
use super::record::{Location, Record, SavedAttributes, SavedFile, Step};
use super::state::{Difference, Differences, Reason, State};
use super::{Filter, Kind, ResolvedPath, Workspace};
use crate::os::{fs, ok_unless_shortage};
use crate::outcome::Result;
use crate::tool::ToolContext;

/// An edit does not record the mode of what it creates. Only whether a file is executable matters here.
const NEW_FILE: SavedAttributes = SavedAttributes { mode: 0o644, owner: (0, 0) };
const NEW_FOLDER: SavedAttributes = SavedAttributes { mode: 0o755, owner: (0, 0) };

/// A path that has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct FileChange {
    /// The path, written as in a tool's result.
    pub path: String,
    /// What has become of it.
    pub action: FileAction,
}

/// What has become of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileAction {
    /// Nothing was there before.
    Add,
    /// Its content, its mode or its kind is different.
    Update,
    /// Nothing is there any more.
    Delete,
}

impl std::fmt::Display for FileAction {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// Which changes to look at.
pub(crate) struct Span {
    /// A mark. With none, it is all that `undo` could reach.
    pub(crate) since: Option<String>,
    /// Whether every caller's changes count, as they do for the person whose files these are.
    pub(crate) of_all_callers: bool,
}

impl Span {
    pub(crate) fn of_caller(since: Option<String>) -> Self {
        Self { since, of_all_callers: false }
    }
}

/// The net effect of some records, which are added from the newest back.
#[derive(Default)]
pub(super) struct History {
    pub(super) differences: Differences,
    /// The paths that someone else changed between two of the records.
    pub(super) interleaved: BTreeSet<PathBuf>,
    /// Where the records keep each content.
    pub(super) saved: HashMap<Digest, Location>,
    /// The contents that are kept only as the start of another, each with that one and its own length.
    pub(super) prefixes: HashMap<Digest, (Digest, u64)>,
    /// The contents that a denied path has had.
    pub(super) denied: HashSet<Digest>,
    pub(super) has_commands: bool,
}

impl Workspace {
    /// Returns the net changes in `span`, in path order.
    pub(crate) fn changes(&self, context: &ToolContext, span: &Span) -> Result<Vec<FileChange>> {
        let _locks = Locks::on_roots(self, context)?;
        Ok(self.list_changes(&self.history(context, span)?.differences))
    }

    /// Reads the changes in `span`. The caller must hold the locks.
    pub(super) fn history(&self, context: &ToolContext, span: &Span) -> Result<History> {
        self.catch_up(context)?;
        let ids = match span.since.as_deref() {
            mark if span.of_all_callers => self.journal.of_all_callers(mark)?,
            Some(mark) => self.journal.since(mark, context.caller())?.ids,
            None => self.journal.history(context.caller()).map_err(read_error)?,
        };
        self.history_of(context, &ids)
    }

    /// Reads the changes `ids`, which are given newest first.
    pub(super) fn history_of(&self, context: &ToolContext, ids: &[String]) -> Result<History> {
        let mut history = History::default();
        for id in ids {
            context.check()?;
            if let Some((record, _)) = self.journal.open(id, tag_of(id)).map_err(read_error)? {
                history.add_earlier(self, &record).map_err(read_error)?;
            }
        }
        Ok(history)
    }

    /// Lists `differences` for a caller. A folder that came or went with its entries is implied by those.
    pub(super) fn list_changes(&self, differences: &Differences) -> Vec<FileChange> {
        let mut changes = Vec::new();
        let mut remaining = differences.iter().peekable();
        while let Some(difference) = remaining.next() {
            let Difference { before, after, .. } = difference;
            let has_entries = remaining.peek().is_some_and(|next| next.path().starts_with(difference.path()));
            let is_implied = has_entries && before.is_folder() != after.is_folder();
            let exists = |state: &State| !(state.is_absent() || (is_implied && state.is_folder()));
            let action = match (exists(before), exists(after)) {
                (false, false) => continue,
                (false, true) => FileAction::Add,
                (true, false) => FileAction::Delete,
                (true, true) => FileAction::Update,
            };
            changes.push(FileChange { path: self.show(difference.path()), action });
        }
        changes
    }
}

impl History {
    /// Adds a record that came before all those so far.
    pub(super) fn add_earlier(&mut self, workspace: &Workspace, record: &Record) -> io::Result<()> {
        self.saved.extend(record.locations());
        if let Some(command) = &record.manifest.command {
            self.has_commands = true;
            self.prefixes.extend(&command.prefixes);
            self.denied.extend(&command.secrets);
            for difference in &command.differences {
                self.push(workspace, difference.clone());
            }
        }
        for step in record.manifest.steps.iter().rev() {
            match step {
                Step::Moved { from, to, hash } => self.add_move(workspace, &from.0, &to.0, hash.as_deref())?,
                _ => self.push(workspace, difference_of(step)),
            }
        }
        Ok(())
    }

    fn push(&mut self, workspace: &Workspace, earlier: Difference) {
        let path = earlier.path();
        if let Some(later) = self.differences.get(path)
            && !matches!(later.before, State::Uncovered(_))
            && !later.before.has_content_of(&earlier.after)
        {
            self.interleaved.insert(path.into());
        }
        if workspace.is_denied(path) {
            self.denied.extend([earlier.before.hash(), earlier.after.hash()].into_iter().flatten());
        }
        self.differences.push_earlier(earlier);
    }

    /// Adds a move as a deletion and an addition of each entry.
    ///
    /// A move's record does not say what a folder held. That is what is at its new path now, less the later changes.
    fn add_move(&mut self, workspace: &Workspace, from: &Path, to: &Path, hash: Option<&str>) -> io::Result<()> {
        let mut moved = Vec::new();
        for path in entries_on_disk(workspace, to) {
            if self.differences.get(&path).is_none() {
                let state = ok_unless_shortage(State::on_disk(&path))?;
                moved.push((path, state.unwrap_or(State::Uncovered(Reason::Unreadable))));
            }
        }
        moved.extend(self.differences.within(to).map(|later| (later.path().into(), later.before.clone())));
        // A file that someone has changed since is no longer what was moved, and its record says what that was.
        if let Some(hash) = hash.and_then(Digest::parse)
            && moved.first().and_then(|(_, state)| state.hash()) != Some(hash)
        {
            moved = vec![(to.into(), State::File { hash, attributes: NEW_FILE, inode: 0 })];
        }

        for (path, state) in moved.into_iter().filter(|(_, state)| !state.is_absent()) {
            let rest = path.strip_prefix(to).unwrap_or(&path);
            let source: PathBuf = from.components().chain(rest.components()).collect();
            self.push(workspace, Difference::new(&path, State::Absent, state.clone()));
            self.push(workspace, Difference::new(&source, state, State::Absent));
        }
        Ok(())
    }
}

/// Returns `top` and all that is below it, or nothing if it does not exist.
fn entries_on_disk(workspace: &Workspace, top: &Path) -> Vec<PathBuf> {
    let Ok(Some(metadata)) = fs::metadata(top) else { return Vec::new() };
    let mut paths = vec![top.to_path_buf()];
    let start = ResolvedPath { path: top.into(), shown: String::new(), kind: Some(metadata.kind) };
    if metadata.kind == Kind::Dir
        && let Ok(walk) = workspace.walk(&start, Filter::Allowed, usize::MAX)
    {
        paths.extend(walk.map(|entry| entry.path));
    }
    paths
}

/// Returns what a step did at its own path.
fn difference_of(step: &Step) -> Difference {
    let file = |hash: &str, attributes| match Digest::parse(hash) {
        Some(hash) => State::File { hash, attributes, inode: 0 },
        None => State::Uncovered(Reason::Unreadable),
    };
    let saved_file = |saved: &SavedFile| file(&saved.hash, saved.attributes.unwrap_or(NEW_FILE));
    let (before, after) = match step {
        Step::MadeDir { .. } => (State::Absent, State::Folder(NEW_FOLDER)),
        Step::Wrote { before, hash, executable, .. } => {
            let mut attributes = before.as_ref().and_then(|before| before.attributes).unwrap_or(NEW_FILE);
            if let Some(executable) = *executable
                && executable != (attributes.mode & 0o111 != 0)
            {
                attributes.mode = with_executable(attributes.mode, executable);
            }
            (before.as_ref().map_or(State::Absent, saved_file), file(hash, attributes))
        }
        Step::RemovedFile { before, .. } => (saved_file(before), State::Absent),
        Step::RemovedLink { target, is_folder_link, .. } => {
            (State::Link { target: target.clone(), is_folder_link: *is_folder_link }, State::Absent)
        }
        Step::RemovedDir { attributes, .. } => (State::Folder(*attributes), State::Absent),
        Step::Moved { .. } => (State::Absent, State::Absent),
    };
    Difference::new(step.path(), before, after)
}
