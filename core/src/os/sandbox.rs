//! Turns what a command may touch into the restrictions that it starts under.
//!
//! A [`Policy`] is plain data, and the same on every platform. An [`Engine`] is a [`Backend`] that has been found to
//! work on this machine. It compiles a policy into [`Restrictions`], which only the platform's launcher understands.
//! On Linux it can also make a [`KeptSandbox`], in which any number of commands start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[cfg(target_os = "linux")]
pub(crate) use super::linux::sandbox::KeptSandbox;
#[cfg(not(target_os = "linux"))]
pub(crate) use super::no_kept_sandbox::KeptSandbox;
#[cfg(feature = "cli")]
pub(crate) use super::platform::sandbox::has_cgroups;
pub(crate) use super::platform::sandbox::{
    BACKENDS, Engine, Restrictions, SHARED_MEMORY, SYSTEM_PATHS, TEMP_NAME_VARIABLE,
};
use crate::os::path::RealPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backend {
    Bubblewrap,
    Landlock,
    Seatbelt,
}

/// Why a back end cannot be used.
pub(crate) struct Unavailable {
    pub(crate) reason: String,
    /// What a trial of the back end printed, if it got that far.
    pub(crate) output: Option<String>,
    /// A shortage was the cause, so a later try may succeed.
    pub(crate) is_temporary: bool,
}

impl Unavailable {
    pub(super) fn permanently(reason: &str) -> Self {
        Self { reason: reason.into(), output: None, is_temporary: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Network {
    Off,
    /// The only way out is through our proxy. A back end that has no network of its own opens these ports of the
    /// host's loopback.
    Proxy {
        ports: Vec<u16>,
    },
    On,
}

/// What a command may do with a path. The order is from the most rights to the fewest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Permission {
    Write,
    Read,
    Hidden,
}

/// What a confined command may do with each part of the file system, and what it may connect to.
///
/// A path's permission holds for everything below it, down to the next path that is listed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Policy {
    /// Canonical paths that exist, outer ones first. The first is `/`.
    paths: BTreeMap<PathBuf, Permission>,
    /// The hidden folders in whose place commands find another, writable one. Only bubblewrap can do that.
    replaced: Vec<Replacement>,
    pub(crate) network: Network,
    /// The canonical paths of the Unix sockets outside that may be reached, or `None` for all.
    pub(crate) sockets: Option<Vec<PathBuf>>,
    /// Commands do not share the host's System V memory, semaphores and queues.
    pub(crate) has_own_ipc: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Replacement {
    pub(crate) folder: PathBuf,
    /// What commands find there instead.
    pub(crate) source: PathBuf,
    /// The entries of `folder` that they still find in it.
    pub(crate) kept: Vec<PathBuf>,
}

impl Policy {
    pub(crate) fn new(default: Permission, network: Network) -> Self {
        let paths = BTreeMap::from([("/".into(), default)]);
        Self { paths, replaced: Vec::new(), network, sockets: None, has_own_ipc: false }
    }

    /// Puts `source` in the place of the canonical `folder`, unless that is writable anyway. This must come last.
    ///
    /// An entry of the folder stays as it was if it holds one of the `needed` paths, or one that is listed and not
    /// hidden.
    pub(crate) fn replace(&mut self, folder: &Path, source: &Path, needed: &[PathBuf]) {
        let usable = self.paths.iter().filter(|(_, permission)| **permission != Permission::Hidden);
        let mut kept = Vec::new();
        for path in usable.map(|(path, _)| path).chain(needed) {
            let Ok(inside) = path.strip_prefix(folder) else { continue };
            // The folder itself is in use.
            let Some(name) = inside.iter().next() else { return };
            let entry = folder.join(name);
            if !kept.contains(&entry) && entry.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink()) {
                kept.push(entry);
            }
        }
        if self.permission(folder) == Permission::Write {
            return;
        }
        for entry in &kept {
            self.set(entry, self.permission(entry));
        }
        self.paths.retain(|path, _| !path.starts_with(folder) || kept.iter().any(|entry| path.starts_with(entry)));
        self.set(folder, Permission::Hidden);
        self.replaced.push(Replacement { folder: folder.into(), source: source.into(), kept });
    }

    pub(crate) fn replacements(&self) -> &[Replacement] {
        &self.replaced
    }

    pub(crate) fn replacement(&self, folder: &Path) -> Option<&Replacement> {
        self.replaced.iter().find(|replacement| replacement.folder == folder)
    }

    /// Sets the permission of a canonical path, in place of any earlier one.
    pub(crate) fn set(&mut self, path: &Path, permission: Permission) {
        self.paths.insert(path.into(), permission);
    }

    /// Allows at most `permission` for whatever `path` leads to now.
    ///
    /// A path that does not exist is skipped, because masking it would leave a stray file.
    pub(crate) fn restrict(&mut self, path: &Path, permission: Permission) {
        if path.exists()
            && let Ok(real) = path.real_path()
        {
            let stricter = permission.max(self.permission(&real));
            self.paths.insert(real, stricter);
        }
    }

    pub(crate) fn permission(&self, path: &Path) -> Permission {
        let nearest = path.ancestors().find_map(|outer| self.paths.get(outer));
        nearest.copied().unwrap_or(Permission::Hidden)
    }

    /// The paths whose permission differs from their parent's, and the replaced folders with their kept entries. Outer
    /// ones come first.
    ///
    /// A back end must not act on the others: a command could swap a folder inside a writable one for a symlink.
    pub(crate) fn boundaries(&self) -> impl Iterator<Item = (&Path, Permission)> {
        let paths = self.paths.iter().map(|(path, permission)| (path.as_path(), *permission));
        paths.filter(|(path, permission)| {
            let Some(parent) = path.parent() else { return true };
            self.permission(parent) != *permission || self.replacement(path).or(self.replacement(parent)).is_some()
        })
    }

    /// Whether a writable folder lies above `path`. Landlock cannot take any right away there.
    pub(crate) fn is_below_writable(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|outer| self.paths.get(outer) == Some(&Permission::Write))
    }

    /// The writable folders above `path` that a command could rename, outer ones first.
    #[cfg(unix)]
    pub(super) fn renamable_ancestors<'a>(&self, path: &'a Path) -> Vec<&'a Path> {
        let is_writable = |path: &Path| self.permission(path) == Permission::Write;
        let in_writable_folder = path.ancestors().skip(1).take_while(|outer| outer.parent().is_some_and(is_writable));
        let mut ancestors: Vec<&Path> = in_writable_folder.filter(|outer| is_writable(outer)).collect();
        ancestors.reverse();
        ancestors
    }

    /// Whether the command sees only the paths that are listed.
    #[cfg(target_os = "linux")]
    pub(super) fn hides_by_default(&self) -> bool {
        self.permission(Path::new("/")) == Permission::Hidden
    }
}
