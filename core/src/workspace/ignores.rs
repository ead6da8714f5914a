//! The ignore rules in force at one point of a walk.

mod git;
mod rules;
mod tracked;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::OFlags;

use super::resolve::repository_top;
use super::{Workspace, sys};
use crate::os::is_shortage;
use git::Repository;
use rules::Rules;

const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// One layer for each folder, from the outermost in.
#[derive(Default)]
pub(super) struct Ignores(Vec<Layer>);

struct Layer {
    rules: Option<Rules>,
    /// The length of the folder's path, with its last slash.
    prefix: usize,
    /// Rules from further out stop at a repository's top.
    repository: Option<Repository>,
    ignores_case: bool,
    /// A rule names the folder itself, which was entered only for its tracked files.
    is_ignored: bool,
}

impl Ignores {
    /// The rules that folders above `start` lay down: up to its repository's top, or else to `root`.
    pub(super) fn above(workspace: &Workspace, start: &Path, root: &Path) -> io::Result<Self> {
        let repository = repository_top(start);
        let top = repository.unwrap_or(root);
        let folders: Vec<_> = start.ancestors().take_while(|folder| folder.starts_with(top)).collect();
        let mut ignores = Self::default();
        for pair in folders.windows(2).rev() {
            ignores.enter(workspace, pair[1], true, repository == Some(pair[1]))?;
            // Whoever names an ignored folder wants to see inside it.
            if ignores.is_named(pair[0], true) {
                ignores.0.clear();
            }
        }
        Ok(ignores)
    }

    pub(super) fn enter(
        &mut self,
        workspace: &Workspace,
        folder: &Path,
        has_gitignore: bool,
        is_repository: bool,
    ) -> io::Result<()> {
        let mut repository = is_repository.then(|| Repository::of(folder, workspace)).transpose()?;
        let (mut texts, ignores_case) = match &mut repository {
            Some(repository) => (std::mem::take(&mut repository.excludes), repository.ignores_case),
            None => (Vec::new(), self.0.last().is_some_and(|up| up.ignores_case)),
        };
        let is_ignored = !is_repository && self.is_named(folder, true);
        if has_gitignore {
            texts.extend(read(&folder.join(".gitignore"))?);
        }
        let prefix = folder.as_os_str().len() + usize::from(folder.parent().is_some());
        self.0.push(Layer { rules: Rules::new(&texts, ignores_case), prefix, repository, ignores_case, is_ignored });
        Ok(())
    }

    pub(super) fn leave(&mut self) {
        self.0.pop();
    }

    pub(super) fn hides(&self, path: &Path, is_dir: bool) -> io::Result<bool> {
        if !self.is_named(path, is_dir) {
            return Ok(false);
        }
        for layer in self.0.iter().rev() {
            if let Some(repository) = &layer.repository {
                return Ok(!repository.tracks(&path.as_os_str().as_bytes()[layer.prefix..])?);
            }
        }
        Ok(true)
    }

    /// Whether the rules say to ignore `path`, or a folder that it lies in.
    fn is_named(&self, path: &Path, is_dir: bool) -> bool {
        if self.0.last().is_some_and(|layer| layer.is_ignored) {
            return true;
        }
        for layer in self.0.iter().rev() {
            let rest = Path::new(OsStr::from_bytes(&path.as_os_str().as_bytes()[layer.prefix..]));
            if let Some(hides) = layer.rules.as_ref().and_then(|rules| rules.verdict(rest, is_dir)) {
                return hides;
            }
            if layer.repository.is_some() {
                break;
            }
        }
        false
    }
}

fn read(path: &Path) -> io::Result<Option<String>> {
    let bytes = read_bytes(path, MAX_FILE_BYTES)?;
    Ok(bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}

/// The start of a file, through no symlink. One that cannot be read counts as absent, as it does to git, unless the
/// cause is a shortage that will pass.
fn read_bytes(path: &Path, most: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let file = sys::open(path, OFlags::RDONLY).map(File::from);
    match file.and_then(|file| file.take(most).read_to_end(&mut bytes)) {
        Ok(_) => Ok(Some(bytes)),
        Err(error) if is_shortage(&error) => Err(error),
        Err(_) => Ok(None),
    }
}
