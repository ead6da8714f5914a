//! `open`: shows the user a web page or a file, in their own application.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::{Shell, Start, program_plan};
use crate::builtin::{Workspaces, object};
use crate::os::OPENER;
use crate::outcome::{Output, Result, error};
use crate::policy::Access;
use crate::settings::Seconds;
use crate::tool::{Tool, ToolContext, ToolSpec};
use crate::workspace::{Follow, ResolvedPath};

/// Some openers stay until the application is closed. One that is going to fail does so before this.
const FAILURE_WINDOW: Seconds = Seconds::whole(3);

pub(super) fn tool(workspaces: &Arc<Workspaces>) -> Tool {
    let schema = object(&["path"], json!({"path": {"type": "string"}}));
    let description = "Show the user, not you, a URL or file";
    let mut tool = workspaces.shell_tool(ToolSpec::new("open", description, schema), run);
    tool.aliases = &[("file_path", "path")];
    tool.spec.destructive = Some(false);
    workspaces.judged(tool, |arguments, judgement| {
        judgement.program(&[OPENER.program, arguments["path"].as_str().unwrap_or_default()].map(String::from))
    })
}

#[derive(Deserialize)]
struct Arguments {
    path: String,
}

async fn run(shell: Arc<Shell>, context: ToolContext, Arguments { path }: Arguments) -> Result<Output> {
    let scheme = path.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    let target = match scheme.as_deref() {
        Some("http" | "https") if !path.contains(char::is_control) => path,
        // A real path is absolute, so the opener can take it for neither an option nor a URL.
        None | Some("file") => {
            let file = shell.sandbox.workspace_of(context.caller()).existing(&path, Access::Read, Follow::Target)?;
            refuse_program(&shell, &file)?;
            file.path.to_string_lossy().into_owned()
        }
        _ => return Err(error!(InvalidArguments, "`path` must be a file, or an http or https URL on one line.")),
    };
    let setup = shell.setup(&context, Start { opener: Some(OPENER.program), ..Start::default() }).await?;

    let arguments: Vec<String> = OPENER.options.iter().copied().chain([&*target]).map(String::from).collect();
    let plan = program_plan(OPENER.program, &arguments, &setup, "There is no opener: install xdg-utils.")?;
    // What a person then does in the application is their own work, so it is not tracked.
    let output = shell.run_untracked(&context, plan, setup, FAILURE_WINDOW).await?;
    Ok(output.with_text(format!("Handed {target} to {}.", OPENER.program)))
}

/// Refuses a file that the opener might run. That would get round the sandbox and the command rules.
fn refuse_program(shell: &Shell, file: &ResolvedPath) -> Result<()> {
    let extension = file.path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    if (OPENER.may_run)(&extension) || (OPENER.runs_executables && shell.workspace.is_executable(file)?) {
        return Err(error!(
            Denied,
            "opening {} could run a program. Use `read` to see it, or `cmd` to run it.", file.shown
        ));
    }
    Ok(())
}
