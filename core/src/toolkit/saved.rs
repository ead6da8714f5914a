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
use crate::tool::Body;

/// What a host keeps of one tool.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Code {
    /// For people.
    signature: String,
    /// Whatever the host needs to make the function again.
    code: Value,
}

/// `namespace/name:version`, of which only the name is needed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) namespace: Option<String>,
    pub(crate) version: Option<Version>,
}

impl Reference {
    fn parts(self, keys: &Config) -> Result<(String, String, Option<String>)> {
        let (rest, version) =
            self.name.split_once(':').map_or((&*self.name, None), |(rest, version)| (rest, Some(version)));
        let (namespace, name) = rest.split_once('/').map_or((None, rest), |(namespace, name)| (Some(namespace), name));
        let one = |key: &str, inline: Option<&str>, apart: Option<String>| match (inline, apart) {
            (Some(inline), Some(apart)) if inline != apart => {
                Err(error!(InvalidArguments, "the kit's `{key}` is given twice, and differently."))
            }
            (inline, apart) => inline.map(Into::into).or(apart).map(|part| checked(key, part)).transpose(),
        };
        let namespace = one("namespace", namespace, self.namespace)?.unwrap_or(keys.namespace().into());
        Ok((namespace, checked("name", name.into())?, one("version", version, self.version.map(|version| version.0))?))
    }
}

fn checked(key: &str, part: String) -> Result<String> {
    if part.is_empty() || part.len() > 128 || part.contains(|c: char| c.is_control() || "/:".contains(c)) {
        return Err(error!(
            InvalidArguments,
            "a saved kit's `{key}` must be 1 to 128 bytes with no / or :, as in demo/math-tools:1."
        ));
    }
    Ok(part)
}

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

    pub(crate) fn summary(&self) -> Value {
        let tools: Vec<_> = self.tools().iter().map(|tool| &tool["spec"]["name"]).collect();
        let Self { namespace, name, version, saved_at, hash, .. } = self;
        json!({
            "reference": self.reference(), "namespace": namespace, "name": name, "version": version,
            "language": self.manifest["language"], "saved_at": saved_at, "hash": hash, "tools": tools,
        })
    }

    fn verify(self) -> Result<Self> {
        if hash(&self.manifest) == self.hash {
            return Ok(self);
        }
        let is_altered = |tool: &&Value| tool["hash"] != hash(&json!([tool["spec"], tool["code"]]));
        let what = self
            .tools()
            .iter()
            .find(is_altered)
            .map_or("its manifest".into(), |tool| format!("the tool {}", tool["spec"]["name"]));
        Err(error!(
            Conflict,
            "{} was changed after it was saved: {what} no longer matches its hash. Remove the kit, and save it again.",
            self.reference()
        ))
    }
}

impl Toolkit {
    /// Gives the kit's reference. `launcher` starts the `toolhaft` of the host's `language`.
    pub(super) async fn save(
        &self,
        language: String,
        launcher: Vec<String>,
        mut code: BTreeMap<String, Code>,
    ) -> Result<String> {
        let (pipeline, keys) = (&self.0.pipeline, &self.0.pipeline.keys);
        let name = keys.name.clone().ok_or_else(|| error!(InvalidArguments, "a kit needs a `name` to be saved."))?;
        let (name, namespace) = (checked("name", name)?, checked("namespace", keys.namespace().into())?);
        let version = checked("version", keys.version.as_ref().map_or("1".into(), |version| version.0.clone()))?;
        let refuse = |what: String| error!(Unsupported, "`{name}` cannot be saved, because {what}. Nothing was saved.");
        // A kit that came back without them would allow what this one refuses.
        if pipeline.handlers.has_hooks() || keys.locations {
            return Err(refuse("its `hooks` or `locations` cannot be kept. Give those to `load` instead".into()));
        }
        let mut tools = Vec::new();
        for entry in pipeline.registry.all()?.iter().filter(|entry| !matches!(entry.tool.body, Body::BuiltIn(_))) {
            let tool = entry.tool.spec.name();
            if entry.is_mounted() {
                return Err(refuse(format!("`{tool}` belongs to a mounted server or kit. Mount that after loading")));
            }
            let Code { signature, code } =
                code.remove(tool).ok_or_else(|| refuse(format!("the code of `{tool}` cannot be kept")))?;
            let spec = json!(entry.tool.spec);
            tools.push(json!({"hash": hash(&json!([spec, code])), "signature": signature, "spec": spec, "code": code}));
        }
        let manifest =
            json!({"language": language, "settings": self.0.settings.to_keep().map_err(refuse)?, "tools": tools});
        let (hash, store) = (hash(&manifest), store(keys)?);
        let saved = store
            .save_kit(SavedKit { namespace, name, version, saved_at: now(), hash: hash.clone(), launcher, manifest })
            .await?;
        // A script that saves often just ends, and its file should then hold everything.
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
        store(&self.0.pipeline.keys)?.kits(None).await
    }

