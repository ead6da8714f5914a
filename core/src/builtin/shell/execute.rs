//! Runs untrusted code in a named sandbox. This is not a tool: a host's own tools offer it as they see fit.

use std::ffi::OsString;
use std::sync::Arc;

use serde_json::json;

use super::{KillOnDrop, Shell, wait};
use crate::os::fs::WorkingFolder;
use crate::outcome::{Output, Result, error};
use crate::policy::Variables;
use crate::process::{JobLimits, Plan, Setup, Signal};
use crate::text::{clip, did_you_mean};
use crate::tool::ToolContext;

const MAX_CODE_BYTES: usize = 16 * 1024 * 1024;

impl Shell {
    /// Runs `code` in the sandbox `name`. Code that fails is still a result, and an error means that it did not run.
    pub(crate) async fn execute(self: Arc<Self>, context: &ToolContext, name: &str, code: String) -> Result<Output> {
        let sandboxes = &self.config.sandboxes;
        let Some(config) = sandboxes.get(name).cloned() else {
            let hint = did_you_mean(name, sandboxes.keys().map(String::as_str));
            return Err(error!(NotFound, "the setting `sandboxes` has no `{}`.{hint}", clip(name, 60)));
        };
        if code.len() > MAX_CODE_BYTES {
            return Err(error!(TooLarge, "the code may have at most {MAX_CODE_BYTES} bytes."));
        }
        let limit = config.output_bytes.get();
        let timeout = config.timeout;
        let limits = JobLimits { quota: config.quota(), ..JobLimits::NONE };
        let shell = self.clone();
        let (mut command, confinement) = context.run_blocking(move || shell.sandbox.confine_named(&config)).await?;
        let Some(Ok(folder)) = confinement.scratch.as_ref().map(|scratch| WorkingFolder::open(&scratch.temporary))
        else {
            return Err(error!(Failed, "the sandbox's folder could not be opened."));
        };
        let takes_argument = command.last().is_some_and(|option| option == "-c" || option == "-e");
        let input = if takes_argument {
            command.push(OsString::from(code));
            None
        } else {
            Some(code)
        };

        let plan = Plan { kill_after: timeout, max_output: Some(limit.into()), ..Plan::single(name.into(), command) };
        let setup = Setup {
            launcher: self.config.launcher(),
            folder: Some(folder),
            variables: Variables::default(),
            input,
            interactive: false,
            confinement,
            limits,
            recording: None,
            carrier: None,
        };
        let job = self.jobs.start(context, plan, setup, &self.config.limits)?;
        let _guard = KillOnDrop(Some(&job));
        let was_cancelled = wait(context, job.ended(), None).await.is_err();
        job.kill(Signal::KILL);
        job.gone().await;
        let report = job.report();
        let [stdout, stderr] = [0, 1].map(|stream| report.steps[0].streams[stream].cut(usize::MAX).0);
        let status = if was_cancelled { json!("cancelled") } else { json!(report.status) };
        let sandbox = job.sandbox.name();
        let value = json!({"status": status, "exit_code": report.exit_code, "stdout": stdout, "stderr": stderr, "sandbox": sandbox});
        Ok(Output::new(value).with_text(""))
    }
}
