//! Finds where a folder lies in a git repository, for ignore rules and for the paths of a git diff.

use std::path::Path;

use crate::os::fs;
use crate::workspace::Workspace;

/// Returns the nearest folder at or above `folder` that holds `.git`.
pub(in crate::workspace) fn repository_top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok())
}

impl Workspace {
    /// If the first root is a subfolder of a repository, returns the repository's top and the root's path from there.
    pub(crate) fn repository_above(&self) -> Option<(&Path, &Path)> {
        let root = self.first_root();
        let top = repository_top(root)?;
        if top == root {
            return None;
        }
        Some((top, root.strip_prefix(top).ok()?))
    }

    /// Counts the leading names of `path` that exist below `folder`. No file is opened, and no symlink is followed.
    pub(crate) fn count_existing_names(folder: &Path, path: &Path) -> usize {
        let mut reached = folder.to_owned();
        let mut count = 0;
        for name in path {
            reached.push(name);
            if !matches!(fs::metadata(&reached), Ok(Some(_))) {
                break;
            }
            count += 1;
        }
        count
    }
}
