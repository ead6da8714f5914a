//! `kits`, `approvals` and `tasks`: looking into the store. None of them runs stored code.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand, ValueHint};
use serde_json::{Value, json};

use super::output::{Failure, MISUSED, TOOL_FAILED, print, table};
use super::source::{Host, Opened, Source};
use crate::builtin::shell::visible;
use crate::outcome::{ErrorCode, text_of};
use crate::toolkit::Durable;

#[derive(Args)]
pub(super) struct Stored<Action: Subcommand> {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// The store [default: toolhaft/store.db in your data folder]
    #[arg(long, global = true, value_name = "file:PATH")]
    registry_db: Option<String>,
    /// A settings file that names the store, or a Temporal server
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// A kit whose settings do, as MODULE:NAME or FILE:NAME. This runs that module
    #[arg(long, global = true, value_name = "APP", conflicts_with = "config")]
    app: Option<String>,
}

#[derive(Subcommand)]
pub(super) enum Kits {
    /// List the saved kits
    List,
    /// Show a kit's settings, tools and code
    Show {
        #[arg(value_name = "NAMESPACE/NAME:VERSION")]
        kit: String,
    },
    /// Remove one version of a kit
    Remove {
        #[arg(value_name = "NAMESPACE/NAME:VERSION")]
        kit: String,
    },
}

#[derive(Subcommand)]
pub(super) enum Approvals {
    /// List the calls that wait for a decision, each with all that it would do
    List,
    /// Let a call run, once, when its caller resumes it
    Approve(Ruling),
    /// Refuse a call
    Deny(Ruling),
}

#[derive(Args)]
pub(super) struct Ruling {
    id: String,
    /// Who decides, for the record [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why. The model reads a denial's
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Subcommand)]
pub(super) enum Tasks {
    /// List tasks, the newest first
    List {
        /// Only those in this state
        #[arg(long, value_parser = ["queued", "running", "succeeded", "failed", "cancelled"])]
        status: Option<String>,
        /// At most this many [default: 100]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Show a task's arguments, progress and outcome
    Show { id: String },
    /// Cancel a task that has not ended
    Cancel { id: String },
}

/// An operation, and how its value reads in a terminal.
pub(super) trait Action: Subcommand {
    fn plan(&self) -> (Value, fn(&Value) -> String);
}

impl<A: Action> Stored<A> {
    pub(super) fn source(&self) -> Source {
        Source::of_store(self.registry_db.clone(), self.config.clone(), self.app.clone())
    }

