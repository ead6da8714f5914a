//! A file's encoding, BOM and kind of line end, which are detected on reading and kept on writing.

use bstr::ByteSlice;
use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};
use memchr::memchr;

use super::guess::{self, SAMPLE};
use super::messages::clip;
use crate::outcome::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    pub(super) encoding: &'static Encoding,
    pub(super) bom: bool,
    /// Whether a lone CR ends a line. It does only in a file with no LF, and elsewhere is part of its line.
    pub(super) cr_lines: bool,
}

impl Format {
    pub(crate) const UTF_8: Self = Self { encoding: UTF_8, bom: false, cr_lines: false };

    /// Detects the format of a whole file. Returns `None` for a binary file.
    pub(super) fn detect(bytes: &[u8]) -> Option<Self> {
        let mut format = Self::from_head(bytes)?;
        if format.may_be_legacy()
            && let Some(ascii) = bytes.find_non_ascii_byte()
        {
            format.encoding = guess::utf8_or_legacy(bytes, ascii);
        }
        Some(format)
    }

    /// Detects all but a legacy encoding, from the start of a file. Returns `None` for a binary file.
    pub(super) fn from_head(bytes: &[u8]) -> Option<Self> {
        let head = &bytes[..bytes.len().min(SAMPLE)];
        let (encoding, bom) = match Encoding::for_bom(head) {
            Some((encoding, _)) => (encoding, true),
            None if memchr(0, head).is_some() => (guess::unmarked_utf16(head)?, false),
            None => (UTF_8, false),
        };
        Self::with_line_ends(encoding, bom, head)
    }

    /// The format of a file that the caller says is in this encoding. The start of the file still decides whether it
    /// has a BOM, and how its lines end. Returns `None` for a binary file.
    pub(super) fn fitted_to(self, bytes: &[u8]) -> Option<Self> {
        let head = &bytes[..bytes.len().min(SAMPLE)];
        match Encoding::for_bom(head) {
            // `utf-16` names both byte orders.
            Some((marked, _)) if marked == self.encoding || (self.is_utf16() && marked != UTF_8) => {
                Self::with_line_ends(marked, true, head)
            }
            _ => Self::with_line_ends(self.encoding, false, head),
        }
    }

    /// Completes the format of a file that starts with `head`. Returns `None` if that is no text in `encoding`.
    fn with_line_ends(encoding: &'static Encoding, bom: bool, head: &[u8]) -> Option<Self> {
        let decoded;
        let mut text = head;
        if encoding != UTF_8 {
            decoded = encoding.decode_without_bom_handling(head).0;
            text = decoded.as_bytes();
        }
        if memchr(0, text).is_some() || guess::is_binary(text) {
            return None;
        }
        // A CR at the very end of the sample does not count, because its LF may lie just past it.
        let certain = if head.len() == SAMPLE { &text[..text.len().saturating_sub(1)] } else { text };
        let cr_lines = memchr(b'\n', text).is_none() && memchr(b'\r', certain).is_some();
        Some(Self { encoding, bom, cr_lines })
    }

    /// Whether [`Self::from_head`] only assumed UTF-8, so that a byte that is not ASCII may yet show a legacy encoding.
    pub(super) fn may_be_legacy(self) -> bool {
        self.encoding == UTF_8 && !self.bom
    }

    /// Looks up a format by a name that [`Self::name`] gives, a WHATWG label or one of Python's usual spellings.
    pub(crate) fn named(label: &str) -> Result<Self> {
        let label = label.trim().to_ascii_lowercase();
        let (encoding, bom) = match label.replace(['-', '_'], "").as_str() {
            "utf8bom" | "utf8sig" => (Some(UTF_8), true),
            "utf16" | "utf16le" => (Some(UTF_16LE), true),
            "utf16be" => (Some(UTF_16BE), true),
            // WHATWG takes this label for Windows-1252, in which a new accent would spoil a file that is read as UTF-8.
            "ascii" | "usascii" => (Some(UTF_8), false),
            "cp932" => (Some(SHIFT_JIS), false),
            bare => {
                let spellings = [&label, &label.replace('_', "-"), bare];
                (spellings.iter().find_map(|name| Encoding::for_label_no_replacement(name.as_bytes())), false)
            }
        };
        let Some(encoding) = encoding else {
            let label = clip(&label, 40);
            return Err(error!(
                InvalidArguments,
                "`encoding` {label} is not known. Use a name such as utf-8, utf-8-bom, utf-16le or windows-1252."
            ));
        };
        Ok(Self { encoding, bom, cr_lines: false })
    }

    pub(crate) fn name(self) -> String {
        let suffix = if self.bom && self.encoding == UTF_8 { "-bom" } else { "" };
        self.encoding.name().to_ascii_lowercase() + suffix
    }

    pub(super) fn is_utf16(self) -> bool {
        self.encoding == UTF_16LE || self.encoding == UTF_16BE
    }

    pub(super) fn bom_bytes(self) -> &'static [u8] {
        if !self.bom {
            b""
        } else if self.encoding == UTF_16LE {
            b"\xFF\xFE"
        } else if self.encoding == UTF_16BE {
            b"\xFE\xFF"
        } else {
            b"\xEF\xBB\xBF"
        }
    }

    /// Takes a BOM off `text` if this format writes its own, so that the file does not get two.
    pub(crate) fn without_bom(self, mut text: String) -> String {
        if self.bom && text.starts_with('\u{feff}') {
            text.remove(0);
        }
        text
    }

    /// Encodes a whole file, with its BOM.
    pub(crate) fn encode_file(self, text: String) -> Result<Vec<u8>> {
        let mut bytes = self.bom_bytes().to_vec();
        self.encode(&self.without_bom(text), &mut bytes)?;
        Ok(bytes)
    }

    /// Appends the encoded `text` to `bytes`. A character that the encoding cannot hold is an error.
    pub(super) fn encode(self, text: &str, bytes: &mut Vec<u8>) -> Result<()> {
        if self.encoding == UTF_8 {
            bytes.extend_from_slice(text.as_bytes());
        } else if self.is_utf16() {
            let order = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            bytes.extend(text.encode_utf16().flat_map(order));
        } else if let Some(encoded) = self.encode_legacy(text) {
            bytes.extend(encoded);
        } else {
            let is_unfit = |c: &char| !c.is_ascii() && self.encode_legacy(c.encode_utf8(&mut [0; 4])).is_none();
            let unfit = text.chars().find(is_unfit).unwrap_or(char::REPLACEMENT_CHARACTER);
            return Err(error!(
                Unsupported,
                "the encoding {} cannot hold {unfit} (U+{:04X}). Leave it out, or convert the file: `write` it whole with `encoding` utf-8.",
                self.name(),
                u32::from(unfit)
            ));
        }
        Ok(())
    }

    /// Encodes `text` if that loses nothing. Encoders silently swap some characters for similar ones, so the result is
    /// decoded again and compared.
    fn encode_legacy(self, text: &str) -> Option<Vec<u8>> {
        let (bytes, ..) = self.encoding.encode(text);
        let is_lossless = self.encoding.decode_without_bom_handling(&bytes).0 == text;
        if is_lossless { Some(bytes.into_owned()) } else { None }
    }
}
