//! The globs that `find` and `search` take.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::outcome::{Result, error};

const MAX_GLOB_BYTES: usize = 4096;

/// As in `.gitignore`: with no slash it matches a name at any depth, with one it starts at the top.
pub(super) struct Glob<'a> {
    text: &'a str,
    start: &'a Path,
    negated: bool,
    /// The whole glob, and each one of a list such as `*.ts,*.tsx`.
    patterns: Vec<Pattern>,
}

struct Pattern {
    spellings: GlobSet,
    folders_only: bool,
    /// Its last part has no wildcard.
    is_plain: bool,
}

impl<'a> Glob<'a> {
    pub(super) fn new(text: &'a str, start: &'a Path) -> Result<Self> {
        if text.len() > MAX_GLOB_BYTES {
            return Err(error!(TooLarge, "a glob may have at most {MAX_GLOB_BYTES} bytes."));
        }
        let (negated, whole) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest));
        let patterns = std::iter::once(whole).chain(listed(whole, negated)).map(|pattern| Pattern::new(pattern, start));
        Ok(Self { text, start, negated, patterns: patterns.collect::<Result<_>>()? })
    }

    pub(super) fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let relative = path.strip_prefix(self.start).unwrap_or(path);
        self.patterns.iter().any(|pattern| pattern.names(relative, is_dir)) != self.negated
    }

    /// Whether it matches the file, or a folder that holds it.
    pub(super) fn covers(&self, file: &Path) -> bool {
        let relative = file.strip_prefix(self.start).unwrap_or(file);
        let is_covered_by = |pattern: &Pattern| {
            // `*.js` is about files, and a folder named `chart.js` must not bring in all that it holds.
            let reach = if pattern.folders_only || self.negated || pattern.is_plain { usize::MAX } else { 1 };
            let below = relative.ancestors().take_while(|path| !path.as_os_str().is_empty());
            below.take(reach).enumerate().any(|(up, path)| pattern.names(path, up > 0))
        };
        self.patterns.iter().any(is_covered_by) != self.negated
    }

    /// The likely reason why it matched nothing. `shown` is the folder that it starts at.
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
        } else if text.contains('\\') {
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

/// The globs of a list joined by commas outside braces. A name may hold a comma, so each must have a wildcard.
fn listed(text: &str, negated: bool) -> Vec<&str> {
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
        let pattern = start
            .to_str()
            .and_then(|start| pattern.strip_prefix(start))
            .filter(|rest| rest.starts_with('/'))
            .unwrap_or(pattern);
        let (folders_only, pattern) = (pattern.ends_with('/'), pattern.trim_end_matches('/'));
        let depth = if pattern.contains('/') { "" } else { "**/" };
        let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
        if pattern.split('/').any(|part| part == "..") {
            return Err(error!(InvalidArguments, "a glob cannot hold `..`. Use `path` to start somewhere else."));
        }
        // Names such as `app/[id]/page.tsx` are common, so brackets and braces also stand for themselves.
        let plain_brackets: String =
            pattern.chars().flat_map(|c| ["[]{}".contains(c).then_some('\\'), Some(c)]).flatten().collect();
        let literal: String = pattern
            .chars()
            .flat_map(|c| [(c != '/' && c.is_ascii_punctuation()).then_some('\\'), Some(c)])
            .flatten()
            .collect();
        let mut spellings = GlobSetBuilder::new();
        for spelling in [pattern, &plain_brackets, &literal] {
            if let Ok(glob) =
                GlobBuilder::new(&format!("{depth}{spelling}")).literal_separator(true).empty_alternates(true).build()
            {
                spellings.add(glob);
            }
        }
        let spellings = spellings
            .build()
            .map_err(|error| error!(InvalidArguments, "the glob cannot be used: {}.", error.kind()))?;
        let is_plain = !pattern.rsplit('/').next().unwrap_or_default().contains(['*', '?']);
        Ok(Self { spellings, folders_only, is_plain })
    }

    fn names(&self, relative: &Path, is_dir: bool) -> bool {
        (is_dir || !self.folders_only) && self.spellings.is_match(relative)
    }
}
