//! Saved kits. A binding says what each tool's code is. The core keeps that with the tools' definitions
//! and the settings, and never runs any of it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Toolkit;
use crate::outcome::{Result, error};
use crate::pipeline::now;
use crate::settings::{Config, Settings, Version};
use crate::store::SavedKit;
use crate::tasks::store;
use crate::text::{clip, did_you_mean};
use crate::tool::Approval;

/// What a host keeps of one tool.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Code {
    /// The function's signature, for people to read.
    signature: String,
    /// Whatever the host needs to make the function again.
    code: Value,
}

/// Names a saved kit. The namespace and the version are optional, and may be written into `name` instead, as in
/// `namespace/name:version`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) namespace: Option<String>,
    pub(crate) version: Option<Version>,
}

impl Reference {
    /// Gives the namespace, the name and the version.
    fn resolve(self, config: &Config) -> Result<(String, String, Option<String>)> {
        let (rest, inline_version) = match self.name.split_once(':') {
            Some((rest, version)) => (rest, Some(version)),
            None => (self.name.as_str(), None),
        };
        let (inline_namespace, name) = match rest.split_once('/') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, rest),
        };
        let namespace = given_once("namespace", inline_namespace, self.namespace)?;
        let name = valid_part("name", name.into())?;
        let version = given_once("version", inline_version, self.version.map(|version| version.0))?;
        Ok((namespace.unwrap_or(config.namespace().into()), name, version))
    }
}

/// One part of a reference, from inside the name or from its own field. If it is in both, they must agree.
fn given_once(key: &str, inline: Option<&str>, field: Option<String>) -> Result<Option<String>> {
    if inline.is_some() && field.is_some() && inline != field.as_deref() {
        return Err(error!(InvalidArguments, "the kit's `{key}` is given twice, and differently."));
    }
    let Some(part) = inline.map(String::from).or(field) else { return Ok(None) };
    valid_part(key, part).map(Some)
}

fn valid_part(key: &str, part: String) -> Result<String> {
    if part.is_empty() || part.len() > 128 || part.contains(|c: char| c.is_control() || "/:".contains(c)) {
        return Err(error!(
            InvalidArguments,
            "a saved kit's `{key}` must be 1 to 128 bytes with no / or :, as in demo/math-tools:1."
        ));
    }
    Ok(part)
}

/// A hash that is equal for equal JSON, whatever the order of its keys. It is part of the store's format.
fn hash(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    blake3::hash(value.to_string().as_bytes()).to_hex().to_string()
}

impl SavedKit {
    pub(crate) fn reference(&self) -> String {
        format!("{}/{}:{}", self.namespace, self.name, self.version)
    }

    pub(crate) fn tools(&self) -> &[Value] {
        self.manifest["tools"].as_array().map_or(&[], Vec::as_slice)
    }

    /// All that is stored, with the `reference`, and the `settings` to make the kit with.
    pub(crate) fn view(&self) -> Value {
        let mut view = json!(self);
        view["reference"] = self.reference().into();
        for key in ["name", "namespace", "version"] {
            view["settings"][key] = view[key].clone();
        }
        view
    }

    /// What a list of kits shows of this one.
    pub(crate) fn summary(&self) -> Value {
        let tools: Vec<_> = self.tools().iter().map(|tool| &tool["spec"]["name"]).collect();
        let Self { namespace, name, version, saved_at, hash, .. } = self;
        json!({
            "reference": self.reference(), "namespace": namespace, "name": name, "version": version,
            "language": self.manifest["language"], "saved_at": saved_at, "hash": hash, "tools": tools,
        })
    }

    /// Fails if the manifest does not match its hash, and names the tool that was changed if there is one.
    fn verify(self) -> Result<Self> {
        if hash(&self.manifest) == self.hash {
            return Ok(self);
        }
        let is_altered = |tool: &&Value| tool["hash"] != hash(&json!([tool["spec"], tool["code"]]));
        let what = match self.tools().iter().find(is_altered) {
            Some(tool) => format!("the tool {}", tool["spec"]["name"]),
            None => "its manifest".into(),
        };
        Err(error!(
            Conflict,
            "{} was changed after it was saved: {what} no longer matches its hash. Remove the kit, and save it again.",
            self.reference()
        ))
    }
}

