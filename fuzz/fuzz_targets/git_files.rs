//! Checks git's ignore patterns against a plain matcher that follows `man gitignore`, and the reader of its index.
//!
//! The input is an index. Or it is a pattern on the first line, and a path on each later one.

#![no_main]

mod support;

// These files need nothing else of the core, so they are compiled here and stay private there.
#[path = "../../core/src/workspace/ignores/rules.rs"]
mod rules;
#[path = "../../core/src/workspace/ignores/tracked.rs"]
mod tracked;

use std::path::Path;

use rules::Rules;
use tracked::Tracked;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if input.starts_with(b"DIRC") {
        for hash_bytes in [20, 32] {
            load_index(input, hash_bytes).has(b"src/a");
        }
        return;
    }
    let Some((pattern, paths)) = str::from_utf8(input).ok().and_then(|text| text.split_once('\n')) else { return };
    let is_name = |name: &str| !matches!(name, "" | "." | "..") && !name.contains('\0');
    let mut paths: Vec<_> = paths.split('\n').filter(|path| path.split('/').all(is_name)).take(8).collect();
    paths.sort_unstable();
    a_pattern_matches_what_git_says(pattern, &paths);
    an_index_gives_back_its_paths(&paths);
});

fn a_pattern_matches_what_git_says(line: &str, paths: &[&str]) {
    let rules = Rules::new(&[format!("kept\n{line}")], false).expect("one pattern has cost a file its others");
    assert!(rules.ignores(b"kept", true).is_some());

    // The plain matcher knows neither the rules for a line's two ends nor named classes, and it backtracks.
    let is_plain = !line.starts_with(['#', '!']) && !line.ends_with([' ', '\r', '/']) && !line.contains("[:");
    if !is_plain || !line.is_ascii() || line.contains('\0') || line.matches('*').count() > 5 {
        return;
    }
    for path in paths.iter().filter(|path| path.len() < 30 && !path.ends_with("kept")) {
        let compared = if line.contains('/') { path } else { path.rsplit('/').next().unwrap() };
        let expected = matches(line.strip_prefix('/').unwrap_or(line).as_bytes(), compared.as_bytes(), true);
        assert_eq!(rules.ignores(path.as_bytes(), false).is_some(), expected, "{line:?} for {path:?}");
    }
}

/// `starts_name` says whether the pattern is at its start or just after a slash.
fn matches(pattern: &[u8], text: &[u8], starts_name: bool) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        ([b'*', ..], _) => {
            let stars = pattern.iter().take_while(|byte| **byte == b'*').count();
            let is_double = stars > 1 && starts_name;
            match &pattern[stars..] {
                [] if is_double => true,
                [b'/', rest @ ..] if is_double => {
                    (0..=text.len()).any(|at| (at == 0 || text[at - 1] == b'/') && matches(rest, &text[at..], true))
                }
                rest => {
                    let name_length = text.iter().take_while(|byte| **byte != b'/').count();
                    (0..=name_length).any(|at| matches(rest, &text[at..], false))
                }
            }
        }
        (_, []) | ([b'\\'], _) => false,
        ([b'?', rest @ ..], [first, text @ ..]) => *first != b'/' && matches(rest, text, false),
        ([b'[', rest @ ..], [first, text @ ..]) => {
            *first != b'/' && after_class(rest, *first).is_some_and(|rest| matches(rest, text, false))
        }
        ([b'\\', wanted, rest @ ..] | [wanted, rest @ ..], [first, text @ ..]) => {
            wanted == first && matches(rest, text, *first == b'/')
        }
    }
}

/// What follows the class that `pattern` starts in, if the class is closed and takes `byte`.
fn after_class(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let member = |rest: &mut &[u8]| match *rest.split_off_first()? {
        b'\\' => rest.split_off_first().copied(),
        plain => Some(plain),
    };
    let is_negated = matches!(pattern, [b'!' | b'^', ..]);
    let mut rest = &pattern[usize::from(is_negated)..];
    let mut is_member = false;
    loop {
        let low = member(&mut rest)?;
        is_member |= byte == low;
        if matches!(rest, [b'-', end, ..] if *end != b']') {
            rest = &rest[1..];
            is_member |= (low..=member(&mut rest)?).contains(&byte);
        }
        if let [b']', after @ ..] = rest {
            return (is_member != is_negated).then_some(after);
        }
    }
}

fn an_index_gives_back_its_paths(paths: &[&str]) {
    for version in [2, 4] {
        let tracked = load_index(&write_index(paths, version), 20);
        for path in paths {
            for end in 1..=path.len() {
                let start = &path.as_bytes()[..end];
                let covers = |path: &&str| matches!(path.as_bytes().strip_prefix(start), Some([] | [b'/', ..]));
                assert_eq!(tracked.has(start), paths.iter().any(covers), "{start:?} in version {version}");
            }
        }
    }
}

/// Writes an index as `man gitformat-index` describes it, with zeros for all but the paths.
fn write_index(paths: &[&str], version: u32) -> Vec<u8> {
    const HEADER_BYTES: usize = 62;
    let mut index = [*b"DIRC", version.to_be_bytes(), (paths.len() as u32).to_be_bytes()].concat();
    let mut previous: &[u8] = b"";
    for path in paths.iter().map(|path| path.as_bytes()) {
        index.extend([0; HEADER_BYTES]);
        if version == 4 {
            let shared = previous.iter().zip(path).take_while(|(left, right)| left == right).count();
            let dropped = previous.len() - shared;
            if dropped >= 128 {
                index.push(0x80 | (dropped / 128 - 1) as u8);
            }
            index.push((dropped % 128) as u8);
            index.extend([&path[shared..], b"\0"].concat());
        } else {
            index.extend(path);
            index.extend(vec![0; 8 - (HEADER_BYTES + path.len()) % 8]);
        }
        previous = path;
    }
    index
}

fn load_index(index: &[u8], hash_bytes: usize) -> Tracked {
    let file = support::folder().join("index");
    std::fs::write(&file, index).unwrap();
    Tracked::load(&file, hash_bytes).unwrap()
}

/// `tracked` reads its file through this. The file is removed, because overwriting it would make ext4 wait for the disk.
fn read_bytes(file: &Path, _max_bytes: u64) -> std::io::Result<Option<Vec<u8>>> {
    let bytes = std::fs::read(file)?;
    std::fs::remove_file(file)?;
    Ok(Some(bytes))
}
