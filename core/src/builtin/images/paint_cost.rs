//! Estimates the work and the memory of painting a drawing, and refuses one that needs too much.
//!
//! It takes the renderer's path through the tree. Work is counted in pixels of plain fill.

use resvg::tiny_skia::{PathSegment, Point, Transform};
use resvg::usvg::filtra_types::Primitive;
use resvg::usvg::{ClipPath, Group, Mask, Node, Paint, Path, Tree};

use crate::outcome::{Result, error};

const MAX_WORK: f64 = 1.5e9;
/// The most pixels, of four bytes each, in all the layers that exist at one time.
const MAX_PIXELS: f64 = 64.0 * 1024.0 * 1024.0;
/// The most pixels that a stroke may span. The renderer works out its whole outline before clipping it.
const MAX_EXTENT: f64 = 1e7;

pub(super) fn check(tree: &Tree, transform: Transform, (width, height): (u32, u32)) -> Result<()> {
    let (width, height) = (f64::from(width), f64::from(height));
    Cost(0.0).children(tree.root(), Surface { transform, width, height, held: width * height })
}

/// What is being painted on.
#[derive(Clone, Copy)]
struct Surface {
    transform: Transform,
    width: f64,
    height: f64,
    /// Pixels in this surface and those below it.
    held: f64,
}

impl Surface {
    fn area(&self) -> f64 {
        self.width * self.height
    }

    /// How much each axis is stretched.
    fn scale(&self) -> (f64, f64) {
        let Transform { sx, ky, kx, sy, .. } = self.transform;
        (f64::from(sx.hypot(ky)), f64::from(kx.hypot(sy)))
    }

    /// How much of this surface a box of that size can cover.
    fn covered(&self, width: f32, height: f32) -> (f64, f64) {
        let Transform { sx, ky, kx, sy, .. } = self.transform;
        let span = |along: f32, across: f32| f64::from((along * width).abs() + (across * height).abs()) + 4.0;
        (span(sx, kx).min(self.width), span(ky, sy).min(self.height))
    }

    /// Makes a new surface on top of this one, in as many `copies` as are needed at once.
    fn layer(&self, (width, height): (f64, f64), copies: f64) -> Result<Self> {
        let held = self.held + width * height * copies;
        if held.is_nan() || held > MAX_PIXELS {
            return Err(error!(
                TooLarge,
                "the drawing needs more than {MAX_PIXELS} pixels of layers at once. Make the image, its filters or its patterns smaller."
            ));
        }
        Ok(Self { width, height, held, ..*self })
    }

    fn under(self, transform: Transform) -> Self {
        Self { transform: self.transform.pre_concat(transform), ..self }
    }

    /// Makes the layer of a filter or a pattern, which are painted upright and whole.
    fn upright(&self, width: f32, height: f32, copies: f64) -> Result<Self> {
        let (x, y) = self.scale();
        let (x, y) = if self.transform.has_skew() { (x.max(y), x.max(y)) } else { (x, y) };
        let layer = self.layer(((f64::from(width) * x).ceil(), (f64::from(height) * y).ceil()), copies)?;
        Ok(Self { transform: Transform::from_scale(x as f32, y as f32), ..layer })
    }
}

/// The work counted so far.
struct Cost(f64);

impl Cost {
    fn add(&mut self, work: f64) -> Result<()> {
        self.0 += work + 500.0;
        if self.0.is_nan() || self.0 > MAX_WORK {
            return Err(error!(
                TooLarge,
                "the drawing would take too long to paint. Make the image smaller, or use fewer shapes, dashes or filters."
            ));
        }
        Ok(())
    }

    fn children(&mut self, group: &Group, surface: Surface) -> Result<()> {
        group.children().iter().try_for_each(|node| match node {
            Node::Group(group) => self.group(group, surface),
            Node::Text(text) => self.group(text.flattened(), surface),
            Node::Path(path) => self.path(path, surface),
            // This can only be a colour font's glyph, since no picture is loaded.
            Node::Image(_) => self.add(surface.area()),
        })
    }

    fn group(&mut self, group: &Group, surface: Surface) -> Result<()> {
        let surface = surface.under(group.transform());
        let bounds = if group.should_isolate() { group.layer_bounding_box() } else { None };
        let Some(bounds) = bounds else {
            self.add(0.0)?;
            return self.children(group, surface);
        };
        let steps = || group.filters().iter().flat_map(|filter| filter.nodes());
        let layer = match group.filters() {
            [] => surface.layer(surface.covered(bounds.width(), bounds.height()), 1.0)?,
            _ => surface.upright(bounds.width(), bounds.height(), 3.0 + steps().count() as f64)?,
        };
        self.add(layer.area() * 10.0)?;
        self.children(group, layer)?;
        for step in steps() {
            let (x, y) = layer.scale();
            let passes = match &step.primitive {
                Primitive::ConvolveMatrix(matrix) => f64::from(matrix.order_x) * f64::from(matrix.order_y) * 2.0,
                Primitive::Turbulence(noise) => f64::from(noise.num_octaves.clamp(1, 24)) * 20.0,
                Primitive::Morphology(shape) => {
                    (f64::from(shape.radius_x) * x).clamp(0.0, layer.width)
                        + (f64::from(shape.radius_y) * y).clamp(0.0, layer.height)
                }
                Primitive::Image(content) => {
                    self.children(content, layer)?;
                    0.0
                }
                _ => 20.0,
            };
            self.add(layer.area() * (passes + 4.0 * step.inputs.len() as f64))?;
        }
        if let Some(clip) = group.clip_path() {
            self.clip(clip, layer)?;
        }
        if let Some(mask) = group.mask() {
            self.mask(mask, layer)?;
        }
        Ok(())
    }

