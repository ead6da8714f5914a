//! The table of tasks. A worker's every write names the attempt that it claimed, and has no effect after another claim.

use rusqlite::{Connection, OptionalExtension, Row, params};
use serde_json::Value;

use super::{Store, from_json, to_json};
use crate::outcome::{Outcome, Result};
use crate::pipeline::{Task, TaskRecord, TaskStatus, now};
use crate::tool::BoxFuture;

/// Matches a task that is still held by the attempt that claimed it.
const HELD: &str = "id = ?1 AND attempts = ?2 AND status = 'running'";
/// Matches the unfinished tasks that a worker can run, given its kit and a JSON list of its tools.
const OWN: &str = "kit = ?1 AND finished_at IS NULL AND name IN (SELECT value FROM json_each(?2))";
/// A task that is due while it is still `running` has just lost a worker.
const LOSSES: &str = "losses + (status = 'running')";

/// A task that a worker has taken, with how its earlier attempts went.
pub(crate) struct Claim {
    pub(crate) task: Task,
    pub(crate) attempt: u32,
    pub(crate) failures: u32,
    pub(crate) losses: u32,
}

pub(crate) enum AttemptResult {
    Finished(Outcome),
    /// The task failed, and runs again after this many seconds.
    Retry(Outcome, f64),
    /// The worker is stopping, which is not the task's fault.
    Returned,
}

fn record(row: &Row<'_>) -> rusqlite::Result<TaskRecord> {
    let (attempts, finished_at) = row.try_into()?;
    Ok(TaskRecord {
        attempts,
        finished_at,
        status: from_json(row, 2)?,
        progress: from_json(row, 3)?,
        task: from_json(row, 4)?,
        outcome: from_json(row, 5)?,
    })
}

fn find(connection: &Connection, id: &str) -> rusqlite::Result<TaskRecord> {
    let sql = "SELECT attempts, finished_at, json_quote(status), progress, task, outcome FROM tasks WHERE id = ?";
    connection.prepare_cached(sql)?.query_row([id], record)
}

impl Store {
    pub(crate) fn enqueue(&self, task: Task) -> BoxFuture<Result<TaskRecord>> {
        self.write(move |connection| {
            let sql = "INSERT INTO tasks (id, kit, name, owner, status, due_at, task) VALUES (?, ?, ?, ?, 'queued', ?, ?) ON CONFLICT DO NOTHING";
            let row = params![task.id, task.kit, task.name, task.caller.owner(), task.created_at, to_json(&task)];
            connection.prepare_cached(sql)?.execute(row)?;
            find(connection, &task.id)
        })
    }

    pub(crate) fn task(&self, id: String) -> BoxFuture<Result<Option<TaskRecord>>> {
        self.read(move |connection| find(connection, &id).optional())
    }

    pub(crate) fn tasks(
        &self,
        owner: Option<String>,
        status: Option<TaskStatus>,
        limit: usize,
    ) -> BoxFuture<Result<Vec<TaskRecord>>> {
        self.read(move |connection| {
            let sql = "SELECT attempts, finished_at, json_quote(status), progress, json_set(task, '$.arguments', NULL), NULL FROM tasks
                WHERE coalesce(owner = ?, true) AND coalesce(json_quote(status) = ?, true) ORDER BY number DESC LIMIT ?";
            let filter = params![owner, status.map(|status| to_json(&status)), i64::try_from(limit).unwrap_or(-1)];
            connection.prepare_cached(sql)?.query_map(filter, record)?.collect()
        })
    }

    pub(crate) fn cancel(&self, id: String, outcome: Outcome) -> BoxFuture<Result<()>> {
        self.write(move |connection| {
            let sql = "UPDATE tasks SET status = 'cancelled', finished_at = ?, outcome = ? WHERE id = ? AND finished_at IS NULL";
            connection.prepare_cached(sql)?.execute(params![now(), to_json(&outcome), id]).map(drop)
        })
    }

    /// Returns when the first of these tasks may be claimed, if any has not ended. It takes no lock.
    pub(crate) fn next_due(&self, kit: String, names: String) -> BoxFuture<Result<Option<f64>>> {
        self.read(move |connection| {
            let sql = format!("SELECT due_at FROM tasks WHERE {OWN} ORDER BY due_at LIMIT 1");
            connection.prepare_cached(&sql)?.query_row([kit, names], |row| row.get(0)).optional()
        })
    }

