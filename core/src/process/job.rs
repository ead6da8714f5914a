//! A job as its callers see it. The supervisor's thread writes this state, and anyone may read it.

use std::ffi::OsStr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_lite::future::or;
use tokio::sync::Notify;

use super::capture::{Capture, LineFollower};
use super::keyboard::Keyboard;
use super::log::{Log, Page};
use super::news::End;
use super::report::StepReport;
use super::{Action, LimitHit, Plan, Report, Setup, Signal, Status, Step};
use crate::os::{self, Wakeup, lock};
use crate::outcome::{Result, error};
use crate::policy::Mask;
use crate::runtime;
use crate::sandbox;
use crate::settings::{Limits, Seconds};
use crate::text::{TerminalCleaner, clip};
use crate::tool::{Caller, Hold, Stream, ToolContext};
use crate::workspace::Receipt;

/// The most input that may wait for a terminal.
const MAX_TYPED_BYTES: usize = 1024 * 1024;
/// The steps of one job share this much for their heads and tails.
const CAPTURE_BYTES: usize = 1024 * 1024;

pub(crate) struct Job {
    pub(crate) id: String,
    pub(crate) labels: Vec<String>,
    pub(crate) is_list: bool,
    pub(crate) interactive: bool,
    /// See [`ToolContext::serves_backend`].
    pub(crate) serves_backend: bool,
    pub(crate) kill_after: Seconds,
    pub(crate) started: Instant,
    pub(crate) sandbox: sandbox::Summary,
    /// The caller that started it. `None` for a job that `ps` shows to nobody.
    pub(crate) owner: Option<Caller>,
    /// The ids of the jobs whose tool steps led to this one.
    pub(super) ancestors: Vec<String>,
    state: Mutex<State>,
    changed: Notify,
}

pub(super) struct State {
    pub(super) status: Status,
    pub(super) steps: Vec<StepState>,
    pub(super) log: Log,
    /// Wakes the supervisor. `None` once every process of the job is gone.
    wakeup: Option<Wakeup>,
    /// A signal that the supervisor has yet to send.
    pub(super) signal: Option<Signal>,
    /// Whether the job has been told to end.
    pub(super) is_stopping: bool,
    pub(super) limit_hit: Option<LimitHit>,
    pub(super) keyboard: Keyboard,
    /// How far `send` has shown the log.
    shown: u64,
    /// What the job has changed. It is set only if that is tracked, and is empty until the plan has ended.
    pub(super) receipt: Option<Arc<Receipt>>,
    last_output: Option<Instant>,
    /// The end that the caller is to hear of, if its call has returned before that.
    pub(super) awaited: Option<End>,
    /// A result has shown the caller that end.
    pub(super) is_end_told: bool,
    pub(super) state_note: Option<String>,
    /// Keeps the host answering requests after the call has ended, for as long as the job may make one.
    pub(super) request_hold: Option<Hold>,
    /// Keeps the host listening after the call has ended, for as long as output may come.
    output_hold: Option<Hold>,
}

pub(super) struct StepState {
    pub(super) status: Status,
    pub(super) exit_code: Option<i32>,
    is_tool: bool,
    /// Standard output and standard error.
    pub(super) streams: [StreamState; 2],
}

pub(super) struct StreamState {
    pub(super) capture: Capture,
    /// Knows how much of the stream's unfinished line is in the log.
    logged: LineFollower,
}

