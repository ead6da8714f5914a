//! Works out the characters of a font that has one byte to a glyph, from its encoding and its glyphs' names.

use encoding_rs::{Encoding, MACINTOSH, WINDOWS_1252};
use hayro_syntax::object::{Array, Dict, Name, Object, Stream};
use memchr::memmem;
use read_fonts::ps::{PredefinedEncoding, agl};

use super::stream::decode;

const MAX_FONT_BYTES: usize = 4 * 1024 * 1024;
/// The characters of the font Symbol from code 32 to 126, and from 161 to 229.
const SYMBOL_LOW: &str =
    " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼";
const SYMBOL_HIGH: &str = "ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊〈®©™∑";

/// Returns the text of each of the 256 codes. It is empty where that is not known.
pub(super) fn characters(font: &Dict<'_>) -> Vec<String> {
    let changes = font.get::<Dict<'_>>(b"Encoding").unwrap_or_default();
    let base = font.get::<Name<'_>>(b"Encoding").or_else(|| changes.get(b"BaseEncoding"));
    let mut table = match base.as_deref() {
        Some(b"WinAnsiEncoding") => from_code_page(WINDOWS_1252),
        Some(b"MacRomanEncoding") => from_code_page(MACINTOSH),
        _ => built_in(font),
    };
    let mut code = 0;
    for item in changes.get::<Array<'_>>(b"Differences").iter().flat_map(Array::iter::<Object<'_>>) {
        match item {
            Object::Number(number) => code = number.as_i64() as usize,
            Object::Name(name) if code < table.len() => {
                table[code] = from_glyph_name(&String::from_utf8_lossy(&name), code);
                code += 1;
            }
            _ => {}
        }
    }
    table
}

fn from_code_page(encoding: &'static Encoding) -> Vec<String> {
    (0..=u8::MAX).map(|code| encoding.decode_without_bom_handling(&[code]).0.into_owned()).collect()
}

fn from_glyph_name(name: &str, code: usize) -> String {
    // TeX's bitmap fonts name a glyph by its code, as in `a65`. The glyph list would take those names for dingbats.
    if let Some(Ok(number)) = name.strip_prefix('a').map(str::parse::<u8>)
        && usize::from(number) == code
    {
        return if number.is_ascii_graphic() { char::from(number).into() } else { String::new() };
    }
    agl::name_to_chars(name).collect()
}

/// The encoding of a font that names none.
fn built_in(font: &Dict<'_>) -> Vec<String> {
    if let Some(table) = from_font_program(font) {
        return table;
    }
    let mut table = vec![String::new(); 256];
    match font.get::<Name<'_>>(b"BaseFont").as_deref() {
        Some(b"Symbol") => {
            for (code, character) in (32..).zip(SYMBOL_LOW.chars()).chain((161..).zip(SYMBOL_HIGH.chars())) {
                table[code] = character.into();
            }
        }
        Some(b"ZapfDingbats") => {}
        _ => {
            for (code, text) in (0..=u8::MAX).zip(&mut table) {
                text.extend(agl::name_to_chars(PredefinedEncoding::Standard.name(code)));
            }
        }
    }
    table
}

/// Reads the entries such as `dup 12 /fi put` at the start of an embedded Type 1 font, on which TeX's PDFs rely.
fn from_font_program(font: &Dict<'_>) -> Option<Vec<String>> {
    let program = font.get::<Dict<'_>>(b"FontDescriptor")?.get::<Stream<'_>>(b"FontFile")?;
    let program = decode(&program, MAX_FONT_BYTES).ok()??;
    let clear_text = String::from_utf8_lossy(&program[..memmem::find(&program, b"eexec")?]);
    let mut table = None;
    for entry in clear_text.split("dup ").skip(1) {
        if let Some((code, rest)) = entry.split_once('/')
            && let Ok(code) = code.trim().parse::<u8>()
            && let Some(name) = rest.split_whitespace().next()
        {
            let code = usize::from(code);
            table.get_or_insert_with(|| vec![String::new(); 256])[code] = from_glyph_name(name, code);
        }
    }
    table
}
