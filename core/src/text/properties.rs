//! Property tests of decoding, editing and patching, on random input. A failure names the seed that reproduces it.

use std::io::Read;

use fastrand::Rng;

use super::guess::SAMPLE;
use super::lines::LfText;
use super::{Document, Format, TextStream, patch, replace, unified_diff};
use crate::outcome::Result;

const ENDINGS: [&[&str]; 4] = [&["\n"], &["\r\n"], &["\r"], &["\n", "\r\n"]];

/// Each encoding, with words that it can hold and from which it can be detected.
const LANGUAGES: [(&str, &str); 7] = [
    ("utf-8", "naïve 日本語 🦀"),
    ("utf-8-bom", "naïve 日本語 🦀"),
    ("utf-16le", "naïve 日本語 🦀"),
    ("utf-16be", "naïve 日本語 🦀"),
    ("windows-1252", "café crème déjà vu, très agréable"),
    ("windows-1251", "Привет, это обычный русский текст"),
    ("shift_jis", "これは日本語の表示です"),
];

/// Lines that a parser could take for its own syntax, and lines that differ only loosely.
const AWKWARD: [&str; 18] = [
    "",
    "",
    " ",
    "a",
    "a",
    "b",
    "  a",
    "\ta",
    "a ",
    "é’",
    "é'",
    "-- ",
    "+b",
    "@@ -1 +1 @@",
    "\\ x",
    "```",
    "diff --git a/f b/f",
    "*** End Patch",
];

/// Checks `property` once with each seed below `runs`.
pub(super) fn seeded(runs: u64, property: impl Fn(&mut Rng)) {
    for seed in 0..runs {
        let run = std::panic::AssertUnwindSafe(|| property(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed}");
    }
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn encoded(format: Format, text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    format.encode(text, &mut bytes).unwrap();
    bytes
}

/// Bytes that do not survive decoding and encoding, for the encodings that have any.
fn damage(name: &str) -> &'static [u8] {
    match name {
        "utf-8" | "utf-8-bom" => b"\xFF \xE2\x82 ",
        "utf-16le" => b"\x00\xD8 \x00",
        "utf-16be" => b"\xDC\x00\x00 ",
        // This is a second spelling of a character, and not the one that the encoder writes.
        "shift_jis" => b"\xED\x40",
        _ => b"",
    }
}

/// Numbered lines, as bytes, with the ending of each.
fn numbered_lines(rng: &mut Rng, (name, words): (&str, &str), count: usize) -> Vec<(Vec<u8>, &'static str)> {
    let (format, endings, damaged) = (Format::named(name).unwrap(), pick(rng, &ENDINGS), rng.bool());
    let line = |number| {
        let mut bytes = encoded(format, &format!("{words} "));
        bytes.extend(if damaged && rng.bool() { damage(name) } else { b"" });
        bytes.extend(encoded(format, &format!("<{number}>")));
        (bytes, pick(rng, endings))
    };
    (0..count).map(line).collect()
}

fn file_of(format: Format, lines: &[(Vec<u8>, &str)]) -> Vec<u8> {
    let body = lines.iter().flat_map(|(body, ending)| [body.clone(), encoded(format, ending)]);
    std::iter::once(format.bom_bytes().to_vec()).chain(body).flatten().collect()
}

pub(super) fn edit(bytes: &[u8], old: &str, new: &str) -> Result<Vec<u8>> {
    let document = Document::open(bytes)?;
    document.save(replace(&document.text, document.format, (old, new), false, usize::MAX)?.text)
}

pub(super) fn apply(bytes: &[u8], diff: &str) -> Result<Vec<u8>> {
    let files = patch::parse(diff, &mut |_| String::from_utf8_lossy(bytes).into_owned())?;
    files.iter().try_fold(bytes.to_vec(), |bytes, file| patch::apply(&bytes, &file.hunks, &|| Ok(())))
}

fn awkward_lines(rng: &mut Rng, most: usize) -> Vec<&'static str> {
    (0..rng.usize(..=most)).map(|_| pick(rng, &AWKWARD)).collect()
}