impl Toolkit {
    /// Saves the kit, and gives its reference.
    ///
    /// `launcher` is the command that starts `toolhaft` in the host's `language`.
    pub(super) async fn save(
        &self,
        language: String,
        launcher: Vec<String>,
        mut code: BTreeMap<String, Code>,
    ) -> Result<String> {
        let pipeline = &self.0.pipeline;
        let config = &pipeline.config;
        let name = config.name.clone().ok_or_else(|| error!(InvalidArguments, "a kit needs a `name` to be saved."))?;
        let name = valid_part("name", name)?;
        let namespace = valid_part("namespace", config.namespace().into())?;
        let version = valid_part("version", config.version.as_ref().map_or("1".into(), |version| version.0.clone()))?;
        let refuse = |what: String| error!(Unsupported, "`{name}` cannot be saved, because {what}. Nothing was saved.");
        // A kit that came back without them would allow what this one refuses.
        if pipeline.handlers.has_hooks() || config.locations {
            return Err(refuse("its `hooks` or `locations` cannot be kept. Give those to `load` instead".into()));
        }
        if let Some(tool) = pipeline.registry.any_removed() {
            return Err(refuse(format!("the removal of `{tool}` cannot be kept. Name it in `denylist` instead")));
        }
        let mut tools = Vec::new();
        for entry in pipeline.registry.all()?.iter().filter(|entry| !entry.is_own_built_in()) {
            let tool = entry.name();
            if entry.is_mounted() {
                return Err(refuse(format!("`{tool}` belongs to a mounted server or kit. Mount that after loading")));
            }
            if matches!(entry.tool.spec.approval, Approval::Function(_)) {
                return Err(refuse(format!("the `approval` function of `{tool}` cannot be kept")));
            }
            let Code { signature, code } =
                code.remove(tool).ok_or_else(|| refuse(format!("the code of `{tool}` cannot be kept")))?;
            let spec = json!(entry.tool.spec);
            tools.push(json!({"hash": hash(&json!([spec, code])), "signature": signature, "spec": spec, "code": code}));
        }
        let settings = self.0.settings.to_saved().map_err(refuse)?;
        let manifest = json!({"language": language, "settings": settings, "tools": tools});
        let hash = hash(&manifest);
        let kit = SavedKit { namespace, name, version, saved_at: now(), hash: hash.clone(), launcher, manifest };
        let store = store(config)?;
        let saved = store.save_kit(kit).await?;
        // A script often ends right after it saves. Close the store, so that its one file then holds everything.
        store.release().await;
        if saved.hash != hash {
            return Err(error!(
                Conflict,
                "{} is already saved, with other content. Give this kit another `version`, or remove that one.",
                saved.reference()
            ));
        }
        Ok(saved.reference())
    }

    pub(crate) async fn saved_kits(&self) -> Result<Vec<SavedKit>> {
        store(&self.0.pipeline.config)?.kits(None).await
    }

    /// Finds a saved kit and checks its hash. With no version, it is the one that was saved last.
    pub(crate) async fn saved_kit(&self, reference: Reference) -> Result<SavedKit> {
        self.find_saved(reference).await?.verify()
    }

    /// Among several versions one must be named, since removing "the latest" twice would remove two.
    pub(crate) async fn remove_saved(&self, reference: Reference) -> Result<String> {
        let store = store(&self.0.pipeline.config)?;
        let names_version = reference.version.is_some() || reference.name.contains(':');
        let kit = self.find_saved(reference).await?;
        if !names_version && store.kits(Some((kit.namespace.clone(), kit.name.clone()))).await?.len() > 1 {
            return Err(error!(Ambiguous, "that kit has several versions. Name one, as in {}.", kit.reference()));
        }
        store.remove_kit(kit.clone()).await?;
        store.release().await;
        Ok(kit.reference())
    }

    async fn find_saved(&self, reference: Reference) -> Result<SavedKit> {
        let config = &self.0.pipeline.config;
        let (namespace, name, version) = reference.resolve(config)?;
        let wanted = match &version {
            Some(version) => format!("{namespace}/{name}:{version}"),
            None => format!("{namespace}/{name}"),
        };
        let versions = store(config)?.kits(Some((namespace, name))).await?;
        let is_wanted = |kit: &SavedKit| version.as_ref().is_none_or(|version| *version == kit.version);
        if let Some(kit) = versions.into_iter().rfind(is_wanted) {
            return Ok(kit);
        }
        let known: Vec<_> = self.saved_kits().await?.iter().map(SavedKit::reference).collect();
        let hint = did_you_mean(&wanted, known.iter().map(String::as_str));
        let all = if known.is_empty() { "none".into() } else { known.join(", ") };
        let store = config.store_path().map(|path| path.display().to_string()).unwrap_or_default();
        Err(error!(NotFound, "the store {store} has no kit {wanted}.{hint} Saved: {}.", clip(&all, 1000)))
    }

    /// The settings to make `saved` with: its own, and this kit's store.
    pub(crate) fn settings_of(&self, saved: &SavedKit) -> Value {
        let mut settings = saved.view()["settings"].take();
        settings["store"] = json!(self.0.pipeline.config.store_path().map(|path| format!("file:{}", path.display())));
        settings
    }

    /// Checks that the functions which a host has made again still take and give what they did when they were saved.
    pub(super) fn compare_with(&self, saved: &SavedKit) -> Result<()> {
        let entries = self.0.pipeline.registry.all()?;
        for spec in saved.tools().iter().map(|tool| &tool["spec"]) {
            let entry = entries.iter().find(|entry| spec["name"] == entry.name());
            let current = json!(entry.map(|entry| &entry.tool.spec));
            let mut keys = ["name", "input_schema", "output_schema"].into_iter();
            if let Some(key) = keys.find(|key| current[key] != spec[key]) {
                return Err(error!(
                    Conflict,
                    "the tool {} of {} no longer has the `{key}` that it was saved with. Restore the code that it imports, or save a new version.",
                    spec["name"],
                    saved.reference()
                ));
            }
        }
        Ok(())
    }
}

impl Settings {
    /// The settings to save: as they were given, with absolute paths, and without what names the kit or may be secret.
    fn to_saved(&self) -> Result<Value, String> {
        let mut given = self.with_absolute_paths()?;
        if let Some(server) = self.config.mcp_servers.keys().next() {
            return Err(format!("`mcp_servers.{server}` is a mounted server. Give that to `load` instead"));
        }
        let top_level =
            ["name", "namespace", "version", "store", "http_token", "http_tokens", "locations"].map(|key| ("", key));
        for (pointer, key) in top_level.into_iter().chain([("/env", "set"), ("/tasks", "temporal")]) {
            if let Some(Value::Object(fields)) = given.pointer_mut(pointer) {
                fields.shift_remove(key);
            }
        }
        Ok(given)
    }
}
