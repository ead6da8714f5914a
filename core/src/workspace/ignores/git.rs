//! What a repository ignores apart from its `.gitignore` files.

use std::io;
use std::path::{Path, PathBuf};

use super::read;
use crate::policy::Access;
use crate::settings::home;
use crate::workspace::Workspace;

/// Git's own limit on configuration files that include each other.
const MAX_INCLUDES: usize = 10;

#[derive(Default)]
pub(super) struct Excludes {
    /// The user's own ignore file, then the repository's `info/exclude`.
    pub(super) texts: Vec<String>,
    pub(super) ignores_case: bool,
}

impl Excludes {
    pub(super) fn of(top: &Path, workspace: &Workspace) -> io::Result<Self> {
        let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let user_folder = variable("XDG_CONFIG_HOME").or_else(|| Some(home()?.join(".config")));
        let user_file = |name: &str| Some(user_folder.as_ref()?.join("git").join(name));
        let user_configs = match variable("GIT_CONFIG_GLOBAL") {
            Some(file) => [Some(file), None],
            None => [user_file("config"), home().map(|home| home.join(".gitconfig"))],
        };
        let git_folder = common_folder(top)?;
        let mut config = Config { workspace, excludes_file: user_file("ignore"), ignores_case: false, includes: 0 };
        for file in user_configs.into_iter().flatten().chain([git_folder.join("config")]) {
            config.load(&file)?;
        }

        let mut texts = Vec::new();
        if let Some(file) = &config.excludes_file {
            texts.extend(read_linked(&top.join(file), workspace)?);
        }
        texts.extend(read_linked(&git_folder.join("info/exclude"), workspace)?);
        Ok(Self { texts, ignores_case: config.ignores_case })
    }
}

/// The folder that holds `info` and `config`. In a submodule or a linked worktree, `.git` is a file that leads to it.
fn common_folder(top: &Path) -> io::Result<PathBuf> {
    let dot_git = top.join(".git");
    let link = read(&dot_git)?;
    let Some(own) = link.as_ref().and_then(|text| text.strip_prefix("gitdir:")) else { return Ok(dot_git) };
    let own = top.join(own.trim()).canonicalize().unwrap_or(dot_git);
    let common = read(&own.join("commondir"))?;
    Ok(own.join(common.as_deref().unwrap_or_default().trim()))
}

/// These files are often symlinks into a folder of dot-files. A denied file is still never read.
fn read_linked(path: &Path, workspace: &Workspace) -> io::Result<Option<String>> {
    match path.canonicalize() {
        Ok(real) if workspace.rules.refusal_by_name(&real, false, Access::Read).is_none() => read(&real),
        _ => Ok(None),
    }
}

/// The two keys of git's configuration that bear on what is ignored.
struct Config<'a> {
    workspace: &'a Workspace,
    excludes_file: Option<PathBuf>,
    ignores_case: bool,
    includes: usize,
}

impl Config<'_> {
    fn load(&mut self, file: &Path) -> io::Result<()> {
        let Some(text) = read_linked(file, self.workspace)? else { return Ok(()) };
        let mut section = String::new();
        for mut line in text.lines().map(str::trim) {
            if let Some((name, rest)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
                (section, line) = (name.trim().to_ascii_lowercase(), rest);
            }
            let (key, value) = line.split_once('=').unwrap_or((line, "true"));
            let value = unquoted(value);
            match (section.as_str(), key.trim().to_ascii_lowercase().as_str()) {
                ("core", "excludesfile") => self.excludes_file = Some(with_home(value)),
                ("core", "ignorecase") => {
                    self.ignores_case = ["true", "yes", "on", "1"].iter().any(|yes| value.eq_ignore_ascii_case(yes));
                }
                ("include", "path") if self.includes < MAX_INCLUDES => {
                    self.includes += 1;
                    self.load(&file.with_file_name("").join(with_home(value)))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A value without its quotes, or without the comment after it.
fn unquoted(value: &str) -> &str {
    let value = value.trim();
    match value.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next().unwrap_or_default(),
        None => value.split(['#', ';']).next().unwrap_or_default().trim_end(),
    }
}

fn with_home(path: &str) -> PathBuf {
    path.strip_prefix("~/").zip(home()).map_or(path.into(), |(rest, home)| home.join(rest))
}
