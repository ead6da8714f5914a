//! A program that we talk to over its standard input and output. Like a job, it cannot outlive its host.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::os::fs::WorkingFolder;
use crate::os::path::RealPath;
use crate::os::process::{Command, Event, Launcher, ProcessTree, Signal, Streams};
use crate::os::{self, Wakeup, lock};
use crate::policy::Variables;

/// How long the program has to end by itself, once its input is closed.
const GRACE_PERIOD: Duration = Duration::from_millis(500);
const MAX_STDERR_BYTES: usize = 2000;

/// A running program. Dropping it ends the program's whole process tree.
pub(crate) struct Child {
    /// A copy of its standard output, which is only checked for a hang-up and never read.
    output: PipeReader,
    stop: Wakeup,
    gone: CancellationToken,
    diagnostics: Arc<Mutex<Diagnostics>>,
}

/// What may explain why a program stopped answering.
#[derive(Default)]
struct Diagnostics {
    /// The end of its standard error. The rest goes only to the log.
    stderr: Vec<u8>,
    /// How it ended, as a sentence with a leading space. It is empty if we ended it, or it still runs.
    exit: String,
}

impl Child {
    /// Starts a program, and returns it with its standard input and output.
    ///
    /// `words` are the program's path, followed by its arguments from its name on. `on_stderr` gets each line that it
    /// writes to standard error.
    pub(crate) fn start(
        launcher: Launcher,
        words: &[OsString],
        variables: &Variables,
        folder: &Path,
        on_stderr: impl Fn(&str) + Send + 'static,
    ) -> io::Result<(Self, PipeWriter, PipeReader)> {
        let (their_stdin, input) = os::process::input_pipe()?;
        let (output, their_stdout) = io::pipe()?;
        let tree = ProcessTree::spawn(&Command {
            launcher,
            words,
            variables: variables.iter().collect(),
            folder: Some(&WorkingFolder::open(&folder.real_path()?)?),
            streams: Streams::Piped { stdin: &their_stdin, stdout: &their_stdout },
            restrictions: None,
            quota: Default::default(),
            lock: None,
        })?;
        let child = Self {
            output: output.try_clone()?,
            stop: Wakeup::for_processes()?,
            gone: CancellationToken::new(),
            diagnostics: Arc::default(),
        };
        let stop = child.stop.clone();
        let diagnostics = child.diagnostics.clone();
        let announce_gone = child.gone.clone().drop_guard();
        os::spawn_thread("toolhaft-child", move || {
            supervise(tree, &stop, &diagnostics, &on_stderr);
            drop(announce_gone);
        })?;
        Ok((child, input, output))
    }

    /// Whether its standard output is still open. The thread that reads that output learns of the end only later.
    pub(crate) fn is_output_open(&self) -> bool {
        !self.gone.is_cancelled() && !os::process::has_hung_up(&self.output)
    }

    /// Starts to end the process tree, and returns a token that is cancelled once it is gone.
    pub(crate) fn stop(&self) -> CancellationToken {
        self.stop.wake(0);
        self.gone()
    }

    /// A token that is cancelled once the process tree is gone.
    pub(crate) fn gone(&self) -> CancellationToken {
        self.gone.clone()
    }

    /// How it ended and, if it `may_quote`, what it last wrote to standard error, as sentences with a leading space.
    pub(crate) fn diagnostics(&self, may_quote: bool) -> String {
        let Diagnostics { stderr, exit } = &*lock(&self.diagnostics);
        match os::process::decode_output(stderr).trim() {
            "" => exit.clone(),
            _ if !may_quote => format!("{exit} Its last output is in the host's log."),
            stderr => format!("{exit} Its last output:\n{stderr}"),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Collects diagnostics until the tree is gone, and ends the tree once `stop` is woken or the program exits.
fn supervise(mut tree: ProcessTree, stop: &Wakeup, diagnostics: &Mutex<Diagnostics>, on_stderr: &dyn Fn(&str)) {
    let mut buffer = Vec::new();
    let mut unfinished_line = Vec::new();
    let mut terminate_at = None;
    let mut is_terminating = false;
    loop {
        let was_stopped = os::process::wait([&mut tree], stop, terminate_at, false);
        if was_stopped && !is_terminating {
            terminate_at.get_or_insert(Instant::now() + GRACE_PERIOD);
        }
        while let Some(event) = tree.next_event(&mut buffer) {
            match event {
                Event::Stderr => report_lines(&mut unfinished_line, &buffer, on_stderr),
                Event::Gone { .. } => report_lines(&mut unfinished_line, b"\n", on_stderr),
                _ => {}
            }
            let Diagnostics { stderr, exit } = &mut *lock(diagnostics);
            match event {
                Event::Stderr => {
                    stderr.extend_from_slice(&buffer);
                    stderr.drain(..stderr.len().saturating_sub(MAX_STDERR_BYTES));
                }
                Event::StartFailed(error) => *exit = format!(" It could not be started: {error}."),
                Event::Exited { code, .. } if !is_terminating => {
                    *exit = format!(" It ended with exit code {code}.");
                    // Any process that it left behind would hold the pipes open.
                    terminate_at = Some(Instant::now());
                }
                Event::Gone { .. } => return,
                _ => {}
            }
        }
        if terminate_at.is_some_and(|time| time <= Instant::now()) {
            terminate_at = None;
            is_terminating = true;
            tree.signal(Signal::TERMINATE);
        }
    }
}

/// Adds `output` to `line`, and reports each line that it completes. One that is too long loses its end.
fn report_lines(line: &mut Vec<u8>, output: &[u8], report: &dyn Fn(&str)) {
    for part in output.split_inclusive(|&byte| byte == b'\n') {
        line.extend(part.iter().take(MAX_STDERR_BYTES - line.len()));
        if part.ends_with(b"\n") {
            if !line.trim_ascii().is_empty() {
                report(os::process::decode_output(line).trim_end());
            }
            line.clear();
        }
    }
}
