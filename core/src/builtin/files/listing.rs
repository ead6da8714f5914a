//! What `search`, `find` and `tree` share: where they start, their pages and their notes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::outcome::{ErrorCode, Result};
use crate::policy::Access;
use crate::text::{clip, count};
use crate::workspace::{Filter, Follow, Kind, Place, Walk, Workspace};

pub(super) fn include_ignored_schema() -> Value {
    json!({"type": "boolean", "description": "Include what .gitignore names."})
}

pub(super) fn offset_schema() -> Value {
    json!({"type": "integer", "minimum": 0, "description": "How many results to skip."})
}

pub(super) fn start(workspace: &Workspace, path: Option<&str>) -> Result<Place> {
    workspace.existing(path.filter(|path| !path.is_empty()).unwrap_or("."), Access::Read, Follow::Target)
}

pub(super) fn filter(include_ignored: bool) -> Filter {
    if include_ignored { Filter::Allowed } else { Filter::Unignored }
}

/// The text of an empty page. Past the last page, it must not read as if there had been no result.
pub(super) fn nothing(what: &str, offset: usize) -> String {
    if offset == 0 { format!("No {what}.") } else { format!("No {what} past offset {offset}.") }
}

/// What a walk passed over. What it leaves out by design is worth a word only when nothing was found.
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
    let is_wanted = walk.passed_git && glob.split('/').any(|name| name == ".git");
    is_wanted.then(|| "`.git` is left out. Give it as `path` to look inside.".into())
}

/// Paths of one kind that were not looked into: how many, and the first few.
#[derive(Default)]
pub(super) struct Skipped {
    total: usize,
    first: BTreeSet<PathBuf>,
}

impl Skipped {
    const NAMED: usize = 3;

    pub(super) fn add(&mut self, path: PathBuf) {
        self.total += 1;
        self.first.insert(path);
        if self.first.len() > Self::NAMED {
            self.first.pop_last();
        }
    }

    pub(super) fn binary_note(&self, workspace: &Workspace) -> Option<String> {
        Some(format!("Not searched, as binary: {}.", self.names(workspace)?))
    }

    pub(super) fn link_note(&self, workspace: &Workspace) -> Option<String> {
        Some(format!("Symlinks were not followed: {}. Give one as `path` to look there.", self.names(workspace)?))
    }

    fn names(&self, workspace: &Workspace) -> Option<String> {
        let names: Vec<_> = self.first.iter().map(|path| clip(&workspace.show(path), 80).into_owned()).collect();
        match self.total - names.len() {
            _ if names.is_empty() => None,
            0 => Some(names.join(", ")),
            more => Some(format!("{} and {more} more", names.join(", "))),
        }
    }
}

/// Whether a symlink may stand for a folder. One that leads to a forbidden path may, whatever is there.
pub(super) fn may_lead_to_folder(workspace: &Workspace, link: &Path) -> bool {
    let target = workspace.resolve(&link.to_string_lossy(), Access::Read, Follow::Target);
    target.map_or_else(|error| error.code() == ErrorCode::Denied, |place| place.kind == Some(Kind::Dir))
}

/// Results up to a count and a size. The first one always gets in.
pub(super) struct Page {
    pub(super) items: Vec<Value>,
    pub(super) text: String,
    pub(super) has_more: bool,
    limit: usize,
    room: usize,
}

impl Page {
    pub(super) fn new(limit: usize, room: usize) -> Self {
        Self { items: Vec::new(), text: String::new(), has_more: false, limit, room }
    }

    pub(super) fn fits(&self, size: usize) -> bool {
        size <= self.room
    }

    /// Whether it fitted. `overhead` is how much longer the item is as JSON than as `text`.
    pub(super) fn push(&mut self, item: Value, text: &str, overhead: usize) -> bool {
        let size = text.len() + overhead;
        self.has_more = self.items.len() == self.limit || (!self.fits(size) && !self.items.is_empty());
        if !self.has_more {
            self.room = self.room.saturating_sub(size);
            self.items.push(item);
            self.text.extend([text, "\n"]);
        }
        !self.has_more
    }

    pub(super) fn next_page_note(&self, offset: usize) -> Option<String> {
        self.has_more.then(|| format!("There is more. Continue with offset {}.", offset + self.items.len()))
    }
}
