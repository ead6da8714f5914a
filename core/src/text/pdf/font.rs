//! Splits a PDF's strings into glyphs, and says what text each stands for and how wide it is.

use std::collections::BTreeMap;

use encoding_rs::{BIG5, EUC_JP, EUC_KR, Encoding, GB18030, SHIFT_JIS, UTF_16BE};
use hayro_cmap::{BfString, CMap};
use hayro_syntax::object::{Array, Dict, Name, Object, Stream};

use super::encoding;
use super::stream::decode;

const MAX_MAP_BYTES: usize = 2 * 1024 * 1024;
/// The width of a glyph whose font gives none, as the 14 standard fonts need not.
const GUESSED_WIDTH: f64 = 0.5;

pub(super) struct Font {
    codes: Codes,
    to_unicode: Option<CMap>,
    /// For the first glyph of each run of equal widths, the last glyph and the width. The font's size is 1.
    widths: BTreeMap<u32, (u32, f64)>,
    default_width: f64,
    pub(super) has_guessed_widths: bool,
    pub(super) is_vertical: bool,
    /// The height of a line, where the font's size is 1. Only a Type 3 font has a scale of its own.
    pub(super) height: f64,
}

/// How a string's bytes make codes.
enum Codes {
    /// Each byte is a code, and this is the text of each.
    Bytes(Vec<String>),
    /// Each pair of bytes is the number of a glyph.
    Pairs,
    /// The string is text in a usual encoding.
    Text(&'static Encoding),
    /// A map in the file gives the codes' lengths, and their glyphs.
    Mapped(Box<CMap>),
}

pub(super) struct Glyph {
    /// This is empty if the font does not say.
    pub(super) text: String,
    pub(super) width: f64,
    /// Whether word spacing applies, which is after the single byte 32 only.
    pub(super) is_word_break: bool,
}

impl Font {
    pub(super) fn new(font: &Dict<'_>) -> Self {
        let mut result = Self {
            codes: Codes::Pairs,
            to_unicode: character_map(font, b"ToUnicode"),
            widths: BTreeMap::new(),
            default_width: 0.0,
            has_guessed_widths: false,
            is_vertical: false,
            height: 1.0,
        };
        match font.get::<Array<'_>>(b"DescendantFonts").and_then(|fonts| fonts.iter::<Dict<'_>>().next()) {
            Some(descendant) => result.read_composite(font, &descendant),
            None => result.read_simple(font),
        }
        result
    }

