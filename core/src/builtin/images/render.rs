//! Paints markup that has been cleaned. It loads no file and no picture.

use resvg::tiny_skia::{self, Pixmap, Transform};
use resvg::usvg::{FontResolver, ImageHrefResolver, Options, Resolvers, Size, Tree};
use svgtypes::Color;

use super::paint_cost;
use crate::outcome::{Result, error};

const MAX_PNG_BYTES: usize = 20 * 1024 * 1024;

pub(super) fn tree(markup: &str, (width, height): (u32, u32), font: &dyn FontResolver) -> Result<Tree> {
    let mut options = Options { font_family: "sans-serif".into(), font_size: 16.0, ..Options::default() };
    options.default_size = Size::from_wh(width as f32, height as f32).unwrap_or(options.default_size);
    let image_href =
        ImageHrefResolver { resolve_data: Box::new(|_, _, _, _| None), resolve_string: Box::new(|_, _, _| None) };
    Tree::from_str(markup, &options, &Resolvers { image_href, font }).map_err(|problem| {
        error!(InvalidArguments, "`svg_code` cannot be drawn: {problem}. Check its width, height and viewBox.")
    })
}

/// Paints the drawing as a PNG, scaled to fit `size` and centred.
pub(super) fn png(
    markup: &str,
    size: (u32, u32),
    background: Option<Color>,
    fonts: &dyn FontResolver,
) -> Result<Vec<u8>> {
    let tree = tree(markup, size, fonts)?;
    let (width, height, own) = (size.0 as f32, size.1 as f32, tree.size());
    let scale = (width / own.width()).min(height / own.height());
    let margins = ((width - own.width() * scale) / 2.0, (height - own.height() * scale) / 2.0);
    let transform = Transform::from_scale(scale, scale).post_translate(margins.0, margins.1);
    paint_cost::check(&tree, transform, size)?;

    let mut pixmap = Pixmap::new(size.0, size.1)
        .ok_or_else(|| error!(InvalidArguments, "the image has no area. Give it a width and a height above 0."))?;
    if let Some(Color { red, green, blue, alpha }) = background {
        pixmap.fill(tiny_skia::Color::from_rgba8(red, green, blue, alpha));
    }
    resvg::render(&tree, transform, &mut pixmap.as_mut());
    let png = pixmap
        .encode_png()
        .map_err(|error| error!(Failed, "the PNG could not be written: {error}. Try a smaller image."))?;
    if png.len() > MAX_PNG_BYTES {
        return Err(error!(
            TooLarge,
            "the PNG has {} bytes, past the limit of {MAX_PNG_BYTES}. Make it smaller.",
            png.len()
        ));
    }
    Ok(png)
}
