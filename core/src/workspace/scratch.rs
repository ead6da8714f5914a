//! A caller's scratch space, as the file tools see it: the folders in which its commands keep temporary files.

use std::path::PathBuf;

use super::Workspace;
use crate::os::sandbox::Replacement;
use crate::os::user;
use crate::settings::variable;

#[derive(Default, PartialEq)]
pub(crate) struct ScratchSpace {
    /// Their real paths.
    pub(crate) folders: Vec<PathBuf>,
    /// The other places, such as /tmp, at which commands find them.
    pub(crate) replacements: Vec<Replacement>,
}

/// Returns the folders that scratch spaces may go under, best first. All kits use the same few, so that each can hide
/// the others' spaces.
pub(super) fn scratch_homes() -> Vec<PathBuf> {
    // The name is short, since the path of a socket below it may have only about 100 bytes.
    let mut homes = user::fallback_state_folders("toolhaft-cmd");
    if let Some(chosen) = variable("TMPDIR").map(PathBuf::from).filter(|path| path.is_absolute())
        && let Some(name) = homes.first().and_then(|home| home.file_name())
    {
        homes.insert(0, chosen.join(name));
    }
    homes
}

impl Workspace {
    /// Makes a view of this workspace, with the same history, that also reaches `space`.
    pub(crate) fn with_scratch(&self, space: &ScratchSpace) -> Self {
        Self { rules: self.rules.with_scratch(&space.folders, &space.replacements), ..self.clone() }
    }
}
