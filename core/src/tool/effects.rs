//! What the audit log and a span say of a call, besides how it ended.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::clip;

/// How many changed paths are named. The others are only counted.
const MAX_PATHS: usize = 100;
/// How much of the name of whoever has decided is kept.
const MAX_NAME_BYTES: usize = 200;

/// The names of the fields are those of an audit record.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Effects {
    pub(crate) approved_by: Option<String>,
    pub(crate) denied_by: Option<String>,
    /// The back end that confined the call's commands.
    pub(crate) sandbox: Option<String>,
    pub(crate) change_id: Option<String>,
    pub(crate) changed: Vec<String>,
    pub(crate) omitted_changes: usize,
    /// The destinations that the proxy refused.
    pub(crate) blocked: Vec<String>,
}

impl Effects {
    pub(crate) fn add_changes(&mut self, paths: impl IntoIterator<Item = String>) {
        for path in paths {
            if self.changed.contains(&path) {
                continue;
            }
            if self.changed.len() < MAX_PATHS {
                self.changed.push(path);
            } else {
                self.omitted_changes += 1;
            }
        }
    }

    /// Takes what a built-in tool has reported in its result's `value`.
    pub(crate) fn add_reported(&mut self, value: &Value) {
        let text = |value: &Value| value.as_str().map(String::from);
        let items = |key: &str| value[key].as_array().into_iter().flatten();
        self.add(Self {
            sandbox: text(&value["sandbox"]),
            change_id: text(&value["change_id"]),
            changed: items("changes").filter_map(|change| text(&change["path"])).collect(),
            omitted_changes: value["omitted_changes"].as_u64().unwrap_or_default() as usize,
            blocked: items("blocked").filter_map(text).collect(),
            ..Self::default()
        });
    }

    /// Adds the effects of a later part of the same call.
    pub(crate) fn add(&mut self, later: Self) {
        let short = |name: String| clip(&name, MAX_NAME_BYTES).into_owned();
        self.approved_by = later.approved_by.map(short).or(self.approved_by.take());
        self.denied_by = later.denied_by.map(short).or(self.denied_by.take());
        self.sandbox = later.sandbox.or(self.sandbox.take());
        self.change_id = later.change_id.or(self.change_id.take());
        self.add_changes(later.changed);
        self.omitted_changes += later.omitted_changes;
        self.blocked.retain(|destination| !later.blocked.contains(destination));
        self.blocked.extend(later.blocked);
    }

    /// The fields that say something, as JSON.
    pub(crate) fn to_json(&self) -> Value {
        let mut json = serde_json::json!(self);
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != 0 && !value.as_array().is_some_and(Vec::is_empty));
        }
        json
    }
}
