//! `cmd`, `bash`, `zsh` and `shell`: run a command line, or a plan of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::interpreter::Interpreter;
use super::{Shell, Start, WindowsShell, argv, steps, windows_shells};
use crate::builtin::{Workspaces, object};
use crate::os::path::is_remote;
use crate::os::user::is_same_variable;
use crate::outcome::{Output, Result, error};
use crate::policy::{Judgement, ShellState, Variables, each_command};
use crate::process::{Action, Plan};
use crate::settings::{OnBlock, Seconds, Verdict};
use crate::tool::{Preview, Tool, ToolContext, ToolSpec};

const MAX_STDIN_BYTES: usize = 128 * 1024 * 1024;

pub(super) fn tools(workspaces: &Arc<Workspaces>, lists_cmd: bool) -> [Tool; 4] {
    let shell = &workspaces.main.shell;
    let cmd = cmd_spec(shell);
    let variant = |name, program| tool(workspaces, variant_spec(shell, &cmd, name, program, lists_cmd), program);
    let mut bash = variant("bash", Some("bash"));
    if shell.config.native_tools {
        let flag = json!({"type": "boolean"});
        bash.unlisted_fields = json!({"keep_state": flag, "restart": flag, "spare_leftovers": flag});
    }
    [tool(workspaces, cmd.clone(), None), bash, variant("zsh", Some("zsh")), variant("shell", None)]
}

fn cmd_spec(shell: &Shell) -> ToolSpec {
    let carried = if shell.config.keep_shell_state { "carry over" } else { "do not carry over" };
    let description =
        format!("Run a shell command. `cd` and exports {carried}. A slow one goes to the background: see `ps`.");
    let (description, shells) = match &shell.windows_default {
        Some(name) => (format!("{description} {}", windows_shells::describe(name)), "powershell, cmd or bash"),
        None => (description, "E.g. bash"),
    };
    let steps = "Or a list of steps, in order. A step is a command, a list to run together, {tool, input} or {id, run, after: [ids]}";
    let described = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let seconds = |description: &str| json!({"type": "number", "minimum": 0, "description": description});
    let mut properties = json!({
        "command": {"anyOf": [{"type": "string"}, {"type": "array", "items": {}}], "description": steps},
        "parallel": {"type": "boolean"},
        "strict": described("boolean", "Stop at a failed step"),
        "quiet": described("boolean", "Drop stdout"),
        "cwd": {"type": "string"},
        "env": {"type": "object", "additionalProperties": {"type": "string"}},
        "shell": described("string", shells),
        "timeout": seconds("Seconds until it goes to the background; 0 never"),
        "kill_after": seconds("Seconds"),
        "stdin": {"type": "string"},
        "interactive": described("boolean", "On a terminal, for `send`"),
    });
    if shell.config.sandbox.on_block == OnBlock::Ask {
        let description = "Folders outside the roots that it must write to. The user is asked first.";
        properties["writable"] = json!({"type": "array", "items": {"type": "string"}, "description": description});
    }
    let mut spec = ToolSpec::new("cmd", description, object(&["command"], properties));
    let commands = json!({"type": "array", "items": {"type": "string"}});
    let list = json!({"type": "array", "items": {"anyOf": [{"type": "string"}, commands]}});
    spec.strict_fields = json!({
        "command": {
            "anyOf": [{"type": "string"}, list],
            "description": "A command, or a list of steps that run in order. A step is a command, or a list of commands that run together.",
        },
        // The pipeline reads an object out of a string.
        "env": described("string", "Variables, as a JSON object."),
    });
    spec
}

/// Describes `cmd` under another name, with a fixed shell.
fn variant_spec(shell: &Shell, cmd: &ToolSpec, name: &str, program: Option<&str>, lists_cmd: bool) -> ToolSpec {
    let mut spec = cmd.clone();
    spec.name = name.into();
    let properties = spec.input_schema["properties"].as_object_mut().expect("`cmd` has properties");
    properties.shift_remove("shell");

    // A model pays for each word, so the arguments are not described again where it can see `cmd`.
    if lists_cmd {
        spec.description = format!("Like `cmd`, in {}", program.unwrap_or("the default shell"));
        for property in properties.values_mut().filter_map(Value::as_object_mut) {
            property.shift_remove("description");
        }
    } else if let (Some(program), Some(default)) = (program, &shell.windows_default) {
        let [old, new] = [default, program].map(windows_shells::describe);
        spec.description = spec.description.replace(&old, &new);
    }
    spec
}

