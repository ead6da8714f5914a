//! A job's thread. It starts each step when its turn comes, and acts on the events of every command.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use serde_json::Value;

use super::jobs::Table;
use super::live::LiveOutput;
use super::{Action, Job, Plan, Setup, Signal, Status};
use crate::os::process::{Command, Event, Limit, ProcessTree, Reaper, Streams};
use crate::os::{self, Wakeup};
use crate::outcome::{Outcome, Result};
use crate::policy::Variables;
use crate::runtime;
use crate::settings::Seconds;
use crate::tool::{Stream, ToolContext};
use crate::workspace::{Receipt, Recording};

/// The exit code that a shell gives a command that cannot be started.
const CANNOT_START: i32 = 126;

pub(super) struct Supervisor {
    job: Arc<Job>,
    table: Arc<Table>,
    /// This context is cancelled with the job, and not with the call that started it, which the job may outlive.
    context: ToolContext,
    plan: Plan,
    setup: Setup,
    wakeup: Wakeup,
    /// The commands that still have a process, even if their steps have ended.
    commands: Vec<RunningCommand>,
    /// The keepers of finished commands. Taking a sandbox down is slow, and no result needs to wait for that.
    exiting: Vec<Reaper>,
    /// Tool steps run on the runtime, and send their index and outcome through this channel.
    outcome_sender: mpsc::Sender<(usize, Outcome)>,
    outcome_receiver: mpsc::Receiver<(usize, Outcome)>,
    deadline: Option<Instant>,
    /// Why the job is being ended early.
    stop_reason: Option<Status>,
    live: LiveOutput,
    bytes_read: u64,
    /// Buffers that are used again for each piece of output, as it was read and after cleaning.
    raw: Vec<u8>,
    cleaned: Vec<u8>,
}

struct RunningCommand {
    step: usize,
    tree: ProcessTree,
}

impl Supervisor {
    pub(super) fn new(
        job: Arc<Job>,
        table: Arc<Table>,
        context: ToolContext,
        plan: Plan,
        setup: Setup,
        wakeup: Wakeup,
    ) -> Self {
        if setup.interactive
            && let Some(input) = &setup.input
        {
            job.state().keyboard.push(input, false);
        }
        let (outcome_sender, outcome_receiver) = mpsc::channel();
        Self {
            job,
            table,
            context,
            deadline: setup.limits.lifetime(plan.kill_after).deadline(),
            plan,
            setup,
            wakeup,
            commands: Vec::new(),
            exiting: Vec::new(),
            outcome_sender,
            outcome_receiver,
            stop_reason: None,
            live: LiveOutput::default(),
            bytes_read: 0,
            raw: Vec::new(),
            cleaned: Vec::new(),
        }
    }

    /// Runs the job until every process of it is gone.
    pub(super) fn run(mut self) {
        let status = catch_unwind(AssertUnwindSafe(|| self.supervise())).unwrap_or(Status::Failed);
        if let Some(recording) = self.setup.recording.take() {
            let _ = catch_unwind(AssertUnwindSafe(|| self.set_receipt(recording.finish())));
        }
        // The braces drop the other fields here, so that every handle is closed before anyone hears of the end.
        let Self { job, table, context, exiting, .. } = { self };
        table.retire(&job);
        job.mark_gone(context, status);
        drop(exiting);
    }

    fn supervise(&mut self) -> Status {
        loop {
            self.stop_if_due();
            self.start_ready_steps();
            self.release_unneeded();
            if let Some(status) = self.final_status() {
                if self.commands.is_empty() {
                    return status;
                }
                // A plan that ends by itself may leave processes running. One that is stopped has not ended until
                // they are gone.
                if self.stop_reason.is_none() && !self.job.status().0.has_ended() {
                    if let Some(recording) = &self.setup.recording {
                        self.set_receipt(recording.interim_receipt());
                    }
                    self.job.mark_ended(&self.context, status);
                    if self.plan.spares_leftovers {
                        self.drop_own_time_limit();
                    }
                }
            }
            self.exiting.clear();
            if self.wait() {
                while let Ok((step, outcome)) = self.outcome_receiver.try_recv() {
                    self.end_tool_step(step, &outcome);
                }
            }
            for command in std::mem::take(&mut self.commands) {
                self.handle_events(command);
            }
            self.live.flush(&self.context, &self.job);
        }
    }

