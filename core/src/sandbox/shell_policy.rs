//! The layout in which the shell tools' commands run: read everything but credentials, write to the
//! roots and to what ordinary work needs.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use once_cell::race::OnceBox;

use super::layout::{Layout, Right};
use super::shortage::unless_short;
use super::{Scratch, caches};
use crate::os::PerProcess;
use crate::outcome::Result;
use crate::policy::{Access, PathRules, Variables, search_path};
use crate::settings::{Config, absolute, home};
use crate::tool::ToolContext;
use crate::workspace::{Filter, Follow, Kind, Workspace};

/// In the home folder.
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

pub(super) struct ShellPolicy {
    /// The host's variables when the kit was made.
    pub(super) host: Variables,
    /// What is settled when the kit is made, so that no command can move it.
    base: Layout,
    /// The part of `base` that is there whatever the roots.
    rootless: Layout,
    git_folders: Vec<PathBuf>,
    pub(super) read_only_roots: Vec<PathBuf>,
    pub(super) credentials: Vec<PathBuf>,
    pub(super) denied: Vec<PathBuf>,
    pub(super) private: crate::policy::Guarded,
    store_files: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    home: Option<PathBuf>,
    /// The caches that commands may write to, and the variables of those that they may not.
    caches: OnceBox<(Vec<PathBuf>, Vec<&'static str>)>,
    scratch: PerProcess<Mutex<Option<Arc<Scratch>>>>,
}

impl ShellPolicy {
    pub(super) fn survey(keys: &Config, rules: &PathRules) -> Result<Self, String> {
        let mut base = Layout::new(Right::Read, keys.sandbox.network);
        for path in &keys.sandbox.writable {
            let path = absolute(path, Path::new("."))?;
            base.set(
                &path
                    .canonicalize()
                    .map_err(|error| format!("cannot use {} as `writable`: {error}.", path.display()))?,
                Right::Write,
            );
        }
        if let Ok(shared_memory) = Path::new("/dev/shm").canonicalize() {
            base.set(&shared_memory, Right::Write);
        }
        let rootless = base.clone();
        let roots = || rules.roots.iter().filter(|root| root.writable).map(|root| &root.path);
        let git_folders: Vec<_> = roots().filter_map(|root| git_common_folder(root)).collect();
        roots().chain(&git_folders).for_each(|folder| base.set(folder, Right::Write));
        let home = home().and_then(|home| home.canonicalize().ok());
        Ok(Self {
            host: Variables::new(&crate::settings::environment(), &keys.env, false),
            base,
            rootless,
            git_folders,
            read_only_roots: rules.roots.iter().filter(|root| !root.writable).map(|root| root.path.clone()).collect(),
            credentials: home.iter().flat_map(|home| CREDENTIALS.map(|name| home.join(name))).collect(),
            denied: rules.denied_paths.clone(),
            private: rules.private.clone(),
            store_files: keys.store_files(),
            readable: keys
                .sandbox
                .readable
                .iter()
                .map(|path| absolute(path, Path::new(".")))
                .collect::<Result<_, _>>()?,
            home,
            caches: OnceBox::new(),
            scratch: PerProcess::new(),
        })
    }

    /// For one location of one caller. `shared` folders hold other callers' locations, and are hidden
    /// but for this caller's `own`. All are real.
    ///
    /// Nothing that another caller's commands would run is writable: no package cache, and no git
    /// folder outside the location, which a `.git` file in it could point anywhere.
    pub(super) fn within(&self, rules: &PathRules, own: &[PathBuf], shared: &[PathBuf]) -> Self {
        let mut base = self.rootless.clone();
        let programs = search_path(&self.host).filter_map(|folder| folder.canonicalize().ok());
        let needed: Vec<_> = programs.chain(self.home.clone()).collect();
        let is_own = |path: &Path| own.iter().any(|own| path.starts_with(own));
        let is_needed = |path: &Path| needed.iter().any(|needed| needed.starts_with(path) && !is_own(needed));
        shared.iter().filter(|path| !is_own(path) && !is_needed(path)).for_each(|path| base.set(path, Right::Hidden));
        let roots = || rules.roots.iter().filter(|root| root.writable).map(|root| &root.path);
        roots().for_each(|root| base.set(root, Right::Write));
        for folder in own {
            if base.right(folder) == Right::Hidden {
                base.set(folder, Right::Read);
            }
        }
        let variables = caches::list(&self.host, Path::new("/")).into_iter().map(|cache| cache.variable);
        let redirected = variables.filter(|variable| !variable.is_empty()).collect();
        Self {
            host: self.host.clone(),
            base,
            rootless: self.rootless.clone(),
            git_folders: roots().map(|root| root.join(".git")).collect(),
            read_only_roots: rules.roots.iter().filter(|root| !root.writable).map(|root| root.path.clone()).collect(),
            credentials: self.credentials.clone(),
            denied: self.denied.clone(),
            private: self.private.clone(),
            store_files: self.store_files.clone(),
            readable: self.readable.clone(),
            home: self.home.clone(),
            caches: OnceBox::with_value(Box::new((Vec::new(), redirected))),
            scratch: PerProcess::new(),
        }
    }

