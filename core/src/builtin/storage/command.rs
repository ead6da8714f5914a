//! What `execute_command` and `execute_command2` share: all but how they spell the command.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Location, OpenLocation, Storage, budget, relative};
use crate::builtin::shell::{Circumstances, CommandSpec, WindowsShell, running_commands, streams_text, visible};
use crate::builtin::{merged, typed};
use crate::outcome::{Output, Result, ToolError, error};
use crate::policy::Access;
use crate::process::Status;
use crate::settings::Seconds;
use crate::tool::{Preview, Tool, ToolContext, ToolSpec};
use crate::workspace::{Follow, ResolvedPath};

/// Results repeat these arguments, unless they are long.
const ECHOED: [&str; 6] = ["command", "mode", "executable", "arguments", "script", "shell"];
const MAX_ECHO_BYTES: usize = 1000;

/// Reads a call's arguments as a command. Each tool has its own.
pub(super) type ParseCommand = fn(&Value) -> Result<CommandSpec>;

pub(super) fn schema(storage: &Storage, required: &str, properties: Value) -> Value {
    let shared = json!({
        "working_directory": {"type": "string", "description": "Relative to the location. Default: its top."},
        "timeout_seconds": {"type": "number", "minimum": 0.01, "description": "Seconds until it is killed. Default 30."},
        "success_exit_codes": {"type": "array", "items": {"type": "integer"}, "description": "Default [0]."},
    });
    storage.schema(&[required], merged(properties, shared), &Location::Sandbox)
}

pub(super) fn tool(storage: &Arc<Storage>, spec: ToolSpec, parse: ParseCommand) -> Tool {
    let tool = running_commands(
        storage.tool(spec, move |storage, context, arguments| run(storage, context, arguments, parse)),
    );
    let tool = storage.workspaces.judged(tool, move |arguments, judgement| {
        // A command that cannot be parsed needs no judging, since it is refused before anything runs.
        if let Ok(command) = parse(arguments) {
            command.judge(judgement);
        }
    });
    let storage = storage.clone();
    tool.with_preview(move |context, arguments| preview(storage.clone(), context, arguments, parse))
}

/// Makes the command that runs `script` in `shell`. `field` is the argument that named the shell.
pub(super) fn script(field: &str, shell: &str, script: &str) -> Result<CommandSpec> {
    match &*shell.to_ascii_lowercase() {
        shell @ ("bash" | "sh" | "zsh") => CommandSpec::Script { shell: shell.into(), script: script.into() }.checked(),
        shell @ ("powershell" | "pwsh" | "cmd") if WindowsShell::named(shell).is_some() => {
            CommandSpec::Script { shell: shell.into(), script: script.into() }.checked()
        }
        "powershell" | "pwsh" | "cmd" => {
            Err(error!(Unsupported, "Windows shells are not supported. Set `{field}` to bash."))
        }
        _ => Err(error!(InvalidArguments, "`{field}` must name a shell: bash, sh or zsh.")),
    }
}

#[derive(Deserialize)]
struct Options {
    timeout_seconds: Option<Seconds>,
    #[serde(default)]
    success_exit_codes: Vec<f64>,
}

/// Finds where a call runs: the location that it names, and the working folder inside it.
async fn locate(
    storage: &Arc<Storage>,
    context: &ToolContext,
    arguments: &Value,
) -> Result<(Location, Arc<OpenLocation>, ResolvedPath)> {
    let location = Location::chosen(arguments, Location::Sandbox)?;
    let folder = relative("working_directory", working_directory(arguments))?;
    let opened = storage.open_location(context, &location).await?;
    let workspace = &opened.files.workspace;
    let in_argument = |error: ToolError| error.within("`working_directory`");
    let folder = workspace.existing(folder, Access::Read, Follow::Target).map_err(in_argument)?;
    workspace.open_folder(&folder).map_err(in_argument)?;
    // The kit could not check at its start what a folder that the host chooses later holds.
    opened.shell.sandbox.verify().map_err(|refusal| error!(Denied, "{refusal}"))?;
    opened.shell.sandbox.check_enforceable()?;
    Ok((location, opened, folder))
}

