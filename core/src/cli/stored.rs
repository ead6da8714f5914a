//! `toolhaft kits`, `approvals` and `tasks`, which read and change the store. None of them runs stored code.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand, ValueHint};
use serde_json::{Value, json};

use super::host::{Host, OpenKit};
use super::output::{Failure, TOOL_FAILED, print, table};
use super::review::review;
use super::source::Source;
use crate::builtin::shell::visible;
use crate::outcome::{ErrorCode, text_of};
use crate::settings;
use crate::toolkit::Operation;

pub(super) const NO_APPROVALS: &str = "No call waits for approval.";

#[derive(Args)]
pub(super) struct StoreCommand<A: Subcommand> {
    #[command(subcommand)]
    action: A,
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
        /// The kit, as `kits list` shows it
        #[arg(value_name = "NAMESPACE/NAME:VERSION")]
        kit: String,
    },
    /// Remove one version of a kit
    Remove {
        /// The kit, as `kits list` shows it
        #[arg(value_name = "NAMESPACE/NAME:VERSION")]
        kit: String,
    },
}

#[derive(Subcommand)]
pub(super) enum Approvals {
    /// List the calls that wait for a decision, each with all that it would do
    List,
    /// Go through them one by one, and approve, deny or skip each
    Review {
        /// Who decides, for the record [default: $USER]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Let a call run, once, when its caller resumes it
    Approve(Decision),
    /// Refuse a call
    Deny(Decision),
}

#[derive(Args)]
pub(super) struct Decision {
    /// The request, as `approvals list` shows it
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
    Show {
        /// The task, as `tasks list` shows it
        id: String,
    },
    /// Cancel a task that has not ended
    Cancel {
        /// The task, as `tasks list` shows it
        id: String,
    },
}

/// A subcommand that is one operation on the store.
pub(super) trait Action: Subcommand {
    /// Returns the operation as JSON, the form in which the bindings send it too.
    fn operation(&self) -> Value;
    /// Formats the operation's result for a person.
    fn format(&self, result: &Value) -> String;
}

impl<A: Action> StoreCommand<A> {
    pub(super) fn source(&self) -> Source {
        Source::for_store(self.registry_db.clone(), self.config.clone(), self.app.clone())
    }

    pub(super) async fn execute(self, host: &Host) -> Result<u8, Failure> {
        let open = OpenKit::new(self.source().kit(host)?, host);
        let result = perform(&open, self.action.operation()).await;
        let value = open.close_with(result).await?;
        if self.json { print(&format!("{value:#}")) } else { print(&visible(&self.action.format(&value))) }
    }
}

impl StoreCommand<Approvals> {
    pub(super) async fn execute_or_review(self, host: &Host) -> Result<u8, Failure> {
        let Approvals::Review { by } = &self.action else { return self.execute(host).await };
        if self.json {
            return Err(Failure::usage(
                "`review` is for a person. A program can use `list --json`, `approve` and `deny`.",
            ));
        }
        let open = OpenKit::new(self.source().kit(host)?, host);
        let result = review(&open, by.as_deref()).await;
        open.close_with(result).await
    }
}

pub(super) async fn perform(OpenKit { kit, route, context }: &OpenKit, operation: Value) -> Result<Value, Failure> {
    let operation = Operation::parse(operation).map_err(|_| Failure::usage("this build has no store."))?;
    let outcome = operation.perform(kit.clone(), route.clone(), context.clone(), None).await;
    let Some(error) = outcome.error else { return Ok(outcome.value) };
    match error.code() {
        ErrorCode::InvalidArguments | ErrorCode::Unsupported => Err(Failure::usage(error)),
        _ => Err(Failure::new(TOOL_FAILED, error)),
    }
}

impl Action for Kits {
    fn operation(&self) -> Value {
        match self {
            Self::List => json!({"op": "kits"}),
            Self::Show { kit } => json!({"op": "kit", "kit": {"name": kit}}),
            Self::Remove { kit } => json!({"op": "remove_kit", "kit": {"name": kit}}),
        }
    }

