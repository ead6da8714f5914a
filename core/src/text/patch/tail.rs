//! The lines after a hunk's last marked one. They are its own and lack their marker, or prose about the patch, or the
//! end of what the patch was sent in.

use crate::text::indent::is_blank;

pub(super) const FENCE: &str = "```";

/// What the diff was sent in.
#[derive(Clone, Copy, Default)]
pub(super) struct Wrapper<'a> {
    pub(super) in_fence: bool,
    /// A line before the diff that may open a tag or a here-document.
    pub(super) opening: &'a str,
}

impl Wrapper<'_> {
    pub(super) fn is_closed_by(self, line: &str) -> bool {
        let name = line.trim().trim_start_matches("</").trim_end_matches('>');
        let mut opened = self.opening.split('<').skip(1).map(|rest| rest.trim_start_matches([' ', '-', '\'', '"']));
        let is_named = opened.any(|rest| rest.split(['>', ' ', '\'', '"']).next() == Some(name));
        line.starts_with(FENCE)
            || line.starts_with("~~~")
            || line.starts_with("*** End ")
            || (is_named && !name.is_empty())
    }
}

pub(super) enum Tail<'a> {
    /// This many lines belong to the hunk.
    Own(usize),
    /// None does, and this is the first line of the text that is passed over.
    Prose(&'a str),
}

/// The lengths of the old and the new side, with a line that has no marker taken for context.
pub(super) fn count(body: &[&str]) -> [usize; 2] {
    let side = |other: char| body.iter().filter(|line| !line.starts_with(other) && !line.starts_with("\\ ")).count();
    [side('+'), side('-')]
}

/// Reads `rest`, which follows the `marked` lines of a hunk whose header gave these `counts`.
pub(super) fn read<'a>(
    marked: &[&str],
    rest: &[&'a str],
    counts: Option<[usize; 2]>,
    wrapper: Wrapper<'_>,
) -> Tail<'a> {
    let rest = &rest[..text_length(marked, rest, wrapper)];
    let blanks = rest.iter().take_while(|line| is_blank(line)).count();
    let [old, new] = count(marked);
    let [owed_old, owed_new] =
        counts.map_or([0, 0], |[all_old, all_new]| [all_old.saturating_sub(old), all_new.saturating_sub(new)]);
    let last = marked.last().copied().unwrap_or_default();
    let Some(end) = rest.iter().rposition(|line| !is_blank(line)) else {
        let are_added = last.starts_with('+') && owed_old == 0 && owed_new <= blanks;
        return Tail::Own(if are_added { owed_new } else { 0 });
    };

    let text = rest[blanks].trim_end();
    let are_counts_met = (0..=blanks).any(|blanks| counts == Some([old + blanks, new + blanks]));
    // Where the hunk adds sentences itself, one more may well be meant for the file.
    let is_comment = is_sentence(text) && !last.strip_prefix('+').is_some_and(is_sentence);
    let is_prose = match (are_counts_met, blanks) {
        (false, _) => blanks > 0 && is_comment && owed_new <= owed_old && !wrapper.in_fence,
        // New lines are not put after the context that closes a hunk.
        (true, _) if !last.starts_with(['+', '-']) => blanks > 0 || is_sentence(text) || !is_code(text),
        (true, _) if wrapper.in_fence => false,
        (true, 0) => is_comment,
        (true, _) => is_sentence(text) || is_title(text),
    };
    if is_prose { Tail::Prose(text) } else { Tail::Own(end + 1) }
}

/// How many of `rest` come before the end of the wrapper, or before dots that stand for the rest of the file.
fn text_length(marked: &[&str], rest: &[&str], wrapper: Wrapper<'_>) -> usize {
    let is_last = |at: usize| rest[at + 1..].iter().all(|line| is_blank(line));
    let is_added_fence = |line: &&&str| line.strip_prefix('+').is_some_and(|text| text.starts_with(FENCE));
    let ends = |at: &usize| match rest[*at] {
        "..." => is_last(*at),
        // With no fence around the diff, this one is a Markdown file's, unless it is a stray at the very end.
        line if line.starts_with(FENCE) && !wrapper.in_fence => {
            is_last(*at) && marked.iter().filter(is_added_fence).count().is_multiple_of(2)
        }
        line => wrapper.is_closed_by(line),
    };
    (0..rest.len()).find(ends).unwrap_or(rest.len())
}

fn is_sentence(text: &str) -> bool {
    is_capitalised(text) && text.ends_with(['.', ':', '!', '?'])
}

/// A heading or a label in Markdown, or a sentence that goes on in the next line.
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
