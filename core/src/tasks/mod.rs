//! The back ends that keep waiting calls and run tasks, and the rules that they share.

mod embedded;
#[cfg(feature = "temporal")]
mod temporal;

use std::sync::Arc;

use crate::outcome::{ErrorCode, Outcome, Result, SetupError, error};
use crate::pipeline::{Backend, Task};
use crate::settings::Config;
use crate::store::Store;

/// A task that kills every worker that takes it must not do so for ever.
const MAX_LOSSES: u32 = 20;
/// A task that has lost this many workers may be what kills them, so a worker runs only one such suspect at a time.
/// One loss is not enough, because all the tasks of a worker that crashed for another reason would then queue up.
const SUSPECT_LOSSES: u32 = 2;
const LONGEST_BACKOFF: f64 = 3600.0;

/// The outer error is about the settings. The inner one is what each use of the back end is told.
pub(crate) fn backend(keys: &Config) -> Result<Result<Arc<dyn Backend>>, SetupError> {
    #[cfg(feature = "temporal")]
    if let Some(server) = &keys.tasks.temporal {
        return Ok(Ok(Arc::new(temporal::Temporal::new(server, &keys.tasks))));
    }
    if keys.tasks.temporal.is_some() {
        return Err(SetupError(
            "settings: `tasks.temporal` needs a build with the feature `temporal`. docs/temporal.md says how to get one."
                .into(),
        ));
    }
    Ok(store(keys).map(|store| -> Arc<dyn Backend> { Arc::new(embedded::Embedded::new(store, &keys.tasks)) }))
}

pub(crate) fn store(keys: &Config) -> Result<Store> {
    keys.store_path()
        .map(Store::at)
        .ok_or_else(|| error!(NotFound, "there is no home folder to keep the store in. Name one with `store`."))
}

/// The seconds until the next attempt, if the task gets one after `failures` earlier ones and this `outcome`.
fn retry_after(task: &Task, failures: u32, outcome: &Outcome) -> Option<f64> {
    use ErrorCode::{Denied, InvalidArguments, InvalidOutput, UnknownTool};
    // These would only come again, and after `invalid_output` the work has been done.
    let may_pass = !matches!(outcome.error.as_ref()?.code(), Denied | InvalidArguments | InvalidOutput | UnknownTool);
    // Tasks that failed together should not all come back together.
    let spread = 1.0 + fastrand::f64() / 4.0;
    (may_pass && failures < task.retries)
        .then(|| (task.backoff * 2f64.powi(failures.min(60) as i32)).min(LONGEST_BACKOFF) * spread)
}

fn cancelled() -> Outcome {
    Err(error!(
        Cancelled,
        "the task was cancelled. If it had started, it was told to stop, but its work may still finish."
    ))
    .into()
}

fn lost() -> Outcome {
    Err(error!(Failed, "the task was given up, since its worker died or hung {MAX_LOSSES} times while running it."))
        .into()
}
