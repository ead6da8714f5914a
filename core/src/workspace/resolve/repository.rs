//! Where a folder lies in a git repository, for ignore rules and the paths of a git diff.

use std::path::Path;

use crate::workspace::{Workspace, sys};

/// The nearest folder at or above `folder` that holds `.git`.
pub(in crate::workspace) fn repository_top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok())
}

impl Workspace {
    /// The top of the repository that the first root lies below, and the root's path from there.
    pub(crate) fn repository_above(&self) -> Option<(&Path, &Path)> {
        let root = self.base();
        let top = repository_top(root).filter(|top| *top != root)?;
        Some((top, root.strip_prefix(top).ok()?))
    }

    /// How many of the leading names of `path` exist below `folder`. Nothing is opened, and no symlink is followed.
    pub(crate) fn existing_names(&self, folder: &Path, path: &Path) -> usize {
        let mut reached = folder.to_owned();
        let exists = |name: &&std::ffi::OsStr| {
            reached.push(name);
            matches!(sys::metadata(&reached), Ok(Some(_)))
        };
        path.iter().take_while(exists).count()
    }
}
