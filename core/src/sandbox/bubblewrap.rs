//! Bubblewrap: a mount for each change of rights, in new mount and PID namespaces.
//!
//! The keeper runs inside as process 1. The command can then neither kill it nor see other
//! processes, signals reach the command and not bubblewrap, and the kernel ends whatever the keeper leaves.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::Probe;
use super::layout::{Layout, Right};
use super::shortage::{Unavailable, is_passing, tells_of_shortage};
use crate::policy::Variables;

/// Containers and some distributions withhold the namespaces, so it is tried.
pub(super) fn find(program: Option<PathBuf>, probe: Probe) -> Result<PathBuf, Unavailable> {
    let program = program.ok_or_else(|| Unavailable::ForGood("bubblewrap (bwrap) is not on PATH".into()))?;
    let mut trial = command(&program, &Layout::new(Right::Read, false), Path::new("/"));
    trial.extend(["/bin/sh", "-c", "echo confined"].map(OsString::from));
    let (why, passes) = match probe(&trial, &Variables::default()) {
        Ok(output) if output.trim_end().ends_with("confined") => return Ok(program),
        Ok(output) => {
            let complaint = crate::text::clip(output.trim(), 200);
            (format!("bubblewrap does not work here ({complaint})"), tells_of_shortage(&output))
        }
        Err(error) => (format!("bubblewrap does not start ({error})"), is_passing(&error)),
    };
    Err(if passes { Unavailable::ForNow(why) } else { Unavailable::ForGood(why) })
}

pub(super) fn command(program: &Path, layout: &Layout, folder: &Path) -> Vec<OsString> {
    let mut words: Vec<OsString> = vec![program.into(), "--unshare-pid".into(), "--as-pid-1".into()];
    let mut push = |option: &str, paths: &[&Path]| {
        words.extend([OsStr::new(option)].into_iter().chain(paths.iter().map(|path| path.as_os_str())).map(Into::into))
    };
    if !layout.network {
        push("--unshare-net", &[]);
    }
    let (mut empty_folders, mut pinned) = (Vec::new(), BTreeSet::new());
    for (path, right) in layout.changes() {
        // A mount moves with its folder, and the next command would find it unprotected. A folder that is
        // itself a mount cannot be renamed.
        let movable = path
            .ancestors()
            .skip(1)
            .take_while(|outer| outer.parent().is_some_and(|above| layout.right(above) == Right::Write));
        for outer in movable.filter(|outer| layout.right(outer) == Right::Write).collect::<Vec<_>>().into_iter().rev() {
            if pinned.insert(outer) {
                push("--bind", &[outer, outer]);
            }
        }
        match right {
            // One root that has been deleted must not stop the commands in another.
            Right::Write if path.starts_with("/dev") => push("--dev-bind-try", &[path, path]),
            Right::Write => push("--bind-try", &[path, path]),
            Right::Read => push("--ro-bind", &[path, path]),
            Right::Hidden if path.parent().is_none() => empty_folders.push(path),
            Right::Hidden if path.is_dir() => {
                push("--tmpfs", &[path]);
                empty_folders.push(path);
            }
            Right::Hidden => push("--ro-bind", &[Path::new("/dev/null"), path]),
        }
        if path.parent().is_none() {
            push("--dev", &[Path::new("/dev")]);
            push("--proc", &[Path::new("/proc")]);
        }
    }
    if layout.is_sealed() {
        push("--unshare-ipc", &[]);
        for link in super::named::SYSTEM.map(Path::new) {
            if let Some(target) = link.read_link().ok().filter(|_| layout.right(link) == Right::Hidden) {
                push("--symlink", &[&target, link]);
            }
        }
        // Files in memory would not count against the memory limit.
        push("--bind", &[folder, Path::new("/dev/shm")]);
        empty_folders.push(Path::new("/dev"));
    }
    // Last, since something that is shown after all may need a mount point inside one.
    empty_folders.into_iter().for_each(|path| push("--remount-ro", &[path]));
    push("--chdir", &[folder]);
    push("--", &[]);
    words
}
