//! Exposes the core's `host` module to the npm package. Everything crosses as JSON text.
//!
//! `js/native.ts` has these items' types, and `js/wire.ts` those of the JSON.

#![allow(missing_docs, reason = "napi needs these items public, but only js/native.ts sees them")]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use napi::{Error, Result};
use napi_derive::napi;
use serde_json::Value;
use toolhaft::host::{self, Answer, Invocation, Options};
use toolhaft::{Caller, Settings, Tool, Toolkit};

fn js_error(problem: impl ToString) -> Error {
    Error::from_reason(problem.to_string())
}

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

fn parse_answer(json: &str) -> Answer {
    serde_json::from_str(json)
        .unwrap_or_else(|problem| Answer::Error(host::unusable_result(format_args!("{problem}."))))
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

/// An operation in progress. Once it has been freed, its methods do nothing.
#[napi]
pub struct Call(Option<host::Call>);

#[napi]
impl Call {
    #[napi(catch_unwind)]
    pub fn poll(&self) -> Result<Option<String>> {
        let Some(request) = self.0.as_ref().and_then(host::Call::try_next) else { return Ok(None) };
        serde_json::to_string(&request).map(Some).map_err(js_error)
    }

    #[napi(catch_unwind)]
    pub fn notify(&self, wakeup: &Wakeup, token: u32) {
        if let Some(call) = &self.0 {
            call.notify(wakeup.0.waker(token));
        }
    }

    #[napi(catch_unwind)]
    pub fn answer(&self, id: f64, answer: String) {
        if let Some(call) = &self.0 {
            call.answer(id as u64, parse_answer(&answer));
        }
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self) {
        if let Some(call) = &self.0 {
            call.cancel();
        }
    }

    /// Frees the call now. The garbage collector sees only a small object, and might not free it for a long time.
    #[napi(catch_unwind)]
    pub fn free(&mut self) {
        self.0 = None;
    }
}

#[napi]
pub struct Wakeup(host::Wakeup, Option<String>);

#[napi]
impl Wakeup {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Result<Self> {
        let (wakeup, path) = host::Wakeup::with_path().map_err(js_error)?;
        Ok(Self(wakeup, path))
    }

    /// Gives the pipe to connect to on Windows, where Node cannot adopt a descriptor.
    #[napi(catch_unwind)]
    pub fn path(&self) -> Option<String> {
        self.1.clone()
    }

    /// Gives a copy of the descriptor, since a `net.Socket` closes the descriptor that it is given.
    #[napi(catch_unwind)]
    pub fn descriptor(&self) -> Result<i32> {
        self.0.duplicate_raw_handle().map_err(js_error)
    }

    #[napi(catch_unwind)]
    pub fn take(&self) -> Vec<u32> {
        self.0.take()
    }
}

/// The core's log records, for a listener in JavaScript.
#[napi]
pub struct Logs(Arc<host::LogQueue>);

#[napi]
impl Logs {
    /// Starts to keep the records of `level` and above, in place of any earlier listener.
    #[napi(constructor, catch_unwind)]
    pub fn new(level: String) -> Result<Self> {
        let queue = Arc::<host::LogQueue>::default();
        queue.listen(serde_json::from_value(level.into()).map_err(js_error)?);
        Ok(Self(queue))
    }

    /// Gives a call that never ends, and that is ready whenever a record has come.
    #[napi(catch_unwind)]
    pub fn watch(&self) -> Call {
        Call(Some(self.0.watch()))
    }

    #[napi(catch_unwind)]
    pub fn take(&self) -> Result<String> {
        serde_json::to_string(&self.0.take()).map_err(js_error)
    }

    #[napi(catch_unwind)]
    pub fn stop(&self) {
        host::set_log_listener(host::LogLevel::Error, None);
    }
}

/// Points standard output at stderr, which Node cannot do itself. Loggers and child processes bypass `process.stdout`.
#[napi]
pub struct StdoutRedirect(host::StdoutRedirect);

#[napi]
impl StdoutRedirect {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Result<Self> {
        host::StdoutRedirect::new().map(Self).map_err(js_error)
    }

    #[napi(catch_unwind)]
    pub fn restore(&self) -> Result<()> {
        self.0.restore().map_err(js_error)
    }
}

/// Waits until every change to files is complete or rolled back, and refuses later ones.
#[napi(catch_unwind)]
pub fn stop_changes() {
    host::stop_changes();
}

/// The most bytes of events that may wait for a listener.
#[napi]
pub const MAX_EVENT_BYTES: u32 = host::MAX_EVENT_BYTES as u32;

/// Gives the message for a function whose result has no JSON form.
#[napi(catch_unwind)]
pub fn unusable_result(problem: String) -> String {
    host::unusable_result(problem).message().into()
}

/// Gives the message for a tool that asks for a resource that its caller lacks.
#[napi(catch_unwind)]
pub fn missing_resource(name: String) -> String {
    host::missing_resource(&name).message().into()
}

/// Takes this thread's `process.env`, and says whether it differs from the process's own variables.
#[napi(catch_unwind)]
pub fn set_environment(variables: Vec<(String, String)>) -> bool {
    let own: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    let mut given = BTreeMap::new();
    for (name, value) in variables {
        let value = match own.get(OsStr::new(&name)) {
            // JavaScript has replaced any bytes that are not UTF-8, so an unchanged value keeps its real bytes.
            Some(real) if real.to_string_lossy() == value => real.clone(),
            _ => value.into(),
        };
        given.insert(OsString::from(name), value);
    }
    let differs = given != own;
    host::set_environment(if differs { Some(given.into_iter().collect()) } else { None });
    differs
}

/// Runs the `toolhaft` command with no app, and gives its exit code.
#[napi(catch_unwind)]
pub fn main(launcher: Vec<String>, arguments: Vec<String>) -> u8 {
    toolhaft::cli::run(launcher, os_strings(arguments))
}

/// Gives the flag and the name of the app or saved kit that the command line asks for, if there is one.
#[napi(catch_unwind)]
pub fn prepare(arguments: Vec<String>) -> Option<Vec<String>> {
    toolhaft::cli::prepare("node", os_strings(arguments)).map(|load| vec![load.flag.into(), load.name])
}

fn os_strings(arguments: Vec<String>) -> Vec<OsString> {
    arguments.into_iter().map(Into::into).collect()
}
