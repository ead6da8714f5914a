//! Decides what git would ignore, at each point of a walk.

mod git;
mod rules;
mod tracked;

use std::io::{self, Read};
use std::path::Path;

use super::Workspace;
use super::resolve::repository_top;
use crate::os::path::is_slash;
use crate::os::user::path_bytes;
use crate::os::{fs, is_shortage};
use git::Repository;
use rules::Rules;

const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// The ignore rules that are in force in one folder.
#[derive(Default)]
pub(super) struct Ignores {
    /// One layer for each folder, from the outermost inwards.
    layers: Vec<Layer>,
}

struct Layer {
    rules: Option<Rules>,
    /// The length of the folder's path, with its last slash.
    prefix_length: usize,
    /// This is set if the folder is a repository's top. Rules from further out do not apply inside it.
    repository: Option<Repository>,
    ignores_case: bool,
    /// Whether a rule matches the folder itself, which was then entered only for its tracked files.
    is_ignored: bool,
}

impl Layer {
    /// Returns the part of `path` below this layer's folder.
    fn relative<'a>(&self, path: &'a Path) -> &'a [u8] {
        &path_bytes(path)[self.prefix_length..]
    }
}

impl Ignores {
    /// Loads the rules of the folders above `start`, up to its repository's top or, if it has none, up to `root`.
    pub(super) fn above(workspace: &Workspace, start: &Path, root: &Path) -> io::Result<Self> {
        let repository = repository_top(start);
        let top = repository.unwrap_or(root);
        let folders: Vec<_> = start.ancestors().take_while(|folder| folder.starts_with(top)).collect();
        let mut ignores = Self::default();
        for &[child, parent] in folders.array_windows().rev() {
            ignores.enter(workspace, parent, true, repository == Some(parent))?;
            // Whoever starts a walk in an ignored folder wants to see inside it.
            if ignores.matches(child, true) {
                ignores.layers.clear();
            }
        }
        Ok(ignores)
    }

    /// Adds the rules of `folder`, which lies in the folder that was entered last.
    pub(super) fn enter(
        &mut self,
        workspace: &Workspace,
        folder: &Path,
        has_gitignore: bool,
        is_repository: bool,
    ) -> io::Result<()> {
        let mut texts = Vec::new();
        let mut repository = None;
        let mut ignores_case = self.layers.last().is_some_and(|outer| outer.ignores_case);
        if is_repository {
            let mut loaded = Repository::load(folder, workspace)?;
            texts = std::mem::take(&mut loaded.excludes);
            ignores_case = loaded.ignores_case;
            repository = Some(loaded);
        }
        if has_gitignore {
            texts.extend(read_text(&folder.join(".gitignore"))?);
        }
        // Only the path of the file system's root ends with a slash already.
        let prefix_length = path_bytes(folder).len() + usize::from(folder.parent().is_some());
        let is_ignored = !is_repository && self.matches(folder, true);
        let rules = Rules::new(&texts, ignores_case);
        self.layers.push(Layer { rules, prefix_length, repository, ignores_case, is_ignored });
        Ok(())
    }

    /// Drops the rules of the folder that was entered last.
    pub(super) fn leave(&mut self) {
        self.layers.pop();
    }

    /// Whether `path` is ignored, which means that the rules match it and git does not track it.
    pub(super) fn hides(&self, path: &Path, is_dir: bool) -> io::Result<bool> {
        if !self.matches(path, is_dir) {
            return Ok(false);
        }
        for layer in self.layers.iter().rev() {
            if let Some(repository) = &layer.repository {
                return Ok(!repository.tracks(&as_git_spells(layer.relative(path)))?);
            }
        }
        Ok(true)
    }

    /// Returns the index that [`Self::hides`] consults, if there is one.
    pub(super) fn index(&self) -> Option<&Path> {
        self.layers.iter().rev().find_map(|layer| Some(layer.repository.as_ref()?.index.as_path()))
    }

    /// Whether the rules say to ignore `path`, or a folder that it lies in.
    fn matches(&self, path: &Path, is_dir: bool) -> bool {
        if self.layers.last().is_some_and(|layer| layer.is_ignored) {
            return true;
        }
        for layer in self.layers.iter().rev() {
            if let Some(rules) = &layer.rules
                && let Some(is_ignored) = rules.ignores(layer.relative(path), is_dir)
            {
                return is_ignored;
            }
            if layer.repository.is_some() {
                break;
            }
        }
        false
    }
}

/// Reads one of git's text files, as [`read_bytes`] does.
fn read_text(path: &Path) -> io::Result<Option<String>> {
    let Some(bytes) = read_bytes(path, MAX_FILE_BYTES)? else { return Ok(None) };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(Some(text.into_owned()))
}

/// Reads the start of a file, through no symlink. A file that cannot be read counts as absent, as it does to git,
/// unless the cause is a shortage that will pass.
fn read_bytes(path: &Path, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match fs::open(path).and_then(|file| file.take(max_bytes).read_to_end(&mut bytes)) {
        Ok(_) => Ok(Some(bytes)),
        Err(error) if is_shortage(&error) => Err(error),
        Err(_) => Ok(None),
    }
}

/// A relative path with slashes, as git has it on every platform.
fn as_git_spells(path: &[u8]) -> Vec<u8> {
    path.iter().map(|byte| if is_slash(byte) { b'/' } else { *byte }).collect()
}
