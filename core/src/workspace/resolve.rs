//! Turns any spelling of a path into the one real path that it names, and judges it.

mod new_names;
mod repository;

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use super::Workspace;
use super::staging::sibling;
use super::sys::{self, Kind};
use crate::outcome::{Result, ToolError, error};
use crate::policy::Access;
use crate::text::{clip, fold_name};
pub(super) use repository::repository_top;

const MAX_PATH_BYTES: usize = 4095;
const MAX_LINKS: usize = 40;

/// Whether a symlink at the end of a path stands for its target, or for itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Follow {
    Target,
    Link,
}

/// A path that the rules allow.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    /// Absolute, and through no symlink.
    pub(crate) path: PathBuf,
    pub(crate) shown: String,
    /// What was there when it was resolved.
    pub(crate) kind: Option<Kind>,
}

impl Workspace {
    pub(crate) fn resolve(&self, spelling: &str, access: Access, follow: Follow) -> Result<Place> {
        let place = self.resolve_path(&self.parse(spelling)?, &clip(spelling, 300), access, follow)?;
        let is_folder = place.kind == Some(Kind::Dir) || (place.kind == Some(Kind::Symlink) && place.path.is_dir());
        if access == Access::Write && names_folder(spelling) && place.kind.is_some() && !is_folder {
            return Err(error!(
                InvalidArguments,
                "{} is spelt as a folder, but {} is not one.",
                clip(spelling, 300),
                place.shown
            ));
        }
        Ok(place)
    }

    /// Like [`Self::resolve`], for a file to write, which need not exist.
    pub(crate) fn resolve_file(&self, spelling: &str, follow: Follow) -> Result<Place> {
        let place = self.resolve(spelling, Access::Write, follow)?;
        if place.kind != Some(Kind::Dir) && names_folder(spelling) {
            return Err(error!(
                InvalidArguments,
                "{} is spelt as a folder, so it names no file. End it with the file's name.",
                clip(spelling, 300)
            ));
        }
        Ok(place)
    }

    pub(super) fn resolve_path(&self, path: &Path, spelling: &str, access: Access, follow: Follow) -> Result<Place> {
        let mut resolver = Resolver { workspace: self, spelling, access, links: 0, climbs_from_nothing: false };
        let (path, kind) = resolver.walk(PathBuf::from("/"), path, Path::new(""), follow)?;
        if let Some(reason) = self.rules.refusal(&path, kind == Some(Kind::Dir), access) {
            let through = if resolver.links > 0 { " leads through a symlink to a path that" } else { "" };
            return Err(error!(Denied, "{spelling}{through} {reason}."));
        }
        if access == Access::Write && resolver.climbs_from_nothing {
            return Err(error!(
                NotFound,
                "{spelling} names nothing, since what stands before its `..` is not a folder."
            ));
        }
        Ok(Place { shown: self.show(&path), path, kind })
    }

    /// Like [`Self::resolve`], for something that must be there.
    pub(crate) fn existing(&self, spelling: &str, access: Access, follow: Follow) -> Result<Place> {
        let place = self.resolve(spelling, access, follow)?;
        if place.kind.is_none() {
            return Err(self.missing(&place));
        }
        Ok(place)
    }

    /// An unused name at the top of the root that holds `place`, where no change to a folder reaches it.
    pub(crate) fn spare_place(&self, place: &Place) -> Result<Place> {
        let root = self.rules.root_of(&place.path).map_or(self.base(), |root| &root.path);
        self.resolve_path(&sibling(&root.join("spare")), &place.shown, Access::Write, Follow::Link)
    }

    pub(crate) fn missing(&self, place: &Place) -> ToolError {
        match self.look_alike(place) {
            Some(other) => mistaken(&place.shown, &other),
            None => error!(NotFound, "{} does not exist. {}", place.shown, self.advice),
        }
    }

    /// The one readable path that differs from `place` only in Unicode form or in a kind of space or quote.
    pub(crate) fn look_alike(&self, place: &Place) -> Option<Place> {
        let mut path = self.rules.root_of(&place.path)?.path.clone();
        for name in place.path.strip_prefix(&path).ok()? {
            if path.join(name).symlink_metadata().is_ok() {
                path.push(name);
                continue;
            }
            let wanted = fold_name(name.to_str()?);
            let mut alike = sys::list_path(&path).ok()?;
            alike.retain(|(name, _)| name.to_str().is_some_and(|name| fold_name(name) == wanted));
            let [(only, _)] = &alike[..] else { return None };
            path.push(only);
        }
        self.resolve_path(&path, "", Access::Read, Follow::Target).ok().filter(|found| found.kind.is_some())
    }

