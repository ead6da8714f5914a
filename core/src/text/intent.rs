//! Property tests of inexact edits and patches: each must do what the caller meant, or be refused.
//!
//! A test first makes up a file and a change to it, so that the right result is known. It then writes the change as a
//! careless model would, and checks that any result equals the right one. For example, it may give lines that the file
//! indents with two tabs with four spaces, or leave the `+` off an added line. A refusal passes, so the tests that
//! expect some also count their successes: refusing everything must fail.

use std::cell::Cell;

use fastrand::Rng;
use unicode_normalization::UnicodeNormalization;

use super::fold::plain;
use super::properties::{apply, edit, pick, seeded};
use super::rewrite::{Mark, edit_script};
use super::{patch, unified_diff};

/// Lines of code, each as its depth in levels and its text.
type Code = Vec<(usize, String)>;

/// Makes up `length` lines of nested blocks at depth `base` or deeper. Every line is unique.
fn random_code(rng: &mut Rng, name: &str, base: usize, length: usize) -> Code {
    let (mut lines, mut depth) = (Vec::new(), base);
    for number in 0..length {
        let opens = number + 1 < length && rng.u8(..3) == 0;
        lines.push((depth, if opens { format!("if {name}_{number}:") } else { format!("{name}_{number}()") }));
        depth = if opens { depth + 1 } else { rng.usize(base..=depth) };
    }
    lines
}

/// Writes out `code` with `level` as one level of indentation, and each line `shift` levels deeper.
fn indented(code: &[(usize, String)], level: &str, shift: isize) -> Vec<String> {
    code.iter().map(|(depth, text)| level.repeat(depth.saturating_add_signed(shift)) + text).collect()
}

