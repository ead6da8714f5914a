//! Writes the net effect of a run of changes as one diff, which `git apply` takes in the first root.
//!
//! If that root lies in a repository, the paths start at the repository's top, because git then reads them so.
//! Whatever the diff leaves out is named in comment lines at its top, which git skips.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Workspace;
use super::hash::Digest;
use super::history::{History, Span};
use super::journal::read_error;
use super::lock::Locks;
use super::resolve::repository_top;
use super::state::{Difference, State};
use crate::os::user::path_bytes;
use crate::os::{fs, ok_unless_shortage};
use crate::outcome::{Result, error};
use crate::policy::Access;
use crate::text::{Blob, GitMode, git_diff, git_rename};
use crate::tool::ToolContext;

impl Workspace {
    pub(crate) fn diff(&self, context: &ToolContext, span: &Span) -> Result<String> {
        let _locks = Locks::on_roots(self, context)?;
        let history = self.history(context, span)?;
        let mut writer = DiffWriter::new(self, &history);
        if self.is_running_command(context.caller()) {
            writer.comments += "# A command is still running, and its changes are left out until it ends.\n";
        }
        let mut shown = Vec::new();
        for difference in history.differences.iter().filter(|difference| has_blob(difference)) {
            match writer.why_left_out(difference) {
                Some(reason) => writer.comment(difference.path(), &format!("is left out: {reason}")),
                None => shown.push(difference),
            }
        }

        let renamed = writer.write_renames(&shown);
        for difference in shown.into_iter().filter(|difference| !renamed.contains(difference.path())) {
            context.check()?;
            writer.write_file(difference).map_err(read_error)?;
            let limit = self.limits.file_bytes;
            if writer.body.len() > limit {
                return Err(error!(
                    TooLarge,
                    "the diff has more than {limit} bytes (limits.file_bytes). `changes` lists its files."
                ));
            }
        }
        Ok(writer.comments + &writer.body)
    }

    /// Whether the rules forbid reading `path`.
    pub(super) fn is_denied(&self, path: &Path) -> bool {
        self.rules.refusal(path, false, Access::Read).is_some()
    }
}

struct DiffWriter<'a> {
    workspace: &'a Workspace,
    history: &'a History,
    /// The file that the changes have left with each content. It may still have it.
    on_disk: HashMap<Digest, &'a Path>,
    /// The folder that the diff's paths start at.
    base: &'a Path,
    comments: String,
    body: String,
}

impl<'a> DiffWriter<'a> {
    fn new(workspace: &'a Workspace, history: &'a History) -> Self {
        let with_hash = |difference: &'a Difference| Some((difference.after.hash()?, difference.path()));
        let on_disk = history.differences.iter().filter_map(with_hash).collect();
        let base = repository_top(workspace.first_root()).unwrap_or(workspace.first_root());
        Self { workspace, history, on_disk, base, comments: String::new(), body: String::new() }
    }

    fn comment(&mut self, path: &Path, remark: &str) {
        let _ = writeln!(self.comments, "# {} {remark}.", self.workspace.show(path).escape_debug());
    }

    fn why_left_out(&self, difference: &Difference) -> Option<String> {
        let states = [&difference.before, &difference.after];
        // Every empty file has the same content, which is no secret.
        let is_secret = |hash: Digest| self.history.denied.contains(&hash) && hash != Digest::of(b"");
        if self.workspace.is_denied(difference.path()) {
            return Some("it is denied".into());
        }
        if states.iter().filter_map(|state| state.hash()).any(is_secret) {
            return Some("it has the content of a denied file".into());
        }
        if difference.path().iter().skip(self.base.iter().count()).any(|name| name == ".git") {
            return Some("git takes no change to .git".into());
        }
        states.iter().find_map(|state| match state {
            State::Uncovered(reason) => Some(format!("it is {}", reason.describe())),
            _ => None,
        })
    }

