//! Jobs and their output.
//!
//! A [`Job`] runs a [`Plan`] on one thread, which polls the pipes of all its commands. Each command
//! starts under a keeper (`core/keeper`), a tiny program that ends the command's whole tree when
//! asked to, or when the host dies.

mod capture;
#[cfg(feature = "mcp")]
mod child;
mod command;
mod job;
mod jobs;
mod keeper;
mod live;
mod log;
mod plan;
mod spawn;
#[cfg(feature = "mcp")]
mod stdio;
mod supervisor;
mod terminal;

pub(crate) use crate::os::process::Signal;
pub(crate) use capture::Excerpt;
pub(crate) use job::{Job, Page, Report, Status};
pub(crate) use jobs::Jobs;
pub(crate) use plan::{Action, Plan, Step};
pub(crate) use spawn::{Setup, probe};
#[cfg(feature = "mcp")]
pub(crate) use {child::Child, stdio::Stdio};
