//! Refuses a drawing that is small as text and vast once its references are followed.
//!
//! A renderer copies what `use`, markers, patterns, masks, clip paths and filters refer to, so a few
//! lines can stand for billions of shapes. This follows the same references with a fixed amount of fuel.
//! It ignores the cascade and counts every declaration that could apply, so it errs toward too much.

use std::cell::Cell;
use std::collections::HashMap;

use resvg::usvg::roxmltree::{Document, Node, NodeId};
use simplecss::{AttributeOperator, DeclarationTokenizer, Element, PseudoClass, StyleSheet};
use svgtypes::{Length, LengthUnit, NumberListParser, PathParser, PathSegment, SimplifyingPathParser};

use crate::outcome::{Result, ToolError, error};

/// Fuel is counted in bytes of attributes to read, as are the prices below.
const FUEL: usize = 30_000_000;
const ELEMENT: usize = 600;
const SEGMENT: usize = 20;
const CHARACTER: usize = 600;
/// The price of going from one element to another while matching a selector.
const STEP: usize = 10;
const MAX_DEPTH: usize = 400;
/// Lengths are limited, because a curve is cut into more pieces the larger it is.
const MAX_LENGTH: f64 = 1e9;

pub(super) fn check(document: &Document<'_>) -> Result<()> {
    let mut walk = Walk { ids: HashMap::new(), sheet: StyleSheet::new(), fuel: Cell::new(FUEL) };
    for node in document.descendants() {
        if let Some(id) = node.attribute("id") {
            walk.ids.entry(key(id)).or_default().push(node);
        }
        if node.has_tag_name("style") {
            let sheet = node.text().unwrap_or_default();
            // Each selector of a list gets a copy of the declarations.
            let copies = |rule: &str| {
                rule.split('{').next().unwrap_or_default().matches(',').count() * rule.matches(':').count()
            };
            walk.spend(sheet.split('}').map(copies).sum::<usize>() * SEGMENT + walk.sheet.rules.len() * SEGMENT)?;
            walk.sheet.parse_more(sheet);
        }
    }
    walk.visit(document.root_element(), Inherited { references: Vec::new(), unit: 4096.0 }, &mut Vec::new())
}

struct Walk<'a, 'input> {
    ids: HashMap<&'a str, Vec<Node<'a, 'input>>>,
    sheet: StyleSheet<'a>,
    fuel: Cell<usize>,
}

#[derive(Clone)]
struct Inherited<'a> {
    /// What the element and its ancestors refer to, each as a property and an id.
    references: Vec<(&'a str, &'a str)>,
    /// The most that 1em or 100% can be.
    unit: f64,
}

impl<'a, 'input> Walk<'a, 'input> {
    fn spend(&self, amount: usize) -> Result<()> {
        self.fuel.set(self.fuel.get().saturating_sub(amount));
        if self.fuel.get() == 0 { Err(too_complex()) } else { Ok(()) }
    }

    /// Pays for `node`, its children and all that they refer to. `open` holds the elements that are being visited.
    fn visit(&self, node: Node<'a, 'input>, mut inherited: Inherited<'a>, open: &mut Vec<NodeId>) -> Result<()> {
        if open.len() >= MAX_DEPTH {
            return Err(error!(TooLarge, "the references in `svg_code` nest more than {MAX_DEPTH} deep. Flatten it."));
        }
        let name = node.tag_name().name();
        let declarations = self.declarations(node)?;
        inherited.add(node, &declarations);
        let segments = segments(&declarations, inherited.unit)?;
        self.spend(ELEMENT + segments * SEGMENT + inherited.references.len())?;
        if name == "text" {
            // Each span shapes the whole line again.
            self.spend(characters(node.descendants()) * (CHARACTER + 10 * node.descendants().count()))?;
        }

        open.push(node.id());
        let is_shape = matches!(name, "path" | "rect" | "circle" | "ellipse" | "line" | "polyline" | "polygon");
        let is_painted = is_shape || matches!(name, "text" | "tspan" | "textPath");
        let taken: Vec<_> =
            declarations.iter().filter(|(_, value)| value.contains("inherit")).map(|(name, _)| *name).collect();
        self.spend(taken.len() * inherited.references.len())?;
        let applies = |property: &str| if is_inherited(property) { is_painted } else { taken.contains(&property) };
        let own = references(&declarations).filter(|(property, _)| !is_inherited(property));
        let from_ancestors = inherited.references.iter().copied().filter(|(property, _)| applies(property));
        for (property, id) in own.chain(from_ancestors) {
            let copies = match property {
                "marker" | "marker-mid" if is_shape => segments + 8,
                // Each letter is placed along the path.
                "href" if name == "textPath" => 1 + characters(node.descendants()) / 4,
                _ => 1,
            };
            for target in self.ids.get(id).into_iter().flatten() {
                let before = self.fuel.get();
                self.follow(*target, name == "use" && property == "href", &inherited, open)?;
                let price = before - self.fuel.get();
                self.spend(price.saturating_mul(copies - 1).max(1))?;
            }
        }
        for child in node.children().filter(Node::is_element) {
            self.visit(child, inherited.clone(), open)?;
        }
        open.pop();
        Ok(())
    }

