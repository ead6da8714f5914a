//! Which paths may be read and written. The rules judge names; `workspace` makes sure that the name
//! that was judged is the file that is opened.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use unicode_normalization::UnicodeNormalization;

use super::Guarded;
use crate::outcome::SetupError;
use crate::settings::{Settings, absolute, home};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Clone)]
pub(crate) struct Root {
    /// With no symlink in it.
    pub(crate) path: PathBuf,
    pub(crate) writable: bool,
}

#[derive(Clone)]
pub(crate) struct PathRules {
    /// Relative paths start at the first.
    pub(crate) roots: Vec<Root>,
    pub(crate) denied_paths: Vec<PathBuf>,
    denied_globs: Gitignore,
    default_deny: bool,
    /// The settings file, under both spellings.
    settings_file: Guarded,
    /// Undo data, the audit log and the store.
    pub(crate) private: Guarded,
}

impl PathRules {
    pub(crate) fn new(settings: &Settings, private: &[PathBuf]) -> Result<Self, SetupError> {
        let keys = &settings.keys;
        let invalid = |key: &'static str| move |problem: String| SetupError(format!("settings: `{key}`: {problem}"));
        let mut roots = Vec::new();
        for path in keys.roots.clone().unwrap_or_else(|| default_root().into_iter().collect()) {
            roots.push(Root { path: folder(&path).map_err(invalid("roots"))?, writable: !keys.read_only });
        }
        for path in &keys.read_only_roots {
            roots.push(Root { path: folder(path).map_err(invalid("read_only_roots"))?, writable: false });
        }
        let (denied_paths, denied_globs) = deny_rules(&keys.deny_paths).map_err(invalid("deny_paths"))?;
        let default_deny = keys.default_deny.unwrap_or(true);
        let settings_file = Guarded::from_iter(spellings(settings.file.iter().filter(|_| default_deny)));
        let store = keys.store_places();
        let private = Guarded::from_iter(spellings(private.iter().chain(&keys.audit_log).chain(&store)));
        Ok(Self { roots, denied_paths, denied_globs, default_deny, settings_file, private })
    }

    /// A mounted kit's tools must keep off the data and the settings file of the kit that holds it.
    pub(crate) fn guard_too(&self, outer: &Self) {
        self.private.include(&outer.private);
        self.settings_file.include(&outer.settings_file);
    }

    /// The same rules for `folder` alone, which is real. Read-only roots inside it stay so.
    pub(crate) fn within(&self, folder: &Path, writable: bool) -> Self {
        let inner = self.roots.iter().filter(|root| writable && !root.writable && root.path.starts_with(folder));
        let roots = std::iter::once(Root { path: folder.into(), writable }).chain(inner.cloned()).collect();
        Self { roots, ..self.clone() }
    }

    /// The innermost root that holds `path`. Of two equal ones, the read-only one.
    pub(crate) fn root_of(&self, path: &Path) -> Option<&Root> {
        let holding = self.roots.iter().filter(|root| path.starts_with(&root.path));
        holding.max_by_key(|root| (root.path.as_os_str().len(), !root.writable))
    }

    /// Why an absolute path with no `..` may not be used, as the end of a sentence.
    pub(crate) fn refusal(&self, path: &Path, is_dir: bool, access: Access) -> Option<String> {
        let Some(root) = self.root_of(path) else {
            let roots: Vec<_> = self.roots.iter().map(|root| root.path.to_string_lossy()).collect();
            return Some(match roots.is_empty() {
                true => "cannot be reached, since no folder is allowed. The host must set `roots` (--root)".into(),
                false => format!("is outside the allowed folders ({})", roots.join(", ")),
            });
        };
        if access == Access::Write && !root.writable {
            return Some("is in a read-only folder".into());
        }
        self.refusal_by_name(path, is_dir, access).map(Into::into)
    }

