//! Small helpers for the messages that people and models read.

use std::borrow::Cow;

/// A number with its noun in the singular or the plural: `1 file`, `2 files`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Shortens a name or a line that a message quotes to its first `bytes` and an ellipsis.
pub(crate) fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes)]).into()
}

/// A sentence, with a leading space, that suggests the known word nearest to `word`. It is empty if none is near.
pub(crate) fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let word = clip(word, 100).to_lowercase();
    let scored = known.into_iter().map(|name| (similarity(&word, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= 0.75 => format!(" Did you mean `{name}`?"),
        _ => String::new(),
    }
}

/// How alike two words are, from 0 to 1.
fn similarity(a: &str, b: &str) -> f64 {
    let score = strsim::jaro_winkler(a, b);
    // Jaro-Winkler rates two swapped letters in a short word too low, so a single typo always counts as near.
    if a.len() > 2 && strsim::osa_distance(a, b) == 1 { score.max(0.8) } else { score }
}

/// Cuts `text` to `limit` bytes, keeping its head and tail. Also returns how many bytes were left out.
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
    let mut head = &head[..head.floor_char_boundary(room / 2)];
    let tail_start = tail.len().saturating_sub(room - head.len());
    let mut tail = &tail[tail.ceil_char_boundary(tail_start)..];
    // Half a line can be mistaken for a whole one, so each cut moves to a line end if one is near.
    if let Some(newline) = head.rfind('\n')
        && newline >= head.len() * 3 / 4
    {
        head = &head[..newline];
    }
    if let Some(newline) = tail.find('\n')
        && newline < tail.len() / 4
    {
        tail = &tail[newline + 1..];
    }
    let omitted = total.saturating_sub((head.len() + tail.len()) as u64);
    (format!("{head}{}{tail}", marker(omitted)), omitted)
}

/// Divides `room` among texts of these `lengths`. Short ones stay whole, and long ones share the rest.
pub(crate) fn fair_shares(lengths: &[usize], mut room: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..lengths.len()).collect();
    order.sort_by_key(|index| lengths[*index]);
    let mut shares = vec![0; lengths.len()];
    for (served, index) in order.into_iter().enumerate() {
        shares[index] = lengths[index].min(room / (lengths.len() - served));
        room -= shares[index];
    }
    shares
}
