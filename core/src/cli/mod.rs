//! The `toolhaft` command, shared by the native binary and the Python and Node launchers.
//!
//! A launcher first calls [`prepare`]. If there is nothing to load, it then calls [`run`]. Otherwise it
//! loads that kit, and drives the [`Call`] that [`start`] gives.

mod commands;
mod doctor;
mod grammar;
mod output;
mod source;
mod stored;

use std::ffi::OsString;

use clap::Parser;

use crate::outcome::Output;
use crate::pipeline::Call;
use crate::runtime;
use crate::toolkit::{Toolkit, host};
use grammar::CommandLine;
use output::{Failure, MISUSED};
use source::Host;

/// Runs the command line, and returns its exit code.
///
/// `launcher` is the words that start this program, for `mcp-json`, and `arguments` those that follow them.
pub fn run(launcher: Vec<String>, arguments: Vec<OsString>) -> u8 {
    runtime::block_on(execute(Host { launcher, app: None, route: None }, arguments))
}

/// What a launcher must load before the command can run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Load {
    /// `app`, or `kit` for one that the launcher's own language saved.
    pub flag: &'static str,
    /// What that flag names.
    pub name: String,
}

/// Acts on `--directory`, and makes `--registry-db` the store of every kit that names none. What is wrong
/// with the command line is left for [`run`] to report.
pub fn prepare(language: &str, arguments: Vec<OsString>) -> Option<Load> {
    let line = parse(arguments).ok()?;
    if let Some(folder) = line.directory {
        std::env::set_current_dir(&folder)
            .map_err(|problem| UNREACHABLE.set(format!("--directory {}: {problem}.", folder.display())))
            .ok()?;
    }
    line.command.source()?.prepare(language)
}

/// Why `--directory` failed.
static UNREACHABLE: std::sync::OnceLock<String> = std::sync::OnceLock::new();

/// Like [`run`], with the kit that `--app` names. `spelling` names it from any folder. The outcome's value is the exit code.
pub fn start(kit: &Toolkit, spelling: String, launcher: Vec<String>, arguments: Vec<OsString>) -> Call {
    let app = Some((kit.clone(), spelling));
    host::drive(kit, host::Options::default(), async |_, route, _, _| {
        Ok(Output::new(execute(Host { launcher, app, route: Some(route) }, arguments).await)).into()
    })
}

fn parse(arguments: Vec<OsString>) -> Result<CommandLine, clap::Error> {
    CommandLine::try_parse_from(std::iter::once("toolhaft".into()).chain(arguments))
}

async fn execute(host: Host, arguments: Vec<OsString>) -> u8 {
    match parse(arguments) {
        Ok(_) if let Some(problem) = UNREACHABLE.get() => Failure(MISUSED, problem.clone()).report(),
        Ok(line) => line.command.execute(&host).await.unwrap_or_else(Failure::report),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { MISUSED } else { 0 }
        }
    }
}
