//! The header lines of a unified or git diff: file names, modes and hunk ranges.

use super::names::{Label, strip_decoration, unquote};
use super::{Action, FilePatch};
use crate::outcome::{Result, error};
use crate::text::clip;

/// What the lines before a file's first hunk said.
#[derive(Default)]
pub(super) struct Header<'a> {
    /// The rest of the `diff --git` line.
    pub(super) git: Option<&'a str>,
    /// The names after `---` and `+++`.
    pub(super) names: Option<(&'a str, &'a str)>,
    /// The names after `rename from` and `rename to`, or after `copy from` and `copy to`.
    source: Option<&'a str>,
    target: Option<&'a str>,
    is_copy: bool,
    action: Action,
    executable: Option<bool>,
    unsupported: Option<&'static str>,
}

impl<'a> Header<'a> {
    /// Takes in one of git's extended header lines. Any other line is commentary.
    pub(super) fn read(&mut self, line: &'a str) {
        let after = |prefix: &str| line.strip_prefix(prefix);
        if let Some(name) = after("rename from ").or(after("copy from ")) {
            self.source = Some(name);
        } else if let Some(name) = after("rename to ").or(after("copy to ")) {
            self.target = Some(name);
            self.is_copy = line.starts_with("copy");
        } else if line.starts_with("GIT binary patch") {
            self.unsupported = Some("a binary file");
        } else if ["new file mode ", "deleted file mode ", "new mode ", "old mode ", "index "]
            .iter()
            .any(|prefix| line.starts_with(prefix))
        {
            let mode = line.split_whitespace().next_back().unwrap_or_default();
            match mode {
                "120000" => self.unsupported = Some("a symlink"),
                "160000" => self.unsupported = Some("a submodule"),
                _ if line.starts_with("new ") => {
                    self.executable = u32::from_str_radix(mode, 8).ok().map(|mode| mode & 0o100 != 0)
                }
                _ => {}
            }
            if line.starts_with("new file") {
                self.action = Action::Add;
            } else if line.starts_with("deleted") {
                self.action = Action::Delete;
            }
        }
    }

    /// `first_hunk` is the `@@` line that follows, if one does.
    pub(super) fn finish(self, first_hunk: Option<&str>) -> Result<FilePatch<'static>> {
        let labels = self.names.map(|(old, new)| [old, new].map(Label::read));
        let lengths = first_hunk.and_then(hunk_range).map(|(_, lengths)| lengths);
        // A real file may be dated 1970 too, so that side of the hunk must be empty as well.
        let is_absent = |side: usize| {
            labels.as_ref().is_some_and(|labels| labels[side].is_absent) && lengths.is_some_and(|all| all[side] == 0)
        };
        let absent = [is_absent(0), is_absent(1)];
        let [old, new] = labels.map_or([None, None], |[old, new]| real_names(old.name, new.name));
        let [source, target] = self.moved_names();
        let action = match target {
            _ if self.names.is_some() && (old.is_none() || absent[0]) => Action::Add,
            _ if self.names.is_some() && (new.is_none() || absent[1]) => Action::Delete,
            Some(target) if self.is_copy => Action::CopyTo(target),
            Some(target) => Action::MoveTo(target),
            None => self.action,
        };
        let file = match source.or_else(|| self.git.and_then(git_name)) {
            Some(path) => Some(FilePatch { path, ..FilePatch::default() }),
            None => plain_names(old, new),
        };
        let Some(file) = file else {
            let header = clip(self.git.unwrap_or("/dev/null"), 200);
            return Err(error!(
                InvalidArguments,
                "cannot tell which file `{header}` means. Add `--- a/FILE` and `+++ b/FILE` lines."
            ));
        };
        if let Some(what) = self.unsupported {
            return Err(error!(
                Unsupported,
                "{}: the patch changes {what}, and only text can be patched. Use `git apply`.", file.path
            ));
        }
        Ok(FilePatch { action, executable: self.executable, is_git: self.git.is_some(), ..file })
    }

    /// The old and the new name of a rename or a copy. Git's own are exact, even if they end in a space.
    fn moved_names(&self) -> [Option<String>; 2] {
        // The `diff --git` line then repeats them, with any prefix inside the opening quote.
        let are_exact = match (self.git, self.source, self.target) {
            (Some(both), Some(source), Some(target)) => {
                let [source, target] = [source, target].map(|name| name.trim_start_matches('"'));
                both.strip_suffix(target).is_some_and(|start| start.contains(&format!("{source} ")))
            }
            _ => false,
        };
        let read = |name: &str| if are_exact { unquote(name) } else { Label::read(name).name };
        [self.source.map(read), self.target.map(read)]
    }
}

