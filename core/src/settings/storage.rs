//! The settings of the toolset `storage`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::{Config, Settings, Toolset, absolute};
use crate::outcome::SetupError;

/// Where one caller's folders lie. They need not exist.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Locations {
    pub(crate) storage: Option<PathBuf>,
    pub(crate) sandbox: Option<PathBuf>,
    #[serde(alias = "external_roots")]
    pub(crate) external: BTreeMap<String, PathBuf>,
    /// The folders that hold other callers' locations too.
    #[serde(skip)]
    pub(crate) shared: Vec<PathBuf>,
}

impl Locations {
    pub(crate) fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.storage.iter().chain(&self.sandbox).chain(self.external.values())
    }
}

impl Settings {
    /// The folders that the storage keys name. The keys are checked here and not when they are parsed, because some may
    /// come from a file and others from keywords or flags.
    pub(crate) fn locations(&self) -> Result<Locations, SetupError> {
        self.config.checked_locations().map_err(|problem| SetupError(format!("{}: {problem}", self.source())))
    }
}

impl Config {
    /// Turns on `storage` and `images` if no toolsets are named, and the storage keys or `locations` are given.
    pub(super) fn with_implied_toolsets(mut self) -> Self {
        let has_keys =
            self.storage_keys().iter().any(|(_, given, _)| given.is_some()) || !self.external_roots.is_empty();
        if self.toolsets.is_none() && (has_keys || self.locations) {
            self.toolsets = Some(vec![Toolset::Storage, Toolset::Images]);
            self.implies_http = has_keys;
        }
        self
    }

    /// The four keys that `storage` needs, each with its value and a description of what it should be.
    fn storage_keys(&self) -> [(&'static str, Option<&str>, &'static str); 4] {
        [
            ("account", &self.account, "the name of a folder in `sandbox_root`, such as \"demo\""),
            ("storage_root", &self.storage_root, "the absolute path of the folder for saved files"),
            ("storage_namespace", &self.storage_namespace, "the name of a folder in `storage_root`, such as \"notes\""),
            ("sandbox_root", &self.sandbox_root, "the absolute path of the folder for commands"),
        ]
        .map(|(key, given, meaning)| (key, given.as_deref().map(str::trim), meaning))
    }

    /// The error lists every problem, so that all can be fixed at once.
    fn checked_locations(&self) -> Result<Locations, String> {
        let is_needed = self.has(Toolset::Storage) && !self.locations;
        let mut problems = Vec::new();
        let [account, storage_root, namespace, sandbox_root] = self.storage_keys().map(|(key, given, meaning)| {
            let checked = match given {
                None if !is_needed => return None,
                None => Err("is missing".into()),
                Some(root) if key.ends_with("_root") => root_path(root),
                Some(name) => inner_path(name, key == "storage_namespace"),
            };
            if let Err(problem) = &checked {
                problems.push(format!("`{key}` {problem}. Give {meaning}."));
            }
            checked.ok()
        });
        let mut external = BTreeMap::new();
        for (name, folder) in &self.external_roots {
            let name = name.trim();
            if name.is_empty() {
                problems.push("`external_roots` has a blank name. Name each folder.".into());
                continue;
            }
            match root_path(folder.trim()) {
                Ok(folder) => {
                    external.insert(name.into(), folder);
                }
                Err(problem) => {
                    problems.push(format!("`external_roots.{name}` {problem}. Give a folder's absolute path."));
                }
            }
        }
        if is_needed && self.storage_keys().iter().all(|(_, given, _)| given.is_none()) {
            problems.push("Or set `locations`, if the host program chooses each caller's folders.".into());
        }
        if !problems.is_empty() {
            return Err(problems.join(" "));
        }
        let join = |root: &Option<PathBuf>, name: Option<PathBuf>| Some(root.as_ref()?.join(name?));
        let storage = join(&storage_root, namespace);
        let sandbox = join(&sandbox_root, account);
        let shared = storage_root.into_iter().chain(sandbox_root).collect();
        Ok(Locations { storage, sandbox, external, shared })
    }
}

/// Checks the absolute path of a folder, which need not exist yet.
fn root_path(given: &str) -> Result<PathBuf, String> {
    let path = Path::new(given);
    if given.is_empty() || given.contains('\0') {
        return Err("is blank, or holds a NUL".into());
    }
    if !path.is_absolute() && !path.starts_with("~") {
        return Err("is a relative path".into());
    }
    let path = absolute(path, Path::new("/")).map_err(|_| "starts with ~, but HOME is not set")?;
    if path.exists() && !path.is_dir() {
        return Err("names a file".into());
    }
    Ok(path)
}

/// Checks a name that is joined to a root, and must not lead out of it.
fn inner_path(given: &str, may_nest: bool) -> Result<PathBuf, String> {
    if given.is_empty() || given.contains('\0') {
        return Err("is blank, or holds a NUL".into());
    }
    if !Path::new(given).components().all(|part| matches!(part, Component::Normal(_))) || given.contains('\\') {
        return Err("does not stay inside its root".into());
    }
    if !may_nest && given.contains('/') {
        return Err("holds a slash".into());
    }
    Ok(given.into())
}