    /// Writes each file that has only moved as a rename. Returns the old and the new paths of those.
    fn write_renames(&mut self, differences: &[&'a Difference]) -> HashSet<&'a Path> {
        let key = |state: &State| Some((state.hash().filter(|hash| *hash != Digest::of(b""))?, git_mode(state)));
        let in_base = differences.iter().filter(|it| it.path().starts_with(self.base));
        let mut deleted = HashMap::<_, Vec<&Path>>::new();
        for difference in in_base.clone().rev().filter(|difference| difference.after.is_absent()) {
            if let Some(key) = key(&difference.before) {
                deleted.entry(key).or_default().push(difference.path());
            }
        }
        let mut renamed = HashSet::new();
        for added in in_base.filter(|difference| difference.before.is_absent()) {
            if let Some(from) = key(&added.after).and_then(|key| deleted.get_mut(&key)?.pop()) {
                self.body += &git_rename(&self.git_name(from), &self.git_name(added.path()));
                renamed.extend([from, added.path()]);
            }
        }
        renamed
    }

    fn write_file(&mut self, difference: &Difference) -> io::Result<()> {
        let path = difference.path();
        let Difference { before, after, .. } = difference;
        // A change of mode alone needs no content.
        let contents = if before.has_content_of(after) {
            [Some(Vec::new()), Some(Vec::new())]
        } else {
            [self.content_of(before)?, self.content_of(after)?]
        };
        let [Some(old), Some(new)] = contents else {
            self.comment(path, "is left out: it has changed since, and the content that it had is not kept");
            return Ok(());
        };
        if self.history.interleaved.contains(path) {
            self.comment(path, "was also changed by someone else in between, and the diff includes that");
        }
        let old = git_mode(before).map(|mode| Blob { mode, content: &old });
        let new = git_mode(after).map(|mode| Blob { mode, content: &new });
        let text = git_diff(&self.git_name(path), old, new);
        if path.starts_with(self.base) {
            self.body += &text;
            return Ok(());
        }
        self.comment(path, "lies outside the first root, so its diff is a comment");
        self.comments.extend(text.split_inclusive('\n').flat_map(|line| ["# ", line]));
        Ok(())
    }

    /// Returns what git would store for `state`, or `None` if that is neither in the records nor on disk.
    fn content_of(&self, state: &State) -> io::Result<Option<Vec<u8>>> {
        let hash = match state {
            State::File { hash, .. } => *hash,
            State::Link { target, .. } => return Ok(Some(path_bytes(&target.0).into())),
            _ => return Ok(Some(Vec::new())),
        };
        // A file that has only grown is kept as the start of what it became. Each step is longer, so this ends.
        let mut whole = hash;
        while !self.history.saved.contains_key(&whole)
            && let Some((longer, _)) = self.history.prefixes.get(&whole)
        {
            whole = *longer;
        }
        let length =
            self.history.prefixes.get(&hash).map_or(self.workspace.limits.file_bytes as u64, |(_, length)| *length);
        let mut content = Vec::new();
        if let Some(location) = self.history.saved.get(&whole) {
            location.open(whole)?.take(length).read_to_end(&mut content)?;
        } else if let Some(path) = self.on_disk.get(&whole) {
            ok_unless_shortage(fs::open(path).and_then(|file| file.take(length).read_to_end(&mut content)))?;
        }
        Ok(if Digest::of(&content) == hash { Some(content) } else { None })
    }

    /// Spells a path as git does: relative to the base, with slashes, and in its own bytes.
    fn git_name(&self, path: &Path) -> Vec<u8> {
        let relative: PathBuf = match path.strip_prefix(self.base) {
            Ok(relative) => relative.into(),
            Err(_) => path.iter().skip(1).collect(),
        };
        relative.iter().map(|name| path_bytes(Path::new(name))).collect::<Vec<_>>().join(&b'/')
    }
}

/// Whether anything but a folder is or was at the path. Git knows nothing of folders.
fn has_blob(difference: &Difference) -> bool {
    [&difference.before, &difference.after].iter().any(|state| !state.is_absent() && !state.is_folder())
}

fn git_mode(state: &State) -> Option<GitMode> {
    match state {
        State::File { attributes, .. } if attributes.mode & 0o100 != 0 => Some(GitMode::Executable),
        State::File { .. } => Some(GitMode::File),
        State::Link { .. } => Some(GitMode::Link),
        _ => None,
    }
}
