//! A caller's memory: a folder that outlasts its conversations, which the file tools reach as `/memories`.
//!
//! A caller with no `user_id` has the folder that the setting `memory_root` names. Each user has one of its own inside
//! that, where no other caller reaches. Changes to it are in the caller's history like any others.

use std::path::{Component, Path, PathBuf};

use super::{Follow, Workspace, failure, hash};
use crate::os::path::RealPath;
use crate::os::user::create_private_folder;
use crate::outcome::{Result, SetupError, error};
use crate::policy::{Access, Root};
use crate::settings::{Config, Toolset, absolute};
use crate::text::clip;
use crate::tool::Caller;

/// Where models expect their memory.
pub(super) const MEMORIES: &str = "/memories";
/// The folder that holds the users' own.
pub(super) const USERS: &str = ".users";

/// Returns the real path of `memory_root`, if that is set, and creates the folder.
pub(super) fn open_root(config: &Config) -> Result<Option<PathBuf>, SetupError> {
    let Some(given) = &config.memory_root else { return Ok(None) };
    let refused = |problem: String| SetupError(format!("settings: `memory_root`: {problem}"));
    if !config.native_tools || !config.has(Toolset::Files) {
        return Err(refused("the memory tool needs `native_tools`, and the toolset `files`.".into()));
    }
    let folder = absolute(given, Path::new(".")).map_err(refused)?;
    let real = create_private_folder(&folder).and_then(|()| folder.real_path());
    real.map(Some).map_err(|error| refused(format!("cannot use {} as a folder: {error}.", folder.display())))
}

impl Workspace {
    /// Makes a view of this workspace, with the same history, that also reaches the memory of `caller`.
    pub(crate) fn with_memory(&self, caller: &Caller, is_read_only: bool) -> Option<Self> {
        let mut path = self.memory_root.clone()?;
        if let Some(user) = &caller.user_id {
            path.extend([USERS, &hash(user.as_bytes())]);
        }
        let mut view = self.clone();
        view.rules.memory = Some(Root { path, writable: !is_read_only });
        Some(view)
    }

    /// Fails unless `spelling` starts with `/memories` and stays there. It creates the folder if that is missing.
    pub(crate) fn check_in_memory(&self, spelling: &str) -> Result<()> {
        let outside =
            || error!(Denied, "{} is not in {MEMORIES}. Give a path such as {MEMORIES}/notes.md.", clip(spelling, 300));
        let path = Path::new(spelling);
        let Some(memory) = self.rules.memory.as_ref().filter(|_| path.starts_with(MEMORIES)) else {
            return Err(outside());
        };
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(outside());
        }
        create_private_folder(&memory.path).map_err(|error| failure(&error, MEMORIES))?;
        let resolved = self.resolve(spelling, Access::Read, Follow::Target)?;
        if resolved.path.starts_with(&memory.path) { Ok(()) } else { Err(outside()) }
    }

    /// Splits a spelling that starts with `/memories` into the real folder and the rest.
    pub(super) fn split_memory(&self, spelling: &str) -> Option<(&Path, PathBuf)> {
        let memory = self.rules.memory.as_ref()?;
        Some((&memory.path, Path::new(spelling).strip_prefix(MEMORIES).ok()?.into()))
    }

    /// Spells a real path as one under `/memories`, if it lies there.
    pub(super) fn in_memory(&self, path: &Path) -> Option<PathBuf> {
        let inside = path.strip_prefix(&self.rules.memory.as_ref()?.path).ok()?;
        Some(Path::new(MEMORIES).components().chain(inside.components()).collect())
    }
}
