//! The host facade, for the npm package to drive. Everything crosses as JSON text.

#![allow(missing_docs, reason = "napi needs these items public, but only js/native.ts sees them")]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, IntoRawFd, OwnedFd};

use napi::{Error, Result};
use napi_derive::napi;
use rustix::stdio::{dup2_stdout, stderr, stdout};
use serde_json::Value;
use toolhaft::host::{self, Answer, Invocation, Options};
use toolhaft::{Caller, ErrorCode, Settings, Tool, ToolError, Toolkit};

fn reason(problem: impl ToString) -> Error {
    Error::from_reason(problem.to_string())
}

fn ended() -> Error {
    reason("the call ended with no outcome")
}

fn parse(json: &str) -> Result<Value> {
    serde_json::from_str(json).map_err(reason)
}

fn options_of(json: Option<String>) -> Result<Options> {
    json.map_or(Ok(Options::default()), |json| serde_json::from_str(&json)).map_err(reason)
}

fn answer_of(json: &str) -> Answer {
    serde_json::from_str(json).unwrap_or_else(|problem| {
        let message = format!("the function ran, but its result cannot be used: {problem}.");
        Answer::Error(ToolError::new(ErrorCode::InvalidOutput, message))
    })
}

#[napi]
pub struct Kit(
    Toolkit,
    /// Those whose functions are running. An object for each would cost more than the rest of its call.
    RefCell<BTreeMap<u64, Invocation>>,
);

#[napi]
impl Kit {
    #[napi(constructor, catch_unwind)]
    pub fn new(settings: String) -> Result<Self> {
        Settings::from_json(parse(&settings)?)
            .and_then(Toolkit::new)
            .map(|kit| Self(kit, RefCell::default()))
            .map_err(reason)
    }

    #[napi(catch_unwind)]
    pub fn register(&self, spec: String) -> Result<()> {
        host::tool_spec(parse(&spec)?).and_then(|spec| self.0.register(Tool::hosted(spec))).map_err(reason)
    }

    #[napi(catch_unwind)]
    pub fn id(&self) -> f64 {
        host::id(&self.0) as f64
    }

    #[napi(catch_unwind)]
    pub fn mount(&self, other: &Kit, options: String) -> Result<()> {
        self.0.mount(&other.0, serde_json::from_value(parse(&options)?).map_err(reason)?).map_err(reason)
    }

    #[napi(catch_unwind)]
    pub fn command_line(&self, spelling: String, launcher: Vec<String>, arguments: Vec<String>) -> Call {
        Call(Some(toolhaft::cli::start(&self.0, spelling, launcher, native(arguments))))
    }

    #[napi(catch_unwind)]
    pub fn add_handler(&self, kind: String) -> Result<u32> {
        Ok(host::add_handler(&self.0, serde_json::from_value(kind.into()).map_err(reason)?) as u32)
    }

    /// `problem` says why the arguments could not be made JSON.
    #[napi(catch_unwind)]
    pub fn call(
        &self,
        tool: String,
        arguments: String,
        problem: Option<String>,
        options: Option<String>,
    ) -> Result<Call> {
        Ok(Call(Some(host::call(&self.0, tool, problem.map_or(Ok(arguments.into()), Err), options_of(options)?))))
    }

    /// See `Begun` in js/direct.ts. Null for a call that needs `call`.
    #[napi(catch_unwind)]
    pub fn begin(&self, tool: String, arguments: String, options: Option<String>) -> Result<Option<String>> {
        let Some(invocation) = host::begin(&self.0, &tool, &options_of(options)?) else { return Ok(None) };
        let begun = match invocation.admit(Ok(arguments.into())) {
            Ok(arguments) => {
                let context = invocation.context();
                let caller = Some(context.caller()).filter(|caller| **caller != Caller::default());
                let begun = serde_json::to_string(&(invocation.id(), context.call_id(), arguments, caller));
                self.1.borrow_mut().insert(invocation.id(), invocation);
                begun
            }
            Err(refusal) => serde_json::to_string(&refusal),
        };
        begun.map(Some).map_err(reason)
    }

