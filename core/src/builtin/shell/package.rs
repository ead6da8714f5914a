//! `npx` and `uvx`: run a program from npm or PyPI.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::interpreter::Interpreter;
use super::{Shell, Start, command_line, program_plan};
use crate::builtin::{Workspaces, object};
use crate::outcome::{Output, Result, error};
use crate::policy::Judgement;
use crate::process::Plan;
use crate::settings::Seconds;
use crate::tool::{Preview, Tool, ToolContext, ToolSpec};

pub(super) fn npx(workspaces: &Arc<Workspaces>) -> Tool {
    let description = "Run an npm package's program";
    let spec = ToolSpec::new("npx", description, object(&["package"], properties()));
    // Without `--yes`, npx would ask before it fetches.
    let tool = workspaces.shell_tool(spec, |shell, context, arguments| {
        run(shell, context, arguments, "npx", vec!["--yes".into()], "Install Node.js.")
    });
    let tool = with_state_preview(workspaces, tool);
    workspaces.judged(tool, |arguments, judgement| judge("npx", arguments, judgement))
}

pub(super) fn uvx(workspaces: &Arc<Workspaces>) -> Tool {
    let mut properties = properties();
    properties["python"] = json!({"type": "string", "description": "E.g. 3.12"});
    let description = "Run a Python package's program";
    let spec = ToolSpec::new("uvx", description, object(&["package"], properties));
    let tool = workspaces.shell_tool(spec, |shell, context, arguments: Arguments| {
        let options = match &arguments.python {
            Some(version) => vec!["--python".into(), version.clone()],
            None => Vec::new(),
        };
        run(shell, context, arguments, "uvx", options, "Install uv, for example with `pip install uv`.")
    });
    let tool = with_state_preview(workspaces, tool);
    workspaces.judged(tool, |arguments, judgement| {
        judge("uvx", arguments, judgement);
        let python = arguments["python"].as_str().unwrap_or_default();
        if !python.chars().all(|c| c.is_ascii_digit() || c == '.') {
            judgement.loophole("a `python` that is not a version");
        }
    })
}

/// Lets an approver see the folder and the variables that a call would take over, if the shell keeps those.
fn with_state_preview(workspaces: &Arc<Workspaces>, tool: Tool) -> Tool {
    if !workspaces.main.shell.config.keep_shell_state {
        return tool;
    }
    let (workspaces, name) = (workspaces.clone(), tool.spec.name.clone());
    tool.with_preview(move |context, arguments| {
        let preview = workspaces.shell(&context).and_then(|shell| {
            let cwd = arguments["cwd"].as_str();
            let state = shell.state_for(context.caller(), cwd, &Default::default());
            let message =
                shell.describe_run(&state, shell.folder(&context, cwd)?.shown, &format!("\n{name} {arguments}"));
            Ok(Preview { message: Some(message), ..Preview::default() })
        });
        std::future::ready(preview)
    })
}

/// Shows the command rules the call as a person would type it, such as `npx prettier --check .`.
fn judge(program: &str, arguments: &Value, judgement: &mut Judgement<'_>) {
    let mut words = vec![program.to_owned()];
    words.extend(arguments["package"].as_str().and_then(shlex::split).unwrap_or_default());
    if let Some(args) = arguments["args"].as_array() {
        words.extend(args.iter().filter_map(Value::as_str).map(String::from));
    }
    judgement.program(&words);
}

fn properties() -> Value {
    json!({
        "package": {"type": "string"},
        "args": {"type": "array", "items": {"type": "string"}},
        "cwd": {"type": "string"},
        "timeout": {"type": "number", "minimum": 0, "description": "Seconds"},
    })
}

#[derive(Deserialize)]
struct Arguments {
    package: String,
    #[serde(default)]
    args: Vec<String>,
    cwd: Option<String>,
    timeout: Option<Seconds>,
    python: Option<String>,
}

async fn run(
    shell: Arc<Shell>,
    context: ToolContext,
    arguments: Arguments,
    program: &str,
    options: Vec<String>,
    remedy: &str,
) -> Result<Output> {
    let package = shlex::split(&arguments.package).unwrap_or_default();
    if package.is_empty() {
        return Err(error!(
            InvalidArguments,
            "`package` is empty, or has a quote that is not closed. Give a name, and put the rest in `args`."
        ));
    }
    let cwd = arguments.cwd.as_deref();
    let mut setup = shell.setup(&context, Start { cwd, ..Start::default() }).await?;
    let words = [options, package, arguments.args].concat();
    let plan = if shell.config.keep_shell_state {
        // Only a shell can take over the folder and the variables of the caller's earlier commands.
        let mut interpreter = Interpreter::choose(&context, shell.windows_default.as_deref(), &setup.variables)?;
        setup.carrier = Some(shell.carrier(context.caller(), cwd, &Default::default(), &mut interpreter)?);
        let line = command_line(program, &words)?;
        let action = interpreter.action(&line);
        Plan::of(line, action)
    } else {
        program_plan(program, &words, &setup, remedy)?
    };
    shell.run(&context, plan, setup, arguments.timeout).await
}
