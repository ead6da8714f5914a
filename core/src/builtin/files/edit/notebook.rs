//! Decides whether an edit of a notebook means its cells, as `read` shows them, or its JSON, as `value.text` has it.

use super::Edit;
use crate::outcome::{ErrorCode, Result, error};
use crate::text::{Document, Format, Notebook, Replaced, occurs};

/// How to reach the JSON, for messages.
pub(super) const AS_JSON: &str = "give `encoding` utf-8 to both `read` and `edit`";

/// Makes one edit in the text of a notebook. The cells' sources are tried first, and then the JSON.
pub(super) fn apply(text: &str, format: Format, edit: &Edit, max_bytes: usize) -> Result<Replaced> {
    let as_json = || edit.apply(text, format, max_bytes);
    // An earlier edit of the same call may have left the JSON open, for a later one to close.
    let Ok(notebook) = Notebook::parse(text) else { return as_json() };
    let Some(in_cells) = notebook.replace_in_sources(edit.strings(), edit.replace_all, max_bytes)? else {
        // A short word also turns up in the JSON's keys and in the base64 of a picture. Only a quote shows that JSON is
        // meant.
        if edit.replace_all && !edit.old_string.contains('"') {
            return Err(error!(
                NoMatch,
                "`old_string` is in no cell's source. To change outputs or metadata, {AS_JSON}."
            ));
        }
        return as_json().map_err(|error| match error.code() {
            ErrorCode::NoMatch => error!(
                NoMatch,
                "`old_string` is in no cell's source, nor in the JSON. Copy it exactly, from one cell, whose last line \
                 has no newline. To change anything else, {AS_JSON}."
            ),
            _ => error.within("in the notebook's JSON, since no cell's source holds the text"),
        });
    };
    // A backslash stands for itself in a cell, and starts an escape in JSON. A quote is escaped only in a cell. So the
    // strings can make sense both ways, with different results, and then neither is guessed.
    let has_backslash = edit.new_string.contains('\\');
    if (has_backslash || !edit.replace_all)
        && let Ok(in_json) = as_json()
        && !in_json.loose
        && let (Ok(one), Ok(other)) = (Notebook::parse(&in_json.text), Notebook::parse(&in_cells.text))
        && one.render() != other.render()
    {
        let advice = if has_backslash {
            "Give `encoding` utf-8 and write both strings as JSON does: \\\\ for a backslash in the cell, and \\\" \
             for a quote."
        } else {
            "Add more of the cell's source to `old_string`, or give `encoding` utf-8 to edit the JSON."
        };
        return Err(error!(Ambiguous, "the strings could be a cell's text or the notebook's JSON. {advice}"));
    }
    Ok(in_cells)
}

/// Refuses a result that Jupyter could no longer open.
pub(super) fn check_still_valid(text: &str) -> Result<()> {
    match Notebook::parse(text) {
        Ok(_) => Ok(()),
        Err(reason) => Err(error!(
            InvalidArguments,
            "the edit would break the notebook, since afterwards {reason}. Edit a cell's source, with no `encoding`. \
             With one, write both strings as JSON does."
        )),
    }
}

/// Says that the edits of `document`, which gave `text`, were not made in every place or not in a cell's source.
pub(super) fn note_on_place(document: &Document<'_>, text: &str, edits: &[Edit], max_bytes: usize) -> Option<String> {
    let (format, original) = (document.format, Notebook::parse(&document.text).ok()?);
    if matches!(original.replace_in_sources(edits.first()?.strings(), true, max_bytes), Ok(None)) {
        return Some("No cell's source holds `old_string`, so this changed the notebook's JSON: see the diff.".into());
    }
    let is_left = |edit: &Edit| {
        edit.replace_all && !edit.new_string.contains(&edit.old_string) && occurs(text, format, &edit.old_string)
    };
    if !edits.iter().any(is_left) {
        return None;
    }
    Some(format!("Only the cells' sources were changed. To change outputs or metadata too, {AS_JSON}."))
}
