//! Follows the symlinks and `..` of a path by hand, so that the path rules can be applied to each link on the way.

use std::path::{Component, Path, PathBuf};

use super::Follow;
use crate::os::fs::{self, Kind};
use crate::os::path::is_remote;
use crate::outcome::{Result, error};
use crate::policy::{Access, PathRules};
use crate::workspace::failure;

const MAX_LINKS: usize = 40;

/// A real path, and what is there.
type Found = (PathBuf, Option<Kind>);

/// The state of resolving one path.
pub(super) struct Resolver<'a> {
    rules: &'a PathRules,
    /// How error messages name the path.
    spelling: &'a str,
    access: Access,
    pub(super) links_followed: usize,
    /// Whether a `..` came after a file, or ended a path through a missing folder.
    pub(super) has_invalid_parent: bool,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(rules: &'a PathRules, spelling: &'a str, access: Access) -> Self {
        Self { rules, spelling, access, links_followed: 0, has_invalid_parent: false }
    }

    /// Resolves the absolute `path`. The caller must still check the result against the rules.
    pub(super) fn resolve(&mut self, path: &Path, follow: Follow) -> Result<Found> {
        self.resolve_from(PathBuf::from("/"), path, Path::new(""), follow)
    }

    /// Follows `path` from the real folder `real`. If `path` is a link's target, `rest` is what came after the link.
    fn resolve_from(&mut self, mut real: PathBuf, path: &Path, rest: &Path, follow: Follow) -> Result<Found> {
        let mut components = path.components();
        let mut kind = Some(Kind::Dir);
        while let Some(component) = components.next() {
            let is_last = components.clone().next().is_none();
            match component {
                Component::Normal(name) => real.push(name),
                Component::ParentDir => {
                    let leaves_a_folder = match kind {
                        Some(kind) => kind == Kind::Dir,
                        None => !is_last,
                    };
                    // The answer must not reveal what is at a forbidden path, so only an allowed one counts.
                    if !leaves_a_folder && !self.is_forbidden(&real) {
                        self.has_invalid_parent = true;
                    }
                    real.pop();
                }
                Component::RootDir => real.push(component),
                Component::Prefix(_) => {
                    real.push(component);
                    continue;
                }
                Component::CurDir => continue,
            }
            kind = self.kind_at(&mut real)?;
            if kind == Some(Kind::Symlink) && (follow == Follow::Target || !is_last) {
                (real, kind) = self.follow_link(&real, &components.as_path().join(rest))?;
            }
        }
        Ok((real, kind))
    }

    /// Resolves the target of `link`. `rest` is what the whole path has after the link.
    fn follow_link(&mut self, link: &Path, rest: &Path) -> Result<Found> {
        let spelling = self.spelling;
        self.links_followed += 1;
        if self.links_followed > MAX_LINKS {
            return Err(error!(
                Failed,
                "{spelling} leads round a loop of symlinks. Delete one of them, or use another path."
            ));
        }
        let Ok(target) = fs::read_link(link) else {
            return Err(error!(Conflict, "{spelling} changed during the call. Try again."));
        };
        // A command wrote the target as it sees the file system.
        let target = self.rules.on_host(target);
        let folder = link.parent().unwrap_or(link).to_owned();
        let (real, kind) = self.resolve_from(folder, &target, rest, Follow::Target)?;
        let is_dir = kind == Some(Kind::Dir);

        // A denied name stays denied when it is a link: `.env` is a secret wherever it is kept.
        let later_names = rest.components().take_while(|component| matches!(component, Component::Normal(_)));
        let through_link: PathBuf = link.components().chain(later_names).collect();
        if let Some(reason) = self.rules.refusal_by_name(&through_link, through_link == link && is_dir, self.access) {
            return Err(error!(Denied, "{spelling} {reason}. Use another path, or ask the user."));
        }
        if self.rules.root_of(link).is_some()
            && let Some(reason) = self.rules.refusal(&real, is_dir, Access::Read)
        {
            return Err(error!(
                Denied,
                "{spelling} leads through a symlink to a path that {reason}. Use another path, or ask the user."
            ));
        }
        Ok((real, kind))
    }

    /// Returns what is at `path`, without following a symlink there, and corrects its last name to the one on disk.
    ///
    /// Another case or Unicode form of a name, or a short name on Windows, would otherwise get round a rule about it.
    fn kind_at(&self, path: &mut PathBuf) -> Result<Option<Kind>> {
        let roots = || self.rules.roots.iter().map(|root| &root.path);
        // A root's path is real, so it and the folders above it need no system call.
        if roots().any(|root| root.starts_with(&path)) {
            return Ok(Some(Kind::Dir));
        }
        if is_remote(path) && !roots().any(|root| root.components().next() == path.components().next()) {
            return Ok(None);
        }
        match fs::look_up(path) {
            Ok(kind) => Ok(Some(kind)),
            // A forbidden path gets the same answer whatever is there.
            Err(error) if fs::is_missing(&error) || self.is_forbidden(path) => Ok(None),
            Err(error) => Err(failure(&error, self.spelling)),
        }
    }

    fn is_forbidden(&self, path: &Path) -> bool {
        self.rules.refusal(path, false, Access::Read).is_some()
    }
}
