//! Tools whose arguments and results are Rust types.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::each_subschema;
use crate::outcome::{Output, Result, ToolError, error};
use crate::tool::{Tool, ToolContext, ToolSpec};

impl Tool {
    /// A plain function of a [`schemars`] type, whose doc comments describe the fields to the model.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolhaft::{Settings, Tool, Toolkit};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Sum {
    ///     /// The numbers to add.
    ///     terms: Vec<i64>,
    /// }
    ///
    /// let add = Tool::typed("add", "Add integers.", |_, sum: Sum| Ok(sum.terms.iter().sum::<i64>()));
    /// let kit = Toolkit::new(Settings::default())?;
    /// kit.register(add.with_spec(|spec| spec.read_only(true)))?;
    ///
    /// assert_eq!(kit.call_blocking("add", json!({"terms": [2, "3", 4.0]})).value, 9);
    /// assert!(kit.call_blocking("add", json!({"term": [2]})).text.contains("Did you mean `terms`?"));
    /// # Ok::<(), toolhaft::SetupError>(())
    /// ```
    pub fn typed<A, R, F>(name: impl Into<String>, description: impl Into<String>, run: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize + JsonSchema,
        F: Fn(ToolContext, A) -> Result<R, ToolError> + Send + Sync + 'static,
    {
        Self::new(spec::<A, R>(name, description), move |context, arguments| {
            output(run(context, from_arguments(arguments)?)?)
        })
    }

    /// Like [`Self::typed`], for an async function.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolhaft::{Settings, Tool, Toolkit};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct File {
    ///     path: String,
    /// }
    ///
    /// let kit = Toolkit::new(Settings::from_json(json!({"toolsets": ["files"], "roots": ["."]}))?)?;
    /// kit.register(Tool::typed_async("count_lines", "Count a file's lines.", |context, file: File| async move {
    ///     let page = context.call("read", json!({"path": file.path})).await;
    ///     page.error.map_or(Ok(page.value["total_lines"].as_u64()), Err)
    /// }))?;
    ///
    /// assert!(kit.call_blocking("count_lines", json!({"path": "Cargo.toml"})).value.as_u64() > Some(1));
    /// # Ok::<(), toolhaft::SetupError>(())
    /// ```
    pub fn typed_async<A, R, F, P>(name: impl Into<String>, description: impl Into<String>, run: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize + JsonSchema,
        F: Fn(ToolContext, A) -> P + Send + Sync + 'static,
        P: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        Self::new_async(spec::<A, R>(name, description), move |context, arguments| {
            let running = from_arguments(arguments).map(|arguments| run(context, arguments));
            async move { output(running?.await?) }
        })
    }
}

fn spec<A: JsonSchema, R: JsonSchema>(name: impl Into<String>, description: impl Into<String>) -> ToolSpec {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    let mut input = settings.clone().for_deserialize().into_generator().into_root_schema_for::<A>();
    let mut output = settings.for_serialize().into_generator().into_root_schema_for::<R>();
    for schema in [&mut input, &mut output] {
        schema.remove("title");
    }
    let mut input = input.to_value();
    forbid_unknown_fields(&mut input, false);
    ToolSpec::new(name, description, input).output_schema(output.to_value())
}

/// Makes every object of `schema` refuse fields that it does not list, since serde would silently drop a misspelt one.
///
/// A schema that `is_part` of a flattened type knows only some of the fields, so only the whole refuses any.
fn forbid_unknown_fields(schema: &mut Value, is_part: bool) {
    let has_parts = ["anyOf", "oneOf", "allOf", "$ref"].iter().any(|key| schema.get(key).is_some());
    let has_fields = schema.get("properties").is_some();
    if schema["type"] == "object" && !is_part && schema.get("additionalProperties").is_none() {
        let keyword = if has_parts { "unevaluatedProperties" } else { "additionalProperties" };
        schema[keyword] = false.into();
    }
    each_subschema(schema, &mut |key, inner| {
        let is_inner_part = key == "allOf" || (matches!(key, "anyOf" | "oneOf") && (has_fields || is_part));
        forbid_unknown_fields(inner, is_inner_part);
    });
}

fn from_arguments<A: DeserializeOwned>(mut arguments: Value) -> Result<A> {
    if let Ok(typed) = A::deserialize(&arguments) {
        return Ok(typed);
    }
    whole_floats_to_integers(&mut arguments);
    // serde's own message may quote the value, so only the path is reported.
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        error!(InvalidArguments, "`{}` is out of range, or not in the form that the tool takes.", error.path())
    })
}

/// Turns each number like 2.0 into 2. JSON Schema counts it as an integer, and serde does not.
fn whole_floats_to_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(whole_floats_to_integers),
        Value::Object(fields) => fields.values_mut().for_each(whole_floats_to_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && float.abs() < 2f64.powi(53)
            {
                *value = (float as i64).into();
            }
        }
        _ => {}
    }
}

fn output(result: impl Serialize) -> Result<Output> {
    match serde_json::to_value(result) {
        Ok(value) => Ok(Output::new(value)),
        Err(error) => Err(error!(InvalidOutput, "the function ran, but its result is not JSON: {error}.")),
    }
}