    /// Takes up to `most` tasks that are due, for `lease` seconds.
    ///
    /// `names` is a JSON list. `accepts` is told how many workers each task that is due has lost, oldest first.
    pub(crate) fn claim(
        &self,
        kit: String,
        names: String,
        most: usize,
        lease: f64,
        mut accepts: impl FnMut(u32) -> bool + Send + 'static,
    ) -> BoxFuture<Result<Vec<Claim>>> {
        self.write(move |connection| {
            let now = now();
            let mut numbers = Vec::new();
            let sql = format!("SELECT number, {LOSSES} FROM tasks WHERE {OWN} AND due_at <= ?3 ORDER BY due_at");
            let mut due = connection.prepare_cached(&sql)?;
            let mut rows = due.query(params![kit, names, now])?;
            while numbers.len() < most
                && let Some(row) = rows.next()?
            {
                let (number, losses): (i64, u32) = row.try_into()?;
                if accepts(losses) {
                    numbers.push(number);
                }
            }
            drop(rows);

            let sql = format!(
                "UPDATE tasks SET attempts = attempts + 1, losses = {LOSSES}, status = 'running', due_at = ?2
                WHERE number = ?1 RETURNING attempts, failures, losses, task"
            );
            let mut update = connection.prepare_cached(&sql)?;
            let claim = |row: &Row<'_>| {
                let (attempt, failures, losses) = row.try_into()?;
                Ok(Claim { attempt, failures, losses, task: from_json(row, 3)? })
            };
            numbers.into_iter().map(|number| update.query_row(params![number, now + lease], claim)).collect()
        })
    }

    /// Extends the lease and saves the progress. Returns false if the attempt no longer holds the task.
    pub(crate) fn renew(
        &self,
        id: String,
        attempt: u32,
        lease: f64,
        progress: Option<Value>,
    ) -> BoxFuture<Result<bool>> {
        self.write(move |connection| {
            let sql = format!("UPDATE tasks SET due_at = ?3, progress = coalesce(?4, progress) WHERE {HELD}");
            let row = params![id, attempt, now() + lease, progress.as_ref().map(to_json)];
            Ok(connection.prepare_cached(&sql)?.execute(row)? == 1)
        })
    }

    pub(crate) fn end(
        &self,
        id: String,
        attempt: u32,
        result: &AttemptResult,
        progress: Option<&Value>,
    ) -> BoxFuture<Result<()>> {
        let (status, outcome, delay) = match result {
            AttemptResult::Finished(outcome) => {
                (if outcome.is_ok() { "succeeded" } else { "failed" }, Some(outcome), None)
            }
            AttemptResult::Retry(outcome, delay) => ("queued", Some(outcome), Some(*delay)),
            AttemptResult::Returned => ("queued", None, Some(0.0)),
        };
        let failed = outcome.is_some_and(|outcome| !outcome.is_ok());
        let outcome = outcome.map(to_json);
        let progress = progress.map(to_json);
        self.write(move |connection| {
            let sql = format!(
                "UPDATE tasks SET status = ?3, failures = failures + ?4, outcome = coalesce(?5, outcome), progress = coalesce(?6, progress),
                due_at = ?7 + coalesce(?8, 0), finished_at = iif(?8 IS NULL, ?7, NULL) WHERE {HELD}"
            );
            let row = params![id, attempt, status, failed, outcome, progress, now(), delay];
            connection.prepare_cached(&sql)?.execute(row)?;
            Ok(())
        })
    }

    /// Clears away some of a kit's tasks that ended before `time`. Says whether there may be more.
    pub(crate) async fn forget_tasks(&self, kit: String, time: f64) -> Result<bool> {
        const OLD: &str =
            "SELECT number FROM tasks INDEXED BY tasks_finished WHERE finished_at < ? AND kit = ? LIMIT 1000";
        // Looking first spares an idle worker the write lock.
        let named = kit.clone();
        let has_old = self.read(move |connection| connection.prepare_cached(OLD)?.exists(params![time, named])).await?;
        if !has_old {
            return Ok(false);
        }
        let sql = format!("DELETE FROM tasks WHERE number IN ({OLD})");
        let deleted = self.write(move |connection| connection.execute(&sql, params![time, kit])).await?;
        Ok(deleted == 1000)
    }
}
