//! `read`: a window of a text file of any size, or a picture.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use base64::Engine;
use memchr::memchr_iter;
use serde::Deserialize;
use serde_json::json;

use super::Files;
use crate::builtin::{default, object};
use crate::content::{Content, Picture};
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::text::{TextStream, count};
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Follow, Hashing, Place, Workspace, failure, hash};

const MAX_PICTURE_BYTES: u64 = 20 * 1024 * 1024;

pub(super) fn tool(files: &Arc<Files>) -> Tool {
    let description =
        "Read a text file, with line numbers that are not part of the file, or view a PNG, JPEG, GIF or WebP picture.";
    let properties = json!({
        "path": {"type": "string"},
        "offset": {"type": "integer", "minimum": 1, "description": "The first line. Default 1."},
        "limit": {"type": "integer", "minimum": 1, "description": "How many lines. Default 2000."},
    });
    files.reading(ToolSpec::new("read", description, object(&["path"], properties)), run)
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    #[serde(default = "default::<1>")]
    offset: usize,
    #[serde(default = "default::<2000>")]
    limit: usize,
}

/// Which lines to take, and how to number them.
pub(in crate::builtin) struct Wanted {
    pub(in crate::builtin) first: usize,
    pub(in crate::builtin) count: usize,
    pub(in crate::builtin) budget: usize,
    /// Stands between a line's number and its text.
    pub(in crate::builtin) separator: &'static str,
}

fn run(workspace: &Workspace, context: &ToolContext, arguments: Arguments) -> Result<Output> {
    let (place, note) = locate(workspace, &arguments.path)?;
    let failed = |error: io::Error| failure(&error, &place.shown);

    let (file, size) = workspace.open_file(&place)?;
    let mut content = BufReader::new(file);
    if let Some(mime_type) = picture_type(content.fill_buf().map_err(failed)?) {
        return Ok(with_hash_shown(picture(&place, content, size, mime_type)?.with_notes(note)));
    }
    let budget = workspace.limits.content_bytes();
    let wanted = Wanted { first: arguments.offset, count: arguments.limit, budget, separator: "\t" };
    let page = Page::read(content, &wanted, context).map_err(failed)?.ok_or_else(|| {
        error!(
            Unsupported,
            "{} is a binary file of {size} bytes: neither text nor a PNG, JPEG, GIF or WebP picture.", place.shown
        )
    })?;
    let total = page.total;
    if arguments.offset > total.max(1) {
        return Err(error!(
            InvalidArguments,
            "`offset` is past the end of {}, which has {}.",
            place.shown,
            count(total, "line")
        ));
    }

    let (start, end) = (arguments.offset, arguments.offset + page.lines - 1);
    let notes = [
        note,
        (total == 0).then(|| "The file is empty.".into()),
        page.is_cut
            .then(|| format!("Line {end} is cut after {} bytes; `search` shows any part of it.", page.plain.len())),
        (end < total).then(|| format!("Lines {start}-{end} of {total}. Continue with offset {}.", end + 1)),
    ];
    let mut value = json!({
        "path": place.shown, "text": null, "start_line": start, "end_line": end, "total_lines": total,
        "has_more": end < total || page.is_cut, "encoding": page.encoding, "hash": page.hash,
    });
    value["text"] = page.plain.into();
    Ok(with_hash_shown(Output::new(value).with_text(page.numbered).with_notes(notes.into_iter().flatten())))
}

/// Ends the text with the value's `hash`. Most models see only the text, and need the hash for `base_hash`.
pub(super) fn with_hash_shown(mut output: Output) -> Output {
    let text = output.text.get_or_insert_default();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[hash: ", output.value["hash"].as_str().unwrap_or_default(), "]"]);
    output
}

/// The file to read, and a note if that is a look-alike of a name that is missing.
pub(in crate::builtin) fn locate(workspace: &Workspace, path: &str) -> Result<(Place, Option<String>)> {
    let asked = workspace.resolve(path, Access::Read, Follow::Target)?;
    let look_alike = asked.kind.is_none().then(|| workspace.look_alike(&asked)).flatten();
    let note = look_alike
        .as_ref()
        .map(|place| format!("That name does not exist. This is {}, which looks the same.", place.shown));
    Ok((look_alike.unwrap_or(asked), note))
}

