//! The built-in toolsets. To add a tool, write one file and name it in its toolset's `tools`.

pub(crate) mod files;
#[cfg(feature = "images")]
pub(crate) mod images;
pub(crate) mod shell;
pub(crate) mod storage;
mod summary;
mod workspaces;

#[cfg(not(feature = "images"))]
pub(crate) mod images {
    use crate::outcome::SetupError;

    pub(crate) const NAMES: [&str; 0] = [];

    pub(crate) fn tools(_: &crate::settings::Config) -> Result<Vec<crate::tool::Tool>, SetupError> {
        Err(SetupError("settings: this build has no toolset `images`. Turn on the feature `images`, or name the other toolsets in `toolsets`.".into()))
    }
}

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::outcome::{Output, Result, error};
use crate::schema::object;
pub(crate) use workspaces::Workspaces;

/// Converts validated arguments to the tool's own type. After validation, only a number that is too large can fail.
fn typed<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| error!(InvalidArguments, "`{}` is out of range. Give a smaller number.", error.path()))
}

/// Adds the fields `ok` and `tool`, which galet-tools' clients read, to the value of a success or a failure.
fn with_ok(tool: &str, result: Result<Output>) -> Result<Output> {
    match result {
        Ok(output) => Ok(Output { value: merged(json!({"ok": true, "tool": tool}), output.value), ..output }),
        Err(mut error) => {
            let (text, value) = error.take_output();
            let failure = json!({"ok": false, "tool": tool, "error": crate::text::clip(error.message(), 2000)});
            Err(error.with_output(text, merged(failure, value)))
        }
    }
}

/// Returns the object `first` with the fields of `second` added.
fn merged(mut first: Value, second: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (first.as_object_mut(), second) {
        fields.extend(more);
    }
    first
}

/// Lets `#[serde(default = "default::<N>")]` name a number, since the attribute takes only a function.
fn default<const N: usize>() -> usize {
    N
}
