//! The policy for the shell tools' commands. They may read everything but credentials, and write to the roots and to
//! what ordinary work needs.

use std::io;
use std::path::{Path, PathBuf};

use once_cell::race::OnceBox;

use super::private_folders::CacheAccess;
use super::{Scratch, git};
use crate::os::path::RealPath;
use crate::os::sandbox::{Network, Permission, Policy, SHARED_MEMORY};
use crate::os::user;
use crate::policy::{PathRules, SharedPaths, Variables};
use crate::settings::{Config, SandboxConfig, absolute, environment, home};

/// The paths in the home folder that hold credentials.
pub(super) const CREDENTIALS: [&str; 13] = [
    ".ssh",
    ".aws",
    ".gnupg",
    ".azure",
    ".kube",
    ".docker",
    ".config/gcloud",
    ".config/gh",
    ".password-store",
    ".secrets",
    ".netrc",
    ".git-credentials",
    ".pypirc",
];

/// What is needed to work out the [`Policy`] of each command.
pub(super) struct ShellPolicy {
    /// The host's variables when the toolkit was made.
    pub(super) host: Variables,
    /// The part of the policy that is fixed when the toolkit is made, so that no command can change it.
    base: Policy,
    /// `base` without the roots and their git folders.
    base_without_roots: Policy,
    roots: Vec<PathBuf>,
    /// For a caller with roots of its own, the kit's roots and their git folders. They hold other callers' files.
    pub(super) siblings: Vec<PathBuf>,
    /// It is for a caller or a storage location, and not for the kit's own roots.
    pub(super) is_derived: bool,
    pub(super) git_folders: Vec<PathBuf>,
    pub(super) read_only_roots: Vec<PathBuf>,
    pub(super) credentials: Vec<PathBuf>,
    /// The paths in `deny_paths`.
    pub(super) denied: Vec<PathBuf>,
    /// Toolhaft's own files: the store, undo data and the audit log.
    pub(super) private: SharedPaths,
    store_files: Vec<PathBuf>,
    /// The paths in `sandbox.readable`.
    readable: Vec<PathBuf>,
    /// The paths in `sandbox.sockets`, if the others are closed.
    sockets: Option<Vec<PathBuf>>,
    home: Option<PathBuf>,
    caches: OnceBox<CacheAccess>,
}

impl ShellPolicy {
    pub(super) fn new(config: &Config, rules: &PathRules) -> Result<Self, String> {
        let mut base = Policy::new(Permission::Read, network(&config.sandbox));
        for path in &config.sandbox.writable {
            let path = absolute(path, Path::new("."))?;
            let real =
                path.real_path().map_err(|error| format!("cannot use {} as `writable`: {error}.", path.display()))?;
            base.set(&real, Permission::Write);
        }
        if let Ok(shared_memory) = Path::new(SHARED_MEMORY).real_path() {
            base.set(&shared_memory, Permission::Write);
        }
        let base_without_roots = base.clone();

        let (writable_roots, read_only_roots) = split_roots(rules);
        let git_folders: Vec<_> = writable_roots.iter().filter_map(|root| git::common_folder(root)).collect();
        for folder in writable_roots.iter().chain(&git_folders) {
            base.set(folder, Permission::Write);
        }

        let home = home().and_then(|home| home.real_path().ok());
        let all_absolute = |paths: &[PathBuf]| -> Result<Vec<PathBuf>, String> {
            paths.iter().map(|path| absolute(path, Path::new("."))).collect()
        };
        let sockets = all_absolute(config.sandbox.sockets.as_deref().unwrap_or_default())?;
        Ok(Self {
            host: Variables::new(&environment(), &config.env, false),
            base,
            base_without_roots,
            roots: rules.roots.iter().map(|root| root.path.clone()).collect(),
            siblings: Vec::new(),
            is_derived: false,
            git_folders,
            read_only_roots,
            credentials: home.iter().flat_map(|home| CREDENTIALS.map(|name| home.join(name))).collect(),
            denied: rules.denied_paths.clone(),
            private: rules.private.clone(),
            store_files: config.store_files(),
            readable: all_absolute(&config.sandbox.readable)?,
            sockets: config.sandbox.closes_sockets().then_some(sockets),
            home,
            caches: OnceBox::new(),
        })
    }

