//! Applies one file's hunks, in one pass over its lines.

use std::borrow::Cow;
use std::ops::Range;

use super::Hunk;
use super::locate::Locator;
use crate::outcome::{Result, error};
use crate::text::Document;
use crate::text::adapt::adapt;
use crate::text::indent::{NEARBY, Pair, Reindent, Style, columns, indent_of, is_blank, pairs};
use crate::text::lines::{Line, lines};
use crate::text::rewrite::{Mark, push_open, rewrite};

const BOM: char = '\u{feff}';

/// The bytes of a file after `hunks`.
pub(crate) fn apply(bytes: &[u8], hunks: &[Hunk<'_>]) -> Result<Vec<u8>> {
    let mut document = Document::open(bytes)?;
    let body = || hunks.iter().flat_map(|hunk| &hunk.body);
    // Git sees a BOM as part of the first line, and a file with CR line ends as one line.
    let sees_bom = body().any(|(mark, line)| *mark != Mark::Add && line.starts_with(BOM));
    let cr_lines = document.format.cr_lines && !body().any(|(mark, line)| *mark != Mark::Add && line.contains('\r'));
    if !(sees_bom && document.format.bom) {
        let text = apply_to_text(&document.text, cr_lines, hunks)?;
        return document.save(document.format.without_bom(&text));
    }
    let text = apply_to_text(&format!("{BOM}{}", document.text), cr_lines, hunks)?;
    document.format.bom = text.starts_with(BOM) || document.format.is_utf16();
    document.save(text.strip_prefix(BOM).unwrap_or(&text))
}

fn apply_to_text(text: &str, cr_lines: bool, hunks: &[Hunk<'_>]) -> Result<String> {
    let file: Vec<Line<'_>> = lines(text, cr_lines).collect();
    let mut locator = Locator::new(&file);
    let mut placed = Vec::with_capacity(hunks.len());
    for (index, hunk) in hunks.iter().enumerate().filter(|(_, hunk)| !hunk.body.is_empty()) {
        if hunk.is_bare_addition() && index > 0 && hunks[index - 1].is_only_context() {
            return Err(error!(
                Ambiguous,
                "hunk {} only adds lines, and the hunk before it only has context. Join the two, or end it with `*** End of File` to append.",
                index + 1
            ));
        }
        let start = locator.place(hunk).map_err(|error| error.within(format_args!("hunk {}", index + 1)))?;
        // Context only locates a hunk, so neighbouring hunks may share it.
        let is_context = |line: &&(Mark, &str)| line.0 == Mark::Keep;
        if hunk.changes_something() {
            let (leading, trailing) = (
                hunk.body.iter().take_while(is_context).count(),
                hunk.body.iter().rev().take_while(is_context).count(),
            );
            placed.push((start + leading, index, start..start + hunk.old().count(), trailing));
        }
    }
    placed.sort_by_key(|(changed_from, index, ..)| (*changed_from, *index));

    let usual = file.iter().rev().map(|line| line.ending).find(|ending| !ending.is_empty()).unwrap_or("\n");
    let ending_of =
        |line: &Line<'_>| ["\n", "\r\n", "\r"].into_iter().find(|ending| *ending == line.ending).unwrap_or(usual);
    let mut final_newline = file.last().is_none_or(|line| !line.ending.is_empty());
    let (mut result, mut copied, mut indented) = (Vec::with_capacity(file.len()), 0, 0);
    for (changed_from, index, span, trailing) in placed {
        let hunk = &hunks[index];
        if changed_from < copied {
            return Err(error!(
                InvalidArguments,
                "hunk {} changes lines that another hunk changes too. Merge the two.",
                index + 1
            ));
        }
        let neighbour = file.get(span.end.saturating_sub(1)).map_or(usual, ending_of);
        let mut lines = rewrite_span(&file, span.clone(), hunk, neighbour, &mut indented)
            .map_err(|error| error.within(format_args!("hunk {}", index + 1)))?;
        lines.truncate(lines.len() - trailing);
        result.extend(file[copied..changed_from].iter().map(|line| (line.body.into(), ending_of(line))));
        result.extend(lines.drain(changed_from - span.start..));
        copied = span.end - trailing;
        if span.end == file.len() && (hunk.old_lacks_newline || hunk.new_lacks_newline) {
            final_newline = !hunk.new_lacks_newline;
        }
    }
    result.extend(file[copied..].iter().map(|line| (line.body.into(), ending_of(line))));

    let mut patched = String::with_capacity(text.len());
    push_open(&mut patched, &result);
    patched.push_str(result.last().filter(|_| final_newline).map_or("", |line| line.1));
    Ok(patched)
}

fn rewrite_span<'a>(
    file: &[Line<'a>],
    span: Range<usize>,
    hunk: &Hunk<'a>,
    neighbour: &'a str,
    indented: &mut usize,
) -> Result<Vec<(Cow<'a, str>, &'a str)>> {
    let found = &file[span.clone()];
    let has_cr = |line: &str| line.ends_with('\r');
    // A hunk that spells out the CRs of its old lines means its new lines' endings as written too.
    let agrees = found
        .iter()
        .zip(hunk.old())
        .all(|(line, old)| line.ending.is_empty() || has_cr(old) == (line.ending == "\r\n"));
    let literal = agrees && hunk.body.iter().any(|(_, line)| has_cr(line));
    let script: Vec<_> =
        hunk.body.iter().map(|&(mark, line)| (mark, line.strip_suffix('\r').unwrap_or(line))).collect();
    let reindent = learn_indent(file, span, &script)?;
    reindent.iter().try_for_each(|reindent| reindent.afford(&script, indented))?;
    // A last line may end in a CR with no LF. The script has lost that CR, which must not pass for trailing space.
    let mut compared = found.to_vec();
    if let Some(last) = compared.last_mut().filter(|line| line.ending.is_empty()) {
        last.body = last.body.strip_suffix('\r').unwrap_or(last.body);
    }
    let mut lines = rewrite(found, adapt(&script, &compared, reindent.as_ref(), None)?, neighbour);
    if literal {
        let new_side = hunk.body.iter().filter(|(mark, _)| *mark != Mark::Remove);
        let last = lines.len().saturating_sub(1);
        for (at, (line, (_, given))) in
            lines.iter_mut().zip(new_side).enumerate().filter(|(_, (_, given))| given.0 == Mark::Add)
        {
            line.1 = if has_cr(given) { "\r\n" } else { "\n" };
            if at == last && hunk.new_lacks_newline && has_cr(given) {
                line.0.to_mut().push('\r');
            }
        }
    }
    Ok(lines)
}

/// How to indent the added lines of `script`, whose other lines are the file's `span`.
fn learn_indent<'a>(file: &[Line<'a>], span: Range<usize>, script: &[(Mark, &'a str)]) -> Result<Option<Reindent<'a>>> {
    let old: Vec<_> = script.iter().filter(|(mark, _)| *mark != Mark::Add).collect();
    let mut pairs = pairs(old.iter().zip(&file[span.clone()]).map(|((_, given), line)| (*given, line.body)));
    if pairs.iter().all(|pair| pair.given == pair.found) {
        return Ok(None);
    }
    let nearby = span.start.saturating_sub(NEARBY)..file.len().min(span.end + NEARBY);
    let style = Style::of(file[nearby].iter().map(|line| line.body));

    // An indented context line that lacks its marker has given up a space of its indentation for one.
    let is_context = |pair: &Pair<'_>| old[pair.position].0 == Mark::Keep;
    let is_one_short = |pair: &Pair<'_>| pair.found.strip_prefix(' ') == Some(pair.given);
    if let Some(&unmarked) = pairs.iter().find(|pair| is_context(pair) && is_one_short(pair)) {
        let removed = pairs.iter().find(|pair| !is_context(pair) && !pair.found.is_empty());
        let are_all_short = match removed {
            Some(removed) => is_one_short(removed),
            None => are_added_lines_short(script, unmarked, style)?,
        };
        if are_all_short {
            // A line at the margin has no space to give up.
            pairs.push(Pair { position: span.len(), given: "", found: "" });
        } else {
            for pair in pairs.iter_mut().filter(|pair| is_context(pair) && is_one_short(pair)) {
                pair.given = pair.found;
            }
        }
    }
    let new_side = script.iter().filter(|(mark, _)| *mark != Mark::Remove);
    Ok(Reindent::learn(pairs, style, new_side.map(|(_, line)| *line)))
}

/// Whether each `+` stands in the place of a line's first space, as the marker of the `context` line does.
fn are_added_lines_short(script: &[(Mark, &str)], context: Pair<'_>, style: Style) -> Result<bool> {
    let mut added = script.iter().filter(|(mark, line)| *mark == Mark::Add && !is_blank(line));
    let Some((_, line)) = added.find(|(_, line)| !indent_of(line).is_empty()) else { return Ok(false) };
    let level = style.level();
    let is_on_a_level = |depth: usize| depth.abs_diff(columns(context.found, level)).is_multiple_of(level);
    let depth = columns(line, level);
    if is_on_a_level(depth) || is_on_a_level(depth + 1) {
        return Ok(!is_on_a_level(depth));
    }
    Err(error!(
        Ambiguous,
        "its context lines lack their marker, so it is unclear how deep the added lines belong. Put a space before each context line."
    ))
}
