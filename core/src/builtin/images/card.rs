//! Lays text out on a card: wrapped, centred, and as large as fits.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use resvg::usvg::FontResolver;
use svgtypes::Color;

use super::render;
use super::xml::{SVG, escape};
use crate::outcome::Result;

const LINE_HEIGHT: f32 = 1.3;
/// The smallest font size, in pixels. Text that does not fit at this size is cut.
const SMALLEST: f32 = 9.0;

/// Returns the card's markup, with no background, and whether the text had to be cut.
pub(super) fn lay_out(
    text: &str,
    size: (u32, u32),
    background: Color,
    fonts: &dyn FontResolver,
) -> Result<(String, bool)> {
    let text: String = text.trim().chars().map(|c| if c.is_control() && c != '\n' { ' ' } else { c }).collect();
    let widths = CharWidths::new(&text, fonts)?;
    let (width, height) = (size.0 as f32, size.1 as f32);
    let margin = width.min(height) * 0.07;
    let (room, headroom) = (width - 2.0 * margin, height - 2.0 * margin);

    let smallest = SMALLEST.min(headroom / LINE_HEIGHT).min(room);
    let mut font_size = (height / 4.0).min(width / 10.0).max(smallest);
    let longest_word = text.split_whitespace().map(|word| widths.width(word)).fold(0.0, f32::max);
    // A word is broken only if it would have to be much smaller to stay whole.
    if room / longest_word >= (font_size * 0.6).max(smallest) {
        font_size = font_size.min(room / longest_word * 0.999).max(smallest);
    }
    let (mut lines, fitting) = loop {
        let lines = widths.wrap(&text, room / font_size);
        let fitting = ((headroom / (font_size * LINE_HEIGHT)) as usize).max(1);
        if lines.len() <= fitting || font_size <= smallest {
            break (lines, fitting);
        }
        font_size = (font_size * 0.93).max(smallest);
    };
    let is_cut = lines.len() > fitting;
    lines.truncate(fitting);
    if is_cut && let Some(last) = lines.last_mut() {
        while !last.is_empty() && widths.width(last) + widths.width("…") > room / font_size {
            last.pop();
        }
        last.push('…');
    }

    let ink = if is_light(background) { "#000" } else { "#fff" };
    let mut markup = format!(
        r#"<svg xmlns="{SVG}" width="{width}" height="{height}" font-size="{font_size}" fill="{ink}" text-anchor="middle">"#
    );
    let step = font_size * LINE_HEIGHT;
    let first = (height - step * (lines.len() as f32 - 1.0)) / 2.0 + font_size * 0.35;
    for (index, line) in lines.iter().enumerate() {
        let _ = write!(markup, r#"<text x="{}" y="{}">"#, width / 2.0, first + step * index as f32);
        escape(&mut markup, line, false);
        markup.push_str("</text>");
    }
    Ok((markup + "</svg>", is_cut))
}

/// Whether black stands out more than white, taking what shows through to be white.
fn is_light(color: Color) -> bool {
    let opacity = f32::from(color.alpha) / 255.0;
    let linear = |channel: u8| (f32::from(channel) / 255.0 * opacity + 1.0 - opacity).powf(2.2);
    0.2126 * linear(color.red) + 0.7152 * linear(color.green) + 0.0722 * linear(color.blue) > 0.179
}

/// Each character's width in ems. Their sum is safe for a line, since kerning and joining only make it shorter.
struct CharWidths(HashMap<char, f32>);

impl CharWidths {
    fn new(text: &str, fonts: &dyn FontResolver) -> Result<Self> {
        let mut markup = format!(r#"<svg xmlns="{SVG}" width="1" height="1" font-size="100">"#);
        for c in text.chars().chain(['…']).filter(|c| !c.is_whitespace()).collect::<BTreeSet<_>>() {
            let _ = write!(markup, r#"<text id="{}">"#, u32::from(c));
            escape(&mut markup, c.encode_utf8(&mut [0; 4]), false);
            markup.push_str("</text>");
        }
        let tree = render::tree(&(markup + "</svg>"), (1, 1), fonts)?;
        let mut widths = HashMap::from([(' ', 0.33)]);
        for node in tree.root().children() {
            if let Some(c) = node.id().parse().ok().and_then(char::from_u32)
                && let Some(bounds) = node.bounding_box()
            {
                widths.insert(c, bounds.width() / 100.0);
            }
        }
        Ok(Self(widths))
    }

    fn of(&self, c: char) -> f32 {
        // A mark takes no room beside its letter, and so stays on that letter's line.
        if unicode_normalization::char::is_combining_mark(c) { 0.0 } else { self.0.get(&c).copied().unwrap_or(0.0) }
    }

    fn width(&self, text: &str) -> f32 {
        text.chars().map(|c| self.of(c)).sum()
    }

    /// Breaks at spaces, and inside a word that is longer than a line.
    fn wrap(&self, text: &str, room: f32) -> Vec<String> {
        let mut lines = Vec::new();
        for paragraph in text.lines() {
            let (mut line, mut used) = (String::new(), 0.0);
            for word in paragraph.split_whitespace() {
                let width = self.width(word);
                if !line.is_empty() && width <= room && used + self.of(' ') + width > room {
                    lines.push(std::mem::take(&mut line));
                    used = 0.0;
                }
                let gap = if line.is_empty() { "" } else { " " };
                for c in gap.chars().chain(word.chars()) {
                    if !line.is_empty() && self.of(c) > 0.0 && used + self.of(c) > room {
                        lines.push(std::mem::take(&mut line));
                        used = 0.0;
                    }
                    line.push(c);
                    used += self.of(c);
                }
            }
            lines.push(line);
        }
        lines
    }
}
