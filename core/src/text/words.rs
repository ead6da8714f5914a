//! Small helpers for the messages that people and models read.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::loose::plain;

/// `1 file`, `2 files`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Shortens a name or a line that a message quotes.
pub(crate) fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes)]).into()
}

/// A sentence, with a leading space, that names the known word nearest to `word`; or nothing.
pub(crate) fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = clip(word, 100).to_lowercase();
    known
        .into_iter()
        .map(|name| (likeness(&word, &name.to_lowercase()), name))
        .filter(|(score, _)| *score >= 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!(" Did you mean `{name}`?"))
        .unwrap_or_default()
}

/// Jaro-Winkler alone misses two swapped letters in a short word.
fn likeness(a: &str, b: &str) -> f64 {
    strsim::jaro_winkler(a, b).max(if a.len() > 2 && strsim::osa_distance(a, b) == 1 { 0.8 } else { 0.0 })
}

/// The spelling that file names which look alike share.
pub(crate) fn fold_name(name: &str) -> String {
    if name.is_ascii() { name.into() } else { name.nfc().map(plain).collect() }
}

/// Space, or a character of no width that comes along when text is copied.
pub(crate) fn is_padding(c: char) -> bool {
    c.is_whitespace()
        || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}')
}

/// Cuts `text` to `limit` bytes, keeping its head and tail. Also returns the bytes left out.
pub(crate) fn cut_middle(text: &str, limit: usize) -> (Cow<'_, str>, u64) {
    if text.len() <= limit {
        return (text.into(), 0);
    }
    let (joined, omitted) = join_ends(text, text, text.len() as u64, limit);
    (joined.into(), omitted)
}

/// Like [`cut_middle`], for a text of `total` bytes of which only the two ends were kept.
pub(crate) fn join_ends(head: &str, tail: &str, total: u64, limit: usize) -> (String, u64) {
    let marker = |omitted: u64| format!("\n[... {omitted} bytes omitted ...]\n");
    let room = limit.saturating_sub(marker(total).len());
    let head = &head[..head.floor_char_boundary(room / 2)];
    let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(room - head.len()))..];
    // Half a line can read as a different whole one, so a cut moves to a line end that is near.
    let head = head.rfind('\n').filter(|at| *at >= head.len() * 3 / 4).map_or(head, |at| &head[..at]);
    let tail = tail.find('\n').filter(|at| *at < tail.len() / 4).map_or(tail, |at| &tail[at + 1..]);
    let omitted = total.saturating_sub((head.len() + tail.len()) as u64);
    (format!("{head}{}{tail}", marker(omitted)), omitted)
}
