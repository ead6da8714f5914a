//! Decodes a file of any size in bounded memory, for reading and searching.

use std::io::{self, BufRead, Read};

use bstr::ByteSlice;
use encoding_rs::{Decoder, UTF_8};
use memchr::{memchr, memchr_iter};

use super::encoding::Format;
use super::guess::{LEAD_IN, SAMPLE, utf8_or_legacy};

/// A reader that yields a file's text as UTF-8, with LF line ends and no BOM.
///
/// A file in UTF-8 passes through unchecked, so the caller converts what it shows with `from_utf8_lossy`.
pub(crate) struct TextStream<R> {
    source: R,
    format: Format,
    /// The file has no BOM and only ASCII so far, so its encoding is still open.
    may_be_legacy: bool,
    checks_utf8: bool,
    decoder: Option<Decoder>,
    /// The last bytes of the ASCII chunk before this one.
    lead_in: Vec<u8>,
    buffer: Vec<u8>,
    consumed: usize,
    /// The last chunk ended in a CR, whose meaning depends on the next byte.
    held_cr: bool,
    ended: bool,
}

impl<R: Read> TextStream<R> {
    /// Reads and decodes the start of the file. Returns `None` for a binary file.
    pub(crate) fn open(source: R) -> io::Result<Option<Self>> {
        Self::open_as(source, None, false)
    }

    /// Like [`Self::open`], but takes the encoding from `named` if that is given. With `checks_utf8` the stream yields
    /// only valid UTF-8, so that the caller can count characters.
    pub(crate) fn open_as(source: R, named: Option<Format>, checks_utf8: bool) -> io::Result<Option<Self>> {
        let mut stream = Self {
            source,
            format: Format::UTF_8,
            may_be_legacy: false,
            checks_utf8,
            decoder: None,
            lead_in: Vec::new(),
            // The buffer starts small, because it is zeroed before it is read into and most files are short.
            buffer: Vec::with_capacity(SAMPLE / 8),
            consumed: 0,
            held_cr: false,
            ended: false,
        };
        stream.read_more(SAMPLE)?;
        let format = match named {
            Some(named) => named.fitted_to(&stream.buffer),
            None => Format::from_head(&stream.buffer),
        };
        let Some(format) = format else { return Ok(None) };
        stream.buffer.drain(..format.bom_bytes().len());
        stream.format = format;
        stream.may_be_legacy = named.is_none() && format.may_be_legacy();
        stream.decode()?;
        Ok(Some(stream))
    }

    /// The file's format. It is certain only once the stream has been read to its end.
    pub(crate) fn format(&self) -> Format {
        self.format
    }

    /// All of the text, if the first read reached its end.
    pub(crate) fn whole(&self) -> Option<&[u8]> {
        if self.ended { Some(&self.buffer[self.consumed..]) } else { None }
    }

    fn read_more(&mut self, bytes: usize) -> io::Result<()> {
        if !self.ended {
            let read = self.source.by_ref().take(bytes as u64).read_to_end(&mut self.buffer)?;
            self.ended = read < bytes;
        }
        Ok(())
    }

    /// Turns the raw bytes in the buffer into text.
    fn decode(&mut self) -> io::Result<()> {
        if self.may_be_legacy {
            self.guess_if_not_ascii()?;
        }
        if self.format.encoding != UTF_8 || (self.checks_utf8 && !self.may_be_legacy) {
            let decoder = self.decoder.get_or_insert_with(|| self.format.encoding.new_decoder_without_bom_handling());
            let mut text = String::with_capacity(decoder.max_utf8_buffer_length(self.buffer.len()).unwrap_or(0));
            let _ = decoder.decode_to_string(&self.buffer, &mut text, self.ended);
            self.buffer = text.into_bytes();
        }
        self.convert_endings();
        Ok(())
    }

    /// Fixes the encoding at the first byte that is not ASCII, from the same sample that [`Format::detect`] takes.
    fn guess_if_not_ascii(&mut self) -> io::Result<()> {
        if let Some(ascii) = self.buffer.find_non_ascii_byte() {
            self.read_more((ascii + SAMPLE).saturating_sub(self.buffer.len()))?;
            self.format.encoding = match self.lead_in.len() {
                0 => utf8_or_legacy(&self.buffer, ascii),
                lead => utf8_or_legacy(&[&self.lead_in[..], &self.buffer].concat(), lead + ascii),
            };
            self.may_be_legacy = false;
        } else if !self.ended {
            self.lead_in = self.buffer[self.buffer.len().saturating_sub(LEAD_IN)..].to_vec();
        }
        Ok(())
    }

    /// Changes the line endings in the buffer to LF.
    fn convert_endings(&mut self) {
        if std::mem::take(&mut self.held_cr) {
            self.buffer.insert(0, b'\r');
        }
        if memchr(b'\r', &self.buffer).is_none() {
            return;
        }
        if !self.ended && self.buffer.ends_with(b"\r") {
            self.buffer.pop();
            self.held_cr = true;
        }
        let mut converted = Vec::with_capacity(self.buffer.len());
        let mut copied = 0;
        for at in memchr_iter(b'\r', &self.buffer) {
            converted.extend_from_slice(&self.buffer[copied..at]);
            copied = at + 1;
            if self.buffer.get(at + 1) != Some(&b'\n') {
                converted.push(if self.format.cr_lines { b'\n' } else { b'\r' });
            }
        }
        converted.extend_from_slice(&self.buffer[copied..]);
        self.buffer = converted;
    }
}

impl<R: Read> BufRead for TextStream<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.buffer.len() && !self.ended {
            self.buffer.clear();
            self.consumed = 0;
            self.read_more(SAMPLE)?;
            self.decode()?;
        }
        Ok(&self.buffer[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl<R: Read> Read for TextStream<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(into)?;
        self.consume(read);
        Ok(read)
    }
}
