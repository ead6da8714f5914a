//! What a running call reports to a host that listens.

use serde::{Deserialize, Serialize};

/// Something that a running call reports. It needs no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// A tool said how far it is.
    #[non_exhaustive]
    Progress {
        /// The call that reports.
        call_id: String,
        /// How much is done.
        progress: f64,
        /// How much there is, if known.
        total: Option<f64>,
        /// What the tool is doing.
        message: Option<String>,
    },
    /// A command wrote something.
    #[non_exhaustive]
    Output {
        /// The call that started the job.
        call_id: String,
        /// The id that `ps` takes.
        job_id: String,
        /// Where the command wrote it.
        stream: Stream,
        /// What it wrote, cleaned in the same way as the output in an outcome.
        text: String,
        /// How much output before this was dropped because the listener fell behind.
        omitted_bytes: u64,
    },
    /// A file tool or a tracked command changed files.
    #[non_exhaustive]
    Changed {
        /// The call that changed them.
        call_id: String,
        /// The files, written as in a tool's result.
        paths: Vec<String>,
    },
    /// A job that had gone to the background ended. It comes only with the setting `announce_jobs`.
    #[non_exhaustive]
    JobEnded {
        /// The call that started the job.
        call_id: String,
        /// The id that `ps` takes.
        job_id: String,
        /// How it ended, as in the result of `ps`.
        status: String,
        /// Its exit code, if it has one.
        exit_code: Option<i32>,
    },
}

/// One of a command's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    /// Standard output, and everything from a terminal.
    Stdout,
    /// Standard error.
    Stderr,
}
