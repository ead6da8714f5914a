//! The `*** Begin Patch` format.

use std::collections::HashSet;

use super::header::{heading, hunk_range};
use super::names::marked_name;
use super::{Action, FilePatch, Hunk};
use crate::outcome::{Result, ToolError, error};
use crate::text::indent::{indent_of, is_blank};
use crate::text::rewrite::Mark;
use crate::text::{clip, is_padding};

#[derive(PartialEq)]
enum Marker {
    Begin,
    End,
    File(Action, String),
    MoveTo(String),
    EndOfFile,
}

impl Marker {
    /// Passes over padding and further stars on either side, and ignores case.
    fn read(line: &str) -> Option<Self> {
        let text = line.trim_start_matches(is_padding).strip_prefix("***")?;
        let (words, name) = text.split_once(':').unwrap_or((text, ""));
        let name = || marked_name(name);
        match words.trim_matches(|c| is_padding(c) || c == '*').to_ascii_lowercase().as_str() {
            "begin patch" => Some(Self::Begin),
            "end patch" => Some(Self::End),
            "end of file" => Some(Self::EndOfFile),
            "add file" => Some(Self::File(Action::Add, name())),
            "update file" => Some(Self::File(Action::Update, name())),
            "delete file" => Some(Self::File(Action::Delete, name())),
            "move to" => Some(Self::MoveTo(name())),
            _ => None,
        }
    }
}

pub(super) fn begins(line: &str) -> bool {
    Marker::read(line) == Some(Marker::Begin)
}

/// `begin` is the index of the opening marker.
pub(super) fn parse<'a>(
    lines: &[&'a str],
    begin: usize,
    read: &mut dyn FnMut(&str) -> String,
) -> Result<Vec<FilePatch<'a>>> {
    let end = lines.iter().rposition(|line| Marker::read(line) == Some(Marker::End));
    let Some(end) = end.filter(|end| !lines[*end..].iter().any(|line| begins(line))) else {
        return Err(error!(
            InvalidArguments,
            "the patch has no closing `*** End Patch`, so it may be cut short. Send all of it."
        ));
    };
    lines[..begin].iter().chain(&lines[end + 1..]).try_for_each(|line| pass_over(line))?;
    let margin = indent_of(lines[begin]);
    let all_indented = lines[begin..end].iter().all(|line| line.starts_with(margin) || line.is_empty());
    let mut parser = Parser { files: Vec::new(), blanks: 0, between: false, read, lookalikes: None };
    for &line in &lines[begin + 1..end] {
        parser.line(line.strip_prefix(margin).filter(|_| all_indented).unwrap_or(line))?;
    }
    parser.files.iter_mut().try_for_each(finish_hunks)?;
    Ok(parser.files)
}

/// Prose may surround an envelope. A part of the patch may not, since it would be lost.
fn pass_over(line: &str) -> Result<()> {
    let is_added = line.starts_with('+') && !line.starts_with("+ ");
    if is_added || line.starts_with("@@") || matches!(Marker::read(line), Some(Marker::File(..) | Marker::MoveTo(_))) {
        return Err(error!(
            InvalidArguments,
            "the line `{}` lies outside `*** Begin Patch` and `*** End Patch`. Put the whole patch between them.",
            clip(line, 200)
        ));
    }
    Ok(())
}

struct Parser<'a, 'r> {
    files: Vec<FilePatch<'a>>,
    /// Empty lines seen last. They belong to a hunk only if more of it follows.
    blanks: usize,
    /// After one envelope's end and before the next one's start.
    between: bool,
    read: &'r mut dyn FnMut(&str) -> String,
    /// The lines of the current file that look like markers, once they were needed.
    lookalikes: Option<HashSet<String>>,
}

