//! Line differences, and their unified form.

use std::fmt::Write;
use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

use super::patch::is_bare_name;

const CONTEXT: usize = 3;

/// The runs of `old` that became runs of `new`, in order.
pub(super) fn changed_ranges(old: &[&str], new: &[&str]) -> Vec<(Range<usize>, Range<usize>)> {
    // Most changes are small, and comparing the common ends is far cheaper than hashing them.
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[head..], &new[head..]);
    let tail = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    let mut input = InternedInput::default();
    input.update_before(old[..old.len() - tail].iter().copied());
    input.update_after(new[..new.len() - tail].iter().copied());
    let place = |range: Range<u32>| head + range.start as usize..head + range.end as usize;
    Diff::compute(Algorithm::Myers, &input).hunks().map(|hunk| (place(hunk.before), place(hunk.after))).collect()
}

/// The changes, if a large file kept each line in its place, as after most `replace_all`s. Hashing all of
/// its lines would outgrow the cache. A long run of differences suggests that lines have shifted after all.
fn changed_in_place(old: &[&str], new: &[&str]) -> Option<Vec<(Range<usize>, Range<usize>)>> {
    const LARGE: usize = 10_000;
    const LONG_RUN: usize = 16;
    if old.len() != new.len() || old.len() < LARGE {
        return None;
    }
    let differing: Vec<_> = (0..old.len()).filter(|at| old[*at] != new[*at]).collect();
    let runs = differing.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len());
    runs.map(|run| (run.len() <= LONG_RUN).then(|| (run.clone(), run))).collect()
}

/// A diff that `patch` and `git apply` accept. A name of `None` is a file that is not there.
pub(crate) fn unified_diff(old_name: Option<&str>, new_name: Option<&str>, old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let changes = changed_in_place(&old, &new).unwrap_or_else(|| changed_ranges(&old, &new));
    if changes.is_empty() {
        return String::new();
    }
    let mut diff = format!("--- {}\n+++ {}\n", label("a/", old_name), label("b/", new_name));
    for group in changes.chunk_by(|a, b| b.0.start - a.0.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (before, after) = (first.0.start.min(CONTEXT), (old.len() - last.0.end).min(CONTEXT));
        let span = |start: usize, end: usize| {
            let length = end + after - (start - before);
            format!("{},{length}", start - before + usize::from(length > 0))
        };
        let _ = writeln!(diff, "@@ -{} +{} @@", span(first.0.start, last.0.end), span(first.1.start, last.1.end));
        let mut shown = first.0.start - before;
        for (removed, added) in group {
            push_lines(&mut diff, ' ', &old[shown..removed.start]);
            push_lines(&mut diff, '-', &old[removed.clone()]);
            push_lines(&mut diff, '+', &new[added.clone()]);
            shown = removed.end;
        }
        push_lines(&mut diff, ' ', &old[shown..shown + after]);
    }
    diff
}

fn label(prefix: &str, name: Option<&str>) -> String {
    let Some(name) = name else { return "/dev/null".into() };
    let name = if name.starts_with('/') { name.to_owned() } else { format!("{prefix}{name}") };
    if !name.contains(['\n', '\r', '\t', '"', '\\']) && is_bare_name(&name) {
        return name;
    }
    let escaped = name.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace('\n', "\\n").replace('\r', "\\r").replace('\t', "\\t"))
}

fn push_lines(diff: &mut String, mark: char, lines: &[&str]) {
    for line in lines {
        diff.push(mark);
        diff.push_str(line);
        if !line.ends_with('\n') {
            diff.push_str("\n\\ No newline at end of file\n");
        }
    }
}
