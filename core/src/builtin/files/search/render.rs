//! Puts a file's matches on a page, as JSON and as text in grep's format.

use serde_json::{Value, json};

use super::scan::{FileMatches, KeptMatch};
use crate::builtin::files::listing::{PATH_OVERHEAD, ResultPage};
use crate::text::count;

/// How much longer a file's count is in JSON than as text.
const COUNT_OVERHEAD: usize = 20;

/// Adds the file `path` to a list of files. Returns whether it fitted.
pub(super) fn add_path(page: &mut ResultPage, path: &str) -> bool {
    page.push(path.into(), path, PATH_OVERHEAD)
}

/// Adds the number of matches in the file `path`. Returns whether it fitted.
pub(super) fn add_count(page: &mut ResultPage, path: &str, count: usize) -> bool {
    page.push(json!({"path": path, "count": count}), &format!("{path}:{count}"), COUNT_OVERHEAD)
}

/// Adds the kept matches of the file `path`, before which `skip` were skipped. Returns whether there is room for more.
pub(super) fn add_matches(
    page: &mut ResultPage,
    path: &str,
    matches: &FileMatches,
    skip: usize,
    context_lines: usize,
) -> bool {
    let mut last_shown = 0;
    for (index, mut kept) in matches.kept.iter().copied().enumerate() {
        let KeptMatch { first, last, .. } = kept;
        // A page's first match always gets in, so it gives up context, and then its own lines, until it fits.
        let size = |kept, radius| {
            let json_bytes = to_json(path, matches, kept, radius).to_string().len();
            json_bytes + lines_within(matches, kept, radius).count() * (path.len() + 8)
        };
        let mut radius = context_lines as u64;
        while page.items.is_empty() && radius > 0 && !page.fits(size(kept, radius)) {
            radius = radius * 3 / 4;
        }
        while page.items.is_empty() && kept.last_shown > first && !page.fits(size(kept, radius)) {
            kept.last_shown = first + (kept.last_shown - first) * 3 / 4;
        }

        // The text shows each line once, as grep does, so a match's context stops short of the next match. Only a
        // line on which one match ends and the next one starts is shown with both.
        let next_match = matches.kept.get(index + 1).map_or(u64::MAX, |next| next.first.max(last + 1));
        last_shown = last_shown.min(first - 1);
        let mut lines = Vec::new();
        for (&line_number, line) in lines_within(matches, kept, radius) {
            if line_number <= last_shown || line_number >= next_match {
                continue;
            }
            let follows_gap = last_shown == 0 || line_number > last_shown + 1;
            if context_lines > 0 && follows_gap && lines.is_empty() && !page.items.is_empty() {
                lines.push("--".to_owned());
            }
            let mark = if (first..=last).contains(&line_number) { ':' } else { '-' };
            lines.push(format!("{path}{mark}{line_number}{mark}{line}"));
            if line_number == kept.last_shown {
                lines.extend(omission(kept));
            }
            last_shown = line_number;
        }

        let item = to_json(path, matches, kept, radius);
        let text = lines.join("\n");
        let overhead = item.to_string().len().saturating_sub(text.len()) + 1;
        if !page.push(item, &text, overhead) {
            return false;
        }
    }
    page.has_more = skip + matches.kept.len() < matches.count;
    !page.has_more
}

/// The lines to show of a match, with `radius` lines on each side.
fn lines_within(matches: &FileMatches, kept: KeptMatch, radius: u64) -> impl Iterator<Item = (&u64, &String)> {
    let up_to_omission = matches.lines.range(kept.first.saturating_sub(radius)..=kept.last_shown);
    up_to_omission.chain(matches.lines.range(kept.last + 1..kept.last + 1 + radius))
}

/// Says how many of a match's lines are not shown, if there are any.
fn omission(kept: KeptMatch) -> Option<String> {
    let omitted = (kept.last - kept.last_shown) as usize;
    (omitted > 0).then(|| format!("[... {}, to line {} ...]", count(omitted, "more line"), kept.last))
}

/// Returns a match, with `radius` lines on each side.
fn to_json(path: &str, matches: &FileMatches, kept: KeptMatch, radius: u64) -> Value {
    let KeptMatch { first, last_shown, last } = kept;
    let lines = |range| matches.lines.range(range).map(|(_, line)| line.as_str()).collect::<Vec<_>>();
    let before = lines(first.saturating_sub(radius)..first);
    let after = lines(last + 1..last + 1 + radius);
    let omission = omission(kept);
    let mut own_lines = lines(first..last_shown + 1);
    own_lines.extend(omission.as_deref());
    let mut item = json!({"path": path, "line": first, "text": own_lines.join("\n"), "before": before, "after": after});
    if last > first {
        item["end_line"] = last.into();
    }
    item
}
