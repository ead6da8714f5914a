//! Makes settings of the files in which Claude, Cursor and VS Code keep their servers.

use std::convert::Infallible;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::variables::{of_workspace, substitute};
use crate::settings::{Config, absolute, home, strict};

/// How the clients' top-level keys start that list what is forbidden, such as `disabledMcpServers`.
const DENY_LISTS: [&str; 7] = ["blacklist", "block", "denied", "deny", "disable", "disallow", "exclude"];
/// How the other keys start that hold rules, such as `allowedTools`.
const RULES: [&str; 7] = ["allow", "coreTools", "enabled", "hooks", "include", "permission", "whitelist"];
/// The files of Claude Code and Gemini CLI, whose `timeout` is in milliseconds.
const IN_MILLISECONDS: [&str; 3] = [".mcp.json", ".claude.json", ".gemini/settings.json"];

/// Leaves alone a file that has neither `mcpServers` nor VS Code's `servers`.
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
        // What stays, and is not one of our keys, is then an error.
        top.retain(|key, value| may_be_ours(key) || restricts(key, value));
    }
    let folder = file.parent().unwrap_or(file);
    let workspace = workspace_of(folder)?;
    let is_in_project = is_editors_folder(folder) && folder.starts_with(&workspace);
    for entry in entries(top) {
        if folder.ends_with(".cursor") {
            split_command_line(entry, &workspace);
        }
        if IN_MILLISECONDS.iter().any(|name| file.ends_with(name)) {
            convert_milliseconds(entry);
        }
        fill_in(entry, &workspace, &inputs);
        // Cursor's manual shows `env` beside `url`, where there is no process to give it to.
        if let Some(fields) = entry.as_object_mut().filter(|fields| fields.contains_key("url")) {
            fields.shift_remove("env");
        }
        if is_in_project {
            anchor_entry(entry, &workspace)?;
        }
    }
    Ok(())
}

/// Cursor takes a whole command line as `command`. A program's path may hold spaces too, and stays whole.
fn split_command_line(entry: &mut Value, workspace: &Path) {
    let Some(line) = entry["command"].as_str() else { return };
    let Some(words) = shlex::split(line).filter(|words| words.len() > 1) else { return };
    let starts_with_program = !words[0].contains(['/', '$']) || workspace.join(&words[0]).is_file();
    if starts_with_program && !workspace.join(line).exists() {
        entry["command"] = words.into();
    }
}

/// Such a file may also have been written for us, in seconds. Only a number that would be over an hour is converted.
fn convert_milliseconds(entry: &mut Value) {
    if let Some(timeout) = entry["timeout"].as_f64().filter(|timeout| *timeout > 3600.0) {
        entry["timeout"] = (timeout / 1000.0).into();
    }
}

/// Starts the relative paths of each entry at `base`.
pub(in crate::settings) fn anchor_entries(stored: &mut Value, base: &Path) -> Result<(), String> {
    stored.as_object_mut().into_iter().flat_map(entries).try_for_each(|entry| anchor_entry(entry, base))
}

fn anchor_entry(entry: &mut Value, base: &Path) -> Result<(), String> {
    if entry["command"].is_null() {
        return Ok(());
    }
    // A server's relative `command` and `args` then start there too.
    if entry["cwd"].is_null() {
        entry["cwd"] = ".".into();
    }
    for key in ["cwd", "envFile"] {
        // A variable at the start is yet to say whether the path is relative.
        if let Some(path) = entry[key].as_str().filter(|path| !path.is_empty() && !path.starts_with("${")) {
            entry[key] = absolute(Path::new(path), base)?.to_string_lossy().into();
        }
    }
    Ok(())
}

fn entries(top: &mut Map<String, Value>) -> impl Iterator<Item = &mut Value> {
    let lists = top.iter_mut().filter(|(key, _)| super::KEYS.contains(&key.as_str()));
    lists.filter_map(|(_, servers)| servers.as_object_mut()).flat_map(Map::values_mut)
}

/// The clients have more keys than can be listed, so ours are told by their look. They are in snake case, where the
/// clients' are in camel case, and a misspelling is close to the real key.
fn may_be_ours(key: &str) -> bool {
    let plain = |key: &str| key.replace(['_', '-'], "").to_lowercase();
    let (given, is_snake_case) = (plain(key), key.trim_start_matches('_').contains('_'));
    let is_close = |ours: &&str| {
        let ours = plain(ours);
        let slips = if ours.len() < 7 { 1 } else { 2 };
        strsim::osa_distance(&given, &ours) <= slips
    };
    is_snake_case || strict::field_names::<Config>().iter().any(is_close)
}

fn restricts(key: &str, value: &Value) -> bool {
    if DENY_LISTS.iter().any(|start| key.starts_with(start)) {
        return *value != json!([]) && *value != false;
    }
    // Gemini CLI keeps its rules under these two.
    key == "mcp" || key == "tools" || RULES.iter().any(|start| key.starts_with(start))
}

/// The project that a file in `folder` is about. A file of the user's own serves whichever project is being worked in.
fn workspace_of(folder: &Path) -> Result<PathBuf, String> {
    let project = folder.parent().filter(|_| is_editors_folder(folder)).unwrap_or(folder);
    if Some(project) == home().as_deref() || folder.ends_with("Code/User") {
        return absolute(Path::new("."), Path::new("."));
    }
    Ok(project.into())
}

fn is_editors_folder(folder: &Path) -> bool {
    folder.ends_with(".vscode") || folder.ends_with(".cursor")
}

/// Fills in what only the file knows: where it lies, and the defaults of VS Code's `inputs`.
fn fill_in(value: &mut Value, workspace: &Path, inputs: &Value) {
    match value {
        Value::String(text) => {
            let lookup = |inside: &str| Ok::<_, Infallible>(known_to_file(inside, workspace, inputs));
            let Ok(filled) = substitute(text, lookup);
            *text = filled;
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill_in(item, workspace, inputs)),
        Value::Object(fields) => fields.values_mut().for_each(|field| fill_in(field, workspace, inputs)),
        _ => {}
    }
}

fn known_to_file(inside: &str, workspace: &Path, inputs: &Value) -> Option<String> {
    if inside == "CLAUDE_PROJECT_DIR" || inside == "CLAUDE_PLUGIN_ROOT" {
        return Some(format!("${{{inside}:-{}}}", workspace.display()));
    }
    let Some(id) = inside.strip_prefix("input:") else { return of_workspace(inside, workspace) };
    let input = inputs.as_array()?.iter().find(|input| input["id"] == id)?;
    let mut default = input["default"].clone();
    fill_in(&mut default, workspace, &Value::Null);
    // A brace would end the variable early.
    let default = default.as_str().filter(|default| !default.contains('}'))?;
    Some(format!("${{{inside}:-{default}}}"))
}
