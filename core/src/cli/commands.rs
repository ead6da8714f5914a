//! Runs the commands that work on a kit's tools.

use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::sync::Arc;

use clap::CommandFactory;
use futures_lite::future::or;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::doctor;
use super::grammar::{Command, CommandLine, ServeArguments};
use super::host::{Host, OpenKit};
use super::output::{Failure, TOOL_FAILED, note, print, tool_table};
use super::source::Source;
use super::stored::perform;
use crate::log::log;
use crate::os::signals;
use crate::outcome::{Outcome, SetupError, error};
use crate::provider::Format;
use crate::runtime;
use crate::settings::Transport;
use crate::text::Document;
use crate::toolkit::Endpoint;

impl Command {
    /// Runs the command, and returns its exit code.
    pub(super) async fn execute(self, host: &Host) -> Result<u8, Failure> {
        match self {
            Self::Serve(arguments) => {
                let ServeArguments { behind_gate, mounted, .. } = arguments;
                let (source, endpoint) = arguments.split();
                let mut open = source.open(host).await?;
                if behind_gate && host.app.is_none() {
                    return Err(Failure::usage("this `toolhaft` is not of the language that saved the kit."));
                }
                Arc::make_mut(&mut open.route).client.is_cleared = behind_gate;
                open.start_saved_code().await?;
                if open.kit.pipeline().config.tracing && host.app.is_none() {
                    log!(
                        Warn,
                        "`tracing` makes spans only with `--app`, whose program has the SDK. A client's trace is passed on."
                    );
                }
                let result = serve(&open, endpoint, mounted).await;
                open.close_with(result).await
            }
            Self::Tools { source, json, format } => {
                let format = if json && format.is_none() { Some(Format::Mcp) } else { format };
                let open = source.open(host).await?;
                open.close_with(list_tools(&open, format)).await
            }
            Self::Call { source, tool, arguments, args, json } => {
                let arguments = read_arguments(arguments.or(args))?;
                let open = source.open(host).await?;
                open.start_saved_code().await?;
                let mut outcome = open.route.clone().run(open.context.clone(), tool, Ok(arguments)).await;
                if source.url.is_none() {
                    outcome = fail_if_still_running(outcome);
                }
                let code = if outcome.is_ok() { 0 } else { TOOL_FAILED };
                let text = if json { serde_json::to_string_pretty(&outcome).unwrap_or_default() } else { outcome.text };
                open.close_with(print(&text)).await?;
                Ok(code)
            }
            Self::Changes(arguments) => arguments.execute(host).await,
            Self::McpJson(arguments) => {
                let (source, endpoint) = arguments.split();
                print(&format!("{:#}", mcp_json(&source, endpoint, host)?))
            }
            Self::Doctor { connect: Some(target), .. } => Ok(doctor::connect(&target)),
            Self::Doctor { source, .. } => doctor::run(&source, host).await,
            Self::Kits(command) => command.execute(host).await,
            Self::Approvals(command) => command.execute_or_review(host).await,
            Self::Tasks(command) => command.execute(host).await,
            Self::Worker { source, concurrency, until_idle } => work(&source, host, concurrency, until_idle).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut CommandLine::command(), "toolhaft", &mut script);
                print(&String::from_utf8_lossy(&script))
            }
        }
    }
}

async fn serve(OpenKit { kit, route, context }: &OpenKit, endpoint: Endpoint, is_mounted: bool) -> Result<u8, Failure> {
    if let Some(address) = kit.address(endpoint)? {
        let server = kit.listen(route.clone(), context.clone(), &address, false)?;
        let terminated = CancellationToken::new();
        let report_termination = terminated.clone();
        signals::on_termination(move || report_termination.cancel())
            .map_err(|error| Failure::new(TOOL_FAILED, format!("cannot watch for SIGTERM: {error}.")))?;
        note(&format!("serving MCP at {}", server.url()));
        let drained = async {
            terminated.cancelled().await;
            server.drain().await;
        };
        or(or(server.stopped(), drained), runtime::keep_returning_memory()).await;
    } else {
        let result = kit.serve_stdio_on(route.clone(), context.clone(), is_mounted).await;
        result.map_err(|error| Failure::new(TOOL_FAILED, error))?;
    }
    Ok(0)
}

