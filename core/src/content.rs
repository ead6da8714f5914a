//! The parts of a result that are not text.

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;
use memchr::memmem;
use serde::{Deserialize, Serialize};

/// A part of a result that is not text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Content {
    /// A picture.
    #[non_exhaustive]
    Image {
        /// The bytes, in base64.
        data: String,
        /// Such as `image/png`.
        mime_type: String,
    },
    /// A sound.
    #[non_exhaustive]
    Audio {
        /// The bytes, in base64.
        data: String,
        /// Such as `audio/wav`.
        mime_type: String,
    },
    /// A document, with either `text` or `blob`.
    #[non_exhaustive]
    Resource {
        /// What names it.
        uri: String,
        /// Such as `text/csv`.
        #[serde(skip_serializing_if = "Option::is_none")]
        mime_type: Option<String>,
        /// Its text.
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<String>,
        /// Its bytes, in base64.
        #[serde(skip_serializing_if = "Option::is_none")]
        blob: Option<String>,
    },
}

impl Content {
    /// A picture, from the bytes of its file.
    pub fn image(data: &[u8], mime_type: impl Into<String>) -> Self {
        Self::Image { data: BASE64_STANDARD.encode(data), mime_type: mime_type.into() }
    }

    /// A sound, from the bytes of its file.
    pub fn audio(data: &[u8], mime_type: impl Into<String>) -> Self {
        Self::Audio { data: BASE64_STANDARD.encode(data), mime_type: mime_type.into() }
    }

    /// A document that is text.
    pub fn text_resource(uri: impl Into<String>, mime_type: Option<&str>, text: impl Into<String>) -> Self {
        Self::Resource { uri: uri.into(), mime_type: mime_type.map(Into::into), text: Some(text.into()), blob: None }
    }

    /// A document that is bytes.
    pub fn blob_resource(uri: impl Into<String>, mime_type: Option<&str>, blob: &[u8]) -> Self {
        let blob = Some(BASE64_STANDARD.encode(blob));
        Self::Resource { uri: uri.into(), mime_type: mime_type.map(Into::into), text: None, blob }
    }

    /// The media type and the base64 of a block that holds bytes.
    pub(crate) fn bytes(&self) -> Option<(&str, &str)> {
        match self {
            Self::Image { data, mime_type } | Self::Audio { data, mime_type } => Some((mime_type, data)),
            Self::Resource { mime_type, blob, .. } => {
                Some((mime_type.as_deref().unwrap_or("application/octet-stream"), blob.as_ref()?))
            }
        }
    }

    /// Gives the block with its media type in the spelling that providers know.
    pub(crate) fn with_canonical_mime_type(mut self) -> Self {
        if let Self::Image { mime_type, .. }
        | Self::Audio { mime_type, .. }
        | Self::Resource { mime_type: Some(mime_type), .. } = &mut self
        {
            *mime_type = match mime_type.to_ascii_lowercase().as_str() {
                "image/jpg" => "image/jpeg",
                "audio/x-wav" | "audio/wave" => "audio/wav",
                "audio/mp3" => "audio/mpeg",
                other => other,
            }
            .into();
        }
        self
    }

    pub(crate) fn set_mime_type(&mut self, actual: &str) {
        match self {
            Self::Image { mime_type, .. } | Self::Audio { mime_type, .. } => *mime_type = actual.into(),
            Self::Resource { mime_type, .. } => *mime_type = Some(actual.into()),
        }
    }

    /// Makes plain base64 of what a server sent as a data URL, in lines, or with no padding.
    #[cfg(feature = "mcp")]
    pub(crate) fn tidy_base64(&mut self) {
        let (Self::Image { data, .. } | Self::Audio { data, .. } | Self::Resource { blob: Some(data), .. }) = self
        else {
            return;
        };
        if let Some((_, encoded)) = data.split_once(";base64,") {
            *data = encoded.to_owned();
        }
        data.retain(|letter| !letter.is_ascii_whitespace());
        while data.len() % 4 != 0 {
            data.push('=');
        }
    }

    /// A short description that stands for the block where only text will do.
    pub(crate) fn label(&self) -> String {
        let mut parts = Vec::new();
        if let Self::Resource { uri, .. } = self {
            parts.push(uri.clone());
        }
        if let Some((mime_type, base64)) = self.bytes() {
            let size = base64.trim_end_matches('=').len() * 3 / 4;
            parts.push(format!("{mime_type}, {size} bytes"));
        }
        format!("[{}]", parts.join(": "))
    }

    pub(crate) fn labels(blocks: &[Self]) -> String {
        blocks.iter().map(Self::label).collect::<Vec<_>>().join("\n")
    }

    /// Checks that the block is well formed, since a provider refuses a whole conversation over one bad block.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        if let Self::Resource { uri, text, blob, .. } = self
            && (uri.is_empty() || text.is_some() == blob.is_some())
        {
            return Err("a resource needs a `uri`, and either `text` or `blob`.");
        }
        let Some((mime_type, data)) = self.bytes() else { return Ok(()) };
        // The media type goes into a data URL, so it must not hold what would end that part of one.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/+-._;= ".contains(&byte);
        if !mime_type.contains('/') || !mime_type.bytes().all(is_plain) {
            return Err("a block's `mime_type` must be a media type, such as image/png.");
        }
        let mut decoder = base64::read::DecoderReader::new(data.as_bytes(), &BASE64_STANDARD);
        std::io::copy(&mut decoder, &mut std::io::sink()).map(drop).map_err(|_| "a block's bytes must be in base64.")
    }
}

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
