//! What each command does.

use std::io::{self, Read};
use std::sync::Arc;

use clap::CommandFactory;
use serde_json::{Value, json};

use super::doctor;
use super::grammar::{Command, CommandLine};
use super::output::{Failure, MISUSED, TOOL_FAILED, note, print, tool_table};
use super::source::{Host, Opened, Source};
use super::stored::perform;
use crate::outcome::{SetupError, error};
use crate::provider::Format;
use crate::runtime;
use crate::toolkit::Endpoint;

impl Command {
    pub(super) async fn execute(self, host: &Host) -> Result<u8, Failure> {
        match self {
            Self::Serve(serving) => {
                let (is_cleared, (source, endpoint)) = (serving.behind_gate, serving.split());
                let mut opened = source.open(host).await?;
                if is_cleared && host.app.is_none() {
                    return Err(Failure(MISUSED, "this `toolhaft` is not of the language that saved the kit.".into()));
                }
                Arc::make_mut(&mut opened.route).client.is_cleared = is_cleared;
                opened.start_saved_code().await?;
                opened.closing(serve(&opened, endpoint).await).await
            }
            Self::Tools { source, json, format } => {
                let opened = source.open(host).await?;
                opened.closing(list(&opened, format.or(json.then_some(Format::Mcp)))).await
            }
            Self::Call { source, tool, arguments, args, json } => {
                let arguments = read_arguments(arguments.or(args))?;
                let opened = source.open(host).await?;
                opened.start_saved_code().await?;
                opened.closing(call(&opened, tool, arguments, json, source.url.is_some()).await).await
            }
            Self::McpJson(serving) => {
                let (source, endpoint) = serving.split();
                print(&format!("{:#}", mcp_json(&source, endpoint, host)?), 0)
            }
            Self::Doctor { source } => doctor::examine(&source, host).await,
            Self::Kits(stored) => stored.execute(host).await,
            Self::Approvals(stored) => stored.execute(host).await,
            Self::Tasks(stored) => stored.execute(host).await,
            Self::Worker { source, concurrency, until_idle } => {
                if host.app.is_none() || !source.is_plain() {
                    return Err(Failure(MISUSED, "a worker runs your code, so it needs `--app` or `--kit`, no other setting, and the `toolhaft` of that language.".into()));
                }
                let (opened, work) = (
                    source.open(host).await?,
                    json!({"op": "work", "concurrency": concurrency, "until_idle": until_idle}),
                );
                note(&format!("running the tasks of {}", opened.kit.pipeline().keys.full_name().trim_end_matches('/')));
                opened.closing(perform(&opened, work).await.map(|_| 0)).await
            }
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut CommandLine::command(), "toolhaft", &mut script);
                print(&String::from_utf8_lossy(&script), 0)
            }
        }
    }
}

async fn serve(Opened { kit, route, context }: &Opened, endpoint: Endpoint) -> Result<u8, Failure> {
    let Some(address) = kit.address(endpoint)? else {
        let served = kit.serve_stdio_on(route.clone(), context.clone()).await;
        return served.map(|()| 0).map_err(|error| Failure(TOOL_FAILED, error.to_string()));
    };
    let server = kit.listen(route.clone(), context.clone(), &address, false)?;
    note(&format!("serving MCP at {}", server.url()));
    futures_lite::future::or(server.stopped(), runtime::keep_returning_memory()).await;
    Ok(0)
}

fn list(opened: &Opened, format: Option<Format>) -> Result<u8, Failure> {
    let definitions = opened.kit.definitions(format.unwrap_or_default())?;
    print(&if format.is_some() { format!("{:#}", Value::from(definitions)) } else { tool_table(&definitions) }, 0)
}

fn read_arguments(given: Option<String>) -> Result<Value, SetupError> {
    let mut text = given.unwrap_or_else(|| "{}".into());
    if text == "-" {
        let mut bytes = Vec::new();
        let unreadable = |error: &dyn std::error::Error| {
            SetupError(format!("cannot read the arguments from standard input: {error}"))
        };
        io::stdin().read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
        text = crate::text::Document::open(&bytes).map_err(|error| unreadable(&error))?.text.into_owned();
    }
    match serde_json::from_str(&text) {
        Ok(arguments @ (Value::Object(_) | Value::Null)) => Ok(arguments),
        Ok(_) => Err(SetupError(r#"the arguments must be a JSON object, such as '{"path": "README.md"}'."#.into())),
        Err(error) => Err(SetupError(format!("the arguments are not valid JSON: {error}."))),
    }
}

async fn call(opened: &Opened, tool: String, arguments: Value, json: bool, is_remote: bool) -> Result<u8, Failure> {
    let mut outcome = opened.route.clone().run(opened.context.clone(), tool, Ok(arguments)).await;
    let is_job = outcome.value["id"].as_str().is_some_and(|id| id.starts_with("cmd_"));
    if outcome.is_ok() && is_job && outcome.value["status"] == "running" && !is_remote {
        let error = error!(
            Timeout,
            "the command was still running at its `timeout`, and cannot go on once this program ends. Pass \"timeout\": 0 to wait."
        );
        outcome =
            Err(error.with_output(outcome.value["stdout"].as_str().unwrap_or_default().into(), outcome.value)).into();
    }
    let text = if json { serde_json::to_string_pretty(&outcome).unwrap_or_default() } else { outcome.text.clone() };
    print(&text, if outcome.is_ok() { 0 } else { TOOL_FAILED })
}

/// It starts and reaches nothing, since the server may not be running yet.
fn mcp_json(source: &Source, endpoint: Endpoint, host: &Host) -> Result<Value, Failure> {
    let kit = source.kit(host)?;
    // The names of a server's tools are not known until it is reached.
    if source.url.is_none() && kit.pipeline().keys.mcp_servers.is_empty() {
        kit.pipeline().registry.verify().map_err(|error| source.blame(error))?;
    }
    if let Some(entry) =
        source.direct_entry(&kit, host)?.filter(|_| endpoint.transport.is_none() && endpoint.port.is_none())
    {
        return Ok(json!({"mcpServers": {"toolhaft": entry}}));
    }
    if endpoint.port == Some(0) {
        return Err(Failure(MISUSED, "a client needs a fixed port, and not 0.".into()));
    }
    let serve = ["serve".to_owned()].into_iter().chain(endpoint.transport.map(|_| "--stdio".into()));
    let command: Vec<_> = host.launcher.iter().cloned().chain(serve).chain(source.flags(&kit, host)?).collect();
    Ok(kit.mcp_json(kit.address(endpoint)?, &command, &host.environment())?)
}