    fn clip(&mut self, clip: &ClipPath, surface: Surface) -> Result<()> {
        let layer = surface.layer((surface.width, surface.height), 2.0)?;
        self.add(layer.area() * 4.0)?;
        self.clip_children(clip.root(), layer.under(clip.transform()))?;
        if let Some(outer) = clip.clip_path() {
            self.clip(outer, layer)?;
        }
        Ok(())
    }

    /// Here a group that is itself clipped takes a whole surface, however small it is.
    fn clip_children(&mut self, group: &Group, surface: Surface) -> Result<()> {
        group.children().iter().try_for_each(|node| match node {
            Node::Group(inner) => {
                let surface = surface.under(inner.transform());
                let Some(clip) = inner.clip_path() else { return self.clip_children(inner, surface) };
                let layer = surface.layer((surface.width, surface.height), 1.0)?;
                self.add(layer.area() * 10.0)?;
                self.clip_children(inner, layer)?;
                self.clip(clip, layer)
            }
            Node::Text(text) => self.clip_children(text.flattened(), surface),
            Node::Path(path) => self.path(path, surface),
            Node::Image(_) => Ok(()),
        })
    }

    fn mask(&mut self, mask: &Mask, surface: Surface) -> Result<()> {
        let layer = surface.layer((surface.width, surface.height), 2.0)?;
        self.add(layer.area() * 10.0)?;
        self.children(mask.root(), layer)?;
        if let Some(outer) = mask.mask() {
            self.mask(outer, layer)?;
        }
        Ok(())
    }

    fn path(&mut self, path: &Path, surface: Surface) -> Result<()> {
        let bounds = path.stroke_bounding_box().unwrap_or(path.data().bounds());
        let (width, height) = surface.covered(bounds.width(), bounds.height());
        let (scale_x, scale_y) = surface.scale();
        let scale = scale_x.max(scale_y);
        let segments = path.data().len() as f64;
        let lengths = lengths(path);
        // Each edge is stepped row by row, and may cross each of the others.
        let rows: f64 = lengths.iter().map(|length| (length * scale).min(3.0 * height)).sum();
        let edges = segments * 100.0 + segments * segments / 8.0 + rows * 20.0;
        if let Some(fill) = path.fill() {
            self.add(edges)?;
            self.paint(fill.paint(), width * height, surface)?;
        }
        let Some(stroke) = path.stroke() else { return Ok(()) };
        if f64::from(bounds.width().max(bounds.height())) * scale > MAX_EXTENT {
            return Err(error!(
                TooLarge,
                "a stroke in the drawing spans more than {MAX_EXTENT} pixels. Use smaller numbers."
            ));
        }
        let length: f64 = lengths.iter().sum();
        let thickness = f64::from(stroke.width().get());
        let dashes = stroke.dasharray().map_or(0.0, |dashes| {
            length / f64::from(dashes.iter().sum::<f32>()) * dashes.len() as f64 / 2.0 + segments * dashes.len() as f64
        });
        let overlap = (dashes * thickness / length.max(f64::MIN_POSITIVE)).min(dashes);
        let ends = (segments + dashes) * (1000.0 + 100.0 * (thickness * scale).min(height));
        self.add(edges * 4.0 + ends + dashes * (overlap * 10.0 + dashes / 100.0))?;
        let band = (length + thickness * (segments + 1.0)) * scale * (thickness * scale + 2.0);
        self.paint(stroke.paint(), band.min(width * height), surface)
    }

    fn paint(&mut self, paint: &Paint, area: f64, surface: Surface) -> Result<()> {
        let gradient = |stops: usize| (area + 500.0) * (6.0 + stops as f64);
        match paint {
            Paint::Color(_) => self.add(area),
            Paint::LinearGradient(linear) => self.add(gradient(linear.stops().len())),
            Paint::RadialGradient(radial) => self.add(gradient(radial.stops().len())),
            Paint::Pattern(pattern) => {
                let tile =
                    surface.under(pattern.transform()).upright(pattern.rect().width(), pattern.rect().height(), 1.0)?;
                self.add(area * 30.0 + tile.area())?;
                self.children(pattern.root(), tile)
            }
        }
    }
}

/// Returns an upper bound on each segment's length, in the path's own units.
fn lengths(path: &Path) -> Vec<f64> {
    let (mut start, mut last) = (Point::zero(), Point::zero());
    let measure = |segment| {
        let points = match segment {
            PathSegment::MoveTo(point) => {
                (start, last) = (point, point);
                [point; 3]
            }
            PathSegment::LineTo(end) => [end; 3],
            PathSegment::QuadTo(control, end) => [control, end, end],
            PathSegment::CubicTo(first, second, end) => [first, second, end],
            PathSegment::Close => [start; 3],
        };
        points.into_iter().map(|point| f64::from(std::mem::replace(&mut last, point).distance(point))).sum()
    };
    path.data().segments().map(measure).collect()
}
