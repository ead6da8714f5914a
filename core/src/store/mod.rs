//! The SQLite store: saved kits, waiting calls and tasks.
//!
//! `calls`, `kits` and `tasks` each hold one table's queries. They run on one `thread`, which opens the `file`.

mod calls;
mod file;
mod kits;
mod tasks;
mod thread;

use std::path::Path;
use std::sync::Arc;

pub(crate) use kits::SavedKit;
use rusqlite::Connection;
pub(crate) use tasks::{AttemptResult, Claim};
use thread::{Kind, Request, Work};
use tokio::sync::oneshot;

use crate::outcome::{Result, ToolError, error};
use crate::runtime;
use crate::tool::BoxFuture;

/// The store at one path. Making one touches no file.
#[derive(Clone)]
pub(crate) struct Store(Arc<Path>);

impl Store {
    pub(crate) fn at(path: &Path) -> Self {
        Self(path.into())
    }

    /// Runs a query. Where there is no store yet, it returns the default and creates none.
    fn read<T: Default + Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> BoxFuture<Result<T>> {
        self.submit(Kind::Read, move |connection| match connection {
            Some(connection) => query(connection),
            None => Ok(T::default()),
        })
    }

    /// Makes all of a change or none of it. The change is on disk before the future ends.
    fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> BoxFuture<Result<T>> {
        self.submit(Kind::Write, move |connection| {
            let connection = connection.ok_or(rusqlite::Error::InvalidQuery)?;
            // The transaction is shared with other writers, so a failure takes back only this change.
            connection.prepare_cached("SAVEPOINT one")?.execute([])?;
            let changed = change(connection);
            if changed.is_err() {
                let _ = connection.execute_batch("ROLLBACK TO one");
            }
            let released = connection.prepare_cached("RELEASE one").and_then(|mut release| release.execute([]));
            let result = changed?;
            released?;
            Ok(result)
        })
    }

    /// Waits until every earlier request has ended.
    pub(crate) async fn flush(&self) {
        let _ = self.read(|_| Ok(())).await;
    }

    /// Closes the file, if it is open.
    pub(crate) fn release(&self) -> BoxFuture<()> {
        if !thread::is_running() {
            return Box::pin(async {});
        }
        let closed = self.submit(Kind::Close, |_| Ok(()));
        Box::pin(async {
            let _ = closed.await;
        })
    }

    /// Hands `work` to the store's thread. It is done even if the future is dropped.
    fn submit<T: Send + 'static>(
        &self,
        kind: Kind,
        work: impl FnOnce(Option<&Connection>) -> rusqlite::Result<T> + Send + 'static,
    ) -> BoxFuture<Result<T>> {
        let (sender, receiver) = oneshot::channel();
        let store = self.clone();
        let work: Work = Box::new(move |connection| {
            let result = runtime::catch_panic(|| work(connection?).map_err(|problem| store.failure(&problem)));
            Box::new(move |committed| {
                let _ = sender.send(result.and_then(|value| committed.map(|()| value)));
            })
        });
        let submitted = thread::submit(Request { store: self.clone(), kind, work });
        Box::pin(async {
            submitted?;
            receiver.await.unwrap_or_else(|_| Err(error!(Failed, "the store's thread has stopped.")))
        })
    }

    /// Turns an SQLite error into a message for the user.
    fn failure(&self, problem: &rusqlite::Error) -> ToolError {
        use rusqlite::ErrorCode::{CannotOpen, DatabaseBusy, DatabaseCorrupt, NotADatabase};
        match (problem.sqlite_error_code(), problem) {
            (Some(DatabaseCorrupt | NotADatabase), _) | (_, rusqlite::Error::FromSqlConversionFailure(..)) => {
                self.refusal(&format!("is damaged ({problem})"))
            }
            (Some(DatabaseBusy), _) => {
                error!(Timeout, "the store {} stayed locked by another process. Nothing was written.", self.0.display())
            }
            // SQLite does not pass the system's reason on.
            (Some(CannotOpen), _) => error!(
                Failed,
                "cannot use the store {}: {problem}. Check its permissions, and that the process has file descriptors left.",
                self.0.display()
            ),
            _ => error!(Failed, "cannot use the store {}: {problem}.", self.0.display()),
        }
    }

    fn refusal(&self, why: &str) -> ToolError {
        error!(
            Unsupported,
            "the store {} {why}. It was left untouched. To go on without it, name another with `store` or --registry-db.",
            self.0.display()
        )
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Reads a column that holds JSON. NULL reads as null.
fn from_json<T: serde::de::DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    let mut reader = serde_json::Deserializer::from_str(text);
    // A value that just met the limit on nesting lies a few levels deeper in its record, so the limit is lifted.
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(|problem| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, problem.into())
    })
}
