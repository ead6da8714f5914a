//! `read`: shows some lines of a text file of any size, a notebook's cells, a PDF's text, or a picture.

mod notebook;
mod page;
#[cfg(feature = "pdf")]
mod pdf;
mod picture;
mod seek;
mod window;

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::{PDF_SIGNATURE, with_hash_shown};
use crate::builtin::{Workspaces, merged, object};
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::text::{Format, Notebook};
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Follow, ResolvedPath, Workspace, failure};
pub(in crate::builtin) use page::{Page, PageRequest};
use window::{Window, past_the_end, position};

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let description = "Read text (line numbers are added), a notebook, PDF or picture. \
        offset is the first line, column a character in it, tail the last n lines, pages like 1-5.";
    let properties = json!({
        "path": {"type": "string"},
        "offset": {"type": "integer", "minimum": 1},
        "limit": {"type": "integer", "minimum": 1},
        "tail": {"type": "integer", "minimum": 0},
        "column": {"type": "integer", "minimum": 1},
        "pages": {"type": "string"},
        "encoding": {"type": "string"},
    });
    workspaces.reading_tool(ToolSpec::new("read", description, object(&["path"], properties)), run)
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
    tail: Option<usize>,
    column: Option<usize>,
    pages: Option<String>,
    encoding: Option<String>,
}

/// One call, once its file is open.
struct Reading<'a> {
    context: &'a ToolContext,
    shown: &'a str,
    size: u64,
    /// The largest file that may be held in memory whole.
    max_bytes: usize,
    window: Window,
    /// The encoding that the caller has named.
    format: Option<Format>,
    look_alike_note: Option<String>,
}

fn run(workspace: &Workspace, context: &ToolContext, arguments: Arguments) -> Result<Output> {
    if context.serves_backend() && arguments.encoding.as_deref() == Some("base64") {
        return read_bytes(workspace, &arguments.path);
    }
    let window = Window::new(&arguments, context.content_bytes(&workspace.limits))?;
    let format = arguments.encoding.as_deref().map(Format::named).transpose()?;
    let (target, look_alike_note) = locate(workspace, &arguments.path)?;
    let (file, size) = workspace.open_file(&target)?;
    let shown = &target.shown;
    let max_bytes = workspace.limits.file_bytes;
    let reading = Reading { context, shown, size, max_bytes, window, format, look_alike_note };

    let mut content = BufReader::new(file);
    let head = content.fill_buf().map_err(|error| failure(&error, shown))?;
    // With `encoding`, the caller asks for the file as it is stored.
    let output = if format.is_none() && is_pdf(&target, head) {
        pdf::read(&reading, &mut content, arguments.pages.as_deref())?
    } else if arguments.pages.is_some() {
        return Err(error!(
            InvalidArguments,
            "`pages` is only for a PDF, without `encoding`. To read a part of {shown}, give `offset` and `limit`."
        ));
    } else if let Some(mime_type) = picture::mime_type(head) {
        picture::read(&target, content, size, mime_type)?.with_notes(reading.notes())
    } else if format.is_some() || !Notebook::has_extension(&target.path) {
        reading.show_text(reading.text_page(&mut content)?, None)?
    } else if let Some(bytes) = reading.whole(&mut content)? {
        notebook::read(&reading, &bytes)?
    } else {
        reading.show_text(reading.text_page(&mut content)?, Some("it is past limits.file_bytes"))?
    };
    Ok(with_hash_shown(output))
}

/// Gives the whole of a file, in base64.
fn read_bytes(workspace: &Workspace, path: &str) -> Result<Output> {
    let target = workspace.resolve(path, Access::Read, Follow::Target)?;
    let (_, size) = workspace.open_file(&target)?;
    let limit = workspace.limits.file_bytes;
    if size > limit as u64 {
        return Err(error!(
            TooLarge,
            "{} has {size} bytes, and at most {limit} are read whole (limits.file_bytes).", target.shown
        ));
    }
    let mut value = json!({"path": target.shown, "data": null});
    value["data"] = BASE64_STANDARD.encode(&*workspace.load(&target)?.bytes).into();
    Ok(Output::new(value).with_text(format!("Read {} ({size} bytes).", target.shown)))
}

