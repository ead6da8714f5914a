//! Refuses to give a new file or folder a name that can only be a slip.

use std::path::Path;

use super::{Place, mistaken};
use crate::outcome::{Result, error};
use crate::text::{clip, is_padding};
use crate::workspace::Workspace;
use crate::workspace::sys::{self, Kind};

impl Workspace {
    /// Refuses a new file or folder with stray characters in its name, or one that nobody could tell from one
    /// beside it, if that one `stays`.
    pub(crate) fn check_new_name(&self, new: &Place, stays: impl FnOnce(&Place) -> bool) -> Result<()> {
        let is_missing = |path: &&Path| matches!(sys::metadata(path), Ok(None));
        let Some(path) = new.path.ancestors().take_while(is_missing).last() else { return Ok(()) };
        let folder = path.parent().unwrap_or(path);
        let new_part = new.path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        if let Some(flaw) = flaw(folder, &new_part) {
            let shown = clip(&new.shown, 300);
            return Err(error!(InvalidArguments, "the new name {shown:?} {flaw}. Give the path alone."));
        }

        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // Other names have no look-alike, so the folder need not be listed.
        if name.is_ascii() && !name.contains([' ', '\'', '"', '-']) {
            return Ok(());
        }
        let first = Place { path: path.into(), shown: self.show(path), kind: None };
        let Some(twin) = self.look_alike(&first).filter(stays) else { return Ok(()) };
        Err(self.look_alike(new).map_or_else(|| mistaken(&first.shown, &twin), |whole| mistaken(&new.shown, &whole)))
    }
}

/// What is wrong with the path `new_part`, none of which exists in `folder`.
fn flaw(folder: &Path, new_part: &str) -> Option<&'static str> {
    if new_part.contains(char::is_control) {
        return Some("holds a line break, a tab or another control character");
    }
    if new_part.split('/').any(|name| name.starts_with(is_padding) || name.ends_with(is_padding)) {
        return Some("starts or ends with a space or an invisible character");
    }
    if ['"', '\'', '`'].into_iter().any(|quote| new_part.starts_with(quote) && new_part.ends_with(quote)) {
        return Some("is in quotes");
    }
    let (first, _) = new_part.split_once('\\')?;
    let is_drive = first.len() == 2 && first.ends_with(':');
    let is_folder = matches!(sys::metadata(&folder.join(first)), Ok(Some(metadata)) if metadata.kind == Kind::Dir);
    (is_drive || is_folder).then_some("has a backslash, where a slash separates folders")
}
