//! Puts a file's matches on a page, as JSON and as text in grep's format.

use serde_json::{Value, json};

use super::scan::FileMatches;
use crate::builtin::files::listing::ResultPage;

/// Adds the kept matches of the file `path`, before which `skip` were skipped. Returns whether there is room for more.
pub(super) fn add_matches(
    page: &mut ResultPage,
    path: &str,
    matches: &FileMatches,
    skip: usize,
    context_lines: usize,
) -> bool {
    let mut last_shown = 0;
    for (index, &number) in matches.kept.iter().enumerate() {
        let lines_within = |radius: u64| matches.lines.range(number.saturating_sub(radius)..=number + radius);
        // A page's first match always gets in, so it gives up context until it fits.
        let size = |radius| {
            let json_bytes = to_json(path, matches, number, radius).to_string().len();
            json_bytes + lines_within(radius).count() * (path.len() + 8)
        };
        let mut radius = context_lines as u64;
        while page.items.is_empty() && radius > 0 && !page.fits(size(radius)) {
            radius = radius * 3 / 4;
        }

        // The text shows each line once, as grep does, so a match's context stops short of the next match.
        let next_match = matches.kept.get(index + 1).copied().unwrap_or(u64::MAX);
        let mut lines = Vec::new();
        for (&line_number, line) in lines_within(radius) {
            if line_number <= last_shown || line_number >= next_match {
                continue;
            }
            let follows_gap = last_shown == 0 || line_number > last_shown + 1;
            if context_lines > 0 && follows_gap && lines.is_empty() && !page.items.is_empty() {
                lines.push("--".to_owned());
            }
            let mark = if line_number == number { ':' } else { '-' };
            lines.push(format!("{path}{mark}{line_number}{mark}{line}"));
            last_shown = line_number;
        }

        let item = to_json(path, matches, number, radius);
        let text = lines.join("\n");
        let overhead = item.to_string().len().saturating_sub(text.len()) + 1;
        if !page.push(item, &text, overhead) {
            return false;
        }
    }
    page.has_more = skip + matches.kept.len() < matches.count;
    !page.has_more
}

/// Returns the match at line `number`, with `radius` lines on each side.
fn to_json(path: &str, matches: &FileMatches, number: u64, radius: u64) -> Value {
    let lines = |range| matches.lines.range(range).map(|(_, line)| line.as_str()).collect::<Vec<_>>();
    let before = lines(number.saturating_sub(radius)..number);
    let after = lines(number + 1..number + 1 + radius);
    json!({"path": path, "line": number, "text": matches.lines[&number], "before": before, "after": after})
}
