//! Landlock: rights that only add up, from a folder down.
//!
//! To hide one folder, everything beside it is allowed instead of the folder above it. That cannot
//! work below a writable folder, whose new entries must be usable too.

#[cfg(target_os = "linux")]
pub(super) use linux::Landlock;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::os::fd::OwnedFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::{Path, PathBuf};
    use std::sync::{Arc, Mutex};

    use landlock::{
        ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
    };
    use rustix::fs::{Mode, OFlags};

    use crate::sandbox::layout::{Layout, Right};
    use crate::sandbox::shortage::unless_short;

    type Failure = Box<dyn std::error::Error + Send + Sync>;

    /// Before this, a file could be truncated whatever the rules said.
    const OLDEST_VERSION: i64 = 3;
    const SCOPES_SINCE: i64 = 6;
    const HARMLESS_DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
    const TERMINALS: [&str; 3] = ["/dev/tty", "/dev/ptmx", "/dev/pts"];

    pub(in crate::sandbox) struct Landlock {
        version: i64,
        /// Building a ruleset opens dozens of files, so the last one is kept while what it was built from stands.
        last: Mutex<Option<Built>>,
    }

    /// A layout, the inode and time of each path that mattered, and the ruleset.
    type Built = (Layout, Vec<Option<(u64, i64, i64)>>, Arc<OwnedFd>);

    impl Landlock {
        pub(in crate::sandbox) fn new() -> Result<Self, String> {
            // SAFETY: with the flag that asks for the version, the call reads no memory.
            let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1u32) };
            match version {
                OLDEST_VERSION.. => Ok(Self { version, last: Mutex::default() }),
                _ => Err("this kernel has no Landlock, or one older than Linux 6.2's".into()),
            }
        }

        pub(in crate::sandbox) fn holds_signals(&self) -> bool {
            self.version >= SCOPES_SINCE
        }

        pub(in crate::sandbox) fn ruleset(&self, layout: &Layout) -> io::Result<Arc<OwnedFd>> {
            let hidden =
                layout.changes().filter(|(path, right)| *right == Right::Hidden && !layout.is_below_writable(path));
            let mut split: Vec<&Path> = hidden.flat_map(|(path, _)| path.ancestors().skip(1)).collect();
            split.sort();
            split.dedup();
            let stamp = |path: &Path, by_content: bool| {
                path.metadata().ok().map(|facts| {
                    if by_content { (facts.ino(), facts.mtime(), facts.mtime_nsec()) } else { (facts.ino(), 0, 0) }
                })
            };
            let stamps: Vec<_> = split
                .iter()
                .map(|path| stamp(path, true))
                .chain(layout.changes().map(|(path, _)| stamp(path, false)))
                .collect();
            // Another thread may hold the lock, or have held it when this process was forked.
            let mut last = self.last.try_lock().ok().filter(|_| !layout.is_sealed());
            if let Some((.., ruleset)) =
                last.as_deref().into_iter().flatten().find(|last| (&last.0, &last.1) == (layout, &stamps))
            {
                return Ok(ruleset.clone());
            }
            let ruleset = Arc::new(build(layout, &split).map_err(io::Error::other)?.ok_or(io::ErrorKind::Unsupported)?);
            if let Some(last) = &mut last {
                **last = Some((layout.clone(), stamps, ruleset.clone()));
            }
            Ok(ruleset)
        }
    }

    /// `split` holds the folders above hidden paths.
    fn build(layout: &Layout, split: &[&Path]) -> Result<Option<OwnedFd>, Failure> {
        let (all, read) = (AccessFs::from_all(ABI::V5), AccessFs::from_read(ABI::V5));
        let scopes = if layout.network { Scope::Signal.into() } else { Scope::from_all(ABI::V6) };
        let mut ruleset = Ruleset::default().handle_access(all)?.scope(scopes)?.create()?;
        // A device node would be a way round every other rule.
        let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let terminals = TERMINALS.into_iter().filter(|_| !layout.is_sealed());
        for device in
            HARMLESS_DEVICES.into_iter().chain(terminals).filter_map(|device| Path::new(device).canonicalize().ok())
        {
            allow(&mut ruleset, &device, write)?;
        }
        if !layout.is_sealed() {
            // So that `ls ~` works. The names in a hidden folder can be listed too, but not their content.
            allow(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
        }
        let mut readable: Vec<PathBuf> = Vec::new();
        for (path, right) in layout.changes() {
            match right {
                Right::Write => allow(&mut ruleset, path, write)?,
                Right::Read => readable.push(path.into()),
                Right::Hidden => {}
            }
        }
        while let Some(path) = readable.pop() {
            if split.contains(&path.as_path()) {
                let entries = unless_short(path.read_dir())?.into_iter().flatten().flatten().map(|entry| entry.path());
                readable.extend(entries.filter(|entry| layout.right(entry) == Right::Read));
            } else {
                allow(&mut ruleset, &path, read)?;
            }
        }
        Ok(ruleset.into())
    }

    /// A symlink gets no rule: its target has one, or is not meant to.
    fn allow(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> Result<(), Failure> {
        let opened = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
        // A ruleset is kept for later commands, so a shortage must not leave a rule out of it.
        let Some(handle) = unless_short(opened.map_err(io::Error::from))? else { return Ok(()) };
        let file = std::fs::File::from(handle);
        let rights = match file.metadata().map(|facts| facts.file_type()) {
            Ok(kind) if kind.is_dir() => rights,
            Ok(kind) if !kind.is_symlink() => rights & AccessFs::from_file(ABI::V5),
            _ => return Ok(()),
        };
        ruleset.add_rule(PathBeneath::new(file, rights))?;
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) enum Landlock {}

#[cfg(not(target_os = "linux"))]
impl Landlock {
    pub(super) fn new() -> Result<Self, String> {
        Err("Landlock is part of Linux".into())
    }

    pub(super) fn holds_signals(&self) -> bool {
        match *self {}
    }

    pub(super) fn ruleset(&self, _: &super::Layout) -> std::io::Result<std::sync::Arc<std::os::fd::OwnedFd>> {
        match *self {}
    }
}
