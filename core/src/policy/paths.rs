//! Decides which paths may be read and written.
//!
//! The rules look only at names. `workspace` makes sure that the name that was checked is the file that is opened.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;

use super::SharedPaths;
use super::deny_rules::{DenyRules, spellings};
use crate::os::IS_WINDOWS;
use crate::os::fs::ignores_spelling;
use crate::os::path::{Folded, RealPath, is_in_windows_folder};
use crate::os::sandbox::Replacement;
use crate::outcome::SetupError;
use crate::settings::{Settings, absolute, home};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Clone)]
pub(crate) struct Root {
    /// The real path, with no symlink in it.
    pub(crate) path: PathBuf,
    pub(crate) writable: bool,
}

#[derive(Clone)]
pub(crate) struct PathRules {
    /// The allowed folders. Relative paths start at the first.
    pub(crate) roots: Vec<Root>,
    /// The roots that these were narrowed from. Deny globs still start at those too.
    outer_roots: Vec<Root>,
    /// The caller's scratch space. It can be read and written like a root, but has no history.
    scratch: Vec<Root>,
    /// The caller's memory. The file tools use it like a root, but commands do not.
    pub(crate) memory: Option<Root>,
    /// The folders in whose place the caller's commands find their scratch space.
    replacements: Vec<Replacement>,
    pub(crate) denied_paths: Vec<PathBuf>,
    denied_globs: Gitignore,
    /// The same globs, for names that are folded.
    folded_globs: Gitignore,
    default_deny: bool,
    /// The settings file under each of its spellings. It may be read, but not written.
    settings_file: SharedPaths,
    /// Undo data, scratch spaces, the audit log, the store, and a settings file that holds callers' tokens. They may be
    /// neither read nor written.
    pub(crate) private: SharedPaths,
}

impl PathRules {
    pub(crate) fn new(settings: &Settings, private: &[PathBuf]) -> Result<Self, SetupError> {
        let config = &settings.config;
        let invalid = |key: &'static str| move |problem: String| SetupError(format!("settings: `{key}`: {problem}"));
        let mut roots = Vec::new();
        for path in config.roots.clone().unwrap_or_else(|| default_root().into_iter().collect()) {
            roots.push(Root { path: real_folder(&path).map_err(invalid("roots"))?, writable: !config.read_only });
        }
        for path in &config.read_only_roots {
            roots.push(Root { path: real_folder(path).map_err(invalid("read_only_roots"))?, writable: false });
        }
        let DenyRules { paths: denied_paths, globs: denied_globs, folded_globs } =
            DenyRules::parse(&config.deny_paths).map_err(invalid("deny_paths"))?;
        let default_deny = config.default_deny.unwrap_or(true);
        let settings_file = SharedPaths::new(if default_deny { spellings(&settings.file) } else { Vec::new() });
        let store = config.store_paths_to_hide();
        let tokens = settings.file.as_ref().filter(|_| config.spells_out_tokens());
        let private = SharedPaths::new(spellings(private.iter().chain(&config.audit_log).chain(&store).chain(tokens)));
        Ok(Self {
            roots,
            outer_roots: Vec::new(),
            scratch: Vec::new(),
            memory: None,
            replacements: Vec::new(),
            denied_paths,
            denied_globs,
            folded_globs,
            default_deny,
            settings_file,
            private,
        })
    }

    /// Also protects the data and the settings file of `outer`, the kit that mounts this one.
    pub(crate) fn also_protect(&self, outer: &Self) {
        self.private.include(&outer.private);
        self.settings_file.include(&outer.settings_file);
    }

    /// The same rules with `folder`, a real path, as the root. Read-only roots inside it stay read-only.
    pub(crate) fn within(&self, folder: &Path, writable: bool) -> Self {
        let mut roots = vec![Root { path: folder.into(), writable }];
        if writable {
            roots.extend(self.roots.iter().filter(|root| !root.writable && root.path.starts_with(folder)).cloned());
        }
        Self { roots, ..self.clone() }
    }

    /// The same rules for a part of the roots: the real paths `folders`, or else all of them.
    pub(crate) fn narrowed(&self, folders: Option<&[PathBuf]>, read_only: bool) -> Self {
        let mut roots = self.roots.clone();
        if let Some(folders) = folders {
            let is_writable = |folder: &Path| self.root_of(folder).is_some_and(|root| root.writable);
            let lies_inside =
                |root: &Root| folders.iter().any(|folder| root.path.starts_with(folder) && root.path != *folder);
            roots.retain(lies_inside);
            roots
                .splice(..0, folders.iter().map(|folder| Root { path: folder.clone(), writable: is_writable(folder) }));
        }
        for root in &mut roots {
            root.writable &= !read_only;
        }
        Self { roots, outer_roots: self.roots.clone(), ..self.clone() }
    }

