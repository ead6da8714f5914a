//! Makes a PDF safe to hand to the parser, which decompresses streams with no limit.
//!
//! The parser must itself decode the streams that hold the file's index and objects, so those are measured first. From
//! all others the key `Filter` is hidden. They then look plain to the parser, and only `stream::decode` expands them.

use std::ops::Range;

use hayro_syntax::object::{Dict, MaybeRef, Name, Object};
use hayro_syntax::reader::{Reader, ReaderContext, ReaderExt};
use memchr::memmem;

use super::Check;
use super::stream::{HIDDEN_FILTER, decode_ascii, filter_names, inflate};
use crate::outcome::{Result, ToolError, error};

/// The most that the index and the objects may take once they are decompressed.
const MAX_STRUCTURE_BYTES: usize = 64 * 1024 * 1024;
/// Each few bytes of an index become an entry of a hash map, so they count this many times.
const INDEX_WEIGHT: usize = 16;
/// An encrypted stream cannot be measured, and deflate can expand data about a thousandfold.
const MAX_ENCRYPTED_STRUCTURE_BYTES: usize = 512 * 1024;
/// A stream of objects can refer to an object in another one, and each such step takes the parser deeper.
const MAX_LINKED_STREAMS: usize = 2000;

/// Where a stream lies in the file.
struct Location {
    dictionary: Range<usize>,
    data_start: usize,
    /// Whether it says that it holds the index or objects.
    is_structure: bool,
}

pub(super) fn prepare(bytes: &mut [u8], check: Check<'_>) -> Result<()> {
    let streams = find_streams(bytes, check)?;
    for stream in streams.iter().filter(|stream| !stream.is_structure) {
        let mut rest = &mut bytes[stream.dictionary.clone()];
        while let Some(at) = memmem::find(rest, b"/Filter") {
            rest = &mut rest[at + 1..];
            rest[..HIDDEN_FILTER.len()].copy_from_slice(HIDDEN_FILTER);
        }
    }

    let is_encrypted = is_encrypted(bytes);
    let (mut expanded, mut encrypted, mut linked) = (0, 0, 0);
    for stream in &streams {
        check()?;
        let Some(dictionary) = dictionary_at(bytes, stream.dictionary.start) else { continue };
        let data = &bytes[stream.data_start..];
        linked += usize::from(dictionary.contains_key(b"First") && refers_elsewhere(&dictionary));
        let filters = visible_filters(&dictionary)?;
        let is_index = dictionary.get::<Name<'_>>(b"Type").as_deref() == Some(b"XRef");
        if is_encrypted && !is_index && !filters.is_empty() {
            encrypted += dictionary.get::<usize>(b"Length").unwrap_or_else(|| stream_length(data)).min(data.len());
        }
        let weight = if dictionary.contains_key(b"W") { INDEX_WEIGHT } else { 1 };
        expanded += weight * expanded_size(&filters, data)?;
        if expanded > MAX_STRUCTURE_BYTES || encrypted > MAX_ENCRYPTED_STRUCTURE_BYTES || linked > MAX_LINKED_STREAMS {
            return Err(too_complex());
        }
    }
    Ok(())
}

/// Finds every dictionary that data follows. The file's index is not asked, since the parser may rebuild that.
fn find_streams(bytes: &[u8], check: Check<'_>) -> Result<Vec<Location>> {
    let mut streams = Vec::new();
    for start in memchr::memchr_iter(b'<', bytes).filter(|start| bytes[*start..].starts_with(b"<<")) {
        check()?;
        let mut reader = Reader::new_with(bytes, start);
        let Some(dictionary) = reader.read_with_context::<Dict<'_>>(&ReaderContext::dummy()) else { continue };
        let end = reader.offset();
        reader.skip_white_spaces_and_comments();
        if reader.forward_tag(b"stream").is_some() {
            reader.forward_while(|byte| matches!(byte, b' ' | b'\t'));
            reader.read_eol();
            let is_structure = dictionary.contains_key(b"W") || dictionary.contains_key(b"First");
            streams.push(Location { dictionary: start..end, data_start: reader.offset(), is_structure });
        }
    }
    Ok(streams)
}

fn dictionary_at(bytes: &[u8], start: usize) -> Option<Dict<'_>> {
    Reader::new_with(bytes, start).read_with_context(&ReaderContext::dummy())
}

/// Whether the name `Encrypt` occurs, in any of the spellings that escapes allow.
fn is_encrypted(bytes: &[u8]) -> bool {
    let mut starts = memmem::find_iter(bytes, b"/E").chain(memmem::find_iter(bytes, b"/#45"));
    starts.any(|start| Reader::new_with(bytes, start).read_without_context::<Name<'_>>().as_deref() == Some(b"Encrypt"))
}

/// Whether decoding the stream makes the parser look up another object. It never follows `Extends`.
fn refers_elsewhere(dictionary: &Dict<'_>) -> bool {
    let references = dictionary.data().iter().filter(|byte| **byte == b'R').count();
    references > usize::from(dictionary.get_ref(b"Extends").is_some())
}

/// The filters that the parser would apply to a stream.
fn visible_filters<'a>(dictionary: &Dict<'a>) -> Result<Vec<Name<'a>>> {
    let mut filters = Vec::new();
    for key in [&b"F"[..], b"Filter"] {
        match dictionary.get_raw::<Object<'a>>(key) {
            Some(MaybeRef::Ref(_)) => return Err(too_complex()),
            Some(MaybeRef::NotRef(value)) => filters.extend(filter_names(value).ok_or_else(too_complex)?),
            None => {}
        }
    }
    Ok(filters)
}

/// How large the stream at the start of `data` becomes. Each encoding marks its end, so `Length` is not needed.
fn expanded_size(filters: &[Name<'_>], data: &[u8]) -> Result<usize> {
    let names: Vec<&[u8]> = filters.iter().map(|name| &**name).collect();
    let size = match names[..] {
        [] => Some(0),
        [b"FlateDecode"] => inflate(data, MAX_STRUCTURE_BYTES).map(|data| data.len()),
        [ascii] => decode_ascii(ascii, data).map(|data| data.len()),
        [ascii, b"FlateDecode"] => {
            let deflated = decode_ascii(ascii, data).ok_or_else(too_complex)?;
            inflate(&deflated, MAX_STRUCTURE_BYTES).map(|data| data.len())
        }
        _ => None,
    };
    size.ok_or_else(too_complex)
}

fn stream_length(data: &[u8]) -> usize {
    memmem::find(data, b"endstream").unwrap_or(data.len())
}

fn too_complex() -> ToolError {
    error!(
        TooLarge,
        "this PDF's structure is too large or too deeply packed to be read in bounded memory. \
         Split it or convert it with a program."
    )
}
