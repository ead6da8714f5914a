//! Parses markup within limits, and escapes text for it.

use std::borrow::Cow;
use std::collections::HashSet;

use resvg::usvg::roxmltree::{Document, Error, ParsingOptions};

use crate::outcome::{Result, ToolError, error};
use crate::text::clip;

pub(super) const SVG: &str = "http://www.w3.org/2000/svg";
pub(super) const XLINK: &str = "http://www.w3.org/1999/xlink";

const MAX_BYTES: usize = 256 * 1024;
const MAX_EXPANDED_BYTES: usize = 2 * 1024 * 1024;
const MAX_NODES: u32 = 100_000;
/// The most entities, namespace prefixes, or attributes on one element. The parser looks each up in a list.
const MAX_NAMES: usize = 200;

/// Returns a caller's markup, ready to parse, or refuses it if parsing would take too much time or memory.
pub(super) fn admit(source: &str) -> Result<Cow<'_, str>> {
    if source.len() > MAX_BYTES {
        return Err(error!(
            TooLarge,
            "`svg_code` has {} bytes, past the limit of {MAX_BYTES}. Simplify it.",
            source.len()
        ));
    }
    let source = source.trim_start_matches('\u{feff}').trim();
    let attributes =
        |tag: &str| tag.split('=').skip(1).filter(|rest| rest.trim_start().starts_with(['"', '\''])).count();
    let prefixes: HashSet<_> = source.split("xmlns:").skip(1).filter_map(|rest| rest.split('=').next()).collect();
    let entities = source.matches("<!ENTITY").count();
    if source.split('<').map(attributes).chain([prefixes.len(), entities]).any(|count| count > MAX_NAMES) {
        return Err(error!(
            TooLarge,
            "`svg_code` may have at most {MAX_NAMES} entities, namespaces, or attributes on one element."
        ));
    }
    let values = source.match_indices("<!ENTITY").filter_map(|(at, _)| {
        let quote_at = at + source[at..].find(['"', '\''])?;
        let (quote, rest) = source[quote_at..].split_at(1);
        rest.split(quote).next()
    });
    // The parser follows at most 255 references from inside one entity.
    let copies = if values.clone().any(|value| value.contains('&')) { 256 } else { 1 };
    let longest = values.map(str::len).max().unwrap_or(0);
    if (longest * copies).saturating_mul(source.matches('&').count()) > MAX_EXPANDED_BYTES {
        return Err(entities_too_large());
    }
    // Inside HTML, browsers need no declaration of the prefix `xlink`, so it is often left out.
    if source.contains("xlink:") && !source.contains("xmlns:xlink") {
        return Ok(source.replacen("<svg", &format!("<svg xmlns:xlink='{XLINK}'"), 1).into());
    }
    Ok(source.into())
}

pub(super) fn parse(source: &str) -> Result<Document<'_>> {
    let options = ParsingOptions { allow_dtd: true, nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    Document::parse_with_options(source, options).map_err(|problem| match problem {
        Error::EntityReferenceLoop(_) => entities_too_large(),
        Error::NodesLimitReached => error!(TooLarge, "`svg_code` has more than {MAX_NODES} nodes. Simplify it."),
        problem => error!(
            InvalidArguments,
            "`svg_code` is not well-formed XML: {}. Send one whole <svg> element, with & and < in text written as &amp; and &lt;.",
            clip(&problem.to_string(), 200)
        ),
    })
}

fn entities_too_large() -> ToolError {
    error!(
        TooLarge,
        "the entities in `svg_code` could expand past {MAX_EXPANDED_BYTES} bytes. Write their text in place."
    )
}

/// Appends `text` so that it stays text, between tags or in double quotes, as XML and as HTML.
pub(super) fn escape(markup: &mut String, text: &str, is_attribute: bool) {
    for c in text.chars() {
        match c {
            '&' => markup.push_str("&amp;"),
            '<' => markup.push_str("&lt;"),
            '>' => markup.push_str("&gt;"),
            '"' if is_attribute => markup.push_str("&quot;"),
            // XML has no way to spell these.
            '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}' => markup.push(' '),
            c => markup.push(c),
        }
    }
}
