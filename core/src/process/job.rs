//! A job as its callers see it. The supervisor's thread writes this state, and anyone may read it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::sync::Notify;

use super::Setup;
use super::capture::{Capture, Excerpt, Follower};
use super::log::Log;
use super::plan::{Action, Plan};
use super::terminal::Keyboard;
use crate::os::{Wakeup, lock};
use crate::outcome::{Result, error};
use crate::policy::Mask;
use crate::runtime;
use crate::settings::{Backend, Limits, Seconds};
use crate::tool::{Hold, Stream, ToolContext};

const MAX_TYPED_BYTES: usize = 1024 * 1024;
/// All the heads and tails of one job together.
const CAPTURE_BYTES: usize = 1024 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    /// Only a step waits or is skipped.
    Waiting,
    Skipped,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    Killed,
    OutputLimitExceeded,
}

impl Status {
    pub(crate) fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Running)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

pub(crate) struct Job {
    pub(crate) id: String,
    pub(crate) labels: Vec<String>,
    pub(crate) is_list: bool,
    pub(crate) interactive: bool,
    pub(crate) kill_after: Seconds,
    pub(crate) backend: Option<Backend>,
    pub(crate) is_offline: bool,
    /// `None` for a job that `ps` shows to nobody.
    pub(super) owner: Option<String>,
    /// The jobs whose tool steps started this one.
    pub(super) outer: Vec<String>,
    state: Mutex<State>,
    changed: Notify,
}

pub(super) struct State {
    pub(super) status: Status,
    pub(super) steps: Vec<StepState>,
    pub(super) log: Log,
    /// Wakes the supervisor. `None` once every process of the job is gone.
    pub(super) wakeup: Option<Wakeup>,
    /// A signal that the supervisor has yet to send.
    pub(super) signal: Option<u8>,
    pub(super) keyboard: Keyboard,
    /// How far `send` has shown the log.
    shown: u64,
    pub(super) last_output: Option<Instant>,
    /// These keep the host listening: while tool steps may come, and while output may.
    pub(super) holds: [Option<Hold>; 2],
}

pub(super) struct StepState {
    pub(super) status: Status,
    pub(super) exit_code: Option<i32>,
    is_tool: bool,
    /// Standard output and standard error, each with how much of its last line the log has.
    pub(super) streams: [(Capture, Follower); 2],
}

/// A job at one moment.
pub(crate) struct Report {
    pub(crate) status: Status,
    /// That of the first step that failed.
    pub(crate) exit_code: Option<i32>,
    /// The plan has ended, but processes that it started have not.
    pub(crate) lingers: bool,
    pub(crate) steps: Vec<StepReport>,
}

pub(crate) struct StepReport {
    pub(crate) status: Status,
    pub(crate) exit_code: Option<i32>,
    pub(crate) streams: [Excerpt; 2],
}

/// A stretch of a job's log.
pub(crate) struct Page {
    pub(crate) text: String,
    /// Where the text ends.
    pub(crate) cursor: u64,
    /// Bytes before the text that were asked for, and are not in it.
    pub(crate) missed: u64,
    pub(crate) has_more: bool,
}

