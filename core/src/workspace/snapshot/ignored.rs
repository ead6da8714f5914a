//! Says whether git ignores a folder, for a scan that skips from one part of a tree to another.

use std::io;
use std::path::{Path, PathBuf};

use crate::os::fs;
use crate::workspace::Workspace;
use crate::workspace::ignores::Ignores;

/// It reads the rules only when it is asked, and keeps those that the next folder has in common with the last.
#[derive(Default)]
pub(super) struct IgnoredFolders {
    ignores: Ignores,
    /// The folders whose rules are loaded, from a root inwards.
    entered: Vec<PathBuf>,
}

impl IgnoredFolders {
    /// Whether the folder `path`, which lies below `root`, is ignored.
    pub(super) fn contains(&mut self, workspace: &Workspace, root: &Path, path: &Path) -> io::Result<bool> {
        if self.entered.first().is_none_or(|first| first != root) {
            *self = Self { ignores: Ignores::above(workspace, root, root)?, entered: Vec::new() };
        }
        let mut above: Vec<_> = path.ancestors().skip(1).take_while(|folder| folder.starts_with(root)).collect();
        above.reverse();
        let in_common = above.iter().zip(&self.entered).take_while(|(wanted, entered)| **wanted == **entered).count();
        for _ in self.entered.drain(in_common..) {
            self.ignores.leave();
        }
        for folder in &above[in_common..] {
            let is_repository = matches!(fs::metadata(&folder.join(".git")), Ok(Some(_)));
            self.ignores.enter(workspace, folder, true, is_repository)?;
            self.entered.push(folder.into());
        }
        self.ignores.hides(path, true)
    }

    /// Returns the index of the repository that the last folder lies in, if there is one.
    pub(super) fn index(&self) -> Option<&Path> {
        self.ignores.index()
    }
}
