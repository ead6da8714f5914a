//! The `toolhaft` command, shared by the native binary and the Python and Node launchers.
//!
//! The native binary calls [`main`]. A launcher may have to load a kit in its own language, so it first calls
//! [`prepare`]. If there is nothing to load, it then calls [`run`]. Otherwise it loads that kit, and drives the
//! [`Call`] that [`start`] returns.

mod changes;
mod commands;
mod doctor;
mod grammar;
mod host;
mod logging;
mod output;
mod review;
mod source;
mod stored;

use std::ffi::OsString;
use std::sync::OnceLock;

use clap::Parser;

use crate::outcome::Output;
use crate::pipeline::Call;
use crate::runtime;
use crate::toolkit::{self, Toolkit};
use grammar::CommandLine;
use host::{App, Host};
use output::{BAD_USAGE, Failure};

/// Why `--directory` failed. [`prepare`] finds that out, and a later call reports it.
static DIRECTORY_ERROR: OnceLock<String> = OnceLock::new();

/// What a launcher must load before the command can run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Load {
    /// `app`, or `kit` for one that the launcher's own language saved.
    pub flag: &'static str,
    /// What that flag names.
    pub name: String,
}

/// Runs this process's own command line, and returns the exit code.
pub fn main() -> u8 {
    let program = match std::env::current_exe() {
        Ok(path) => path.to_string_lossy().into_owned(),
        Err(_) => "toolhaft".into(),
    };
    let parsed = parse(std::env::args_os().skip(1));
    if let Ok(line) = &parsed {
        configure_process(line);
    }
    runtime::block_on(execute(Host { launcher: vec![program], app: None }, parsed))
}

/// Applies the flags that affect the whole process, and returns what a launcher for `language` must load, if anything.
///
/// Any mistake in the command line is left for [`run`] to report.
pub fn prepare(language: &str, arguments: Vec<OsString>) -> Option<Load> {
    let line = parse(arguments).ok()?;
    configure_process(&line);
    if DIRECTORY_ERROR.get().is_some() {
        return None;
    }
    line.command.source()?.to_load(language)
}

/// Runs a command line after [`prepare`], and returns the exit code.
///
/// `launcher` is the words that start this program, which `mcp-json` prints. `arguments` are the words that follow
/// them.
pub fn run(launcher: Vec<String>, arguments: Vec<OsString>) -> u8 {
    runtime::block_on(execute(Host { launcher, app: None }, parse(arguments)))
}

/// Like [`run`], with the kit that the launcher has loaded. The outcome's value is the exit code.
///
/// `absolute_name` is a value for `--app` that names this kit from any folder.
pub fn start(kit: &Toolkit, absolute_name: String, launcher: Vec<String>, arguments: Vec<OsString>) -> Call {
    let loaded = kit.clone();
    toolkit::host::drive(kit, toolkit::host::Options::default(), async |_, route, _, _| {
        let app = App { kit: loaded, absolute_name, route };
        let code = execute(Host { launcher, app: Some(app) }, parse(arguments)).await;
        Ok(Output::new(code)).into()
    })
}

fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<CommandLine, clap::Error> {
    CommandLine::try_parse_from(std::iter::once("toolhaft".into()).chain(arguments))
}

/// Changes to `--directory`, and makes `--registry-db` the store of every kit that names none.
fn configure_process(line: &CommandLine) {
    if let Some(folder) = &line.directory
        && let Err(problem) = std::env::set_current_dir(folder)
    {
        DIRECTORY_ERROR.get_or_init(|| format!("--directory {}: {problem}.", folder.display()));
        return;
    }
    if let Some(source) = line.command.source() {
        source.set_default_store();
    }
}

async fn execute(host: Host, parsed: Result<CommandLine, clap::Error>) -> u8 {
    let line = match parsed {
        Ok(line) => line,
        // clap reports `--help` and `--version` as errors too, but prints them to standard output.
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { BAD_USAGE } else { 0 };
        }
    };
    if let Some(problem) = DIRECTORY_ERROR.get() {
        return Failure::usage(problem).report();
    }
    if let Err(failure) = logging::start(line.log) {
        return failure.report();
    }
    line.command.execute(&host).await.unwrap_or_else(Failure::report)
}