impl Job {
    pub(super) fn new(context: &ToolContext, plan: &Plan, setup: &Setup, limits: &Limits, wakeup: Wakeup) -> Self {
        let interactive = setup.interactive;
        let temporary = setup.variables.get("TMPDIR").map_or(PathBuf::from("/tmp"), PathBuf::from);
        let keep = limits
            .output_bytes
            .min((CAPTURE_BYTES / plan.steps.len().max(1)).max(limits.output_bytes / plan.steps.len().max(1)));
        let keep = plan.max_output.map_or(keep, |most| most as usize);
        let mut mask = setup.variables.url_passwords();
        mask.extend(&Mask::of_credentials(lock(context.credentials()).iter()));
        let mask = Arc::new(mask);
        let step = |step: &super::Step| StepState {
            status: Status::Waiting,
            exit_code: None,
            is_tool: matches!(step.action, Action::Tool { .. }),
            streams: [(); 2].map(|()| (Capture::new(keep, interactive, &mask), Follower::default())),
        };
        let state = State {
            status: Status::Running,
            steps: plan.steps.iter().map(step).collect(),
            log: Log::new(limits.log_bytes, temporary),
            wakeup: Some(wakeup),
            signal: None,
            keyboard: Keyboard::default(),
            shown: 0,
            last_output: None,
            holds: [None, None],
        };
        Self {
            id: format!("cmd_{:010x}", fastrand::u64(..1 << 40) ^ u64::from(std::process::id())),
            labels: plan.steps.iter().map(|step| crate::text::clip(&step.label, 200).into_owned()).collect(),
            is_list: plan.is_list,
            interactive,
            kill_after: plan.kill_after,
            backend: setup.confinement.backend,
            is_offline: setup.confinement.is_offline,
            outer: context.jobs().into(),
            owner: plan.max_output.is_none().then(|| context.caller().owner()),
            state: Mutex::new(state),
            changed: Notify::new(),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn announce(&self) {
        self.changed.notify_waiters();
    }

    async fn until(&self, holds: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(&self.state()) {
                return;
            }
            changed.await;
        }
    }

    /// Waits for the plan's end.
    pub(crate) async fn ended(&self) {
        self.until(|state| state.status.has_ended()).await;
    }

    /// Waits until no process of the job is left. One that the kernel cannot kill is not waited for long.
    pub(crate) async fn gone(&self) -> bool {
        let patience = Instant::now() + Duration::from_secs(10);
        futures_lite::future::or(self.until(|state| state.wakeup.is_none()), runtime::sleep_until(Some(patience)))
            .await;
        self.is_gone()
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.state().wakeup.is_none()
    }

    /// Waits until output has come since `from` and then paused, or nothing has come for `silence`.
    pub(crate) async fn paused(&self, from: Instant, silence: Duration) {
        const PAUSE: Duration = Duration::from_millis(300);
        let quiet = async {
            loop {
                let last = self.state().last_output.filter(|last| *last >= from);
                let now = Instant::now();
                if last.map_or(from + silence, |last| last + PAUSE) <= now {
                    return;
                }
                runtime::sleep_until(Some(now + PAUSE / 10)).await;
            }
        };
        futures_lite::future::or(self.ended(), quiet).await;
    }

    /// Skips the remaining steps, and sends `signal` to every process. KILL follows after 2 s.
    pub(crate) fn kill(&self, signal: impl Into<super::Signal>) {
        let mut state = self.state();
        state.signal = Some(signal.into().0);
        state.wakeup.iter().for_each(|wakeup| wakeup.wake(0));
    }

    pub(crate) fn type_in(&self, text: &str, close: bool) -> Result<()> {
        let mut state = self.state();
        let id = &self.id;
        if !self.interactive {
            return Err(error!(
                InvalidArguments,
                "{id} has no terminal to type into. Start the command with `interactive`."
            ));
        }
        if state.status.has_ended() {
            return Err(error!(
                Conflict,
                "{id} has ended ({}), so it takes no input. `ps` shows its output.", state.status
            ));
        }
        if state.keyboard.len() + text.len() > MAX_TYPED_BYTES {
            return Err(error!(
                TooLarge,
                "at most {MAX_TYPED_BYTES} bytes of input may wait for {id} to read them. Nothing was typed."
            ));
        }
        state.keyboard.push(text, close);
        state.wakeup.iter().for_each(|wakeup| wakeup.wake(0));
        Ok(())
    }

    /// Lets the job go on reaching the host after its call has ended.
    pub(crate) fn outlive(&self, context: &ToolContext) {
        let mut state = self.state();
        if state.wakeup.is_some() {
            state.holds =
                [state.awaits_tools().then(|| context.services().hold(true)).flatten(), context.services().hold(false)];
        }
    }

    pub(crate) fn status(&self) -> (Status, Option<i32>) {
        let state = self.state();
        let failure =
            state.steps.iter().filter(|step| step.status != Status::Succeeded).find_map(|step| step.exit_code);
        (
            state.status,
            failure.or((state.status == Status::Succeeded).then_some(0)).filter(|_| state.status.has_ended()),
        )
    }

    pub(crate) fn report(&self) -> Report {
        // The steps are read second, so they are never older than the status.
        let (status, exit_code) = self.status();
        let state = self.state();
        let step = |step: &StepState| StepReport {
            status: step.status,
            exit_code: step.exit_code,
            streams: [0, 1].map(|stream| step.streams[stream].0.excerpt()),
        };
        Report {
            status,
            exit_code,
            lingers: status.has_ended() && state.wakeup.is_some(),
            steps: state.steps.iter().map(step).collect(),
        }
    }

    /// The log's last `lines`, within `limit` bytes.
    pub(crate) fn log_tail(&self, lines: usize, limit: usize) -> Page {
        let mut state = self.state();
        let log = state.full_log();
        let from = log.start.max(log.end.saturating_sub(limit as u64));
        let mut page = page(log, from, limit);
        let body = page.text.strip_suffix('\n').unwrap_or(&page.text);
        match body.rmatch_indices('\n').nth(lines.saturating_sub(1)) {
            Some((at, _)) => drop(page.text.drain(..=at)),
            None => page.missed = from,
        }
        page
    }

    /// Up to `limit` bytes from `cursor`. `None` if the log does not reach that far.
    pub(crate) fn log_from(&self, cursor: u64, limit: usize) -> Option<Page> {
        let mut state = self.state();
        let log = state.full_log();
        (cursor <= log.end)
            .then(|| Page { missed: log.start.saturating_sub(cursor), ..page(log, cursor.max(log.start), limit) })
    }

    /// The end of what has come since the last look.
    pub(crate) fn log_unseen(&self, limit: usize) -> Page {
        let mut state = self.state();
        let shown = state.shown;
        let log = state.full_log();
        let from = shown.max(log.start).max(log.end.saturating_sub(limit as u64));
        let page = Page { missed: from - shown, ..page(log, from, limit) };
        state.shown = page.cursor;
        page
    }
}

impl State {
    pub(super) fn awaits_tools(&self) -> bool {
        self.steps.iter().any(|step| step.is_tool && !step.status.has_ended())
    }