fn text(lines: &[String]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// Writes `lines` as a part of a hunk, with `mark` before each.
fn marked(mark: &str, lines: &[String]) -> String {
    lines.iter().map(|line| format!("{mark}{line}\n")).collect()
}

/// A file, a run of its lines, and what is to stand there instead.
struct Change {
    file: Code,
    old: std::ops::Range<usize>,
    new: Code,
}

impl Change {
    /// Makes up a change that keeps the run's first line, and puts new code before its others or in their place.
    fn random(rng: &mut Rng) -> Self {
        let mut file = vec![(0, "class Top:".into())];
        file.extend(random_code(rng, "old", 1, 10));
        let start = rng.usize(1..file.len());
        let old = start..file.len().min(start + rng.usize(1..4));
        let (depth, first) = file[start].clone();
        let (base, length) = (depth + usize::from(first.ends_with(':')), rng.usize(1..5));
        let mut new = vec![(depth, first)];
        new.extend(random_code(rng, "new", base, length));
        if rng.bool() {
            new.extend_from_slice(&file[start + 1..old.end]);
        }
        Self { file, old, new }
    }

    fn before(&self, level: &str) -> String {
        text(&indented(&self.file, level, 0))
    }

    fn after(&self, level: &str) -> String {
        let lines = [&self.file[..self.old.start], &self.new, &self.file[self.old.end..]].concat();
        text(&indented(&lines, level, 0))
    }
}

/// The ways to write one level of indentation.
const LEVELS: [&str; 3] = ["  ", "    ", "\t"];

#[test]
fn lines_given_at_another_depth_or_in_another_style_land_at_the_right_depth() {
    let applied = Cell::new(0);
    seeded(6000, |rng| {
        let change = Change::random(rng);
        let old = &change.file[change.old.clone()];
        let (level, given_level) = (pick(rng, &LEVELS), pick(rng, &LEVELS));
        let least = old.iter().map(|(depth, _)| *depth as isize).min().unwrap();
        let shift = rng.isize(-least..3);
        let (old, new) = (indented(old, given_level, shift), indented(&change.new, given_level, shift));
        let before = change.before(level);
        // Where the old lines are right by chance, nothing shows that the new ones are in another style.
        if level != given_level && before.contains(&old.join("\n")) {
            return;
        }
        let diff = format!("--- f\n+++ f\n@@\n{}{}", marked("-", &old), marked("+", &new));
        for result in [edit(before.as_bytes(), &old.join("\n"), &new.join("\n")), apply(before.as_bytes(), &diff)] {
            let Ok(bytes) = result else { continue };
            assert_eq!(String::from_utf8(bytes).unwrap(), change.after(level), "{before}{diff}");
            applied.set(applied.get() + 1);
        }
    });
    assert!(applied.get() > 9000, "only {} changes were applied", applied.get());
}

#[test]
fn a_line_that_lacks_its_marker_is_never_dropped_or_shifted() {
    let applied = Cell::new(0);
    seeded(6000, |rng| {
        let (change, level) = (Change::random(rng), pick(rng, &LEVELS));
        let old = indented(&change.file[change.old.clone()], level, 0);
        let new = indented(&change.new, level, 0);
        let mut body = String::new();
        for (mark, line) in edit_script(&as_strs(&old), &as_strs(&new)) {
            let marker = match mark {
                Mark::Keep => pick(rng, &[" ", ""]),
                Mark::Remove => "-",
                Mark::Add => pick(rng, &["+", "+", "+", "+", ""]),
            };
            body.extend([marker, line, "\n"]);
        }
        let first = change.old.start + 1;
        let diff = match rng.u8(..3) {
            0 => format!("--- f\n+++ f\n@@\n{body}"),
            1 => format!("--- f\n+++ f\n@@ -{first},{} +{first},{} @@\n{body}", old.len(), new.len()),
            _ => format!("*** Begin Patch\n*** Update File: f\n@@\n{body}*** End Patch\n"),
        };
        let Ok(bytes) = apply(change.before(level).as_bytes(), &diff) else { return };
        assert_eq!(String::from_utf8(bytes).unwrap(), change.after(level), "{diff}");
        applied.set(applied.get() + 1);
    });
    assert!(applied.get() > 3000, "only {} patches were applied", applied.get());
}

fn as_strs(lines: &[String]) -> Vec<&str> {
    lines.iter().map(String::as_str).collect()
}

#[test]
fn an_anchored_hunk_changes_the_function_that_it_names() {
    const NAMES: [&str; 5] = ["get", "get_all", "forget", "getter", "get2"];
    const BODIES: [&str; 4] = ["    say('hi')", "    say('hi') ", "    say(‘hi’)", "        say('hi')"];
    seeded(2000, |rng| {
        let mut names = NAMES;
        rng.shuffle(&mut names);
        let mut functions = names.map(|name| format!("def {name}(x):\n{}\n\n", pick(rng, &BODIES)));
        let (before, at) = (functions.concat(), rng.usize(..names.len()));
        let anchor = format!("{}{}", pick(rng, &["def ", ""]), names[at]);
        let hunk = format!("@@ {anchor}\n-    say('hi')\n+    shout('hi')\n");
        let diff = if rng.bool() {
            format!("--- f\n+++ f\n{hunk}")
        } else {
            format!("*** Begin Patch\n*** Update File: f\n{hunk}*** End Patch")
        };
        functions[at] = functions[at].replace("say", "shout");
        assert_eq!(String::from_utf8(apply(before.as_bytes(), &diff).unwrap()).unwrap(), functions.concat());
    });
}

#[test]
fn a_loose_match_that_changes_one_word_keeps_every_other_byte() {
    const WORDS: [&str; 8] = ["it’s", "“so”", "–", "5\u{a0}m", "cafe\u{301}", "\u{1112}\u{1161}\u{11ab}", "'a'", "b"];
    seeded(4000, |rng| {
        let line = |rng: &mut Rng| (0..rng.usize(1..5)).map(|_| pick(rng, &WORDS)).collect::<Vec<_>>().join(" ");
        let ending = pick(rng, &["", "  "]);
        let before = format!("{}\n{} OLD {}{ending}\n{}\n", line(rng), line(rng), line(rng), line(rng));
        let typed: Vec<String> = before.lines().map(|line| line.trim_end().nfc().map(plain).collect()).collect();
        let replacement = pick(rng, &["NEW", "two words", "(x)"]);
        let new: Vec<String> = typed.iter().map(|line| line.replace("OLD", replacement)).collect();
        let diff = format!("--- f\n+++ f\n@@\n{}{}", marked("-", &typed), marked("+", &new));
        for result in [edit(before.as_bytes(), &text(&typed), &text(&new)), apply(before.as_bytes(), &diff)] {
            assert_eq!(String::from_utf8(result.unwrap()).unwrap(), before.replace("OLD", replacement));
        }
    });
}

#[test]
fn a_diff_gives_back_its_file_name_however_odd() {
    const PARTS: [&str; 14] =
        ["a", "é", " ", "*", ":", "`", "\"", "'", "\\", "\t", "\u{200b}", " (new)", " 2031-02-03 04:05:06", " @@"];
    seeded(3000, |rng| {
        let name: String = (0..rng.usize(1..5)).map(|_| pick(rng, &PARTS)).collect();
        let diff = unified_diff(Some(&name), Some(&name), "a\n", "b\n");
        assert_eq!(patch::parse(&diff, &mut |_| String::new()).unwrap()[0].path, name);
    });
}

#[test]
fn any_loose_match_keeps_the_letters_that_it_was_given() {
    const PARTS: [&str; 14] =
        ["a", "b:", "é", "e\u{301}", "\u{301}", "’", "'", " ", "  ", "\t", "\u{a0}", "\u{3000}", "\n", "\n"];
    let letters = |text: &str| text.nfd().filter(|c| !c.is_whitespace()).map(plain).collect::<String>();
    seeded(10_000, |rng| {
        let mut random = |most: usize| (0..rng.usize(..most)).map(|_| pick(rng, &PARTS)).collect::<String>();
        let (file, new) = (format!("{}x{}", random(8), random(8)), random(10));
        let respaced = |line: &str| format!("{}{}", pick(rng, &["", " ", "\t"]), line.trim());
        let old = file.nfc().map(plain).collect::<String>().split('\n').map(respaced).collect::<Vec<_>>().join("\n");
        if let Ok(bytes) = edit(file.as_bytes(), &old, &new) {
            assert_eq!(letters(str::from_utf8(&bytes).unwrap()), letters(&new), "{file:?} {old:?} {new:?}");
        }
    });
}
