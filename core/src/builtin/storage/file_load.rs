//! `file_load`: a text file, or a range of its lines.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Location, STORAGE_PATH_ALIASES, Storage, Target, budget, path_schema};
use crate::builtin::files::READ;
use crate::builtin::files::read::{Page, PageRequest, locate};
use crate::builtin::{default, merged, typed};
use crate::outcome::{Output, Result, error};
use crate::runtime;
use crate::text::count;
use crate::tool::{Preview, Tool, ToolContext, ToolSpec};
use crate::workspace::failure;

pub(super) fn tool(storage: &Arc<Storage>) -> Tool {
    let properties = json!({
        "path": path_schema(),
        "start_line": {"type": "integer", "minimum": 1, "description": "Default 1."},
        "line_count": {"type": "integer", "minimum": 1, "maximum": 2000, "description": "Default: to the end."},
        "include_line_numbers": {"type": "boolean"},
    });
    let schema = storage.schema(&["path"], properties, &Location::Storage);
    let spec = ToolSpec::new("file_load", "Read a text file, or a range of its lines.", schema);
    let tool = storage.tool(spec.read_only(true).permission(READ), |storage, context, arguments| async move {
        let target = storage.target(&context, &arguments).await?;
        runtime::blocking(move || run(&target, &context, typed(arguments)?)).await
    });
    let storage = storage.clone();
    Tool { aliases: STORAGE_PATH_ALIASES, ..tool }
        .with_preview(move |context, arguments| preview(storage.clone(), context, arguments))
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(default = "default::<1>")]
    start_line: usize,
    #[serde(default = "default::<{ usize::MAX }>")]
    line_count: usize,
    #[serde(default)]
    include_line_numbers: bool,
}

async fn preview(storage: Arc<Storage>, context: ToolContext, arguments: Value) -> Result<Preview> {
    let target = storage.target(&context, &arguments).await?;
    runtime::blocking(move || locate(&target.location.files.workspace, &target.path).map(|_| Preview::default())).await
}

fn run(target: &Target, context: &ToolContext, arguments: Arguments) -> Result<Output> {
    let workspace = &target.location.files.workspace;
    let (place, note) = locate(workspace, &target.path)?;
    let (file, size) = workspace.open_file(&place)?;
    let fields = target.describe(&place.shown);
    let start = arguments.start_line;
    let wanted =
        PageRequest { first: start, count: arguments.line_count, budget: budget(workspace, &fields), separator: ": " };
    let page = Page::read(file, &wanted, context).map_err(|error| failure(&error, &place.shown))?;
    let Some(page) = page else {
        return Err(error!(
            Unsupported,
            "{} is a binary file of {size} bytes, not text. Use a command to look at it.", place.shown
        ));
    };
    let total = page.total;
    // The line after the last is an empty page, so that a reader may follow a file that grows.
    if start > total + 1 {
        return Err(error!(
            InvalidArguments,
            "`start_line` is past the end of {}, which has {}. Give a smaller one.",
            place.shown,
            count(total, "line")
        ));
    }

    let end = start + page.lines - 1;
    let mut notes = Vec::from_iter(note);
    if page.lines == 0 {
        notes.push(format!("The file has {}.", count(total, "line")));
    }
    if page.is_cut {
        notes.push(format!("Line {end} is cut after {} bytes.", page.plain.len()));
    }
    if end < total {
        notes.push(format!("Lines {start}-{end} of {total}. Continue with start_line {}.", end + 1));
    }
    let text = if arguments.include_line_numbers { page.numbered } else { page.plain };
    let value = json!({
        "content_type": "text/plain", "encoding": page.encoding, "start_line": start, "end_line": end,
        "total_lines": total, "has_more": end < total || page.is_cut, "result": text,
    });
    Ok(Output::new(merged(fields, value)).with_text(text).with_notes(notes))
}
