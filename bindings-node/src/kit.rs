//! A kit in the core, and the direct calls to its tools.

use std::cell::RefCell;
use std::collections::BTreeMap;

use napi::{Error, Result};
use napi_derive::napi;
use serde_json::Value;
use toolhaft::host::{self, Invocation, Options};
use toolhaft::{Caller, Settings, Tool, Toolkit};

use crate::call::{Call, parse_answer};
use crate::{js_error, os_strings};

fn no_outcome() -> Error {
    js_error("the call ended with no outcome")
}

fn parse(json: &str) -> Result<Value> {
    serde_json::from_str(json).map_err(js_error)
}

fn parse_options(json: Option<String>) -> Result<Options> {
    let Some(json) = json else { return Ok(Options::default()) };
    serde_json::from_str(&json).map_err(js_error)
}

#[napi]
pub struct Kit {
    kit: Toolkit,
    /// The direct calls whose functions are running, by id. JavaScript holds only the id, because making an object
    /// for each call would cost more than the rest of it.
    invocations: RefCell<BTreeMap<u64, Invocation>>,
}

#[napi]
impl Kit {
    #[napi(constructor, catch_unwind)]
    pub fn new(settings: String) -> Result<Self> {
        let settings = Settings::from_json(parse(&settings)?).map_err(js_error)?;
        let kit = Toolkit::new(settings).map_err(js_error)?;
        Ok(Self { kit, invocations: RefCell::default() })
    }

    #[napi(catch_unwind)]
    pub fn register(&self, spec: String) -> Result<()> {
        let spec = host::tool_spec(parse(&spec)?).map_err(js_error)?;
        self.kit.register(Tool::hosted(spec)).map_err(js_error)
    }

    #[napi(catch_unwind)]
    pub fn id(&self) -> f64 {
        host::id(&self.kit) as f64
    }

    #[napi(catch_unwind)]
    pub fn is_tracing(&self) -> bool {
        host::is_tracing(&self.kit)
    }

    #[napi(catch_unwind)]
    pub fn mount(&self, other: &Kit, options: String) -> Result<()> {
        let options = serde_json::from_value(parse(&options)?).map_err(js_error)?;
        self.kit.mount(&other.kit, options).map_err(js_error)
    }

    /// Starts the `toolhaft` command on this kit. `app` is the value of `--app` or `--kit`.
    #[napi(catch_unwind)]
    pub fn command_line(&self, app: String, launcher: Vec<String>, arguments: Vec<String>) -> Call {
        Call(Some(toolhaft::cli::start(&self.kit, app, launcher, os_strings(arguments))))
    }

    #[napi(catch_unwind)]
    pub fn add_handler(&self, kind: String) -> Result<u32> {
        let handler = serde_json::from_value(kind.into()).map_err(js_error)?;
        Ok(host::add_handler(&self.kit, handler) as u32)
    }

    /// Starts a call to a tool. If `problem` is given, it says why the arguments could not be made JSON.
    #[napi(catch_unwind)]
    pub fn call(
        &self,
        tool: String,
        arguments: String,
        problem: Option<String>,
        options: Option<String>,
    ) -> Result<Call> {
        let arguments = match problem {
            Some(problem) => Err(problem),
            None => Ok(arguments.into()),
        };
        Ok(Call(Some(host::call(&self.kit, tool, arguments, parse_options(options)?))))
    }

    /// Starts a direct call. Gives an `AdmittedCall`, or the outcome of a call that is refused. Gives null if the call
    /// cannot be direct, and needs [`Self::call`].
    #[napi(catch_unwind)]
    pub fn begin(&self, tool: String, arguments: String, options: Option<String>) -> Result<Option<String>> {
        let Some(invocation) = host::begin(&self.kit, &tool, &parse_options(options)?) else { return Ok(None) };
        let arguments = match invocation.admit(Ok(arguments.into())) {
            Ok(arguments) => arguments,
            Err(refusal) => return serde_json::to_string(&refusal).map(Some).map_err(js_error),
        };
        let context = invocation.context();
        let caller = if *context.caller() == Caller::default() { None } else { Some(context.caller()) };
        let admitted = serde_json::to_string(&(invocation.id(), context.call_id(), arguments, caller));
        self.invocations.borrow_mut().insert(invocation.id(), invocation);
        admitted.map(Some).map_err(js_error)
    }

    /// Ends a direct call, and gives its outcome. To save copying, it gives null for a success whose text is exactly
    /// the JSON of the value in `answer`.
    #[napi(catch_unwind)]
    pub fn finish(&self, id: f64, answer: String) -> Result<Option<String>> {
        let outcome = self.take_invocation(id)?.finish(parse_answer(&answer)).ok_or_else(no_outcome)?;
        let value = answer.strip_prefix(r#"{"value":"#).and_then(|rest| rest.strip_suffix('}'));
        let has_same_text = outcome.is_ok() && value == Some(&outcome.text);
        // A secret that JSON escapes can be masked in the value and not in the text, so compare the two if any is known.
        let is_as_given = has_same_text
            && (!host::may_mask(&self.kit)
                || serde_json::to_string(&outcome.value).is_ok_and(|json| json == outcome.text));
        if is_as_given {
            return Ok(None);
        }
        serde_json::to_string(&outcome).map(Some).map_err(js_error)
    }

    /// Turns a direct call into one that is driven, for a function that has to wait or has failed.
    #[napi(catch_unwind)]
    pub fn hand_over(&self, id: f64) -> Result<Call> {
        Ok(Call(Some(self.take_invocation(id)?.into_call())))
    }

    fn take_invocation(&self, id: f64) -> Result<Invocation> {
        self.invocations.borrow_mut().remove(&(id as u64)).ok_or_else(no_outcome)
    }

    #[napi(catch_unwind)]
    pub fn start(&self, operation: String) -> Result<Call> {
        Ok(Call(Some(host::start(&self.kit, parse(&operation)?))))
    }
}