    /// With no version, the one that was saved last.
    pub(crate) async fn saved_kit(&self, reference: Reference) -> Result<SavedKit> {
        self.find_saved(reference).await?.verify()
    }

    /// Removing "the latest" twice would remove two, so among several the version must be named.
    pub(crate) async fn remove_saved(&self, reference: Reference) -> Result<String> {
        let (store, is_exact) =
            (store(&self.0.pipeline.keys)?, reference.version.is_some() || reference.name.contains(':'));
        let kit = self.find_saved(reference).await?;
        if !is_exact && store.kits(Some((kit.namespace.clone(), kit.name.clone()))).await?.len() > 1 {
            return Err(error!(Ambiguous, "that kit has several versions. Name one, as in {}.", kit.reference()));
        }
        store.remove_kit(kit.clone()).await?;
        store.release().await;
        Ok(kit.reference())
    }

    async fn find_saved(&self, reference: Reference) -> Result<SavedKit> {
        let keys = &self.0.pipeline.keys;
        let (namespace, name, version) = reference.parts(keys)?;
        let wanted =
            format!("{namespace}/{name}{}", version.as_ref().map(|version| format!(":{version}")).unwrap_or_default());
        let versions = store(keys)?.kits(Some((namespace, name))).await?;
        if let Some(kit) =
            versions.into_iter().rfind(|kit| version.as_ref().is_none_or(|version| *version == kit.version))
        {
            return Ok(kit);
        }
        let known: Vec<_> = self.saved_kits().await?.iter().map(SavedKit::reference).collect();
        let (hint, all) = (
            did_you_mean(&wanted, known.iter().map(String::as_str)),
            if known.is_empty() { "none".into() } else { known.join(", ") },
        );
        let store = keys.store_path().map(|path| path.display().to_string()).unwrap_or_default();
        Err(error!(NotFound, "the store {store} has no kit {wanted}.{hint} Saved: {}.", clip(&all, 1000)))
    }

    /// The settings to make `saved` with: its own, and this kit's store.
    pub(crate) fn settings_of(&self, saved: &SavedKit) -> Value {
        let mut settings = saved.view()["settings"].take();
        settings["store"] = json!(self.0.pipeline.keys.store_path().map(|path| format!("file:{}", path.display())));
        settings
    }

    /// After a host has made the functions again: they must still take and give what they did.
    pub(super) fn compare_with(&self, saved: &SavedKit) -> Result<()> {
        let entries = self.0.pipeline.registry.all()?;
        for spec in saved.tools().iter().map(|tool| &tool["spec"]) {
            let now = entries
                .iter()
                .find(|entry| spec["name"] == entry.tool.spec.name)
                .map(|entry| json!(entry.tool.spec))
                .unwrap_or_default();
            if let Some(key) = ["name", "input_schema", "output_schema"].into_iter().find(|key| now[key] != spec[key]) {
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
    /// As they were given, with absolute paths, and without what names the kit or may be secret.
    fn to_keep(&self) -> Result<Value, String> {
        let mut given = self.anchored()?;
        if let Some(server) = self.keys.mcp_servers.keys().next() {
            return Err(format!("`mcp_servers.{server}` is a mounted server. Give that to `load` instead"));
        }
        for (holder, key) in
            [("", "name"), ("", "namespace"), ("", "version"), ("", "store"), ("/env", "set"), ("/tasks", "temporal")]
        {
            given.pointer_mut(holder).and_then(Value::as_object_mut).map(|holder| holder.shift_remove(key));
        }
        given
            .as_object_mut()
            .into_iter()
            .for_each(|given| given.retain(|key, _| key != "http_token" && key != "locations"));
        Ok(given)
    }
}
