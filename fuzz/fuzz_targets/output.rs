//! Checks that a command's output is cleaned the same wherever its chunks end, and that text stays valid.
//!
//! The input is the output, from a pipe, a terminal or a Windows pseudoconsole.

#![no_main]

// This file is only compiled for Windows otherwise. Its items are visible in a module named `os`.
#[path = "../../core/src/os/windows/text"]
mod os {
    mod screen;

    pub fn translate(output: &[u8], size: usize) -> Vec<u8> {
        let mut screen = screen::Screen::default();
        output.chunks(size).flat_map(|chunk| screen.translate(chunk)).collect()
    }
}

use toolhaft::fuzzing::clean_output;

const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 0x08;

libfuzzer_sys::fuzz_target!(|output: &[u8]| {
    let translated = os::translate(output, usize::MAX);
    assert_eq!(os::translate(output, 1), translated);
    assert!(output.contains(&ESCAPE) || translated == output, "plain text was changed");
    check(output, false);
    check(output, true);
});

fn check(output: &[u8], is_terminal: bool) {
    let cleaned = clean_output(output, usize::MAX, is_terminal);
    for size in [1, 3] {
        assert_eq!(clean_output(output, size, is_terminal), cleaned, "in chunks of {size}");
    }
    let lines = |text: &[u8]| text.iter().filter(|byte| **byte == b'\n').count();
    assert_eq!(lines(&cleaned), lines(output), "a line was lost");
    assert!(!cleaned.contains(&ESCAPE) && !cleaned.contains(&BACKSPACE));
    assert!(str::from_utf8(output).is_err() || str::from_utf8(&cleaned).is_ok(), "a character was cut: {cleaned:?}");
    let is_plain = !output.iter().any(|byte| [ESCAPE, BACKSPACE, b'\r'].contains(byte));
    assert!(!is_plain || cleaned == output, "plain text was changed");
}
