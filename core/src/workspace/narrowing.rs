//! The workspace of a caller that has been bound to a part of its kit's roots, or to reading only.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::{Follow, Kind, Workspace};
use crate::os::path::RealPath;
use crate::outcome::{Result, error};
use crate::policy::Access;
use crate::text::clip;
use crate::tool::Caller;

impl Workspace {
    /// Makes the workspace for `caller`, which has a history of its own.
    pub(crate) fn narrowed(&self, caller: &Caller) -> Result<Self> {
        let folders = caller.roots.as_deref().map(|roots| self.common_folders(roots)).transpose()?;
        let rules = self.rules.narrowed(folders.as_deref(), caller.read_only);
        let journal = Arc::new(self.journal.for_other_roots(&rules, self.tracks_commands));
        Ok(Self { rules, journal, tracker: Arc::default(), ..self.clone() })
    }

    /// Returns the real path of a caller's root. It fails unless that is a folder which this workspace allows.
    pub(crate) fn caller_root(&self, spelling: &str) -> Result<PathBuf> {
        let shown = clip(spelling, 300);
        let path = self.parse(spelling)?;
        // A host may well build the path from a user's id.
        if Path::new(spelling).components().any(|part| part == Component::ParentDir) {
            return Err(error!(Denied, "the root {shown} has `..` in it."));
        }
        let is_in_root = |folder: &Path| folder.real_path().is_ok_and(|real| self.rules.root_of(&real).is_some());
        // A command could have made such a link, to a folder of another caller's.
        if path.ancestors().any(|outer| outer.is_symlink() && outer.parent().is_some_and(is_in_root)) {
            return Err(error!(Denied, "the root {shown} leads through a symlink within the kit's roots."));
        }
        let resolved = self.resolve_path(&path, &format!("the root {shown}"), Access::Read, Follow::Target)?;
        if resolved.kind != Some(Kind::Dir) {
            return Err(error!(NotFound, "the root {shown} is not a folder. The host must make it first."));
        }
        Ok(resolved.path)
    }

    /// The folders that lie within both a caller's `roots` and ours. In a mounted kit, the caller's may be the wider.
    fn common_folders(&self, roots: &[String]) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for root in roots {
            let own = self.rules.roots.iter().map(|own| &own.path);
            match self.parse(root)?.real_path() {
                Ok(real) if self.rules.root_of(&real).is_none() && Path::new(root) == real => {
                    folders.extend(own.filter(|own| own.starts_with(&real)).cloned());
                }
                _ => folders.push(self.caller_root(root)?),
            }
        }
        Ok(folders)
    }
}
