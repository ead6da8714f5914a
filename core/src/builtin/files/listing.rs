//! What `search`, `find` and `tree` share: where they start, their pages and their notes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::path_or_root;
use crate::outcome::{ErrorCode, Result};
use crate::policy::Access;
use crate::text::{clip, count};
use crate::workspace::{Filter, Follow, Kind, ResolvedPath, Walk, Workspace};

/// How much longer a path is in a JSON list than as text: two quotes and a comma.
pub(super) const PATH_OVERHEAD: usize = 3;

pub(super) fn include_ignored_schema() -> Value {
    json!({"type": "boolean"})
}

pub(super) fn offset_schema() -> Value {
    json!({"type": "integer", "minimum": 0})
}

pub(super) fn resolve_start(workspace: &Workspace, path: Option<&str>) -> Result<ResolvedPath> {
    workspace.existing(path_or_root(path), Access::Read, Follow::Target)
}

pub(super) fn filter(include_ignored: bool) -> Filter {
    if include_ignored { Filter::Allowed } else { Filter::Unignored }
}

/// Returns the text of an empty page. Past the last page, it must not read as if there had been no result.
pub(super) fn empty_text(what: &str, offset: usize) -> String {
    if offset == 0 { format!("No {what}.") } else { format!("No {what} past offset {offset}.") }
}

/// Says what a walk skipped. What it leaves out by design is mentioned only when nothing was found.
pub(super) fn walk_notes(walk: &Walk<'_>, found_nothing: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if found_nothing && walk.ignored > 0 {
        notes.push(format!("Ignore rules hid {}. Set include_ignored to look there too.", count(walk.ignored, "path")));
    }
    if found_nothing && walk.denied > 0 {
        notes.push(format!("Left out as denied: {}.", count(walk.denied, "path")));
    }
    if walk.unreadable > 0 {
        notes.push(format!("{} could not be listed.", count(walk.unreadable, "folder")));
    }
    notes
}

/// Says that `.git` was left out, if `glob` asks for it.
pub(super) fn git_note(walk: &Walk<'_>, glob: &str) -> Option<String> {
    if walk.skipped_git && glob.split('/').any(|name| name == ".git") {
        return Some("`.git` is left out. Give it as `path` to look inside.".into());
    }
    None
}

/// Counts the paths of one kind that were not looked into, and keeps the first few for a note.
#[derive(Default)]
pub(super) struct Skipped {
    total: usize,
    first: BTreeSet<PathBuf>,
}

impl Skipped {
    const MAX_NAMED: usize = 3;

    pub(super) fn add(&mut self, path: PathBuf) {
        self.total += 1;
        self.first.insert(path);
        if self.first.len() > Self::MAX_NAMED {
            self.first.pop_last();
        }
    }

    pub(super) fn binary_note(&self, workspace: &Workspace) -> Option<String> {
        Some(format!("Not searched, as binary: {}.", self.names(workspace)?))
    }

    pub(super) fn link_note(&self, workspace: &Workspace) -> Option<String> {
        Some(format!("Symlinks were not followed: {}. Give one as `path` to look there.", self.names(workspace)?))
    }

    /// Lists the first few paths, or returns `None` if nothing was skipped.
    pub(super) fn names(&self, workspace: &Workspace) -> Option<String> {
        if self.total == 0 {
            return None;
        }
        let names: Vec<_> = self.first.iter().map(|path| clip(&workspace.show(path), 80).into_owned()).collect();
        match self.total - names.len() {
            0 => Some(names.join(", ")),
            more => Some(format!("{} and {more} more", names.join(", "))),
        }
    }
}

/// Whether a symlink may stand for a folder. One that leads to a forbidden path always may, so that the answer does not
/// reveal what is there.
pub(super) fn may_lead_to_folder(workspace: &Workspace, link: &Path) -> bool {
    match workspace.resolve(&link.to_string_lossy(), Access::Read, Follow::Target) {
        Ok(target) => target.kind == Some(Kind::Dir),
        Err(error) => error.code() == ErrorCode::Denied,
    }
}

/// Collects results, as JSON and as text, up to a count and a size. The first result always gets in.
pub(super) struct ResultPage {
    pub(super) items: Vec<Value>,
    pub(super) text: String,
    pub(super) has_more: bool,
    max_items: usize,
    bytes_left: usize,
}

impl ResultPage {
    pub(super) fn new(max_items: usize, budget: usize) -> Self {
        Self { items: Vec::new(), text: String::new(), has_more: false, max_items, bytes_left: budget }
    }

    pub(super) fn fits(&self, size: usize) -> bool {
        size <= self.bytes_left
    }

    /// Adds a result, and returns whether it fitted. `overhead` is how much longer it is as JSON than as `text`.
    pub(super) fn push(&mut self, item: Value, text: &str, overhead: usize) -> bool {
        let size = text.len() + overhead;
        self.has_more = self.items.len() == self.max_items || (!self.fits(size) && !self.items.is_empty());
        if self.has_more {
            return false;
        }
        self.bytes_left = self.bytes_left.saturating_sub(size);
        self.items.push(item);
        self.text.extend([text, "\n"]);
        true
    }

    /// Says how to get the next page, if there is one. `offset` is where this one starts.
    pub(super) fn next_page_note(&self, offset: usize) -> Option<String> {
        if !self.has_more {
            return None;
        }
        Some(format!("There is more. Continue with offset {}.", offset + self.items.len()))
    }
}
