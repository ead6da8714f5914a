//! On whose behalf a call is made.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};

use crate::os::path::RealPath;
use crate::outcome::{Result, ToolError, error};
use crate::text::clip;

/// On whose behalf a call is made. The default is the host itself, which may call every tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Caller {
    /// With `session_id`, the owner of the caller's jobs, changes and approvals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    /// One of the user's conversations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// The permissions that the caller holds. A tool that needs another, or names none, is hidden.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal: Option<BTreeSet<String>>,
    /// The folders within the kit's roots that the caller keeps to. Relative paths start at the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roots: Option<Vec<String>>,
    /// Whether the caller may change nothing, as in a kit with the setting `read_only`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

impl Caller {
    /// Sets the user.
    pub fn with_user_id(self, user_id: impl Into<String>) -> Self {
        Self { user_id: Some(user_id.into()), ..self }
    }

    /// Sets the user's conversation.
    pub fn with_session_id(self, session_id: impl Into<String>) -> Self {
        Self { session_id: Some(session_id.into()), ..self }
    }

    /// Sets the permissions that the caller holds.
    pub fn with_principal(self, permissions: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { principal: Some(permissions.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the folders that the caller keeps to.
    pub fn with_roots(self, roots: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let roots = roots.into_iter().map(|root| root.as_ref().to_string_lossy().into_owned());
        Self { roots: Some(roots.collect()), ..self }
    }

    /// Sets whether the caller may change nothing.
    pub fn with_read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Gives this caller, restricted `by` another. A missing id can be filled in, but none can be exchanged.
    pub(crate) fn narrowed(mut self, by: Self) -> Result<Self> {
        self.user_id = narrowed_id("user_id", self.user_id, by.user_id)?;
        self.session_id = narrowed_id("session_id", self.session_id, by.session_id)?;
        self.principal = match (self.principal, by.principal) {
            (Some(own), Some(other)) => Some(&own & &other),
            (own, other) => own.or(other),
        };
        self.roots = match (self.roots, by.roots) {
            (Some(own), Some(other)) => Some(common_roots(&own, &other)?),
            (own, other) => own.or(other),
        };
        self.read_only |= by.read_only;
        Ok(self)
    }

    /// Like [`Self::narrowed`], but a root that reaches beyond this caller's is an error, and is not cut down to them.
    pub(crate) fn strictly_narrowed(self, by: Self) -> Result<Self> {
        if let Some(own) = &self.roots
            && let Some(wider) = by.roots.iter().flatten().find(|root| within(own, root).is_none())
        {
            return Err(outside_roots(wider));
        }
        self.narrowed(by)
    }

    /// Whether the caller may do what needs `permission`. With a principal, it may not do what names none.
    pub(crate) fn may(&self, permission: Option<&str>) -> bool {
        let Some(held) = &self.principal else { return true };
        permission.is_some_and(|permission| held.contains(permission))
    }

    /// A key that is equal for callers who own the same things. It is a hash, since it is used in file names.
    pub(crate) fn owner(&self) -> String {
        if self.user_id.is_none() && self.session_id.is_none() {
            return String::new();
        }
        let identity = serde_json::json!([self.user_id, self.session_id]).to_string();
        blake3::hash(identity.as_bytes()).to_hex()[..32].to_owned()
    }

    /// Whether it has less of the file system than its kit.
    pub(crate) fn has_own_workspace(&self) -> bool {
        self.roots.is_some() || self.read_only
    }

    /// Whether it has the ids of `other`, and may read and write wherever that may. Only then can it use the other's
    /// jobs, which would otherwise be a way out of its own roots.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let covers_roots = match (&self.roots, &other.roots) {
            (Some(own), Some(theirs)) => theirs.iter().all(|root| own.iter().any(|own| lies_in(root, own))),
            (own, _) => own.is_none(),
        };
        let has_same_ids = self.user_id == other.user_id && self.session_id == other.session_id;
        has_same_ids && covers_roots && (other.read_only || !self.read_only)
    }

    pub(crate) fn is_host(&self) -> bool {
        *self == Self::default()
    }
}

fn narrowed_id(key: &str, own: Option<String>, other: Option<String>) -> Result<Option<String>> {
    if own.is_some() && other.is_some() && own != other {
        return Err(error!(Denied, "this caller already has another `{key}`, and a caller can only be narrowed."));
    }
    Ok(own.or(other))
}

/// The folders that lie within both lists, in the order of `other`.
fn common_roots(own: &[String], other: &[String]) -> Result<Vec<String>> {
    let mut common = Vec::new();
    for root in other {
        match within(own, root) {
            Some(root) => common.push(root),
            None => common.extend(own.iter().filter(|own| lies_in(own, root)).cloned()),
        }
    }
    match other.first() {
        Some(root) if common.is_empty() => Err(outside_roots(root)),
        _ => Ok(common),
    }
}

/// Spells `root` as a path within one of `own`, if it is one. A relative path starts at the first.
///
/// This looks at names. The workspace later refuses a root that leads through a symlink in one of the kit's.
fn within(own: &[String], root: &str) -> Option<String> {
    let is_inside = |path: &String| own.iter().any(|own| lies_in(path, own));
    let joined = Path::new(own.first()?).join(root);
    let spelt = joined.to_string_lossy().into_owned();
    if is_inside(&spelt) {
        return Some(spelt);
    }
    Some(joined.real_path().ok()?.to_string_lossy().into_owned()).filter(is_inside)
}

fn lies_in(path: &str, folder: &str) -> bool {
    let path = Path::new(path);
    path.starts_with(folder) && path.components().all(|part| part != Component::ParentDir)
}

fn outside_roots(root: &str) -> ToolError {
    error!(Denied, "{} is not within this caller's `roots`, and a caller can only be narrowed.", clip(root, 300))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_roots(roots: &[&str]) -> Caller {
        Caller { roots: Some(roots.iter().map(|root| root.to_string()).collect()), ..Caller::default() }
    }

    #[test]
    fn narrowing_never_gives_a_folder_that_either_caller_lacks() {
        let folders = ["/w", "/w/a", "/w/a/x", "/w/ab", "/w/b", "/w/a/../b", "/v"];
        let mut random = fastrand::Rng::with_seed(3);
        let mut caller = || {
            let roots: Vec<_> = (0..random.usize(0..3)).map(|_| random.choice(folders).unwrap()).collect();
            Caller { read_only: random.bool(), ..with_roots(&roots) }
        };
        let mut merged_count = 0;
        for _ in 0..2000 {
            let (own, other) = (caller(), caller());
            let Ok(merged) = own.clone().narrowed(other.clone()) else { continue };
            assert!(own.covers(&merged) && other.covers(&merged), "{own:?} by {other:?}");
            merged_count += 1;
        }
        assert!(merged_count > 500);
    }

    #[test]
    fn a_wider_root_is_cut_down_or_refused() {
        assert_eq!(with_roots(&["/w/a"]).narrowed(with_roots(&["/w"])).ok(), Some(with_roots(&["/w/a"])));
        assert!(with_roots(&["/w/a"]).strictly_narrowed(with_roots(&["/w"])).is_err());
        assert!(with_roots(&["/w/a"]).narrowed(with_roots(&["/w/b"])).is_err());
    }
}
