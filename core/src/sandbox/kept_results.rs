//! Keeps the whole text of a result that was cut, as a file in its caller's scratch space.

use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::Sandbox;
use crate::os::{lock, user};
use crate::outcome::Result;
use crate::tool::Caller;
use crate::workspace::hash;

/// Past either of these, a caller's oldest results are removed.
const MAX_FILES: usize = 100;
const MAX_BYTES: usize = 128 * 1024 * 1024;

/// One caller's files with their sizes, the oldest first.
#[derive(Default)]
pub(super) struct KeptResults(VecDeque<(PathBuf, usize)>);

impl Sandbox {
    /// The folder of the caller's scratch space that is for temporary files.
    pub(crate) fn temporary_folder(&self, caller: &Caller) -> Result<PathBuf> {
        Ok(self.scratch_for(caller)?.temporary.clone())
    }

    /// Returns the file's path, or `None` if the text is too large or there is no room for it.
    pub(crate) fn keep_result(&self, caller: &Caller, text: &str) -> Option<PathBuf> {
        if text.len() > MAX_BYTES {
            return None;
        }
        let folder = self.temporary_folder(caller).ok()?;
        // With a name that comes from the text, a repeated result is stored once and reads the same each time.
        let path = folder.join(format!("result-{}.txt", &hash(text.as_bytes())[..12]));
        let state = self.caller_state(caller);
        let mut kept = lock(&state.kept_results);
        kept.remove(&path);
        // The caller's commands can write to this folder, so a link that one has put there must not be followed.
        let mut file = user::private_file_options().write(true).create_new(true).open(&path).ok()?;
        if file.write_all(text.as_bytes()).is_err() {
            let _ = std::fs::remove_file(&path);
            return None;
        }
        kept.add(path.clone(), text.len());
        Some(path)
    }
}

impl KeptResults {
    fn remove(&mut self, path: &Path) {
        self.0.retain(|(kept, _)| kept != path);
        let _ = std::fs::remove_file(path);
    }

    fn add(&mut self, path: PathBuf, size: usize) {
        self.0.push_back((path, size));
        while (self.0.len() > MAX_FILES || self.0.iter().map(|(_, size)| size).sum::<usize>() > MAX_BYTES)
            && let Some((oldest, _)) = self.0.pop_front()
        {
            let _ = std::fs::remove_file(oldest);
        }
    }
}
