//! Lets the files in which Claude, Cursor and VS Code keep their servers be used as settings files.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::variables::{substitute, workspace_variable};
use crate::settings::load::MAX_FILE_BYTES;
use crate::settings::{Config, absolute, home, strict};

/// The prefixes of the clients' top-level keys that list what is forbidden, such as `disabledMcpServers`.
const DENY_LIST_PREFIXES: [&str; 7] = ["blacklist", "block", "denied", "deny", "disable", "disallow", "exclude"];
/// The prefixes of the other keys that hold rules, such as `allowedTools`.
const RULE_PREFIXES: [&str; 7] = ["allow", "coreTools", "enabled", "hooks", "include", "permission", "whitelist"];
/// The files of Claude Code and Gemini CLI, whose `timeout` is in milliseconds.
const IN_MILLISECONDS: [&str; 3] = [".mcp.json", ".claude.json", ".gemini/settings.json"];

/// Rewrites the content of a client's `file` as our settings. A file with no servers is left alone.
pub(in crate::settings) fn adapt_file(stored: &mut Value, file: &Path) -> Result<(), String> {
    let Some(top) = stored.as_object_mut() else { return Ok(()) };
    if let Some(servers) = top.shift_remove("servers") {
        if super::KEYS.iter().any(|key| top.contains_key(*key)) {
            return Err("has both `servers` and `mcpServers`. Put all its servers in one of them.".into());
        }
        top.insert("mcpServers".into(), servers);
    }
    let inputs = top.get("inputs").cloned().unwrap_or_default();
    if top.contains_key("mcpServers") {
        // The client's own keys are dropped. A misspelling of ours and a rule of the client's stay, so that parsing
        // refuses them, and neither is ignored silently.
        top.retain(|key, value| may_be_ours(key) || restricts(key, value));
    }
    let folder = file.parent().unwrap_or(file);
    let workspace = workspace_of(folder)?;
    let is_in_project = is_editor_folder(folder) && folder.starts_with(&workspace);
    let mut room = MAX_FILE_BYTES;
    for entry in entries(top) {
        if folder.ends_with(".cursor") {
            split_command_line(entry, &workspace);
        }
        if IN_MILLISECONDS.iter().any(|name| file.ends_with(name)) {
            convert_milliseconds(entry);
        }
        fill_in(entry, &workspace, &inputs, &mut room)?;
        // Cursor's manual shows `env` beside `url`, where there is no process to give it to.
        if let Some(fields) = entry.as_object_mut()
            && fields.contains_key("url")
        {
            fields.shift_remove("env");
        }
        if is_in_project {
            make_entry_paths_absolute(entry, &workspace)?;
        }
    }
    Ok(())
}

/// Splits `command` into words, since Cursor takes a whole command line there. A program's path may hold spaces too,
/// and stays whole.
fn split_command_line(entry: &mut Value, workspace: &Path) {
    let Some(line) = entry["command"].as_str() else { return };
    let Some(words) = shlex::split(line).filter(|words| words.len() > 1) else { return };
    let starts_with_program = !words[0].contains(['/', '$']) || workspace.join(&words[0]).is_file();
    if starts_with_program && !workspace.join(line).exists() {
        entry["command"] = words.into();
    }
}

/// Converts `timeout` to seconds. The file may have been written for us, in seconds already, so only a number that
/// would be over an hour is converted.
fn convert_milliseconds(entry: &mut Value) {
    if let Some(timeout) = entry["timeout"].as_f64()
        && timeout > 3600.0
    {
        entry["timeout"] = (timeout / 1000.0).into();
    }
}

/// Starts the relative paths of each entry at `base`.
pub(in crate::settings) fn make_paths_absolute(stored: &mut Value, base: &Path) -> Result<(), String> {
    for entry in stored.as_object_mut().into_iter().flat_map(entries) {
        make_entry_paths_absolute(entry, base)?;
    }
    Ok(())
}

