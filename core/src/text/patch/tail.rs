//! Decides what the lines after a hunk's last marked line are.
//!
//! They may belong to the hunk and lack their marker, or be prose about the patch, or close what the patch was sent in:
//!
//! ```text
//! @@ -1 +1,2 @@               @@ -1 +1 @@
//! -a = 1                      -a = 1
//! +a = 2                      +a = 2
//! b = 3
//!                             This doubles the limit.
//! ```
//!
//! The counts and the look of the text decide. On the left `b = 3` stays in the hunk, and on the right the sentence is
//! prose. Doubtful text stays in the hunk, which is the safe side: it must then be in the file, or the patch is
//! refused.

use super::header::Counts;
use crate::text::indent::is_blank;

pub(super) const FENCE: &str = "```";

/// What the diff was sent in: a Markdown code fence, a tag such as `<patch>`, or a here-document.
#[derive(Clone, Copy, Default)]
pub(super) struct Wrapper<'a> {
    pub(super) in_fence: bool,
    /// A line before the diff that may open a tag or a here-document.
    pub(super) opening: &'a str,
}

impl Wrapper<'_> {
    pub(super) fn is_closed_by(self, line: &str) -> bool {
        if [FENCE, "~~~", "*** End "].iter().any(|start| line.starts_with(start)) {
            return true;
        }
        // `</patch>` closes `<patch>`, and `EOF` closes `<<'EOF'`.
        let name = line.trim().trim_start_matches("</").trim_end_matches('>');
        let mut opened = self.opening.split('<').skip(1).map(|rest| rest.trim_start_matches([' ', '-', '\'', '"']));
        !name.is_empty() && opened.any(|rest| rest.split(['>', ' ', '\'', '"']).next() == Some(name))
    }
}

pub(super) enum Tail<'a> {
    /// This many of the lines belong to the hunk.
    Body(usize),
    /// The lines are prose, and this is the first of them.
    Prose(&'a str),
}

/// Classifies `rest`, which follows the `marked` lines of a hunk whose header gave these `counts`.
pub(super) fn classify<'a>(
    marked: &[&str],
    rest: &[&'a str],
    counts: Option<Counts>,
    wrapper: Wrapper<'_>,
) -> Tail<'a> {
    let rest = &rest[..length_inside_wrapper(marked, rest, wrapper)];
    let blanks = rest.iter().take_while(|line| is_blank(line)).count();
    let seen = Counts::of(marked);
    let missing = counts.unwrap_or_default().saturating_sub(seen);
    let last_marked = marked.last().copied().unwrap_or_default();
    let Some(last_text) = rest.iter().rposition(|line| !is_blank(line)) else {
        // Blank lines alone belong to the hunk only as added lines that the counts ask for.
        let are_added = last_marked.starts_with('+') && missing.old == 0 && missing.new <= blanks;
        return Tail::Body(if are_added { missing.new } else { 0 });
    };

    let text = rest[blanks].trim_end();
    // Some of the blank lines before the text may be context.
    let with_context = |lines: usize| Counts { old: seen.old + lines, new: seen.new + lines };
    let are_counts_met = (0..=blanks).any(|lines| counts == Some(with_context(lines)));
    // If the hunk itself ends by adding a sentence, one more may well be meant for the file.
    let is_remark = is_sentence(text) && !last_marked.strip_prefix('+').is_some_and(is_sentence);
    let is_prose = if !are_counts_met {
        blanks > 0 && is_remark && missing.new <= missing.old && !wrapper.in_fence
    } else if !last_marked.starts_with(['+', '-']) {
        // The hunk has closed with context, and new lines are seldom put after that.
        blanks > 0 || is_sentence(text) || !is_code(text)
    } else if wrapper.in_fence {
        false
    } else if blanks == 0 {
        is_remark
    } else {
        is_sentence(text) || is_title(text)
    };
    if is_prose { Tail::Prose(text) } else { Tail::Body(last_text + 1) }
}

/// How many lines of `rest` come before the end of the wrapper, or before dots that stand for the rest of the file.
fn length_inside_wrapper(marked: &[&str], rest: &[&str], wrapper: Wrapper<'_>) -> usize {
    let is_last = |at: usize| rest[at + 1..].iter().all(|line| is_blank(line));
    let added_fences =
        || marked.iter().filter_map(|line| line.strip_prefix('+')).filter(|text| text.starts_with(FENCE));
    let is_end = |at: &usize| match rest[*at] {
        "..." => is_last(*at),
        // With no fence around the diff, this one belongs to a Markdown file. The exception is a stray one at the very
        // end, which closes no fence that the hunk adds.
        line if line.starts_with(FENCE) && !wrapper.in_fence => {
            is_last(*at) && added_fences().count().is_multiple_of(2)
        }
        line => wrapper.is_closed_by(line),
    };
    (0..rest.len()).find(is_end).unwrap_or(rest.len())
}

fn is_sentence(text: &str) -> bool {
    is_capitalised(text) && text.ends_with(['.', ':', '!', '?'])
}

/// Whether `text` is a heading or a label in Markdown, or a sentence that goes on in the next line.
fn is_title(text: &str) -> bool {
    is_capitalised(text.trim_start_matches(['#', '*']).trim_start_matches(' ')) && !is_code(text)
}

/// Whether `text` starts as a sentence does, and unlike `PORT` or `COPY . .`.
fn is_capitalised(text: &str) -> bool {
    let mut letters = text.chars();
    letters.next().is_some_and(char::is_uppercase) && !letters.next().is_some_and(char::is_uppercase)
}

fn is_code(text: &str) -> bool {
    text.contains(" = ") || text.ends_with([';', '{', '}']) || text.ends_with("()")
}