    fn follow(
        &self,
        target: Node<'a, 'input>,
        is_copy: bool,
        user: &Inherited<'a>,
        open: &mut Vec<NodeId>,
    ) -> Result<()> {
        if open.contains(&target.id()) {
            // A renderer drops any other reference that leads back, but may go round this one many times first.
            return if is_copy {
                Err(error!(InvalidArguments, "a <use> in `svg_code` leads back to itself. Break the loop."))
            } else {
                Ok(())
            };
        }
        let mut inherited = user.clone();
        if !is_copy {
            // A definition inherits from where it stands. A marker may also take its user's paint.
            inherited
                .references
                .retain(|(property, _)| target.has_tag_name("marker") && !property.starts_with("marker"));
            let ancestors: Vec<_> = target.ancestors().skip(1).filter(Node::is_element).collect();
            for ancestor in ancestors.into_iter().rev() {
                inherited.add(ancestor, &self.declarations(ancestor)?);
            }
        }
        self.visit(target, inherited, open)
    }

    /// Returns the element's attributes, and all that CSS says about it.
    fn declarations(&self, node: Node<'a, 'input>) -> Result<Vec<(&'a str, &'a str)>> {
        let mut all: Vec<_> = node.attributes().map(|attribute| (attribute.name(), attribute.value())).collect();
        let inline = DeclarationTokenizer::from(node.attribute("style").unwrap_or_default());
        all.extend(inline.map(|declaration| (declaration.name, declaration.value)));
        for rule in self.sheet.rules.iter().filter(|rule| rule.selector.matches(&Metered(node, &self.fuel))) {
            self.spend(rule.declarations.len() * 4)?;
            all.extend(rule.declarations.iter().map(|declaration| (declaration.name, declaration.value)));
        }
        self.spend(self.sheet.rules.len() + all.iter().map(|(_, value)| 4 + value.len()).sum::<usize>())?;
        Ok(all)
    }
}

impl<'a> Inherited<'a> {
    fn add(&mut self, node: Node<'_, '_>, declarations: &[(&'a str, &'a str)]) {
        self.references.extend(references(declarations).filter(|(property, _)| *property != "href"));
        self.references.sort_unstable();
        self.references.dedup();
        let is_viewport = matches!(node.tag_name().name(), "svg" | "symbol" | "use");
        let sets_unit = |name: &str| {
            matches!(name, "font" | "font-size") || (is_viewport && matches!(name, "width" | "height" | "viewBox"))
        };
        let sizes = declarations.iter().filter(|(name, _)| sets_unit(name)).map(|(_, value)| largest(value, self.unit));
        self.unit = sizes.fold(self.unit, f64::max);
    }
}

fn is_inherited(property: &str) -> bool {
    matches!(property, "fill" | "stroke") || property.starts_with("marker")
}

/// Each property that refers to an element, with that element's [`key`].
fn references<'a>(declarations: &[(&'a str, &'a str)]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let referring =
        declarations.iter().filter(|(name, value)| *name == "href" || (*name != "style" && value.contains('(')));
    referring.flat_map(|(name, value)| value.split('#').skip(1).map(|id| (*name, key(id))))
}

/// Cuts `id` down to the part that every way of referring to it has in common.
fn key(id: &str) -> &str {
    id.trim_start().split(|c: char| c.is_whitespace() || "#)'\"".contains(c)).next().unwrap_or_default()
}

/// How many characters the text nodes among `nodes` hold.
fn characters<'a, 'input: 'a>(nodes: impl Iterator<Item = Node<'a, 'input>>) -> usize {
    nodes.filter(Node::is_text).filter_map(|node| node.text()).map(|text| text.chars().count()).sum()
}