    /// The outcome, or null for a success whose text is the very JSON of the value in `answer`.
    #[napi(catch_unwind)]
    pub fn finish(&self, id: f64, answer: String) -> Result<Option<String>> {
        let outcome = self.invocation(id)?.finish(answer_of(&answer)).ok_or_else(ended)?;
        let value = answer.strip_prefix(r#"{"value":"#).and_then(|rest| rest.strip_suffix('}'));
        // A secret may have been masked in either.
        let is_as_given = outcome.is_ok()
            && value == Some(&outcome.text)
            && serde_json::to_string(&outcome.value).is_ok_and(|json| json == outcome.text);
        (!is_as_given).then(|| serde_json::to_string(&outcome).map_err(reason)).transpose()
    }

    #[napi(catch_unwind)]
    pub fn hand_over(&self, id: f64) -> Result<Call> {
        Ok(Call(Some(self.invocation(id)?.into_call())))
    }

    fn invocation(&self, id: f64) -> Result<Invocation> {
        self.1.borrow_mut().remove(&(id as u64)).ok_or_else(ended)
    }

    #[napi(catch_unwind)]
    pub fn start(&self, operation: String) -> Result<Call> {
        Ok(Call(Some(host::start(&self.0, parse(&operation)?))))
    }
}

#[napi]
pub struct Call(Option<host::Call>);

#[napi]
impl Call {
    #[napi(catch_unwind)]
    pub fn poll(&self) -> Result<Option<String>> {
        self.0
            .as_ref()
            .and_then(host::Call::try_next)
            .map(|request| serde_json::to_string(&request).map_err(reason))
            .transpose()
    }

    #[napi(catch_unwind)]
    pub fn notify(&self, wakeup: &Wakeup, token: u32) {
        self.0.as_ref().inspect(|call| call.notify(wakeup.0.waker(token)));
    }

    #[napi(catch_unwind)]
    pub fn answer(&self, id: f64, answer: String) {
        self.0.as_ref().inspect(|call| call.answer(id as u64, answer_of(&answer)));
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self) {
        self.0.as_ref().inspect(|call| call.cancel());
    }

    /// Frees the call now. The collector sees only a small object, and would be in no hurry.
    #[napi(catch_unwind)]
    pub fn free(&mut self) {
        self.0 = None;
    }
}

#[napi]
pub struct Wakeup(host::Wakeup);

#[napi]
impl Wakeup {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Result<Self> {
        host::Wakeup::new().map(Self).map_err(reason)
    }

    /// A copy, since a `net.Socket` closes the descriptor that it is given.
    #[napi(catch_unwind)]
    pub fn descriptor(&self) -> Result<i32> {
        self.0.as_fd().try_clone_to_owned().map(IntoRawFd::into_raw_fd).map_err(reason)
    }

    #[napi(catch_unwind)]
    pub fn take(&self) -> Vec<u32> {
        self.0.take()
    }
}

/// Points descriptor 1 at stderr, which Node has no way to do. Loggers and child processes write there directly.
#[napi]
pub struct Diversion(OwnedFd);

#[napi]
impl Diversion {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Result<Self> {
        let output = stdout().try_clone_to_owned().map_err(reason)?;
        dup2_stdout(stderr()).map(|()| Self(output)).map_err(reason)
    }

    #[napi(catch_unwind)]
    pub fn end(&self) -> Result<()> {
        dup2_stdout(&self.0).map_err(reason)
    }
}

/// Takes this thread's `process.env`, and says whether it differs from the process's own variables.
#[napi(catch_unwind)]
pub fn set_environment(variables: Vec<(String, String)>) -> bool {
    let own: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
    let mut given = BTreeMap::new();
    for (name, value) in variables {
        // JavaScript has replaced any bytes that are not UTF-8, so an unchanged value is taken as it really is.
        let unchanged = own.get(OsStr::new(&name)).filter(|real| real.to_string_lossy() == value);
        given.insert(OsString::from(name), unchanged.cloned().unwrap_or(value.into()));
    }
    let differs = given != own;
    host::set_environment(differs.then(|| given.into_iter().collect()));
    differs
}

#[napi(catch_unwind)]
pub fn main(launcher: Vec<String>, arguments: Vec<String>) -> u8 {
    toolhaft::cli::run(launcher, native(arguments))
}

#[napi(catch_unwind)]
pub fn prepare(arguments: Vec<String>) -> Option<Vec<String>> {
    toolhaft::cli::prepare("node", native(arguments)).map(|load| vec![load.flag.into(), load.name])
}

fn native(arguments: Vec<String>) -> Vec<OsString> {
    arguments.into_iter().map(Into::into).collect()
}
