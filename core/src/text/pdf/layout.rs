//! Joins glyphs into lines, in the order in which they are drawn.
//!
//! A PDF need hold no spaces and no line ends, so both are inferred from where each glyph stands after the one before.
//! Distances are in heights of a line.

use unicode_normalization::UnicodeNormalization;

/// Kerning is narrower than this, and the tightest space between words is wider.
const WORD_GAP: f64 = 0.14;
/// Chinese and Japanese have no spaces, and are justified by gaps up to about this wide.
const IDEOGRAPH_GAP: f64 = 0.6;
/// A gap this wide parts the columns of a table, and is shown as two spaces.
const COLUMN_GAP: f64 = 1.5;
/// A superscript is raised by less than this, and the next line lies further away.
const LINE_GAP: f64 = 0.6;

/// Accents that TeX draws as glyphs of their own, and their combining forms.
const ACCENTS: &str = "`´ˆ˜¯˘˙¨˚˝ˇ¸˛";
const COMBINING_ACCENTS: &str =
    "\u{300}\u{301}\u{302}\u{303}\u{304}\u{306}\u{307}\u{308}\u{30a}\u{30b}\u{30c}\u{327}\u{328}";

/// Where a glyph stands on the page.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub(super) start: [f64; 2],
    pub(super) end: [f64; 2],
    /// The direction of writing, with length 1.
    pub(super) direction: [f64; 2],
    pub(super) height: f64,
    pub(super) is_width_guessed: bool,
}

#[derive(Default)]
pub(super) struct Layout {
    text: String,
    previous: Option<Placement>,
}

impl Layout {
    pub(super) fn len(&self) -> usize {
        self.text.len()
    }

    pub(super) fn add(&mut self, glyph: &str, mut place: Placement) {
        if let Some(previous) = self.previous {
            let height = place.height.max(previous.height);
            let [x, y] = previous.direction;
            let (right, up) = (place.start[0] - previous.end[0], place.start[1] - previous.end[1]);
            let along = (right * x + up * y) / height;
            let across = (up * x - right * y) / height;
            let has_turned = place.direction[0] * x + place.direction[1] * y < 0.9;
            if across.abs() > LINE_GAP || has_turned {
                self.end_line();
            } else if (-1.0..-WORD_GAP).contains(&along) && self.join_accent(glyph) {
                // An accent is narrower than its letter, so the next gap is measured from the letter's end.
                if combining_form(glyph).is_some() {
                    place = previous;
                }
                self.previous = Some(place);
                return;
            } else {
                // After a guessed width, a seeming overlap is as likely to be a gap.
                let is_jump = previous.is_width_guessed || along < -COLUMN_GAP;
                self.add_gap(if is_jump { along.abs() } else { along }, glyph);
            }
        }
        self.previous = Some(place);
        let mut characters: Vec<_> = glyph.chars().collect();
        // Such text is reversed at the end, and a glyph of several letters is in reading order already.
        if glyph.starts_with(is_right_to_left) {
            characters.reverse();
        }
        for character in characters {
            match character {
                // Ligatures, and the radicals that some fonts map ordinary ideographs to.
                '\u{fb00}'..='\u{fb06}' | '\u{2f00}'..='\u{2fdf}' => self.text.extend(character.nfkc()),
                '\t' | '\n' | '\r' | '\u{a0}' => self.text.push(' '),
                _ if character.is_control() => self.text.push(char::REPLACEMENT_CHARACTER),
                _ => self.text.push(character),
            }
        }
    }

    fn add_gap(&mut self, gap: f64, next: &str) {
        let is_ideograph = |character| matches!(character, '\u{2e80}'..='\u{9fff}' | '\u{ff00}'..='\u{ffef}');
        let is_unspaced = self.text.ends_with(is_ideograph) && next.starts_with(is_ideograph);
        let has_space = self.text.ends_with(' ') || next.starts_with(' ');
        if gap > COLUMN_GAP {
            self.text.push_str(if has_space { " " } else { "  " });
        } else if !has_space && gap > if is_unspaced { IDEOGRAPH_GAP } else { WORD_GAP } {
            self.text.push(' ');
        }
    }

    /// Adds a glyph that overlaps the one before, if one of the two is an accent. Returns whether it was.
    fn join_accent(&mut self, glyph: &str) -> bool {
        let last_start = self.text.floor_char_boundary(self.text.len().saturating_sub(1));
        if let Some(accent) = combining_form(&self.text[last_start..]) {
            self.text.truncate(last_start);
            self.text.push_str(if glyph == "ı" { "i" } else { glyph });
            self.text.push(accent);
        } else if let Some(accent) = combining_form(glyph) {
            self.text.push(accent);
        } else {
            return false;
        }
        true
    }

    /// Adds text that has no place on the page, as lines of its own.
    pub(super) fn add_lines(&mut self, text: &str) {
        self.end_line();
        self.text.push_str(&in_reading_order(&text.replace(['\r', '\0'], "\n")));
        self.end_line();
    }

    pub(super) fn end_line(&mut self) {
        self.previous = None;
        self.text.truncate(self.text.trim_end().len());
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub(super) fn finish(mut self) -> String {
        self.end_line();
        in_reading_order(&self.text).nfc().collect()
    }
}

/// Reverses each run of Hebrew or Arabic words, since producers draw even those from left to right.
fn in_reading_order(mut text: &str) -> String {
    let mut result = String::with_capacity(text.len());
    while let Some(start) = text.find(is_right_to_left) {
        let (before, rest) = text.split_at(start);
        let ends_run =
            |character: char| character == '\n' || (character.is_alphanumeric() && !is_right_to_left(character));
        let run = rest[..rest.find(ends_run).unwrap_or(rest.len())].trim_end_matches(|last| !is_right_to_left(last));
        result.push_str(before);
        result.extend(run.chars().rev());
        text = &rest[run.len()..];
    }
    result + text
}

fn is_right_to_left(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
        && !character.is_numeric()
}

fn combining_form(glyph: &str) -> Option<char> {
    let index = ACCENTS.chars().position(|accent| glyph.chars().eq([accent]))?;
    COMBINING_ACCENTS.chars().nth(index)
}
