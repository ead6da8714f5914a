//! Anthropic's text editor, and its memory tool, which is the same editor for the files under `/memories`.
//!
//! Fields that the translation does not know are passed on. The built-in tool's schema then refuses those that it does
//! not take, and a model can follow a hint such as `replace_all`.

use serde_json::{Map, Value, json};

use super::{NativeTool, Translation, fields_of};
use crate::outcome::{ErrorCode, Outcome, Result, error};

/// How deep `view` lists a folder.
const FOLDER_DEPTH: usize = 2;
/// The vendor's names for fields, each with ours.
const FIELD_NAMES: [(&str, &str); 6] = [
    ("file_text", "content"),
    ("old_str", "old_string"),
    ("new_str", "new_string"),
    ("insert_text", "new_string"),
    ("old_path", "source"),
    ("new_path", "destination"),
];

/// What a translation needs to know of the caller's files.
pub(crate) trait Paths {
    fn is_folder(&self, path: &str) -> bool;
    /// Fails unless `path` lies in the caller's memory.
    fn check_in_memory(&self, path: &str) -> Result<()>;
}

type Fields = Map<String, Value>;

pub(super) fn translate(tool: NativeTool, input: Result<Value>, paths: &dyn Paths) -> Translation {
    let mut fields = match input.and_then(fields_of) {
        Ok(fields) => fields,
        Err(error) => return ("read", Err(error)),
    };
    let is_memory = tool == NativeTool::Memory;
    let command = fields.shift_remove("command").unwrap_or_default();
    let command = command.as_str().unwrap_or_default();
    let in_memory = if is_memory { check_paths(&fields, paths) } else { Ok(()) };
    let is_folder = || fields.get("path").and_then(Value::as_str).is_some_and(|path| paths.is_folder(path));

    let (built_in, defaults) = match command {
        // A memory folder is often one that the project's ignore rules leave out.
        "view" if is_folder() => ("tree", json!({"depth": FOLDER_DEPTH, "include_ignored": is_memory})),
        "view" => ("read", json!({})),
        "create" => ("write", json!({})),
        // The vendor's editor deletes the match if there is no `new_str`.
        "str_replace" => ("edit", json!({"new_string": ""})),
        "insert" => ("edit", json!({})),
        "delete" if is_memory => ("delete", json!({"recursive": true})),
        "rename" if is_memory => ("move", json!({})),
        _ => {
            let more = if is_memory { ", delete, rename" } else { "" };
            let problem =
                error!(InvalidArguments, "`command` must be one of: view, create, str_replace, insert{more}.");
            return ("read", Err(problem));
        }
    };
    (built_in, in_memory.and_then(|()| arguments(command, built_in, fields, defaults)))
}

fn check_paths(fields: &Fields, paths: &dyn Paths) -> Result<()> {
    // Our own names for paths count too, since unknown fields are passed on.
    for name in ["path", "old_path", "new_path", "file_path", "source", "destination"] {
        if let Some(path) = fields.get(name) {
            paths.check_in_memory(path.as_str().unwrap_or_default())?;
        }
    }
    Ok(())
}

fn arguments(command: &str, built_in: &str, mut fields: Fields, mut arguments: Value) -> Result<Value> {
    let required: &[&str] = match command {
        "create" => &["file_text"],
        "str_replace" => &["old_str"],
        "insert" if fields.contains_key("new_str") => &["insert_line"],
        "insert" => &["insert_line", "insert_text"],
        _ => &[],
    };
    if let Some(missing) = required.iter().find(|name| !fields.contains_key(**name)) {
        return Err(error!(InvalidArguments, "`{command}` needs `{missing}`."));
    }
    if fields.get("insert_text").zip(fields.get("new_str")).is_some_and(|(text, other)| text != other) {
        return Err(error!(InvalidArguments, "give `insert_text` or `new_str`, and not both."));
    }
    if let Some(range) = fields.shift_remove("view_range")
        && built_in == "read"
    {
        fields.extend(lines_in(range)?);
    }
    for (name, value) in fields {
        let ours = FIELD_NAMES.iter().find(|(theirs, _)| *theirs == name).map_or(&*name, |(_, ours)| ours);
        arguments[ours] = value;
    }
    Ok(arguments)
}

/// Turns a `view_range` into the arguments of `read`.
fn lines_in(range: Value) -> Result<Fields> {
    // Models sometimes send a list as JSON in a string.
    let range: Result<(i64, i64), _> = match range {
        Value::String(text) => serde_json::from_str(&text),
        other => serde_json::from_value(other),
    };
    match range {
        Ok((first @ 1.., -1)) => fields_of(json!({"offset": first})),
        Ok((first @ 1.., last)) if last >= first => fields_of(json!({"offset": first, "limit": last - first + 1})),
        _ => Err(error!(
            InvalidArguments,
            "`view_range` must be the first and the last line, counted from 1, such as [10, 20]. A last of -1 means the end."
        )),
    }
}

/// Gives the outcome's text with the vendor's names in place of ours. What a file holds is left as it is.
pub(super) fn reword(tool: &str, outcome: &Outcome) -> String {
    let (ours, theirs) = if let Some(error) = &outcome.error {
        let mut message = error.message().replace("`offset`", "`view_range`");
        for (theirs, ours) in FIELD_NAMES {
            message = message.replace(&format!("`{ours}`"), &format!("`{theirs}`"));
        }
        if let Some(rest) = message.strip_prefix("invalid arguments for `")
            && let Some((_, problem)) = rest.split_once('`')
        {
            message = format!("invalid arguments for `{tool}`{problem}");
        }
        if error.code() == ErrorCode::UnknownTool {
            message = "the host does not allow this command. Do without it, or ask the user.".into();
        }
        // The built-in tool's fields would only mislead a model that has the vendor's.
        if let Some((problem, _)) = message.split_once(" Allowed: ") {
            message = format!("{problem} Leave it out.");
        }
        (error.message().to_owned(), message)
    } else if let Some(last_line) = outcome.value["end_line"].as_u64() {
        let next = last_line + 1;
        (format!("Continue with offset {next}."), format!("Continue with view_range [{next}, -1]."))
    } else {
        return outcome.text.clone();
    };
    match outcome.text.rsplit_once(&ours) {
        Some((before, after)) if outcome.error.is_some() || outcome.value["has_more"] == true => {
            format!("{before}{theirs}{after}")
        }
        _ => outcome.text.clone(),
    }
}