/// The bytes of the lines asked for, to a little past the budget, and the number of lines in the file.
fn window(text: &mut impl BufRead, wanted: &Wanted, context: &ToolContext) -> io::Result<(Vec<u8>, usize)> {
    let (first, end) = (wanted.first - 1, (wanted.first - 1).saturating_add(wanted.count));
    let (mut window, mut ended, mut is_open) = (Vec::new(), 0, false);
    loop {
        context.check().map_err(io::Error::other)?;
        let chunk = text.fill_buf()?;
        let Some(last) = chunk.last() else { return Ok((window, ended + usize::from(is_open))) };
        is_open = *last != b'\n';
        let after = ended + memchr_iter(b'\n', chunk).count();
        if after >= first && ended < end && window.len() <= wanted.budget {
            // Where the line of this index begins in the chunk.
            let start = |line: usize| match line.checked_sub(ended + 1) {
                None => 0,
                Some(_) if line > after => chunk.len(),
                Some(breaks) => memchr_iter(b'\n', chunk).nth(breaks).map_or(chunk.len(), |at| at + 1),
            };
            window.extend_from_slice(&chunk[start(first)..start(end)]);
        }
        ended = after;
        let length = chunk.len();
        text.consume(length);
    }
}

/// As many lines as fit the budget once they are numbered, and at least a part of one.
#[derive(Default)]
pub(in crate::builtin) struct Page {
    pub(in crate::builtin) plain: String,
    pub(in crate::builtin) numbered: String,
    pub(in crate::builtin) lines: usize,
    pub(in crate::builtin) is_cut: bool,
    /// These are about the whole file.
    pub(in crate::builtin) total: usize,
    pub(in crate::builtin) encoding: String,
    hash: String,
}

impl Page {
    /// `None` if `content` is not text.
    pub(in crate::builtin) fn read(
        content: impl Read,
        wanted: &Wanted,
        context: &ToolContext,
    ) -> io::Result<Option<Self>> {
        let mut content = Hashing::new(content);
        let Some(mut text) = TextStream::open(&mut content)? else { return Ok(None) };
        let (window, total) = window(&mut text, wanted, context)?;
        let encoding = text.format().name().to_string();
        drop(text);
        Ok(Some(Self {
            total,
            encoding,
            hash: content.finish()?,
            ..Self::new(&str::from_utf8(&window).map_or_else(|_| String::from_utf8_lossy(&window), Into::into), wanted)
        }))
    }

    fn new(text: &str, wanted: &Wanted) -> Self {
        let Wanted { first, budget, separator, .. } = *wanted;
        let most = text.len().min(budget);
        let mut page = Self { numbered: String::with_capacity(most + most / 8), ..Self::default() };
        let (mut taken, ends) = (0, memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1));
        for (end, number) in ends.chain((!text.is_empty() && !text.ends_with('\n')).then_some(text.len())).zip(first..)
        {
            let line = &text[taken..end];
            let room = budget.saturating_sub(page.numbered.len() + number.ilog10() as usize + 1 + separator.len());
            if line.len() > room && page.lines > 0 {
                break;
            }
            page.is_cut = line.trim_end_matches('\n').len() > room;
            let line = &line[..line.floor_char_boundary(room)];
            page.numbered.extend([itoa::Buffer::new().format(number), separator, line]);
            taken += line.len();
            page.lines += 1;
            if !line.ends_with('\n') {
                break;
            }
        }
        Self { plain: text[..taken].into(), ..page }
    }
}

fn picture_type(head: &[u8]) -> Option<&'static str> {
    match &head[..head.len().min(16)] {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        // The signature is plain letters, so the size that follows must not look like more text.
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', rest @ ..] if rest.iter().any(|byte| *byte < b'\t') => {
            Some("image/gif")
        }
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', b'V', b'P', b'8', ..] => Some("image/webp"),
        _ => None,
    }
}

fn picture(place: &Place, content: impl Read, size: u64, mime_type: &str) -> Result<Output> {
    if size > MAX_PICTURE_BYTES {
        return Err(error!(
            TooLarge,
            "{} is a picture of {size} bytes, past the limit of {MAX_PICTURE_BYTES}. Scale it down first.", place.shown
        ));
    }
    let mut bytes = Vec::new();
    content.take(size).read_to_end(&mut bytes).map_err(|error| failure(&error, &place.shown))?;
    if let Some(picture) = Picture::inspect(&bytes).filter(|picture| picture.longest_side() > Picture::MAX_SIDE) {
        return Err(error!(
            TooLarge,
            "{} is a picture of {} by {} pixels, past the limit of {} a side. Scale it down or crop it first.",
            place.shown,
            picture.width,
            picture.height,
            Picture::MAX_SIDE
        ));
    }
    let block = Content::Image { data: base64::prelude::BASE64_STANDARD.encode(&bytes), mime_type: mime_type.into() };
    let value = json!({"path": place.shown, "mime_type": mime_type, "size": size, "hash": hash(&bytes)});
    Ok(Output::new(value).with_text(format!("{}: {mime_type}, {size} bytes", place.shown)).with_content(block))
}
