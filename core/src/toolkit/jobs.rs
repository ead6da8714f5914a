//! Lets a host list and end the jobs of all its callers. The tool `ps` shows a model only its own caller's.

use std::sync::Arc;

use serde::Serialize;

use super::Toolkit;
use crate::builtin::shell::{RUN, end_job};
use crate::outcome::{Outcome, Output, Result, error};
use crate::process::{Job, Signal};
use crate::text::clip;
use crate::tool::{Caller, ToolContext};

/// A job that still has a process.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RunningJob {
    /// The id that [`Toolkit::kill_job`] takes.
    pub id: String,
    /// The user whose call started it.
    pub user_id: Option<String>,
    /// That user's conversation.
    pub session_id: Option<String>,
    /// What it runs, cut short if it is long.
    pub command: String,
    /// How long ago it started.
    pub seconds: f64,
}

impl Toolkit {
    /// Lists every caller's jobs that still have a process, the oldest first.
    pub fn jobs(&self) -> Vec<RunningJob> {
        self.as_host().jobs()
    }

    /// Ends any caller's job with all that it started, and returns once its processes are gone.
    pub async fn kill_job(&self, id: &str) -> Outcome {
        self.as_host().kill_job(id).await
    }

    pub(super) fn jobs_for(&self, context: &ToolContext) -> Result<Vec<RunningJob>> {
        let describe = |job: Arc<Job>| {
            let owner = job.owner.clone().unwrap_or_default();
            let mut command = clip(&job.labels.join("; "), 500).into();
            self.0.pipeline.secrets.mask_value(context, &mut command);
            RunningJob {
                id: job.id.clone(),
                user_id: owner.user_id,
                session_id: owner.session_id,
                command: command.as_str().unwrap_or_default().into(),
                seconds: job.started.elapsed().as_secs_f64(),
            }
        };
        Ok(self.managed_jobs(context.caller())?.into_iter().filter(|job| !job.is_gone()).map(describe).collect())
    }

    pub(super) async fn kill_job_for(&self, context: &ToolContext, id: &str) -> Outcome {
        let kill = async {
            let job = self.managed_jobs(context.caller())?.into_iter().find(|job| job.id == id);
            let job = job.ok_or_else(|| error!(NotFound, "there is no job {}.", clip(id, 60)))?;
            end_job(&self.0.workspaces.main.shell.jobs, &job, Signal::TERMINATE).await?;
            Ok(Output::new(serde_json::Value::Null).with_text(format!("{id} has ended.")))
        };
        self.0.pipeline.run_audited(context, &format!("kill:{id}"), kill).await
    }

    /// The host manages all jobs, and a bound caller those that it could see with `ps`.
    fn managed_jobs(&self, caller: &Caller) -> Result<Vec<Arc<Job>>> {
        if !caller.may(Some(RUN)) {
            return Err(error!(Denied, "this caller lacks the permission `{RUN}`."));
        }
        Ok(self.0.workspaces.main.shell.jobs.owned_by(|owner| caller.is_host() || caller.covers(owner)))
    }
}
