//! The part of a PDF's graphics state that says where the next glyph goes.

use std::rc::Rc;

use hayro_syntax::object::Object;

use super::font::{Font, Glyph};
use super::layout::Placement;

/// An affine transformation, in the order in which a PDF writes one.
#[derive(Clone, Copy)]
pub(super) struct Matrix(pub(super) [f64; 6]);

impl Default for Matrix {
    fn default() -> Self {
        Self::translation(0.0, 0.0)
    }
}

impl Matrix {
    fn translation(x: f64, y: f64) -> Self {
        Self([1.0, 0.0, 0.0, 1.0, x, y])
    }

    /// The transformation that applies this one, and then `outer`.
    fn then(self, outer: Self) -> Self {
        let ([a, b, c, d, e, f], [g, h, i, j, k, l]) = (self.0, outer.0);
        Self([a * g + b * i, a * h + b * j, c * g + d * i, c * h + d * j, e * g + f * i + k, e * h + f * j + l])
    }
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) font: Option<Rc<Font>>,
    pub(super) size: f64,
    to_page: Matrix,
    /// From the next glyph's space to that of `to_page`.
    position: Matrix,
    /// What `position` was at the start of the line.
    line_start: Matrix,
    character_spacing: f64,
    word_spacing: f64,
    leading: f64,
    /// How much wider than normal glyphs are, as a fraction.
    stretch: f64,
}

impl State {
    /// Runs an operator whose operands are numbers, if it bears on text.
    pub(super) fn apply(&mut self, operator: &[u8], operands: &[&Object<'_>]) {
        let as_number = |operand: &&Object<'_>| match operand {
            Object::Number(number) => Some(number.as_f64()),
            _ => None,
        };
        let numbers: Vec<_> = operands.iter().filter_map(as_number).collect();
        match (operator, &numbers[..]) {
            (b"cm", &[a, b, c, d, e, f]) => self.transform(Matrix([a, b, c, d, e, f])),
            (b"BT", _) => self.start_line(Matrix::default()),
            (b"Tm", &[a, b, c, d, e, f]) => self.start_line(Matrix([a, b, c, d, e, f])),
            (b"Td", &[x, y]) => self.move_line(x, y),
            (b"TD", &[x, y]) => {
                self.leading = -y;
                self.move_line(x, y);
            }
            (b"T*" | b"'", _) => self.move_line(0.0, -self.leading),
            (b"\"", &[word_spacing, character_spacing]) => {
                (self.word_spacing, self.character_spacing) = (word_spacing, character_spacing);
                self.move_line(0.0, -self.leading);
            }
            (b"Tc", &[spacing]) => self.character_spacing = spacing,
            (b"Tw", &[spacing]) => self.word_spacing = spacing,
            (b"TL", &[leading]) => self.leading = leading,
            (b"Tz", &[percent]) => self.stretch = percent / 100.0 - 1.0,
            _ => {}
        }
    }

    pub(super) fn transform(&mut self, matrix: Matrix) {
        self.to_page = matrix.then(self.to_page);
    }

    fn start_line(&mut self, start: Matrix) {
        (self.line_start, self.position) = (start, start);
    }

    fn move_line(&mut self, x: f64, y: f64) {
        self.start_line(Matrix::translation(x, y).then(self.line_start));
    }

    /// Moves right, or up if the font is written vertically.
    pub(super) fn advance(&mut self, distance: f64) {
        let is_vertical = self.font.as_ref().is_some_and(|font| font.is_vertical);
        let (x, y) = if is_vertical { (0.0, distance) } else { (distance * (1.0 + self.stretch), 0.0) };
        self.position = Matrix::translation(x, y).then(self.position);
    }

    /// Returns where `glyph` stands on the page, and moves past it.
    pub(super) fn place(&mut self, glyph: &Glyph, font: &Font) -> Placement {
        let [a, b, c, d, start_x, start_y] = self.position.then(self.to_page).0;
        self.advance(if font.is_vertical { -self.size } else { glyph.width * self.size });
        let [.., end_x, end_y] = self.position.then(self.to_page).0;
        // Spacing comes after the glyph's end, since some producers make the gaps between words with it.
        self.advance(self.character_spacing + if glyph.is_word_break { self.word_spacing } else { 0.0 });

        let (x, y) = if font.is_vertical { (-c, -d) } else { (a, b) };
        let length = x.hypot(y).copysign(self.size);
        Placement {
            start: [start_x, start_y],
            end: [end_x, end_y],
            direction: [x / length, y / length],
            height: (self.size * font.height).abs() * c.hypot(d),
            is_width_guessed: font.has_guessed_widths,
        }
    }
}
