//! Runs the operators of a page that place text, and ignores those that draw.

use std::collections::HashMap;
use std::rc::Rc;

use encoding_rs::WINDOWS_1252;
use hayro_syntax::content::UntypedIter;
use hayro_syntax::object::{Array, Dict, Name, Object, Stream};
use hayro_syntax::page::{Page, Resources};
use memchr::memmem;

use super::font::Font;
use super::page::PageText;
use super::state::{Matrix, State};
use super::stream::decode;
use super::{Check, too_large};
use crate::outcome::Result;

/// The most drawing operators that one page may have, with the forms that it uses.
const MAX_CONTENT_BYTES: usize = 64 * 1024 * 1024;
const MAX_FORM_DEPTH: usize = 16;
const MAX_SAVED_STATES: usize = 1024;
const MAX_CACHED_FONTS: usize = 64;
/// The parser may recurse once for each picture that is written among the operators.
const MAX_INLINE_PICTURES: usize = 10_000;
/// The parser stops silently at a fault. This operator is put at the end of the content, to show that it got there.
const END_MARK: &str = "EndOfContent";

pub(super) struct Interpreter<'a> {
    check: Check<'a>,
    /// The fonts in use, by the address of their dictionary.
    fonts: HashMap<*const u8, Rc<Font>>,
    page: PageText,
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(check: Check<'a>) -> Self {
        Self { check, fonts: HashMap::new(), page: PageText::default() }
    }

    /// Returns the page's lines, and then a line for each reason why text may be missing.
    pub(super) fn read_page(&mut self, page: &Page<'_>) -> Result<String> {
        self.page = PageText::default();
        // The streams are joined, since an operator may have its operands in the stream before.
        let mut content = Vec::new();
        let parts = match page.raw().get::<Object<'_>>(b"Contents") {
            Some(Object::Array(parts)) => parts.iter::<Object<'_>>().map(Object::into_stream).collect(),
            Some(Object::Stream(stream)) => vec![Some(stream)],
            None if page.raw().contains_key(b"Contents") => vec![None],
            _ => Vec::new(),
        };
        for part in parts {
            self.append_content(part.as_ref(), &mut content)?;
        }
        self.run(content, page.resources(), State::default())?;

        for annotation in page.raw().get::<Array<'_>>(b"Annots").iter().flat_map(Array::iter::<Dict<'_>>) {
            self.read_annotation(&annotation, page.resources())?;
        }
        Ok(std::mem::take(&mut self.page).finish())
    }

    /// Adds what was typed into a form's field or a text box.
    fn read_annotation(&mut self, annotation: &Dict<'_>, resources: &Resources<'_>) -> Result<()> {
        let is_hidden = annotation.get::<u32>(b"F").is_some_and(|flags| flags & 2 != 0);
        if is_hidden {
            return Ok(());
        }
        let glyphs_before = self.page.glyphs;
        if let Some(form) = annotation.get::<Dict<'_>>(b"AP").and_then(|all| all.get::<Stream<'_>>(b"N")) {
            self.page.layout.end_line();
            self.run_form(&form, resources, State::default())?;
        }
        // Some programs store only a field's value, and leave it to the viewer to draw that.
        if self.page.glyphs == glyphs_before
            && let Some(value) = text_string(annotation, b"V")
        {
            self.page.layout.add_lines(&value);
        }
        self.page.check_size()
    }

    fn append_content(&mut self, stream: Option<&Stream<'_>>, content: &mut Vec<u8>) -> Result<()> {
        (self.check)()?;
        let decoded = stream.map(|stream| decode(stream, MAX_CONTENT_BYTES)).transpose()?.flatten();
        self.page.is_damaged |= decoded.is_none();
        let decoded = decoded.unwrap_or_default();
        self.page.content_bytes += decoded.len();
        if self.page.content_bytes > MAX_CONTENT_BYTES {
            return Err(too_large("once decompressed, its content", MAX_CONTENT_BYTES));
        }
        content.extend(decoded);
        content.push(b'\n');
        Ok(())
    }

    fn run(&mut self, mut content: Vec<u8>, resources: &Resources<'_>, mut state: State) -> Result<()> {
        if memmem::find_iter(&content, b"BI").nth(MAX_INLINE_PICTURES).is_some() {
            self.page.is_damaged = true;
            return Ok(());
        }
        content.extend(END_MARK.bytes());
        let mut saved = Vec::new();
        let mut has_ended = false;
        let mut instructions = UntypedIter::new(&content);
        while let Some(instruction) = instructions.next() {
            (self.check)()?;
            let operands: Vec<_> = instruction.operands().collect();
            match (&**instruction.operator, &operands[..]) {
                (b"q", _) if saved.len() < MAX_SAVED_STATES => saved.push(state.clone()),
                (b"Q", _) => state = saved.pop().unwrap_or(state),
                (b"Tf", [Object::Name(name), Object::Number(size)]) => {
                    state.font = resources.get_font(name).map(|font| self.font(&font));
                    state.size = size.as_f64();
                }
                (b"Tj", [Object::String(string)]) => self.show(string.as_bytes(), &mut state)?,
                (b"'" | b"\"", [spacing @ .., Object::String(string)]) => {
                    state.apply(instruction.operator, spacing);
                    self.show(string.as_bytes(), &mut state)?;
                }
                (b"TJ", [Object::Array(items)]) => self.show_with_kerning(items, &mut state)?,
                (b"BDC", [_, Object::Dict(properties)]) => {
                    self.page.actual_text = text_string(properties, b"ActualText")
                }
                (b"EMC", _) => self.page.actual_text = None,
                (b"BI", _) => self.page.has_picture = true,
                (b"Do", [Object::Name(name)]) => match resources.get_x_object(name) {
                    Some(object) => self.run_form(&object, resources, state.clone())?,
                    None => self.page.is_damaged = true,
                },
                (operator, _) if operator == END_MARK.as_bytes() => has_ended = true,
                (operator, operands) => state.apply(operator, operands),
            }
        }
        self.page.is_damaged |= !has_ended;
        Ok(())
    }

    /// Runs a form, which is a piece of content that pages can share. A picture is only remembered.
    fn run_form(&mut self, form: &Stream<'_>, outer: &Resources<'_>, mut state: State) -> Result<()> {
        let dictionary = form.dict();
        let address = dictionary.data().as_ptr();
        if dictionary.get::<Name<'_>>(b"Subtype").as_deref() == Some(b"Image") {
            self.page.has_picture = true;
            return Ok(());
        }
        if self.page.textless_forms.contains(&address) {
            return Ok(());
        }
        if self.page.open_forms.len() == MAX_FORM_DEPTH || self.page.open_forms.contains(&address) {
            self.page.is_damaged = true;
            return Ok(());
        }
        let mut content = Vec::new();
        self.append_content(Some(form), &mut content)?;
        if let Some(matrix) = dictionary.get::<[f64; 6]>(b"Matrix") {
            state.transform(Matrix(matrix));
        }
        let own_resources = dictionary.get::<Dict<'_>>(b"Resources").map(Resources::new);
        let glyphs_before = self.page.glyphs;
        self.page.open_forms.push(address);
        match &own_resources {
            Some(resources) => self.run(content, resources, state)?,
            None => self.run(content, outer, state)?,
        }
        self.page.open_forms.pop();
        if self.page.glyphs == glyphs_before {
            self.page.textless_forms.insert(address);
        }
        Ok(())
    }

    fn font(&mut self, dictionary: &Dict<'_>) -> Rc<Font> {
        let address = dictionary.data().as_ptr();
        if self.fonts.len() >= MAX_CACHED_FONTS && !self.fonts.contains_key(&address) {
            self.fonts.clear();
        }
        self.fonts.entry(address).or_insert_with(|| Rc::new(Font::new(dictionary))).clone()
    }

    fn show_with_kerning(&mut self, items: &Array<'_>, state: &mut State) -> Result<()> {
        for item in items.iter::<Object<'_>>() {
            match item {
                Object::String(string) => self.show(string.as_bytes(), state)?,
                Object::Number(thousandths) => state.advance(-thousandths.as_f64() / 1000.0 * state.size),
                _ => {}
            }
        }
        Ok(())
    }

    fn show(&mut self, mut string: &[u8], state: &mut State) -> Result<()> {
        let Some(font) = state.font.clone() else {
            self.page.is_damaged = true;
            return Ok(());
        };
        while let Some(glyph) = font.next_glyph(&mut string) {
            let place = state.place(&glyph, &font);
            self.page.add(&glyph.text, place);
            self.page.check_size()?;
        }
        Ok(())
    }
}

/// Returns a string that is text by itself, and not codes of a font.
fn text_string(dictionary: &Dict<'_>, key: &[u8]) -> Option<String> {
    let string = dictionary.get::<hayro_syntax::object::String<'_>>(key)?;
    // A byte order mark overrides the encoding.
    Some(WINDOWS_1252.decode(string.as_bytes()).0.into_owned())
}
