//! Replaces known secrets in a text, or in a stream that arrives in pieces.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

/// A set of secrets. A copy shares their text.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Mask(Vec<Secret>);

#[derive(Clone, PartialEq)]
struct Secret {
    /// What is looked for.
    text: Arc<str>,
    /// The part of it that is replaced.
    hidden: Range<usize>,
}

impl Mask {
    /// The length of the shortest secret that is masked everywhere. Anything shorter is in too much ordinary text.
    pub(crate) const SHORTEST: usize = 4;
    pub(crate) const REPLACEMENT: &str = "[redacted]";

    /// Masks each credential, and the password in one that is a URL.
    pub(crate) fn of_credentials<'a>(credentials: impl IntoIterator<Item = &'a String>) -> Self {
        let mut mask = Self::default();
        for credential in credentials {
            mask.add(credential);
            super::mask_url_passwords(credential, &mut mask);
        }
        mask
    }

    /// Masks `secret` wherever it stands, unless it is too short.
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() >= Self::SHORTEST {
            self.add_between("", secret, "");
        }
    }

    /// Masks `secret` only where it stands between `before` and `after`.
    pub(crate) fn add_between(&mut self, before: &str, secret: &str, after: &str) {
        // A text may hold a value as JSON, where some characters are spelt differently.
        let quoted = Value::from(secret).to_string();
        for spelling in [secret, &quoted[1..quoted.len() - 1]] {
            let text = format!("{before}{spelling}{after}").into();
            let secret = Secret { text, hidden: before.len()..before.len() + spelling.len() };
            if self.0.last() != Some(&secret) {
                self.0.push(secret);
            }
        }
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Roughly how much memory the mask takes.
    pub(crate) fn bytes(&self) -> usize {
        const OVERHEAD: usize = 200;
        self.0.iter().map(|secret| secret.text.len() + OVERHEAD).sum()
    }

    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|secret| &*secret.text)
    }

    /// Returns `text` with each secret replaced.
    pub(crate) fn applied<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.applied_up_to(text, text.len())
    }

    /// Returns `text` up to `end` with each secret replaced, even one that reaches past `end`.
    fn applied_up_to<'a>(&self, text: &'a str, end: usize) -> Cow<'a, str> {
        let mut hidden: Vec<_> = self
            .occurrences(text)
            .map(|(at, secret)| at + secret.hidden.start..at + secret.hidden.end)
            .filter(|range| range.start < end)
            .collect();
        if hidden.is_empty() {
            return text[..end].into();
        }
        hidden.sort_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), 0);
        for range in hidden {
            // Secrets that overlap become one replacement, so that neither leaves a remainder.
            if range.start >= done {
                masked.extend([&text[done..range.start], Self::REPLACEMENT]);
            }
            done = done.max(range.end);
        }
        masked.push_str(&text[done.min(end)..end]);
        masked.into()
    }

    /// Each secret that is in `text`, with its offset.
    fn occurrences<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (usize, &'a Secret)> {
        // `contains` is several times faster than a search for positions that finds none.
        let present = self.0.iter().filter(|secret| text.contains(&*secret.text));
        present.flat_map(|secret| text.match_indices(&*secret.text).map(move |(at, _)| (at, secret)))
    }

    /// The secrets that `text` may be ending in the middle of, and where each starts.
    fn unfinished<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (usize, &'a Secret)> {
        self.0.iter().filter_map(|secret| {
            let mut starts = text.len().saturating_sub(secret.text.len() - 1)..text.len();
            let start = starts.find(|at| secret.text.as_bytes().starts_with(&text.as_bytes()[*at..]))?;
            Some((start, secret))
        })
    }
}

/// Masks a stream. It holds back an end that may turn out to be the start of a secret.
pub(crate) struct StreamMask {
    mask: Arc<Mask>,
    held: String,
}

impl StreamMask {
    pub(crate) fn new(mask: Arc<Mask>) -> Self {
        Self { mask, held: String::new() }
    }

    /// Takes the next piece, and returns all the text that has become safe to show.
    pub(crate) fn feed(&mut self, piece: &str) -> String {
        self.held.push_str(piece);
        let mut end = self.mask.unfinished(&self.held).map(|(start, _)| start).min().unwrap_or(self.held.len());
        // The end must not cut a whole secret in two either, so it moves back to the start of any that it lies in.
        let start_of_secret_around = |end: usize| {
            let around =
                self.mask.occurrences(&self.held).filter(|(at, secret)| *at < end && end < at + secret.text.len());
            around.map(|(at, _)| at).min()
        };
        while end < self.held.len()
            && let Some(start) = start_of_secret_around(end)
        {
            end = start;
        }
        let safe = self.mask.applied(&self.held[..end]).into_owned();
        self.held.drain(..end);
        safe
    }

    /// Takes the last piece, and returns all that is left.
    pub(crate) fn finish(&mut self, piece: &str) -> String {
        let rest = std::mem::take(&mut self.held) + piece;
        self.mask.applied(&rest).into_owned()
    }

    /// What would be safe to show if `piece` came next. The stream does not change.
    pub(crate) fn preview(&self, piece: &str) -> String {
        let text = self.held.clone() + piece;
        let doubtful = self.mask.unfinished(&text).map(|(start, secret)| start + secret.hidden.start);
        let end = doubtful.fold(text.len(), usize::min);
        self.mask.applied_up_to(&text, end).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_that_overlap_leave_no_remainder() {
        let mut mask = Mask::default();
        ["walnut", "nutmeg", "walnut-oil"].into_iter().for_each(|secret| mask.add(secret));
        assert_eq!(mask.applied("a walnutmeg, walnut-oil"), "a [redacted], [redacted]");
    }

    #[test]
    fn a_stream_shows_the_same_wherever_its_pieces_end() {
        let mut mask = Mask::default();
        ["wal\nnüt", "nütmeg"].into_iter().for_each(|secret| mask.add(secret));
        mask.add_between(":", "x", "@");
        let (mask, mut random) = (Arc::new(mask), fastrand::Rng::with_seed(1));
        let parts = ["wal\nnüt", "wal", "\n", "nüt", "meg", ":", "x", "@", " "];
        for _ in 0..2000 {
            let text: String = (0..random.usize(..12)).map(|_| parts[random.usize(..parts.len())]).collect();
            let expected = mask.applied(&text);
            let (mut stream, mut shown, mut rest) = (StreamMask::new(mask.clone()), String::new(), text.as_str());
            while !rest.is_empty() {
                let (piece, after) = rest.split_at(rest.floor_char_boundary(random.usize(1..6)));
                assert!(expected.starts_with(&(shown.clone() + &stream.preview(piece))), "{text:?}");
                shown += &stream.feed(piece);
                rest = after;
            }
            assert_eq!(shown + &stream.finish(""), expected);
        }
    }
}
