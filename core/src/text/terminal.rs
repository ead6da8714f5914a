//! Turns a command's output into the text that a terminal would leave: no escape sequences, and
//! only the last state of a redrawn line.

use anstyle_parse::state::{Action, State, state_change};
use memchr::{memchr3, memrchr};

/// The most of an unfinished line that is held back. A longer one is passed on, and cannot be redrawn after that.
const MAX_HELD: usize = 16 * 1024;
const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;

/// Cleans one stream of output, which may arrive in chunks that end anywhere.
#[derive(Default)]
pub(crate) struct TerminalCleaner {
    /// The output comes from a terminal, which puts a CR before each LF. Those CRs are dropped.
    terminal: bool,
    /// Nothing is cleaned away. The output is only kept from being cut inside a character.
    is_verbatim: bool,
    /// The unfinished last line.
    line: Vec<u8>,
    /// The cursor is back at the line's start, so new text replaces the line.
    at_line_start: bool,
    /// A CR came after the last text. If an LF follows, the two are a line ending.
    after_cr: bool,
    /// The parser's state, inside an escape sequence.
    escape: Option<State>,
    /// The first parameter of the control sequence being read.
    parameter: u8,
}

impl TerminalCleaner {
    pub(crate) fn new(terminal: bool) -> Self {
        Self { terminal, ..Self::default() }
    }

    pub(crate) fn verbatim() -> Self {
        Self { is_verbatim: true, ..Self::default() }
    }

    /// Takes in a chunk, and appends to `finished` the text that is past redrawing. That never ends inside a character.
    pub(crate) fn feed(&mut self, mut bytes: &[u8], finished: &mut Vec<u8>) {
        if self.is_verbatim && !bytes.is_empty() {
            return self.push_text(bytes, finished);
        }
        while let Some(&byte) = bytes.first() {
            let mut used = 1;
            match (self.escape.take(), byte) {
                // An unfinished sequence ends with its line, so that it cannot swallow the rest of the output.
                (Some(state), _) if byte != b'\n' => {
                    self.escape = self.continue_escape(state, byte);
                    // A character that is not ASCII ends a sequence too, but is text, and must keep its first byte.
                    if self.escape.is_none() && !byte.is_ascii() {
                        used = 0;
                    }
                }
                (_, ESCAPE) => {
                    self.escape = Some(State::Escape);
                    self.parameter = 0;
                }
                (_, b'\r') => {
                    self.at_line_start = true;
                    self.after_cr = true;
                }
                (_, BACKSPACE) => self.line.truncate(last_character_start(&self.line)),
                _ => {
                    used = memchr3(ESCAPE, b'\r', BACKSPACE, bytes).unwrap_or(bytes.len());
                    self.push_text(&bytes[..used], finished);
                }
            }
            bytes = &bytes[used..];
        }
    }

    /// The last line so far, without a character that has only partly arrived.
    pub(crate) fn unsettled(&self) -> &[u8] {
        &self.line[..complete_length(&self.line)]
    }

    pub(crate) fn finish(&mut self, finished: &mut Vec<u8>) {
        finished.append(&mut self.line);
    }

    fn push_text(&mut self, text: &[u8], finished: &mut Vec<u8>) {
        // A NUL draws nothing. In UTF-16, which some Windows programs print, one stands between each CR and its LF.
        if self.at_line_start && !matches!(text[0], b'\n' | b'\0') {
            self.line.clear();
        } else if self.after_cr && !self.terminal {
            self.line.push(b'\r');
        }
        self.at_line_start = false;
        self.after_cr = false;

        let last_line_start = memrchr(b'\n', text).map_or(0, |at| at + 1);
        if last_line_start > 0 {
            finished.append(&mut self.line);
            finished.extend_from_slice(&text[..last_line_start]);
        }
        self.line.extend_from_slice(&text[last_line_start..]);
        if self.line.len() > MAX_HELD {
            let complete = complete_length(&self.line);
            finished.extend_from_slice(&self.line[..complete]);
            self.line.drain(..complete);
        }
    }

    /// Takes in one byte of an escape sequence. Returns the next state, or `None` at the sequence's end.
    fn continue_escape(&mut self, state: State, byte: u8) -> Option<State> {
        // The parser would read some bytes of UTF-8 text, as in a window title, as 8-bit controls. So it sees a letter.
        let (next, action) = state_change(state, if byte.is_ascii() { byte } else { b'x' });
        match (action, byte) {
            (Action::Param, b'0'..=b'9') => {
                self.parameter = self.parameter.saturating_mul(10).saturating_add(byte - b'0');
            }
            // `G` moves the cursor to a column, `D` moves it back, and `K` erases in the line.
            (Action::CsiDispatch, b'G') if self.parameter <= 1 => self.at_line_start = true,
            (Action::CsiDispatch, b'D') => self.move_back(self.parameter.max(1)),
            (Action::CsiDispatch, b'K') if self.at_line_start || self.parameter > 0 => {
                self.line = Vec::new();
                self.after_cr = false;
            }
            _ => {}
        }
        match next {
            State::Ground => None,
            // This is the parser's way of saying that the state stays the same.
            State::Anywhere => Some(state),
            next => Some(next),
        }
    }

    fn move_back(&mut self, characters: u8) {
        let mut kept = self.line.len();
        for _ in 0..characters {
            kept = last_character_start(&self.line[..kept]);
        }
        if kept == 0 {
            self.at_line_start = true;
        } else {
            self.line.truncate(kept);
        }
    }
}

fn last_character_start(bytes: &[u8]) -> usize {
    let continuations = bytes.iter().rev().take(3).take_while(|byte| **byte & 0xC0 == 0x80).count();
    bytes.len().saturating_sub(continuations + 1)
}

/// The length of `bytes` without an incomplete UTF-8 character at their end.
fn complete_length(bytes: &[u8]) -> usize {
    let last = last_character_start(bytes);
    match std::str::from_utf8(&bytes[last..]) {
        Err(error) if error.error_len().is_none() => last,
        _ => bytes.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_the_same_wherever_the_chunks_fall() {
        let cases = [
            ("\x1b[1;32mPASS\x1b[0m é\n", "PASS é\n"),
            ("a\n10%\r55%\rdone\n", "a\ndone\n"),
            ("one\r\ntwo\r\n", "one\r\ntwo\r\n"),
            ("o\0k\0\r\0\n\0", "o\0k\0\r\0\n\0"),
            ("kept\r", "kept"),
            ("spin\x1b[1G\x1b[0Kok\n", "ok\n"),
            ("busy\r\x1b[K\n", "\n"),
            ("at 10%\x1b[3D55%\n", "at 55%\n"),
            ("\x1b]0;título\x07text\x1b]8;;http://x\x1b\\link\n", "textlink\n"),
            ("a\x1bé\x1b[1😀\n", "aé😀\n"),
            ("\x1b]never closed\nnext\n", "\nnext\n"),
            ("-\x08|\x08é\x08done\ttab\n", "done\ttab\n"),
        ];
        for (input, expected) in cases {
            for size in 1..=input.len() {
                let (mut cleaner, mut finished) = (TerminalCleaner::new(false), Vec::new());
                for chunk in input.as_bytes().chunks(size) {
                    cleaner.feed(chunk, &mut finished);
                    assert!(std::str::from_utf8(cleaner.unsettled()).is_ok());
                }
                cleaner.finish(&mut finished);
                assert_eq!(String::from_utf8(finished).unwrap(), expected, "{input:?} in chunks of {size}");
            }
        }
    }
}
