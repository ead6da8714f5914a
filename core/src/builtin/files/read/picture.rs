//! Recognises and reads pictures.

use std::io::Read;

use base64::Engine;
use serde_json::json;

use crate::content::{Content, Picture};
use crate::outcome::{Output, Result, error};
use crate::workspace::{ResolvedPath, failure, hash};

const MAX_PICTURE_BYTES: u64 = 20 * 1024 * 1024;

/// Returns the MIME type of a file that starts with `head`, if it is a picture that models take.
pub(super) fn mime_type(head: &[u8]) -> Option<&'static str> {
    match &head[..head.len().min(16)] {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        // The signature is plain letters, so the size that follows must not look like more text.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', rest @ ..] if rest.iter().any(|byte| *byte < b'\t') => {
            Some("image/gif")
        }
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', b'V', b'P', b'8', ..] => Some("image/webp"),
        _ => None,
    }
}

/// Reads a picture of `size` bytes into an image block.
pub(super) fn read(target: &ResolvedPath, content: impl Read, size: u64, mime_type: &str) -> Result<Output> {
    if size > MAX_PICTURE_BYTES {
        return Err(error!(
            TooLarge,
            "{} is a picture of {size} bytes, past the limit of {MAX_PICTURE_BYTES}. Scale it down first.",
            target.shown
        ));
    }
    let mut bytes = Vec::new();
    content.take(size).read_to_end(&mut bytes).map_err(|error| failure(&error, &target.shown))?;
    if let Some(picture) = Picture::inspect(&bytes)
        && picture.longest_side() > Picture::MAX_SIDE
    {
        return Err(error!(
            TooLarge,
            "{} is a picture of {} by {} pixels, past the limit of {} a side. Scale it down or crop it first.",
            target.shown,
            picture.width,
            picture.height,
            Picture::MAX_SIDE
        ));
    }
    let block = Content::Image { data: base64::prelude::BASE64_STANDARD.encode(&bytes), mime_type: mime_type.into() };
    let value = json!({"path": target.shown, "mime_type": mime_type, "size": size, "hash": hash(&bytes)});
    Ok(Output::new(value).with_text(format!("{}: {mime_type}, {size} bytes", target.shown)).with_content(block))
}
