//! Matching that forgives indentation, trailing space, typographic punctuation and the Unicode form.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use memchr::memmem::Finder;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::words::clip;

/// The plain character that a typographic one stands for.
pub(super) fn plain(c: char) -> char {
    match c {
        '\u{2018}'..='\u{201b}' | '\u{2032}' => '\'',
        '\u{201c}'..='\u{201f}' | '\u{2033}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        other => other,
    }
}

/// A line as loose matching sees it.
pub(super) fn fold(line: &str) -> Cow<'_, str> {
    let line = line.trim();
    if line.is_ascii() { line.into() } else { clusters(line).flat_map(fold_cluster).collect() }
}

fn fold_cluster(cluster: &str) -> impl Iterator<Item = char> {
    cluster.nfc().map(plain)
}

/// Each character together with its accents, or with the rest of its Korean syllable. Both Unicode forms of a text
/// have the same number of these.
pub(super) fn clusters(mut text: &str) -> impl Iterator<Item = &str> {
    let attaches = |c: char| !c.is_ascii() && (is_combining_mark(c) || ('\u{1160}'..='\u{11ff}').contains(&c));
    std::iter::from_fn(move || {
        let next = text.char_indices().skip(1).find(|(_, c)| !attaches(*c));
        let (cluster, rest) = text.split_at(next.map_or(text.len(), |(at, _)| at));
        text = rest;
        (!cluster.is_empty()).then_some(cluster)
    })
}

/// Every start of `needle`, overlapping ones too: "aa" is in "aaa" twice.
pub(super) fn starts<'a>(text: &'a str, needle: &'a str) -> impl Iterator<Item = usize> {
    let finder = Finder::new(needle);
    let mut from = 0;
    std::iter::from_fn(move || {
        let at = from + finder.find(text.as_bytes().get(from..)?)?;
        from = at + 1;
        Some(at)
    })
}

/// The first `most` loose matches of `needle`. Both texts have LF line ends.
pub(super) fn find(text: &str, needle: &str, most: usize) -> Vec<Range<usize>> {
    if needle.trim().is_empty() {
        return Vec::new();
    }
    let (folded, wanted) = (Folded::new(text), Folded::new(needle).text);
    let first = needle.split('\n').next().unwrap_or_default();
    let last = needle.rsplit('\n').next().unwrap_or_default();
    let span = |at: usize| {
        let (mut start, start_line) = folded.original_offset(at)?;
        let (mut end, end_line) = folded.original_offset(at + wanted.len())?;
        let (before, after) = (&text[start_line.start..start], &text[end..end_line.end]);
        // Space at an edge of the needle claims the file's space there, and never a word's middle.
        if first.is_empty() {
            start = start_line.end;
        } else if first.starts_with(char::is_whitespace) {
            start = start_line.start + before.trim_end().len();
            if !before.is_empty() && !before.ends_with(char::is_whitespace) {
                return None;
            }
        }
        if last.is_empty() {
            end = end_line.start;
        } else if last.ends_with(char::is_whitespace) {
            end = end_line.end - after.trim_start().len();
            if !last.trim().is_empty() && !after.is_empty() && !after.starts_with(char::is_whitespace) {
                return None;
            }
        }
        Some(start..end)
    };
    starts(&folded.text, &wanted).filter_map(span).take(most).collect()
}

struct Folded<'a> {
    original: &'a str,
    text: String,
    /// Each line's start in `text`, and its range in the original.
    lines: Vec<(usize, Range<usize>)>,
}

impl<'a> Folded<'a> {
    fn new(original: &'a str) -> Self {
        let (mut text, mut lines, mut at) = (String::with_capacity(original.len()), Vec::new(), 0);
        for line in original.split('\n') {
            lines.push((text.len(), at..at + line.len()));
            text.push_str(&fold(line));
            text.push('\n');
            at += line.len() + 1;
        }
        text.pop();
        Self { original, text, lines }
    }

    /// The matching offset in the original, and the line that holds it. `None` between a letter and its accent.
    fn original_offset(&self, offset: usize) -> Option<(usize, Range<usize>)> {
        let (start, range) = &self.lines[self.lines.partition_point(|line| line.0 <= offset) - 1];
        let content = self.original[range.clone()].trim_start();
        let (mut folded, mut original) = (*start, range.end - content.len());
        for cluster in clusters(content) {
            if folded >= offset {
                break;
            }
            folded += fold_cluster(cluster).map(char::len_utf8).sum::<usize>();
            original += cluster.len();
        }
        (folded == offset).then(|| (original, range.clone()))
    }
}

/// A message part that quotes the lines most like `wanted`, or advice when none are.
pub(super) fn nearest(lines: &[&str], wanted: &[&str]) -> String {
    const SHOWN: usize = 24;
    let Some(start) = most_shared_lines(lines, wanted).or_else(|| most_similar_line(lines, wanted)) else {
        return "Nothing in the file is close to it. Read the file again.".into();
    };
    let differs = |(line, wanted): (&&str, &&str)| fold(line) != fold(wanted);
    let first_difference = lines[start..].iter().zip(wanted).position(differs).unwrap_or(0);
    let from = start + first_difference.saturating_sub(SHOWN / 2);
    let to = lines.len().min(start + wanted.len()).min(from + SHOWN);
    let quoted: Vec<_> = lines[from..to].iter().map(|line| clip(line, 300)).collect();
    let differing = start + first_difference + 1;
    format!(
        "Copy the text as the file has it. The nearest is lines {}-{to}, which first differ at line {differing}:\n{}",
        from + 1,
        quoted.join("\n")
    )
}

/// Each line that the file shares with `wanted` votes, by its length, for where `wanted` starts.
fn most_shared_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let offsets: HashMap<&str, usize> = wanted.iter().enumerate().rev().map(|(at, line)| (line.trim(), at)).collect();
    let mut votes = vec![0; lines.len()];
    for (at, line) in lines.iter().enumerate() {
        if let Some(offset) = offsets.get(line.trim()) {
            votes[at.saturating_sub(*offset)] += line.trim().len();
        }
    }
    let (start, best) = votes.into_iter().enumerate().rev().max_by_key(|(_, votes)| *votes)?;
    // A shared brace alone says nothing.
    (best > 3).then_some(start)
}

fn most_similar_line(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let (offset, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let pairs: HashSet<&[u8]> = longest.trim().as_bytes().windows(2).collect();
    let score = |line: &str| {
        let shared = line.trim().as_bytes().windows(2).filter(|pair| pairs.contains(pair)).count();
        200 * shared.min(pairs.len()) / (line.trim().len() + pairs.len() + 1)
    };
    let (at, best) = lines.iter().map(|line| score(line)).enumerate().rev().max_by_key(|(_, score)| *score)?;
    (best >= 25).then_some(at.saturating_sub(offset))
}
