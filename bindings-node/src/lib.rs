//! Exposes the core's `host` module to the npm package. Everything crosses as JSON text.
//!
//! `js/native.ts` has these items' types, and `js/wire.ts` those of the JSON.

#![allow(missing_docs, reason = "napi needs these items public, but only js/native.ts sees them")]

pub mod call;
pub mod kit;
pub mod logs;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use napi::{Error, Result};
use napi_derive::napi;
use toolhaft::host;

fn js_error(problem: impl ToString) -> Error {
    Error::from_reason(problem.to_string())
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
