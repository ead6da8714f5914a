//! Applies one file's hunks.
//!
//! All hunks are located in the original file first, so none can match lines that another has added. They are then
//! sorted, and the new text is built in one pass. Context only locates a hunk, so these two may share `b`:
//!
//! ```text
//! @@        @@
//! -a         b
//! +A        -c
//!  b        +C
//! ```
//!
//! Context lines are always copied from the file. Added lines get the file's indentation, spelling and line endings.

use std::ops::Range;

use super::Hunk;
use super::locate::Locator;
use crate::outcome::{Result, error};
use crate::text::adapt::adapt;
use crate::text::indent::{IndentPair, NEARBY_LINES, Reindent, Style, columns, indent_of, indent_pairs, is_blank};
use crate::text::lines::{Line, lines};
use crate::text::rewrite::{Mark, OutputLine, rewrite};
use crate::text::{Check, Document};

const BOM: char = '\u{feff}';

/// Returns the bytes of a file after `hunks`. Placing each hunk can take a pass over the file, so `check` may stop that.
pub(crate) fn apply(bytes: &[u8], hunks: &[Hunk<'_>], check: Check<'_>) -> Result<Vec<u8>> {
    let mut document = Document::open(bytes)?;
    // Git sees a BOM as part of the first line, and a file with CR line ends as one line. If the old lines show that
    // the patch was made that way, the file is read that way too.
    let old_lines = || hunks.iter().flat_map(Hunk::old_lines);
    let includes_bom = document.format.bom && old_lines().any(|line| line.starts_with(BOM));
    let cr_lines = document.format.cr_lines && !old_lines().any(|line| line.contains('\r'));
    if !includes_bom {
        let text = apply_to_text(&document.text, cr_lines, hunks, check)?;
        return document.save(document.format.without_bom(text));
    }
    let text = apply_to_text(&format!("{BOM}{}", document.text), cr_lines, hunks, check)?;
    document.format.bom = text.starts_with(BOM) || document.format.is_utf16();
    document.save(document.format.without_bom(text))
}

/// A hunk and its place in the file.
struct Placed<'h, 'a> {
    hunk: &'h Hunk<'a>,
    /// The hunk's position in the patch, from 1.
    number: usize,
    /// The file's lines that the hunk's old lines match.
    span: Range<usize>,
    /// The part of `span` without the leading and the trailing context.
    changed: Range<usize>,
}

/// Locates every hunk, and returns those that change something, in the file's order.
fn place_hunks<'h, 'a>(file: &[Line<'_>], hunks: &'h [Hunk<'a>], check: Check<'_>) -> Result<Vec<Placed<'h, 'a>>> {
    let mut locator = Locator::new(file, check);
    let mut placed = Vec::with_capacity(hunks.len());
    for (index, hunk) in hunks.iter().enumerate() {
        let number = index + 1;
        if hunk.body.is_empty() {
            continue;
        }
        if hunk.is_unplaced_addition() && index > 0 && hunks[index - 1].is_only_context() {
            return Err(error!(
                Ambiguous,
                "hunk {number} only adds lines, and the hunk before it only has context. Join the two, or end it with `*** End of File` to append."
            ));
        }
        let start = locator.place(hunk).map_err(|error| error.within(format_args!("hunk {number}")))?;
        if hunk.changes_something() {
            let end = start + hunk.old_lines().count();
            let leading = hunk.body.iter().take_while(|(mark, _)| *mark == Mark::Keep).count();
            let trailing = hunk.body.iter().rev().take_while(|(mark, _)| *mark == Mark::Keep).count();
            placed.push(Placed { hunk, number, span: start..end, changed: start + leading..end - trailing });
        }
    }
    placed.sort_by_key(|placed| (placed.changed.start, placed.number));
    Ok(placed)
}

fn apply_to_text<'a>(text: &'a str, cr_lines: bool, hunks: &[Hunk<'a>], check: Check<'_>) -> Result<String> {
    let file: Vec<Line<'_>> = lines(text, cr_lines).collect();
    // Lines may be added after a last line that has no ending, so every line gets one until the text is whole.
    let last_ending = file.iter().map(|line| line.ending).rfind(|ending| !ending.is_empty()).unwrap_or("\n");
    let ending_of = |at: usize| match file.get(at) {
        Some(line) if !line.ending.is_empty() => line.ending,
        _ => last_ending,
    };
    let unchanged = |at: usize| OutputLine { body: file[at].body.into(), ending: ending_of(at) };
    let mut has_final_newline = file.last().is_none_or(|line| !line.ending.is_empty());

    let mut patched = String::with_capacity(text.len());
    let mut final_ending = "";
    let mut push = |line: OutputLine<'a>| {
        patched.push_str(&line.body);
        patched.push_str(line.ending);
        final_ending = line.ending;
    };
    let (mut copied, mut indent_bytes) = (0, 0);
    for Placed { hunk, number, span, changed } in place_hunks(&file, hunks, check)? {
        if changed.start < copied {
            return Err(error!(
                InvalidArguments,
                "hunk {number} changes lines that another hunk changes too. Merge the two."
            ));
        }
        let neighbour_ending = ending_of(span.end.saturating_sub(1));
        let mut new_lines = rewrite_span(&file, span.clone(), hunk, neighbour_ending, &mut indent_bytes)
            .map_err(|error| error.within(format_args!("hunk {number}")))?;
        let without_context = changed.start - span.start..new_lines.len() - (span.end - changed.end);
        (copied..changed.start).map(unchanged).for_each(&mut push);
        new_lines.drain(without_context).for_each(&mut push);
        copied = changed.end;
        if span.end == file.len() && (hunk.old_lacks_newline || hunk.new_lacks_newline) {
            has_final_newline = !hunk.new_lacks_newline;
        }
    }
    (copied..file.len()).map(unchanged).for_each(push);

    if !has_final_newline {
        patched.truncate(patched.len() - final_ending.len());
    }
    Ok(patched)
}

/// The lines that replace the file's `span`, context included. `indent_bytes` is the total for
/// [`Reindent::check_size`].
fn rewrite_span<'a>(
    file: &[Line<'a>],
    span: Range<usize>,
    hunk: &Hunk<'a>,
    neighbour_ending: &'a str,
    indent_bytes: &mut usize,
) -> Result<Vec<OutputLine<'a>>> {
    let found = &file[span.clone()];
    let script: Vec<_> =
        hunk.body.iter().map(|&(mark, line)| (mark, line.strip_suffix('\r').unwrap_or(line))).collect();
    let reindent = infer_indent(file, span, &script)?;
    if let Some(reindent) = &reindent {
        reindent.check_size(&script, indent_bytes)?;
    }
    // A last line may end in a CR with no LF. The script has lost that CR, which must not pass for trailing space.
    let mut compared = found.to_vec();
    if let Some(last) = compared.last_mut()
        && last.ending.is_empty()
    {
        last.body = last.body.strip_suffix('\r').unwrap_or(last.body);
    }
    let adapted = adapt(&script, &compared, reindent.as_ref(), None)?;
    let mut lines = rewrite(found, adapted, neighbour_ending);
    if spells_out_endings(hunk, found) {
        use_given_endings(hunk, &mut lines);
    }
    Ok(lines)
}

/// Whether the hunk has CRs, and its old lines have them exactly where the file does, as in a diff that git made.
fn spells_out_endings(hunk: &Hunk<'_>, found: &[Line<'_>]) -> bool {
    let mut old = found.iter().zip(hunk.old_lines());
    hunk.body.iter().any(|(_, line)| line.ends_with('\r'))
        && old.all(|(line, given)| line.ending.is_empty() || given.ends_with('\r') == (line.ending == "\r\n"))
}

