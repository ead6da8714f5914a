//! A kit's jobs, and the limits on how many are kept.

use std::sync::{Arc, Mutex};

use super::supervisor::Supervisor;
use super::{Job, Plan, Setup, keeper};
use crate::os::{PerProcess, Wakeup, lock};
use crate::outcome::{Result, error};
use crate::runtime;
use crate::settings::Limits;
use crate::text::clip;
use crate::tool::ToolContext;

const MAX_LIVE: usize = 1024;
/// For each caller, so that a busy one does not push out another's. And for all callers together.
const MAX_FINISHED: usize = 100;
const MAX_FINISHED_IN_ALL: usize = 2000;
/// Older finished jobs keep only the end of their logs, in memory.
const MAX_FINISHED_ON_DISK: usize = 8;

#[derive(Default)]
pub(crate) struct Jobs(PerProcess<Arc<Table>>);

/// Live jobs in the order of their start, and finished ones in the order of their end.
#[derive(Default)]
pub(super) struct Table(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    live: Vec<Arc<Job>>,
    finished: Vec<Arc<Job>>,
    closed: bool,
}

impl Jobs {
    pub(crate) fn start(&self, context: &ToolContext, plan: Plan, setup: Setup, limits: &Limits) -> Result<Arc<Job>> {
        if !keeper::IS_AVAILABLE {
            return Err(error!(Unsupported, "{}.", keeper::UNAVAILABLE));
        }
        let unstarted = |error| error!(Failed, "the job could not be started: {error}.");
        let wakeup = Wakeup::small().map_err(unstarted)?;
        let job = Arc::new(Job::new(context, &plan, &setup, limits, wakeup.clone()));
        let table = self.0.get();
        let mut lists = lock(&table.0);
        if lists.closed {
            return Err(context.interruption(""));
        }
        if lists.live.len() >= MAX_LIVE {
            return Err(error!(TooLarge, "{MAX_LIVE} jobs are running, which is the limit. End some with `ps`."));
        }
        let supervisor =
            Supervisor::new(job.clone(), table.clone(), context.detached(Some(&job.id)), plan, setup, wakeup);
        runtime::spawn_thread("toolhaft-job", move || supervisor.run()).map_err(unstarted)?;
        lists.live.push(job.clone());
        Ok(job)
    }

    /// The caller's finished jobs, and then its live ones.
    pub(crate) fn all(&self, context: &ToolContext) -> Vec<Arc<Job>> {
        let (lists, owner) = (lock(&self.0.get().0), Some(context.caller().owner()));
        lists.finished.iter().chain(&lists.live).filter(|job| job.owner == owner).cloned().collect()
    }

    /// Another caller's job is as good as not there.
    pub(crate) fn get(&self, context: &ToolContext, id: &str) -> Result<Arc<Job>> {
        let job = self.all(context).into_iter().find(|job| job.id == id);
        job.ok_or_else(|| {
            error!(
                NotFound,
                "there is no job {}. `ps` lists them, with the last {MAX_FINISHED} that finished.",
                clip(id, 60)
            )
        })
    }

    /// Ends a job, and those that its tool steps started. Returns whether all their processes are gone.
    pub(crate) async fn kill(&self, job: &Job, signal: impl Into<super::Signal>) -> bool {
        let signal = signal.into().0;
        job.kill(signal);
        let inner = self.0.get().kill_inner(job, signal);
        let mut is_gone = job.gone().await;
        for job in inner {
            is_gone &= job.gone().await;
        }
        is_gone
    }

    /// Starts to end every job, and returns them.
    pub(crate) fn close(&self) -> Vec<Arc<Job>> {
        let mut lists = lock(&self.0.get().0);
        lists.closed = true;
        lists.live.iter().for_each(|job| job.kill(super::Signal::TERMINATE));
        lists.live.clone()
    }
}

impl Table {
    pub(super) fn kill_inner(&self, outer: &Job, signal: u8) -> Vec<Arc<Job>> {
        let inner: Vec<_> = lock(&self.0).live.iter().filter(|job| job.outer.contains(&outer.id)).cloned().collect();
        inner.iter().for_each(|job| job.kill(signal));
        inner
    }

    pub(super) fn retire(&self, job: &Arc<Job>) {
        let mut lists = lock(&self.0);
        lists.live.retain(|live| !Arc::ptr_eq(live, job));
        lists.finished.extend(job.owner.is_some().then(|| job.clone()));
        let oldest_own =
            lists.finished.iter().enumerate().rev().filter(|(_, other)| other.owner == job.owner).nth(MAX_FINISHED);
        if let Some(at) = oldest_own.map(|(at, _)| at).or((lists.finished.len() > MAX_FINISHED_IN_ALL).then_some(0)) {
            lists.finished.remove(at);
        }
        if job.state().log.is_on_disk() {
            let on_disk = lists.finished.iter().rev().filter(|job| job.state().log.is_on_disk());
            on_disk.skip(MAX_FINISHED_ON_DISK).for_each(|job| job.state().log.shrink());
        }
    }
}