    /// The policy for one storage location of one caller.
    ///
    /// The `shared` folders hold other callers' locations too, so they are hidden, except for this caller's `own`
    /// folders. All these paths are canonical.
    pub(super) fn within(&self, rules: &PathRules, own: &[PathBuf], shared: &[PathBuf]) -> Self {
        let mut base = self.base_without_roots.clone();
        let is_own = |path: &Path| own.iter().any(|own| path.starts_with(own));
        // Commands could not work if the home folder or their programs were hidden.
        let mut essential = self.program_folders();
        essential.extend(self.home.clone());
        essential.retain(|folder| !is_own(folder));
        for folder in shared {
            let holds_essential = essential.iter().any(|inner| inner.starts_with(folder));
            if !is_own(folder) && !holds_essential {
                base.set(folder, Permission::Hidden);
            }
        }
        self.derived(base, rules, own)
    }

    /// The policy for a caller whose `rules` are a part of this one's. If it `has_roots`, the rest of ours are hidden.
    pub(super) fn narrowed(&self, rules: &PathRules, has_roots: bool) -> Self {
        let mut base = self.base_without_roots.clone();
        // A host whose callers work in linked worktrees shares the git folder by naming it in `sandbox.writable`.
        let is_shared = |folder: &PathBuf| base.boundaries().any(|(path, _)| path == folder);
        let git_folders = self.git_folders.iter().filter(|folder| !is_shared(folder));
        let siblings = if has_roots { self.roots.iter().chain(git_folders).cloned().collect() } else { Vec::new() };
        for folder in siblings.iter().filter(|folder| !holds_system(folder)) {
            base.set(folder, Permission::Hidden);
        }
        let own: Vec<_> = rules.roots.iter().map(|root| root.path.clone()).collect();
        Self { base_without_roots: base.clone(), siblings, ..self.derived(base, rules, &own) }
    }

    /// Adds the roots in `rules` to `base`, and shows the `own` folders in it.
    ///
    /// Nothing is writable that another caller's commands would run. That rules out the package caches, and any git
    /// folder outside the roots, since a `.git` file in one could point anywhere.
    fn derived(&self, mut base: Policy, rules: &PathRules, own: &[PathBuf]) -> Self {
        let (writable_roots, read_only_roots) = split_roots(rules);
        for root in &writable_roots {
            base.set(root, Permission::Write);
        }
        for folder in own {
            if base.permission(folder) == Permission::Hidden {
                base.set(folder, Permission::Read);
            }
        }
        Self {
            host: self.host.clone(),
            base,
            base_without_roots: self.base_without_roots.clone(),
            roots: self.roots.clone(),
            siblings: self.siblings.clone(),
            is_derived: true,
            git_folders: writable_roots.iter().map(|root| root.join(".git")).collect(),
            read_only_roots,
            credentials: self.credentials.clone(),
            denied: self.denied.clone(),
            private: self.private.clone(),
            store_files: self.store_files.clone(),
            readable: self.readable.clone(),
            sockets: self.sockets.clone(),
            home: self.home.clone(),
            caches: OnceBox::new(),
        }
    }

    /// Whether it is for a caller with roots of its own.
    pub(super) fn has_siblings(&self) -> bool {
        !self.siblings.is_empty()
    }

    /// One of the kit's roots without which no command could run, if it has one.
    pub(super) fn unhideable_root(&self) -> Option<&PathBuf> {
        self.roots.iter().find(|root| holds_system(root))
    }

    /// The policy for a command that starts now. Each command needs its own, since a path that must be hidden can
    /// appear at any time.
    ///
    /// With no `scratch` space, the policy is only for inspection, and nothing is created on disk.
    pub(super) fn current(&self, scratch: Option<&Scratch>, granted: &[PathBuf]) -> Policy {
        let mut policy = self.base.clone();
        let caches = if scratch.is_some() { &self.caches().writable[..] } else { &[] };
        for folder in caches.iter().chain(granted).filter(|folder| folder.is_dir()) {
            policy.set(folder, Permission::Write);
        }
        for root in &self.read_only_roots {
            policy.restrict(root, Permission::Read);
        }
        policy.sockets =
            self.sockets.as_ref().map(|listed| listed.iter().filter_map(|path| path.real_path().ok()).collect());
        self.hide_credentials(&mut policy);
        if scratch.is_some() && self.exposed_store(&policy).is_some() {
            for file in &self.store_files {
                let _ = create_placeholder(file);
            }
        }
        for path in self.denied.iter().chain(self.private.iter()) {
            policy.restrict(path, Permission::Hidden);
        }
        for folder in scratch.iter().flat_map(|scratch| [&scratch.temporary, &scratch.cache]) {
            policy.set(folder, Permission::Write);
        }
        policy
    }

