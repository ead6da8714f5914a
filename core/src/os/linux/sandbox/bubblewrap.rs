//! Bubblewrap: a mount wherever the permission changes, in new mount and PID namespaces.
//!
//! A keeper runs inside as process 1. A command can then neither kill it nor see processes outside, signals reach the
//! command and not bubblewrap, and the kernel ends whatever that keeper leaves.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::{SHARED_MEMORY, SYSTEM_PATHS};
use crate::os::process::probe;
use crate::os::sandbox::{Network, Permission, Policy, Unavailable};
use crate::os::shortage::is_temporary;

/// Runs a trial command, because containers and some distributions withhold the namespaces.
pub(super) fn check(program: &Path) -> Result<(), Unavailable> {
    let mut trial = command_line(program, &Policy::new(Permission::Read, Network::Off), Path::new("/"));
    trial.extend(["/bin/sh", "-c", "echo confined"].map(OsString::from));
    match probe(&trial, []) {
        Ok(output) if output.trim_end().ends_with("confined") => Ok(()),
        Ok(output) => Err(Unavailable {
            reason: "bubblewrap does not work here".into(),
            is_temporary: reports_shortage(&output),
            output: Some(output),
        }),
        Err(error) => Err(Unavailable {
            reason: format!("bubblewrap does not start ({error})"),
            is_temporary: is_temporary(&error),
            output: None,
        }),
    }
}

/// Whether the trial's output says that it failed for a shortage. It ran with no locale, so that is in English.
fn reports_shortage(output: &str) -> bool {
    const PHRASES: [&str; 9] = [
        "too many open files",
        "no file descriptors available",
        "resource temporarily unavailable",
        "cannot fork",
        "cannot allocate memory",
        "out of memory",
        // The dynamic loader prints EMFILE and ENFILE as numbers, and has a message of its own for ENOMEM.
        "error 24",
        "error 23",
        "failed to map segment",
    ];
    let output = output.to_ascii_lowercase();
    PHRASES.iter().any(|phrase| output.contains(phrase))
}

/// Removes the symlinks and files that commands have left where a kept entry of a replaced folder is to be mounted.
/// Bubblewrap would follow such a link.
pub(super) fn clear_mount_points(policy: &Policy) {
    for replacement in policy.replacements() {
        for entry in &replacement.kept {
            let point = replacement.source.join(entry.file_name().unwrap_or_default());
            if point.symlink_metadata().is_ok_and(|found| found.is_symlink() || found.is_dir() != entry.is_dir()) {
                let _ = std::fs::remove_file(&point).or_else(|_| std::fs::remove_dir(&point));
            }
        }
    }
}

/// The words that go before a command, so that it runs in `folder` under `policy`.
pub(super) fn command_line(program: &Path, policy: &Policy, folder: &Path) -> Vec<OsString> {
    let mut words: Vec<OsString> = vec![program.into(), "--unshare-pid".into(), "--as-pid-1".into()];
    let mut push = |option: &str, paths: &[&Path]| {
        words.push(option.into());
        words.extend(paths.iter().map(OsString::from));
    };
    if policy.network != Network::On {
        push("--unshare-net", &[]);
    }
    if policy.has_own_ipc {
        push("--unshare-ipc", &[]);
    }

    let mut empty_folders = Vec::new();
    let mut pinned = BTreeSet::new();
    for (path, permission) in policy.boundaries() {
        // A mount moves with the folder that holds it, and the next command would find it unprotected. A folder that
        // is itself a mount cannot be renamed, so each such folder is mounted onto itself.
        for outer in policy.renamable_ancestors(path) {
            if pinned.insert(outer) {
                push("--bind", &[outer, outer]);
            }
        }
        if let Some(replacement) = policy.replacement(path) {
            push("--bind", &[&replacement.source, path]);
            continue;
        }
        let is_root = path.parent().is_none();
        match permission {
            // These two only try, because one root that has been deleted must not stop the commands in another.
            Permission::Write if path.starts_with("/dev") => push("--dev-bind-try", &[path, path]),
            Permission::Write => push("--bind-try", &[path, path]),
            Permission::Read => push("--ro-bind", &[path, path]),
            // Bubblewrap starts with an empty root.
            Permission::Hidden if is_root => empty_folders.push(path),
            Permission::Hidden if path.is_dir() => {
                push("--tmpfs", &[path]);
                empty_folders.push(path);
            }
            Permission::Hidden => push("--ro-bind", &[Path::new("/dev/null"), path]),
        }
        if is_root {
            push("--dev", &[Path::new("/dev")]);
            push("--proc", &[Path::new("/proc")]);
        }
    }

    if policy.hides_by_default() {
        // The policy has only canonical paths, so a link such as /bin to /usr/bin has to be made again.
        for link in SYSTEM_PATHS.iter().map(Path::new) {
            if let Ok(target) = link.read_link()
                && policy.permission(link) == Permission::Hidden
            {
                push("--symlink", &[&target, link]);
            }
        }
        // Shared memory goes to disk, because files in memory would not count against the memory limit.
        push("--bind", &[folder, Path::new(SHARED_MEMORY)]);
        empty_folders.push(Path::new("/dev"));
    }

    // These become read-only last, since a path that is shown after all may need a mount point inside one.
    for path in empty_folders {
        push("--remount-ro", &[path]);
    }
    push("--chdir", &[folder]);
    push("--", &[]);
    words
}
