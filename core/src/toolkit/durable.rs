//! The operations on what outlives a process: waiting calls, approvals, tasks and saved kits.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Toolkit, turn};
use crate::outcome::{Outcome, Output, Result, error};
use crate::pipeline::{Route, TaskStatus};
use crate::provider::Turn;
use crate::settings::Seconds;
use crate::tool::ToolContext;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Durable {
    /// One call by its pending `id`, or a whole `turn`. It waits up to `wait` seconds for what they wait for.
    Resume {
        id: Option<String>,
        turn: Option<Turn>,
        wait: Option<Seconds>,
    },
    Approvals {},
    Decide {
        id: String,
        approve: bool,
        by: Option<String>,
        reason: Option<String>,
    },
    Defer {
        task: String,
        #[serde(default)]
        arguments: Value,
        idempotency_key: Option<String>,
    },
    Task {
        id: String,
    },
    Tasks {
        status: Option<TaskStatus>,
        limit: Option<usize>,
    },
    TaskResult {
        id: String,
        timeout: Option<Seconds>,
    },
    CancelTask {
        id: String,
    },
    Work {
        concurrency: Option<usize>,
        #[serde(default)]
        until_idle: bool,
    },
    /// Loads a kit that another language saved. This kit must have been made with the `settings` that `kit` gave.
    AdoptKit {},
    #[cfg(feature = "store")]
    Save {
        language: String,
        launcher: Vec<String>,
        tools: std::collections::BTreeMap<String, super::saved::Code>,
    },
    #[cfg(feature = "store")]
    Kits {},
    /// Gives what is stored, checked against its hash. It runs none of it.
    #[cfg(feature = "store")]
    Kit {
        kit: super::saved::Reference,
    },
    /// For the language that saved it, once it has added the tools again.
    #[cfg(feature = "store")]
    VerifyKit {
        kit: super::saved::Reference,
    },
    #[cfg(feature = "store")]
    RemoveKit {
        kit: super::saved::Reference,
    },
}

impl Durable {
    pub(crate) async fn perform(
        self,
        kit: Toolkit,
        route: Arc<Route>,
        context: ToolContext,
        parent: Option<ToolContext>,
    ) -> Outcome {
        self.outcome(&kit, route, &context, parent.as_ref()).await.unwrap_or_else(|error| Err(error).into())
    }

    async fn outcome(
        self,
        kit: &Toolkit,
        route: Arc<Route>,
        context: &ToolContext,
        parent: Option<&ToolContext>,
    ) -> Result<Outcome> {
        let (pipeline, caller) = (&kit.0.pipeline, context.caller());
        if matches!(self, Self::Task { .. } | Self::Tasks { .. } | Self::TaskResult { .. }) {
            route.note_look_at_tasks();
        }
        let value = match self {
            Self::Resume { id, turn, wait } => match (id, turn, wait.map_or(Duration::ZERO, Seconds::duration)) {
                (Some(id), None, wait) => return route.resume(context, parent, &id, wait).await,
                (None, Some(turn), wait) => json!(turn::resume(route, context, parent, turn, wait).await?),
                _ => return Err(error!(InvalidArguments, "`resume` takes either a pending call's `id` or a `turn`.")),
            },
            Self::Approvals {} => pipeline.approvals(caller).await?,
            Self::Decide { id, approve, by, reason } => {
                let name = format!("{}:{id}", if approve { "approve" } else { "deny" });
                let ruled =
                    async { Ok(Output::new(pipeline.rule(caller, &id, approve, by, reason).await?).with_text("")) };
                return Ok(pipeline.recorded(context, &name, ruled).await);
            }
            Self::Defer { task, arguments, idempotency_key } => {
                pipeline.defer(context, parent, &task, arguments, idempotency_key).await?.into()
            }
            Self::Task { id } => json!(pipeline.task(caller, &id).await?),
            Self::Tasks { status, limit } => json!(pipeline.tasks(caller, status, limit.unwrap_or(100)).await?),
            Self::TaskResult { id, timeout } => {
                return pipeline.task_outcome(context, parent, &id, timeout.map(Seconds::duration)).await;
            }
            Self::CancelTask { id } => json!(pipeline.cancel_task(caller, &id).await?),
            Self::Work { concurrency, until_idle } => {
                json!(route.work(context, concurrency.unwrap_or(8), until_idle).await?)
            }
            Self::AdoptKit {} => {
                kit.add_saved_tools(route.shared_environment()).await?;
                json!(or(async { Err(context.cancelled().await) }, kit.start_saved_code()).await?)
            }
            #[cfg(feature = "store")]
            Self::Save { language, launcher, tools } => kit.save(language, launcher, tools).await?.into(),
            #[cfg(feature = "store")]
            Self::Kits {} => kit.saved_kits().await?.iter().map(crate::store::SavedKit::summary).collect(),
            #[cfg(feature = "store")]
            Self::Kit { kit: reference } => {
                let saved = kit.saved_kit(reference).await?;
                let mut view = saved.view();
                view["settings"] = kit.settings_of(&saved);
                view
            }
            #[cfg(feature = "store")]
            Self::VerifyKit { kit: reference } => json!(kit.compare_with(&kit.saved_kit(reference).await?)?),
            #[cfg(feature = "store")]
            Self::RemoveKit { kit: reference } => kit.remove_saved(reference).await?.into(),
        };
        Ok(Ok(Output::new(value).with_text("")).into())
    }
}

#[cfg(not(feature = "store"))]
pub(super) fn no_store() -> crate::ToolError {
    error!(Unsupported, "this build has no store. Turn on the feature `store`.")
}

#[cfg(not(all(feature = "store", feature = "mcp")))]
impl Toolkit {
    pub(crate) async fn add_saved_tools(&self, _: &crate::tool::Environment) -> Result<()> {
        Err(error!(Unsupported, "loading a kit of another language needs the features `store` and `mcp`."))
    }

    pub(crate) async fn start_saved_code(&self) -> Result<()> {
        Ok(())
    }
}
