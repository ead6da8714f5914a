//! Jupyter notebooks, which are stored as JSON but read and edited as cells.

mod edit;
mod json;
mod render;

use std::path::Path;

use json::Json;

pub(crate) struct Notebook<'a> {
    /// The whole file.
    json: &'a str,
    cells: Vec<Json<'a>>,
}

/// A notebook's cells are listed in memory, and a file of empty ones would otherwise take many times its size.
const MAX_CELLS: usize = 100_000;

impl<'a> Notebook<'a> {
    pub(crate) fn has_extension(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
    }

    /// Finds the cells. The error is a clause that says why `json` is no notebook.
    pub(crate) fn parse(json: &'a str) -> Result<Self, String> {
        let whole = Json::parse(json).map_err(|error| format!("it is not valid JSON ({error})"))?;
        let list = whole.get("cells");
        if !list.is_array() {
            return Err("it has no list of `cells`".into());
        }
        let cells: Vec<_> = list.items().take(MAX_CELLS + 1).collect();
        if cells.len() > MAX_CELLS {
            return Err(format!("it has more than {MAX_CELLS} cells"));
        }
        match cells.iter().position(|cell| !cell.get("source").is_text()) {
            Some(index) => Err(format!("cell {} has no text as its `source`", index + 1)),
            None => Ok(Self { json, cells }),
        }
    }

    pub(crate) fn cell_count(&self) -> usize {
        self.cells.len()
    }
}
