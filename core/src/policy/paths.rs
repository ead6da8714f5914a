//! Decides which paths may be read and written.
//!
//! The rules look only at names. `workspace` makes sure that the name that was checked is the file that is opened.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use unicode_normalization::UnicodeNormalization;

use super::SharedPaths;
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
    pub(crate) denied_paths: Vec<PathBuf>,
    denied_globs: Gitignore,
    default_deny: bool,
    /// The settings file under each of its spellings. It may be read, but not written.
    settings_file: SharedPaths,
    /// Undo data, the audit log and the store. They may be neither read nor written.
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
        let (denied_paths, denied_globs) = deny_rules(&config.deny_paths).map_err(invalid("deny_paths"))?;
        let default_deny = config.default_deny.unwrap_or(true);
        let settings_file = SharedPaths::new(if default_deny { spellings(&settings.file) } else { Vec::new() });
        let store = config.store_paths_to_hide();
        let private = SharedPaths::new(spellings(private.iter().chain(&config.audit_log).chain(&store)));
        Ok(Self { roots, denied_paths, denied_globs, default_deny, settings_file, private })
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

    /// The innermost root that holds `path`. If two have the same path, the read-only one wins.
    pub(crate) fn root_of(&self, path: &Path) -> Option<&Root> {
        let holding = self.roots.iter().filter(|root| path.starts_with(&root.path));
        holding.max_by_key(|root| (root.path.as_os_str().len(), !root.writable))
    }

    /// Why an absolute path with no `..` may not be used, as the end of a sentence.
    pub(crate) fn refusal(&self, path: &Path, is_dir: bool, access: Access) -> Option<String> {
        let Some(root) = self.root_of(path) else {
            if self.roots.is_empty() {
                return Some(
                    "cannot be reached, since no folder is allowed. The host must set `roots` (--root)".into(),
                );
            }
            let roots: Vec<_> = self.roots.iter().map(|root| root.path.to_string_lossy()).collect();
            return Some(format!("is outside the allowed folders ({})", roots.join(", ")));
        };
        if access == Access::Write && !root.writable {
            return Some("is in a read-only folder".into());
        }
        self.refusal_by_name(path, is_dir, access).map(Into::into)
    }

    /// The part of [`Self::refusal`] that does not ask for a root. It also applies to a symlink's own name.
    pub(crate) fn refusal_by_name(&self, path: &Path, is_dir: bool, access: Access) -> Option<&'static str> {
        let denial = self.denial(path, is_dir);
        let denial = denial.or_else(|| path.ancestors().skip(1).find_map(|folder| self.denial(folder, true)));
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
        if self.settings_file.iter().any(|file| file == path) {
            return Some("is protected, since it is the settings file in use (default_deny)");
        }
        None
    }

    /// Why `path` may not even be read. The folders above it are not checked, so it must lie in one that is allowed.
    pub(crate) fn denial(&self, path: &Path, is_dir: bool) -> Option<&'static str> {
        let is_path = |listed: &PathBuf| listed.as_os_str() == path.as_os_str();
        // Names and globs apply only below a root, so a root may itself have a denied name.
        let relative_paths = || {
            let relative = self.roots.iter().filter_map(|root| path.strip_prefix(&root.path).ok());
            relative.filter(|relative| !relative.as_os_str().is_empty())
        };
        if self.private.iter().any(is_path) {
            return Some("is Toolhaft's own data");
        }
        if self.default_deny && path.file_name().is_some_and(is_secret_name) && relative_paths().next().is_some() {
            return Some("is denied, since such files hold secrets (default_deny)");
        }
        let matches_glob = |relative: &Path| self.denied_globs.matched(relative, is_dir).is_ignore();
        if self.denied_paths.iter().any(is_path)
            || (!self.denied_globs.is_empty() && relative_paths().any(matches_glob))
        {
            return Some("is denied by the setting deny_paths");
        }
        None
    }
}

/// The working directory, unless it is `/` or the home folder. A client that starts its servers there did not choose to
/// hand all of that over.
fn default_root() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let is_home = home().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home == here);
    if here.parent().is_none() || is_home { None } else { Some(here) }
}

fn real_folder(path: &Path) -> Result<PathBuf, String> {
    let path = absolute(path, Path::new("."))?;
    match path.canonicalize() {
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(format!("{} is not a folder.", path.display())),
        Err(error) => Err(format!("cannot use {}: {error}.", path.display())),
    }
}