fn tool(workspaces: &Arc<Workspaces>, spec: ToolSpec, program: Option<&'static str>) -> Tool {
    let mut tool =
        workspaces.shell_tool(spec, move |shell, context, arguments| run(shell, context, arguments, program));
    tool.aliases = &[("commands", "command")];
    let previewed = workspaces.clone();
    let own_shell = program.map(String::from).or(workspaces.main.shell.windows_default.clone());
    let judge =
        move |arguments: &Value, judgement: &mut Judgement<'_>| judge(arguments, own_shell.as_deref(), judgement);
    workspaces
        .judged(tool, judge)
        .with_preview(move |context, arguments| preview(previewed.clone(), context, arguments))
}

/// Shows the command rules every line of the call, and every argument that could change what a line runs.
///
/// `own_shell` is the shell that the tool uses unless the call names one, if that is known.
fn judge(arguments: &Value, own_shell: Option<&str>, judgement: &mut Judgement<'_>) {
    let asked = arguments["shell"].as_str().filter(|shell| !shell.is_empty());
    let is_foreign = asked.or(own_shell).and_then(WindowsShell::named).is_some();
    each_command(&arguments["command"], &mut |line| {
        // A longer one is refused before anything runs.
        if line.len() > steps::MAX_COMMAND_BYTES {
            return;
        }
        if is_foreign { judgement.foreign_line(line) } else { judgement.line(line) }
    });
    if arguments["env"].as_object().is_some_and(|env| !env.is_empty()) {
        judgement.loophole("a call's own `env`");
    }
    match asked {
        // These are judged by their lines alone, unless a path could make them any program.
        Some("cmd" | "powershell" | "pwsh") if is_foreign => {}
        Some("bash" | "zsh" | "sh") => judgement.loophole("a call's own `shell`"),
        Some(_) => judgement.not_understood("a shell other than bash, zsh or sh"),
        None => {}
    }
}

/// Builds the approver's message. It shows everything that decides what runs, and cuts none of it short.
async fn preview(workspaces: Arc<Workspaces>, context: ToolContext, arguments: Value) -> Result<Preview> {
    if is_only_restart(&arguments["command"], arguments["restart"] == true) {
        return Ok(Preview { message: Some("Restart the shell.".into()), ..Preview::default() });
    }
    let shell = workspaces.shell(&context)?;
    let folder = shell.folder(&context, arguments["cwd"].as_str())?;
    shell.sandbox.check_enforceable()?;
    let mut variables = Variables::new(context.services().environment(), &shell.config.env, false);
    // Looking for a program on a share would connect to its machine, although nobody has approved the call yet.
    if let Some(path) = arguments["env"]["PATH"].as_str()
        && !std::env::split_paths(path).any(|folder| is_remote(&folder))
    {
        variables.set("PATH", path);
    }
    let has_input = arguments["stdin"].is_string();
    argv::ArgvCheck { variables: &variables, folder: &folder.path, has_input }.check(&arguments["command"])?;

    let mut state = ShellState::default();
    if (shell.config.keep_shell_state || arguments["keep_state"] == true) && arguments["restart"] != true {
        let env = serde_json::from_value(arguments["env"].clone()).unwrap_or_default();
        state = shell.state_for(context.caller(), arguments["cwd"].as_str(), &env);
    }
    let mut message = String::new();
    let writable: Vec<String> = serde_json::from_value(arguments["writable"].clone()).unwrap_or_default();
    let mut asks_later = !shell.sandbox.missing_folders(&context, &writable)?.is_empty();
    for step in steps::parse(&arguments["command"], arguments["parallel"] == true, &context, None)? {
        message += &format!("\n{}", visible(&step.label));
        if let Action::Tool { name, input } = step.action {
            message += &format!(" {input}");
            match context.verdict(&name, input).await {
                Verdict::Deny => {
                    return Err(error!(Denied, "the plan's step `{name}` would be refused. Call it alone to see why."));
                }
                verdict => asks_later |= verdict == Verdict::Ask,
            }
        }
    }
    for key in ["shell", "env", "stdin"] {
        if let Some(value) = arguments.get(key) {
            message += &format!("\nwith {key} {value}");
        }
    }
    let message = shell.describe_run(&state, folder.shown, &message);
    Ok(Preview { message: Some(message), asks_later, ..Preview::default() })
}