    /// Leaves only the host's time limit, which counts from the job's start.
    fn drop_own_time_limit(&mut self) {
        self.plan.kill_after = Seconds::NONE;
        let from_now = self.setup.limits.lifetime(Seconds::NONE).deadline();
        self.deadline = from_now.map(|deadline| deadline - self.job.started.elapsed());
    }

    fn set_receipt(&self, receipt: Receipt) {
        if receipt.changes.total > 0 {
            let paths = || receipt.changes.items.iter().map(|change| change.path.clone()).collect();
            self.context.emit(|call_id| crate::tool::Event::Changed { call_id, paths: paths() });
        }
        self.job.state().receipt = Some(Arc::new(receipt));
    }

    /// Blocks until a command has an event or a timer is due. Returns whether another thread woke it.
    fn wait(&mut self) -> bool {
        let heartbeat = self.setup.recording.as_mut().map(Recording::heartbeat);
        let state = self.job.state();
        let has_input = state.keyboard.len() > 0;
        let deadline = [self.deadline, self.live.due, state.keyboard.due, heartbeat].into_iter().flatten().min();
        drop(state);
        let trees = self.commands.iter_mut().map(|command| &mut command.tree);
        os::process::wait(trees, &self.wakeup, deadline, has_input)
    }

    /// Starts to end the job, if someone has asked for that or its time is up.
    fn stop_if_due(&mut self) {
        let requested = self.job.state().signal.take();
        let is_late = self.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some();
        let (signal, reason) = match requested {
            Some(signal) => (signal, Status::Killed),
            None if is_late && self.plan.is_untrusted() => (Signal::KILL, Status::TimedOut),
            None if is_late => (Signal::TERMINATE, Status::TimedOut),
            None => return,
        };
        if reason == Status::TimedOut && self.setup.limits.ends_before(self.plan.kill_after) {
            self.job.state().limit_hit.get_or_insert(self.setup.limits.time_hit());
        }
        self.stop_reason.get_or_insert(reason);
        self.context.token().cancel();
        self.table.kill_nested(&self.job, signal);
        for command in &mut self.commands {
            command.tree.signal(signal);
        }
    }

    /// Lets go of what only the steps still to come would need.
    fn release_unneeded(&mut self) {
        let mut state = self.job.state();
        if state.steps.iter().all(|step| step.status != Status::Waiting) {
            self.setup.folder = None;
        }
        if !state.has_unfinished_tools() && !self.job.sandbox.may_ask() {
            state.request_hold = None;
        }
    }

    /// The job's status, once every step has ended.
    fn final_status(&self) -> Option<Status> {
        let steps = &self.job.state().steps;
        if steps.iter().any(|step| !step.status.has_ended()) {
            return None;
        }
        if steps.iter().all(|step| step.status == Status::Succeeded) {
            return Some(Status::Succeeded);
        }
        Some(self.stop_reason.unwrap_or(Status::Failed))
    }