impl<'a> Parser<'a, '_> {
    fn line(&mut self, line: &'a str) -> Result<()> {
        if let Some(marker) = Marker::read(line)
            && !self.is_context(line)
        {
            return self.marker(marker, line);
        }
        if self.between {
            return pass_over(line);
        }
        if line.is_empty() || line == "\r" {
            self.blanks += 1;
            return Ok(());
        }
        let is_padded_header = line.trim() == "@@" || line.trim_start().starts_with("@@ ");
        if line.starts_with("@@") || (is_padded_header && !self.is_context(line)) {
            return self.hunk_header(line);
        }
        self.body(line)
    }

    /// A marker with space before it is either padded, or a context line. It is context if the file has such a line.
    fn is_context(&mut self, line: &str) -> bool {
        let Some(file) = self.files.last() else { return false };
        if self.between || file.action == Action::Add || file.hunks.is_empty() || !line.starts_with(' ') {
            return false;
        }
        let lookalikes = self.lookalikes.get_or_insert_with(|| {
            let text = (self.read)(&file.path);
            let lines = text.split(['\n', '\r']).map(str::trim);
            lines.filter(|line| line.starts_with(['*', '@'])).map(str::to_owned).collect()
        });
        lookalikes.contains(line.trim())
    }

    fn marker(&mut self, marker: Marker, line: &str) -> Result<()> {
        self.blanks = 0;
        let file = self.files.last_mut();
        match marker {
            Marker::Begin => self.between = false,
            Marker::End => self.between = true,
            Marker::File(action, path) => {
                let written = line.split_once(':').map(|(_, name)| name.trim());
                let literal_path = written.filter(|name| action != Action::Add && *name != path).map(str::to_owned);
                self.files.push(FilePatch { action, path, literal_path, ..FilePatch::default() });
                self.between = false;
                self.lookalikes = None;
            }
            Marker::MoveTo(path) => {
                let file = file.filter(|file| file.action == Action::Update).ok_or_else(|| misplaced(line))?;
                file.action = Action::MoveTo(path);
            }
            Marker::EndOfFile => {
                let hunk = file.and_then(|file| file.hunks.last_mut()).ok_or_else(|| misplaced(line))?;
                hunk.at_end = true;
            }
        }
        Ok(())
    }

    fn hunk_header(&mut self, line: &'a str) -> Result<()> {
        self.blanks = 0;
        let file = self.files.last_mut().ok_or_else(|| misplaced(line))?;
        let has_lines = file.hunks.last().is_some_and(|hunk| !hunk.body.is_empty());
        if file.action == Action::Add {
            // Further down, this is a line of the new file that lacks its plus.
            return if has_lines && line.trim() != "@@" { Err(misplaced(line).within(&file.path)) } else { Ok(()) };
        }
        if has_lines || file.hunks.is_empty() {
            file.hunks.push(Hunk::default());
        }
        let Some(hunk) = file.hunks.last_mut() else { return Ok(()) };
        match hunk_range(line) {
            Some((start, _)) => (hunk.line, hunk.heading) = (Some(start), heading(line)),
            None => hunk.anchors.extend(heading(line)),
        }
        Ok(())
    }

    fn body(&mut self, line: &'a str) -> Result<()> {
        let mut blanks = std::mem::take(&mut self.blanks);
        let Some(file) = self.files.last_mut() else {
            return if is_blank(line) { Ok(()) } else { Err(misplaced(line)) };
        };
        let is_new = file.action == Action::Add;
        if line.starts_with("*** ") || (is_new && !line.starts_with('+') && !line.starts_with("\\ ")) {
            return Err(misplaced(line).within(&file.path));
        }
        if file.hunks.is_empty() {
            if is_new && blanks > 0 {
                return Err(error!(
                    InvalidArguments,
                    "{}: an empty line stands before the new file's first line. Put + before it, or leave it out.",
                    file.path
                ));
            }
            file.hunks.push(Hunk::default());
            blanks = 0;
        }
        let Some(hunk) = file.hunks.last_mut() else { return Ok(()) };
        // Empty lines before a hunk's first old line may be mere spacing, and would change nothing as context.
        if hunk.body.is_empty() && !line.starts_with('+') {
            blanks = 0;
        }
        (0..blanks).for_each(|_| hunk.push(if is_new { "+" } else { "" }));
        hunk.push(line);
        Ok(())
    }
}

/// Settles what the empty lines of a file's hunks mean, now that each hunk is whole.
fn finish_hunks(file: &mut FilePatch<'_>) -> Result<()> {
    for hunk in &mut file.hunks {
        if let Some(anchor) = hunk.anchors.last().filter(|_| hunk.body.is_empty()) {
            return Err(error!(
                InvalidArguments,
                "{}: no line follows `@@ {}`. Give the lines to change under it, each with a space, - or + before it.",
                file.path,
                clip(anchor, 200)
            ));
        }
        if hunk.has_only_blank_context() {
            hunk.add_blank_lines().map_err(|error| error.within(&file.path))?;
            continue;
        }
        let spacing = hunk.body.iter().take_while(|line| **line == (Mark::Keep, "")).count();
        let unmarked = hunk.unmarked.iter().take_while(|line| line.is_empty()).count();
        if hunk.body.get(spacing).is_some_and(|(mark, _)| *mark == Mark::Add) && hunk.old().count() > spacing {
            hunk.body.drain(..spacing.min(unmarked));
        }
    }
    Ok(())
}

fn misplaced(line: &str) -> ToolError {
    error!(
        InvalidArguments,
        "the line `{}` does not belong there. Start each file with `*** Add File: `, `*** Update File: ` or `*** Delete File: `, and each line of a new file with +.",
        clip(line, 200)
    )
}
