//! Keeps the head and the tail of one output stream, in bounded memory.

use std::borrow::Cow;
use std::sync::Arc;

use crate::os::process::decode_output;
use crate::policy::{Mask, StreamMask};
use crate::text::{TerminalCleaner, cut_middle, join_ends};

pub(super) struct Capture {
    cleaner: TerminalCleaner,
    /// Secrets are masked before anything is kept, so no later cut or page can split one.
    mask: Option<StreamMask>,
    /// How many bytes are kept at each end.
    keep: usize,
    head: Vec<u8>,
    /// What follows the head, or at least its last `keep` bytes.
    tail: Vec<u8>,
    total: u64,
}

impl Capture {
    pub(super) fn new(keep: usize, cleaner: TerminalCleaner, mask: &Arc<Mask>) -> Self {
        let mask = if mask.is_empty() { None } else { Some(StreamMask::new(mask.clone())) };
        Self { cleaner, mask, keep, head: Vec::new(), tail: Vec::new(), total: 0 }
    }

    /// Cleans and masks the next bytes, and keeps them. `None` ends the last line.
    ///
    /// `cleaned` is set to the text that has become final, which leaves out a line that may still be redrawn.
    pub(super) fn feed(&mut self, bytes: Option<&[u8]>, cleaned: &mut Vec<u8>) {
        cleaned.clear();
        match bytes {
            Some(bytes) => self.cleaner.feed(bytes, cleaned),
            None => self.cleaner.finish(cleaned),
        }
        if let Some(mask) = &mut self.mask {
            let text = decode_output(cleaned);
            let masked = if bytes.is_some() { mask.feed(&text) } else { mask.finish(&text) };
            *cleaned = masked.into_bytes();
        } else if encoding_rs::Encoding::utf8_valid_up_to(cleaned) < cleaned.len() {
            // The check above is several times faster than a conversion that finds nothing to do.
            *cleaned = decode_output(cleaned).into_owned().into_bytes();
        }
        self.push(cleaned);
    }

    fn push(&mut self, text: &[u8]) {
        self.total += text.len() as u64;
        let head_room = self.keep - self.head.len();
        let (head, rest) = text.split_at(text.len().min(head_room));
        self.head.extend_from_slice(head);
        let rest = &rest[rest.len().saturating_sub(self.keep)..];
        // The tail may grow to twice its size before it is trimmed, so that its bytes are seldom moved.
        if rest.len() == self.keep || self.tail.len() + rest.len() > 2 * self.keep {
            let still_needed = self.keep - rest.len();
            self.tail.drain(..self.tail.len().saturating_sub(still_needed));
        }
        self.tail.extend_from_slice(rest);
    }

    /// The unfinished line, which may still be redrawn.
    pub(super) fn last_line(&self) -> Cow<'_, str> {
        let line = decode_output(self.cleaner.unsettled());
        match &self.mask {
            Some(mask) => mask.preview(&line).into(),
            None => line,
        }
    }

    /// What has been kept so far, with the unfinished line.
    pub(super) fn excerpt(&self) -> Excerpt {
        let last_line = self.last_line();
        let is_complete = self.total == (self.head.len() + self.tail.len()) as u64;
        if is_complete {
            let all = [&self.head[..], &self.tail].concat();
            return Excerpt::from(whole_characters(&all) + &last_line);
        }
        Excerpt {
            head: whole_characters(&self.head),
            tail: Some(whole_characters(&self.tail) + &last_line),
            total: self.total + last_line.len() as u64,
        }
    }
}

/// Decodes a piece of valid text, without the characters that were cut in two at its ends.
fn whole_characters(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| chunk.valid()).collect()
}

/// A stream's whole text, or its two ends.
#[derive(Default)]
pub(crate) struct Excerpt {
    head: String,
    /// `None` if `head` is the whole text.
    tail: Option<String>,
    /// The length of the whole text.
    pub(crate) total: u64,
}

impl From<String> for Excerpt {
    fn from(text: String) -> Self {
        Self { total: text.len() as u64, head: text, tail: None }
    }
}

impl Excerpt {
    /// Returns at most `limit` bytes of the text, and how many were left out.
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

/// Shows an unfinished line to a reader that can only append, such as the log.
///
/// If the line grows, the reader gets the new part. If it is redrawn, the reader gets it again on a line of its own.
/// Both methods return what to append in two parts, a separator and the fresh text, so that nothing is copied.
#[derive(Default)]
pub(super) struct LineFollower {
    shown: Vec<u8>,
}

impl LineFollower {
    /// Takes final text, which starts where the unfinished line did.
    pub(super) fn finished<'a>(&mut self, text: &'a [u8]) -> [&'a [u8]; 2] {
        if text.is_empty() {
            return [b"", b""];
        }
        let shown = std::mem::take(&mut self.shown);
        match text.strip_prefix(shown.as_slice()) {
            Some(rest) => [b"", rest],
            None => [b"\n", text],
        }
    }

    /// Takes the unfinished line as it stands now.
    pub(super) fn unfinished<'a>(&mut self, line: &'a [u8]) -> [&'a [u8]; 2] {
        let parts = self.finished(line);
        if !line.is_empty() {
            self.shown = line.to_vec();
        }
        parts
    }
}
