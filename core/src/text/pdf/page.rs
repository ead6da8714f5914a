//! Gathers a page's text, and the reasons why some of it may be missing.

use std::collections::HashSet;

use super::layout::{Layout, Placement};
use super::too_large;
use crate::outcome::Result;

const MAX_TEXT_BYTES: usize = 4 * 1024 * 1024;

/// What has been found on a page so far.
#[derive(Default)]
pub(super) struct PageText {
    pub(super) layout: Layout,
    pub(super) content_bytes: usize,
    pub(super) glyphs: usize,
    unknown_glyphs: usize,
    pub(super) has_picture: bool,
    pub(super) is_damaged: bool,
    /// The forms that are being drawn, outermost first, by the address of their dictionary.
    pub(super) open_forms: Vec<*const u8>,
    /// The forms that drew no text. A plot may use one for each of its points.
    pub(super) textless_forms: HashSet<*const u8>,
    /// The text that stands for the glyphs being drawn, if the PDF gives one. The first glyph takes it.
    pub(super) actual_text: Option<String>,
}

impl PageText {
    pub(super) fn add(&mut self, glyph: &str, place: Placement) {
        self.glyphs += 1;
        if let Some(actual_text) = &mut self.actual_text {
            self.layout.add(&std::mem::take(actual_text), place);
        } else if glyph.is_empty() || glyph == "\0" {
            self.unknown_glyphs += 1;
            self.layout.add("\u{fffd}", place);
        } else {
            self.layout.add(glyph, place);
        }
    }

    pub(super) fn check_size(&self) -> Result<()> {
        if self.layout.len() > MAX_TEXT_BYTES { Err(too_large("its text", MAX_TEXT_BYTES)) } else { Ok(()) }
    }

    pub(super) fn finish(self) -> String {
        let mut text = self.layout.finish();
        if self.is_damaged {
            text.push_str("[A part of this page could not be read, so text may be missing.]\n");
        } else if text.is_empty() && self.has_picture {
            text.push_str("[This page has no text, only pictures. It may be a scan, which needs OCR.]\n");
        } else if text.is_empty() {
            text.push_str("[This page has no text.]\n");
        }
        if self.unknown_glyphs > 0 {
            text.push_str("[\u{fffd} stands for a glyph whose font does not say which character it is.]\n");
        }
        text
    }
}
