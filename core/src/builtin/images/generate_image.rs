//! `generate_image`: a PNG of a text card, or of SVG markup.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use svgtypes::Color;

use super::clean::clean;
use super::{ImageArguments, Images, base64, card, removal_note, render, side_schema};
use crate::builtin::object;
use crate::content::Content;
use crate::outcome::{Output, Result, error};
use crate::text::clip;
use crate::tool::{Tool, ToolSpec};

pub(super) fn tool(images: &Arc<Images>) -> Tool {
    let description = "Make a PNG: `description` written on a coloured card, or `svg_code` drawn to fit.";
    let properties = json!({
        "description": {"type": "string", "description": "The card's text, and the alt text."},
        "width": side_schema(400),
        "height": side_schema(200),
        "color": {"type": "string", "description": "The background, as in CSS. Default #1e3a5f, and none behind `svg_code`."},
        "svg_code": {"type": "string", "description": "A whole <svg> element, to draw in place of the card."},
    });
    images.tool(ToolSpec::new("generate_image", description, object(&[], properties)), run)
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(flatten)]
    picture: ImageArguments,
    #[serde(default)]
    color: String,
}

fn run(images: &Images, Arguments { picture, color }: Arguments) -> Result<Output> {
    let alt = picture.alt("Generated image")?;
    let size = picture.size();
    let color = match color.trim() {
        "" | "none" => None,
        color => Some(color.parse::<Color>().map_err(|_| {
            error!(InvalidArguments, "`color` is not a CSS colour. Give one such as #1e3a5f, teal or rgb(30, 58, 95).")
        })?),
    };
    let fonts = images.fonts.for_drawing();
    let mut notes = Vec::new();
    let png = if matches!(picture.svg_code.trim(), "" | "none") {
        let color = color.unwrap_or(Color::new_rgb(0x1e, 0x3a, 0x5f));
        let (markup, is_cut) = card::lay_out(alt, size, color, &fonts)?;
        if is_cut {
            notes.push("Only the start of the text fits. Make the image larger to show it all.".into());
        }
        render::png(&markup, size, Some(color), &fonts)?
    } else {
        let cleaned = clean(&picture.svg_code, size)?;
        notes.extend(removal_note(&cleaned.removed));
        if cleaned.has_pictures {
            notes.push("Pictures that are embedded in the SVG are not drawn.".into());
        }
        render::png(&cleaned.markup, size, color, &fonts)?
    };
    notes.extend(fonts.notes());

    let (width, height) = size;
    let data = base64(&png);
    let value = json!({"image": {"url": format!("data:image/png;base64,{data}"), "alt": alt}});
    Ok(Output::new(value)
        .with_text(format!("A PNG of {width} by {height} pixels: {}", clip(alt, 300)))
        .with_content(Content::Image { data, mime_type: "image/png".into() })
        .with_notes(notes))
}