    /// For one command, since what must be hidden can appear at any time. With no `scratch`, nothing is created.
    pub(super) fn layout(&self, scratch: Option<&Path>) -> Layout {
        let mut layout = self.base.clone();
        let writable =
            scratch.into_iter().flat_map(|scratch| self.caches().0.iter().map(PathBuf::as_path).chain([scratch]));
        writable.filter(|path| path.is_dir()).for_each(|path| layout.set(path, Right::Write));
        self.read_only_roots.iter().for_each(|path| layout.restrict(path, Right::Read));
        let shown: Vec<_> = self.readable.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let is_shown = |path: &&PathBuf| {
            !shown.is_empty() && path.canonicalize().is_ok_and(|real| shown.iter().any(|shown| real.starts_with(shown)))
        };
        // A root that was chosen is meant to be used, whatever its name.
        let is_chosen = |path: &&PathBuf| {
            self.base.changes().any(|(chosen, _)| chosen == *path) || self.read_only_roots.contains(path)
        };
        self.credentials
            .iter()
            .filter(|path| !is_shown(path) && !is_chosen(path))
            .for_each(|path| layout.restrict(path, Right::Hidden));
        for path in &shown {
            if layout.right(path) == Right::Hidden {
                layout.set(path, Right::Read);
            }
        }
        if scratch.is_some() && self.exposed_store(&layout).is_some() {
            self.store_files.iter().for_each(|file| drop(reserve(file)));
        }
        self.denied.iter().chain(self.private.iter()).for_each(|path| layout.restrict(path, Right::Hidden));
        layout
    }

    /// The store's file, if it lies where commands may make files.
    pub(super) fn exposed_store(&self, layout: &Layout) -> Option<&PathBuf> {
        let store = self.store_files.first()?;
        let folder = store.ancestors().skip(1).find(|folder| folder.exists())?.canonicalize().ok()?;
        (layout.right(&folder) == Right::Write).then_some(store)
    }

    fn caches(&self) -> &(Vec<PathBuf>, Vec<&'static str>) {
        self.caches.get_or_init(|| {
            let on_path: Vec<_> = search_path(&self.host).filter_map(|folder| folder.canonicalize().ok()).collect();
            let (mut writable, mut redirected) = (Vec::new(), Vec::new());
            for cache in self
                .home
                .iter()
                .flat_map(|home| caches::list(&self.host, home))
                .filter(|cache| self.base.right(&cache.path) != Right::Write)
            {
                // A command could not create it, so it is made for a package manager that is installed.
                if !cache.program.is_empty() && self.host.find_program(cache.program).is_some() {
                    let _ = std::fs::create_dir_all(&cache.path);
                }
                // What is written to a folder on PATH would later run outside the sandbox.
                let holds = |real: &PathBuf| {
                    on_path.iter().chain(&self.home).chain(&self.read_only_roots).any(|folder| folder.starts_with(real))
                };
                match cache.path.canonicalize().ok().filter(|real| !holds(real)) {
                    Some(real) => writable.push(real),
                    None => redirected.extend(Some(cache.variable).filter(|variable| !variable.is_empty())),
                }
            }
            Box::new((writable, redirected))
        })
    }

