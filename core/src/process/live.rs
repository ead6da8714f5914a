//! Passes a job's output to a listening host as it comes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Job;
use super::capture::LineFollower;
use crate::tool::{Event, Stream, ToolContext};

/// A line with no end yet, such as a prompt, is passed on after this long.
const FLUSH_DELAY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct LiveOutput {
    /// How much of its unfinished line the host has, for each step and each of its two streams.
    followers: HashMap<usize, [LineFollower; 2]>,
    /// When [`Self::flush`] has something to do.
    pub(super) due: Option<Instant>,
}

impl LiveOutput {
    /// Passes on text that will not change any more.
    pub(super) fn push(&mut self, context: &ToolContext, job: &Job, step: usize, stream: Stream, text: &[u8]) {
        if !context.services().has_listener() {
            return;
        }
        self.due.get_or_insert_with(|| Instant::now() + FLUSH_DELAY);
        let follower = &mut self.followers.entry(step).or_default()[stream as usize];
        emit(context, job, stream, follower.finished(text));
    }

    /// Passes on the unfinished lines, if that is due.
    pub(super) fn flush(&mut self, context: &ToolContext, job: &Job) {
        if self.due.take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        for (&step, followers) in &mut self.followers {
            for (stream, follower) in [Stream::Stdout, Stream::Stderr].into_iter().zip(followers) {
                let line = job.state().steps[step].streams[stream as usize].capture.last_line().into_owned();
                emit(context, job, stream, follower.unfinished(line.as_bytes()));
            }
        }
    }
}

fn emit(context: &ToolContext, job: &Job, stream: Stream, [separator, fresh]: [&[u8]; 2]) {
    if fresh.is_empty() {
        return;
    }
    let text = String::from_utf8_lossy(&[separator, fresh].concat()).into_owned();
    context.emit(|call_id| Event::Output { call_id, job_id: job.id.clone(), stream, text, omitted_bytes: 0 });
}