    /// The part of [`Self::refusal`] that also binds a symlink's own name.
    pub(crate) fn refusal_by_name(&self, path: &Path, is_dir: bool, access: Access) -> Option<&'static str> {
        let denial = path.ancestors().enumerate().find_map(|(up, path)| self.denial(path, is_dir || up > 0));
        denial.or_else(|| self.protection(path).filter(|_| access == Access::Write))
    }

    /// Why a path that may be read may not be written.
    pub(crate) fn protection(&self, path: &Path) -> Option<&'static str> {
        if self.default_deny && makes_git_run_code(path) {
            return Some("is protected, since git's hooks and config can run commands (default_deny)");
        }
        self.settings_file
            .iter()
            .any(|file| file == path)
            .then_some("is protected, since it is the settings file in use (default_deny)")
    }

    /// Judges one entry of a folder that is itself allowed.
    pub(crate) fn denial(&self, path: &Path, is_dir: bool) -> Option<&'static str> {
        let is_path = |listed: &PathBuf| listed.as_os_str() == path.as_os_str();
        let mut within = self
            .roots
            .iter()
            .filter_map(|root| path.strip_prefix(&root.path).ok())
            .filter(|rest| !rest.as_os_str().is_empty());
        if self.private.iter().any(is_path) {
            Some("is Toolhaft's own data")
        } else if self.default_deny && path.file_name().is_some_and(is_secret_name) && within.clone().next().is_some() {
            Some("is denied, since such files hold secrets (default_deny)")
        } else if self.denied_paths.iter().any(is_path)
            || (!self.denied_globs.is_empty() && within.any(|rest| self.denied_globs.matched(rest, is_dir).is_ignore()))
        {
            Some("is denied by the setting deny_paths")
        } else {
            None
        }
    }
}

/// A client that starts servers in `/` or the home folder did not choose to hand all of that over.
fn default_root() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let is_home = home().and_then(|home| home.canonicalize().ok()).is_some_and(|home| home == here);
    (here.parent().is_some() && !is_home).then_some(here)
}

fn folder(path: &Path) -> Result<PathBuf, String> {
    let path = absolute(path, Path::new("."))?;
    match path.canonicalize() {
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(format!("{} is not a folder.", path.display())),
        Err(error) => Err(format!("cannot use {}: {error}.", path.display())),
    }
}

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
        let (negation, glob) = rule.strip_prefix('!').map_or(("", rule.as_str()), |glob| ("!", glob));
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

/// Each path as given, with its folder's symlinks resolved, and with all resolved. They need not exist.
fn spellings<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    /// The last two. Every kit asks this of paths that share their folders, so each is looked at once.
    fn resolve<'a>(path: &'a Path, seen: &mut HashMap<&'a Path, [PathBuf; 2]>) -> [PathBuf; 2] {
        if let Some(known) = seen.get(path) {
            return known.clone();
        }
        let placed = match path.parent().zip(path.components().next_back()) {
            Some((folder, name)) => resolve(folder, seen)[1].join(name),
            None => path.to_owned(),
        };
        let real = placed.exists().then(|| placed.canonicalize().ok()).flatten().unwrap_or_else(|| placed.clone());
        seen.entry(path).or_insert([placed, real]).clone()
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

/// Case is ignored, since some file systems ignore it.
fn is_secret_name(name: &OsStr) -> bool {
    if !name.as_encoded_bytes().starts_with(b".") {
        return false;
    }
    match name.as_encoded_bytes().to_ascii_lowercase().as_slice() {
        b".env" | b".secrets" | b".ssh" | b".aws" | b".gnupg" | b".netrc" => true,
        name => name.starts_with(b".env.") && !TEMPLATE_ENDINGS.iter().any(|ending| name.ends_with(ending)),
    }
}

fn makes_git_run_code(path: &Path) -> bool {
    let is = |name: &OsStr, any: &[&str]| any.iter().any(|known| name.eq_ignore_ascii_case(known));
    let parts: Vec<_> = path.iter().collect();
    let runs = |name: &&OsStr| is(name, &["hooks", "config", "config.worktree", "commondir"]);
    parts.iter().enumerate().filter(|(_, name)| is(name, &[".git"])).any(|(at, _)| match &parts[at + 1..] {
        // Submodules and linked worktrees have their own, further down.
        [kind, rest @ ..] if is(kind, &["modules", "worktrees"]) => rest.iter().any(runs),
        rest => rest.first().is_some_and(runs),
    })
}