impl Job {
    pub(super) fn new(context: &ToolContext, plan: &Plan, setup: &Setup, limits: &Limits, wakeup: Wakeup) -> Self {
        let serves_backend = context.serves_backend();
        let keep = if serves_backend { context.content_bytes(limits) } else { capture_bytes(plan, limits) };
        let mut mask = setup.variables.url_passwords();
        mask.extend(&Mask::of_credentials(lock(context.credentials()).iter()));
        let mask = Arc::new(mask);
        let new_stream = || {
            let cleaner =
                if serves_backend { TerminalCleaner::verbatim() } else { TerminalCleaner::new(setup.interactive) };
            StreamState { capture: Capture::new(keep, cleaner, &mask), logged: LineFollower::default() }
        };
        let new_step = |step: &Step| StepState {
            status: Status::Waiting,
            exit_code: None,
            is_tool: matches!(step.action, Action::Tool { .. }),
            streams: [new_stream(), new_stream()],
        };
        let log_folder = setup.variables.get(os::TEMP_VARIABLE).unwrap_or(OsStr::new(os::DEFAULT_TEMP_FOLDER));
        let state = State {
            status: Status::Running,
            steps: plan.steps.iter().map(new_step).collect(),
            log: Log::new(limits.log_bytes, log_folder.into()),
            wakeup: Some(wakeup),
            signal: None,
            is_stopping: false,
            limit_hit: None,
            keyboard: Keyboard::default(),
            shown: 0,
            receipt: setup.recording.as_ref().map(|_| Arc::default()),
            last_output: None,
            awaited: None,
            is_end_told: false,
            state_note: None,
            request_hold: None,
            output_hold: None,
        };
        let labels: Vec<_> = plan.steps.iter().map(|step| clip(&step.label, 200).into_owned()).collect();
        setup.confinement.summary.set_command(&labels);
        Self {
            // A forked child has its parent's random state, so the process id keeps their ids apart.
            id: format!("cmd_{:010x}", fastrand::u64(..1 << 40) ^ u64::from(std::process::id())),
            labels,
            is_list: plan.is_list,
            interactive: setup.interactive,
            serves_backend,
            kill_after: plan.kill_after,
            started: Instant::now(),
            sandbox: setup.confinement.summary.clone(),
            owner: if plan.is_untrusted() { None } else { Some(context.caller().clone()) },
            ancestors: context.jobs().into(),
            state: Mutex::new(state),
            changed: Notify::new(),
        }
    }

    /// Whether both were started under the same ids and roots.
    pub(super) fn has_owner_of(&self, other: &Self) -> bool {
        match (&self.owner, &other.owner) {
            (Some(own), Some(theirs)) => own.covers(theirs) && theirs.covers(own),
            _ => false,
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Says that the plan has ended with `status`, unless that has been said already.
    pub(super) fn mark_ended(&self, context: &ToolContext, status: Status) {
        let mut state = self.state();
        if !state.status.has_ended() {
            state.status = status;
            self.announce_end(context, &state);
            drop(state);
            self.changed.notify_waiters();
        }
    }

    /// Like [`Self::mark_ended`], and also says that no process is left.
    pub(super) fn mark_gone(&self, context: ToolContext, status: Status) {
        let mut state = self.state();
        let had_ended = state.status.has_ended();
        // A server that a limit has killed must not pass for a success because the shell that started it was one.
        if let Some(hit) = &state.limit_hit {
            state.status = hit.status;
        } else if !had_ended {
            state.status = status;
        }
        if !had_ended || state.awaited == Some(End::OfProcesses) {
            self.announce_end(&context, &state);
        }
        state.wakeup = None;
        state.request_hold = None;
        state.output_hold = None;
        drop(state);
        drop(context);
        self.changed.notify_waiters();
    }

    async fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition(&self.state()) {
                return;
            }
            changed.await;
        }
    }

    /// Waits for the plan's end. Processes that it started may still run.
    pub(crate) async fn ended(&self) {
        self.wait_until(|state| state.status.has_ended()).await;
    }

    /// Waits until no process of the job is left, and returns whether that is so.
    ///
    /// It gives up after 10 seconds, because the kernel cannot kill every process.
    pub(crate) async fn gone(&self) -> bool {
        let deadline = Instant::now() + Duration::from_secs(10);
        or(self.wait_until(State::is_gone), runtime::sleep_until(Some(deadline))).await;
        self.is_gone()
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.state().is_gone()
    }

    /// Waits until the plan ends, or output has come since `from` and then paused, or nothing has come for `silence`.
    pub(crate) async fn paused(&self, from: Instant, silence: Duration) {
        const PAUSE: Duration = Duration::from_millis(300);
        let quiet = async {
            loop {
                let last_output = self.state().last_output;
                let quiet_at = match last_output {
                    Some(last) if last >= from => last + PAUSE,
                    _ => from + silence,
                };
                let now = Instant::now();
                if quiet_at <= now {
                    return;
                }
                runtime::sleep_until(Some(now + PAUSE / 10)).await;
            }
        };
        or(self.ended(), quiet).await;
    }

    /// Skips the remaining steps, and sends `signal` to every process. Whatever is left after 2 seconds is killed.
    pub(crate) fn kill(&self, signal: Signal) {
        let mut state = self.state();
        state.signal = Some(signal);
        state.is_stopping = true;
        state.wake_supervisor();
    }

    /// Queues `text` for the job's terminal. With `close`, the end of input follows it.
    pub(crate) fn send_input(&self, text: &str, close: bool) -> Result<()> {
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
        state.wake_supervisor();
        Ok(())
    }

