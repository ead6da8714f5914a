//! The settings for what outlives a process: saved kits, approvals that wait, and tasks.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::Value;

use super::temporal::TemporalConfig;
use super::{Config, Seconds, absolute, home, variable};
use crate::os::path::RealPath;
use crate::os::user::DATA_FOLDER;

/// The store's path inside the user's data folder, unless the settings name another.
const DEFAULT_STORE: &str = "toolhaft/store.db";

/// The store's path, given as `file:PATH` or as a bare path.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct StorePath(pub(crate) PathBuf);

impl TryFrom<String> for StorePath {
    type Error = &'static str;

    fn try_from(given: String) -> Result<Self, Self::Error> {
        let path = match given.strip_prefix("file://") {
            Some(path) if path.starts_with('/') => path,
            _ => given.strip_prefix("file:").unwrap_or(&given),
        };
        // SQLite's own options and in-memory names would become part of a file's name.
        if path.is_empty()
            || path.contains("://")
            || path.starts_with(":memory:")
            || path.trim_start_matches(r"\\?\").contains(['?', '\0'])
        {
            return Err("must be file:PATH, with no options");
        }
        Ok(Self(path.into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) enum Approver {
    Defer,
}

/// A kit's version, given as a string or as a whole number.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
#[cfg_attr(not(feature = "store"), allow(dead_code))]
pub(crate) struct Version(pub(crate) String);

impl TryFrom<Value> for Version {
    type Error = &'static str;

    fn try_from(given: Value) -> Result<Self, Self::Error> {
        // A fraction is refused, because 1.10 would be saved as 1.1.
        if !given.is_string() && !given.is_u64() {
            return Err("must be a string or a whole number");
        }
        Ok(Self(crate::outcome::text_of(&given)))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(not(feature = "store"), allow(dead_code))]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "TaskSettings"))]
pub(crate) struct TaskConfig {
    /// How many seconds a process may stay silent before its work counts as lost.
    #[serde(deserialize_with = "super::limits::positive_seconds")]
    #[cfg_attr(test, schemars(extend("exclusiveMinimum" = 0)))]
    pub(crate) lease: Seconds,
    /// For how many seconds what has finished is kept. 0 is for ever.
    pub(crate) retention: Seconds,
    /// A Temporal server that keeps tasks and waiting calls. It needs a build with the feature `temporal`.
    pub(crate) temporal: Option<TemporalConfig>,
}

impl Default for TaskConfig {
    fn default() -> Self {
        Self { lease: Seconds::whole(10), retention: Seconds::whole(7 * 24 * 3600), temporal: None }
    }
}

static STORE_FROM_FLAG: OnceLock<PathBuf> = OnceLock::new();

/// Sets the store for every kit of this process that names none. The command line's flag must also reach a kit that an
/// app is about to make.
#[cfg(feature = "cli")]
pub(crate) fn use_store_by_default(path: PathBuf) {
    let _ = STORE_FROM_FLAG.set(path);
}

fn default_store() -> Option<PathBuf> {
    let data_folder = match variable("XDG_DATA_HOME").map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => folder,
        _ => home()?.join(DATA_FOLDER),
    };
    Some(data_folder.join(DEFAULT_STORE))
}

impl Config {
    /// Fills in the store's path and the namespace from the environment, and makes paths absolute. It must run on the
    /// host's thread, which may have variables of its own.
    pub(crate) fn resolve_store(&mut self) -> Result<(), String> {
        let path = match &self.store {
            Some(StorePath(given)) => Some(absolute(given, Path::new("."))?),
            None => STORE_FROM_FLAG.get().cloned().or_else(default_store),
        };
        self.store = path.map(StorePath);
        if let Some(temporal) = &mut self.tasks.temporal {
            temporal.make_paths_absolute()?;
        }
        if self.namespace.is_none() {
            self.namespace = variable("TOOLHAFT_NAMESPACE").and_then(|namespace| namespace.into_string().ok());
        }
        Ok(())
    }

    /// The store's path. After [`Self::resolve_store`], there is none only if there is no home folder to put it in.
    pub(crate) fn store_path(&self) -> Option<&Path> {
        self.store.as_ref().map(|store| store.0.as_path())
    }

    /// The store, and the files beside it that SQLite reads as a part of it.
    pub(crate) fn store_files(&self) -> Vec<PathBuf> {
        let Some(path) = self.store_path() else { return Vec::new() };
        let real = path.real_path().unwrap_or(path.into());
        let with_suffix = |suffix: &str| {
            let mut name = real.clone().into_os_string();
            name.push(suffix);
            PathBuf::from(name)
        };
        ["", "-wal", "-shm", "-journal"].map(with_suffix).into()
    }

    /// The paths to hide from tools and commands, in order to protect the store.
    pub(crate) fn store_paths_to_hide(&self) -> Vec<PathBuf> {
        let mut paths = self.store_files();
        // The default store has a folder to itself. Hiding that costs a sandbox one mount, and not one for each file.
        if let Some(path) = self.store_path()
            && path.ends_with(Path::new(DATA_FOLDER).join(DEFAULT_STORE))
            && let Some(folder) = path.parent()
        {
            paths.insert(0, folder.into());
        }
        paths
    }

    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// The kit's name within its namespace. Kits of one full name share their tasks and their waiting calls.
    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.namespace(), self.name.as_deref().unwrap_or_default())
    }
}
