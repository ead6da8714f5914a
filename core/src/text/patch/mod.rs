//! Reads unified, git and `*** Begin Patch` patches into one form, and applies their hunks.

mod anchor;
mod envelope;
mod header;
mod hunks;
mod locate;
mod names;
mod tail;
mod unified;

use super::indent::indent_of;
use super::rewrite::Mark;
use crate::outcome::{Result, error};

pub(crate) use hunks::apply;
pub(super) use names::is_bare_name;

/// What a patch does to one file.
#[derive(Debug, Default)]
pub(crate) struct FilePatch<'a> {
    pub(crate) action: Action,
    pub(crate) path: String,
    /// Other names that a plain diff may mean, to try in order if `path` does not exist.
    pub(crate) other_paths: Vec<String>,
    /// The name with what seemed to be decoration, in case a file really has it.
    pub(crate) literal_path: Option<String>,
    /// The name without its top folder, if the diff seems to compare two folders, as `diff -r old new` does.
    pub(crate) inner_path: Option<String>,
    /// The names had git's `a/` and `b/` before them, with or without a `diff --git` line.
    pub(crate) has_prefixes: bool,
    pub(crate) executable: Option<bool>,
    /// Git knows no empty folders, so one may stand where such a patch puts a file.
    pub(crate) is_git: bool,
    pub(crate) hunks: Vec<Hunk<'a>>,
    /// The first line of each text that followed a hunk and was taken for prose.
    pub(crate) passed_over: Vec<&'a str>,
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
    /// Lines to find, one after another, before looking for the body.
    anchors: Vec<&'a str>,
    /// What follows `@@` in a unified diff. It only picks between places, so it need not be in the file.
    heading: Option<&'a str>,
    /// The old side's line number, as the header gave it.
    line: Option<usize>,
    /// A line's text keeps its CR, if the patch gave it one.
    body: Vec<(Mark, &'a str)>,
    /// The lines that had no marker, and were taken for context.
    unmarked: Vec<&'a str>,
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

    /// Drops all other readings of the file's name.
    pub(crate) fn settle_on(&mut self, path: String) {
        (self.path, self.other_paths, self.inner_path) = (path, Vec::new(), None);
    }

    /// Whether the hunks only add lines to an empty file, as `diff -N` writes a new one.
    pub(crate) fn starts_from_nothing(&self) -> bool {
        matches!(&self.hunks[..], [hunk] if hunk.line == Some(0) && hunk.old().next().is_none())
    }

    /// The name that must be free for this.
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
    fn old(&self) -> impl Iterator<Item = &'a str> {
        self.body.iter().filter(|(mark, _)| *mark != Mark::Add).map(|(_, text)| *text)
    }

    fn changes_something(&self) -> bool {
        self.body.iter().any(|(mark, _)| *mark != Mark::Keep)
    }

    fn is_only_context(&self) -> bool {
        !self.body.is_empty() && !self.changes_something()
    }

    /// Whether the hunk only adds lines, and nothing says where.
    fn is_bare_addition(&self) -> bool {
        let has_place = self.at_end || self.line.is_some() || self.heading.is_some() || !self.anchors.is_empty();
        !has_place && self.old().next().is_none()
    }

    /// A line with no mark is context that lost its space. If it is not, the hunk will fit nowhere.
    fn push(&mut self, line: &'a str) {
        match line.as_bytes().first() {
            Some(b'+') => self.body.push((Mark::Add, &line[1..])),
            Some(b'-') => self.body.push((Mark::Remove, &line[1..])),
            Some(b' ') => self.body.push((Mark::Keep, &line[1..])),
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
        self.body.iter().any(is_added) && self.old().count() == blanks
    }

    /// Takes such empty lines for new ones. As context, they would send the hunk to any blank line of the file.
    fn add_blank_lines(&mut self) -> Result<()> {
        if self.body.first().is_some_and(|(mark, _)| *mark == Mark::Keep) {
            return Err(error!(
                Ambiguous,
                "a hunk that only adds lines starts with an empty line. Put + before it if it is new, or a space if it is in the file."
            ));
        }
        self.body.iter_mut().for_each(|(mark, _)| *mark = Mark::Add);
        Ok(())
    }
}

/// The files that `patch` names, in its order.
///
/// `read` gives a file's text, or none. It is asked only about a line that could be a marker or a line of that file.
pub(crate) fn parse<'a>(patch: &'a str, read: &mut dyn FnMut(&str) -> String) -> Result<Vec<FilePatch<'a>>> {
    let patch = patch.strip_prefix('\u{feff}').unwrap_or(patch);
    let mut lines: Vec<&str> = patch.split_terminator('\n').collect();
    let opens = |line: &str| envelope::begins(line) || ["--- ", "diff -"].iter().any(|mark| line.starts_with(mark));
    let first = lines.iter().position(|line| opens(line));
    let first = first.or_else(|| lines.iter().position(|line| opens(line.trim_start())));
    // Where even the markers end in CR, the CRs come from how the patch was saved, not from the file.
    if first.is_some_and(|at| lines[at].ends_with('\r')) {
        lines.iter_mut().for_each(|line| *line = line.strip_suffix('\r').unwrap_or(line));
    }
    let mut files = match first {
        Some(at) if envelope::begins(lines[at]) => envelope::parse(&lines, at, read)?,
        _ => {
            let margin = first.map_or("", |at| indent_of(lines[at]));
            lines.iter_mut().for_each(|line| *line = line.strip_prefix(margin).unwrap_or(line));
            unified::parse(&lines)?
        }
    };
    // A part with only context stays, to be checked: its lines may be new ones that lack their plus.
    files.retain(|file| file.changes_something() || file.hunks.iter().any(|hunk| !hunk.body.is_empty()));
    if !files.iter().any(FilePatch::changes_something) {
        return Err(error!(
            InvalidArguments,
            "the patch holds no change. Send a unified diff (`--- a/FILE`, `+++ b/FILE`, `@@`, then lines that start with a space, - or +), or the `*** Begin Patch` format."
        ));
    }
    Ok(files)
}
