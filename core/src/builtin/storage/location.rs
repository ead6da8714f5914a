//! The location that a call chooses, and the paths that it may give inside one.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use crate::outcome::{Result, error};
use crate::settings::Locations;
use crate::text::{clip, did_you_mean};

pub(super) enum Location {
    Storage,
    Sandbox,
    External(String),
}

impl Location {
    /// Reads the location from a call's arguments. `external_root` alone means `external`.
    pub(super) fn chosen(arguments: &Value, default: Self) -> Result<Self> {
        let name = arguments["external_root"].as_str().unwrap_or_default().trim();
        let location = given(arguments, "location").map(str::to_ascii_lowercase);
        match (location.as_deref(), given(arguments, "external_root")) {
            (Some("external"), _) if name.is_empty() => {
                Err(error!(InvalidArguments, "the location `external` needs `external_root`, a folder's name."))
            }
            (Some("external"), _) | (None, Some(_)) => Ok(Self::External(name.into())),
            (None, None) => Ok(default),
            (Some("storage"), None) => Ok(Self::Storage),
            (Some("sandbox"), None) => Ok(Self::Sandbox),
            (Some("storage" | "sandbox"), Some(_)) => {
                Err(error!(InvalidArguments, "`external_root` goes only with the location `external`. Leave one out."))
            }
            (Some(_), _) => Err(error!(InvalidArguments, "`location` must be storage, sandbox or external.")),
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Storage => "storage",
            Self::Sandbox => "sandbox",
            Self::External(_) => "external",
        }
    }

    /// Returns the fields by which a result names this location.
    pub(super) fn fields(&self) -> Value {
        let external_root = if let Self::External(name) = self { name } else { "" };
        json!({"location": self.name(), "external_root": external_root})
    }

    pub(super) fn folder<'a>(&self, locations: &'a Locations) -> Result<&'a PathBuf> {
        let folder = match self {
            Self::Storage => &locations.storage,
            Self::Sandbox => &locations.sandbox,
            Self::External(name) => {
                return locations.external.get(name).ok_or_else(|| {
                    let names: Vec<_> = locations.external.keys().map(String::as_str).collect();
                    let known = if names.is_empty() { "none".into() } else { names.join(", ") };
                    let hint = did_you_mean(name, names);
                    error!(InvalidArguments, "`external_root` names no folder that is known.{hint} Known: {known}.")
                });
            }
        };
        folder.as_ref().ok_or_else(|| error!(Denied, "this caller has no location `{self}`. Try another `location`."))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::External(name) => write!(formatter, "the external root {}", name.escape_debug()),
            other => formatter.write_str(other.name()),
        }
    }
}

/// Reads an optional word. Clients that must send every field fill the unused ones with "" or "none".
pub(super) fn given<'a>(arguments: &'a Value, field: &str) -> Option<&'a str> {
    arguments[field].as_str().map(str::trim).filter(|word| !word.is_empty() && !word.eq_ignore_ascii_case("none"))
}

/// Refuses a spelling that starts or passes outside the location. Symlinks are left to the workspace.
pub(super) fn relative<'a>(field: &str, path: &'a str) -> Result<&'a str> {
    let is_url = path.get(..6).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:/"));
    let has_drive = matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    if path.trim().is_empty() {
        return Err(error!(InvalidArguments, "`{field}` is blank. Give a path relative to the location."));
    }
    if is_url || has_drive || Path::new(path).starts_with("~") || normalized(path).is_none() {
        return Err(error!(
            Denied,
            "{} is not inside the location. `{field}` must be a relative path that does not climb out of it.",
            clip(path, 300)
        ));
    }
    Ok(path)
}

/// Returns `path` without `.` and `..`, or `None` if it is absolute or climbs out.
pub(super) fn normalized(path: &str) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for part in Path::new(path).components() {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::CurDir => {}
            Component::ParentDir => {
                if !normal.pop() {
                    return None;
                }
            }
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(normal)
}