    /// Lets the job go on reaching the host after the call of `context` has ended.
    ///
    /// Returns whether the caller awaits an end: the plan's, or with `follows_leftovers` that of its last process.
    pub(super) fn outlive(&self, context: &ToolContext, follows_leftovers: bool) -> bool {
        let mut state = self.state();
        if state.is_gone() {
            return false;
        }
        if state.has_unfinished_tools() || self.sandbox.may_ask() {
            state.request_hold = context.services().hold(true);
        }
        state.output_hold = context.services().hold(false);
        if !state.status.has_ended() {
            state.awaited = Some(End::OfPlan);
        } else if follows_leftovers {
            state.awaited = Some(End::OfProcesses);
        }
        state.awaited.is_some()
    }

    /// The job's status and, once it has ended, its exit code.
    pub(crate) fn status(&self) -> (Status, Option<i32>) {
        let state = self.state();
        (state.status, state.exit_code())
    }

    pub(crate) fn receipt(&self) -> Option<Arc<Receipt>> {
        self.state().receipt.clone()
    }

    pub(crate) fn report(&self) -> Report {
        let state = self.state();
        let report_step = |step: &StepState| StepReport {
            status: step.status,
            exit_code: step.exit_code,
            streams: step.streams.each_ref().map(|stream| stream.capture.excerpt()),
        };
        Report {
            status: state.status,
            exit_code: state.exit_code(),
            has_leftover_processes: state.status.has_ended() && !state.is_gone(),
            limit_hit: state.limit_hit.clone(),
            state_note: state.state_note.clone(),
            steps: state.steps.iter().map(report_step).collect(),
        }
    }

    /// The log's last `lines`, within `limit` bytes.
    pub(crate) fn log_tail(&self, lines: usize, limit: usize) -> Page {
        let mut page = self.state().full_log().last_page(0, limit);
        let body = page.text.strip_suffix('\n').unwrap_or(&page.text);
        if let Some((line_end, _)) = body.rmatch_indices('\n').nth(lines.saturating_sub(1)) {
            // Every line that was asked for is there, so nothing counts as missed.
            page.text.drain(..=line_end);
            page.missed = 0;
        }
        page
    }

    /// Up to `limit` bytes of the log from `cursor`, or `None` if the log does not reach that far.
    pub(crate) fn log_from(&self, cursor: u64, limit: usize) -> Option<Page> {
        self.state().full_log().page(cursor, limit)
    }

    /// The cursor at the end of the log.
    pub(crate) fn log_length(&self) -> u64 {
        self.state().full_log().last_page(0, 0).cursor
    }

    /// The last `limit` bytes of what has been logged since the previous call.
    pub(crate) fn log_unseen(&self, limit: usize) -> Page {
        let mut state = self.state();
        let shown = state.shown;
        let page = state.full_log().last_page(shown, limit);
        state.shown = page.cursor;
        page
    }
}

impl State {
    pub(super) fn is_gone(&self) -> bool {
        self.wakeup.is_none()
    }

    fn wake_supervisor(&self) {
        if let Some(wakeup) = &self.wakeup {
            wakeup.wake(0);
        }
    }

    pub(super) fn has_unfinished_tools(&self) -> bool {
        self.steps.iter().any(|step| step.is_tool && !step.status.has_ended())
    }

    pub(super) fn exit_code(&self) -> Option<i32> {
        match self.status {
            Status::Succeeded => Some(0),
            status if status.has_ended() => {
                self.steps.iter().filter(|step| step.status != Status::Succeeded).find_map(|step| step.exit_code)
            }
            _ => None,
        }
    }

    /// Cleans a stream's next bytes into `cleaned`, and keeps them. `None` ends the stream's last line.
    pub(super) fn record(&mut self, step: usize, stream: Stream, bytes: Option<&[u8]>, cleaned: &mut Vec<u8>) {
        let StreamState { capture, logged } = &mut self.steps[step].streams[stream as usize];
        capture.feed(bytes, cleaned);
        for part in logged.finished(cleaned) {
            self.log.append(part);
        }
        self.last_output = Some(Instant::now());
    }

    /// The log, after adding the lines that have not ended yet, such as prompts.
    fn full_log(&mut self) -> &Log {
        for StreamState { capture, logged } in self.steps.iter_mut().flat_map(|step| &mut step.streams) {
            for part in logged.unfinished(capture.last_line().as_bytes()) {
                self.log.append(part);
            }
        }
        &self.log
    }
}

/// How many bytes to keep at each end of each stream.
fn capture_bytes(plan: &Plan, limits: &Limits) -> usize {
    if let Some(max_output) = plan.max_output {
        return max_output as usize;
    }
    let share = CAPTURE_BYTES.max(limits.output_bytes) / plan.steps.len().max(1);
    share.min(limits.output_bytes)
}