    fn format(&self, result: &Value) -> String {
        match self {
            Self::List if items(result).is_empty() => "No kit is saved.".into(),
            Self::List => table(["KIT", "LANGUAGE", "SAVED", "TOOLS"], items(result).iter().map(kit_row).collect()),
            Self::Show { .. } => {
                let summary = format_fields(result, &["reference", "language", "saved_at", "hash", "settings"]);
                let tools: String = items(&result["tools"]).iter().map(format_tool).collect();
                summary + &tools
            }
            Self::Remove { .. } => format!("Removed {}.", text_of(result)),
        }
    }
}

fn kit_row(kit: &Value) -> [String; 4] {
    let tools: Vec<_> = items(&kit["tools"]).iter().map(text_of).collect();
    [text_of(&kit["reference"]), text_of(&kit["language"]), format_time(&kit["saved_at"]), tools.join(", ")]
}

fn format_tool(tool: &Value) -> String {
    let code = match tool["code"]["source"].as_str() {
        Some(source) => source.into(),
        None => tool["code"].to_string(),
    };
    let body = format!("{}\n\n{code}", text_of(&tool["spec"]["description"]));
    format!("\n{}\n{}\n", text_of(&tool["signature"]), indent(&body))
}

impl Action for Approvals {
    fn operation(&self) -> Value {
        let (Decision { id, by, reason }, approve) = match self {
            Self::List | Self::Review { .. } => return json!({"op": "approvals"}),
            Self::Approve(decision) => (decision, true),
            Self::Deny(decision) => (decision, false),
        };
        decision(id, approve, by.as_deref(), reason.as_deref())
    }

    fn format(&self, result: &Value) -> String {
        match self {
            Self::List | Self::Review { .. } if items(result).is_empty() => NO_APPROVALS.into(),
            // This is not a table, because cutting a line short could hide the very part that matters.
            Self::List | Self::Review { .. } => {
                items(result).iter().map(format_approval).collect::<Vec<_>>().join("\n")
            }
            Self::Approve(_) | Self::Deny(_) => {
                format!("{} is {}.", text_of(&result["id"]), text_of(&result["status"]))
            }
        }
    }
}

/// The operation that decides on an approval.
pub(super) fn decision(id: &str, approve: bool, by: Option<&str>, reason: Option<&str>) -> Value {
    let by = by.map(String::from).or_else(|| settings::variable("USER")?.into_string().ok());
    json!({"op": "decide", "id": id, "approve": approve, "by": by, "reason": reason})
}

pub(super) fn format_approval(approval: &Value) -> String {
    let summary = format_fields(approval, &["id", "kit", "tool", "user_id", "expires_at", "arguments"]);
    let details: Vec<_> = ["message", "diff"].iter().filter_map(|key| approval[key].as_str()).collect();
    format!("{summary}{}\n", indent(&details.join("\n")))
}

impl Action for Tasks {
    fn operation(&self) -> Value {
        match self {
            Self::List { status, limit } => json!({"op": "tasks", "status": status, "limit": limit}),
            Self::Show { id } => json!({"op": "task", "id": id}),
            Self::Cancel { id } => json!({"op": "cancel_task", "id": id}),
        }
    }

    fn format(&self, result: &Value) -> String {
        match self {
            Self::List { .. } if items(result).is_empty() => "There is no such task.".into(),
            Self::List { .. } => {
                table(["TASK", "STATUS", "CREATED", "NAME"], items(result).iter().map(task_row).collect())
            }
            Self::Show { .. } => {
                let keys =
                    ["id", "kit", "name", "status", "attempts", "created_at", "finished_at", "arguments", "progress"];
                format_fields(result, &keys) + &indent(result["outcome"]["text"].as_str().unwrap_or_default())
            }
            Self::Cancel { .. } if result["status"] == "cancelled" => {
                format!("{} is cancelled.", text_of(&result["id"]))
            }
            Self::Cancel { .. } => format!("{} had already {}.", text_of(&result["id"]), text_of(&result["status"])),
        }
    }
}

fn task_row(task: &Value) -> [String; 4] {
    [text_of(&task["id"]), text_of(&task["status"]), format_time(&task["created_at"]), text_of(&task["name"])]
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Formats a line for each of the `keys` that the object has.
fn format_fields(object: &Value, keys: &[&str]) -> String {
    let mut lines = String::new();
    for key in keys {
        let value = &object[key];
        if value.is_null() {
            continue;
        }
        let text = if key.ends_with("_at") { format_time(value) } else { text_of(value).replace('\n', " ") };
        lines += &format!("{key:12} {text}\n");
    }
    lines
}

fn indent(text: &str) -> String {
    let lines: Vec<_> = text.trim().lines().map(|line| format!("    {line}").trim_end().to_owned()).collect();
    lines.join("\n")
}

fn format_time(unix_seconds: &Value) -> String {
    // humantime cannot format a time before 1970 or after the year 9999.
    let seconds = unix_seconds.as_f64().unwrap_or_default().clamp(0.0, 2e11);
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds as u64)).to_string()
}
