//! Matches the globs that `find` and `search` take, and explains why one matched nothing.

use std::path::Path;

use globset::{Candidate, GlobBuilder, GlobSet, GlobSetBuilder};

use crate::os::path::{is_slash, with_slashes};
use crate::os::user::path_bytes;
use crate::outcome::{Result, error};

const MAX_GLOB_BYTES: usize = 4096;

/// A glob that works as in `.gitignore`. With no slash it matches a name at any depth, and with one it matches a path
/// from the folder `start`.
pub(super) struct Glob<'a> {
    text: &'a str,
    start: &'a Path,
    negated: bool,
    /// The whole glob, and each one of a list such as `*.ts,*.tsx`.
    patterns: Vec<Pattern>,
}

struct Pattern {
    /// The ways to read the pattern, any of which may match.
    readings: GlobSet,
    folders_only: bool,
    /// A pattern with no slash is matched against a path's last name alone. For such a one, this is its plain text
    /// before the first wildcard and after the last, which rules most names out cheaply.
    name_ends: Option<(String, String)>,
    /// Whether its last name has no wildcard.
    has_plain_name: bool,
}

impl<'a> Glob<'a> {
    pub(super) fn new(text: &'a str, start: &'a Path) -> Result<Self> {
        if text.len() > MAX_GLOB_BYTES {
            return Err(error!(
                TooLarge,
                "a glob may have at most {MAX_GLOB_BYTES} bytes. Split it over several calls."
            ));
        }
        let negated = text.starts_with('!');
        let whole = text.strip_prefix('!').unwrap_or(text);
        let mut patterns = vec![Pattern::new(whole, start)?];
        for part in split_list(whole, negated) {
            patterns.push(Pattern::new(part, start)?);
        }
        Ok(Self { text, start, negated, patterns })
    }

    /// Whether the glob matches `path`, which lies below the folder that it starts at.
    pub(super) fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let relative = self.relative(path);
        self.patterns.iter().any(|pattern| pattern.matches(relative, is_dir)) != self.negated
    }

    /// Whether the glob matches the file, or a folder that holds it.
    pub(super) fn covers(&self, file: &Path) -> bool {
        let relative = self.relative(file);
        let is_covered_by = |pattern: &Pattern| {
            // `*.js` is about files, and a folder named `chart.js` must not bring in all that it holds.
            let may_match_folder = pattern.folders_only || self.negated || pattern.has_plain_name;
            let mut folders = (0..relative.len()).filter(|at| is_slash(&relative[*at])).map(|end| &relative[..end]);
            pattern.matches(relative, false)
                || (may_match_folder && folders.any(|folder| pattern.matches(folder, true)))
        };
        self.patterns.iter().any(is_covered_by) != self.negated
    }

    /// Works on bytes, since `Path::strip_prefix` would take longer than the matching does.
    fn relative<'p>(&self, path: &'p Path) -> &'p [u8] {
        let below = &path_bytes(path)[path_bytes(self.start).len()..];
        if below.first().is_some_and(is_slash) { &below[1..] } else { below }
    }

    /// Returns the likely reason why the glob matched nothing. `shown` is the folder that it starts at.
    pub(super) fn advice(&self, shown: &str) -> Option<String> {
        let text = self.text.trim_start_matches('!');
        let has = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
        let is_regex =
            has(&[".*", ".+", "\\.", "\\d", "\\w", "|", "(?"]) || text.starts_with('^') || text.ends_with('$');
        let advice = if has(&[",!", ", !", " !"]) {
            "A glob either includes or, after a leading !, excludes: it cannot do both."
        } else if has(&["|", ";", " *"]) || (text.contains(',') && !text.contains('{')) {
            "To match one of several, use braces with no spaces, as in *.{ts,tsx} or {a.txt,b.txt}."
        } else if is_regex && !text.ends_with("*.*") {
            "A glob is not a regular expression: write *.py or *.{ts,tsx}."
        } else if text.matches('{').count() != text.matches('}').count() || has(&[", "]) {
            "Close each brace, and put no spaces in it, as in *.{ts,tsx}."
        } else if with_slashes(text).contains('\\') {
            "A slash separates folders, not a backslash."
        } else if text != text.trim_matches([' ', '\t', '\n', '\r', '"', '\'', '`']) {
            "Quotes and spaces around a glob count as part of it."
        } else if text.starts_with(['/', '~']) && !Path::new(text).starts_with(self.start) {
            return Some(format!(
                "A glob starts at `path` ({shown}), and cannot reach outside it. Give the folder as `path`."
            ));
        } else if text.trim_end_matches('/').contains('/') && !text.starts_with("**/") {
            return Some(format!(
                "A glob with a slash starts at `path` ({shown}), and only ** reaches further down, as in **/src/**/*.ts."
            ));
        } else if !text.contains(['*', '?']) {
            "A glob matches a whole name, in its exact case: write *.py for an extension, or *part* for a part."
        } else {
            return None;
        };
        Some(advice.into())
    }
}

