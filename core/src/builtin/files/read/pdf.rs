//! Reads the text of a PDF's pages.
//!
//! The chosen pages make one text, with a heading before each, and `offset` and the like apply to its lines. Only as
//! many pages are extracted as the result needs.

mod thread;

use std::io::Read;
use std::ops::RangeInclusive;

use memchr::{memchr_iter, memmem};
use serde_json::{Value, json};

use super::Reading;
use super::page::{Page, Start};
use super::window::{Window, past_the_end, position};
use crate::builtin::merged;
use crate::outcome::{Output, Result, error};
use crate::text::pdf::Pdf;
use crate::text::{Check, clip, count};
use crate::workspace::hash;

/// The most text that is extracted on the way to an `offset`.
const MAX_TEXT_BYTES: usize = 32 * 1024 * 1024;
/// How many bytes of padding may follow the mark at a PDF's end.
const END_MARK_WITHIN: usize = 4096;

/// The text of some consecutive pages.
struct Extract {
    text: String,
    /// The number of the first page in `text`.
    first_page: usize,
    /// For each page in `text`, the number of its heading's line.
    headings: Vec<usize>,
    /// The last page that the call asks for, which may not have been reached.
    last_wanted: usize,
    total_pages: usize,
}

pub(super) fn read(reading: &Reading<'_>, content: &mut dyn Read, pages: Option<&str>) -> Result<Output> {
    let Reading { window, context, shown, .. } = *reading;
    let wanted = pages.map_or(Ok(1..=usize::MAX), parse_pages)?;
    let Some(bytes) = reading.whole(content)? else {
        return Err(error!(
            TooLarge,
            "{shown} is a PDF of {} bytes, past the limit of {} (limits.file_bytes). Split it first.",
            reading.size,
            reading.max_bytes
        ));
    };
    let hash = hash(&bytes);
    let has_end_mark = memmem::find(&bytes[bytes.len().saturating_sub(END_MARK_WITHIN)..], b"%%EOF").is_some();
    let extract = thread::run(context, move |check| Extract::new(bytes, wanted, &window, check));
    let extract = extract.map_err(|error| error.within(shown))?;
    let page = window.read_text(&extract.text, shown, context)?;
    if let Some(error) = past_the_end(&page, "the text of those pages") {
        return Err(error.within(shown));
    }

    let (start_page, end_page) = (extract.locate(page.first).0, extract.locate(page.last()).0);
    let continuation = extract.continuation(&page);
    let mut value = merged(json!({"path": shown, "text": page.plain}), position(&page));
    value["has_more"] = continuation.is_some().into();
    if !extract.is_complete() {
        value["total_lines"] = Value::Null;
    }
    let total_pages = extract.total_pages;
    let pages = json!({"start_page": start_page, "end_page": end_page, "total_pages": total_pages, "hash": hash});

    let mut notes = reading.notes();
    if !has_end_mark {
        notes.push("The file seems to be cut short, so pages may be missing.".into());
    }
    if start_page == end_page {
        notes.push(format!("Page {start_page} of {total_pages}."));
    } else {
        notes.push(format!("Pages {start_page}-{end_page} of {total_pages}."));
    }
    if window.start == Start::FromEnd && extract.first_page > 1 {
        notes.push(format!("Lines are numbered as with pages \"{}-{}\".", extract.first_page, extract.last_wanted));
    }
    notes.extend(window.tail_note(&page));
    notes.extend(continuation);
    Ok(Output::new(merged(value, pages)).with_text(page.numbered).with_notes(notes))
}

/// Parses `3`, `1-5` or `4-`.
fn parse_pages(pages: &str) -> Result<RangeInclusive<usize>> {
    let (first, last) = pages.split_once('-').unwrap_or((pages, pages));
    let last = if last.trim().is_empty() { Ok(usize::MAX) } else { last.trim().parse() };
    match (first.trim().parse(), last) {
        (Ok(first), Ok(last)) if (1..=last).contains(&first) => Ok(first..=last),
        _ => Err(error!(
            InvalidArguments,
            "`pages` {} is not a page or one range. Write it as 3 or 1-5, counting from 1.",
            clip(pages, 40)
        )),
    }
}

impl Extract {
    fn new(bytes: Vec<u8>, wanted: RangeInclusive<usize>, window: &Window, check: Check<'_>) -> Result<Self> {
        let pdf = Pdf::open(bytes, check)?;
        let total_pages = pdf.page_count();
        let (first_wanted, last_wanted) = (*wanted.start(), total_pages.min(*wanted.end()));
        if first_wanted > total_pages {
            let pages = count(total_pages, "page");
            return Err(error!(
                InvalidArguments,
                "`pages` is past the end, since it has {pages}. Give an earlier one."
            ));
        }

        let is_from_end = window.start == Start::FromEnd;
        let mut numbers = first_wanted..=last_wanted;
        let mut read_page = pdf.reader(check);
        let mut texts = Vec::new();
        // `shown_bytes` leaves out the page that holds `offset`, since most of that may lie before it.
        let (mut lines, mut bytes, mut shown_bytes) = (0, 0, 0);
        let lines_needed = (window.lines.first - 1).saturating_add(window.lines.count);
        while lines < lines_needed && shown_bytes <= window.lines.budget {
            let Some(number) = (if is_from_end { numbers.next_back() } else { numbers.next() }) else { break };
            let text = format!("--- Page {number} ---\n{}", read_page(number)?);
            if lines >= window.lines.first {
                shown_bytes += text.len();
            }
            lines += line_count(&text);
            bytes += text.len();
            if bytes > MAX_TEXT_BYTES {
                return Err(error!(TooLarge, "`offset` lies too far in. Start nearer to it with `pages`."));
            }
            texts.push(text);
        }
        if is_from_end {
            texts.reverse();
        }

        let first_page = if is_from_end { last_wanted + 1 - texts.len() } else { first_wanted };
        let mut headings = Vec::new();
        let mut line = 1;
        for text in &texts {
            headings.push(line);
            line += line_count(text);
        }
        Ok(Self { text: texts.concat(), first_page, headings, last_wanted, total_pages })
    }

    fn is_complete(&self) -> bool {
        self.first_page + self.headings.len() > self.last_wanted
    }

    /// Returns the page that holds a line of the text, and that line's number within the page.
    fn locate(&self, line: usize) -> (usize, usize) {
        let index = self.headings.partition_point(|heading| *heading <= line).saturating_sub(1);
        (self.first_page + index, line + 1 - self.headings[index])
    }

    /// Says how to get what follows `page` in the pages that were asked for, if anything does.
    fn continuation(&self, page: &Page) -> Option<String> {
        let next_line = if page.is_cut { page.last() } else { page.last() + 1 };
        let (number, offset) = match next_line <= page.total {
            true => self.locate(next_line),
            false if self.is_complete() => return None,
            false => (self.first_page + self.headings.len(), 1),
        };
        let place = match page.next_column() {
            Some(column) => format!(", offset {offset} and column {column}"),
            None => format!(" and offset {offset}"),
        };
        Some(format!("Continue with pages \"{number}-{}\"{place}.", self.last_wanted))
    }
}

fn line_count(text: &str) -> usize {
    memchr_iter(b'\n', text.as_bytes()).count()
}
