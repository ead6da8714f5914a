//! A list of protected paths that can grow after a kit is made, because a kit that mounts it adds its own.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// An append-only list of paths, which its clones share.
///
/// It is read for every entry of a search, so it is a linked list that can be read without a lock.
#[derive(Clone)]
pub(crate) struct SharedPaths(Arc<Link>);

struct Link {
    paths: Vec<PathBuf>,
    next: OnceLock<SharedPaths>,
}

impl SharedPaths {
    pub(super) fn new(paths: Vec<PathBuf>) -> Self {
        Self(Arc::new(Link { paths, next: OnceLock::new() }))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &PathBuf> {
        let links = std::iter::successors(Some(self), |link| link.0.next.get());
        links.flat_map(|link| &link.0.paths)
    }

    /// Appends those paths of `other` that the list lacks.
    pub(super) fn include(&self, other: &Self) {
        let missing: Vec<_> = other.iter().filter(|path| self.iter().all(|own| own != *path)).cloned().collect();
        if missing.is_empty() {
            return;
        }
        // Each link is offered the new one in turn, and the first that has no successor takes it.
        let new = Self::new(missing);
        let mut link = self;
        while !Arc::ptr_eq(&link.0, &new.0) {
            link = link.0.next.get_or_init(|| new.clone());
        }
    }
}
