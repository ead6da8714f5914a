//! A text file in memory, which can be saved without disturbing the bytes that did not change.

use std::borrow::Cow;

use encoding_rs::UTF_8;

use super::diff::{RangePair, changed_ranges};
use super::encoding::Format;
use crate::outcome::{Result, error};

pub(crate) struct Document<'a> {
    /// The bytes after the BOM.
    body: &'a [u8],
    pub(crate) format: Format,
    /// The decoded text, with the file's own line endings. Invalid bytes read as U+FFFD.
    pub(crate) text: Cow<'a, str>,
}

impl<'a> Document<'a> {
    /// Decodes a file's bytes. A binary file is an error.
    pub(crate) fn open(bytes: &'a [u8]) -> Result<Self> {
        Self::open_as(bytes, None)
    }

    /// Like [`Self::open`], but takes the encoding from `named` if that is given.
    pub(crate) fn open_as(bytes: &'a [u8], named: Option<Format>) -> Result<Self> {
        let format = match named {
            Some(named) => named.fitted_to(bytes),
            None => Format::detect(bytes),
        };
        let Some(format) = format else {
            let advice = if named.is_some() { "Leave `encoding` out, or use" } else { "Use" };
            return Err(error!(
                Unsupported,
                "this is a binary file of {} bytes, not text. {advice} a program that knows its format.",
                bytes.len()
            ));
        };
        let body = &bytes[format.bom_bytes().len()..];
        Ok(Self { body, format, text: format.encoding.decode_without_bom_handling(body).0 })
    }

    /// Returns the file's bytes with `text` as its content.
    pub(crate) fn save(&self, text: String) -> Result<Vec<u8>> {
        let mut bytes = self.format.bom_bytes().to_vec();
        // Encoding the whole text is right only if each old character gives back the bytes that it came from. In
        // UTF-8 and UTF-16, that is true of every character but U+FFFD.
        let is_unicode = self.format.encoding == UTF_8 || self.format.is_utf16();
        let is_lossless = (is_unicode && !text.contains(char::REPLACEMENT_CHARACTER)) || self.round_trips();
        if !is_lossless {
            self.splice(&text, &mut bytes)?;
        } else if self.format.encoding == UTF_8 && bytes.is_empty() {
            // The text already is the file, so a large one is not held twice.
            bytes = text.into_bytes();
        } else {
            self.format.encode(&text, &mut bytes)?;
        }
        Ok(bytes)
    }

    /// Whether encoding the old text gives back the old bytes.
    fn round_trips(&self) -> bool {
        // The decoder borrows only if the bytes already are the text.
        if matches!(self.text, Cow::Borrowed(_)) {
            return true;
        }
        let mut encoded = Vec::new();
        self.format.encode(&self.text, &mut encoded).is_ok() && encoded == self.body
    }

    /// Encodes only the characters that changed, and copies the old bytes between them. This preserves invalid bytes,
    /// and the file's choice where an encoding has two spellings of a character.
    fn splice(&self, text: &str, bytes: &mut Vec<u8>) -> Result<()> {
        let start = bytes.len();
        let offsets = self.byte_offsets();
        let mut copied = 0;
        for change in changed_characters(&self.text, text) {
            bytes.extend_from_slice(&self.body[copied..offsets[change.old.start].max(copied)]);
            self.format.encode(&text[change.new], bytes)?;
            copied = offsets[change.old.end];
        }
        bytes.extend_from_slice(&self.body[copied..]);
        if self.format.encoding.decode_without_bom_handling(&bytes[start..]).0 != text {
            return Err(error!(
                Unsupported,
                "the change lies next to bytes that are not valid {}, and would alter what they mean. Include them in the change.",
                self.format.name()
            ));
        }
        Ok(())
    }

    /// Maps each offset in `text`, its end included, to the offset in `body` from which it was decoded.
    fn byte_offsets(&self) -> Vec<usize> {
        let mut offsets = Vec::with_capacity(self.text.len() + 1);
        let mut at = 0;
        let mut advance = |text_bytes: usize, body_bytes: usize| {
            offsets.resize(offsets.len() + text_bytes, at.min(self.body.len()));
            at += body_bytes;
        };
        if self.format.encoding == UTF_8 {
            for chunk in self.body.utf8_chunks() {
                for _ in chunk.valid().bytes() {
                    advance(1, 1);
                }
                if !chunk.invalid().is_empty() {
                    advance(char::REPLACEMENT_CHARACTER.len_utf8(), chunk.invalid().len());
                }
            }
        } else if self.format.is_utf16() {
            for c in self.text.chars() {
                advance(c.len_utf8(), 2 * c.len_utf16());
            }
        } else {
            // The decoder does not say where its characters came from, so it is fed one byte at a time.
            let mut decoder = self.format.encoding.new_decoder_without_bom_handling();
            let mut pending = 0;
            for (index, byte) in self.body.iter().enumerate() {
                let mut out = [0; 32];
                let is_last = index + 1 == self.body.len();
                let (_, _, written, _) = decoder.decode_to_utf8(&[*byte], &mut out, is_last);
                pending += 1;
                if written == 0 {
                    continue;
                }
                // An ASCII byte that cuts a sequence short comes out together with that sequence's U+FFFD.
                if written > 1 && out[written - 1] == *byte && byte.is_ascii() {
                    advance(written - 1, pending - 1);
                    advance(1, 1);
                } else {
                    advance(written, pending);
                }
                pending = 0;
            }
        }
        offsets.resize(self.text.len() + 1, self.body.len());
        offsets
    }
}

/// The byte ranges that differ, found first by line and then by character.
fn changed_characters(old: &str, new: &str) -> Vec<RangePair> {
    let whole = RangePair { old: 0..old.len(), new: 0..new.len() };
    let by_line = changed_pieces(old, new, whole, |c| c == '\n');
    by_line.into_iter().flat_map(|lines| changed_pieces(old, new, lines, |_| true)).collect()
}

/// The byte ranges that differ `within` a part of both texts, which is compared in pieces that end at `ends_piece`.
fn changed_pieces(old: &str, new: &str, within: RangePair, ends_piece: fn(char) -> bool) -> Vec<RangePair> {
    let old_pieces: Vec<_> = old[within.old.clone()].split_inclusive(ends_piece).collect();
    let new_pieces: Vec<_> = new[within.new.clone()].split_inclusive(ends_piece).collect();
    let old_bounds = boundaries(&old_pieces, within.old.start);
    let new_bounds = boundaries(&new_pieces, within.new.start);
    let in_bytes = |change: RangePair| RangePair {
        old: old_bounds[change.old.start]..old_bounds[change.old.end],
        new: new_bounds[change.new.start]..new_bounds[change.new.end],
    };
    changed_ranges(&old_pieces, &new_pieces).into_iter().map(in_bytes).collect()
}

/// The offset of each piece and of the last one's end, if the first piece starts at `offset`.
fn boundaries(pieces: &[&str], mut offset: usize) -> Vec<usize> {
    let mut boundaries = vec![offset];
    for piece in pieces {
        offset += piece.len();
        boundaries.push(offset);
    }
    boundaries
}
