//! Turns any spelling of a path into the one real path that it names, and checks that against the path rules.
//!
//! A "spelling" is a path as a caller wrote it. It may be relative, start with `~`, be a file URL, or pass through
//! symlinks and `..`.

mod names;
mod repository;
mod symlinks;

use std::path::{Path, PathBuf, is_separator};

use super::Workspace;
use super::staging::temporary_sibling;
use crate::os::fs::Kind;
use crate::os::path::{self, Folded};
use crate::os::user::path_bytes;
use crate::outcome::{Result, error};
use crate::policy::Access;
use crate::text::clip;
pub(super) use repository::repository_top;
use symlinks::Resolver;

const MAX_PATH_BYTES: usize = 4095;

/// Whether a symlink at the end of a path stands for its target, or for itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Follow {
    Target,
    Link,
}

/// A path that has been resolved, and that the rules allow.
#[derive(Clone, Debug)]
pub(crate) struct ResolvedPath {
    /// The real path, which is absolute and passes through no symlink.
    pub(crate) path: PathBuf,
    /// The path as results and messages show it.
    pub(crate) shown: String,
    /// What was at the path when it was resolved, if anything.
    pub(crate) kind: Option<Kind>,
}

impl Workspace {
    /// Resolves a path, which need not exist.
    pub(crate) fn resolve(&self, spelling: &str, access: Access, follow: Follow) -> Result<ResolvedPath> {
        let path = self.parse(spelling)?;
        let clipped = clip(spelling, 300);
        let resolved = self.resolve_path(&path, &clipped, access, follow)?;
        let is_not_a_folder = match resolved.kind {
            None | Some(Kind::Dir) => false,
            Some(Kind::Symlink) => !resolved.path.is_dir(),
            Some(Kind::File | Kind::Special) => true,
        };
        if access == Access::Write && is_spelt_as_folder(spelling) && is_not_a_folder {
            return Err(error!(
                InvalidArguments,
                "{clipped} is spelt as a folder, but {} is not one. Leave the last slash out.", resolved.shown
            ));
        }
        Ok(resolved)
    }

    /// Resolves the path of a file to write, which need not exist.
    pub(crate) fn resolve_file(&self, spelling: &str, follow: Follow) -> Result<ResolvedPath> {
        let resolved = self.resolve(spelling, Access::Write, follow)?;
        if resolved.kind != Some(Kind::Dir) && is_spelt_as_folder(spelling) {
            return Err(error!(
                InvalidArguments,
                "{} is spelt as a folder, so it names no file. End it with the file's name.",
                clip(spelling, 300)
            ));
        }
        Ok(resolved)
    }

    /// Corrects the destination of a move that changes only the case or the Unicode form of a name.
    ///
    /// On a volume that ignores those, `spelling` has been resolved to the very file that is to be moved.
    pub(crate) fn respelt(&self, from: &ResolvedPath, to: ResolvedPath, spelling: &str) -> ResolvedPath {
        if to.path == from.path
            && let Some(name) = Path::new(spelling).file_name()
            && from.path.file_name().is_some_and(|old| old != name && Folded::new(old).is(name))
        {
            let path = from.path.with_file_name(name);
            return ResolvedPath { shown: self.show(&path), path, kind: None };
        }
        to
    }

    /// Resolves a path, and fails if nothing is there.
    pub(crate) fn existing(&self, spelling: &str, access: Access, follow: Follow) -> Result<ResolvedPath> {
        let resolved = self.resolve(spelling, access, follow)?;
        if resolved.kind.is_none() {
            return Err(self.missing(&resolved));
        }
        Ok(resolved)
    }

    /// Returns an unused name at the top of the root that holds `near`, where no change to a folder can affect it.
    pub(crate) fn temporary_path(&self, near: &ResolvedPath) -> Result<ResolvedPath> {
        let root = self.rules.root_of(&near.path).map_or(self.first_root(), |root| &root.path);
        let path = temporary_sibling(&root.join("spare"));
        self.resolve_path(&path, &near.shown, Access::Write, Follow::Link)
    }

    /// Resolves an absolute path. `spelling` is how error messages name it.
    pub(super) fn resolve_path(
        &self,
        path: &Path,
        spelling: &str,
        access: Access,
        follow: Follow,
    ) -> Result<ResolvedPath> {
        let mut resolver = Resolver::new(&self.rules, spelling, access);
        let (path, kind) = resolver.resolve(path, follow)?;
        if let Some(reason) = self.rules.refusal(&path, kind == Some(Kind::Dir), access) {
            let through = if resolver.links_followed > 0 { " leads through a symlink to a path that" } else { "" };
            return Err(error!(Denied, "{spelling}{through} {reason}. Use another path, or ask the user."));
        }
        if access == Access::Write && resolver.has_invalid_parent {
            return Err(error!(
                NotFound,
                "{spelling} names nothing, since what stands before its `..` is not a folder. Give a path without `..`."
            ));
        }
        Ok(ResolvedPath { shown: self.show(&path), path, kind })
    }

    /// Turns a spelling into an absolute path, without looking at the disk.
    pub(crate) fn parse(&self, spelling: &str) -> Result<PathBuf> {
        let in_url = path::from_file_url(spelling).map_err(|problem| error!(InvalidArguments, "{problem}"))?;
        let (base, rest) = if let Some(local) = in_url {
            (self.first_root(), local)
        } else if let Some(in_memory) = self.split_memory(spelling) {
            in_memory
        } else if Path::new(spelling).starts_with("~") {
            let Some(home) = &self.home else {
                return Err(error!(NotFound, "~ means nothing here, since HOME is not set. Give the whole path."));
            };
            (home.as_path(), spelling[1..].trim_start_matches(is_separator).into())
        } else {
            (self.first_root(), spelling.into())
        };
        if spelling.is_empty() || path_bytes(&rest).contains(&0) {
            return Err(error!(
                InvalidArguments,
                "a path must not be empty or hold a NUL. Give `.` for the first root."
            ));
        }
        let path = path::join(base, &rest)
            .map_err(|problem| error!(InvalidArguments, "{} {problem}.", clip(spelling, 300)))?;
        if path_bytes(&path).len() > MAX_PATH_BYTES {
            return Err(error!(
                InvalidArguments,
                "a path may have at most {MAX_PATH_BYTES} bytes. Give a shorter one."
            ));
        }
        Ok(self.rules.on_host(path))
    }
}

/// Whether the spelling ends as only a folder's can.
fn is_spelt_as_folder(spelling: &str) -> bool {
    spelling.rsplit_once(is_separator).is_some_and(|(_, last)| matches!(last, "" | "." | ".."))
}