    /// The same rules with the real paths `folders` as the scratch space.
    pub(crate) fn with_scratch(&self, folders: &[PathBuf], replacements: &[Replacement]) -> Self {
        let scratch = folders.iter().map(|folder| Root { path: folder.clone(), writable: true }).collect();
        Self { scratch, replacements: replacements.into(), ..self.clone() }
    }

    /// Turns a path as the caller's commands spell it into the host's path for the same file.
    pub(crate) fn on_host(&self, path: PathBuf) -> PathBuf {
        for Replacement { folder, source, kept } in &self.replacements {
            if let Ok(inside) = path.strip_prefix(folder)
                && !kept.iter().any(|entry| path.starts_with(entry))
            {
                return source.components().chain(inside.components()).collect();
            }
        }
        path
    }

    pub(crate) fn is_in_scratch(&self, path: &Path) -> bool {
        self.scratch.iter().any(|folder| path.starts_with(&folder.path))
    }

    pub(crate) fn allowed_folders(&self) -> impl Iterator<Item = &Root> {
        self.roots.iter().chain(&self.scratch).chain(&self.memory)
    }

    /// The innermost root that holds `path`. If two have the same path, the read-only one wins.
    pub(crate) fn root_of(&self, path: &Path) -> Option<&Root> {
        let holding = self.allowed_folders().filter(|root| path.starts_with(&root.path));
        holding.max_by_key(|root| (root.path.as_os_str().len(), !root.writable))
    }

    /// Why an absolute path with no `..` may not be used, as the end of a sentence.
    pub(crate) fn refusal(&self, path: &Path, is_dir: bool, access: Access) -> Option<String> {
        let Some(root) = self.root_of(path) else {
            if self.roots.is_empty() {
                return Some(
                    "cannot be reached, since no folder is allowed. The host must set `roots` (--root), \
                     and keep a caller's own roots within those"
                        .into(),
                );
            }
            let roots: Vec<_> = self.roots.iter().map(|root| root.path.to_string_lossy()).collect();
            return Some(format!("is outside the allowed folders ({})", roots.join(", ")));
        };
        if access == Access::Write && (!root.writable || self.respells_read_only_root(path)) {
            return Some("is in a read-only folder".into());
        }
        self.refusal_by_name(path, is_dir, access).map(Into::into)
    }

    /// Whether `path` lies in a read-only root that the host has spelt in another way than the disk does.
    fn respells_read_only_root(&self, path: &Path) -> bool {
        let mut others = self.roots.iter().filter(|root| !root.writable && !path.starts_with(&root.path));
        others.any(|root| path.ancestors().any(|outer| is_same_path(outer, &Folded::new(outer), &root.path)))
    }

    /// The part of [`Self::refusal`] that does not ask for a root. It also applies to a symlink's own name.
    pub(crate) fn refusal_by_name(&self, path: &Path, is_dir: bool, access: Access) -> Option<&'static str> {
        // It lies in a folder that is denied, so that no other caller reaches it.
        if self.is_in_scratch(path) {
            return None;
        }
        let denial = self.denial(path, is_dir);
        // A user's memory lies in a folder that is denied for the same reason.
        let own_memory = self.memory.as_ref().filter(|memory| path.starts_with(&memory.path));
        let memories = own_memory.and_then(|memory| memory.path.parent());
        let mut folders = path.ancestors().skip(1).filter(|folder| Some(*folder) != memories);
        let denial = denial.or_else(|| folders.find_map(|folder| self.denial(folder, true)));
        match access {
            Access::Read => denial,
            Access::Write => denial.or_else(|| self.protection(path)),
        }
    }

    /// Why a path that may be read may not be written.
    pub(crate) fn protection(&self, path: &Path) -> Option<&'static str> {
        if self.default_deny && makes_git_run_code(path) {
            return Some("is protected, since git's hooks and config can run commands (default_deny)");
        }
        let folded = Folded::new(path);
        if self.settings_file.iter().any(|file| is_same_path(path, &folded, file)) {
            return Some("is protected, since it is the settings file in use (default_deny)");
        }
        None
    }

    /// Why `path` may not even be read. The folders above it are not checked, so it must lie in one that is allowed.
    pub(crate) fn denial(&self, path: &Path, is_dir: bool) -> Option<&'static str> {
        let folded = Folded::new(path);
        let is_path = |listed: &PathBuf| is_same_path(path, &folded, listed);
        // Names and globs apply only below a root, so a root may itself have a denied name.
        let relative_paths = || {
            let roots = self.roots.iter().chain(&self.outer_roots).chain(&self.memory);
            let relative = roots.filter_map(|root| path.strip_prefix(&root.path).ok());
            relative.filter(|relative| !relative.as_os_str().is_empty())
        };
        if self.private.iter().any(is_path) {
            return Some("is Toolhaft's own data");
        }
        if self.default_deny && path.file_name().is_some_and(is_secret_name) && relative_paths().next().is_some() {
            return Some("is denied, since such files hold secrets (default_deny)");
        }
        let matches_glob = |relative: &Path| {
            self.denied_globs.matched(relative, is_dir).is_ignore()
                || (self.folded_globs.matched(Folded::new(relative).as_str(), is_dir).is_ignore()
                    && ignores_spelling(path))
        };
        if self.denied_paths.iter().any(is_path)
            || (!self.denied_globs.is_empty() && relative_paths().any(matches_glob))
        {
            return Some("is denied by the setting deny_paths");
        }
        None
    }

    /// Prepares [`Self::denial`] for each entry of `folder`.
    pub(crate) fn in_folder(&self, folder: &Path) -> FolderRules<'_> {
        let folded = Folded::new(folder);
        let mut listed_folders = self.private.iter().chain(&self.denied_paths).filter_map(|listed| listed.parent());
        let may_deny_any_name = !self.denied_globs.is_empty() || listed_folders.any(|listed| folded.is(listed));
        FolderRules { rules: self, may_deny_any_name }
    }
}

