//! Keeps undo data within its limits of number, size and age.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::{Stage, WRITTEN, list_records};
use crate::workspace::own_entries;
use crate::workspace::record::CONTENTS;

pub(in crate::workspace) const MAX_CHANGES: usize = 2000;
/// What is kept for a root that nobody has changed for this long is deleted.
pub(in crate::workspace) const MAX_IDLE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Deletes the oldest changes that are past the limits, but never the newest. Returns the bytes that are left.
///
/// The last change to go leaves an empty file, from which any process can tell that a mark lies too far back.
pub(super) fn prune(folder: &Path, max_bytes: u64) -> io::Result<u64> {
    let records = list_records(folder)?;
    let mut counted = HashSet::new();
    let mut kept_bytes = 0;
    let mut kept_count = 0;
    for record in records.iter().rev().take(MAX_CHANGES).take_while(|record| record.stage != Stage::Pruned) {
        let path = record.path_in(folder);
        let size = path.metadata()?.len() + uncounted_bytes(&path.with_extension(CONTENTS), &mut counted);
        if kept_count > 0 && kept_bytes + size > max_bytes {
            break;
        }
        kept_bytes += size;
        kept_count += 1;
    }

    let Some((newest, older)) = records[..records.len() - kept_count].split_last() else { return Ok(kept_bytes) };
    let trace = newest.path_in(folder).with_extension(Stage::Pruned.extension());
    fs::rename(newest.path_in(folder), &trace)?;
    fs::File::create(&trace)?;
    remove_folders_of(&trace);
    for record in older {
        let path = record.path_in(folder);
        remove_folders_of(&path);
        fs::remove_file(path)?;
    }
    Ok(kept_bytes)
}

/// Adds up the large contents of one change. Changes share these through hard links, so each is counted only once.
fn uncounted_bytes(contents: &Path, counted: &mut HashSet<OsString>) -> u64 {
    let mut bytes = 0;
    for file in own_entries(contents) {
        if counted.insert(file.file_name()) {
            bytes += file.metadata().map_or(0, |metadata| metadata.len());
        }
    }
    bytes
}

/// Deletes the folders that go with the file `record`.
pub(super) fn remove_folders_of(record: &Path) {
    for extension in [WRITTEN, CONTENTS] {
        let _ = fs::remove_dir_all(record.with_extension(extension));
    }
}

/// Deletes the folders in `parent` that have not changed for [`MAX_IDLE`].
pub(in crate::workspace) fn remove_idle_folders(parent: &Path) {
    for folder in own_entries(parent) {
        if is_idle(&folder.path()) {
            let _ = fs::remove_dir_all(folder.path());
        }
    }
}

/// Whether `path` has not changed for [`MAX_IDLE`].
pub(in crate::workspace) fn is_idle(path: &Path) -> bool {
    let modified = path.symlink_metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified.elapsed().is_ok_and(|idle| idle > MAX_IDLE))
}
