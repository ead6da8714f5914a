//! Decodes a PDF's streams, up to a limit.

use hayro_syntax::object::{Name, Object, Stream};
use hayro_syntax::reader::{Reader, ReaderContext, ReaderExt};
use miniz_oxide::inflate::stream::{self, InflateState};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};

use super::too_large;
use crate::outcome::Result;

/// What `screen` renames the key `Filter` to. It has the same length, so that no offset in the file changes.
pub(super) const HIDDEN_FILTER: &[u8; 6] = b"Packed";
const MAX_FILTERS: usize = 4;
/// The parser's decoders for LZW and run lengths take no limit, so they get only this much to expand.
const MAX_OLD_FORMAT_BYTES: usize = 64 * 1024;

/// Returns the content of `stream`, or `None` if it is damaged or encoded in a way that text never is.
pub(super) fn decode(stream: &Stream<'_>, limit: usize) -> Result<Option<Vec<u8>>> {
    let dictionary = stream.dict();
    let filters = match dictionary.get::<Object<'_>>(HIDDEN_FILTER).or_else(|| dictionary.get(b"Filter")) {
        Some(value) => filter_names(value),
        None => Some(Vec::new()),
    };
    let Some(filters) = filters else { return Ok(None) };
    let past_limit = || too_large("once decompressed, its content", limit);
    let mut data = stream.raw_data().into_owned();
    for filter in filters {
        let decoded = match &*filter {
            b"Crypt" => continue,
            b"FlateDecode" | b"Fl" => Some(inflate(&data, limit).ok_or_else(past_limit)?),
            b"LZWDecode" | b"RunLengthDecode" if data.len() <= MAX_OLD_FORMAT_BYTES => apply_filter(&filter, &data),
            other => decode_ascii(other, &data),
        };
        match decoded {
            // Nothing is compressed to more than a few bytes, so an empty result of more means damage.
            Some(decoded) if !decoded.is_empty() || data.len() < 16 => data = decoded,
            _ => return Ok(None),
        }
    }
    if data.len() > limit { Err(past_limit()) } else { Ok(Some(data)) }
}

/// The names in the value of `Filter`, or `None` if they are too many or are not written in place.
pub(super) fn filter_names(value: Object<'_>) -> Option<Vec<Name<'_>>> {
    match value {
        Object::Name(name) => Some(vec![name]),
        Object::Array(list) => {
            let names: Vec<_> = list.iter::<Name<'_>>().take(MAX_FILTERS).collect();
            (names.len() == list.raw_iter().count()).then_some(names)
        }
        _ => Some(Vec::new()),
    }
}

/// Decompresses `data` as far as it is intact. Returns `None` if the result would pass `limit`.
pub(super) fn inflate(data: &[u8], limit: usize) -> Option<Vec<u8>> {
    // Like other readers, this ignores zlib's checksum and does not insist on its header.
    let mut data = match data {
        [method, flags, rest @ ..]
            if method & 0x0f == 8 && flags & 0x20 == 0 && u16::from_be_bytes([*method, *flags]).is_multiple_of(31) =>
        {
            rest
        }
        _ => data,
    };
    let mut state = InflateState::new_boxed(DataFormat::Raw);
    let mut chunk = vec![0; 32 * 1024];
    let mut result = Vec::new();
    loop {
        let step = stream::inflate(&mut state, data, &mut chunk, MZFlush::None);
        data = &data[step.bytes_consumed..];
        if result.len() + step.bytes_written > limit {
            return None;
        }
        result.extend_from_slice(&chunk[..step.bytes_written]);
        if step.status != Ok(MZStatus::Ok) || step.bytes_consumed + step.bytes_written == 0 {
            return Some(result);
        }
    }
}

/// Decodes the start of `data`, if `filter` is one of the two that spell bytes in ASCII.
pub(super) fn decode_ascii(filter: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let end_mark = match filter {
        b"ASCII85Decode" | b"A85" => &b"~>"[..],
        b"ASCIIHexDecode" | b"AHx" => b">",
        _ => return None,
    };
    let end = memchr::memmem::find(data, end_mark).map_or(data.len(), |at| at + end_mark.len());
    apply_filter(filter, &data[..end])
}

/// Runs one of the parser's decoders. It offers them only through a stream, so one is made for the purpose.
fn apply_filter(filter: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let length = data.len().to_string();
    let object = [b"<</Filter/", filter, b"/Length ", length.as_bytes(), b">>stream\n", data, b"\nendstream"].concat();
    let stream = Reader::new(&object).read_indirect::<Stream<'_>>(&ReaderContext::dummy())?;
    Some(stream.decoded_data().ok()?.into_owned())
}
