//! Finds the differences between two texts, and writes them as a unified diff.

use std::fmt::Write;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};
use memchr::memchr_iter;

use super::patch::is_bare_name;

/// How many unchanged lines a diff shows on each side of a change.
const CONTEXT: usize = 3;

/// A range on the old side of a diff, and its counterpart on the new side.
pub(super) struct RangePair {
    pub(super) old: Range<usize>,
    pub(super) new: Range<usize>,
}

/// The runs of `old` that became runs of `new`, in order.
pub(super) fn changed_ranges(old: &[&str], new: &[&str]) -> Vec<RangePair> {
    // Most changes are small, and comparing the common ends is far cheaper than hashing them.
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[head..], &new[head..]);
    let tail = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    let mut input = InternedInput::default();
    input.update_before(old[..old.len() - tail].iter().copied());
    input.update_after(new[..new.len() - tail].iter().copied());
    let diff = Diff::compute(Algorithm::Myers, &input);
    let after_head = |range: Range<u32>| head + range.start as usize..head + range.end as usize;
    diff.hunks().map(|hunk| RangePair { old: after_head(hunk.before), new: after_head(hunk.after) }).collect()
}

/// The changes to a large file in which each line kept its position, as after most uses of `replace_all`.
///
/// A real diff would hash every line, which outgrows the processor's cache. Returns `None` for a small file, and after
/// a long run of differences, which suggests that lines have shifted after all.
fn changed_in_place(old: &[&str], new: &[&str]) -> Option<Vec<RangePair>> {
    const LARGE_FILE: usize = 10_000;
    const LONG_RUN: usize = 16;
    if old.len() != new.len() || old.len() < LARGE_FILE {
        return None;
    }
    let differing: Vec<_> = (0..old.len()).filter(|at| old[*at] != new[*at]).collect();
    let mut changes = Vec::new();
    for run in differing.chunk_by(|a, b| a + 1 == *b) {
        if run.len() > LONG_RUN {
            return None;
        }
        let lines = run[0]..run[0] + run.len();
        changes.push(RangePair { old: lines.clone(), new: lines });
    }
    Some(changes)
}

/// Writes a diff that `patch` and `git apply` accept. A name of `None` stands for a file that does not exist.
pub(crate) fn unified_diff(old_name: Option<&str>, new_name: Option<&str>, old: &str, new: &str) -> String {
    let hunks = hunks(old, new);
    if hunks.is_empty() {
        return hunks;
    }
    format!("--- {}\n+++ {}\n{hunks}", label("a/", old_name), label("b/", new_name))
}

/// Writes the part of a diff that follows the files' names.
pub(super) fn hunks(old: &str, new: &str) -> String {
    let (head, tail) = unshown_ends(old.as_bytes(), new.as_bytes());
    let head_lines = memchr_iter(b'\n', &old.as_bytes()[..head]).count();
    let [old, new] = [old, new].map(|text| text[head..text.len() - tail].split_inclusive('\n').collect::<Vec<_>>());
    let changes = changed_in_place(&old, &new).unwrap_or_else(|| changed_ranges(&old, &new));
    let mut diff = String::new();
    // Changes whose context would touch share a hunk.
    for hunk in changes.chunk_by(|a, b| b.old.start - a.old.end <= 2 * CONTEXT) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let before = first.old.start.min(CONTEXT);
        let after = (old.len() - last.old.end).min(CONTEXT);
        let old_range = header_range(first.old.start - before..last.old.end + after, head_lines);
        let new_range = header_range(first.new.start - before..last.new.end + after, head_lines);
        let _ = writeln!(diff, "@@ -{old_range} +{new_range} @@");
        let mut shown = first.old.start - before;
        for change in hunk {
            push_marked(&mut diff, ' ', &old[shown..change.old.start]);
            push_marked(&mut diff, '-', &old[change.old.clone()]);
            push_marked(&mut diff, '+', &new[change.new.clone()]);
            shown = change.old.end;
        }
        push_marked(&mut diff, ' ', &old[shown..shown + after]);
    }
    diff
}

/// How many bytes of whole lines, at the start and at the end, are common to both texts and too far from any change
/// to be its context. A small edit to a large file thus splits only a few of its lines.
fn unshown_ends(old: &[u8], new: &[u8]) -> (usize, usize) {
    const STEP: usize = 256;
    let head = old.chunks_exact(STEP).zip(new.chunks_exact(STEP)).take_while(|(a, b)| a == b).count() * STEP;
    let tail = old.rchunks_exact(STEP).zip(new.rchunks_exact(STEP)).take_while(|(a, b)| a == b).count() * STEP;
    // Where lines repeat the two may overlap. The head then wins, as it does in `changed_ranges`.
    let tail = tail.min(old.len().min(new.len()).saturating_sub(head + STEP));
    let last_of_head = memchr_iter(b'\n', &old[..head]).nth_back(CONTEXT);
    let before_tail = memchr_iter(b'\n', &old[old.len() - tail..]).nth(CONTEXT);
    (last_of_head.map_or(0, |at| at + 1), before_tail.map_or(0, |at| tail - at - 1))
}

/// One side of a `@@` line, for `lines` that follow `skipped` others. Lines count from 1, and an empty range names the
/// line before it.
fn header_range(lines: Range<usize>, skipped: usize) -> String {
    let start = skipped + if lines.is_empty() { lines.start } else { lines.start + 1 };
    format!("{start},{}", lines.len())
}

/// A file's name as it stands after `---` or `+++`, in quotes if it would otherwise be misread.
fn label(prefix: &str, name: Option<&str>) -> String {
    let Some(name) = name else { return "/dev/null".into() };
    let name = if std::path::Path::new(name).has_root() { name.to_owned() } else { format!("{prefix}{name}") };
    if !name.contains(['\n', '\r', '\t', '"', '\\']) && is_bare_name(&name) {
        return name;
    }
    let escaped = name.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t"))
}

fn push_marked(diff: &mut String, mark: char, lines: &[&str]) {
    for line in lines {
        diff.push(mark);
        diff.push_str(line);
        if !line.ends_with('\n') {
            diff.push_str("\n\\ No newline at end of file\n");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_anywhere_in_a_long_file_has_its_numbers_and_its_context() {
        let lines: Vec<_> = (0..200).map(|number| format!("l\u{ed}ne {number}\n")).collect();
        for at in 0..lines.len() {
            let mut edited = lines.clone();
            edited[at] = "new\n".into();
            let (start, end) = (at.saturating_sub(CONTEXT), lines.len().min(at + 1 + CONTEXT));
            let context = |lines: &[String]| lines.iter().map(|line| format!(" {line}")).collect::<String>();
            let (before, after) = (context(&lines[start..at]), context(&lines[at + 1..end]));
            let range = format!("{},{}", start + 1, end - start);
            let expected = format!("@@ -{range} +{range} @@\n{before}-{}+new\n{after}", lines[at]);
            assert_eq!(hunks(&lines.concat(), &edited.concat()), expected);
        }
    }

    #[test]
    fn a_line_that_is_added_among_its_likes_comes_last() {
        assert_eq!(hunks(&"a\n".repeat(1000), &"a\n".repeat(1001)), "@@ -998,3 +998,4 @@\n a\n a\n a\n+a\n");
    }
}
