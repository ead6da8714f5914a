//! Landlock, whose rules can only grant rights, for a folder and everything below it.
//!
//! To hide one folder, everything beside it is allowed in place of the folder above it. That cannot work below a
//! writable folder, whose new entries must be usable too.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{Mode, OFlags};

use super::stamps::Stamps;
use crate::os::ok_unless_shortage;
use crate::os::sandbox::{Network, Permission, Policy, Unavailable};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Before this version, a file could be truncated whatever the rules said.
const OLDEST_VERSION: i64 = 3;
/// The first version that can confine signals.
const SCOPES_VERSION: i64 = 6;
/// The first version that can close Unix sockets that have a path.
const SOCKETS_VERSION: i64 = 9;
const HARMLESS_DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const TERMINALS: [&str; 3] = ["/dev/tty", "/dev/ptmx", "/dev/pts"];

pub(crate) struct Landlock {
    /// Building a ruleset opens dozens of files, so the last one is kept until what it was built from changes.
    cache: Mutex<Option<Cached>>,
}

struct Cached {
    policy: Policy,
    stamps: Stamps,
    ruleset: Arc<OwnedFd>,
}

/// This kernel's version of Landlock, which is negative if it has none.
fn version() -> i64 {
    const GET_VERSION: u32 = 1;
    // SAFETY: with the flag that asks for the version, the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, GET_VERSION) }
}

pub(super) fn confines_signals() -> bool {
    version() >= SCOPES_VERSION
}

pub(super) fn closes_sockets() -> bool {
    version() >= SOCKETS_VERSION
}

impl Landlock {
    pub(super) fn new() -> Result<Self, Unavailable> {
        if version() < OLDEST_VERSION {
            return Err(Unavailable::permanently("this kernel has no Landlock, or one older than Linux 6.2's"));
        }
        Ok(Self { cache: Mutex::default() })
    }

    /// The ruleset that enforces `policy` on the file system as it is now.
    pub(super) fn ruleset(&self, policy: &Policy) -> io::Result<Arc<OwnedFd>> {
        // Untrusted code gets a fresh folder each time, so its ruleset would never be used again.
        if policy.hides_by_default() {
            return build(policy);
        }
        // Another thread may hold the lock, or may have held it when this process was forked.
        let Ok(mut cache) = self.cache.try_lock() else { return build(policy) };
        if let Some(cached) = &*cache
            && cached.policy == *policy
            && cached.stamps.are_current()
        {
            return Ok(cached.ruleset.clone());
        }
        let stamps = stamps(policy);
        let ruleset = build(policy)?;
        *cache = Some(Cached { policy: policy.clone(), stamps, ruleset: ruleset.clone() });
        Ok(ruleset)
    }
}

/// The folders above hidden paths. These cannot be allowed whole, so their entries are allowed one by one.
fn split_folders(policy: &Policy) -> Vec<&Path> {
    let mut folders = Vec::new();
    for (path, permission) in policy.boundaries() {
        if permission == Permission::Hidden && !policy.is_below_writable(path) {
            folders.extend(path.ancestors().skip(1));
        }
    }
    folders.sort();
    folders.dedup();
    folders
}

/// The state of every path that a ruleset depends on.
pub(super) fn stamps(policy: &Policy) -> Stamps {
    Stamps::take(policy, &split_folders(policy))
}

/// A ruleset that does nothing but close the Unix sockets outside, apart from the `listed` ones.
pub(super) fn sockets_ruleset(listed: &[PathBuf]) -> io::Result<Arc<OwnedFd>> {
    let create = || {
        let ruleset = Ruleset::default().handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?;
        let mut ruleset = ruleset.scope(Scope::AbstractUnixSocket)?.create()?;
        // Every ruleset forbids moving a file to another folder, unless a rule allows it.
        allow(&mut ruleset, Path::new("/"), AccessFs::Refer.into())?;
        allow_sockets(&mut ruleset, listed)?;
        Ok(ruleset)
    };
    into_descriptor(create())
}

fn allow_sockets(ruleset: &mut RulesetCreated, listed: &[PathBuf]) -> Result<(), BoxError> {
    listed.iter().try_for_each(|path| allow(ruleset, path, AccessFs::ResolveUnix.into()))
}

fn build(policy: &Policy) -> io::Result<Arc<OwnedFd>> {
    into_descriptor(create_ruleset(policy, &split_folders(policy)))
}

fn into_descriptor(ruleset: Result<RulesetCreated, BoxError>) -> io::Result<Arc<OwnedFd>> {
    let ruleset = ruleset.map_err(io::Error::other)?;
    match Option::<OwnedFd>::from(ruleset) {
        Some(descriptor) => Ok(Arc::new(descriptor)),
        None => Err(io::ErrorKind::Unsupported.into()),
    }
}

fn create_ruleset(policy: &Policy, split: &[&Path]) -> Result<RulesetCreated, BoxError> {
    let all = AccessFs::from_all(ABI::V5);
    let read = AccessFs::from_read(ABI::V5);
    // Making a device node would be a way round every other rule.
    let write = all & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let closes_sockets = policy.sockets.is_some();
    let is_open = policy.network == Network::On && !closes_sockets;
    let scopes = if is_open { Scope::Signal.into() } else { Scope::from_all(ABI::V6) };
    let handled = if closes_sockets { all | AccessFs::ResolveUnix } else { all };
    let mut ruleset = Ruleset::default().handle_access(handled)?.scope(scopes)?.create()?;
    allow_sockets(&mut ruleset, policy.sockets.as_deref().unwrap_or_default())?;

    let mut devices = HARMLESS_DEVICES.to_vec();
    if !policy.hides_by_default() {
        devices.extend(TERMINALS);
        // This lets `ls ~` work. The names in a hidden folder can then be listed too, but its files cannot be read.
        allow(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
    }
    for device in devices {
        if let Ok(device) = Path::new(device).canonicalize() {
            allow(&mut ruleset, &device, write)?;
        }
    }

    let mut readable: Vec<PathBuf> = Vec::new();
    for (path, permission) in policy.boundaries() {
        match permission {
            Permission::Write => allow(&mut ruleset, path, write)?,
            Permission::Read => readable.push(path.into()),
            Permission::Hidden => {}
        }
    }
    while let Some(path) = readable.pop() {
        if !split.contains(&path.as_path()) {
            allow(&mut ruleset, &path, read)?;
        } else if let Some(entries) = ok_unless_shortage(path.read_dir())? {
            let entries = entries.flatten().map(|entry| entry.path());
            readable.extend(entries.filter(|entry| policy.permission(entry) == Permission::Read));
        }
    }
    Ok(ruleset)
}

/// Adds a rule for `path`. A symlink gets none: its target has a rule of its own, or is not meant to have one.
fn allow(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> Result<(), BoxError> {
    let opened = rustix::fs::open(path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty());
    // A ruleset is kept for later commands, so a shortage must not leave a rule out of it.
    let Some(descriptor) = ok_unless_shortage(opened.map_err(io::Error::from))? else { return Ok(()) };
    let file = File::from(descriptor);
    let rights = match file.metadata() {
        Ok(metadata) if metadata.is_dir() => rights,
        Ok(metadata) if !metadata.is_symlink() => rights & AccessFs::from_file(ABI::V9),
        _ => return Ok(()),
    };
    ruleset.add_rule(PathBeneath::new(file, rights))?;
    Ok(())
}
