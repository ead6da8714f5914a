//! `read`: shows some lines of a text file of any size, or a picture.

mod page;
mod picture;

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::with_hash_shown;
use crate::builtin::{Workspaces, default, object};
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::text::count;
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Follow, ResolvedPath, Workspace, failure};
pub(in crate::builtin) use page::{Page, PageRequest};

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let description =
        "Read a text file, with line numbers that are not part of the file, or view a PNG, JPEG, GIF or WebP picture.";
    let properties = json!({
        "path": {"type": "string"},
        "offset": {"type": "integer", "minimum": 1, "description": "The first line. Default 1."},
        "limit": {"type": "integer", "minimum": 1, "description": "How many lines. Default 2000."},
    });
    workspaces.reading_tool(ToolSpec::new("read", description, object(&["path"], properties)), run)
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
    #[serde(default = "default::<1>")]
    offset: usize,
    #[serde(default = "default::<2000>")]
    limit: usize,
}

fn run(workspace: &Workspace, context: &ToolContext, arguments: Arguments) -> Result<Output> {
    let (target, look_alike_note) = locate(workspace, &arguments.path)?;
    let failed = |error| failure(&error, &target.shown);

    let (file, size) = workspace.open_file(&target)?;
    let mut content = BufReader::new(file);
    if let Some(mime_type) = picture::mime_type(content.fill_buf().map_err(failed)?) {
        let output = picture::read(&target, content, size, mime_type)?;
        return Ok(with_hash_shown(output.with_notes(look_alike_note)));
    }

    let start = arguments.offset;
    let wanted =
        PageRequest { first: start, count: arguments.limit, budget: workspace.limits.content_bytes(), separator: "\t" };
    let Some(page) = Page::read(content, &wanted, context).map_err(failed)? else {
        return Err(error!(
            Unsupported,
            "{} is a binary file of {size} bytes: neither text nor a PNG, JPEG, GIF or WebP picture.", target.shown
        ));
    };
    let total = page.total;
    if start > total.max(1) {
        return Err(error!(
            InvalidArguments,
            "`offset` is past the end of {}, which has {}.",
            target.shown,
            count(total, "line")
        ));
    }

    let end = start + page.lines - 1;
    let mut notes = Vec::from_iter(look_alike_note);
    if total == 0 {
        notes.push("The file is empty.".into());
    }
    if page.is_cut {
        notes.push(format!("Line {end} is cut after {} bytes; `search` shows any part of it.", page.plain.len()));
    }
    if end < total {
        notes.push(format!("Lines {start}-{end} of {total}. Continue with offset {}.", end + 1));
    }
    let mut value = json!({
        "path": target.shown, "text": null, "start_line": start, "end_line": end, "total_lines": total,
        "has_more": end < total || page.is_cut, "encoding": page.encoding, "hash": page.hash,
    });
    // The text is moved in afterwards, because `json!` would copy it.
    value["text"] = page.plain.into();
    Ok(with_hash_shown(Output::new(value).with_text(page.numbered).with_notes(notes)))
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
