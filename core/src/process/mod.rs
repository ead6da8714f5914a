//! Everything about processes and threads: ours, the host's, and the commands'.
//!
//! A [`Job`] runs a [`Plan`] on one thread, which polls the pipes of all its commands. Each command
//! starts under a keeper (`core/keeper`), a tiny program that ends the command's whole tree when
//! asked to, or when the host dies.

mod bell;
mod brief;
mod capture;
#[cfg(feature = "mcp")]
mod child;
mod command;
mod fork;
mod job;
mod jobs;
mod keeper;
mod live;
mod log;
mod plan;
pub(crate) mod runtime;
mod spawn;
#[cfg(feature = "mcp")]
mod stdio;
mod supervisor;
mod terminal;

pub use bell::Bell;
pub(crate) use brief::brief;
pub(crate) use capture::Excerpt;
#[cfg(feature = "store")]
pub(crate) use fork::closed_at_fork;
pub(crate) use fork::{Birth, PerProcess};
pub(crate) use job::{Job, Page, Report, Status};
pub(crate) use jobs::Jobs;
pub(crate) use plan::{Action, Plan, Step};
pub(crate) use spawn::{Setup, probe};
#[cfg(feature = "mcp")]
pub(crate) use {
    child::Child,
    stdio::{Input, Stdio},
};

/// Our locks guard plain data that stays usable after a panic, so poisoning is ignored.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