    pub(crate) fn parse(&self, spelling: &str) -> Result<PathBuf> {
        let path = if spelling.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:/")) {
            let rest = &spelling[5..];
            let local = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
            if !local.starts_with('/') {
                return Err(error!(InvalidArguments, "a file URL must name this machine, as in file:///folder/name."));
            }
            PathBuf::from(OsString::from_vec(percent_encoding::percent_decode_str(local).collect()))
        } else if spelling == "~" || spelling.starts_with("~/") {
            let home =
                self.home.as_ref().ok_or_else(|| error!(NotFound, "~ means nothing here, since HOME is not set."))?;
            home.join(spelling[1..].trim_start_matches('/'))
        } else {
            self.base().join(spelling)
        };
        if spelling.is_empty() || path.as_os_str().as_encoded_bytes().contains(&0) {
            return Err(error!(InvalidArguments, "a path must not be empty or hold a NUL."));
        }
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(error!(InvalidArguments, "a path may have at most {MAX_PATH_BYTES} bytes."));
        }
        Ok(path)
    }
}

/// Whether the spelling ends as only a folder's can.
fn names_folder(spelling: &str) -> bool {
    spelling.ends_with('/') || spelling.ends_with("/.") || spelling.ends_with("/..")
}

fn mistaken(shown: &str, other: &Place) -> ToolError {
    error!(NotFound, "{shown} does not exist, but a name that looks the same does. Copy it exactly: {}", other.shown)
}

struct Resolver<'a> {
    workspace: &'a Workspace,
    spelling: &'a str,
    access: Access,
    links: usize,
    /// A `..` came after a file, or ended a path through a missing folder.
    climbs_from_nothing: bool,
}

impl Resolver<'_> {
    /// Follows `path` from the real folder `real`. `beyond` is what the whole spelling has after it.
    fn walk(
        &mut self,
        mut real: PathBuf,
        path: &Path,
        beyond: &Path,
        follow: Follow,
    ) -> Result<(PathBuf, Option<Kind>)> {
        let mut parts = path.components();
        let mut kind = Some(Kind::Dir);
        while let Some(part) = parts.next() {
            match part {
                Component::Normal(name) => real.push(name),
                Component::ParentDir => {
                    let is_last = parts.clone().next().is_none();
                    let is_folder = kind.map_or(!is_last, |kind| kind == Kind::Dir);
                    // What lies outside the roots must not change the answer.
                    self.climbs_from_nothing |=
                        !is_folder && self.workspace.rules.refusal(&real, false, Access::Read).is_none();
                    real.pop();
                }
                Component::RootDir => real = PathBuf::from("/"),
                Component::CurDir | Component::Prefix(_) => continue,
            }
            kind = self.kind_at(&real)?;
            if kind == Some(Kind::Symlink) && (follow == Follow::Target || parts.clone().next().is_some()) {
                (real, kind) = self.follow(real, &parts.as_path().join(beyond))?;
            }
        }
        Ok((real, kind))
    }

    fn follow(&mut self, link: PathBuf, beyond: &Path) -> Result<(PathBuf, Option<Kind>)> {
        let rules = &self.workspace.rules;
        let (spelling, inside) = (self.spelling, rules.root_of(&link).is_some());
        self.links += 1;
        if self.links > MAX_LINKS {
            return Err(error!(Failed, "{spelling} leads round a loop of symlinks."));
        }
        let target = std::fs::read_link(&link)
            .map_err(|_| error!(Conflict, "{spelling} changed during the call. Try again."))?;
        let (real, kind) = self.walk(link.parent().unwrap_or(&link).to_owned(), &target, beyond, Follow::Target)?;
        // A denied name stays denied when it is a link: `.env` is a secret wherever it is kept.
        let names = beyond.components().take_while(|part| matches!(part, Component::Normal(_)));
        let by_name: PathBuf = link.components().chain(names).collect();
        if let Some(reason) = rules.refusal_by_name(&by_name, by_name == link && kind == Some(Kind::Dir), self.access) {
            return Err(error!(Denied, "{spelling} {reason}."));
        }
        if let Some(reason) = rules.refusal(&real, kind == Some(Kind::Dir), Access::Read).filter(|_| inside) {
            return Err(error!(Denied, "{spelling} leads through a symlink to a path that {reason}."));
        }
        Ok((real, kind))
    }

    fn kind_at(&self, path: &Path) -> Result<Option<Kind>> {
        let rules = &self.workspace.rules;
        if rules.roots.iter().any(|root| root.path.starts_with(path)) {
            return Ok(Some(Kind::Dir));
        }
        let as_spelt = |stat| if sys::IGNORES_SPELLING { sys::require_listed(path).map(|()| stat) } else { Ok(stat) };
        match rustix::fs::lstat(path).map_err(std::io::Error::from).and_then(as_spelt) {
            Ok(stat) => Ok(Some(sys::Metadata::from(stat).kind)),
            // A forbidden path gets the same answer whatever is there.
            Err(error) if sys::is_absence(&error) || rules.refusal(path, false, Access::Read).is_some() => Ok(None),
            Err(error) => Err(sys::failure(&error, self.spelling)),
        }
    }
}
