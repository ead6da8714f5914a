//! Tells whether the files that restrictions were made from are still the same.
//!
//! A mount or a Landlock rule is about a file and not about its name, so it does not follow a file that is replaced.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::os::sandbox::Policy;

/// A path's device and inode and, if its entries matter, its time of modification. It is `None` for a missing path.
type Stamp = Option<(u64, u64, i64, i64)>;

/// Each path, whether its entries matter, and its stamp.
pub(super) struct Stamps(Vec<(PathBuf, bool, Stamp)>);

impl Stamps {
    /// Notes the state of the paths in `policy`, and the entries of the `listed` folders.
    pub(super) fn take(policy: &Policy, listed: &[&Path]) -> Self {
        let sockets = policy.sockets.iter().flatten().map(PathBuf::as_path);
        let paths = policy.boundaries().map(|(path, _)| path).chain(sockets).map(|path| (path, false));
        let all = paths.chain(listed.iter().map(|folder| (*folder, true)));
        Self(all.map(|(path, is_listed)| (path.into(), is_listed, stamp(path, is_listed))).collect())
    }

    pub(super) fn are_current(&self) -> bool {
        self.changed().next().is_none()
    }

    /// Whether nothing has changed but the entries of folders like /tmp, which every program writes to all the time.
    pub(super) fn are_nearly_current(&self) -> bool {
        const STICKY: u32 = 0o1000;
        let is_shared = |folder: &Path| folder.metadata().is_ok_and(|metadata| metadata.mode() & STICKY != 0);
        self.changed().all(|(path, is_listed, _)| *is_listed && is_shared(path))
    }

    fn changed(&self) -> impl Iterator<Item = &(PathBuf, bool, Stamp)> {
        self.0.iter().filter(|(path, is_listed, earlier)| stamp(path, *is_listed) != *earlier)
    }
}

fn stamp(path: &Path, is_listed: bool) -> Stamp {
    let metadata = path.symlink_metadata().ok()?;
    let (seconds, nanoseconds) = if is_listed { (metadata.mtime(), metadata.mtime_nsec()) } else { (0, 0) };
    Some((metadata.dev(), metadata.ino(), seconds, nanoseconds))
}