    /// For `strict`. The folder that git shares between worktrees may lie outside the roots.
    pub(super) fn protect_git(&self, layout: &mut Layout) -> io::Result<()> {
        let mut folders = self.git_folders.clone();
        while let Some(folder) = folders.pop() {
            ["hooks", "config", "config.worktree", "commondir"]
                .iter()
                .for_each(|name| layout.restrict(&folder.join(name), Right::Read));
            for kind in ["worktrees", "modules"] {
                let entries = unless_short(folder.join(kind).read_dir())?.into_iter().flatten().flatten();
                let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                folders.extend(inner.map(|entry| entry.path()));
            }
        }
        Ok(())
    }

    /// Points programs at the temporary folder for what they cannot write in its usual place.
    pub(super) fn redirect(&self, scratch: &Path, variables: &mut Variables) {
        variables.set("TMPDIR", scratch);
        // zsh's here-documents, and uv's installed tools, which are linked from PATH.
        for name in ["TMPPREFIX", "UV_TOOL_DIR"].iter().chain(&self.caches().1) {
            variables.set(name, scratch.join(format!(".{}", name.to_ascii_lowercase())));
        }
    }

    /// One for the kit, so that a file made by one command is there for the next.
    pub(super) fn scratch(&self) -> io::Result<Arc<Scratch>> {
        let mut kept = self.scratch.get().lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(scratch) = kept.as_ref().filter(|scratch| scratch.is_usable()) {
            return Ok(scratch.clone());
        }
        let scratch = self.new_scratch()?;
        scratch.remove_abandoned_siblings();
        Ok(kept.insert(scratch.into()).clone())
    }

    pub(super) fn new_scratch(&self) -> io::Result<Scratch> {
        Scratch::new(self.host.get("TMPDIR").map_or(Path::new("/tmp"), Path::new))
    }

    pub(super) fn release_scratch(&self) {
        self.scratch.get().try_lock().map(|mut kept| kept.take()).ok();
    }

    /// A program on the host's PATH that no confined command could have put there.
    pub(super) fn trusted_program(&self, name: &str) -> Option<PathBuf> {
        self.host.find_programs(name).find(|program| self.is_trusted(program))
    }

    pub(super) fn is_trusted(&self, program: &Path) -> bool {
        let is_safe = |path: &Path| path.canonicalize().is_ok_and(|real| self.base.right(&real) != Right::Write);
        // Where commands may write anywhere, there is nothing left to tell apart.
        self.base.right(Path::new("/")) == Right::Write || (is_safe(program) && program.parent().is_some_and(is_safe))
    }
}

/// For `strict`: hides every denied path that the roots hold now, and protects git's hooks and config.
pub(super) fn add_denied(layout: &mut Layout, workspace: &Workspace, context: &ToolContext) -> Result<()> {
    for root in &workspace.rules.roots {
        let start = workspace.existing(&root.path.to_string_lossy(), Access::Read, Follow::Target)?;
        let mut walk = workspace.walk(&start, Filter::Everything, usize::MAX)?;
        for entry in walk.by_ref() {
            context.check()?;
            let is_dir = entry.kind == Kind::Dir;
            if workspace.rules.denial(&entry.path, is_dir).is_some() {
                layout.restrict(&entry.path, Right::Hidden);
            } else if workspace.rules.protection(&entry.path).is_some() {
                layout.restrict(&entry.path, Right::Read);
            }
        }
        // What a shortage kept the walk from seeing would not be hidden.
        walk.finish()?;
    }
    Ok(())
}

/// Where git keeps the objects of the repository that `root` lies in. For a linked worktree, or a
/// folder below a repository's top, that is outside the root.
fn git_common_folder(root: &Path) -> Option<PathBuf> {
    let marker = root.ancestors().map(|folder| folder.join(".git")).find(|marker| marker.symlink_metadata().is_ok())?;
    let follow = |file: &Path, prefix: &str| {
        let text = std::fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
        file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let own = follow(&marker, "gitdir:").or_else(|| marker.canonicalize().ok())?;
    let common = follow(&own.join("commondir"), "").filter(|common| own.starts_with(common)).unwrap_or(own);
    (common.join("HEAD").is_file() && common.join("objects").is_dir()).then_some(common)
}

/// Only what exists can be hidden. To SQLite, an empty file is as good as none.
fn reserve(file: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
    file.parent().map(|folder| std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)).transpose()?;
    // Never an existing one: closing that would drop this process's locks on it.
    std::fs::File::options().write(true).create_new(true).mode(0o600).open(file).map(drop)
}
