//! Reads settings from JSON values and from JSON or TOML files.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::strict::{Strict, UniqueKeys};
use super::{Config, Settings, home, servers};
use crate::outcome::SetupError;
use crate::text::{Document, did_you_mean, with_endings};

const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// The keys that hold a path, or a list of paths.
const PATH_KEYS: [&str; 6] =
    ["/fonts", "/roots", "/read_only_roots", "/audit_log", "/sandbox/writable", "/sandbox/readable"];

impl Settings {
    /// Takes a JSON object. An unknown key is an error, and null means the default. The key `config`
    /// names a settings file, whose keys the others then replace.
    pub fn from_json(mut value: Value) -> Result<Self, SetupError> {
        let refused = |problem: String| SetupError(format!("settings: {problem}"));
        let config = value.as_object_mut().and_then(|given| given.shift_remove("config"));
        let config = parse::<Option<PathBuf>>(config.unwrap_or_default())
            .map_err(|_| refused("`config` must be a path.".into()))?;
        let (file, stored) = config.map(|path| load(&path)).transpose()?.unzip();
        if let (Some(given), Some(Value::Object(stored))) = (value.as_object_mut(), stored) {
            given.retain(|_, value| !value.is_null());
            let has_servers = servers::KEYS.iter().any(|key| given.contains_key(*key));
            for (key, value) in stored {
                // Either spelling of that key replaces the other too.
                if !(has_servers && servers::KEYS.contains(&key.as_str())) {
                    given.entry(key).or_insert(value);
                }
            }
        }
        drop_nulls(&mut value);
        let given = super::Given(value.as_object().cloned().unwrap_or_default());
        Ok(Self { keys: keys(value).map_err(refused)?.with_implied_toolsets(), file, given })
    }

    /// As they were given, with every path absolute.
    #[cfg_attr(not(feature = "store"), allow(dead_code))]
    pub(crate) fn anchored(&self) -> Result<Value, String> {
        anchor(self.given.0.clone().into(), Path::new("."))
    }

    /// Reads TOML if the name ends in `.toml`, and else JSON. Relative paths start at the file's folder.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, SetupError> {
        let (file, stored) = load(path.as_ref())?;
        Ok(Self { file: Some(file), ..Self::from_json(stored)? })
    }
}

/// A file's absolute path, and its settings: checked, and with every path absolute.
fn load(path: &Path) -> Result<(PathBuf, Value), SetupError> {
    let load = || {
        let file = absolute(path, Path::new("."))?;
        let mut stored = read(&file)?;
        servers::adapt_file(&mut stored, &file)?;
        let stored = anchor(stored, file.parent().unwrap_or(&file))?;
        Ok((file, stored))
    };
    load().map_err(|problem: String| SetupError(format!("settings file {}: {problem}", path.display())))
}

/// Checks settings, and starts their relative paths at `base`.
fn anchor(mut stored: Value, base: &Path) -> Result<Value, String> {
    if let Some(store) = keys(stored.clone())?.store_path() {
        stored["store"] = format!("file:{}", absolute(store, base)?.display()).into();
    }
    let named = keys(stored.clone())?
        .sandboxes
        .into_keys()
        .map(|name| format!("/sandboxes/{}/readable", name.replace('~', "~0").replace('/', "~1")));
    for key in PATH_KEYS.map(String::from).into_iter().chain(named) {
        let paths = match stored.pointer_mut(&key) {
            Some(Value::Array(paths)) => &mut paths[..],
            single => single.map(std::slice::from_mut).unwrap_or_default(),
        };
        for path in paths {
            if let Some(given) = path.as_str().filter(|given| !given.is_empty()) {
                *path = absolute(Path::new(given), base)?.to_string_lossy().into();
            }
        }
    }
    servers::anchor_entries(&mut stored, base)?;
    Ok(stored)
}

/// Expands `~/`, and starts a relative path at `base`.
pub(crate) fn absolute(path: &Path, base: &Path) -> Result<PathBuf, String> {
    if path.as_os_str().is_empty() {
        return Err("a path is empty.".into());
    }
    let path = match path.strip_prefix("~") {
        Ok(rest) => home().ok_or("a path starts with ~, but HOME is not set.")?.join(rest),
        Err(_) => base.join(path),
    };
    let path = std::path::absolute(&path).map_err(|error| format!("cannot locate {}: {error}.", path.display()))?;
    Ok(path.components().collect())
}

/// A small file's text, however its editor saved it.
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

fn read(file: &Path) -> Result<Value, String> {
    let mut text = read_text(file)?;
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
        return toml::from_str(&text).map_err(|error| {
            let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
            format!("is not valid TOML: {} at line {line}.", error.message())
        });
    }
    // VS Code and Cursor allow comments and trailing commas.
    json_strip_comments::strip(&mut text).map_err(|_| "is not valid JSON: it has a / that starts no comment.")?;
    // A `Value` keeps the last of two equal keys, which could drop a rule without a word. `Config` would find those too,
    // but stops at the first key of another client's.
    if serde_json::from_str::<Config>(&text).is_err()
        && let Err(error) = serde_json::from_str::<UniqueKeys>(&text)
        && error.is_data()
    {
        return Err(format!("{error}."));
    }
    serde_json::from_str(&text).map_err(|error| format!("is not valid JSON: {error}."))
}

fn keys(mut value: Value) -> Result<Config, String> {
    if !value.is_object() {
        return Err("must be an object of keys and values.".into());
    }
    servers::adapt_entries(&mut value)?;
    parse(value)
}

/// Deserialises what a host wrote, naming the key that is wrong and the nearest one that is right.
pub(crate) fn parse<T: serde::de::DeserializeOwned>(mut value: Value) -> Result<T, String> {
    drop_nulls(&mut value);
    serde_path_to_error::deserialize(Strict(value)).map_err(|error| {
        let problem = error.inner().to_string();
        let mut quoted = problem.split('`').skip(1).step_by(2);
        match quoted.next().filter(|_| problem.starts_with("unknown")) {
            Some(word) => {
                let known: Vec<_> = quoted.collect();
                let what = if problem.starts_with("unknown field") {
                    "is not a known key".into()
                } else {
                    format!("cannot be `{word}`")
                };
                format!(
                    "`{}` {what}.{} Known: {}.",
                    error.path(),
                    did_you_mean(word, known.iter().copied()),
                    known.join(", ")
                )
            }
            None => format!("`{}`: {}.", error.path(), in_plain_words(&problem)),
        }
    })
}

/// serde names Rust's types, and quotes the value, which may be a secret under the wrong key.
fn in_plain_words(problem: &str) -> String {
    let is_mismatch = problem.starts_with("invalid type") || problem.starts_with("invalid value");
    let Some((_, expected)) = problem.rsplit_once(", expected ").filter(|_| is_mismatch) else { return problem.into() };
    let expected = match expected {
        "a sequence" => "a list",
        "a boolean" => "true or false",
        "path string" => "a path",
        "f64" => "a number",
        "usize" | "u64" | "u32" => "a whole number, 0 or more",
        "u16" => "a whole number from 0 to 65535",
        _ if expected.starts_with("a nonzero") => "a whole number, 1 or more",
        _ if expected == "a map" || expected.starts_with("struct ") => "an object of keys and values",
        other => other,
    };
    format!("must be {expected}")
}

fn drop_nulls(value: &mut Value) {
    if let Value::Object(object) = value {
        object.retain(|_, value| !value.is_null());
        object.values_mut().for_each(drop_nulls);
    }
}
