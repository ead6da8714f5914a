//! Reads a picture's format and size from its bytes.

use imagesize::ImageType;
use memchr::memmem;

/// What a picture's own bytes say about it. A file's name and a declared media type are often wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Picture {
    pub(crate) mime_type: &'static str,
    pub(crate) width: usize,
    pub(crate) height: usize,
    /// False if the bytes stop before the format's end mark, as a download that broke off does.
    pub(crate) is_whole: bool,
    pub(crate) is_animated_gif: bool,
}

impl Picture {
    /// Anthropic refuses a whole request over one picture with a longer side, in pixels.
    pub(crate) const MAX_SIDE: usize = 8000;

    /// Gives `None` unless the bytes start as a PNG, JPEG, GIF or WebP picture of at least one pixel.
    pub(crate) fn inspect(bytes: &[u8]) -> Option<Self> {
        let (mime_type, is_whole) = match imagesize::image_type(bytes).ok()? {
            ImageType::Png => ("image/png", memmem::rfind(bytes, b"\0\0\0\0IEND").is_some()),
            ImageType::Jpeg => {
                ("image/jpeg", jpeg_scan(bytes).is_some_and(|scan| memmem::rfind(scan, b"\xFF\xD9").is_some()))
            }
            ImageType::Gif => ("image/gif", gif_has_trailer(bytes)),
            ImageType::Webp => {
                let declared = u32::from_le_bytes(*bytes.get(4..)?.first_chunk()?);
                ("image/webp", declared as usize <= bytes.len() - 8)
            }
            _ => return None,
        };
        let imagesize::ImageSize { width, height } = imagesize::blob_size(bytes).ok()?;
        // Each frame of an animation follows a graphic control block, which starts with these bytes.
        let is_animated_gif = mime_type == "image/gif" && memmem::find_iter(bytes, b"\0\x21\xF9\x04").nth(1).is_some();
        (width > 0 && height > 0).then_some(Self { mime_type, width, height, is_whole, is_animated_gif })
    }

    pub(crate) fn longest_side(self) -> usize {
        self.width.max(self.height)
    }
}

/// Gives what follows a JPEG's headers. They are skipped because a thumbnail in them has an end mark of its own.
fn jpeg_scan(bytes: &[u8]) -> Option<&[u8]> {
    const START_OF_SCAN: u8 = 0xDA;
    let mut rest = bytes.get(2..)?;
    loop {
        let [_, marker, high, low] = *rest.first_chunk()?;
        if marker == START_OF_SCAN {
            return Some(rest);
        }
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..)?;
    }
}

/// Whether a GIF ends with its trailer. Padding after that is skipped, since some programs add it.
fn gif_has_trailer(bytes: &[u8]) -> bool {
    let last = bytes.iter().rfind(|byte| **byte != 0 && !byte.is_ascii_whitespace());
    last == Some(&b';')
}
