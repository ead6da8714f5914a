//! Reduces text that looks alike to one spelling, for comparing. This is called folding, as in case folding.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Folds a line: no space at either end, plain quotes, dashes and spaces, and composed accents (NFC).
pub(super) fn fold(line: &str) -> Cow<'_, str> {
    let line = line.trim();
    if line.is_ascii() { line.into() } else { clusters(line).flat_map(fold_cluster).collect() }
}

pub(super) fn fold_cluster(cluster: &str) -> impl Iterator<Item = char> {
    cluster.nfc().map(plain)
}

/// Folds a file's name. Unlike a line, a name keeps the space at its ends.
pub(crate) fn fold_name(name: &str) -> String {
    if name.is_ascii() { name.into() } else { name.nfc().map(plain).collect() }
}

/// The plain character that a typographic quote, dash or space stands for.
pub(super) fn plain(c: char) -> char {
    match c {
        '\u{2018}'..='\u{201b}' | '\u{2032}' => '\'',
        '\u{201c}'..='\u{201f}' | '\u{2033}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        other => other,
    }
}

/// Whether `c` is white space, or one of the invisible characters that come along when text is copied.
pub(crate) fn is_padding(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}')
}

/// Splits text into clusters: a character together with its accents, or with the rest of its Korean syllable.
///
/// The composed and the decomposed form of a text differ in their characters, but have the same number of clusters.
pub(super) fn clusters(mut text: &str) -> impl Iterator<Item = &str> {
    let attaches = |c: char| !c.is_ascii() && (is_combining_mark(c) || ('\u{1160}'..='\u{11ff}').contains(&c));
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let next = text.char_indices().skip(1).find(|(_, c)| !attaches(*c));
        let (cluster, rest) = text.split_at(next.map_or(text.len(), |(at, _)| at));
        text = rest;
        Some(cluster)
    })
}