    fn read_simple(&mut self, font: &Dict<'_>) {
        self.codes = Codes::Bytes(encoding::characters(font));
        let own_scale = font.get::<Array<'_>>(b"FontMatrix").and_then(|matrix| matrix.iter::<f64>().next());
        if let Some(widths) = font.get::<Array<'_>>(b"Widths") {
            self.add_widths(font.get(b"FirstChar").unwrap_or(0), &widths, own_scale.unwrap_or(0.001));
        } else {
            let is_courier = font.get::<Name<'_>>(b"BaseFont").is_some_and(|name| name.starts_with(b"Courier"));
            self.default_width = if is_courier { 0.6 } else { GUESSED_WIDTH };
            self.has_guessed_widths = !is_courier;
        }
        let widest = self.widths.values().map(|(_, width)| width.abs()).fold(0.0, f64::max);
        if own_scale.is_some() && widest > 0.0 {
            self.height = widest;
        }
    }

    fn read_composite(&mut self, font: &Dict<'_>, descendant: &Dict<'_>) {
        if let Some(name) = font.get::<Name<'_>>(b"Encoding") {
            let name = String::from_utf8_lossy(&name);
            self.is_vertical = name.ends_with("-V");
            self.codes = named_encoding(&name).map_or(Codes::Pairs, Codes::Text);
        } else if let Some(map) = character_map(font, b"Encoding") {
            self.codes = Codes::Mapped(Box::new(map));
        }
        self.default_width = descendant.get::<f64>(b"DW").unwrap_or(1000.0) / 1000.0;
        let Some(list) = descendant.get::<Array<'_>>(b"W") else { return };
        // An entry is a first glyph and a list of widths, or a first glyph, a last glyph and their one width.
        let mut items = list.iter::<Object<'_>>();
        while let (Some(Object::Number(first)), Some(second)) = (items.next(), items.next()) {
            let first = first.as_i64() as u32;
            match second {
                Object::Array(widths) => self.add_widths(first, &widths, 0.001),
                Object::Number(last) => {
                    let width = items.next().and_then(Object::into_number).map_or(0.0, |width| width.as_f64());
                    self.widths.insert(first.min(u16::MAX.into()), (last.as_i64() as u32, width / 1000.0));
                }
                _ => break,
            }
        }
    }

    fn add_widths(&mut self, first: u32, widths: &Array<'_>, scale: f64) {
        for (glyph, width) in (first..=u16::MAX.into()).zip(widths.iter::<f64>()) {
            self.widths.insert(glyph, (glyph, width * scale));
        }
    }

    /// Takes the first glyph off `string`.
    pub(super) fn next_glyph(&self, string: &mut &[u8]) -> Option<Glyph> {
        let length = self.code_length(string)?.min(string.len());
        let (bytes, rest) = string.split_at(length);
        *string = rest;
        let code = big_endian(bytes);
        let text = match (self.to_unicode.as_ref().and_then(|map| map.lookup_bf_string(code)), &self.codes) {
            (Some(BfString::Char(character)), _) => character.into(),
            (Some(BfString::String(text)), _) => text,
            (None, Codes::Bytes(table)) => table[code as usize].clone(),
            (None, Codes::Text(encoding)) => encoding.decode_without_bom_handling(bytes).0.into_owned(),
            (None, _) => String::new(),
        };
        let width = match &self.codes {
            // The glyph's number is not known here, but in these fonts a Latin letter is about half a square.
            Codes::Text(_) => {
                if text.is_ascii() {
                    GUESSED_WIDTH
                } else {
                    1.0
                }
            }
            Codes::Mapped(map) => self.width(map.lookup_cid_code(code, length as u8).unwrap_or(code)),
            _ => self.width(code),
        };
        Some(Glyph { text, width, is_word_break: bytes == b" " })
    }

    /// How many bytes the first code of `string` has. Returns `None` for an empty string.
    fn code_length(&self, string: &[u8]) -> Option<usize> {
        let first = *string.first()?;
        Some(match &self.codes {
            Codes::Bytes(_) => 1,
            Codes::Pairs => 2,
            Codes::Text(encoding) if *encoding == UTF_16BE => {
                if (0xd8..0xdc).contains(&first) {
                    4
                } else {
                    2
                }
            }
            Codes::Text(encoding) if *encoding == SHIFT_JIS && (0xa1..0xe0).contains(&first) => 1,
            Codes::Text(_) => {
                if first.is_ascii() {
                    1
                } else {
                    2
                }
            }
            Codes::Mapped(map) => {
                let fitting = map.codespace_ranges().iter().find(|range| {
                    let bytes = string.get(..range.byte_len().into());
                    bytes.is_some_and(|bytes| (range.low()..=range.high()).contains(&big_endian(bytes)))
                });
                fitting.map_or(2, |range| usize::from(range.byte_len()).max(1))
            }
        })
    }

    fn width(&self, glyph: u32) -> f64 {
        match self.widths.range(..=glyph).next_back() {
            Some((_, (last, width))) if glyph <= *last => *width,
            _ => self.default_width,
        }
    }
}

fn big_endian(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |number, byte| number << 8 | u32::from(*byte))
}

fn character_map(font: &Dict<'_>, key: &[u8]) -> Option<CMap> {
    let data = decode(&font.get::<Stream<'_>>(key)?, MAX_MAP_BYTES).ok()??;
    CMap::parse(&data, |_| None)
}

/// The encoding behind one of Adobe's predefined maps for Chinese, Japanese and Korean.
fn named_encoding(name: &str) -> Option<&'static Encoding> {
    let known =
        [("UCS2", UTF_16BE), ("UTF16", UTF_16BE), ("RKSJ", SHIFT_JIS), ("GB", GB18030), ("B5", BIG5), ("KSC", EUC_KR)];
    if name.starts_with("EUC-") {
        return Some(EUC_JP);
    }
    known.into_iter().find(|(part, _)| name.contains(part)).map(|(_, encoding)| encoding)
}
