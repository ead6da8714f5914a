//! Reads what a repository ignores apart from its `.gitignore` files, from its own and the user's configuration.

use std::cell::OnceCell;
use std::io;
use std::path::{Path, PathBuf};

use super::read_text;
use super::tracked::Tracked;
use crate::os::path::RealPath;
use crate::policy::Access;
use crate::settings::{home, variable};
use crate::workspace::Workspace;

/// Git's own limit on configuration files that include each other.
const MAX_INCLUDES: usize = 10;

pub(super) struct Repository {
    /// The text of the user's own ignore file, and then that of the repository's `info/exclude`.
    pub(super) excludes: Vec<String>,
    pub(super) ignores_case: bool,
    pub(super) index: PathBuf,
    /// The length of an object name in the index.
    hash_bytes: usize,
    /// The index can be large, so it is read only once a rule has matched something.
    tracked: OnceCell<Tracked>,
}

impl Repository {
    pub(super) fn load(top: &Path, workspace: &Workspace) -> io::Result<Self> {
        let config_home = variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(home()?.join(".config")));
        let user_file = |name: &str| Some(config_home.as_ref()?.join("git").join(name));
        let (own_folder, common_folder) = git_folders(top)?;

        let mut config_files = Vec::new();
        if let Some(file) = variable("GIT_CONFIG_GLOBAL") {
            config_files.push(PathBuf::from(file));
        } else {
            config_files.extend(user_file("config"));
            config_files.extend(home().map(|home| home.join(".gitconfig")));
        }
        config_files.push(common_folder.join("config"));
        let mut config =
            Config { workspace, excludes_file: user_file("ignore"), ignores_case: false, hash_bytes: 20, includes: 0 };
        for file in &config_files {
            config.load(file)?;
        }

        let mut excludes = Vec::new();
        if let Some(file) = &config.excludes_file {
            excludes.extend(read_config_file(&top.join(file), workspace)?);
        }
        excludes.extend(read_config_file(&common_folder.join("info/exclude"), workspace)?);
        let Config { ignores_case, hash_bytes, .. } = config;
        Ok(Self { excludes, ignores_case, index: own_folder.join("index"), hash_bytes, tracked: OnceCell::new() })
    }

    /// Whether git tracks `path` or a file below it. The path is relative to the repository's top.
    pub(super) fn tracks(&self, path: &[u8]) -> io::Result<bool> {
        if let Some(tracked) = self.tracked.get() {
            return Ok(tracked.has(path));
        }
        let tracked = Tracked::load(&self.index, self.hash_bytes)?;
        Ok(self.tracked.get_or_init(|| tracked).has(path))
    }
}

/// Returns the folder that holds `index`, and the one that holds `info` and `config`. In a submodule or a linked
/// worktree, `.git` is a file that leads to them.
fn git_folders(top: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let dot_git = top.join(".git");
    let link = read_text(&dot_git)?;
    let Some(own) = link.as_ref().and_then(|text| text.strip_prefix("gitdir:")) else {
        return Ok((dot_git.clone(), dot_git));
    };
    let own = top.join(own.trim()).real_path().unwrap_or(dot_git);
    let common = read_text(&own.join("commondir"))?;
    let common = own.join(common.as_deref().unwrap_or_default().trim());
    Ok((own, common))
}

/// Reads a configuration file through symlinks, since these files are often links into a folder of dot-files. A file
/// that the path rules deny is still never read.
fn read_config_file(path: &Path, workspace: &Workspace) -> io::Result<Option<String>> {
    match path.real_path() {
        Ok(real) if workspace.rules.refusal_by_name(&real, false, Access::Read).is_none() => read_text(&real),
        _ => Ok(None),
    }
}

/// The keys of git's configuration that bear on what is ignored.
struct Config<'a> {
    workspace: &'a Workspace,
    excludes_file: Option<PathBuf>,
    ignores_case: bool,
    /// The length of an object name in the index.
    hash_bytes: usize,
    /// How many included files have been loaded.
    includes: usize,
}

impl Config<'_> {
    /// Reads one configuration file, whose keys override the earlier ones.
    fn load(&mut self, file: &Path) -> io::Result<()> {
        let Some(text) = read_config_file(file, self.workspace)? else { return Ok(()) };
        let mut section = String::new();
        for mut line in text.lines().map(str::trim) {
            if let Some((name, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
                section = name.trim().to_ascii_lowercase();
                line = rest;
            }
            // A key that stands alone is true.
            let (key, value) = line.split_once('=').unwrap_or((line, "true"));
            let value = unquoted(value);
            match (section.as_str(), key.trim().to_ascii_lowercase().as_str()) {
                ("core", "excludesfile") => self.excludes_file = Some(expand_home(value)),
                ("core", "ignorecase") => {
                    self.ignores_case = ["true", "yes", "on", "1"].iter().any(|yes| value.eq_ignore_ascii_case(yes));
                }
                ("extensions", "objectformat") if value == "sha256" => self.hash_bytes = 32,
                ("include", "path") if self.includes < MAX_INCLUDES => {
                    self.includes += 1;
                    self.load(&file.with_file_name("").join(expand_home(value)))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Returns a value without its quotes, or without the comment after it.
fn unquoted(value: &str) -> &str {
    let value = value.trim();
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next().unwrap_or_default(),
        None => value.split(['#', ';']).next().unwrap_or_default().trim_end(),
    }
}

fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), home()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