fn working_directory(arguments: &Value) -> &str {
    arguments["working_directory"].as_str().filter(|folder| !folder.trim().is_empty()).unwrap_or(".")
}

async fn preview(
    storage: Arc<Storage>,
    context: ToolContext,
    arguments: Value,
    parse: ParseCommand,
) -> Result<Preview> {
    let command = parse(&arguments)?;
    let (location, _, folder) = locate(&storage, &context, &arguments).await?;
    let message = format!("Run in {} of {location}:\n{}", folder.shown.escape_debug(), visible(&command.line()));
    Ok(Preview {
        message: Some(message),
        fingerprint: Some(folder.path.to_string_lossy().into()),
        ..Preview::default()
    })
}

async fn run(storage: Arc<Storage>, context: ToolContext, arguments: Value, parse: ParseCommand) -> Result<Output> {
    let command = parse(&arguments)?;
    let (location, opened, folder) = locate(&storage, &context, &arguments).await?;
    let resolved = folder.path.to_string_lossy();
    if context.approved_fingerprint().get().is_some_and(|approved| *approved != resolved) {
        return Err(Preview::outdated());
    }
    let mut echoed = json!({});
    for name in ECHOED {
        if let Some(value) = arguments.get(name)
            && value.to_string().len() <= MAX_ECHO_BYTES
        {
            echoed[name] = value.clone();
        }
    }
    let folders = json!({
        "working_directory": working_directory(&arguments), "normalized_working_directory": folder.shown,
        "resolved_working_directory": resolved,
    });
    let fields = merged(merged(location.fields(), echoed), folders);
    let Options { timeout_seconds, success_exit_codes: codes } = typed(arguments)?;
    let limit = timeout_seconds.unwrap_or(Seconds::whole(30));
    // The output is in the value twice: by stream, and as `result`.
    let room = budget(&opened.files.workspace, &fields) / 2;
    let ended = opened.shell.run_to_end(&context, &command, &folder, limit, room).await?;

    let [stdout, stderr] = &ended.streams;
    let code = ended.exit_code.unwrap_or(-1);
    let is_listed = if codes.is_empty() { code == 0 } else { codes.contains(&code.into()) };
    let Circumstances { failure: limit_hit, fields: facts, mut notes } = ended.circumstances;
    let failure = match ended.status {
        Status::TimedOut | Status::Killed if limit_hit.is_some() => limit_hit,
        Status::Succeeded | Status::Failed if is_listed => None,
        Status::Succeeded | Status::Failed => Some(error!(
            CommandFailed,
            "the command ended with exit code {code}, which is not in `success_exit_codes`."
        )),
        Status::TimedOut => Some(error!(
            Timeout,
            "the command passed its `timeout_seconds` of {limit}, and was killed with all that it started. If it needs longer, raise that."
        )),
        _ => Some(error!(CommandFailed, "the command was killed, with exit code {code}.")),
    };
    let result = match failure {
        Some(_) => format!("error {code}\nSTDOUT:\n{stdout}\nSTDERR:\n{stderr}"),
        None => [stdout.trim(), stderr.trim()].into_iter().find(|text| !text.is_empty()).unwrap_or("success").into(),
    };
    let value = json!({
        "status": if failure.is_some() { "error" } else { "success" }, "returncode": code, "stdout": stdout,
        "stderr": stderr, "result": result, "omitted_bytes": ended.omitted_bytes, "sandbox": ended.sandbox,
    });
    if failure.is_some() {
        notes.extend(ended.hint);
    } else if code != 0 {
        notes.push(format!("Exit code {code}."));
    }
    if ended.omitted_bytes > 0 {
        notes.push(format!("{} bytes are left out. Send long output to a file.", ended.omitted_bytes));
    }
    let text = streams_text(stdout, stderr);
    let text = if text.is_empty() { "(no output)".into() } else { text };
    let output = Output::new(merged(merged(fields, value), facts)).with_text(text).with_notes(notes);
    match failure {
        Some(failure) => Err(failure.with_output(output.text.unwrap_or_default(), output.value)),
        None => Ok(output),
    }
}
