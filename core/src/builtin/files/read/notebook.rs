//! Reads a Jupyter notebook.
//!
//! The model's text shows the cells. The value is that of any text file, so a program that parses `value.text`, or
//! pages through it and writes it back, gets the JSON. `offset` and the like apply to both, each in its own lines.

use super::window::{past_the_end, position};
use super::{Reading, text_output};
use crate::outcome::{Output, Result};
use crate::text::{Document, Notebook, count};

pub(super) fn read(reading: &Reading<'_>, bytes: &[u8]) -> Result<Output> {
    let Reading { window, context, shown, .. } = *reading;
    let json_page = reading.text_page(&mut &*bytes)?;
    let document = Document::open(bytes)?;
    let notebook = match Notebook::parse(&document.text) {
        Ok(notebook) => notebook,
        Err(reason) => return reading.show_text(json_page, Some(&reason)),
    };
    let page = window.read_text(&notebook.render(), shown, context)?;

    let mut notes = reading.notes();
    let mut json_notes = reading.notes();
    let cells = count(notebook.cell_count(), "cell");
    notes.push(format!(
        "A notebook of {cells}. `edit` takes a cell's source as shown. `encoding` utf-8 gives the JSON."
    ));
    match (past_the_end(&page, "the cells' text"), past_the_end(&json_page, shown)) {
        (Some(error), Some(_)) => return Err(error.within(shown)),
        (Some(error), None) => notes.push(error.message().into()),
        (None, _) => notes.extend(window.notes(&page)),
    }
    json_notes.extend(window.notes(&json_page));

    let mut output = text_output(shown, json_page, json_notes);
    output.value["notebook"] = position(&page);
    output.value["notebook"]["cells"] = notebook.cell_count().into();
    let for_model = Output::new(serde_json::json!({})).with_text(page.numbered).with_notes(notes);
    Ok(Output { text: for_model.text, ..output })
}
