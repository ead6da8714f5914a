//! `edit`: replaces strings in one file, or inserts lines.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::{PlannedOutput, base_hash_schema, check_base_hash, diff_output, with_hash_shown};
use crate::builtin::{Workspaces, object};
use crate::outcome::{Result, ToolError, error};
use crate::policy::Access;
use crate::text::{Document, count, insert_lines, replace, unified_diff};
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Change, Follow, hash};

/// The number of edits is limited because each is a pass over the file.
const MAX_EDITS: usize = 10_000;

const LOOSE_MATCH_NOTE: &str =
    "This was a loose match: it differed in indentation, spacing, punctuation or accents. The file's own were kept.";

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let description = "Replace text in a file. `old_string` must occur once, so include enough lines to make it unique. Give `old_string` and `new_string`, or `edits`.";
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
        "replace_all": {"type": "boolean", "description": "Replace every exact match."},
        "edits": {"type": "array", "items": edits, "description": "Several replacements, made in order: all or none."},
        "insert_line": {"type": "integer", "minimum": 0, "description": "Insert new_string after this line."},
        "base_hash": base_hash_schema(),
        "dry_run": {"type": "boolean", "description": "Only show the diff."},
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

impl Arguments {
    /// Returns the line to insert after and the text to insert, if the call is an insertion.
    fn take_insertion(&mut self) -> Result<Option<(usize, String)>> {
        let Some(after) = self.insert_line else { return Ok(None) };
        if self.old_string.is_some() || self.replace_all || !self.edits.is_empty() {
            return Err(error!(
                InvalidArguments,
                "`insert_line` goes with `new_string` alone. Leave it out to replace text, or leave out `old_string`, `replace_all` and `edits` to insert."
            ));
        }
        let Some(new) = self.new_string.take() else {
            return Err(error!(InvalidArguments, "give the lines to insert at `insert_line` as `new_string`."));
        };
        Ok(Some((after, new)))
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
    let limits = change.workspace.limits;
    let insertion = arguments.take_insertion()?;
    let edits = if insertion.is_some() { Vec::new() } else { arguments.take_edits()? };
    let target = change.workspace.existing(&arguments.path, Access::Write, Follow::Target)?;
    let in_file = |error: ToolError| error.within(&target.shown);
    let old = change.load(&target)?;
    check_base_hash(arguments.base_hash.as_deref(), Some(&old), &target)?;

    let document = Document::open(&old.bytes).map_err(in_file)?;
    let mut text = Cow::from(&*document.text);
    let mut replacements = 0;
    let mut is_loose = false;
    for (index, edit) in edits.iter().enumerate() {
        change.context.check()?;
        let in_list = |error: ToolError| {
            if edits.len() > 1 { error.within(format_args!("edits[{index}] failed, so none was made")) } else { error }
        };
        let replaced =
            replace(&text, document.format, (&edit.old_string, &edit.new_string), edit.replace_all, limits.file_bytes);
        let replaced = replaced.map_err(in_list).map_err(in_file)?;
        text = replaced.text.into();
        replacements += replaced.count;
        is_loose |= replaced.loose;
    }
    let mut summary = count(replacements, "replacement");
    if let Some((after, new)) = insertion {
        let (longer, inserted) = insert_lines(&text, document.format, after, &new).map_err(in_file)?;
        text = longer.into();
        summary = format!("{} inserted after line {after}", count(inserted, "line"));
    }
    let diff = unified_diff(Some(&target.shown), Some(&target.shown), &document.text, &text);
    let bytes = document.save(text.into_owned()).map_err(in_file)?;
    let value = json!({"path": target.shown, "replacements": replacements, "loose": is_loose, "hash": hash(&bytes)});
    change.replace(&target, &old, bytes, old.executable)?;

    let verb = if arguments.dry_run { "Would edit" } else { "Edited" };
    let heading = format!("{verb} {}: {summary}.", target.shown);
    let mut notes = Vec::new();
    if is_loose {
        notes.push(LOOSE_MATCH_NOTE.into());
    }
    let mut output = diff_output(value, &heading, &diff, limits.content_bytes(), notes);
    // After a dry run the file does not have the new hash, so the model must not be led to use it.
    if !arguments.dry_run {
        output = with_hash_shown(output);
    }
    Ok(PlannedOutput { output, dry_run: arguments.dry_run })
}
