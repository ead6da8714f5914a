//! The patterns of git's ignore files.
//!
//! Glob libraries differ from git over braces, classes, escapes and trailing space, so each pattern is rewritten as
//! a glob that means the same.

use std::iter::Peekable;
use std::path::Path;
use std::str::Chars;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

pub(super) struct Rules {
    globs: GlobSet,
    /// One for each glob.
    rules: Vec<Rule>,
}

struct Rule {
    hides: bool,
    folders_only: bool,
}

impl Rules {
    /// `texts` are whole files. A later pattern overrides an earlier one.
    pub(super) fn new(texts: &[String], ignores_case: bool) -> Option<Self> {
        let (mut globs, mut rules) = (GlobSetBuilder::new(), Vec::new());
        for line in texts.iter().flat_map(|text| text.split('\n')) {
            // To git too, a pattern that it cannot read matches nothing.
            let Some((rule, glob)) = parse(line) else { continue };
            let mut builder = GlobBuilder::new(&glob);
            builder.literal_separator(true).backslash_escape(true).case_insensitive(ignores_case);
            let Ok(glob) = builder.build() else { continue };
            globs.add(glob);
            rules.push(rule);
        }
        if rules.is_empty() {
            return None;
        }
        Some(Self { globs: globs.build().ok()?, rules })
    }

    /// Whether the last pattern that matches `path` hides it. The path starts at the rules' folder.
    pub(super) fn verdict(&self, path: &Path, is_dir: bool) -> Option<bool> {
        let mut matching = self.globs.matches(path).into_iter().rev().map(|index| &self.rules[index]);
        matching.find(|rule| is_dir || !rule.folders_only).map(|rule| rule.hides)
    }
}

fn parse(line: &str) -> Option<(Rule, String)> {
    // Only one CR belongs to the line's end. That is how macOS's `Icon\r` is ignored.
    let line = without_trailing_spaces(line.strip_suffix('\r').unwrap_or(line));
    let negated = line.strip_prefix('!');
    let pattern = negated.unwrap_or(line);
    let folder = pattern.strip_suffix('/');
    let pattern = folder.unwrap_or(pattern);
    if line.starts_with('#') || pattern.is_empty() {
        return None;
    }
    let names = as_glob(pattern.strip_prefix('/').unwrap_or(pattern))?;
    let glob = match (pattern.contains('/'), names.as_str()) {
        (_, "**") => "**/*".into(),
        (true, _) if names.ends_with("/**") => format!("{names}/*"),
        (true, _) => names,
        (false, _) => format!("**/{names}"),
    };
    Some((Rule { hides: negated.is_none(), folders_only: folder.is_some() }, glob))
}

/// A space after a backslash stays, and so does a tab.
fn without_trailing_spaces(line: &str) -> &str {
    let trimmed = line.trim_end_matches(' ');
    let backslashes = trimmed.len() - trimmed.trim_end_matches('\\').len();
    &line[..line.len().min(trimmed.len() + backslashes % 2)]
}

fn as_glob(pattern: &str) -> Option<String> {
    let (mut glob, mut rest) = (String::with_capacity(pattern.len()), pattern.chars().peekable());
    while let Some(c) = rest.next() {
        match c {
            '\\' => glob.extend(['\\', rest.next()?]),
            '{' | '}' => glob.extend(['\\', c]),
            '[' => glob.push_str(&class(&mut rest)?),
            '*' => {
                let is_repeated = std::iter::from_fn(|| rest.next_if_eq(&'*')).count() > 0;
                let is_whole_name = (glob.is_empty() || glob.ends_with('/')) && matches!(rest.peek(), None | Some('/'));
                glob.push_str(if is_repeated && is_whole_name { "**" } else { "*" });
            }
            _ => glob.push(c),
        }
    }
    Some(glob)
}

/// Reads a class after its `[`, and writes it with every member spelt out.
fn class(rest: &mut Peekable<Chars<'_>>) -> Option<String> {
    let is_negated = rest.next_if(|c| matches!(c, '!' | '^')).is_some();
    let mut members = Vec::new();
    let (mut range_start, mut is_first) = (None, true);
    loop {
        let c = rest.next()?;
        let is_range = c == '-' && rest.peek() != Some(&']');
        match (c, range_start.take()) {
            (']', _) if !is_first => break,
            (_, Some(start)) if is_range => {
                let end = rest.next().and_then(|end| if end == '\\' { rest.next() } else { Some(end) })?;
                members.extend((start..=end).take_while(char::is_ascii));
            }
            ('[', _) if is_named_class(rest) => {
                let name: String = rest.by_ref().take_while(|c| *c != ']').collect();
                members.extend(named_class(name.trim_matches(':'))?);
            }
            _ => {
                let member = if c == '\\' { rest.next()? } else { c };
                members.push(member);
                range_start = Some(member);
            }
        }
        is_first = false;
    }
    // No class matches a slash. The library has no escapes here: `]` must come first and `-` last, and a NUL, which
    // no name holds, keeps `!` and `^` from coming first.
    let has = |c: char| members.contains(&c).then_some(c);
    let mut class = String::from(if is_negated { "[!" } else { "[" });
    class.extend(has(']'));
    class.push(if is_negated { '/' } else { '\0' });
    class.extend(members.iter().filter(|c| !matches!(c, ']' | '-' | '/')));
    class.extend(has('-'));
    Some(class + "]")
}

/// Whether `rest` goes on like `:digit:]`.
fn is_named_class(rest: &Peekable<Chars<'_>>) -> bool {
    let name: String = rest.clone().take(10).take_while(|c| *c != ']').collect();
    name.len() > 1 && name.starts_with(':') && name.ends_with(':')
}

fn named_class(name: &str) -> Option<impl Iterator<Item = char> + use<>> {
    let is_member: fn(&char) -> bool = match name {
        "alnum" => char::is_ascii_alphanumeric,
        "alpha" => char::is_ascii_alphabetic,
        "blank" => |c| matches!(c, ' ' | '\t'),
        "cntrl" => char::is_ascii_control,
        "digit" => char::is_ascii_digit,
        "graph" => char::is_ascii_graphic,
        "lower" => char::is_ascii_lowercase,
        "print" => |c| !c.is_ascii_control(),
        "punct" => char::is_ascii_punctuation,
        "space" => char::is_ascii_whitespace,
        "upper" => char::is_ascii_uppercase,
        "xdigit" => char::is_ascii_hexdigit,
        _ => return None,
    };
    Some(('\u{1}'..='\u{7f}').filter(is_member))
}
