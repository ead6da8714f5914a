//! Jobs and their output.
//!
//! A [`Job`] runs a [`Plan`] of steps. Each job has one thread, its supervisor, which starts the steps and receives
//! the events of all their commands from `os::process`. Output is cleaned and masked as it arrives, and then goes to
//! three places: the head and tail of each stream (`capture`), the job's log (`log`), and a listening host (`live`).
//! [`Jobs`] is a toolkit's table of jobs, and `carry` hands a shell's state from one command to the next.

mod capture;
mod carry;
#[cfg(feature = "mcp")]
mod child;
mod job;
mod jobs;
mod keyboard;
mod limits;
mod live;
mod log;
mod news;
mod plan;
mod report;
mod supervisor;

pub(crate) use capture::Excerpt;
pub(crate) use carry::{Carrier, carrying_script};
#[cfg(feature = "mcp")]
pub(crate) use child::Child;
pub(crate) use job::Job;
pub(crate) use jobs::Jobs;
pub(crate) use limits::JobLimits;
use limits::LimitHit;
pub(crate) use log::Page;
pub(crate) use plan::{Action, Plan, Setup, Step};
pub(crate) use report::{Report, Status};

pub(crate) use crate::os::process::Signal;