#[test]
fn an_edit_changes_only_its_span_in_every_encoding_and_mix_of_endings() {
    seeded(1500, |rng| {
        let (language, count) = (pick(rng, &LANGUAGES), rng.usize(3..9));
        let format = Format::named(language.0).unwrap();
        let mut lines = numbered_lines(rng, language, count);
        let at = rng.usize(..count);
        let neighbour = if rng.bool() {
            lines[at].1
        } else {
            lines[count - 1].1 = "";
            lines[at.min(count - 2)].1
        };
        let before = file_of(format, &lines);
        let (old, mut new) = (format!("<{at}>"), ["", language.1, "one\ntwo\n\n$0 \\1"][rng.usize(..3)].to_owned());
        new.push('.');
        let kept = lines[at].0.len() - encoded(format, &old).len();
        lines[at].0.splice(kept.., encoded(format, &new.replace('\n', neighbour)));
        assert_eq!(edit(&before, &old, &new).unwrap(), file_of(format, &lines), "{}", language.0);
    });
}

#[test]
fn an_edit_or_patch_across_lines_leaves_their_bytes_and_endings() {
    seeded(1500, |rng| {
        let language = pick(rng, &LANGUAGES);
        let format = Format::named(language.0).unwrap();
        let mut lines = numbered_lines(rng, language, 6);
        let (before, at) = (file_of(format, &lines), rng.usize(1..5));
        let document = Document::open(&before).unwrap();
        let text = LfText::new(&document.text, document.format.cr_lines).text;
        let [above, line, below] = [at - 1, at, at + 1].map(|at| text.lines().nth(at).unwrap());
        lines[at].0 = encoded(format, "new");
        let after = file_of(format, &lines);
        assert_eq!(edit(&before, &[above, line, below].join("\n"), &[above, "new", below].join("\n")).unwrap(), after);
        assert_eq!(apply(&before, &format!("--- f\n+++ f\n@@\n {above}\n-{line}\n+new\n {below}\n")).unwrap(), after);
    });
}

#[test]
fn an_exact_edit_that_leaves_out_no_indentation_is_a_plain_string_replacement() {
    seeded(5000, |rng| {
        let [text, old, new] = [12, 3, 3].map(|most| awkward_lines(rng, most).join("\n"));
        let follows_indent = |(at, _): (usize, &str)| {
            let lead = text[..at].rsplit('\n').next().unwrap();
            !lead.is_empty() && lead.trim().is_empty()
        };
        if !old.is_empty() && text.contains(&old) && !text.match_indices(&old).any(follows_indent) {
            let replaced = replace(&text, Format::UTF_8, (&old, &new), true, usize::MAX).unwrap();
            assert_eq!((replaced.text, replaced.count), (text.replace(&old, &new), text.matches(&old).count()));
        }
    });
}

#[test]
fn a_diff_patches_its_old_side_into_its_new_side() {
    seeded(8000, |rng| {
        let endings = pick(rng, &[ENDINGS[0], ENDINGS[1], ENDINGS[3]]);
        let ended = |rng: &mut Rng, most| -> Vec<_> {
            awkward_lines(rng, most).iter().map(|line| format!("{line}{}", pick(rng, endings))).collect()
        };
        let old = ended(rng, 30);
        let mut new = old.clone();
        for _ in 0..rng.usize(1..4) {
            let start = rng.usize(..=new.len());
            new.splice(start..new.len().min(start + rng.usize(..3)), ended(rng, 2));
        }
        let [old, new] = [old, new].map(|lines| lines.concat() + pick(rng, &["", "", "a"]));
        let diff = unified_diff(Some("f"), Some("f"), &old, &new);
        if old != new {
            assert_eq!(String::from_utf8(apply(old.as_bytes(), &diff).unwrap()).unwrap(), new, "{old:?} {diff:?}");
        }
    });
}

#[test]
fn a_diff_of_a_large_file_round_trips_whether_or_not_its_lines_shift() {
    seeded(6, |rng| {
        let old: String = (0..12_000).map(|number| format!("line {number}\n")).collect();
        let new = old.replace(&format!("{}\n", rng.u8(10..100)), pick(rng, &["!\n", "\n\n"]));
        let diff = unified_diff(Some("f"), Some("f"), &old, &new);
        assert_eq!(diff.matches("\n-line").count(), 120);
        assert!(apply(old.as_bytes(), &diff).unwrap() == new.as_bytes());
    });
}

