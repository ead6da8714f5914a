//! Plans the edits of one file, or an insertion into it.

use std::borrow::Cow;

use serde_json::json;

use super::{Action, Arguments, Edit, notebook};
use crate::builtin::files::{PDF_SIGNATURE, check_base_hash, diff_output, with_hash_shown};
use crate::outcome::{Output, Result, ToolError, error};
use crate::text::{Document, Format, Notebook, Replaced, count, insert_lines, unified_diff};
use crate::workspace::{Change, ResolvedPath, hash};

const LOOSE_MATCH_NOTE: &str =
    "This was a loose match: it differed in indentation, spacing, punctuation or accents. The file's own were kept.";

pub(super) fn plan(
    change: &mut Change<'_>,
    target: &ResolvedPath,
    action: &Action,
    arguments: &Arguments,
) -> Result<Output> {
    let in_file = |error: ToolError| error.within(&target.shown);
    let named_format = arguments.encoding.as_deref().map(Format::named).transpose()?;
    let old = change.load(target)?;
    check_base_hash(arguments.base_hash.as_deref(), Some(&old), target)?;
    let document = Document::open_as(&old.bytes, named_format).map_err(in_file)?;
    let is_notebook = Notebook::has_extension(&target.path) && Notebook::parse(&document.text).is_ok();
    let has_cells = is_notebook && named_format.is_none();

    let mut notes = Vec::new();
    let (edited, summary) = match action {
        Action::Replace(edits) => {
            let edited = apply_edits(change, &document, edits, has_cells).map_err(in_file)?;
            if has_cells {
                notes.extend(notebook::note_on_place(
                    &document,
                    &edited.text,
                    edits,
                    change.workspace.limits.file_bytes,
                ));
            }
            let summary = count(edited.count, "replacement");
            (edited, summary)
        }
        Action::Insert { .. } if has_cells => {
            return Err(in_file(error!(
                Ambiguous,
                "the lines that `read` shows of a notebook are not the file's. \
                 To add to a cell, replace one of its lines by `old_string`. To insert into the JSON, {}.",
                notebook::AS_JSON
            )));
        }
        Action::Insert { .. } if named_format.is_none() && old.bytes.starts_with(PDF_SIGNATURE) => {
            return Err(in_file(error!(
                Unsupported,
                "lines cannot be inserted into a PDF. Change its source instead."
            )));
        }
        Action::Insert { after, lines } => {
            let (text, inserted) = insert_lines(&document.text, document.format, *after, lines).map_err(in_file)?;
            let summary = format!("{} inserted after line {after}", count(inserted, "line"));
            (Replaced { text, count: 0, loose: false }, summary)
        }
    };
    if is_notebook {
        notebook::check_still_valid(&edited.text).map_err(in_file)?;
    }
    if edited.loose {
        notes.push(LOOSE_MATCH_NOTE.into());
    }

    let diff = unified_diff(Some(&target.shown), Some(&target.shown), &document.text, &edited.text);
    let bytes = document.save(edited.text).map_err(in_file)?;
    let value =
        json!({"path": target.shown, "replacements": edited.count, "loose": edited.loose, "hash": hash(&bytes)});
    change.replace(target, &old, bytes, old.executable)?;

    let heading = format!("{} {}: {summary}.", arguments.verb(), target.shown);
    let output = diff_output(value, &heading, &diff, change.workspace.limits.content_bytes(), notes);
    // After a dry run the file does not have the new hash, so the model must not be led to use it.
    Ok(if arguments.dry_run { output } else { with_hash_shown(output) })
}

/// Makes the edits in order, each in the result of the one before.
fn apply_edits(change: &Change<'_>, document: &Document<'_>, edits: &[Edit], has_cells: bool) -> Result<Replaced> {
    let max_bytes = change.workspace.limits.file_bytes;
    let mut text = Cow::from(&*document.text);
    let (mut count, mut loose) = (0, false);
    for (index, edit) in edits.iter().enumerate() {
        change.context.check()?;
        let replaced = if has_cells {
            notebook::apply(&text, document.format, edit, max_bytes)
        } else {
            edit.apply(&text, document.format, max_bytes)
        };
        let replaced = replaced.map_err(|error| super::name_edit(error, index, edits))?;
        text = replaced.text.into();
        count += replaced.count;
        loose |= replaced.loose;
    }
    Ok(Replaced { text: text.into_owned(), count, loose })
}