    pub(super) async fn execute(self, host: &Host) -> Result<u8, Failure> {
        let (opened, (operation, describe)) = (Opened::new(self.source().kit(host)?, host), self.action.plan());
        let value = opened.closing(perform(&opened, operation).await).await?;
        print(&if self.json { format!("{value:#}") } else { visible(&describe(&value)) }, 0)
    }
}

pub(super) async fn perform(Opened { kit, route, context }: &Opened, operation: Value) -> Result<Value, Failure> {
    let operation: Durable =
        serde_json::from_value(operation).map_err(|_| Failure(MISUSED, "this build has no store.".into()))?;
    let outcome = operation.perform(kit.clone(), route.clone(), context.clone(), None).await;
    let code =
        |code| if matches!(code, ErrorCode::InvalidArguments | ErrorCode::Unsupported) { MISUSED } else { TOOL_FAILED };
    outcome.error.map_or(Ok(outcome.value), |error| Err(Failure(code(error.code()), error.to_string())))
}

impl Action for Kits {
    fn plan(&self) -> (Value, fn(&Value) -> String) {
        match self {
            Self::List => (json!({"op": "kits"}), |kits| {
                let tools = |kit: &Value| items(&kit["tools"]).map(text_of).collect::<Vec<_>>().join(", ");
                let row = |kit: &Value| {
                    [text_of(&kit["reference"]), text_of(&kit["language"]), time(&kit["saved_at"]), tools(kit)]
                };
                listing(["KIT", "LANGUAGE", "SAVED", "TOOLS"], items(kits).map(row).collect(), "No kit is saved.")
            }),
            Self::Show { kit } => (json!({"op": "kit", "kit": {"name": kit}}), |kit| {
                let tool = |tool: &Value| {
                    let code = tool["code"]["source"].as_str().map_or_else(|| tool["code"].to_string(), Into::into);
                    format!(
                        "\n{}\n{}\n",
                        text_of(&tool["signature"]),
                        indented(&format!("{}\n\n{code}", text_of(&tool["spec"]["description"])))
                    )
                };
                fields(kit, &["reference", "language", "saved_at", "hash", "settings"])
                    + &items(&kit["tools"]).map(tool).collect::<String>()
            }),
            Self::Remove { kit } => {
                (json!({"op": "remove_kit", "kit": {"name": kit}}), |kit| format!("Removed {}.", text_of(kit)))
            }
        }
    }
}

impl Action for Approvals {
    fn plan(&self) -> (Value, fn(&Value) -> String) {
        match self {
            // Not a table: a cut could hide the very part that matters.
            Self::List => (json!({"op": "approvals"}), |all| {
                let one = |approval: &Value| {
                    let shown = [&approval["message"], &approval["diff"]]
                        .into_iter()
                        .filter_map(Value::as_str)
                        .collect::<Vec<_>>();
                    fields(approval, &["id", "kit", "tool", "user_id", "expires_at", "arguments"])
                        + &indented(&shown.join("\n"))
                        + "\n"
                };
                Some(items(all).map(one).collect::<Vec<_>>().join("\n"))
                    .filter(|text| !text.is_empty())
                    .unwrap_or("No call waits for approval.".into())
            }),
            Self::Approve(Ruling { id, by, reason }) | Self::Deny(Ruling { id, by, reason }) => {
                let (approve, by) = (
                    matches!(self, Self::Approve(_)),
                    by.clone().or_else(|| crate::settings::variable("USER")?.into_string().ok()),
                );
                (json!({"op": "decide", "id": id, "approve": approve, "by": by, "reason": reason}), |approval| {
                    format!("{} is {}.", text_of(&approval["id"]), text_of(&approval["status"]))
                })
            }
        }
    }
}

impl Action for Tasks {
    fn plan(&self) -> (Value, fn(&Value) -> String) {
        match self {
            Self::List { status, limit } => (json!({"op": "tasks", "status": status, "limit": limit}), |tasks| {
                let row = |task: &Value| {
                    [text_of(&task["id"]), text_of(&task["status"]), time(&task["created_at"]), text_of(&task["name"])]
                };
                listing(
                    ["TASK", "STATUS", "CREATED", "NAME"],
                    items(tasks).map(row).collect(),
                    "There is no such task.",
                )
            }),
            Self::Show { id } => (json!({"op": "task", "id": id}), |task| {
                let keys =
                    ["id", "kit", "name", "status", "attempts", "created_at", "finished_at", "arguments", "progress"];
                fields(task, &keys) + &task["outcome"]["text"].as_str().map(indented).unwrap_or_default()
            }),
            Self::Cancel { id } => (json!({"op": "cancel_task", "id": id}), |task| match task["status"].as_str() {
                Some("cancelled") => format!("{} is cancelled.", text_of(&task["id"])),
                _ => format!("{} had already {}.", text_of(&task["id"]), text_of(&task["status"])),
            }),
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn listing<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>, if_empty: &str) -> String {
    if rows.is_empty() { if_empty.into() } else { table(heading, rows) }
}

fn fields(object: &Value, keys: &[&str]) -> String {
    let line = |key: &&str| {
        let value = if key.ends_with("_at") { time(&object[key]) } else { text_of(&object[key]).replace('\n', " ") };
        format!("{key:12} {value}\n")
    };
    keys.iter().filter(|key| !object[key].is_null()).map(line).collect()
}

fn indented(text: &str) -> String {
    text.trim().lines().map(|line| format!("    {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

fn time(seconds: &Value) -> String {
    let since = Duration::from_secs(seconds.as_f64().unwrap_or_default().clamp(0.0, 2e11) as u64);
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + since).to_string()
}
