//! Checks that a patch changes only what it shows, and that our own diffs apply exactly.
//!
//! The input is a file, the line `====`, and a text. The text is tried as a patch, as the file's next version and as
//! its name.

#![no_main]

use std::collections::HashSet;

use toolhaft::{ErrorCode, fuzzing};

const DIVIDER: &[u8] = b"====\n";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(at) = input.windows(DIVIDER.len()).position(|window| window == DIVIDER) else { return };
    let (file, Ok(text)) = (&input[..at], str::from_utf8(&input[at + DIVIDER.len()..])) else { return };
    a_patch_changes_only_what_it_shows(file, text);
    a_diff_applies_byte_for_byte(file, text);
    a_diff_keeps_its_name(text);
});

fn a_patch_changes_only_what_it_shows(file: &[u8], patch: &str) {
    let results = fuzzing::patch(file, patch).unwrap_or_else(|error| vec![(String::new(), Err(error))]);
    assert!(!results.is_empty(), "a patch that does nothing is refused");
    for (_, result) in results {
        match result {
            Err(error) => assert!(error.code() != ErrorCode::Failed && error.message().len() > 20, "{error}"),
            Ok(patched) => {
                let (Some(old), Ok(new)) = (as_utf8(file), str::from_utf8(&patched)) else { continue };
                let (old, new, shown) = (lines(old), lines(new), letters(patch));
                for line in old.symmetric_difference(&new) {
                    assert!(shown.contains(line), "{line:?} came or went, and the patch does not show it");
                }
            }
        }
    }
}

fn a_diff_applies_byte_for_byte(file: &[u8], new: &str) {
    let Some(old) = as_utf8(file).filter(|old| *old != new && as_utf8(new.as_bytes()).is_some()) else { return };
    let diff = fuzzing::diff("f", old, new);
    // With no context, a hunk cannot show that it spells out the file's line endings.
    if old.contains('\r') && !diff.contains("\n ") {
        return;
    }
    let results = fuzzing::patch(file, &diff).unwrap();
    let [(_, Ok(patched))] = &results[..] else { panic!("{diff:?} gave {results:?}") };
    assert_eq!(String::from_utf8_lossy(patched), new, "{old:?} {diff:?}");
}

fn a_diff_keeps_its_name(name: &str) {
    if !name.is_empty() && name != "/dev/null" {
        assert_eq!(fuzzing::patch(b"a\n", &fuzzing::diff(name, "a\n", "b\n")).unwrap()[0].0, name);
    }
}

/// The file's text, if Toolhaft reads it as plain UTF-8.
fn as_utf8(file: &[u8]) -> Option<&str> {
    str::from_utf8(file).ok().filter(|text| fuzzing::decode(file).as_deref() == Some(text))
}

/// The plain letters and digits of `text`. Loose matching forgives spacing, punctuation and the form of accented
/// letters, so those are left out.
fn letters(text: &str) -> String {
    let is_accent = |c: char| ('\u{300}'..='\u{36f}').contains(&c);
    let is_plain = |&(at, c): &(usize, char)| c.is_ascii_alphanumeric() && !text[at + 1..].starts_with(is_accent);
    text.char_indices().filter(is_plain).map(|(_, c)| c).collect()
}

fn lines(text: &str) -> HashSet<String> {
    text.split(['\n', '\r']).map(letters).collect()
}
