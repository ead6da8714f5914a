//! Reads settings from JSON values and from JSON or TOML files.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::parse::{drop_nulls, parse, parse_with_top_keys};
use super::strict::{UniqueKeys, field_names};
use super::{Config, Given, Settings, home, servers};
use crate::os;
use crate::outcome::SetupError;
use crate::text::{Document, clip, with_endings};

pub(super) const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// JSON pointers to the keys that hold a path, or a list of paths.
const PATH_KEYS: [&str; 8] = [
    "/fonts",
    "/roots",
    "/read_only_roots",
    "/memory_root",
    "/audit_log",
    "/sandbox/writable",
    "/sandbox/readable",
    "/sandbox/sockets",
];

impl Settings {
    /// Takes a JSON object. An unknown key is an error, and null means the default. The key `config`
    /// names a settings file, whose keys the others then replace.
    pub fn from_json(mut value: Value) -> Result<Self, SetupError> {
        let refused = |problem: String| SetupError(format!("settings: {problem}"));
        let config = value.as_object_mut().and_then(|given| given.shift_remove("config"));
        let config = parse::<Option<PathBuf>>(config.unwrap_or_default())
            .map_err(|_| refused("`config` must be a path.".into()))?;
        let mut file = None;
        if let (Some(path), Some(given)) = (config, value.as_object_mut()) {
            let (absolute_path, stored) = load(&path)?;
            file = Some(absolute_path);
            add_stored_keys(given, stored);
        }
        drop_nulls(&mut value);
        drop_schema_key(&mut value);
        let given = Given(value.as_object().cloned().unwrap_or_default());
        let config = parse_config(value).map_err(refused)?.with_implied_toolsets();
        Ok(Self { config, file, given })
    }

    /// The settings as they were given, but with every path absolute.
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    pub(crate) fn with_absolute_paths(&self) -> Result<Value, String> {
        make_paths_absolute(self.given.0.clone().into(), Path::new("."))
    }

    /// Reads TOML if the name ends in `.toml`, and else JSON. Relative paths start at the file's folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, SetupError> {
        let (file, stored) = load(path.as_ref())?;
        Ok(Self { file: Some(file), ..Self::from_json(stored)? })
    }
}

/// Removes `$schema`, which is only for an editor. A host that reads a file by itself passes that key on too.
fn drop_schema_key(settings: &mut Value) {
    if let Some(keys) = settings.as_object_mut() {
        keys.shift_remove("$schema");
    }
}

/// Adds to `given` each key of a settings file that it does not set itself.
fn add_stored_keys(given: &mut Map<String, Value>, stored: Value) {
    let Value::Object(stored) = stored else { return };
    given.retain(|_, value| !value.is_null());
    // The key for servers has two spellings, and giving either replaces both.
    let has_servers = servers::KEYS.iter().any(|key| given.contains_key(*key));
    for (key, value) in stored {
        if !(has_servers && servers::KEYS.contains(&key.as_str())) {
            given.entry(key).or_insert(value);
        }
    }
}

/// Reads and checks a settings file. Returns its absolute path, and its settings with every path absolute.
fn load(path: &Path) -> Result<(PathBuf, Value), SetupError> {
    let refused = |problem: String| SetupError(format!("settings file {}: {problem}", path.display()));
    let file = absolute(path, Path::new(".")).map_err(refused)?;
    let mut stored = read_json_or_toml(&file).map_err(refused)?;
    drop_schema_key(&mut stored);
    servers::adapt_file(&mut stored, &file).map_err(refused)?;
    let stored = make_paths_absolute(stored, file.parent().unwrap_or(&file)).map_err(refused)?;
    Ok((file, stored))
}

