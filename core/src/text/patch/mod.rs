//! Parses patches and applies them to a file's bytes.
//!
//! Two formats are read into one form, a [`FilePatch`] for each file with its [`Hunk`]s:
//!
//! ```text
//! --- a/app.py                     *** Begin Patch
//! +++ b/app.py                     *** Update File: app.py
//! @@ -3,2 +3,2 @@ def main():      @@ def main():
//!      setup()                          setup()
//! -    run()                       -    run()
//! +    run(fast=True)              +    run(fast=True)
//!                                  *** End Patch
//! ```
//!
//! A patch that a model wrote often has wrong line numbers and counts, lines that lack their marker (the leading space,
//! `-` or `+`), and prose around it. Such a mistake is forgiven if it leaves one reading. If it leaves two, or if a
//! line that may be part of the change would be dropped silently, the patch is refused.
//!
//! | Step | Modules |
//! |---|---|
//! | Parse the format on the left | [`unified`], with [`header`] before a hunk and [`tail`] after it |
//! | Parse the format on the right | [`envelope`] |
//! | Read file names in either | [`names`] |
//! | Find each hunk in the file | [`locate`], with [`anchor`] for the text after `@@` |
//! | Write the new lines | [`mod@apply`] |

mod anchor;
mod apply;
mod envelope;
mod header;
mod locate;
mod names;
mod tail;
mod unified;

use super::indent::indent_of;
use super::rewrite::Mark;
use crate::outcome::{Result, error};

pub(crate) use apply::apply;
pub(super) use names::is_bare_name;
pub(crate) use names::marked_name;

/// What a patch does to one file.
#[derive(Debug, Default)]
pub(crate) struct FilePatch<'a> {
    pub(crate) action: Action,
    pub(crate) path: String,
    /// Other names that a plain diff may mean, to try in order if `path` does not exist.
    pub(crate) other_paths: Vec<String>,
    /// The name as written, with any quotes or stars around it, in case a file really has that name.
    pub(crate) literal_path: Option<String>,
    /// The name without its top folder, if the diff seems to compare two folders, as `diff -r old new` does.
    pub(crate) inner_path: Option<String>,
    /// The names had git's `a/` and `b/` before them, with or without a `diff --git` line.
    pub(crate) has_prefixes: bool,
    /// The new state of the execute bit, if the patch sets a mode.
    pub(crate) executable: Option<bool>,
    /// There was a `diff --git` line. Git ignores empty folders, so one may stand where such a patch puts a file.
    pub(crate) is_git: bool,
    pub(crate) hunks: Vec<Hunk<'a>>,
    /// The first line of each text that followed a hunk and was taken for prose.
    pub(crate) ignored_prose: Vec<&'a str>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) enum Action {
    Add,
    #[default]
    Update,
    Delete,
    MoveTo(String),
    CopyTo(String),
}

#[derive(Debug, Default)]
pub(crate) struct Hunk<'a> {
    /// The texts after `@@` in the `*** Begin Patch` format. Each must be in the file, under the one before.
    anchors: Vec<&'a str>,
    /// The text after `@@` in a unified diff. It only picks between places, so it need not be in the file.
    heading: Option<&'a str>,
    /// The old side's line number, as the header gave it.
    line: Option<usize>,
    /// The edit script. A line's text keeps its CR, if the patch gave it one.
    body: Vec<(Mark, &'a str)>,
    /// The lines that had no marker, and were taken for context.
    unmarked: Vec<&'a str>,
    /// The hunk had `*** End of File` or `\ No newline at end of file`.
    at_end: bool,
    old_lacks_newline: bool,
    new_lacks_newline: bool,
}

impl FilePatch<'_> {
    /// Every name that the file may have, the likeliest first.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.path).chain(&self.other_paths).chain(&self.inner_path)
    }

    /// Every name of the file, the one that it is moved or copied to included.
    pub(crate) fn names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let target = match &mut self.action {
            Action::MoveTo(name) | Action::CopyTo(name) => Some(name),
            _ => None,
        };
        std::iter::once(&mut self.path).chain(&mut self.other_paths).chain(target)
    }

    /// Makes `path` the file's name, and drops the other candidates.
    pub(crate) fn set_path(&mut self, path: String) {
        (self.path, self.other_paths, self.inner_path) = (path, Vec::new(), None);
    }

    /// Whether the hunks only add lines to an empty file, as `diff -N` writes a new one.
    pub(crate) fn fills_empty_file(&self) -> bool {
        matches!(&self.hunks[..], [hunk] if hunk.line == Some(0) && hunk.old_lines().next().is_none())
    }

    /// The name of the file that this creates, by adding, moving or copying. No file may have it yet.
    pub(crate) fn new_name(&self) -> Option<&str> {
        match &self.action {
            Action::Add => Some(&self.path),
            Action::MoveTo(name) | Action::CopyTo(name) if *name != self.path => Some(name),
            _ => None,
        }
    }

    pub(crate) fn changes_something(&self) -> bool {
        self.action != Action::Update || self.executable.is_some() || self.hunks.iter().any(Hunk::changes_something)
    }
}

