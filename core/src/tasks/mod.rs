//! The back ends that keep waiting calls and run tasks, and the rules that they share.

mod embedded;
#[cfg(feature = "temporal")]
mod temporal;

use std::sync::Arc;

use crate::outcome::{ErrorCode, Outcome, Result, SetupError, error};
use crate::pipeline::{Backend, Task, Worker};
use crate::settings::Config;
use crate::store::Store;

/// A task is given up once it has lost this many workers, so that it cannot go on killing them for ever.
const MAX_LOSSES: u32 = 20;
/// A task that has lost this many workers may be what kills them, so a worker runs only one such suspect at a time.
/// One loss is not enough, because all the tasks of a worker that crashed for another reason would then queue up.
const SUSPECT_LOSSES: u32 = 2;
const LONGEST_BACKOFF: f64 = 3600.0;

/// Makes the back end that the settings ask for.
///
/// The outer error refuses the settings. The inner one is kept for each use, since a kit may never need a back end.
pub(crate) fn backend(config: &Config) -> Result<Result<Arc<dyn Backend>>, SetupError> {
    #[cfg(feature = "temporal")]
    if let Some(server) = &config.tasks.temporal {
        return Ok(Ok(Arc::new(temporal::Temporal::new(server, &config.tasks))));
    }
    if config.tasks.temporal.is_some() {
        return Err(SetupError(
            "settings: `tasks.temporal` needs a build with the feature `temporal`. See docs/guides/temporal.md.".into(),
        ));
    }
    match store(config) {
        Ok(store) => Ok(Ok(Arc::new(embedded::Embedded::new(store, &config.tasks)))),
        Err(error) => Ok(Err(error)),
    }
}

pub(crate) fn store(config: &Config) -> Result<Store> {
    config
        .store_path()
        .map(Store::at)
        .ok_or_else(|| error!(NotFound, "there is no home folder to keep the store in. Name one with `store`."))
}

/// Returns the seconds until the next attempt, if the task gets one after `failures` earlier ones and this `outcome`.
fn retry_after(task: &Task, failures: u32, outcome: &Outcome) -> Option<f64> {
    use ErrorCode::{Denied, InvalidArguments, InvalidOutput, UnknownTool};
    // These errors would only come again, and after `invalid_output` the work has been done.
    let is_final = matches!(outcome.error.as_ref()?.code(), Denied | InvalidArguments | InvalidOutput | UnknownTool);
    if is_final || failures >= task.retries {
        return None;
    }
    let backoff = task.backoff * 2f64.powi(failures.min(60) as i32);
    // Tasks that failed together should not all come back together.
    let jitter = 1.0 + fastrand::f64() / 4.0;
    Some(backoff.min(LONGEST_BACKOFF) * jitter)
}

/// Whether the attempt ended only because its worker is stopping. The task is handed back, and no failure counts.
fn was_interrupted(worker: &Worker, outcome: &Outcome) -> bool {
    worker.stop.is_cancelled() && outcome.error.as_ref().is_some_and(|error| error.code() == ErrorCode::Cancelled)
}

fn cancelled() -> Outcome {
    Outcome::failure(error!(
        Cancelled,
        "the task was cancelled. If it had started, it was told to stop, but its work may still finish."
    ))
}

fn lost() -> Outcome {
    Outcome::failure(error!(
        Failed,
        "the task was given up, since its worker died or hung {MAX_LOSSES} times while running it."
    ))
}
