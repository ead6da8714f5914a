//! Keeps the head and the tail of one output stream, in bounded memory.

use std::borrow::Cow;
use std::sync::Arc;

use crate::policy::{Mask, StreamMask};
use crate::text::{Cleaner, cut_middle, join_ends};

pub(super) struct Capture {
    cleaner: Cleaner,
    /// Secrets are masked before anything is kept, so no later cut or page can split one.
    mask: Option<StreamMask>,
    /// How much is kept at each end.
    keep: usize,
    head: Vec<u8>,
    /// What follows the head, or at least its last `keep` bytes.
    tail: Vec<u8>,
    total: u64,
}

impl Capture {
    pub(super) fn new(keep: usize, terminal: bool, mask: &Arc<Mask>) -> Self {
        let mask = (!mask.is_empty()).then(|| StreamMask::new(mask.clone()));
        Self { cleaner: Cleaner::new(terminal), mask, keep, head: Vec::new(), tail: Vec::new(), total: 0 }
    }

    /// Cleans and masks the next bytes into `settled`, and keeps them. `None` ends the last line.
    pub(super) fn feed(&mut self, bytes: Option<&[u8]>, settled: &mut Vec<u8>) {
        settled.clear();
        match bytes {
            Some(bytes) => self.cleaner.feed(bytes, settled),
            None => self.cleaner.finish(settled),
        }
        if let Some(mask) = &mut self.mask {
            let text = String::from_utf8_lossy(settled);
            let masked = if bytes.is_some() { mask.feed(&text) } else { mask.finish(&text) };
            *settled = masked.into_bytes();
        } else if encoding_rs::Encoding::utf8_valid_up_to(settled) < settled.len() {
            // Checking is several times faster than a conversion that finds nothing to do.
            *settled = String::from_utf8_lossy(settled).into_owned().into_bytes();
        }
        self.push(settled);
    }

    fn push(&mut self, text: &[u8]) {
        self.total += text.len() as u64;
        let (head, rest) = text.split_at(text.len().min(self.keep - self.head.len()));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(self.keep)..];
        if rest.len() == self.keep || self.tail.len() + rest.len() > 2 * self.keep {
            self.tail.drain(..self.tail.len().saturating_sub(self.keep - rest.len()));
        }
        self.tail.extend_from_slice(rest);
    }

    /// The line that may still be redrawn.
    pub(super) fn last_line(&self) -> Cow<'_, str> {
        let line = String::from_utf8_lossy(self.cleaner.unsettled());
        match &self.mask {
            Some(mask) => mask.preview(&line).into(),
            None => line,
        }
    }

    pub(super) fn excerpt(&self) -> Excerpt {
        let last_line = self.last_line();
        // The text is valid, so all that this drops is a character that a gap has cut.
        let whole = |bytes: &[u8]| bytes.utf8_chunks().map(|chunk| chunk.valid()).collect::<String>();
        if self.total == (self.head.len() + self.tail.len()) as u64 {
            return Excerpt::from(whole(&[&self.head[..], &self.tail].concat()) + &last_line);
        }
        Excerpt {
            head: whole(&self.head),
            tail: Some(whole(&self.tail) + &last_line),
            total: self.total + last_line.len() as u64,
        }
    }
}

/// A stream's text, or its two ends.
#[derive(Default)]
pub(crate) struct Excerpt {
    head: String,
    tail: Option<String>,
    pub(crate) total: u64,
}

impl From<String> for Excerpt {
    fn from(text: String) -> Self {
        Self { total: text.len() as u64, head: text, tail: None }
    }
}

impl Excerpt {
    /// At most `limit` bytes, and how many were left out.
    pub(crate) fn cut(&self, limit: usize) -> (String, u64) {
        match &self.tail {
            Some(tail) => join_ends(&self.head, tail, self.total, limit),
            None => {
                let (text, omitted) = cut_middle(&self.head, limit);
                (text.into_owned(), omitted)
            }
        }
    }
}

/// Lets a reader who can only append follow a last line that may still be redrawn.
#[derive(Default)]
pub(super) struct Follower {
    shown: Vec<u8>,
}

impl Follower {
    /// What to append for `text`, which starts where the line shown so far does.
    pub(super) fn settled<'a>(&mut self, text: &'a [u8]) -> [&'a [u8]; 2] {
        if text.is_empty() {
            return [b"", b""];
        }
        text.strip_prefix(&std::mem::take(&mut self.shown)[..]).map_or([b"\n", text], |rest| [b"", rest])
    }

    pub(super) fn unsettled<'a>(&mut self, line: &'a [u8]) -> [&'a [u8]; 2] {
        let fresh = self.settled(line);
        if !line.is_empty() {
            self.shown = line.to_vec();
        }
        fresh
    }
}
