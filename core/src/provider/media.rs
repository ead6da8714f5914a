//! Decides which pictures, sounds and PDFs a model is sent.
//!
//! A provider refuses a whole conversation over one that it cannot take.

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;

use super::Format;
use crate::content::{Content, Picture};

pub(super) const PDF: &str = "application/pdf";
const SOUNDS: [&str; 5] = ["audio/wav", "audio/mpeg", "audio/ogg", "audio/flac", "audio/aac"];
const PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/webp", "image/gif"];
const NOT_TAKEN: &str = "the model takes no such content";
const MB: usize = 1_000_000;

/// Anthropic takes more pictures than this in a request only if no side of any is over `LARGE_SIDE` pixels.
const MAX_WITH_A_LARGE_PICTURE: usize = 20;
const LARGE_SIDE: usize = 2000;

/// The media that a model is sent besides PDF, PNG, JPEG and WebP.
#[derive(Clone, Copy)]
pub(crate) struct AcceptedMedia {
    pub(crate) gif: bool,
    pub(crate) audio: bool,
}

/// A provider's limits, and how much of them one turn has used.
pub(super) struct MediaBudget {
    takes: AcceptedMedia,
    takes_animation: bool,
    /// Whether Anthropic's rules on a picture's sides hold.
    limits_sides: bool,
    /// Sizes are those of the base64, which is what providers count.
    max_picture_bytes: usize,
    bytes_left: usize,
    max_pictures: usize,
    pictures: usize,
    longest_side: usize,
}

impl MediaBudget {
    /// The strictest of each limit, for a provider that is not known. The total leaves room for the conversation.
    pub(super) fn portable(takes: AcceptedMedia) -> Self {
        Self {
            takes,
            takes_animation: false,
            limits_sides: true,
            // Anthropic itself takes twice this, but not on Bedrock or Google Cloud.
            max_picture_bytes: 5 * 1024 * 1024,
            bytes_left: 18 * MB,
            max_pictures: 100,
            pictures: 0,
            longest_side: 0,
        }
    }

    pub(super) fn of(format: Format) -> Self {
        let strictest =
            Self::portable(AcceptedMedia { gif: format != Format::Gemini, audio: format == Format::Gemini });
        match format {
            Format::Anthropic => Self { takes_animation: true, bytes_left: 28 * MB, ..strictest },
            Format::Gemini => Self { limits_sides: false, max_picture_bytes: 18 * MB, max_pictures: 3000, ..strictest },
            _ => Self {
                limits_sides: false,
                max_picture_bytes: 20 * MB,
                bytes_left: 45 * MB,
                max_pictures: 500,
                ..strictest
            },
        }
    }

    /// Counts `block` against the budget, and returns it as it should be sent. The error says why it is left out.
    pub(super) fn admit(&mut self, block: &Content) -> Result<Content, String> {
        let mut block = block.clone().with_canonical_mime_type();
        let (kind, data) = block.bytes().ok_or(NOT_TAKEN)?;
        let size = data.len();
        let bytes = BASE64_STANDARD.decode(data).unwrap_or_default();
        let is_picture = kind.starts_with("image/") || matches!(block, Content::Image { .. });
        let picture = if is_picture { Picture::inspect(&bytes) } else { None };
        match picture {
            Some(picture) => self.check_picture(picture, size)?,
            None if PICTURES.contains(&kind) => return Err("its bytes are not a picture".into()),
            None if kind == PDF && !starts_as_pdf(&bytes) => return Err("its bytes are not a PDF".into()),
            None if kind == PDF => {}
            None if !self.takes.audio || !SOUNDS.contains(&kind) => return Err(NOT_TAKEN.into()),
            None if bytes.is_empty() => return Err("it is empty".into()),
            None => {}
        }
        let left = self.bytes_left.checked_sub(size);
        self.bytes_left = left.ok_or("it would make this turn's results too large to send. Ask for less at once")?;
        if let Some(picture) = picture {
            self.pictures += 1;
            self.longest_side = self.longest_side.max(picture.longest_side());
            block.set_mime_type(picture.mime_type);
        }
        Ok(block)
    }

    fn check_picture(&self, picture: Picture, size: usize) -> Result<(), String> {
        let Picture { mime_type, width, height, .. } = picture;
        if mime_type == "image/gif" && !self.takes.gif {
            return Err(NOT_TAKEN.into());
        }
        if !picture.is_whole {
            return Err("the picture is cut short or damaged".into());
        }
        if picture.is_animated_gif && !self.takes_animation {
            return Err("the model takes no animated GIF. Save one frame as a PNG".into());
        }
        if self.limits_sides && picture.longest_side() > Picture::MAX_SIDE {
            let max = Picture::MAX_SIDE;
            return Err(format!(
                "it is {width}x{height} pixels, and the model takes {max} a side. Scale it down or crop it"
            ));
        }
        if size > self.max_picture_bytes {
            let max = self.max_picture_bytes / 4 * 3;
            return Err(format!(
                "the model takes a picture of at most {max} bytes. Scale it down or save it as a JPEG"
            ));
        }
        let has_large = self.limits_sides && self.longest_side.max(picture.longest_side()) > LARGE_SIDE;
        let max_pictures = if has_large { MAX_WITH_A_LARGE_PICTURE } else { self.max_pictures };
        if self.pictures >= max_pictures {
            return Err("the model takes no more pictures in one turn. Ask for fewer at once".into());
        }
        Ok(())
    }
}

/// Whether the PDF signature is in the first kilobyte, which is where PDF readers look for it.
fn starts_as_pdf(bytes: &[u8]) -> bool {
    memmem::find(&bytes[..bytes.len().min(1024)], b"%PDF-").is_some()
}
