//! A job's thread: starts each step when its turn comes, and reads every command's output.

use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Pid;

use super::command::Command;
use super::jobs::Table;
use super::keeper::KeeperEvent;
use super::live::Live;
use super::spawn::reap;
use super::{Action, Job, Plan, Setup, Status};
use crate::os::Wakeup;
use crate::outcome::Outcome;
use crate::runtime;
use crate::tool::{Stream, ToolContext};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

type StepOutcome = (usize, Outcome);

pub(super) struct Supervisor {
    job: Arc<Job>,
    table: Arc<Table>,
    /// Its cancellation is the job's own, since the job may outlive its call.
    context: ToolContext,
    plan: Plan,
    setup: Setup,
    wakeup: Wakeup,
    /// Those whose trees are not gone yet, even if their steps have ended.
    commands: Vec<Command>,
    /// Keepers that are on their way out. Taking a sandbox down is slow, and no result need wait for it.
    leaving: Vec<Pid>,
    tool_results: (mpsc::Sender<StepOutcome>, mpsc::Receiver<StepOutcome>),
    deadline: Option<Instant>,
    /// Why the job is being ended early.
    stopped: Option<Status>,
    live: Live,
    bytes_read: u64,
    raw: Vec<u8>,
    settled: Vec<u8>,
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
        if let Some(input) = setup.input.as_ref().filter(|_| setup.interactive) {
            job.state().keyboard.push(input, false);
        }
        let (deadline, tool_results) = (plan.kill_after.deadline(), mpsc::channel());
        let (commands, live, raw, settled) = Default::default();
        Self {
            job,
            table,
            context,
            plan,
            setup,
            wakeup,
            commands,
            leaving: Vec::new(),
            tool_results,
            deadline,
            stopped: None,
            live,
            bytes_read: 0,
            raw,
            settled,
        }
    }

    pub(super) fn run(mut self) {
        let status =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.supervise())).unwrap_or(Status::Failed);
        // Every descriptor is closed before anyone hears that the job is gone.
        let Self { job, table, leaving, .. } = { self };
        table.retire(&job);
        let mut state = job.state();
        (state.wakeup, state.holds) = (None, [None, None]);
        if !state.status.has_ended() {
            state.status = status;
        }
        drop(state);
        job.announce();
        leaving.into_iter().for_each(reap);
    }

    fn supervise(&mut self) -> Status {
        loop {
            self.obey();
            self.start_ready_steps();
            if self.job.state().steps.iter().all(|step| step.status != Status::Waiting) {
                self.setup.folder = None;
            }
            match self.verdict() {
                Some(status) if self.commands.is_empty() => return status,
                // A job that is being ended has not ended until its trees are gone.
                Some(status) if self.stopped.is_none() && !self.job.state().status.has_ended() => {
                    self.job.state().status = status;
                    self.job.announce();
                }
                _ => {}
            }
            self.wait();
        }
    }

    fn obey(&mut self) {
        let asked = self.job.state().signal.take().map(|signal| (signal, Status::Killed));
        let signal = if self.plan.max_output.is_some() { super::Signal::KILL } else { super::Signal::TERMINATE }.0;
        let late = self.deadline.take_if(|deadline| *deadline <= Instant::now()).map(|_| (signal, Status::TimedOut));
        if let Some((signal, why)) = asked.or(late) {
            self.stopped.get_or_insert(why);
            self.context.token().cancel();
            self.table.kill_inner(&self.job, signal);
            self.commands.iter_mut().for_each(|command| command.keeper.end_tree(signal));
        }
    }

    /// The job's status, once every step has ended.
    fn verdict(&self) -> Option<Status> {
        let mut state = self.job.state();
        if !state.awaits_tools() {
            state.holds[0] = None;
        }
        let all = |holds: fn(Status) -> bool| state.steps.iter().all(|step| holds(step.status));
        let own = if all(|status| status == Status::Succeeded) {
            Status::Succeeded
        } else {
            self.stopped.unwrap_or(Status::Failed)
        };
        all(Status::has_ended).then_some(own)
    }

    fn start_ready_steps(&mut self) {
        while let Some(index) = self.next_step() {
            match &self.plan.steps[index].action {
                Action::Command { words, variables } => {
                    match Command::start(index, words, variables, &self.setup, self.plan.quiet) {
                        Ok(command) => self.commands.push(command),
                        Err(error) => self.end_with(
                            index,
                            Stream::Stderr,
                            &format!("The command could not be started: {error}.\n"),
                            126,
                        ),
                    }
                }
                Action::Tool { name, input } => {
                    let threads = match runtime::start() {
                        Ok(threads) => threads,
                        Err(shortage) => {
                            self.end_with(index, Stream::Stderr, &format!("{shortage}\n"), 126);
                            continue;
                        }
                    };
                    let (call, results, wakeup) =
                        (self.context.call(name, input.clone()), self.tool_results.0.clone(), self.wakeup.clone());
                    threads.spawn(async move {
                        let _ = results.send((index, call.await));
                        wakeup.wake(0);
                    });
                }
            }
        }
    }

    /// Skips the steps that can no longer run, and marks one that can as running.
    fn next_step(&self) -> Option<usize> {
        let steps = &mut self.job.state().steps;
        let halted =
            self.stopped.is_some() || (self.plan.strict && steps.iter().any(|step| step.status == Status::Failed));
        let mut index = 0;
        while let Some(step) = self.plan.steps.get(index) {
            let is_waiting = steps[index].status == Status::Waiting;
            let is_doomed =
                |other: &usize| steps[*other].status.has_ended() && steps[*other].status != Status::Succeeded;
            if is_waiting && (halted || step.needs.iter().any(is_doomed)) {
                steps[index].status = Status::Skipped;
                // An earlier step may wait for this one.
                index = 0;
            } else if is_waiting && step.follows.iter().chain(&step.needs).all(|other| steps[*other].status.has_ended())
            {
                steps[index].status = Status::Running;
                return Some(index);
            } else {
                index += 1;
            }
        }
        None
    }

    fn wait(&mut self) {
        self.leaving.drain(..).for_each(reap);
        let ready = self.poll();
        self.wakeup.take();
        while let Ok((index, outcome)) = self.tool_results.1.try_recv() {
            let own_code =
                outcome.value["exit_code"].as_i64().and_then(|code| i32::try_from(code).ok()).filter(|code| *code != 0);
            let (stream, code) =
                if outcome.is_ok() { (Stream::Stdout, 0) } else { (Stream::Stderr, own_code.unwrap_or(1)) };
            let text = if self.plan.quiet && code == 0 {
                String::new()
            } else {
                outcome.text.trim_end_matches('\n').to_owned() + "\n"
            };
            self.end_with(index, stream, &text, code);
            // A tool's outcome says what really happened, even if the job was stopped while it ran.
            if outcome.is_ok() {
                self.job.state().steps[index].status = Status::Succeeded;
            }
        }
        for (mut command, [news, outputs @ ..]) in std::mem::take(&mut self.commands).into_iter().zip(ready) {
            for stream in STREAMS.into_iter().filter(|stream| outputs[*stream as usize]) {
                self.read(&mut command, stream);
            }
            if let Some(terminal) = &command.terminal {
                self.job.state().keyboard.send(terminal);
            }
            if !(news && self.hear(&mut command)) {
                self.commands.push(command);
            }
        }
        self.live.flush(&self.context, &self.job);
    }

    /// For each command, whether its keeper, its standard output and its standard error have something.
    fn poll(&self) -> Vec<[bool; 3]> {
        let typing = if self.job.state().keyboard.len() > 0 { PollFlags::OUT } else { PollFlags::empty() };
        let sources = |command: &'_ Command| [true, command.outputs[0].is_some(), command.outputs[1].is_some()];
        let mut watched = vec![PollFd::new(&self.wakeup, PollFlags::IN)];
        for command in &self.commands {
            watched.push(PollFd::from_borrowed_fd(command.keeper.as_fd(), PollFlags::IN));
            watched.extend(command.outputs.iter().flatten().map(|output| PollFd::new(output, PollFlags::IN | typing)));
        }
        let due = self.deadline.into_iter().chain(self.live.due).chain(self.job.state().keyboard.due).min();
        let timeout = due.and_then(|due| due.saturating_duration_since(Instant::now()).try_into().ok());
        // After an interruption nothing is marked ready, and the loop comes round again.
        let _ = poll(&mut watched, timeout.as_ref());
        let mut ready = watched[1..].iter().map(|watch| !watch.revents().is_empty());
        self.commands
            .iter()
            .map(|command| sources(command).map(|is_watched| is_watched && ready.next().unwrap_or(false)))
            .collect()
    }

    /// Acts on a keeper's reports. Returns whether its tree is gone.
    fn hear(&mut self, command: &mut Command) -> bool {
        while let Some(news) = command.keeper.news() {
            // All that the shell wrote is in the pipes by now. A child that goes on writing must not hold us here.
            for stream in STREAMS {
                let mut budget = 1024 * 1024usize;
                while budget > 0 && self.read(command, stream) {
                    budget = budget.saturating_sub(self.raw.len());
                }
            }
            let is_running = self.job.state().steps[command.step].status == Status::Running;
            match news {
                KeeperEvent::Failed(error) => self.record(
                    command.step,
                    Stream::Stderr,
                    Some(format!("The command could not be started: {error}.\n").as_bytes()),
                ),
                KeeperEvent::Exited { code, alone } => {
                    self.end_step(command.step, code);
                    if alone {
                        // After a kill, "gone" covers the keeper too.
                        self.leaving.extend(self.stopped.is_none().then(|| command.keeper.release()).flatten());
                        return true;
                    }
                    self.plan.max_output.inspect(|_| command.keeper.end_tree(libc::SIGKILL as u8));
                }
                KeeperEvent::OutOfMemory => {
                    self.record(command.step, Stream::Stderr, Some(b"Killed: out of memory.\n"))
                }
                KeeperEvent::Gone { had_started: false } => {
                    self.end_with(command.step, Stream::Stderr, "The command could not be started.\n", 126);
                    return true;
                }
                KeeperEvent::Gone { .. } if is_running => {
                    self.end_with(
                        command.step,
                        Stream::Stderr,
                        "The command's keeper ended before it did.\n",
                        128 + libc::SIGKILL,
                    );
                    return true;
                }
                KeeperEvent::Gone { .. } => {
                    STREAMS.into_iter().for_each(|stream| self.record(command.step, stream, None));
                    return true;
                }
            }
        }
        false
    }

    fn read(&mut self, command: &mut Command, stream: Stream) -> bool {
        let mut raw = std::mem::take(&mut self.raw);
        let has_output = command.read(stream as usize, &mut raw);
        let room = self.plan.max_output.map_or(u64::MAX, |most| most.saturating_sub(self.bytes_read));
        self.bytes_read += raw.len() as u64;
        if raw.len() as u64 > room {
            raw.truncate(room as usize);
            self.stopped.get_or_insert(Status::OutputLimitExceeded);
            command.keeper.end_tree(libc::SIGKILL as u8);
            command.outputs = [None, None];
        }
        if has_output {
            self.record(command.step, stream, Some(&raw));
        }
        self.raw = raw;
        has_output
    }

    /// `None` ends the stream's last line.
    fn record(&mut self, step: usize, stream: Stream, bytes: Option<&[u8]>) {
        let mut state = self.job.state();
        state.record(step, stream, bytes, &mut self.settled);
        state.last_output = Some(Instant::now());
        drop(state);
        self.live.settled(&self.context, &self.job, step, stream, &self.settled);
    }

    fn end_with(&mut self, step: usize, stream: Stream, text: &str, code: i32) {
        self.record(step, stream, Some(text.as_bytes()));
        self.end_step(step, code);
    }

    fn end_step(&mut self, step: usize, code: i32) {
        STREAMS.into_iter().for_each(|stream| self.record(step, stream, None));
        let step = &mut self.job.state().steps[step];
        step.exit_code = Some(code);
        step.status = self.stopped.unwrap_or(if code == 0 { Status::Succeeded } else { Status::Failed });
    }
}