impl<'a> Hunk<'a> {
    /// The context and removed lines, which must be in the file.
    fn old_lines(&self) -> impl Iterator<Item = &'a str> {
        self.body.iter().filter(|(mark, _)| *mark != Mark::Add).map(|(_, text)| *text)
    }

    fn changes_something(&self) -> bool {
        self.body.iter().any(|(mark, _)| *mark != Mark::Keep)
    }

    fn is_only_context(&self) -> bool {
        !self.body.is_empty() && !self.changes_something()
    }

    /// Whether the hunk only adds lines, and nothing says where.
    fn is_unplaced_addition(&self) -> bool {
        let has_place = self.at_end || self.line.is_some() || self.heading.is_some() || !self.anchors.is_empty();
        !has_place && self.old_lines().next().is_none()
    }

    /// Appends a line of the patch to the body.
    ///
    /// A line with no marker is taken for context that lost its space. That is safe, because the hunk will match
    /// nowhere if the line is anything else.
    fn push(&mut self, line: &'a str) {
        match line.as_bytes().first() {
            Some(b'+') => self.body.push((Mark::Add, &line[1..])),
            Some(b'-') => self.body.push((Mark::Remove, &line[1..])),
            Some(b' ') => self.body.push((Mark::Keep, &line[1..])),
            // `\ No newline at end of file` describes the line before it.
            _ if line.starts_with("\\ ") => {
                let last = self.body.last().map(|(mark, _)| *mark);
                self.old_lacks_newline |= last != Some(Mark::Add);
                self.new_lacks_newline |= last != Some(Mark::Remove);
                self.at_end = true;
            }
            _ => {
                self.body.push((Mark::Keep, line));
                self.unmarked.push(line);
            }
        }
    }

    /// Whether the hunk adds lines, and its only old lines are empty ones with no marker.
    fn has_only_blank_context(&self) -> bool {
        let is_added = |(mark, _): &(Mark, &str)| *mark == Mark::Add;
        let blanks = self.unmarked.iter().filter(|line| line.is_empty()).count();
        self.body.iter().any(is_added) && self.old_lines().count() == blanks
    }

    /// Turns the empty lines of a hunk that [has only blank context](Self::has_only_blank_context) into added ones. As
    /// context, they would send the hunk to any blank line of the file.
    fn add_blank_lines(&mut self) -> Result<()> {
        if self.body.first().is_some_and(|(mark, _)| *mark == Mark::Keep) {
            return Err(error!(
                Ambiguous,
                "a hunk that only adds lines starts with an empty line. Put + before it if it is new, or a space if it is in the file."
            ));
        }
        for (mark, _) in &mut self.body {
            *mark = Mark::Add;
        }
        Ok(())
    }
}

/// Parses `patch` into what it does to each file, in its order.
///
/// `read` returns a file's text, or an empty string. It is called only to tell whether a line that looks like a `***`
/// or `@@` marker is a line of that file.
pub(crate) fn parse<'a>(patch: &'a str, read: &mut dyn FnMut(&str) -> String) -> Result<Vec<FilePatch<'a>>> {
    let patch = patch.strip_prefix('\u{feff}').unwrap_or(patch);
    let mut lines: Vec<&str> = patch.split_terminator('\n').collect();
    let opens = |line: &str| envelope::begins(line) || line.starts_with("--- ") || line.starts_with("diff -");
    let first = lines.iter().position(|line| opens(line));
    let first = first.or_else(|| lines.iter().position(|line| opens(line.trim_start())));
    // If even the header ends in CR, the CRs come from how the patch was saved, and not from the file.
    if first.is_some_and(|at| lines[at].ends_with('\r')) {
        for line in &mut lines {
            *line = line.strip_suffix('\r').unwrap_or(line);
        }
    }
    let mut files = match first {
        Some(at) if envelope::begins(lines[at]) => envelope::parse(&lines, at, read)?,
        _ => {
            // The whole diff may be indented, as in a Markdown list.
            let indent = first.map_or("", |at| indent_of(lines[at]));
            for line in &mut lines {
                *line = line.strip_prefix(indent).unwrap_or(line);
            }
            unified::parse(&lines)?
        }
    };
    // A file with only context lines stays, so that they are checked. They may be new lines that lack their `+`.
    files.retain(|file| file.changes_something() || file.hunks.iter().any(|hunk| !hunk.body.is_empty()));
    if !files.iter().any(FilePatch::changes_something) {
        return Err(error!(
            InvalidArguments,
            "the patch holds no change. Send a unified diff (`--- a/FILE`, `+++ b/FILE`, `@@`, then lines that start with a space, - or +), or the `*** Begin Patch` format."
        ));
    }
    Ok(files)
}