#[test]
fn a_stream_reads_what_a_document_holds_wherever_its_chunks_end() {
    seeded(150, |rng| {
        let language = pick(rng, &LANGUAGES);
        let format = Format::named(language.0).unwrap();
        let mut lines = numbered_lines(rng, language, 4);
        // The filler stops just short of a chunk's end, so that over all seeds the end falls at every point of the
        // lines.
        let width = encoded(format, "x").len();
        let filler = "x".repeat((SAMPLE * rng.usize(1..3) - rng.usize(..120)) / width);
        lines.splice(..0, [(Vec::new(), lines[0].1), (encoded(format, &filler), lines[1].1)]);
        let bytes = file_of(format, &lines);

        let document = Document::open(&bytes).unwrap();
        let (mut stream, mut streamed) = (TextStream::open(&bytes[..]).unwrap().unwrap(), Vec::new());
        stream.read_to_end(&mut streamed).unwrap();
        assert_eq!(stream.format(), document.format);
        assert!(String::from_utf8_lossy(&streamed) == LfText::new(&document.text, document.format.cr_lines).text);
    });
}

#[test]
fn any_bytes_that_open_as_text_are_saved_unchanged() {
    seeded(4000, |rng| {
        let mut bytes = pick(rng, &[&b""[..], b"", b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF"]).to_vec();
        bytes.extend((0..rng.usize(..24)).map(|_| if rng.bool() { rng.u8(32..) } else { pick(rng, b"ab \r\n") }));
        if let Ok(document) = Document::open(&bytes) {
            assert_eq!(document.save(document.text.to_string()).unwrap(), bytes);
        }
    });
}

#[test]
fn a_garbled_patch_is_applied_or_refused_with_a_reason() {
    const SYNTAX: [&str; 24] = [
        "--- a/f",
        "+++ b/f",
        "+++ /dev/null",
        "@@",
        "@@ a",
        "@@ -0,0 +1 @@",
        "@@ -2,2 +2 @@ b",
        "@@ -4294967295,9 +0,0 @@",
        "diff --git a/é b/é",
        "diff --git \"a/\\3",
        "rename to g",
        "new file mode 100755",
        "*** Begin Patch",
        "*** End Patch",
        "*** Update File: f",
        "*** Add File: g",
        "*** Move to: g",
        "*** End of File",
        " *** End of File",
        "\\ No newline at end of file",
        "```",
        "\r",
        "-\u{feff}a",
        "+a\r",
    ];
    let applied = std::cell::Cell::new(0);
    seeded(20_000, |rng| {
        let (head, tail) = pick(
            rng,
            &[("--- f\n+++ f\n@@\n", ""), ("*** Begin Patch\n*** Update File: f\n", "*** End Patch"), ("", "")],
        );
        let count = rng.usize(..9);
        let line = |_| match rng.u8(..3) {
            0 => format!("{}\n", pick(rng, &SYNTAX)),
            _ => format!("{}{}\n", pick(rng, &[" ", "+", "-"]), pick(rng, &AWKWARD)),
        };
        let diff = format!("{head}{}{tail}", (0..count).map(line).collect::<String>());
        let file =
            pick(rng, &["", "\u{feff}"]).to_owned() + &awkward_lines(rng, 12).join(pick(rng, &["\n", "\r\n", "\r"]));
        match apply(file.as_bytes(), &diff) {
            Ok(_) => applied.set(applied.get() + 1),
            Err(error) => assert!(error.to_string().len() > 20),
        }
    });
    assert!(applied.get() > 200, "too few patches got as far as a file");
}

#[test]
fn a_loose_edit_changes_nothing_but_spacing_beyond_what_it_was_given() {
    let visible = |text: &str| text.chars().filter(|c| !c.is_whitespace()).map(super::fold::plain).collect::<String>();
    let loose = std::cell::Cell::new(0);
    seeded(20_000, |rng| {
        let [text, old, new] = [10, 3, 3].map(|most| {
            let ending = pick(rng, &["\n", "\r\n"]);
            let lines = awkward_lines(rng, most);
            lines
                .iter()
                .map(|line| format!("{}{line}", pick(rng, &["", "  ", "\t", "\u{a0}", "x "])))
                .collect::<Vec<_>>()
                .join(ending)
        });
        if !old.is_empty()
            && let Ok(replaced) = replace(&text, Format::UTF_8, (&old, &new), false, usize::MAX)
        {
            loose.set(loose.get() + usize::from(replaced.loose));
            let [text, old, new, result] = [&text, &old, &new, &replaced.text].map(|text| visible(text));
            let swapped_at =
                |at: usize| text[at..].strip_prefix(&old).map(|rest| format!("{}{new}{rest}", &text[..at]));
            assert!(
                (0..=text.len())
                    .filter(|at| text.is_char_boundary(*at))
                    .filter_map(swapped_at)
                    .any(|text| text == result)
            );
        }
    });
    assert!(loose.get() > 200, "too few matches were loose");
}
