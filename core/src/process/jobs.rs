//! A toolkit's jobs, and the limits on how many are kept.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use super::supervisor::Supervisor;
use super::{Job, Plan, Setup, Signal};
use crate::os::{self, PerProcess, Wakeup, lock};
use crate::outcome::{Result, error};
use crate::settings::Limits;
use crate::text::clip;
use crate::tool::{Caller, ToolContext};

const MAX_LIVE: usize = 1024;
/// Each caller has a limit of its own, so that a busy one does not push out another's finished jobs.
const MAX_FINISHED_PER_CALLER: usize = 100;
const MAX_FINISHED: usize = 2000;
/// Older finished jobs keep only the end of their logs, in memory.
const MAX_FINISHED_ON_DISK: usize = 8;

/// The jobs that a toolkit has started in this process.
#[derive(Default)]
pub(crate) struct Jobs(PerProcess<Arc<Table>>);

/// The part of [`Jobs`] that supervisors share.
#[derive(Default)]
pub(super) struct Table {
    lists: Mutex<Lists>,
    /// Whether [`Lists::untold`] has a job. Every call asks, so the answer must not need the lock.
    has_untold: AtomicBool,
}

#[derive(Default)]
struct Lists {
    /// The jobs that still have a process, in the order of their start.
    live: Vec<Arc<Job>>,
    /// The others, in the order of their end.
    finished: Vec<Arc<Job>>,
    /// The background jobs whose callers have yet to hear of their end.
    untold: Vec<Weak<Job>>,
    is_closed: bool,
}

impl Jobs {
    /// Starts a job on a thread of its own.
    pub(crate) fn start(&self, context: &ToolContext, plan: Plan, setup: Setup, limits: &Limits) -> Result<Arc<Job>> {
        let not_started =
            |error| error!(Failed, "the job could not be started: {error}. Try again, or end some jobs with `ps`.");
        let wakeup = Wakeup::for_processes().map_err(not_started)?;
        let job = Arc::new(Job::new(context, &plan, &setup, limits, wakeup.clone()));
        let table = self.0.get();
        let mut lists = lock(&table.lists);
        if lists.is_closed {
            return Err(context.interruption(""));
        }
        if lists.live.len() >= MAX_LIVE {
            return Err(error!(TooLarge, "{MAX_LIVE} jobs are running, which is the limit. End some with `ps`."));
        }
        let job_context = context.detached(Some(&job.id));
        let supervisor = Supervisor::new(job.clone(), table.clone(), job_context, plan, setup, wakeup);
        os::spawn_thread("toolhaft-job", move || supervisor.run()).map_err(not_started)?;
        lists.live.push(job.clone());
        Ok(job)
    }

    /// Lets a job go on after the call of `context` has ended, and notes which end its caller is to hear of.
    pub(crate) fn release(&self, context: &ToolContext, job: &Arc<Job>, follows_leftovers: bool) {
        if job.outlive(context, follows_leftovers) {
            let table = self.0.get();
            let mut lists = lock(&table.lists);
            lists.untold.push(Arc::downgrade(job));
            table.has_untold.store(true, Ordering::Release);
        }
    }

    /// Returns a line for each of the caller's jobs that has ended without its knowing, up to `most`. Each comes once.
    pub(crate) fn take_news(&self, caller: &Caller, most: usize) -> Vec<String> {
        let mut lines = Vec::new();
        let Some(table) = self.0.existing().filter(|table| table.has_untold.load(Ordering::Acquire)) else {
            return lines;
        };
        let mut lists = lock(&table.lists);
        lists.untold.retain(|job| {
            let Some(job) = job.upgrade().filter(|job| !job.state().is_end_told) else { return false };
            let is_own = job.owner.as_ref().is_some_and(|owner| caller.covers(owner));
            if is_own
                && lines.len() < most
                && let Some(line) = job.news()
            {
                lines.push(line);
                return false;
            }
            true
        });
        table.has_untold.store(!lists.untold.is_empty(), Ordering::Release);
        lines
    }

    /// The caller's finished jobs, and then its live ones.
    pub(crate) fn all(&self, context: &ToolContext) -> Vec<Arc<Job>> {
        self.owned_by(|owner| context.caller().covers(owner))
    }

    /// The finished and then the live jobs of the callers that pass `test`.
    pub(crate) fn owned_by(&self, test: impl Fn(&Caller) -> bool) -> Vec<Arc<Job>> {
        let lists = lock(&self.0.get().lists);
        lists.finished.iter().chain(&lists.live).filter(|job| job.owner.as_ref().is_some_and(&test)).cloned().collect()
    }

    /// Finds one of the caller's jobs. Another caller's job is reported as missing.
    pub(crate) fn get(&self, context: &ToolContext, id: &str) -> Result<Arc<Job>> {
        let job = self.all(context).into_iter().find(|job| job.id == id);
        job.ok_or_else(|| {
            let id = clip(id, 60);
            error!(
                NotFound,
                "there is no job {id}. `ps` lists them, with the last {MAX_FINISHED_PER_CALLER} that finished."
            )
        })
    }

    /// Ends a job, and those that its tool steps started. Returns whether all their processes are gone.
    pub(crate) async fn kill(&self, job: &Job, signal: Signal) -> bool {
        job.kill(signal);
        let nested = self.0.get().kill_nested(job, signal);
        let mut is_gone = job.gone().await;
        for job in nested {
            is_gone &= job.gone().await;
        }
        is_gone
    }

    /// Waits until those of the caller's tracked jobs that have been told to end are gone, and so have been recorded.
    pub(crate) async fn stopped_jobs_recorded(&self, context: &ToolContext) {
        for job in self.all(context) {
            if job.receipt().is_some() && job.state().is_stopping {
                job.gone().await;
            }
        }
    }

    /// Refuses new jobs, starts to end the live ones, and returns those.
    pub(crate) fn close(&self) -> Vec<Arc<Job>> {
        let mut lists = lock(&self.0.get().lists);
        lists.is_closed = true;
        for job in &lists.live {
            job.kill(Signal::TERMINATE);
        }
        lists.live.clone()
    }
}

impl Table {
    /// Starts to end the jobs that the tool steps of `outer` led to, and returns them.
    pub(super) fn kill_nested(&self, outer: &Job, signal: Signal) -> Vec<Arc<Job>> {
        let is_nested = |job: &&Arc<Job>| job.ancestors.contains(&outer.id);
        let nested: Vec<_> = lock(&self.lists).live.iter().filter(is_nested).cloned().collect();
        for job in &nested {
            job.kill(signal);
        }
        nested
    }

    /// Moves a job from the live list to the finished one, and keeps that within its limits.
    pub(super) fn retire(&self, job: &Arc<Job>) {
        let Lists { live, finished, .. } = &mut *lock(&self.lists);
        live.retain(|other| !Arc::ptr_eq(other, job));
        if job.owner.is_some() {
            finished.push(job.clone());
        }

        let mut same_owner = (0..finished.len()).rev().filter(|index| finished[*index].has_owner_of(job));
        if let Some(oldest) = same_owner.nth(MAX_FINISHED_PER_CALLER) {
            finished.remove(oldest);
        } else if finished.len() > MAX_FINISHED {
            finished.remove(0);
        }

        if job.state().log.is_on_disk() {
            let on_disk = finished.iter().rev().filter(|other| other.state().log.is_on_disk());
            for older in on_disk.skip(MAX_FINISHED_ON_DISK) {
                older.state().log.move_to_memory();
            }
        }
    }
}
