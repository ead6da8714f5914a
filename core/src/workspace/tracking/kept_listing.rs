//! Lends the snapshot's listing to a walk.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Tracker;
use crate::os::fs::Kind;
use crate::workspace::Workspace;

/// What tracking knows of the folders that had not changed when a walk began.
///
/// A walk never waits for the snapshot, which a scan may hold for seconds. It reads the disk instead.
pub(in crate::workspace) struct KeptListing<'a> {
    tracker: &'a Tracker,
    stale: HashSet<PathBuf>,
}

impl<'a> KeptListing<'a> {
    pub(in crate::workspace) fn of(workspace: &'a Workspace) -> Option<Self> {
        let tracker = workspace.tracker.existing()?;
        let mut session = tracker.session.try_lock().ok()?;
        let stale = session.as_mut()?.snapshot.stale_folders()?;
        Some(Self { tracker, stale })
    }

    /// Returns the entries of `folder` sorted by name, unless they have to be read from the disk.
    pub(in crate::workspace) fn entries(&self, folder: &Path) -> Option<Vec<(Arc<OsStr>, Kind)>> {
        if self.stale.contains(folder) {
            return None;
        }
        let session = self.tracker.session.try_lock().ok()?;
        session.as_ref()?.snapshot.names_in(folder)
    }
}