/// Checks settings, and starts their relative paths at `base`.
fn make_paths_absolute(mut stored: Value, base: &Path) -> Result<Value, String> {
    let config = parse_config(stored.clone())?;
    if let Some(store) = config.store_path() {
        stored["store"] = format!("file:{}", absolute(store, base)?.display()).into();
    }
    let mut pointers = PATH_KEYS.map(String::from).to_vec();
    let escaped = |name: &String| name.replace('~', "~0").replace('/', "~1");
    pointers.extend(config.sandboxes.keys().map(|name| format!("/sandboxes/{}/readable", escaped(name))));
    pointers.extend(config.http_tokens.keys().map(|name| format!("/http_tokens/{}/roots", escaped(name))));
    for pointer in pointers {
        let paths = match stored.pointer_mut(&pointer) {
            Some(Value::Array(paths)) => &mut paths[..],
            Some(path) => std::slice::from_mut(path),
            None => continue,
        };
        for path in paths {
            if let Some(given) = path.as_str()
                && !given.is_empty()
            {
                *path = absolute(Path::new(given), base)?.to_string_lossy().into();
            }
        }
    }
    servers::make_paths_absolute(&mut stored, base)?;
    Ok(stored)
}

/// Reads a file URL, expands `~/`, and starts a relative path at `base`.
pub(crate) fn absolute(path: &Path, base: &Path) -> Result<PathBuf, String> {
    if path.as_os_str().is_empty() {
        return Err("a path is empty.".into());
    }
    let in_url = os::path::from_file_url(path.to_str().unwrap_or_default())?;
    let path = in_url.as_deref().unwrap_or(path);
    let (base, rest) = match path.strip_prefix("~") {
        Ok(rest) => (home().ok_or("a path starts with ~, but HOME is not set.")?, rest),
        Err(_) => (base.into(), path),
    };
    // An absolute path must work even if the working directory has been deleted.
    let base = if rest.is_absolute() { Ok(base) } else { std::path::absolute(base.join(".")) };
    let base = base.map_err(|error| format!("cannot locate {}: {error}.", path.display()))?;
    let path = os::path::join(&base, rest).map_err(|problem| format!("{} {problem}.", path.display()))?;
    Ok(path.components().collect())
}

/// Reads a small text file in any encoding, and gives it LF line ends.
pub(super) fn read_text(file: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(file)
        .and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}."))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("is larger than {MAX_FILE_BYTES} bytes."));
    }
    let document = Document::open(&bytes).map_err(|error| error.to_string())?;
    Ok(with_endings(&document.text, "\n").replace('\r', "\n"))
}

fn read_json_or_toml(file: &Path) -> Result<Value, String> {
    let mut text = read_text(file)?;
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        let stored = toml::from_str(&text).map_err(|error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            format!("is not valid TOML: {} at line {line}.", error.message())
        })?;
        check_toml_values(&stored, "")?;
        return Ok(stored);
    }
    // VS Code and Cursor allow comments and trailing commas.
    json_strip_comments::strip(&mut text).map_err(|_| "is not valid JSON: it has a / that starts no comment.")?;
    // A `Value` keeps the last of two equal keys, which could silently drop a rule. Parsing a `Config` finds those too,
    // but it stops at the first key that belongs to another client, so its failure is looked into.
    if serde_json::from_str::<Config>(&text).is_err()
        && let Err(error) = serde_json::from_str::<UniqueKeys>(&text)
        && error.is_data()
    {
        return Err(format!("{error}."));
    }
    serde_json::from_str(&text).map_err(|error| format!("is not valid JSON: {error}."))
}

/// Refuses what TOML has and JSON has not. `inf` and `nan` have become null, which would stand for the default, and a
/// date has become a table.
fn check_toml_values(value: &Value, path: &str) -> Result<(), String> {
    let problem = match value {
        Value::Null => "cannot be `inf` or `nan`. Where a time may have no limit, write 0",
        Value::Object(fields) if fields.contains_key("$__toml_private_datetime") => {
            "is a date or a time to TOML. Put it in quotes"
        }
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            let inner_path = |key: &str| format!("{path}{dot}{}", clip(key, 100));
            return fields.iter().try_for_each(|(key, field)| check_toml_values(field, &inner_path(key)));
        }
        Value::Array(items) => return items.iter().try_for_each(|item| check_toml_values(item, path)),
        _ => return Ok(()),
    };
    Err(format!("`{path}` {problem}."))
}

fn parse_config(mut value: Value) -> Result<Config, String> {
    if !value.is_object() {
        return Err("must be an object of keys and values.".into());
    }
    servers::adapt_entries(&mut value)?;
    parse_with_top_keys(value, field_names::<Config>())
}
