//! Types into a command's terminal, no faster than the terminal takes it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::os::process::Terminal;

const REPEAT_INTERVAL: Duration = Duration::from_millis(100);

/// The input that is waiting for a terminal.
#[derive(Default)]
pub(super) struct Keyboard {
    waiting: VecDeque<u8>,
    /// How many bytes have been sent since the last line ended.
    column: usize,
    /// When to send end-of-file again. On a terminal it ends only one read, so closed input has to repeat it.
    pub(super) due: Option<Instant>,
}

impl Keyboard {
    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Queues `text`. With `close`, the end of input follows it.
    pub(super) fn push(&mut self, text: &str, close: bool) {
        self.waiting.extend(text.bytes());
        if !close {
            return;
        }
        self.due = Some(Instant::now() + REPEAT_INTERVAL);
        let is_mid_line = match self.waiting.back() {
            Some(last) => !ends_line(*last),
            None => self.column > 0,
        };
        // In the middle of a line, the first end-of-file only hands that part over.
        if is_mid_line {
            self.waiting.push_back(Terminal::END_OF_FILE);
        }
        self.waiting.push_back(Terminal::END_OF_FILE);
    }

    /// Sends as much as the terminal takes now.
    pub(super) fn send(&mut self, terminal: &Terminal) {
        if self.due.is_some_and(|due| due <= Instant::now()) {
            self.due = Some(Instant::now() + REPEAT_INTERVAL);
            if self.waiting.is_empty() && terminal.is_line_buffered() {
                self.waiting.push_back(Terminal::END_OF_FILE);
            }
        }

        // Ctrl-C throws unread input away, so it does not have to wait behind that input.
        if let Some(position) = self.waiting.iter().position(|byte| *byte == Terminal::INTERRUPT)
            && terminal.can_interrupt()
        {
            self.waiting.drain(..position);
            self.column = 0;
            terminal.discard_input();
        }

        // The terminal would drop the rest of a long line, so the part so far is handed over first.
        if self.column >= Terminal::MAX_LINE_BYTES && self.waiting.front().is_some_and(|next| !ends_line(*next)) {
            if terminal.is_line_buffered() {
                self.waiting.push_front(Terminal::END_OF_FILE);
            } else {
                self.column = 0;
            }
        }

        // There is always room for the one byte that ends a line.
        let room = Terminal::MAX_LINE_BYTES.saturating_sub(self.column).max(1);
        let (ready, _) = self.waiting.as_slices();
        let sent = terminal.write(&ready[..ready.len().min(room)]);
        for byte in self.waiting.drain(..sent) {
            self.column = if ends_line(byte) { 0 } else { self.column + 1 };
        }
    }
}

/// Whether the terminal starts a new line after `byte`. Ctrl-C counts, because it throws the line away.
fn ends_line(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r' | Terminal::END_OF_FILE | Terminal::INTERRUPT)
}
