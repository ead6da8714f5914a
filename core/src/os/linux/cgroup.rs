//! Limits a process tree through cgroups, where the host's own has been delegated to it.
//!
//! The host is never moved. With version 2, a cgroup that holds processes can have no limited children, so a command's
//! cgroup is made beside the host's, and only if the folder above both has been handed over.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use once_cell::race::OnceBox;

use crate::os::ok_unless_shortage;
use crate::os::process::{Limit, Quota};

const MOUNT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "toolhaft-";
/// An empty cgroup that is younger than this may still be waiting for its command.
const MIN_ABANDONED_AGE: Duration = Duration::from_secs(60);

/// Where commands' cgroups are made.
#[derive(Debug, PartialEq)]
enum Parents {
    Unified(PathBuf),
    Separate { memory: PathBuf, tasks: PathBuf },
}

/// One command's cgroups. Dropping this removes them, if they are empty.
pub(super) struct Cgroup {
    folders: Vec<PathBuf>,
    /// For each limit, the file that counts how often it was hit, and the key in that file.
    counters: Vec<(Limit, PathBuf, &'static str)>,
    /// The file in each folder through which a process joins it.
    entrance: &'static str,
}

/// Whether limits are kept by cgroups here.
#[cfg(feature = "cli")]
pub(crate) fn has_cgroups() -> bool {
    parents().is_ok_and(|parents| parents.is_some())
}

impl Cgroup {
    /// Returns `None` if cgroups are not ours to use.
    pub(super) fn new(quota: Quota) -> io::Result<Option<Self>> {
        parents()?.map(|parents| Self::below(parents, quota)).transpose()
    }

    fn below(parents: &Parents, quota: Quota) -> io::Result<Self> {
        let name = format!("{PREFIX}{}-{:08x}", std::process::id(), fastrand::u32(..));
        let (memory, tasks, is_unified) = match parents {
            Parents::Unified(parent) => (parent.join(&name), parent.join(&name), true),
            Parents::Separate { memory, tasks } => (memory.join(&name), tasks.join(&name), false),
        };
        let entrance = if is_unified { "cgroup.procs" } else { "tasks" };
        let mut cgroup = Self { folders: Vec::new(), counters: Vec::new(), entrance };
        if quota.memory_bytes > 0 {
            cgroup.create(&memory)?;
            let bytes = quota.memory_bytes.to_string();
            let (limit, swap_limit, swap, counter) = if is_unified {
                ("memory.max", "memory.swap.max", "0", "memory.events")
            } else {
                ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes", &*bytes, "memory.oom_control")
            };
            fs::write(memory.join(limit), &bytes)?;
            // A kernel that does not account for swap has no such file.
            ok_unless_shortage(fs::write(memory.join(swap_limit), swap))?;
            if is_unified {
                // The kernel then kills the whole tree at once, so that no shell goes on to its next command.
                ok_unless_shortage(fs::write(memory.join("memory.oom.group"), "1"))?;
            }
            cgroup.counters.push((Limit::Memory, memory.join(counter), "oom_kill "));
        }
        if quota.tasks > 0 {
            cgroup.create(&tasks)?;
            fs::write(tasks.join("pids.max"), quota.tasks.to_string())?;
            cgroup.counters.push((Limit::Tasks, tasks.join("pids.events"), "max "));
        }
        Ok(cgroup)
    }

    fn create(&mut self, folder: &Path) -> io::Result<()> {
        if !self.folders.iter().any(|known| known == folder) {
            fs::create_dir(folder)?;
            self.folders.push(folder.into());
        }
        Ok(())
    }

    /// Opens the files to which a process writes 0 in order to join.
    pub(super) fn entrances(&self) -> io::Result<Vec<File>> {
        self.folders.iter().map(|folder| File::options().write(true).open(folder.join(self.entrance))).collect()
    }