/// Splits a list of globs at the commas outside braces. A name may hold a comma too, so the text counts as a list only
/// if each part has a wildcard. Otherwise the result is empty.
fn split_list(text: &str, negated: bool) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    };
    let parts = text.split(is_separator).map(str::trim);
    let parts: Vec<_> = parts.map(|part| if negated { part.trim_start_matches('!') } else { part }).collect();
    let is_list = parts.len() > 1 && parts.iter().all(|part| part.contains('*') && !part.starts_with('!'));
    if is_list { parts } else { Vec::new() }
}

impl Pattern {
    fn new(pattern: &str, start: &Path) -> Result<Self> {
        let mut pattern = &*with_slashes(pattern);
        // A model may repeat the absolute path of `start` in the glob.
        if let Some(rest) = start.to_str().and_then(|start| pattern.strip_prefix(&*with_slashes(start)))
            && rest.starts_with('/')
        {
            pattern = rest;
        }
        let folders_only = pattern.ends_with('/');
        let pattern = pattern.trim_end_matches('/');
        let is_name = !pattern.contains('/');
        let any_depth = if is_name { "**/" } else { "" };
        let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
        if pattern.split('/').any(|name| name == "..") {
            return Err(error!(InvalidArguments, "a glob cannot hold `..`. Use `path` to start somewhere else."));
        }

        // Names such as `app/[id]/page.tsx` are common, so brackets and braces also stand for themselves.
        let with_plain_brackets = escape(pattern, |c| "[]{}".contains(c));
        // A name may hold a backslash too. A wildcard needs no such care, since it matches itself.
        let literal = escape(pattern, |c| c != '/' && c.is_ascii_punctuation());
        let mut spellings = vec![pattern, &with_plain_brackets];
        spellings.dedup();
        if pattern.contains('\\') {
            spellings.push(&literal);
        }
        let mut readings = GlobSetBuilder::new();
        for reading in spellings {
            let text = format!("{any_depth}{reading}");
            let mut builder = GlobBuilder::new(&text);
            if let Ok(glob) = builder.literal_separator(true).backslash_escape(true).empty_alternates(true).build() {
                readings.add(glob);
            }
        }
        let readings = readings.build().map_err(|error| {
            error!(InvalidArguments, "the glob cannot be used: {}. Write a simpler one, such as *.py.", error.kind())
        })?;
        let last_name = pattern.rsplit('/').next().unwrap_or_default();
        let name_ends = if is_name { Some(plain_ends(pattern)) } else { None };
        Ok(Self { readings, folders_only, name_ends, has_plain_name: !last_name.contains(['*', '?']) })
    }

    fn matches(&self, relative: &[u8], is_dir: bool) -> bool {
        let mut subject = relative;
        if let Some((start, end)) = &self.name_ends {
            subject = relative.rsplit(is_slash).next().unwrap_or_default();
            if !subject.starts_with(start.as_bytes()) || !subject.ends_with(end.as_bytes()) {
                return false;
            }
        }
        (is_dir || !self.folders_only) && self.readings.is_match_candidate(&Candidate::from_bytes(subject))
    }
}

/// Returns what a pattern has before its first special character, and after its last.
fn plain_ends(pattern: &str) -> (String, String) {
    let mut parts = pattern.split(['*', '?', '[', ']', '{', '}', '\\']);
    let start = parts.next().unwrap_or_default();
    (start.into(), parts.next_back().unwrap_or(start).into())
}

/// Puts a backslash before each character for which `is_special` holds.
fn escape(pattern: &str, is_special: impl Fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for c in pattern.chars() {
        if is_special(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
