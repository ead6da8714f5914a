//! The settings for what outlives a process: saved kits, approvals that wait, and tasks.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::temporal::TemporalConfig;
use super::{Config, Seconds, absolute, home, variable};

/// In the user's data folder.
const DEFAULT: &str = "toolhaft/store.db";

/// `file:PATH`, or a bare path.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct StorePath(pub(crate) PathBuf);

impl TryFrom<String> for StorePath {
    type Error = &'static str;

    fn try_from(given: String) -> Result<Self, Self::Error> {
        let path = given
            .strip_prefix("file://")
            .filter(|path| path.starts_with('/'))
            .or(given.strip_prefix("file:"))
            .unwrap_or(&given);
        // SQLite's own options and in-memory names would become part of a file's name.
        if path.is_empty() || path.contains("://") || path.starts_with(":memory:") || path.contains(['?', '\0']) {
            return Err("must be file:PATH, with no options");
        }
        Ok(Self(path.into()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Approver {
    Defer,
}

/// A name, or a whole number.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
#[cfg_attr(not(feature = "store"), allow(dead_code))]
pub(crate) struct Version(pub(crate) String);

impl TryFrom<Value> for Version {
    type Error = &'static str;

    fn try_from(given: Value) -> Result<Self, Self::Error> {
        // 1.10 as a number would be saved as 1.1.
        (given.is_string() || given.is_u64())
            .then(|| Self(crate::outcome::text_of(&given)))
            .ok_or("must be a string or a whole number")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[cfg_attr(not(feature = "store"), allow(dead_code))]
pub(crate) struct TaskConfig {
    /// How long a process may stay silent before its work counts as lost.
    #[serde(deserialize_with = "super::trust::some_time")]
    pub(crate) lease: Seconds,
    /// How long what has finished is kept.
    pub(crate) retention: Seconds,
    pub(crate) temporal: Option<TemporalConfig>,
}

impl Default for TaskConfig {
    fn default() -> Self {
        Self { lease: Seconds::whole(10), retention: Seconds::whole(7 * 24 * 3600), temporal: None }
    }
}

static CHOSEN: std::sync::OnceLock<PathBuf> = std::sync::OnceLock::new();

/// For the command line, whose flag must also reach a kit that an app is about to make.
#[cfg(feature = "cli")]
pub(crate) fn use_store_by_default(path: PathBuf) {
    let _ = CHOSEN.set(path);
}

impl Config {
    /// Fills in what depends on the environment, which is read only now, on the host's thread.
    pub(crate) fn settle_store(&mut self) -> Result<(), String> {
        let data = variable("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let default = data.or_else(|| Some(home()?.join(".local/share"))).map(|data| data.join(DEFAULT));
        let given = self.store.as_ref().map(|store| absolute(&store.0, Path::new("."))).transpose()?;
        self.store = given.or_else(|| CHOSEN.get().cloned()).or(default).map(StorePath);
        self.tasks.temporal.iter_mut().try_for_each(TemporalConfig::settle)?;
        let inherited = || variable("TOOLHAFT_NAMESPACE")?.into_string().ok();
        self.namespace = self.namespace.take().or_else(inherited);
        Ok(())
    }

    /// `None` only where there is no home folder to put one in.
    pub(crate) fn store_path(&self) -> Option<&Path> {
        self.store.as_ref().map(|store| store.0.as_path())
    }

    /// The store, and the files beside it that SQLite would believe.
    pub(crate) fn store_files(&self) -> Vec<PathBuf> {
        let beside = |path: &Path, suffix: &str| {
            PathBuf::from([path.as_os_str(), suffix.as_ref()].join(std::ffi::OsStr::new("")))
        };
        let real = self.store_path().map(|path| path.canonicalize().unwrap_or(path.into()));
        real.iter().flat_map(|path| ["", "-wal", "-shm", "-journal"].map(|suffix| beside(path, suffix))).collect()
    }

    /// What to hide for its sake. The default one has a folder to itself, which costs a sandbox one mount and not three.
    pub(crate) fn store_places(&self) -> Vec<PathBuf> {
        let is_default = |path: &&Path| path.ends_with(Path::new(".local/share").join(DEFAULT));
        self.store_path()
            .filter(is_default)
            .and_then(Path::parent)
            .map(Into::into)
            .into_iter()
            .chain(self.store_files())
            .collect()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// Kits of one name share their tasks and their waiting calls.
    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.namespace(), self.name.as_deref().unwrap_or_default())
    }
}