/// Parses `deny_paths` into absolute paths, and globs that match at any depth.
fn deny_rules(rules: &[String]) -> Result<(Vec<PathBuf>, Gitignore), String> {
    let (mut paths, mut globs) = (Vec::new(), GitignoreBuilder::new("."));
    // A name that is typed on one system and saved on another may differ in Unicode form alone.
    let forms = |rule: &String| {
        let mut forms = vec![rule.clone(), rule.nfc().collect(), rule.nfd().collect()];
        forms.dedup();
        forms
    };
    for rule in &rules.iter().flat_map(forms).collect::<Vec<_>>() {
        if rule.starts_with('/') || rule.starts_with("~/") {
            if rule.contains('*') {
                return Err(format!(
                    "{rule} starts like a path, where * is no wildcard. Give a folder, or a glob such as `*.pem`."
                ));
            }
            paths.extend(spellings([&absolute(Path::new(rule), Path::new("/"))?]));
            continue;
        }
        let (negation, glob) = match rule.strip_prefix('!') {
            Some(glob) => ("!", glob),
            None => ("", rule.as_str()),
        };
        let glob = glob.trim_start_matches("./");
        if glob.trim().is_empty() || glob.split('/').any(|part| part == ".." || part == ".") {
            return Err(format!("`{rule}` could never match. Give a glob, or a path that starts with / or ~/."));
        }
        globs
            .add_line(None, &format!("{negation}**/{}", glob.trim_start_matches("**/")))
            .map_err(|error| format!("{error}."))?;
    }
    Ok((paths, globs.build().map_err(|error| format!("{error}."))?))
}

/// Up to three spellings of each path: as given, with the symlinks of its folder resolved, and with all resolved. The
/// paths need not exist.
fn spellings<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    /// Returns the last two spellings. The paths of a kit share most of their folders, so results are kept in `seen`.
    fn resolve<'a>(path: &'a Path, seen: &mut HashMap<&'a Path, [PathBuf; 2]>) -> [PathBuf; 2] {
        if let Some(known) = seen.get(path) {
            return known.clone();
        }
        let in_real_folder = match (path.parent(), path.components().next_back()) {
            (Some(folder), Some(name)) => {
                let [_, real_folder] = resolve(folder, seen);
                real_folder.join(name)
            }
            _ => path.to_owned(),
        };
        let real = if in_real_folder.exists() { in_real_folder.canonicalize().ok() } else { None };
        let real = real.unwrap_or_else(|| in_real_folder.clone());
        seen.entry(path).or_insert([in_real_folder, real]).clone()
    }
    let (mut all, mut seen) = (Vec::new(), HashMap::new());
    for path in paths {
        all.push(path.clone());
        all.extend(resolve(path, &mut seen));
    }
    all.dedup();
    all
}

/// A `.env` file with one of these endings shows which variables to set, and holds no real value.
const TEMPLATE_ENDINGS: [&[u8]; 3] = [b".example", b".sample", b".template"];

/// Whether files or folders of this name hold secrets. Case is ignored, since some file systems ignore it.
fn is_secret_name(name: &OsStr) -> bool {
    if !name.as_encoded_bytes().starts_with(b".") {
        return false;
    }
    match name.as_encoded_bytes().to_ascii_lowercase().as_slice() {
        b".env" | b".secrets" | b".ssh" | b".aws" | b".gnupg" | b".netrc" => true,
        name => name.starts_with(b".env.") && !TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending)),
    }
}

/// Whether `path` is a hook or a part of the configuration in a `.git` folder. Writing one can make git run a command.
fn makes_git_run_code(path: &Path) -> bool {
    let is_one_of = |name: &OsStr, known: &[&str]| known.iter().any(|known| name.eq_ignore_ascii_case(known));
    let can_run_code = |name: &&OsStr| is_one_of(name, &["hooks", "config", "config.worktree", "commondir"]);
    let parts: Vec<_> = path.iter().collect();
    let mut git_folders = (0..parts.len()).filter(|at| parts[*at].eq_ignore_ascii_case(".git"));
    git_folders.any(|at| match &parts[at + 1..] {
        // Submodules and linked worktrees have their own hooks and configuration, further down.
        [kind, rest @ ..] if is_one_of(kind, &["modules", "worktrees"]) => rest.iter().any(can_run_code),
        rest => rest.first().is_some_and(can_run_code),
    })
}