    fn start_ready_steps(&mut self) {
        while let Some(step) = self.claim_next_step() {
            match &self.plan.steps[step].action {
                Action::Command { words, variables } => {
                    let carried = self.setup.carrier.as_mut().map(|carrier| carrier.begin_step(step));
                    let carried = carried.iter().flat_map(Variables::iter);
                    let command = Command {
                        launcher: self.setup.launcher,
                        words,
                        variables: self.setup.variables.iter().chain(variables.iter()).chain(carried).collect(),
                        folder: self.setup.folder.as_ref(),
                        streams: self.streams(),
                        restrictions: self.setup.confinement.restrictions.as_ref(),
                        quota: self.setup.limits.quota,
                        lock: self.setup.recording.as_ref().map(Recording::note),
                    };
                    match ProcessTree::spawn(&command) {
                        Ok(tree) => self.commands.push(RunningCommand { step, tree }),
                        Err(error) => self.fail_step(step, &start_failure(&error), CANNOT_START),
                    }
                }
                Action::Tool { name, input } => {
                    if let Err(shortage) = self.start_tool(step, name, input) {
                        self.fail_step(step, &format!("{shortage}\n"), CANNOT_START);
                    }
                }
            }
        }
    }

    fn streams(&self) -> Streams<'_> {
        if self.setup.interactive {
            return Streams::Terminal;
        }
        Streams::Captured { input: self.setup.input.as_deref(), discard_stdout: self.plan.quiet }
    }

    fn start_tool(&self, step: usize, name: &str, input: &Value) -> Result<()> {
        let runtime = runtime::start()?;
        let call = self.context.call(name, input.clone());
        let sender = self.outcome_sender.clone();
        let wakeup = self.wakeup.clone();
        runtime.spawn(async move {
            let _ = sender.send((step, call.await));
            wakeup.wake(0);
        });
        Ok(())
    }

    /// Skips the steps that can never run, and marks the first that can run now as running.
    fn claim_next_step(&self) -> Option<usize> {
        let states = &mut self.job.state().steps;
        let has_failed = states.iter().any(|state| state.status == Status::Failed);
        let is_halted = self.stop_reason.is_some() || (self.plan.strict && has_failed);
        let mut index = 0;
        while let Some(step) = self.plan.steps.get(index) {
            if states[index].status != Status::Waiting {
                index += 1;
                continue;
            }
            let has_ended = |other: &usize| states[*other].status.has_ended();
            let has_ended_badly = |other: &usize| has_ended(other) && states[*other].status != Status::Succeeded;
            if is_halted || step.needs.iter().any(has_ended_badly) {
                states[index].status = Status::Skipped;
                // The search starts again, because an earlier step may be waiting for this one.
                index = 0;
            } else if step.follows.iter().chain(&step.needs).all(has_ended) {
                states[index].status = Status::Running;
                return Some(index);
            } else {
                index += 1;
            }
        }
        None
    }

    /// Acts on a command's events, and puts the command back in the list unless all its processes are gone.
    fn handle_events(&mut self, mut command: RunningCommand) {
        let step = command.step;
        while let Some(event) = command.tree.next_event(&mut self.raw) {
            match event {
                Event::Stdout => self.take_output(&mut command, Stream::Stdout),
                Event::Stderr => self.take_output(&mut command, Stream::Stderr),
                Event::Writable => {
                    if let Some(terminal) = command.tree.terminal() {
                        self.job.state().keyboard.send(terminal);
                    }
                }
                Event::StartFailed(error) => self.record(step, Stream::Stderr, Some(start_failure(&error).as_bytes())),
                Event::LimitHit(limit) => self.stop_for(limit, step),
                Event::Exited { code, was_last: false } => {
                    self.end_step(step, code);
                    if self.plan.is_untrusted() {
                        command.tree.signal(Signal::KILL);
                    }
                }
                Event::Exited { code, was_last: true } => {
                    self.end_step(step, code);
                    // Whoever kills a job is promised that nothing of it is left, so then the keeper is waited for.
                    if self.stop_reason.is_none() {
                        self.exiting.extend(command.tree.detach());
                    }
                    return;
                }
                Event::Gone { had_started } => {
                    let is_running = self.job.state().steps[step].status == Status::Running;
                    if !had_started {
                        self.fail_step(step, "The command could not be started.\n", CANNOT_START);
                    } else if is_running {
                        self.fail_step(step, "The command's keeper ended before it did.\n", Signal::KILL.exit_code());
                    } else {
                        self.end_lines(step);
                    }
                    return;
                }
            }
        }
        self.commands.push(command);
    }

    /// Ends the job, because the launcher is killing one of its commands. That command's shell may still exit with 0.
    fn stop_for(&mut self, limit: Limit, step: usize) {
        if self.plan.is_untrusted() {
            return self.record(step, Stream::Stderr, Some(b"Killed: out of memory.\n"));
        }
        self.job.state().limit_hit.get_or_insert(self.setup.limits.quota_hit(limit));
        self.stop_reason.get_or_insert(Status::Killed);
        self.job.kill(Signal::KILL);
    }

    /// Records the output in `self.raw`, and kills the command if that takes the job past its limit.
    fn take_output(&mut self, command: &mut RunningCommand, stream: Stream) {
        let mut raw = std::mem::take(&mut self.raw);
        let limit_of_steps = self.plan.stop_after_bytes.filter(|_| !self.job.state().status.has_ended());
        let room = self.plan.max_output.or(limit_of_steps).unwrap_or(u64::MAX).saturating_sub(self.bytes_read);
        self.bytes_read += raw.len() as u64;
        if raw.len() as u64 > room {
            raw.truncate(room as usize);
            self.stop_reason.get_or_insert(Status::OutputLimitExceeded);
            command.tree.signal(Signal::KILL);
            command.tree.close_output();
        }
        self.record(command.step, stream, Some(&raw));
        self.raw = raw;
    }

    /// Adds `bytes` to a step's output. `None` ends the stream's last line.
    fn record(&mut self, step: usize, stream: Stream, bytes: Option<&[u8]>) {
        self.job.state().record(step, stream, bytes, &mut self.cleaned);
        self.live.push(&self.context, &self.job, step, stream, &self.cleaned);
    }

    fn end_lines(&mut self, step: usize) {
        self.record(step, Stream::Stdout, None);
        self.record(step, Stream::Stderr, None);
    }

    /// Ends a tool step as if it were a command that had printed the outcome's text.
    fn end_tool_step(&mut self, step: usize, outcome: &Outcome) {
        let text = format!("{}\n", outcome.text.trim_end_matches('\n'));
        if !outcome.is_ok() {
            let own_code = outcome.value["exit_code"].as_i64().and_then(|code| i32::try_from(code).ok());
            self.fail_step(step, &text, own_code.filter(|code| *code != 0).unwrap_or(1));
            return;
        }
        if !self.plan.quiet {
            self.record(step, Stream::Stdout, Some(text.as_bytes()));
        }
        self.end_step(step, 0);
        // A tool's outcome says what really happened, even if the job was stopped while it ran.
        self.job.state().steps[step].status = Status::Succeeded;
    }

    fn fail_step(&mut self, step: usize, message: &str, code: i32) {
        self.record(step, Stream::Stderr, Some(message.as_bytes()));
        self.end_step(step, code);
    }

    fn end_step(&mut self, step: usize, code: i32) {
        self.end_lines(step);
        self.carry_state(step);
        let own_status = if code == 0 { Status::Succeeded } else { Status::Failed };
        let state = &mut self.job.state().steps[step];
        state.exit_code = Some(code);
        state.status = self.stop_reason.unwrap_or(own_status);
    }

    /// Hands on the shell's state at a command's end. One that is being killed leaves none.
    fn carry_state(&mut self, step: usize) {
        if let Some(carrier) = &mut self.setup.carrier
            && matches!(self.plan.steps[step].action, Action::Command { .. })
            && self.stop_reason.is_none()
        {
            // The caller has moved on from a job in the background, and must not find its folder changed under it.
            let lasts = self.job.state().awaited.is_none();
            if let Some(note) = carrier.end_step(step, lasts) {
                self.job.state().state_note = Some(note);
            }
        }
    }
}

fn start_failure(error: &std::io::Error) -> String {
    format!("The command could not be started: {error}.\n")
}
