//! Exposes private parsers to the targets in `fuzz/`. Only `--cfg fuzzing` compiles this.

#![allow(missing_docs, reason = "each item stands for the one that it calls")]

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use crate::outcome::{Result, error};
use crate::policy::{CommandRules, Judgement};
use crate::process::Action;
use crate::provider::{self, NativeTool, Paths};
use crate::settings::{Destination, Host, HostRule};
use crate::text::{self, Document, Notebook, TerminalCleaner, patch, unified_diff};
use crate::tool::{ToolIndex, Trace};
use crate::{Format, HandledCall, Outcome, Settings, SetupError, ToolSpec, Toolkit};

/// Each path that `patch` names, and what its hunks make of `file`.
pub fn patch(file: &[u8], patch: &str) -> Result<Vec<(String, Result<Vec<u8>>)>> {
    let parts = patch::parse(patch, &mut |_| decode(file).unwrap_or_default())?;
    Ok(parts.into_iter().map(|part| (part.path, patch::apply(file, &part.hunks, &|| Ok(())))).collect())
}

pub fn diff(name: &str, old: &str, new: &str) -> String {
    unified_diff(Some(name), Some(name), old, new)
}

pub fn decode(file: &[u8]) -> Option<String> {
    Document::open(file).ok().map(|document| document.text.into())
}

/// One step of a parsed plan, with the indices of the steps that it waits for.
#[derive(Debug)]
pub struct Step {
    /// The command line, or `None` for a step that calls a tool.
    pub command: Option<String>,
    pub follows: Vec<usize>,
    pub needs: Vec<usize>,
}

pub fn plan(kit: &Toolkit, command: &Value, parallel: bool) -> Result<Vec<Step>> {
    let steps = crate::builtin::shell::parse_plan(command, parallel, &Arc::new(kit.route()).context(), None);
    let plain = |step: crate::process::Step| Step {
        command: if matches!(step.action, Action::Command { .. }) { Some(step.label) } else { None },
        follows: step.follows,
        needs: step.needs,
    };
    Ok(steps?.into_iter().map(plain).collect())
}

/// The command lines of a plan that the command rules get to see.
pub fn judged_commands(plan: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    crate::policy::each_command(plan, &mut |line| lines.push(line.into()));
    lines
}

pub struct Schema(crate::schema::Schema);

impl Schema {
    pub fn compile(source: &Value) -> Result<Self, String> {
        crate::schema::Schema::compile(source).map(Self)
    }

    pub fn is_valid(&self, value: &Value) -> bool {
        self.0.check(value, "the value").is_ok()
    }

    pub fn admit(&self, arguments: &mut Value) -> Result<(), String> {
        self.0.admit(arguments)
    }
}

pub struct Rules(CommandRules);

impl Rules {
    pub fn new(settings: &Settings) -> Result<Self, SetupError> {
        CommandRules::new(&settings.config.commands).map(Self)
    }

    pub fn allow_line(&self, line: &str) -> bool {
        self.allow(|judgement| judgement.line(line))
    }

    pub fn allow_program(&self, words: &[String]) -> bool {
        self.allow(|judgement| judgement.program(words))
    }