fn is_only_restart(command: &Value, restart: bool) -> bool {
    restart && command == ""
}

/// Escapes control characters, so that a carriage return or an escape sequence cannot hide part of a command on the
/// approver's screen.
pub(crate) fn visible(line: &str) -> String {
    let is_hidden = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    line.chars().map(|c| if is_hidden(c) { c.escape_unicode().to_string() } else { c.into() }).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    command: Value,
    parallel: bool,
    strict: bool,
    quiet: bool,
    cwd: Option<String>,
    env: BTreeMap<String, String>,
    shell: Option<String>,
    timeout: Option<Seconds>,
    kill_after: Option<Seconds>,
    stdin: Option<String>,
    interactive: bool,
    writable: Vec<String>,
    // Only the vendors' own tools pass these.
    keep_state: bool,
    restart: bool,
    spare_leftovers: bool,
}

async fn run(
    shell: Arc<Shell>,
    context: ToolContext,
    arguments: Arguments,
    fixed_shell: Option<&str>,
) -> Result<Output> {
    let Arguments { command, parallel, strict, quiet, interactive, .. } = arguments;
    if arguments.stdin.as_ref().is_some_and(|input| input.len() > MAX_STDIN_BYTES) {
        return Err(error!(TooLarge, "`stdin` may have at most {MAX_STDIN_BYTES} bytes. Put it in a file."));
    }
    if interactive && (!command.is_string() || quiet) {
        return Err(error!(
            InvalidArguments,
            "`interactive` is for one command, given as a string, and not with `quiet`. Send one string."
        ));
    }
    if arguments.restart {
        shell.forget_state(context.caller());
    }
    if is_only_restart(&command, arguments.restart) {
        let text = "The shell has restarted, in the first root and without the variables that commands had set.";
        return Ok(Output::new(json!({"restarted": true})).with_text(text));
    }
    if !arguments.writable.is_empty() {
        // Nobody is asked about a command that could not run anyway.
        shell.sandbox.check_enforceable()?;
        let labels: Vec<_> =
            steps::parse(&command, parallel, &context, None)?.into_iter().map(|step| step.label).collect();
        shell.sandbox.ask_for_folders(&context, &arguments.writable, &visible(&labels.join("\n"))).await?;
    }
    let start = Start { cwd: arguments.cwd.as_deref(), env: Some(&arguments.env), interactive, ..Start::default() };
    let mut setup = shell.setup(&context, start).await?;

    let asked = arguments.shell.as_deref().filter(|name| !name.is_empty());
    let wanted_shell = fixed_shell.or(asked).or(shell.windows_default.as_deref());
    let mut interpreter = if arguments.env.keys().any(|name| is_same_variable(name.as_ref(), "PATH".as_ref())) {
        // A call's own PATH is for its commands, and does not choose the shell.
        let kit_variables = Variables::new(context.services().environment(), &shell.config.env, false);
        Interpreter::choose(&context, wanted_shell, &kit_variables)?
    } else {
        Interpreter::choose(&context, wanted_shell, &setup.variables)?
    };
    if !arguments.env.contains_key("SHELL") {
        setup.variables.set("SHELL", &interpreter.program);
    }
    if shell.config.keep_shell_state || arguments.keep_state {
        let cwd = arguments.cwd.as_deref();
        setup.carrier = Some(shell.carrier(context.caller(), cwd, &arguments.env, &mut interpreter)?);
    }
    setup.input = arguments.stdin;
    let steps = steps::parse(&command, parallel, &context, Some(&interpreter))?;
    if command.is_array() {
        let folder = shell.folder(&context, arguments.cwd.as_deref())?;
        let has_input = setup.input.is_some();
        argv::ArgvCheck { variables: &setup.variables, folder: &folder.path, has_input }.check(&command)?;
    }
    let kill_after = arguments.kill_after.unwrap_or(Seconds::NONE);
    // A back end waits for the command's end, which one that prints for ever and has no time limit would never reach.
    let may_never_end = context.serves_backend() && kill_after == Seconds::NONE;
    let plan = Plan {
        steps,
        strict,
        quiet,
        kill_after,
        spares_leftovers: arguments.spare_leftovers || context.serves_backend(),
        is_list: command.is_array(),
        max_output: None,
        stop_after_bytes: may_never_end.then(|| context.content_bytes(&shell.config.limits) as u64),
    };
    shell.run(&context, plan, setup, arguments.timeout).await
}
