//! Replaces lone surrogates in JSON text, so that it can be parsed.
//!
//! JavaScript writes one, as in `"\ud83d"`, whenever it has cut a string in the middle of an emoji. JSON's grammar
//! allows that, but no Rust string can hold it.

use std::borrow::Cow;

const ESCAPE_BYTES: usize = br"\ud83d".len();

/// Puts the replacement character in the place of each lone surrogate. It borrows if there is none.
pub(crate) fn replace_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let mut repaired = Cow::Borrowed(json);
    let mut at = 0;
    while let Some(offset) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        match code_unit(json, at) {
            Some(0xD800..=0xDBFF) if matches!(code_unit(json, at + ESCAPE_BYTES), Some(0xDC00..=0xDFFF)) => {
                at += 2 * ESCAPE_BYTES;
            }
            Some(0xD800..=0xDFFF) => {
                repaired.to_mut()[at..at + ESCAPE_BYTES].copy_from_slice(br"\ufffd");
                at += ESCAPE_BYTES;
            }
            // The escaped character is skipped too, since it may be another backslash.
            _ => at += 2,
        }
    }
    repaired
}

/// The number in the `\u` escape that starts at `at`, if one does.
fn code_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_string_of_javascripts_reads_as_its_lossy_decoding() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["\\", "ud83d", "😀", "a"].map(|piece| piece.encode_utf16().collect::<Vec<_>>());
        for _ in 0..2000 {
            let mut units = Vec::new();
            for _ in 0..random.usize(..8) {
                let piece = &pieces[random.usize(..pieces.len())];
                units.extend(&piece[random.usize(..piece.len())..]);
                units.truncate(units.len() - random.usize(..2));
            }
            let escape = |unit: &u16| match u8::try_from(*unit) {
                Ok(b'\\') => r"\\".to_owned(),
                Ok(byte) => char::from(byte).to_string(),
                Err(_) => format!(r"\u{unit:04X}"),
            };
            let json = format!("\"{}\"", units.iter().map(escape).collect::<String>());
            let read: String = serde_json::from_slice(&replace_lone_surrogates(json.as_bytes())).unwrap();
            assert_eq!(read, String::from_utf16_lossy(&units), "{json}");
        }
    }
}