    /// The limit for which the kernel has killed a process or refused one, if it has.
    pub(super) fn limit_hit(&self) -> Option<Limit> {
        for (limit, file, key) in &self.counters {
            let text = fs::read_to_string(file).unwrap_or_default();
            if text.lines().filter_map(|line| line.strip_prefix(key)).any(|count| count != "0") {
                return Some(*limit);
            }
        }
        None
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for folder in &self.folders {
            let _ = fs::remove_dir(folder);
        }
    }
}

/// Finds out once where cgroups can be made. An error is a shortage, and is not remembered.
fn parents() -> io::Result<Option<&'static Parents>> {
    static PARENTS: OnceBox<Option<Parents>> = OnceBox::new();
    let find = || -> io::Result<_> {
        let membership = ok_unless_shortage(fs::read_to_string("/proc/self/cgroup"))?.unwrap_or_default();
        let Some(parents) = candidate(&membership, Path::new(MOUNT), is_delegated) else { return Ok(Box::new(None)) };
        if let Parents::Unified(parent) = &parents {
            ok_unless_shortage(fs::write(parent.join("cgroup.subtree_control"), "+memory +pids"))?;
        }
        let trial = Cgroup::below(&parents, Quota { tasks: 1, memory_bytes: 1 << 20 });
        let Some(trial) = ok_unless_shortage(trial)? else { return Ok(Box::new(None)) };
        for folder in &trial.folders {
            remove_abandoned_siblings(folder);
        }
        Ok(Box::new(Some(parents)))
    };
    PARENTS.get_or_try_init(find).map(Option::as_ref)
}

/// Picks the parents for a process whose `/proc/self/cgroup` is `membership`.
fn candidate(membership: &str, mount: &Path, is_delegated: impl Fn(&Path) -> bool) -> Option<Parents> {
    let own = |controller: &str| {
        let mut hierarchies = membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"));
        let (_, path) = hierarchies.find(|(controllers, _)| *controllers == controller)?;
        Some(mount.join(controller).join(path))
    };
    if let (Some(memory), Some(tasks)) = (own("memory"), own("pids")) {
        return Some(Parents::Separate { memory, tasks });
    }
    let own = own("")?;
    let parent = if own == mount { mount } else { own.parent()? };
    if own == mount || is_delegated(parent) { Some(Parents::Unified(parent.into())) } else { None }
}

/// Whether systemd has marked the cgroup as handed over, or it is the top of a container's own.
fn is_delegated(folder: &Path) -> bool {
    // The machine's real top has no `cgroup.type`.
    let is_top_of_container = folder == Path::new(MOUNT) && folder.join("cgroup.type").exists();
    is_top_of_container || rustix::fs::getxattr(folder, "user.delegate", &mut [0u8; 8]).is_ok()
}

/// Removes the cgroups beside `folder` that killed hosts have left. The kernel keeps one that has a process.
fn remove_abandoned_siblings(folder: &Path) {
    let Some(Ok(siblings)) = folder.parent().map(Path::read_dir) else { return };
    for sibling in siblings.flatten() {
        let age = sibling.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if sibling.file_name().to_string_lossy().starts_with(PREFIX) && age.is_some_and(|age| age > MIN_ABANDONED_AGE) {
            let _ = fs::remove_dir(sibling.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_delegated_part_of_the_tree_is_used() {
        let pick = |membership| candidate(membership, Path::new("/c"), |folder| folder.ends_with("app.service"));
        let unified = |path: &str| Some(Parents::Unified(path.into()));
        assert_eq!(pick("0::/system.slice/app.service/main\n"), unified("/c/system.slice/app.service"));
        assert_eq!(pick("0::/system.slice/app.service\n"), None);
        assert_eq!(pick("0::/user.slice/session-3.scope\n"), None);
        assert_eq!(pick("0::/\n"), unified("/c"));
        assert_eq!(pick(""), None);
        let separate = Parents::Separate { memory: "/c/memory/a:b".into(), tasks: "/c/pids".into() };
        assert_eq!(pick("8:pids:/\n4:memory:/a:b\n3:cpu,cpuacct:/\n0::/\n"), Some(separate));
    }
}