/// A PDF may have some other bytes before its signature, but a text that only mentions the signature is no PDF.
fn is_pdf(target: &ResolvedPath, head: &[u8]) -> bool {
    let has_extension = target.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pdf"));
    match memchr::memmem::find(&head[..head.len().min(1024)], PDF_SIGNATURE) {
        Some(offset) => offset == 0 || has_extension,
        None => false,
    }
}

#[cfg(not(feature = "pdf"))]
mod pdf {
    use super::{Output, Read, Reading, Result, error};

    pub(super) fn read(reading: &Reading<'_>, _: &mut dyn Read, _: Option<&str>) -> Result<Output> {
        let shown = reading.shown;
        Err(error!(Unsupported, "{shown} is a PDF, and this build lacks the feature `pdf`. Convert it with a program."))
    }
}

impl Reading<'_> {
    /// The notes that every kind of result starts with.
    fn notes(&self) -> Vec<String> {
        Vec::from_iter(self.look_alike_note.clone())
    }

    /// Returns all of the content, or reads nothing if the file is too large for that.
    fn whole(&self, content: &mut dyn Read) -> Result<Option<Vec<u8>>> {
        if self.size > self.max_bytes as u64 {
            return Ok(None);
        }
        let mut bytes = Vec::with_capacity(self.size as usize);
        content.take(self.max_bytes as u64).read_to_end(&mut bytes).map_err(|error| failure(&error, self.shown))?;
        Ok(Some(bytes))
    }

    fn text_page(&self, content: &mut dyn Read) -> Result<Page> {
        let Self { shown, size, .. } = *self;
        let advice = match self.format {
            Some(_) => "It is not text in that `encoding` either. Use a program that knows its format.",
            None => "If it is UTF-16 text, give that `encoding`. Otherwise use a program that knows its format.",
        };
        self.window.read(content, self.format, shown, self.context)?.ok_or_else(|| {
            error!(
                Unsupported,
                "{shown} is a binary file of {size} bytes: neither text nor a PNG, JPEG, GIF or WebP picture. {advice}"
            )
        })
    }

    /// Shows a page of plain text. `why_not_cells` is the reason, if the file has the name of a notebook.
    fn show_text(&self, page: Page, why_not_cells: Option<&str>) -> Result<Output> {
        if let Some(error) = past_the_end(&page, self.shown) {
            return Err(error);
        }
        let mut notes = self.notes();
        if page.total == 0 {
            notes.push("The file is empty.".into());
        } else if let Some(reason) = why_not_cells {
            notes.push(format!("This notebook is shown as plain text, since {reason}."));
        }
        notes.extend(self.window.notes(&page));
        Ok(text_output(self.shown, page, notes))
    }
}

fn text_output(shown: &str, page: Page, notes: Vec<String>) -> Output {
    let mut value = merged(json!({"path": shown, "text": null}), position(&page));
    // The strings are moved in, because `json!` would copy them.
    value["text"] = page.plain.into();
    value["encoding"] = page.encoding.into();
    value["hash"] = page.hash.into();
    Output::new(value).with_text(page.numbered).with_notes(notes)
}

/// Resolves the file to read. If that name is missing but one that looks the same exists, returns that with a note.
pub(in crate::builtin) fn locate(workspace: &Workspace, path: &str) -> Result<(ResolvedPath, Option<String>)> {
    let asked = workspace.resolve(path, Access::Read, Follow::Target)?;
    if asked.kind.is_none()
        && let Some(look_alike) = workspace.look_alike(&asked)
    {
        let note = format!("That name does not exist. This is {}, which looks the same.", look_alike.shown);
        return Ok((look_alike, Some(note)));
    }
    Ok((asked, None))
}