    /// The real paths of those entries of `sandbox.readable` that exist.
    pub(super) fn shown_paths(&self) -> Vec<PathBuf> {
        self.readable.iter().filter_map(|path| path.real_path().ok()).collect()
    }

    /// Hides the credential folders, except for what `sandbox.readable` shows and the listed sockets.
    fn hide_credentials(&self, policy: &mut Policy) {
        let shown = self.shown_paths();
        for path in &self.credentials {
            let is_shown = !shown.is_empty()
                && path.real_path().is_ok_and(|real| shown.iter().any(|outer| real.starts_with(outer)));
            // A folder that the host chose as a root is meant to be used, whatever its name.
            let is_chosen = self.base.boundaries().any(|(root, _)| root == path) || self.read_only_roots.contains(path);
            if !is_shown && !is_chosen {
                policy.restrict(path, Permission::Hidden);
            }
        }
        let sockets: Vec<_> = policy.sockets.iter().flatten().filter(|path| !path.is_dir()).cloned().collect();
        for path in shown.iter().chain(&sockets) {
            // What shows the kit's roots to all callers would undo the roots of each.
            if policy.permission(path) == Permission::Hidden && !self.siblings.contains(path) {
                policy.set(path, Permission::Read);
            }
        }
    }

    /// The store's file, if it lies where commands may create files.
    pub(super) fn exposed_store(&self, policy: &Policy) -> Option<&PathBuf> {
        let store = self.store_files.first()?;
        let folder = store.ancestors().skip(1).find(|folder| folder.exists())?.real_path().ok()?;
        if policy.permission(&folder) == Permission::Write { Some(store) } else { None }
    }

    /// The canonical folders on the host's PATH.
    fn program_folders(&self) -> Vec<PathBuf> {
        user::search_path(self.host.get("PATH")).filter_map(|folder| folder.real_path().ok()).collect()
    }

    pub(super) fn caches(&self) -> &CacheAccess {
        self.caches.get_or_init(|| Box::new(self.prepare_caches()))
    }

    fn prepare_caches(&self) -> CacheAccess {
        let Some(home) = &self.home else { return CacheAccess::default() };
        // A cache must not make any of these writable. What is written to a folder on PATH, for one, would later run
        // outside the sandbox.
        let mut protected = self.program_folders();
        protected.push(home.clone());
        protected.extend_from_slice(&self.read_only_roots);
        let may_write = |cache: &Path| !self.is_derived && !protected.iter().any(|folder| folder.starts_with(cache));
        CacheAccess::new(&self.host, home, &self.base, may_write)
    }

    /// Finds a program on the host's PATH that no confined command could have put there.
    pub(super) fn find_trusted_program(&self, name: &str) -> Option<PathBuf> {
        self.host.find_programs(name).find(|program| self.is_trusted(program))
    }

    /// Whether confined commands can change neither `program` nor the folder that holds it.
    pub(super) fn is_trusted(&self, program: &Path) -> bool {
        // Where commands may write anywhere, no program is safer than another.
        if self.base.permission(Path::new("/")) == Permission::Write {
            return true;
        }
        // A caller's own policy hides the kit's roots, but the kit's other commands can write there.
        let is_writable = |real: &Path| {
            self.base.permission(real) == Permission::Write
                || (self.is_derived && self.roots.iter().any(|root| !holds_system(root) && real.starts_with(root)))
        };
        let is_safe = |path: &Path| path.real_path().is_ok_and(|real| !is_writable(&real));
        is_safe(program) && program.parent().is_some_and(is_safe)
    }
}

fn network(settings: &SandboxConfig) -> Network {
    if settings.uses_proxy() {
        return Network::Proxy { ports: settings.loopback_ports().map(|address| address.port()).collect() };
    }
    if settings.network { Network::On } else { Network::Off }
}

fn holds_system(folder: &Path) -> bool {
    Path::new("/usr/bin").starts_with(folder)
}

/// The paths of the writable roots, and those of the read-only ones.
fn split_roots(rules: &PathRules) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let paths =
        |writable| rules.roots.iter().filter(move |root| root.writable == writable).map(|root| root.path.clone());
    (paths(true).collect(), paths(false).collect())
}

/// Creates one of the store's files, empty, because only what exists can be hidden. SQLite takes it for a new one.
fn create_placeholder(file: &Path) -> io::Result<()> {
    if let Some(folder) = file.parent() {
        user::create_private_folder(folder)?;
    }
    // An existing file must not be opened, because closing it would drop this process's locks on it.
    user::private_file_options().write(true).create_new(true).open(file)?;
    Ok(())
}
