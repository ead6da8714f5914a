//! `toolhaft changes`: shows a person what has been changed in their files.

use std::io::{self, IsTerminal};

use clap::Args;
use serde_json::json;

use super::host::{Host, OpenKit};
use super::output::{Failure, TOOL_FAILED, note, print};
use super::source::Source;
use crate::outcome::{ErrorCode, ToolError};
use crate::workspace::Span;

#[derive(Args)]
pub(super) struct ChangesArguments {
    /// Print one diff, which `git apply` takes
    #[arg(long)]
    diff: bool,
    /// Print the list as JSON
    #[arg(long, conflicts_with = "diff")]
    json: bool,
    /// Only what followed this mark from `checkpoint` [default: all that is kept]
    #[arg(long, value_name = "MARK", conflicts_with = "url")]
    since: Option<String>,
    #[command(flatten)]
    pub(super) source: Source,
}

impl ChangesArguments {
    pub(super) async fn execute(self, host: &Host) -> Result<u8, Failure> {
        if self.source.url.is_some() {
            return Err(Failure::usage("a server's history is on its own machine. Run this there, with its --root."));
        }
        // The history is in the kit's own folders, so its servers are not started.
        let open = OpenKit::new(self.source.kit(host)?, host);
        let text = self.text(&open).await.map_err(|error| match error.code() {
            ErrorCode::InvalidArguments => Failure::usage(error),
            _ => Failure::new(TOOL_FAILED, error),
        });
        let text = open.close_with(text).await?;
        if text.is_empty() {
            note("no changes are recorded. A command's are recorded only if its kit has track_commands.");
            return Ok(0);
        }
        if io::stdout().is_terminal() {
            // An agent wrote this text, and must not be able to send escape sequences to the terminal.
            return print(
                &text.replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "\u{fffd}"),
            );
        }
        print(&text)
    }

    async fn text(&self, OpenKit { kit, context, .. }: &OpenKit) -> Result<String, ToolError> {
        let span = Span { since: self.since.clone(), of_all_callers: true };
        if self.diff {
            return kit.diff_in(context, span).await;
        }
        let changes = kit.changes_in(context, span).await?;
        if self.json {
            return Ok(format!("{:#}", json!(changes)));
        }
        let lines = changes.iter().map(|change| format!("{:8}{}\n", change.action, change.path.replace('\n', "\\n")));
        Ok(lines.collect())
    }
}
