//! Matches paths against the patterns of git's ignore files.
//!
//! Glob libraries differ from git over braces, classes, escapes and trailing space, so each pattern is rewritten as
//! a glob that means the same.

use std::iter::Peekable;
use std::str::Chars;

use globset::{Candidate, GlobBuilder, GlobSet, GlobSetBuilder};

/// About how many bytes of globs are compiled together. `globset` refuses a whole set whose automaton is too large.
const MAX_SET_BYTES: usize = 32 * 1024;
/// A longer pattern is left out. No path is this long, and compiling a glob takes hundreds of times its size.
const MAX_PATTERN_BYTES: usize = 4096;

/// The patterns that apply from one folder down.
pub(super) struct Rules {
    /// Each set of globs, with the rule of each glob in the same order. All but huge files make one set.
    sets: Vec<(GlobSet, Vec<Rule>)>,
}

struct Rule {
    /// Whether the pattern starts with `!`, and so brings a path back.
    is_negated: bool,
    folders_only: bool,
}

impl Rules {
    /// Compiles the patterns of whole files, in which a later one overrides an earlier one. Returns `None` if there
    /// is no pattern.
    pub(super) fn new(texts: &[String], ignores_case: bool) -> Option<Self> {
        let lines = texts.iter().flat_map(|text| text.split('\n'));
        // A pattern that cannot be read matches nothing, as with git.
        let mut patterns = lines.filter(|line| line.len() <= MAX_PATTERN_BYTES).filter_map(parse).peekable();
        let mut sets = Vec::new();
        while patterns.peek().is_some() {
            let mut globs = GlobSetBuilder::new();
            let mut rules = Vec::new();
            let mut bytes = 0;
            while bytes < MAX_SET_BYTES
                && let Some((rule, glob)) = patterns.next()
            {
                bytes += glob.len();
                let mut builder = GlobBuilder::new(&glob);
                builder.literal_separator(true).backslash_escape(true).case_insensitive(ignores_case);
                let Ok(glob) = builder.build() else { continue };
                globs.add(glob);
                rules.push(rule);
            }
            if let Ok(globs) = globs.build() {
                sets.push((globs, rules));
            }
        }
        if sets.is_empty() { None } else { Some(Self { sets }) }
    }

    /// Whether the last pattern that matches `path` ignores it, or `None` if no pattern matches. The path is relative
    /// to the rules' folder.
    pub(super) fn ignores(&self, path: &[u8], is_dir: bool) -> Option<bool> {
        let candidate = Candidate::from_bytes(path);
        for (globs, rules) in self.sets.iter().rev() {
            let mut last_first = globs.matches_candidate(&candidate).into_iter().rev().map(|index| &rules[index]);
            if let Some(rule) = last_first.find(|rule| is_dir || !rule.folders_only) {
                return Some(!rule.is_negated);
            }
        }
        None
    }
}

/// Turns a line into a rule and its glob. Returns `None` for a comment, an empty line or a malformed pattern.
fn parse(line: &str) -> Option<(Rule, String)> {
    // Only one CR belongs to the line's end. That is how macOS's `Icon\r` is ignored.
    let line = without_trailing_spaces(line.strip_suffix('\r').unwrap_or(line));
    let rule = Rule { is_negated: line.starts_with('!'), folders_only: line.ends_with('/') };
    let pattern = line.strip_prefix('!').unwrap_or(line);
    let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
    if line.starts_with('#') || pattern.is_empty() {
        return None;
    }
    let is_anchored = pattern.contains('/');
    let mut glob = as_glob(pattern.strip_prefix('/').unwrap_or(pattern))?;
    if glob == "**" || (is_anchored && glob.ends_with("/**")) {
        // To git, a final `**` matches what is inside a folder, and not the folder itself.
        glob.push_str("/*");
    } else if !is_anchored {
        glob.insert_str(0, "**/");
    }
    Some((rule, glob))
}

/// Trims the spaces at a line's end. A space after a backslash stays, and so does a tab.
fn without_trailing_spaces(line: &str) -> &str {
    let trimmed = line.trim_end_matches(' ');
    let backslashes = trimmed.len() - trimmed.trim_end_matches('\\').len();
    &line[..line.len().min(trimmed.len() + backslashes % 2)]
}

/// Rewrites the wildcards and escapes of a pattern for `globset`. Returns `None` if the pattern is malformed.
fn as_glob(pattern: &str) -> Option<String> {
    let mut glob = String::with_capacity(pattern.len());
    let mut rest = pattern.chars().peekable();
    while let Some(c) = rest.next() {
        match c {
            '\\' => glob.extend(['\\', rest.next()?]),
            '{' | '}' => glob.extend(['\\', c]),
            '[' => glob.push_str(&rewrite_class(&mut rest)?),
            '*' => {
                let is_repeated = rest.peek() == Some(&'*');
                while rest.next_if_eq(&'*').is_some() {}
                let is_whole_name = (glob.is_empty() || glob.ends_with('/')) && matches!(rest.peek(), None | Some('/'));
                glob.push_str(if is_repeated && is_whole_name { "**" } else { "*" });
            }
            _ => glob.push(c),
        }
    }
    Some(glob)
}

/// Reads a class after its `[`, and writes it with every member spelt out.
fn rewrite_class(rest: &mut Peekable<Chars<'_>>) -> Option<String> {
    let is_negated = rest.next_if(|c| matches!(c, '!' | '^')).is_some();
    let members = class_members(rest)?;
    // `globset` has no escapes in a class, so `]` must come first and `-` last. No class may match a slash. A NUL,
    // which no name holds, keeps `!` and `^` from coming first.
    let mut class = String::from(if is_negated { "[!" } else { "[" });
    if members.contains(&']') {
        class.push(']');
    }
    class.push(if is_negated { '/' } else { '\0' });
    class.extend(members.iter().filter(|c| !matches!(c, ']' | '-' | '/')));
    if members.contains(&'-') {
        class.push('-');
    }
    class.push(']');
    Some(class)
}

/// Reads the members of a class, up to and including its `]`.
fn class_members(rest: &mut Peekable<Chars<'_>>) -> Option<Vec<char>> {
    let mut members = Vec::new();
    let mut range_start = None;
    let mut is_first = true;
    loop {
        let c = rest.next()?;
        let previous = range_start.take();
        if c == ']' && !is_first {
            return Some(members);
        }
        if let Some(start) = previous
            && c == '-'
            && rest.peek() != Some(&']')
        {
            let end = unescape(rest.next()?, rest)?;
            members.extend((start..=end).take_while(char::is_ascii));
        } else if c == '[' && is_named_class(rest) {
            let name: String = rest.by_ref().take_while(|c| *c != ']').collect();
            members.extend(named_class(name.trim_matches(':'))?);
        } else {
            let member = unescape(c, rest)?;
            members.push(member);
            range_start = Some(member);
        }
        is_first = false;
    }
}

/// Returns `c` or, if it is a backslash, the character after it.
fn unescape(c: char, rest: &mut Peekable<Chars<'_>>) -> Option<char> {
    if c == '\\' { rest.next() } else { Some(c) }
}

/// Whether `rest` goes on like `:digit:]`.
fn is_named_class(rest: &Peekable<Chars<'_>>) -> bool {
    let name: String = rest.clone().take(10).take_while(|c| *c != ']').collect();
    name.len() > 1 && name.starts_with(':') && name.ends_with(':')
}

/// Returns the members of a class such as `[:digit:]`.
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
