//! `edit`: replaces strings in a file or in the files of a folder, or inserts lines.

mod file;
mod folder;
mod notebook;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::{PlannedOutput, base_hash_schema};
use crate::builtin::{Workspaces, object};
use crate::outcome::{Result, ToolError, error};
use crate::policy::Access;
use crate::text::{Format, Replaced, replace};
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Change, Follow, Kind};

/// The number of edits is limited because each is a pass over the file.
const MAX_EDITS: usize = 10_000;

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let description = "Replace old_string, which must be unique, with new_string. Or give edits, all or none. \
        Or insert new_string after insert_line. A folder path needs glob and replace_all. \
        A base_hash from read guards against newer changes.";
    let one_edit = json!({
        "old_string": {"type": "string", "minLength": 1},
        "new_string": {"type": "string"},
        "replace_all": {"type": "boolean"},
    });
    let edits = object(&["old_string", "new_string"], one_edit.clone());
    let properties = json!({
        "path": {"type": "string"},
        "old_string": one_edit["old_string"],
        "new_string": one_edit["new_string"],
        "replace_all": {"type": "boolean"},
        "edits": {"type": "array", "items": edits},
        "insert_line": {"type": "integer", "minimum": 0},
        "glob": {"type": "string"},
        "encoding": {"type": "string"},
        "base_hash": base_hash_schema(),
        "dry_run": {"type": "boolean"},
    });
    let spec = ToolSpec::new("edit", description, object(&["path"], properties)).destructive(true).idempotent(false);
    Tool { keeps_empty_string: &["new_string"], ..workspaces.changing_tool(spec, plan) }
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    old_string: Option<String>,
    new_string: Option<String>,
    #[serde(default)]
    replace_all: bool,
    #[serde(default)]
    edits: Vec<Edit>,
    insert_line: Option<usize>,
    glob: Option<String>,
    encoding: Option<String>,
    base_hash: Option<String>,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize)]
struct Edit {
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

impl Edit {
    fn strings(&self) -> (&str, &str) {
        (&self.old_string, &self.new_string)
    }

    fn apply(&self, text: &str, format: Format, max_bytes: usize) -> Result<Replaced> {
        replace(text, format, self.strings(), self.replace_all, max_bytes)
    }
}

/// What a call asks for.
enum Action {
    Replace(Vec<Edit>),
    Insert { after: usize, lines: String },
}

impl Arguments {
    fn verb(&self) -> &'static str {
        if self.dry_run { "Would edit" } else { "Edited" }
    }

    fn take_action(&mut self) -> Result<Action> {
        // Models that fill in every field send 0 for no `insert_line`.
        if self.insert_line == Some(0) && (self.old_string.is_some() || !self.edits.is_empty()) {
            self.insert_line = None;
        }
        let Some(after) = self.insert_line else { return Ok(Action::Replace(self.take_edits()?)) };
        if self.old_string.is_some() || self.replace_all || !self.edits.is_empty() {
            return Err(error!(
                InvalidArguments,
                "`insert_line` goes with `new_string` alone. Leave it out to replace text, or leave out \
                 `old_string`, `replace_all` and `edits` to insert."
            ));
        }
        let Some(lines) = self.new_string.take() else {
            return Err(error!(InvalidArguments, "give the lines to insert at `insert_line` as `new_string`."));
        };
        Ok(Action::Insert { after, lines })
    }

    /// Returns the edits, from whichever of the two forms the caller used.
    fn take_edits(&mut self) -> Result<Vec<Edit>> {
        // Models that fill in every field send an empty `new_string` beside `edits`.
        if self.old_string.is_none() && self.new_string.as_deref() == Some("") {
            self.new_string = None;
        }
        match (self.old_string.take(), self.new_string.take(), self.edits.len()) {
            (Some(old_string), Some(new_string), 0) => {
                Ok(vec![Edit { old_string, new_string, replace_all: self.replace_all }])
            }
            (None, None, 1..=MAX_EDITS) if !self.replace_all => Ok(std::mem::take(&mut self.edits)),
            (_, _, listed) if listed > MAX_EDITS => {
                Err(error!(TooLarge, "`edits` may hold at most {MAX_EDITS}. Use `patch`, or several calls."))
            }
            (Some(_), None, 0) => Err(error!(
                InvalidArguments,
                "`new_string` is required with `old_string`. An empty one deletes the match."
            )),
            (None, _, 0) => {
                Err(error!(InvalidArguments, "give `old_string` and `new_string`, or a list of such pairs in `edits`."))
            }
            _ => Err(error!(
                InvalidArguments,
                "with `edits`, each `old_string`, `new_string` and `replace_all` belongs inside the list."
            )),
        }
    }
}

fn plan(change: &mut Change<'_>, mut arguments: Arguments) -> Result<PlannedOutput> {
    let action = arguments.take_action()?;
    let target = change.workspace.existing(&arguments.path, Access::Write, Follow::Target)?;
    let output = if target.kind == Some(Kind::Dir) {
        folder::plan(change, &target, &action, &arguments)?
    } else if arguments.glob.is_some() {
        return Err(error!(
            InvalidArguments,
            "{} is a file, and `glob` picks files in a folder. Leave it out, or give a folder as `path`.", target.shown
        ));
    } else {
        file::plan(change, &target, &action, &arguments)?
    };
    Ok(PlannedOutput { output, dry_run: arguments.dry_run })
}

/// Says which of several edits has failed.
fn name_edit(error: ToolError, index: usize, edits: &[Edit]) -> ToolError {
    if edits.len() > 1 { error.within(format_args!("edits[{index}] failed, so none was made")) } else { error }
}