/// Ends each added line among `lines` as the hunk does.
fn use_given_endings(hunk: &Hunk<'_>, lines: &mut [OutputLine<'_>]) {
    let new_side = hunk.body.iter().filter(|(mark, _)| *mark != Mark::Remove);
    for (at, (mark, given)) in new_side.enumerate() {
        if *mark != Mark::Add {
            continue;
        }
        let has_cr = given.ends_with('\r');
        lines[at].ending = if has_cr { "\r\n" } else { "\n" };
        // The ending of a last line with no newline is dropped, so its CR has to be part of the text.
        if has_cr && hunk.new_lacks_newline && at + 1 == lines.len() {
            lines[at].body.to_mut().push('\r');
        }
    }
}

/// Works out how to indent the added lines of `script`, whose other lines match the file's `span`.
fn infer_indent<'a>(file: &[Line<'a>], span: Range<usize>, script: &[(Mark, &'a str)]) -> Result<Option<Reindent<'a>>> {
    let old: Vec<_> = script.iter().filter(|(mark, _)| *mark != Mark::Add).collect();
    let mut pairs = indent_pairs(old.iter().zip(&file[span.clone()]).map(|((_, given), line)| (*given, line.body)));
    if pairs.iter().all(|pair| pair.given == pair.found) {
        return Ok(None);
    }
    let nearby = span.start.saturating_sub(NEARBY_LINES)..file.len().min(span.end + NEARBY_LINES);
    let style = Style::of(file[nearby].iter().map(|line| line.body));

    // If an indented context line lacks its marker, the parser took its first space for one, and it is one space short.
    // The caller may also have written each `-` and `+` over a line's first space, so that those lines are short too.
    let is_context = |pair: &IndentPair<'_>| old[pair.position].0 == Mark::Keep;
    let is_one_short = |pair: &IndentPair<'_>| pair.found.strip_prefix(' ') == Some(pair.given);
    if let Some(&short_context) = pairs.iter().find(|pair| is_context(pair) && is_one_short(pair)) {
        let indented_removal = pairs.iter().find(|pair| !is_context(pair) && !pair.found.is_empty());
        let are_all_short = match indented_removal {
            Some(removed) => is_one_short(removed),
            None => are_added_lines_short(script, short_context, style)?,
        };
        if are_all_short {
            // A line at the margin has no space to lose. This pair keeps new lines at the margin there.
            pairs.push(IndentPair { position: span.len(), given: "", found: "" });
        } else {
            for pair in pairs.iter_mut().filter(|pair| is_context(pair) && is_one_short(pair)) {
                pair.given = pair.found;
            }
        }
    }
    let new_side = script.iter().filter(|(mark, _)| *mark != Mark::Remove);
    Ok(Reindent::infer(pairs, style, new_side.map(|(_, line)| *line)))
}

/// Whether the added lines are one space short, as the `context` line is. They are if it takes one more space to put
/// the first indented one a whole number of levels from that line.
fn are_added_lines_short(script: &[(Mark, &str)], context: IndentPair<'_>, style: Style) -> Result<bool> {
    let mut added = script.iter().filter(|(mark, line)| *mark == Mark::Add && !is_blank(line));
    let Some((_, line)) = added.find(|(_, line)| !indent_of(line).is_empty()) else { return Ok(false) };
    let level = style.level();
    let is_on_a_level = |depth: usize| depth.abs_diff(columns(context.found, level)).is_multiple_of(level);
    let depth = columns(line, level);
    if is_on_a_level(depth) {
        return Ok(false);
    }
    if is_on_a_level(depth + 1) {
        return Ok(true);
    }
    Err(error!(
        Ambiguous,
        "its context lines lack their marker, so it is unclear how deep the added lines belong. Put a space before each context line."
    ))
}
