//! `write`: creates a file, or replaces its whole content.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::json;

use super::{PlannedOutput, base_hash_schema, check_base_hash, with_hash_shown};
use crate::builtin::{Workspaces, object};
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::text::{Document, Format, keep_endings, with_endings};
use crate::tool::{Tool, ToolSpec};
use crate::workspace::{Change, Follow, Kind, LoadedFile, hash};

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let description = "Create or replace a whole file. It keeps its encoding and line endings unless given. \
        A base_hash from read guards against newer changes.";
    let properties = json!({
        "path": {"type": "string"},
        "content": {"type": "string"},
        "overwrite": {"type": "boolean"},
        "base_hash": base_hash_schema(),
        "encoding": {"type": "string"},
        "line_ending": {"type": "string", "enum": ["lf", "crlf", "cr"]},
    });
    let spec = ToolSpec::new("write", description, object(&["path", "content"], properties));
    workspaces.changing_tool(spec.destructive(true).idempotent(true), plan)
}

#[derive(Deserialize)]
pub(in crate::builtin) struct Arguments {
    path: String,
    content: String,
    overwrite: Option<bool>,
    base_hash: Option<String>,
    encoding: Option<String>,
    line_ending: Option<LineEnding>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum LineEnding {
    Lf,
    Crlf,
    Cr,
}

impl LineEnding {
    fn as_str(self) -> &'static str {
        match self {
            Self::Lf => "\n",
            Self::Crlf => "\r\n",
            Self::Cr => "\r",
        }
    }
}

pub(in crate::builtin) fn plan(change: &mut Change<'_>, arguments: Arguments) -> Result<PlannedOutput> {
    if change.context.serves_backend() && arguments.encoding.as_deref() == Some("copy") {
        return plan_copy(change, &arguments.content, &arguments.path);
    }
    let workspace = change.workspace;
    let target = workspace.resolve_file(&arguments.path, Follow::Target)?;
    let is_base64 = arguments.encoding.as_deref() == Some("base64");
    let size = if is_base64 { arguments.content.len() / 4 * 3 } else { arguments.content.len() };
    workspace.check_size(size as u64, &target.shown)?;
    let old = match target.kind {
        Some(Kind::Dir) => return Err(error!(Conflict, "{} is a folder. Give the path of a file.", target.shown)),
        Some(_) if arguments.overwrite == Some(false) => {
            return Err(error!(
                Conflict,
                "{} already exists, and `overwrite` is false. Choose another name, or set it to true.", target.shown
            ));
        }
        Some(_) => Some(change.load(&target)?),
        None => {
            workspace.check_new_name(&target, |_| true)?;
            None
        }
    };
    check_base_hash(arguments.base_hash.as_deref(), old.as_ref(), &target)?;

    let bytes = match arguments.encoding.as_deref().filter(|_| change.context.serves_backend()) {
        Some("exact") => arguments.content.into_bytes(),
        Some("base64") => BASE64_STANDARD
            .decode(arguments.content)
            .map_err(|_| error!(InvalidArguments, "`content` must be base64."))?,
        _ => encode(arguments, old.as_ref()).map_err(|error| error.within(&target.shown))?,
    };

    let verb = if old.is_some() { "Wrote" } else { "Created" };
    let summary = format!("{verb} {} ({} bytes).", target.shown, bytes.len());
    let value = json!({"path": target.shown, "created": old.is_none(), "hash": hash(&bytes)});
    match &old {
        Some(old) => change.replace(&target, old, bytes, old.executable)?,
        None => change.create(&target, bytes, false)?,
    }
    Ok(with_hash_shown(Output::new(value).with_text(summary)).into())
}

/// Plans a back end's copy. It replaces a file or a symlink at the destination, but never a folder.
fn plan_copy(change: &mut Change<'_>, source: &str, destination: &str) -> Result<PlannedOutput> {
    let from = change.workspace.existing(source, Access::Read, Follow::Target)?;
    let to = change.workspace.resolve(destination, Access::Write, Follow::Link)?;
    match to.kind {
        None => change.workspace.check_new_name(&to, |_| true)?,
        Some(Kind::Dir) => return Err(error!(Conflict, "{} is a folder. Give the copy's own path.", to.shown)),
        Some(_) => {
            change.remove(&to)?;
        }
    }
    change.copy(&from, &to)?;
    let text = format!("Copied {} to {}.", from.shown, to.shown);
    Ok(Output::new(json!({"path": to.shown})).with_text(text).into())
}

/// Turns the text into bytes, with the encoding and line endings of the `old` file unless the call names others.
fn encode(arguments: Arguments, old: Option<&LoadedFile>) -> Result<Vec<u8>> {
    let old_document = old.and_then(|old| Document::open(&old.bytes).ok());
    let text = match (arguments.line_ending, &old_document) {
        (Some(ending), _) => with_endings(&arguments.content, ending.as_str()),
        (None, Some(document)) => keep_endings(document, &arguments.content),
        (None, None) => arguments.content,
    };
    let format = arguments.encoding.as_deref().map(Format::named).transpose()?;
    match &old_document {
        // A model may pass back the encoding that `read` named. That is no conversion, so it must not add a BOM or
        // lose the bytes that the encoding cannot decode.
        Some(document) if format.is_none_or(|format| format.name() == document.format.name()) => {
            document.save(document.format.without_bom(text))
        }
        _ => format.unwrap_or(Format::UTF_8).encode_file(text),
    }
}