/// The largest length in a value, in user units.
fn largest(value: &str, unit: f64) -> f64 {
    let lengths = value.split([' ', ',', '/', '\t', '\n']).filter_map(|word| word.parse::<Length>().ok());
    let resolve = |length: Length| match length.unit {
        LengthUnit::None | LengthUnit::Px => length.number.abs(),
        LengthUnit::Percent => length.number.abs() / 100.0 * unit,
        LengthUnit::In | LengthUnit::Cm | LengthUnit::Mm | LengthUnit::Pt | LengthUnit::Pc => {
            length.number.abs() * 96.0
        }
        _ => length.number.abs() * unit,
    };
    lengths.map(resolve).fold(0.0, f64::max)
}

/// How many segments a shape has, unless one of its curves is too large to count them.
fn segments(declarations: &[(&str, &str)], unit: f64) -> Result<usize> {
    let mut count = 0;
    for (name, value) in declarations {
        let size = match *name {
            "r" | "rx" | "ry" | "stroke-width" => largest(value, unit),
            "d" | "path" => largest_arc(value),
            _ => 0.0,
        };
        if size > MAX_LENGTH {
            return Err(error!(
                TooLarge,
                "a `{name}` in `svg_code` may reach past {MAX_LENGTH} units. Use smaller numbers."
            ));
        }
        count += match *name {
            "d" | "path" => SimplifyingPathParser::from(*value).map_while(std::result::Result::ok).count(),
            "points" => NumberListParser::from(*value).map_while(std::result::Result::ok).count() / 2,
            "r" | "rx" | "ry" => (11.0 * size).powf(1.0 / 6.0) as usize,
            _ => 0,
        };
    }
    Ok(count)
}

/// An arc whose radii cannot span its ends is enlarged until they do.
fn largest_arc(path: &str) -> f64 {
    let (mut reach, mut largest) = (0.0, 0.0);
    for segment in PathParser::from(path).map_while(std::result::Result::ok) {
        let step = match segment {
            PathSegment::HorizontalLineTo { x: step, .. } | PathSegment::VerticalLineTo { y: step, .. } => step.abs(),
            PathSegment::MoveTo { x, y, .. }
            | PathSegment::LineTo { x, y, .. }
            | PathSegment::CurveTo { x, y, .. }
            | PathSegment::SmoothCurveTo { x, y, .. }
            | PathSegment::Quadratic { x, y, .. }
            | PathSegment::SmoothQuadratic { x, y, .. }
            | PathSegment::EllipticalArc { x, y, .. } => x.hypot(y),
            PathSegment::ClosePath { .. } => 0.0,
        };
        reach = if segment.is_abs() { step.max(reach) } else { reach + step };
        if let PathSegment::EllipticalArc { rx, ry, .. } = segment {
            let (short, long) = (rx.abs().min(ry.abs()), rx.abs().max(ry.abs()));
            largest = f64::max(largest, if short > 0.0 { long.max(reach * (long / short)) } else { 0.0 });
        }
    }
    largest
}

fn too_complex() -> ToolError {
    error!(TooLarge, "`svg_code` stands for too many shapes once its references and styles are applied. Simplify it.")
}

/// An element whose matching against selectors uses fuel, and fails once there is none.
struct Metered<'a, 'input, 'fuel>(Node<'a, 'input>, &'fuel Cell<usize>);

impl<'a, 'input> Metered<'a, 'input, '_> {
    fn step_to(&self, node: Node<'a, 'input>) -> Option<Self> {
        if self.spend(STEP) { Some(Self(node, self.1)) } else { None }
    }

    fn spend(&self, amount: usize) -> bool {
        self.1.set(self.1.get().saturating_sub(amount));
        self.1.get() > 0
    }
}

impl Element for Metered<'_, '_, '_> {
    fn parent_element(&self) -> Option<Self> {
        self.step_to(self.0.parent_element()?)
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        self.step_to(self.0.prev_sibling_element()?)
    }

    fn has_local_name(&self, name: &str) -> bool {
        self.0.tag_name().name() == name
    }

    fn attribute_matches(&self, name: &str, operator: AttributeOperator<'_>) -> bool {
        if !self.spend(1 + self.0.attributes().len() / 4) {
            return false;
        }
        let Some(value) = self.0.attribute(name) else { return false };
        self.spend(value.len() / 8) && operator.matches(value)
    }

    fn pseudo_class_matches(&self, class: PseudoClass<'_>) -> bool {
        self.spend(STEP) && class == PseudoClass::FirstChild && self.0.prev_sibling_element().is_none()
    }
}