    /// Whether the command that `show` presents may run without approval.
    fn allow(&self, show: impl FnOnce(&mut Judgement<'_>)) -> bool {
        let Some(mut judgement) = self.0.judge() else { return true };
        show(&mut judgement);
        matches!(judgement.conclude(), Ok(None))
    }
}

/// The settings as a saved kit stores them.
pub fn with_absolute_paths(settings: &Settings) -> Result<Value, String> {
    settings.with_absolute_paths()
}

/// Makes a kit without trying its sandbox, which runs a program, or its audit log, which makes a file.
pub fn assemble(mut settings: Settings) -> Result<Toolkit, SetupError> {
    settings.config.audit_log = None;
    Toolkit::assemble(settings)
}

/// A server's words and variables, once the `host`'s variables have been filled in.
pub type Launch = (Vec<String>, BTreeMap<String, String>);

/// How each server in `settings` would be started. One that names an `envFile` gets `env_file` in its place.
pub fn launches(settings: &Settings, host: &[(OsString, OsString)], env_file: &Path) -> Vec<Result<Launch>> {
    let mut launches = Vec::new();
    for mut entry in settings.config.mcp_servers.values().cloned() {
        entry.env_file = entry.env_file.map(|_| env_file.into());
        launches.push(entry.expanded(host).map(|(entry, _)| ([entry.command, entry.args].concat(), entry.env)));
    }
    launches
}

pub fn render_notebook(json: &str) -> Result<String, String> {
    Ok(Notebook::parse(json)?.render())
}

/// The notebook with every `old` in its cells replaced, if there is one.
pub fn edit_notebook(json: &str, old: &str, new: &str) -> Option<String> {
    let replaced = Notebook::parse(json).ok()?.replace_in_sources((old, new), true, usize::MAX);
    Some(replaced.ok()??.text)
}

pub fn replace_lone_surrogates(json: &[u8]) -> Vec<u8> {
    text::replace_lone_surrogates(json).into()
}

/// The text of a PDF's first pages, which are read in their order or backwards.
pub fn pdf_pages(file: &[u8], backwards: bool) -> Result<Vec<Result<String>>> {
    let check = || Ok(());
    let pdf = text::pdf::Pdf::open(file.into(), &check)?;
    let numbers = 1..=pdf.page_count().min(4);
    if !backwards {
        return Ok(numbers.map(pdf.reader(&check)).collect());
    }
    let mut pages: Vec<_> = numbers.rev().map(pdf.reader(&check)).collect();
    pages.reverse();
    Ok(pages)
}

/// What is left of a command's `output`, which arrives in chunks of `size` bytes.
pub fn clean_output(output: &[u8], size: usize, is_terminal: bool) -> Vec<u8> {
    let mut cleaner = TerminalCleaner::new(is_terminal);
    let mut cleaned = Vec::new();
    for chunk in output.chunks(size) {
        cleaner.feed(chunk, &mut cleaned);
    }
    cleaner.finish(&mut cleaned);
    cleaned
}

/// Whether an entry of `sandbox.allow_hosts` covers a destination. It is `None` if either cannot be read.
pub fn host_rule_allows(rule: &str, host: &str, port: u16) -> Option<bool> {
    let destination = Destination { host: Host::parse(host)?, port };
    Some(HostRule::try_from(rule.to_owned()).ok()?.allows(&destination))
}

/// The host and the port that the proxy would judge for a request line's `target`. Nothing is connected to.
pub fn proxy_destination(target: &str, is_connect: bool) -> Option<(String, u16)> {
    let Destination { host, port } = crate::sandbox::requested_destination(target, is_connect)?;
    Some((host.to_string(), port))
}

/// The trace headers that are passed on from a request in which every header has this `value`.
pub fn trace_headers(value: &str) -> Vec<String> {
    Trace::headers_in(|_| Some(value)).into_values().collect()
}

pub fn search_tools(specs: &[ToolSpec], query: &str) -> Vec<usize> {
    ToolIndex::new(specs.iter()).search(query)
}

pub fn rewrite_snapshot_log(folder: &Path) -> std::io::Result<usize> {
    crate::workspace::rewrite_log(folder)
}

/// A call in a model's reply, as the gate would see it.
pub struct RequestedCall {
    pub id: Option<String>,
    /// The built-in tool that stands in for a vendor's own, and its arguments.
    pub translation: Option<(&'static str, Result<Value>)>,
}

/// Finds the calls in `reply`, and the messages that would refuse each of them. No call is run.
pub fn refuse_calls(reply: Value) -> Result<(Vec<RequestedCall>, Vec<Value>)> {
    let (format, found) = provider::read_calls(reply, None, NativeTool::of(Format::OpenAiResponses))?;
    let format = format.unwrap_or_default();
    let (mut requested, mut handled) = (Vec::new(), Vec::new());
    for (call, arguments) in found {
        let native = NativeTool::of(format).iter().find(|tool| tool.name() == call.tool);
        let translation = native.map(|tool| tool.translate(arguments, &NoFiles));
        requested.push(RequestedCall { id: call.id.clone(), translation });
        let is_native = native.is_some();
        handled.push(HandledCall { id: call.id, tool: call.tool, call_id: String::new(), echo: call.echo, is_native });
    }
    let outcomes = vec![Outcome::failure(error!(Denied, "it was not run.")); handled.len()];
    Ok((requested, provider::messages(format, &handled, &outcomes, 1000)))
}

/// Stands in for a caller's files. Only a path that ends with a slash is a folder.
struct NoFiles;

impl Paths for NoFiles {
    fn is_folder(&self, path: &str) -> bool {
        path.ends_with('/')
    }

    fn check_in_memory(&self, path: &str) -> Result<()> {
        if path.starts_with("/memories") { Ok(()) } else { Err(error!(Denied, "it is not in the memory.")) }
    }
}
