//! Parses the `*** Begin Patch` format, whose first and last line are called the envelope.
//!
//! ```text
//! *** Begin Patch
//! *** Add File: notes.txt
//! +hello
//! *** Update File: app.py
//! *** Move to: main.py
//! @@ class App:
//! @@     def run(self):
//! -        start()
//! +        start(fast=True)
//! *** Delete File: old.py
//! *** End Patch
//! ```
//!
//! The format has no counts, so it is read a line at a time. Two kinds of line are doubtful. An indented marker may be
//! a context line, which the file itself decides. An empty line may be context, a new line or mere spacing, which is
//! decided by what follows it.

use std::collections::HashSet;

use super::header::{heading, hunk_range};
use super::names::marked_name;
use super::{Action, FilePatch, Hunk};
use crate::outcome::{Result, ToolError, error};
use crate::text::indent::{indent_of, is_blank};
use crate::text::rewrite::Mark;
use crate::text::{clip, is_padding};

/// A line that starts with `***`.
#[derive(PartialEq)]
enum Marker {
    Begin,
    End,
    File(Action, String),
    MoveTo(String),
    EndOfFile,
}

impl Marker {
    /// Reads a marker in any letter case, with any padding and further stars on either side.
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

/// Parses a patch whose first `*** Begin Patch` is the line `begin`. Several envelopes may follow each other.
pub(super) fn parse<'a>(
    lines: &[&'a str],
    begin: usize,
    read: &mut dyn FnMut(&str) -> String,
) -> Result<Vec<FilePatch<'a>>> {
    let last_end = lines.iter().rposition(|line| Marker::read(line) == Some(Marker::End));
    let last_begin = lines.iter().rposition(|line| begins(line)).unwrap_or(begin);
    let Some(end) = last_end.filter(|end| *end > last_begin) else {
        return Err(error!(
            InvalidArguments,
            "the patch has no closing `*** End Patch`, so it may be cut short. Send all of it."
        ));
    };
    for line in lines[..begin].iter().chain(&lines[end + 1..]) {
        check_is_prose(line)?;
    }
    // The first line's indentation is taken off only if the whole patch has it.
    let mut indent = indent_of(lines[begin]);
    if !lines[begin..end].iter().all(|line| line.starts_with(indent) || line.is_empty()) {
        indent = "";
    }
    let mut parser = Parser { files: Vec::new(), pending_blanks: 0, is_outside: false, read, lookalikes: None };
    for &line in &lines[begin + 1..end] {
        parser.line(line.strip_prefix(indent).unwrap_or(line))?;
    }
    for file in &mut parser.files {
        finish_hunks(file)?;
    }
    Ok(parser.files)
}

/// Checks a line outside the envelope. Prose may stand there, but a part of the patch would be lost.
fn check_is_prose(line: &str) -> Result<()> {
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
    /// How many empty lines came last. They belong to a hunk only if more of it follows.
    pending_blanks: usize,
    /// The parser is between one envelope's end and the next one's start.
    is_outside: bool,
    read: &'r mut dyn FnMut(&str) -> String,
    /// The lines of the current file that look like markers. The file is read only when they are first needed.
    lookalikes: Option<HashSet<String>>,
}

impl<'a> Parser<'a, '_> {
    fn line(&mut self, line: &'a str) -> Result<()> {
        if let Some(marker) = Marker::read(line)
            && !self.is_context(line)
        {
            return self.marker(marker, line);
        }
        if self.is_outside {
            return check_is_prose(line);
        }
        if line.is_empty() || line == "\r" {
            self.pending_blanks += 1;
            return Ok(());
        }
        let is_padded_header = line.trim() == "@@" || line.trim_start().starts_with("@@ ");
        if line.starts_with("@@") || (is_padded_header && !self.is_context(line)) {
            return self.hunk_header(line);
        }
        self.body(line)
    }

    /// Whether a `line` that looks like a marker is context. It is if it starts with a space and the file has it.
    fn is_context(&mut self, line: &str) -> bool {
        let Some(file) = self.files.last() else { return false };
        if self.is_outside || file.action == Action::Add || file.hunks.is_empty() || !line.starts_with(' ') {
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
        self.pending_blanks = 0;
        let file = self.files.last_mut();
        match marker {
            Marker::Begin => self.is_outside = false,
            Marker::End => self.is_outside = true,
            Marker::File(action, path) => {
                let written = line.split_once(':').map(|(_, name)| name.trim());
                let literal_path = written.filter(|name| action != Action::Add && *name != path).map(str::to_owned);
                self.files.push(FilePatch { action, path, literal_path, ..FilePatch::default() });
                self.is_outside = false;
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
        self.pending_blanks = 0;
        let file = self.files.last_mut().ok_or_else(|| misplaced(line))?;
        let has_lines = file.hunks.last().is_some_and(|hunk| !hunk.body.is_empty());
        if file.action == Action::Add {
            // A new file needs no `@@` line. One with text, after the file's first line, is content that lacks its `+`.
            if has_lines && line.trim() != "@@" {
                return Err(misplaced(line).within(&file.path));
            }
            return Ok(());
        }
        // Several `@@` lines in a row belong to one hunk.
        if has_lines || file.hunks.is_empty() {
            file.hunks.push(Hunk::default());
        }
        let Some(hunk) = file.hunks.last_mut() else { return Ok(()) };
        if let Some(range) = hunk_range(line) {
            hunk.line = Some(range.old_start);
            hunk.heading = heading(line);
        } else if let Some(anchor) = heading(line) {
            hunk.anchors.push(anchor);
        }
        Ok(())
    }

    fn body(&mut self, line: &'a str) -> Result<()> {
        let mut blanks = std::mem::take(&mut self.pending_blanks);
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
        for _ in 0..blanks {
            hunk.push(if is_new { "+" } else { "" });
        }
        hunk.push(line);
        Ok(())
    }
}

/// Checks a file's complete hunks, and decides what their empty lines mean.
fn finish_hunks(file: &mut FilePatch<'_>) -> Result<()> {
    for hunk in &mut file.hunks {
        if hunk.body.is_empty()
            && let Some(anchor) = hunk.anchors.last()
        {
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
        // Empty lines before an opening `+` line are mere spacing, if other old lines can place the hunk.
        let spacing = hunk.body.iter().take_while(|line| **line == (Mark::Keep, "")).count();
        let unmarked = hunk.unmarked.iter().take_while(|line| line.is_empty()).count();
        if hunk.body.get(spacing).is_some_and(|(mark, _)| *mark == Mark::Add) && hunk.old_lines().count() > spacing {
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
