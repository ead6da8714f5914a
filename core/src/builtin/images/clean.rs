//! Writes a drawing again from its parsed form, with only what is known to draw.
//!
//! Entities, CDATA and prefixes are resolved by then, so there is one spelling to judge, and none of
//! the caller's bytes reach the result unescaped.

use std::borrow::Cow;

use resvg::usvg::roxmltree::{Attribute, NS_XML_URI, Node};

use super::xml::{self, SVG, XLINK, escape};
use super::{css, expansion, vocabulary};
use crate::outcome::{Result, error};
use crate::text::clip;

const MAX_DEPTH: usize = 100;
const MAX_LISTED: usize = 100;

#[derive(Default)]
pub(super) struct Cleaned {
    pub(super) markup: String,
    /// What was removed, by name only, since a value may be the very thing that must not be shown.
    pub(super) removed: Vec<String>,
    pub(super) has_pictures: bool,
    has_xlink: bool,
    unlisted: usize,
}

/// Cleans `source`. `size` is for a drawing that gives none of its own.
pub(super) fn clean(source: &str, size: (u32, u32)) -> Result<Cleaned> {
    let source = xml::admit(source)?;
    let document = xml::parse(&source)?;
    let root = document.root_element();
    if root.tag_name().name() != "svg" || !is_svg(root) {
        return Err(error!(InvalidArguments, "the outermost element of `svg_code` must be <svg xmlns=\"{SVG}\">."));
    }
    let mut cleaned = Cleaned::default();
    if source[..root.range().start].contains("<!DOCTYPE") {
        cleaned.record_removal(|| "the DOCTYPE".into());
    }
    let mut extra_attributes = format!(" xmlns=\"{SVG}\"");
    if !["width", "height", "viewBox"].iter().any(|name| root.has_attribute(*name)) {
        extra_attributes += &format!(" width=\"{}\" height=\"{}\"", size.0, size.1);
    }
    for node in document.root().children() {
        cleaned.node(node, &extra_attributes, 1)?;
    }
    if cleaned.has_xlink {
        let at = cleaned.markup.find(SVG).map_or(0, |at| at + SVG.len() + 1);
        cleaned.markup.insert_str(at, &format!(" xmlns:xlink=\"{XLINK}\""));
    }
    if cleaned.unlisted > 0 {
        cleaned.removed.push(format!("and {} more", cleaned.unlisted));
    }
    expansion::check(&xml::parse(&cleaned.markup)?)?;
    Ok(cleaned)
}

impl Cleaned {
    fn record_removal(&mut self, what: impl FnOnce() -> String) {
        if self.removed.len() < MAX_LISTED { self.removed.push(what()) } else { self.unlisted += 1 }
    }

    /// Writes `node` and its children, or records their removal.
    fn node(&mut self, node: Node<'_, '_>, extra_attributes: &str, depth: usize) -> Result<()> {
        if let Some(instruction) = node.pi() {
            self.record_removal(|| format!("<?{}?> instruction", clip(instruction.target, 40)));
        } else if node.is_text() {
            escape(&mut self.markup, node.text().unwrap_or_default(), false);
        } else if node.is_element() {
            if depth > MAX_DEPTH {
                return Err(error!(TooLarge, "`svg_code` nests elements more than {MAX_DEPTH} deep. Flatten it."));
            }
            match removal_reason(node) {
                Some(reason) => self.record_removal(|| format!("<{}> {reason}", clip(node.tag_name().name(), 40))),
                None => self.element(node, extra_attributes, depth)?,
            }
        }
        Ok(())
    }

    fn element(&mut self, element: Node<'_, '_>, extra_attributes: &str, depth: usize) -> Result<()> {
        let name = element.tag_name().name();
        self.markup.extend(["<", name, extra_attributes]);
        for attribute in element.attributes() {
            let Some((prefix, value)) = self.kept(name, &attribute) else {
                self.record_removal(|| format!("{} attribute of <{name}>", clip(attribute.name(), 40)));
                continue;
            };
            self.markup.extend([" ", prefix, attribute.name(), "=\""]);
            escape(&mut self.markup, &value, true);
            self.markup.push('"');
        }
        self.markup.push('>');
        let start = self.markup.len();
        if name == "style" {
            // The sheet is judged as one text, since a comment between two parts could split a word.
            let sheet: String = element.children().filter(Node::is_text).filter_map(|part| part.text()).collect();
            let sheet = self.style(&sheet, name);
            escape(&mut self.markup, &sheet, false);
        }
        for child in element.children() {
            let is_written = name == "style" && child.is_text();
            if !is_written {
                self.node(child, "", depth + 1)?;
            }
        }
        if self.markup.len() == start {
            self.markup.insert(start - 1, '/');
        } else {
            self.markup.extend(["</", name, ">"]);
        }
        Ok(())
    }

    /// Returns the prefix and the value to write, or `None` if the attribute must go.
    fn kept<'a>(&mut self, element: &str, attribute: &Attribute<'a, '_>) -> Option<(&'static str, Cow<'a, str>)> {
        let value = attribute.value();
        match (attribute.namespace(), attribute.name()) {
            (namespace @ (None | Some(XLINK)), "href") if is_inside(element, value) => {
                self.has_xlink |= namespace.is_some();
                self.has_pictures |= css::is_picture(value.trim_ascii());
                let prefix = if namespace.is_some() { "xlink:" } else { "" };
                Some((prefix, value.trim_ascii().into()))
            }
            (Some(NS_XML_URI), "space" | "lang") => Some(("xml:", value.into())),
            (None, "style") => Some(("", self.style(value, element).into())),
            (None, name) if name.starts_with("aria-") => Some(("", value.into())),
            (None, name) if vocabulary::is_attribute(name) && css::is_harmless(value) => Some(("", value.into())),
            _ => None,
        }
    }

    fn style(&mut self, style: &str, element: &str) -> String {
        let (kept, removed) = css::clean(style);
        for _ in 0..removed {
            self.record_removal(|| format!("outside reference or code in the CSS of <{element}>"));
        }
        kept
    }
}

fn is_svg(element: Node<'_, '_>) -> bool {
    matches!(element.tag_name().namespace(), None | Some(SVG | ""))
}

/// Says why a whole element must go, in words that follow its name, or returns `None` if it may stay.
fn removal_reason(element: Node<'_, '_>) -> Option<&'static str> {
    let name = element.tag_name().name();
    // In a web page, the content of `title`, `desc` and `style` is read as HTML, so they may hold no element.
    let holder = element.parent_element().map(|parent| parent.tag_name().name());
    if !is_svg(element) || !vocabulary::is_element(name) || matches!(holder, Some("title" | "desc" | "style")) {
        return Some("element");
    }
    let named = |wanted: &'static str| element.attributes().filter(move |attribute| attribute.name() == wanted);
    if named("attributeName")
        .any(|target| !vocabulary::is_attribute(target.value()) || target.value() == "attributeName")
    {
        return Some("that animates a link or a handler");
    }
    let is_outside = named("href").next().is_some() && named("href").all(|href| !is_inside(name, href.value()));
    if matches!(name, "image" | "use") && is_outside {
        return Some("with an outside reference");
    }
    None
}

/// Whether `href` refers to the drawing itself, or holds an embedded picture.
fn is_inside(element: &str, href: &str) -> bool {
    let href = href.trim_ascii();
    (href.starts_with('#') && element != "image") || (css::is_picture(href) && matches!(element, "image" | "feImage"))
}