/// The two names, with `None` for `/dev/null`. Models put `a/` and `b/` before that too.
fn real_names(old: String, new: String) -> [Option<String>; 2] {
    const NULL: [&str; 6] = ["/dev/null", "dev/null", "a/dev/null", "b/dev/null", "a//dev/null", "b//dev/null"];
    let names = [old, new];
    // If both sides say so, a file really has that name.
    let spellings = if names.iter().all(|name| NULL.contains(&name.as_str())) { &NULL[..1] } else { &NULL };
    names.map(|name| Some(name).filter(|name| !spellings.contains(&name.as_str())))
}

/// The one file that both halves of a `diff --git` line name. Names may hold spaces.
fn git_name(both: &str) -> Option<String> {
    let shared_name = |both: &str| {
        let middle = both.len() / 2;
        let (old, new) = (unquote(both.get(..middle)?), unquote(both.get(middle..)?.strip_prefix(' ')?));
        if old == new {
            return Some(old);
        }
        let (old, new) = (old.split_once('/')?.1, new.split_once('/')?.1);
        (old == new).then(|| old.to_owned())
    };
    shared_name(both).or_else(|| shared_name(both.trim())).or_else(|| shared_name(strip_decoration(both)))
}

/// A patch with only the names that `---` and `+++` may mean.
fn plain_names(old: Option<String>, new: Option<String>) -> Option<FilePatch<'static>> {
    let has_prefixes = old.iter().all(|name| name.starts_with("a/")) && new.iter().all(|name| name.starts_with("b/"));
    let tail = |name: &Option<String>| Some(name.as_ref()?.split_once('/')?.1.to_owned());
    // `diff -r old new` names one file under two top folders.
    // Two equal names share only a doubled `a/` or `b/`.
    let has_tops = old != new || old.iter().any(|name| name.starts_with("a/") || name.starts_with("b/"));
    let inner_path = tail(&old).filter(|name| has_tops && !has_prefixes && Some(name) == tail(&new).as_ref());
    let mut names = new.into_iter().chain(old).map(|name| if has_prefixes { name[2..].to_owned() } else { name });
    let path = names.next()?;
    let other_paths = names.filter(|name| *name != path).collect();
    Some(FilePatch { path, other_paths, inner_path, has_prefixes, ..FilePatch::default() })
}

/// The text after `@@` and its range, with the indentation that it has beyond one space.
pub(super) fn heading(line: &str) -> Option<&str> {
    let mut text = line.trim().strip_prefix("@@")?;
    if hunk_range(line).is_some() {
        text = text.split_once("@@").map_or("", |(_, after)| after);
    }
    let text = text.strip_prefix(' ').unwrap_or(text).trim_end_matches("@@").trim_end();
    Some(text).filter(|text| !text.is_empty())
}

/// From `@@ -3,2 +3,4 @@`: the old side's first line, and both sides' lengths.
pub(super) fn hunk_range(line: &str) -> Option<(usize, [usize; 2])> {
    let mut words = line.trim_start().strip_prefix("@@")?.split_whitespace();
    let mut side = |sign: char| {
        let range = words.next()?.strip_prefix(sign)?.split('@').next()?;
        let (start, length) = range.split_once(',').unwrap_or((range, "1"));
        Some((start.parse::<u32>().ok()? as usize, length.parse().ok()?))
    };
    let (old, new) = (side('-')?, side('+')?);
    Some((old.0, [old.1, new.1]))
}