fn make_entry_paths_absolute(entry: &mut Value, base: &Path) -> Result<(), String> {
    if entry["command"].is_null() && entry["app"].is_null() {
        return Ok(());
    }
    // With `base` as the working directory, relative paths in `app`, `command` and `args` start there too.
    if entry["cwd"].is_null() {
        entry["cwd"] = ".".into();
    }
    for key in ["cwd", "envFile"] {
        // Whether a path that starts with a variable is relative is not known until that is filled in.
        if let Some(path) = entry[key].as_str()
            && !path.is_empty()
            && !path.starts_with("${")
        {
            entry[key] = absolute(Path::new(path), base)?.to_string_lossy().into();
        }
    }
    Ok(())
}

fn entries(top: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    let lists = top.iter_mut().filter(|(key, _)| super::KEYS.contains(&key.as_str()));
    lists.filter_map(|(_, servers)| servers.as_object_mut()).flat_map(Map::values_mut)
}

/// Whether a top-level key is one of ours, or a misspelling of one.
///
/// The clients have more keys than can be listed, so this goes by looks. Ours are in snake case, where the clients' are
/// in camel case, and a misspelling is close to the real key.
fn may_be_ours(key: &str) -> bool {
    let plain = |key: &str| key.replace(['_', '-'], "").to_lowercase();
    let given = plain(key);
    let is_snake_case = key.trim_start_matches('_').contains('_');
    let is_close = |ours: &&str| {
        let ours = plain(ours);
        let allowed_typos = if ours.len() < 7 { 1 } else { 2 };
        strsim::osa_distance(&given, &ours) <= allowed_typos
    };
    is_snake_case || strict::field_names::<Config>().iter().any(is_close)
}

/// Whether a client's top-level key holds a rule, which we would not enforce.
fn restricts(key: &str, value: &Value) -> bool {
    if DENY_LIST_PREFIXES.iter().any(|start| key.starts_with(start)) {
        return *value != json!([]) && *value != false;
    }
    // Gemini CLI keeps its rules under these two.
    key == "mcp" || key == "tools" || RULE_PREFIXES.iter().any(|start| key.starts_with(start))
}

/// The project that a file in `folder` is about. A file of the user's own serves whichever project is being worked in.
fn workspace_of(folder: &Path) -> Result<PathBuf, String> {
    let project = if is_editor_folder(folder) { folder.parent().unwrap_or(folder) } else { folder };
    if Some(project) == home().as_deref() || folder.ends_with("Code/User") {
        return absolute(Path::new("."), Path::new("."));
    }
    Ok(project.into())
}

fn is_editor_folder(folder: &Path) -> bool {
    folder.ends_with(".vscode") || folder.ends_with(".cursor")
}

/// Fills in what only the file knows: where it lies, and the defaults of VS Code's `inputs`.
///
/// `room` is how many more bytes may be filled in, since a long default that is used many times would fill the memory.
fn fill_in(value: &mut Value, workspace: &Path, inputs: &Value, room: &mut u64) -> Result<(), String> {
    match value {
        Value::String(text) => {
            *text = substitute(text, |inside| {
                let known = known_to_file(inside, workspace, inputs);
                let left = room.checked_sub(known.as_ref().map_or(0, String::len) as u64);
                *room = left.ok_or(format!("has variables that stand for more than {MAX_FILE_BYTES} bytes."))?;
                Ok::<_, String>(known)
            })?;
        }
        Value::Array(items) => {
            for item in items {
                fill_in(item, workspace, inputs, room)?;
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                fill_in(field, workspace, inputs, room)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// What replaces `${inside}`. A variable that the host may still set stays one, and gains a default.
fn known_to_file(inside: &str, workspace: &Path, inputs: &Value) -> Option<String> {
    if inside == "CLAUDE_PROJECT_DIR" || inside == "CLAUDE_PLUGIN_ROOT" {
        return Some(format!("${{{inside}:-{}}}", workspace.display()));
    }
    let Some(id) = inside.strip_prefix("input:") else { return workspace_variable(inside, workspace) };
    let input = inputs.as_array()?.iter().find(|input| input["id"] == id)?;
    let mut default = input["default"].clone();
    let mut room = MAX_FILE_BYTES;
    fill_in(&mut default, workspace, &Value::Null, &mut room).ok()?;
    // A brace would end the variable early.
    let default = default.as_str().filter(|default| !default.contains('}'))?;
    Some(format!("${{{inside}:-{default}}}"))
}