/// The rules for the entries of one folder. In most folders only a secret's name can be denied, which is quick to see.
pub(crate) struct FolderRules<'a> {
    rules: &'a PathRules,
    may_deny_any_name: bool,
}

impl FolderRules<'_> {
    /// Whether the entry `name`, whose whole path is `path`, may not be read.
    pub(crate) fn denies(&self, path: &Path, name: &OsStr, is_dir: bool) -> bool {
        (self.may_deny_any_name || is_secret_name(name)) && self.rules.denial(path, is_dir).is_some()
    }
}

/// Whether `path`, which folds to `folded`, opens the same file as `listed` would.
fn is_same_path(path: &Path, folded: &Folded<'_>, listed: &Path) -> bool {
    folded.is(listed) && (path.as_os_str() == listed.as_os_str() || ignores_spelling(path))
}

/// The working directory, unless it is `/`, the home folder or one of Windows's own. A client that starts its servers
/// there did not choose to hand all of that over.
fn default_root() -> Option<PathBuf> {
    let here = Path::new(".").real_path().ok()?;
    let is_home = home().and_then(|home| home.real_path().ok()).is_some_and(|home| home == here);
    if here.parent().is_none() || is_home || is_in_windows_folder(&here) { None } else { Some(here) }
}

fn real_folder(path: &Path) -> Result<PathBuf, String> {
    let path = absolute(path, Path::new("."))?;
    match path.real_path() {
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(format!("{} is not a folder.", path.display())),
        Err(error) => Err(format!("cannot use {}: {error}.", path.display())),
    }
}

/// A `.env` file with one of these endings shows which variables to set, and holds no real value.
const TEMPLATE_ENDINGS: [&[u8]; 3] = [b".example", b".sample", b".template"];

/// Whether files or folders of this name hold secrets. It is folded, since some file systems do that.
fn is_secret_name(name: &OsStr) -> bool {
    // A walk asks this of every name, and folding cannot turn a leading letter or digit into a dot.
    if name.as_encoded_bytes().first().is_some_and(u8::is_ascii_alphanumeric) {
        return false;
    }
    let name = Folded::new(name);
    if !name.as_str().starts_with('.') {
        return IS_WINDOWS && name.is("_netrc");
    }
    match name.as_str().to_ascii_lowercase().as_bytes() {
        b".env" | b".secrets" | b".ssh" | b".aws" | b".gnupg" | b".netrc" => true,
        name => name.starts_with(b".env.") && !TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending)),
    }
}

/// Whether `path` is a hook or a part of the configuration in a `.git` folder. Writing one can make git run a command.
fn makes_git_run_code(path: &Path) -> bool {
    let is_one_of = |name: &OsStr, known: &[&str]| known.iter().any(|known| Folded::new(name).is(known));
    let can_run_code = |name: &&OsStr| is_one_of(name, &["hooks", "config", "config.worktree", "commondir"]);
    let parts: Vec<_> = path.iter().collect();
    let mut git_folders = (0..parts.len()).filter(|at| is_one_of(parts[*at], &[".git"]));
    git_folders.any(|at| match &parts[at + 1..] {
        // Submodules and linked worktrees have their own hooks and configuration, further down.
        [kind, rest @ ..] if is_one_of(kind, &["modules", "worktrees"]) => rest.iter().any(can_run_code),
        rest => rest.first().is_some_and(can_run_code),
    })
}
