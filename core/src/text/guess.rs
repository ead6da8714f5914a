//! Guesses the encoding of a file that has no BOM, and tells text from binary data.
//!
//! `chardetng` picks the legacy encoding. It was made for web pages, so it knows neither UTF-16 nor damaged UTF-8, and
//! it expects more than a few words to go by. Each rule here covers one of those gaps.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Detection looks at this many bytes from the start, and as many from the first byte that is not ASCII. A stream can
/// do the same in bounded memory, so `read`, `search` and `edit` always agree.
pub(super) const SAMPLE: usize = 64 * 1024;

/// How many bytes before the first one that is not ASCII `chardetng` needs, since it scores neighbouring letters.
pub(super) const LEAD_IN: usize = 2;

/// Picks UTF-8 or a legacy encoding for `bytes`, in which `first` is the first byte that is not ASCII.
pub(super) fn utf8_or_legacy(bytes: &[u8], first: usize) -> &'static Encoding {
    let sample = &bytes[first.saturating_sub(LEAD_IN)..bytes.len().min(first + SAMPLE)];
    let is_cut = bytes.len() >= first + SAMPLE;
    match std::str::from_utf8(sample) {
        Ok(_) => return UTF_8,
        // The only fault is that the sample ends inside a character.
        Err(error) if is_cut && error.error_len().is_none() => return UTF_8,
        Err(_) => {}
    }
    // One stray byte makes `chardetng` rule out UTF-8, which would garble every other accent in the file. Legacy CJK
    // text forms some valid sequences by chance, but seldom as many as invalid ones.
    let (mut valid, mut invalid) = (0, 0);
    for chunk in sample.utf8_chunks() {
        valid += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        invalid += usize::from(!chunk.invalid().is_empty());
    }
    if valid >= invalid {
        return UTF_8;
    }

    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, !is_cut);
    let guessed = detector.guess(None, Utf8Detection::Deny);
    if guessed.is_single_byte() && is_shift_jis(sample) {
        SHIFT_JIS
    } else if (guessed.is_single_byte() || invalid == 1) && has_few_accents(sample) {
        WINDOWS_1252
    } else {
        guessed
    }
}

/// Whether `sample` is plainly Japanese in Shift_JIS. `chardetng` takes some short texts, such as `日本語`, for Cyrillic.
///
/// Kana and everyday kanji start with bytes that are rare punctuation in single-byte encodings, so runs of them decide.
fn is_shift_jis(sample: &[u8]) -> bool {
    let decoded = SHIFT_JIS.decode_without_bom_handling(sample).0;
    let text = without_cut_character(&decoded, sample);
    if text.contains('\u{fffd}') {
        return false;
    }
    let is_common = |c: char| matches!(*SHIFT_JIS.encode(c.encode_utf8(&mut [0; 4])).0, [0x82 | 0x83 | 0x88..=0x98, _]);
    let common_pairs = text.chars().zip(text.chars().skip(1)).filter(|(a, b)| is_common(*a) && is_common(*b)).count();
    common_pairs * 3 >= text.chars().filter(|c| !c.is_ascii()).count()
}

/// Whether `sample` could be Windows-1252 with at most two different accented letters, and none side by side.
///
/// From so little, `chardetng` guesses wildly (`£5` becomes `Ł5`), and Windows-1252 is by far the likeliest. A byte
/// with no letter beside it is a symbol, which says nothing of the language and is not counted.
fn has_few_accents(sample: &[u8]) -> bool {
    let byte_at = |index: usize| sample.get(index).copied().unwrap_or(b' ');
    let mut accents = Vec::new();
    for (index, byte) in sample.iter().enumerate().filter(|(_, byte)| !byte.is_ascii()) {
        let neighbours = [byte_at(index.wrapping_sub(1)), byte_at(index + 1)];
        if neighbours.iter().any(u8::is_ascii_alphabetic) && !accents.contains(byte) {
            accents.push(*byte);
        }
        let is_unassigned = matches!(byte, 0x81 | 0x8d | 0x8f | 0x90 | 0x9d);
        if !neighbours.is_ascii() || is_unassigned || accents.len() > 2 {
            return false;
        }
    }
    true
}

/// Recognises UTF-16 with no BOM. It has its zero bytes on one side of each pair, and no control characters.
pub(super) fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    if head.len() < 4 || !head.len().is_multiple_of(2) {
        return None;
    }
    let zeros = |side: usize| head.iter().skip(side).step_by(2).filter(|byte| **byte == 0).count();
    let (even, odd) = (zeros(0), zeros(1));
    let (encoding, many, few) = if odd > even { (UTF_16LE, odd, even) } else { (UTF_16BE, even, odd) };
    if many <= few * 8 || many * 12 < head.len() {
        return None;
    }
    let decoded = encoding.decode_without_bom_handling(head).0;
    let is_garbage = |c: char| c == '\u{fffd}' || (c.is_control() && !c.is_ascii_whitespace());
    if without_cut_character(&decoded, head).contains(is_garbage) { None } else { Some(encoding) }
}

/// A full sample may end inside a character, which decodes as U+FFFD though the file is valid.
fn without_cut_character<'a>(decoded: &'a str, sample: &[u8]) -> &'a str {
    if sample.len() >= SAMPLE { decoded.strip_suffix('\u{fffd}').unwrap_or(decoded) } else { decoded }
}

/// Recognises binary data that has no NUL, such as compressed data. It is not UTF-8, and is full of control bytes.
pub(super) fn is_binary(head: &[u8]) -> bool {
    // Up to three bytes at the end may be a character that the sample cuts short.
    let is_utf8 = Encoding::utf8_valid_up_to(head) + 3 >= head.len();
    let is_control = |byte: &&u8| matches!(**byte, 1..=6 | 14..=25 | 28..=31);
    !is_utf8 && head.iter().filter(is_control).count() * 30 > head.len()
}
