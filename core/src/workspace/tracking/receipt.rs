//! What a command has changed, as its caller is told.

use std::collections::HashSet;
use std::path::{Path, PathBuf, is_separator};

use serde::Serialize;

use super::command::Command;
use crate::outcome::ToolError;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::state::Reason;
use crate::workspace::{FileChange, Workspace};

#[derive(Default)]
pub(crate) struct Receipt {
    /// This is `None` if nothing has changed.
    pub(crate) change_id: Option<String>,
    pub(crate) changes: Capped<FileChange>,
    /// What changed while another command ran too. A path that is not among `changes` is recorded for that command.
    pub(crate) uncertain: Capped<String>,
    pub(crate) not_covered: Capped<NotCovered>,
    /// Why the changes have not all been recorded yet.
    pub(crate) problem: Option<ToolError>,
}

/// The start of a list. A finished job keeps its receipt, which must not grow with the number of files.
pub(crate) struct Capped<T> {
    pub(crate) items: Vec<T>,
    /// The length of the whole list.
    pub(crate) total: usize,
}

impl<T> Capped<T> {
    /// Keeps as many `items` as an output of that many `bytes` could show.
    fn new(items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>, bytes: usize) -> Self {
        let items = items.into_iter();
        Self { total: items.len(), items: items.take(bytes / 16).collect() }
    }
}

impl<T> Default for Capped<T> {
    fn default() -> Self {
        Self { items: Vec::new(), total: 0 }
    }
}

/// A path whose changes `undo` cannot take back.
#[derive(Serialize)]
pub(crate) struct NotCovered {
    pub(crate) path: String,
    pub(crate) reason: Reason,
}

impl Receipt {
    pub(super) fn new(
        workspace: &Workspace,
        command: &Command,
        snapshot: &Snapshot,
        problem: Option<ToolError>,
    ) -> Self {
        let mut not_covered = command.uncovered_folders.clone();
        for path in named_in(&command.text, snapshot.ignored_folders()) {
            not_covered.insert(path.into(), Reason::Ignored);
        }
        for difference in command.differences.iter() {
            not_covered.extend(difference.why_not_covered().map(|reason| (difference.path().into(), reason)));
        }
        for moved in &command.moves {
            not_covered.remove(moved.from.0.as_path());
            not_covered.remove(moved.to.0.as_path());
        }
        let shown = |(path, reason): (PathBuf, Reason)| NotCovered { path: workspace.show(&path), reason };
        let bytes = workspace.limits.output_bytes;
        Self {
            change_id: command.change_id().cloned(),
            changes: Capped::new(workspace.list_changes(&command.differences), bytes),
            uncertain: Capped::new(command.uncertain.iter().map(|path| workspace.show(path)), bytes),
            not_covered: Capped::new(not_covered.into_iter().map(shown), bytes),
            problem,
        }
    }
}

/// Returns the `folders` whose names are words of `text`. A change deep inside one of them leaves no other sign.
fn named_in<'a>(text: &'a str, folders: impl Iterator<Item = &'a Path>) -> impl Iterator<Item = &'a Path> {
    let ends_word = |letter: char| letter.is_whitespace() || is_separator(letter) || "\"'`;&|<>()=".contains(letter);
    let words: HashSet<_> = text.split(ends_word).collect();
    folders.filter(move |folder| {
        folder.file_name().and_then(|name| name.to_str()).is_some_and(|name| words.contains(name))
    })
}