/// Prints the full definitions in `format`, or a table if there is none.
fn list_tools(open: &OpenKit, format: Option<Format>) -> Result<u8, Failure> {
    match format {
        Some(format) => print(&format!("{:#}", Value::from(open.kit.definitions(format)?))),
        None => print(&tool_table(&open.kit.definitions(Format::Mcp)?)),
    }
}

/// Parses a call's arguments, which `-` reads from standard input.
fn read_arguments(given: Option<String>) -> Result<Value, SetupError> {
    let mut text = given.unwrap_or_else(|| "{}".into());
    if text == "-" {
        let unreadable = |error: &dyn std::error::Error| {
            SetupError(format!("cannot read the arguments from standard input: {error}"))
        };
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
        text = Document::open(&bytes).map_err(|error| unreadable(&error))?.text.into_owned();
    }
    match serde_json::from_str(&text) {
        Ok(arguments @ (Value::Object(_) | Value::Null)) => Ok(arguments),
        Ok(_) => Err(SetupError(r#"the arguments must be a JSON object, such as '{"path": "README.md"}'."#.into())),
        Err(error) => Err(SetupError(format!("the arguments are not valid JSON: {error}."))),
    }
}

/// A shell command that has moved to the background ends with this program, so its call must not count as a success.
fn fail_if_still_running(outcome: Outcome) -> Outcome {
    let is_job = outcome.value["id"].as_str().is_some_and(|id| id.starts_with("cmd_"));
    let is_running = outcome.is_ok() && is_job && outcome.value["status"] == "running";
    if !is_running {
        return outcome;
    }
    let error = error!(
        Timeout,
        "the command was still running at its `timeout`, and cannot go on once this program ends. Pass \"timeout\": 0 to wait."
    );
    let stdout = outcome.value["stdout"].as_str().unwrap_or_default().into();
    Err(error.with_output(stdout, outcome.value)).into()
}

/// Builds the entry for a client's settings. It starts and connects to nothing, since a server may not be running yet.
fn mcp_json(source: &Source, endpoint: Endpoint, host: &Host) -> Result<Value, Failure> {
    let kit = source.kit(host)?;
    let route = host.route_to(&kit);
    let environment = route.host_environment();
    // The tool names in the settings cannot be checked if there is a server, whose tools are unknown until it is
    // reached.
    if source.url.is_none() && kit.pipeline().config.mcp_servers.is_empty() {
        kit.pipeline().registry.verify().map_err(|error| source.locate_error(error))?;
    }
    if let Some(entry) = source.direct_entry(&kit, environment)?
        && endpoint.transport.is_none()
        && endpoint.port.is_none()
    {
        return Ok(json!({"mcpServers": {"toolhaft": entry}}));
    }
    if endpoint.port == Some(0) {
        return Err(Failure::usage("a client needs a fixed port, and not 0."));
    }
    let mut command = host.launcher.clone();
    command.push("serve".into());
    if endpoint.transport == Some(Transport::Stdio) {
        command.push("--stdio".into());
    }
    command.extend(source.to_flags(&kit, host)?);
    Ok(kit.mcp_json(kit.address(endpoint)?, &command, environment)?)
}

async fn work(
    source: &Source,
    host: &Host,
    concurrency: Option<NonZeroUsize>,
    until_idle: bool,
) -> Result<u8, Failure> {
    if !source.uses_app_unchanged(host) {
        return Err(Failure::usage(
            "a worker runs your code, so it needs `--app` or `--kit`, no other setting, and the `toolhaft` of that language.",
        ));
    }
    let open = source.open(host).await?;
    note(&format!("running the tasks of {}", open.kit.pipeline().config.full_name().trim_end_matches('/')));
    let result = perform(&open, json!({"op": "work", "concurrency": concurrency, "until_idle": until_idle})).await;
    open.close_with(result).await?;
    Ok(0)
}
