//! `generate_svg`: the caller's markup, made safe to show.

use std::sync::Arc;

use serde_json::json;

use super::clean::clean;
use super::{ImageArguments, Images, base64, removal_note, side_schema};
use crate::builtin::object;
use crate::outcome::{Output, Result};
use crate::tool::{Tool, ToolSpec};

pub(super) fn tool(images: &Arc<Images>) -> Tool {
    let description = "Check SVG markup, and return it without scripts, event handlers and outside references.";
    let properties = json!({
        "svg_code": {"type": "string", "description": "A whole <svg> element, as well-formed XML."},
        "description": {"type": "string", "description": "What it shows, as alt text."},
        "width": side_schema(400),
        "height": side_schema(200),
    });
    images.tool(ToolSpec::new("generate_svg", description, object(&["svg_code"], properties)), run)
}

fn run(images: &Images, picture: ImageArguments) -> Result<Output> {
    let alt = picture.alt("SVG image")?;
    let (width, height) = picture.size();
    let cleaned = clean(&picture.svg_code, (width, height))?;
    let note = removal_note(&cleaned.removed);
    let markup = cleaned.markup;
    // Markup with its middle cut out would be of no use, so the text has all of it or none.
    let text = if markup.len() + note.as_ref().map_or(0, String::len) <= images.budget {
        markup.clone()
    } else {
        format!("Made an SVG image. Its {} bytes are too many to repeat here, and are in `svg.markup`.", markup.len())
    };
    let url = format!("data:image/svg+xml;base64,{}", base64(markup.as_bytes()));
    let value = json!({
        "svg": {"markup": markup, "alt": alt, "width": width, "height": height},
        "image": {"url": url, "alt": alt},
        "removed": cleaned.removed,
    });
    Ok(Output::new(value).with_text(text).with_notes(note))
}