    /// Cleans a stream's next bytes into `settled`, and keeps them. `None` ends its last line.
    pub(super) fn record(&mut self, step: usize, stream: Stream, bytes: Option<&[u8]>, settled: &mut Vec<u8>) {
        let (capture, follower) = &mut self.steps[step].streams[stream as usize];
        capture.feed(bytes, settled);
        follower.settled(settled).into_iter().for_each(|part| self.log.append(part));
    }

    /// The log, with the lines that have not ended yet, such as prompts.
    fn full_log(&mut self) -> &Log {
        for (capture, follower) in self.steps.iter_mut().flat_map(|step| &mut step.streams) {
            follower.unsettled(capture.last_line().as_bytes()).into_iter().for_each(|part| self.log.append(part));
        }
        &self.log
    }
}

/// Reads whole characters, and whole lines if there is more to come.
fn page(log: &Log, from: u64, limit: usize) -> Page {
    let is_inner = |byte: &&u8| **byte & 0xC0 == 0x80;
    let mut bytes = log.read(from, limit.saturating_add(1));
    let has_more = bytes.len() > limit;
    if has_more {
        let whole = limit - bytes.iter().rev().take(3).take_while(is_inner).count();
        bytes.truncate(memchr::memrchr(b'\n', &bytes[..whole]).map_or(whole, |at| at + 1));
    }
    let broken = bytes.iter().take(3).take_while(is_inner).count();
    Page {
        text: String::from_utf8_lossy(&bytes[broken..]).into_owned(),
        cursor: from + bytes.len() as u64,
        missed: 0,
        has_more,
    }
}
