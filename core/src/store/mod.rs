//! The SQLite store: saved kits, waiting calls and tasks.
//!
//! One thread does all of a process's work on its stores. What is asked of it meanwhile goes into one
//! transaction, so many writers share one flush to disk, and none is told of success before that.

mod calls;
mod file;
mod kits;
mod queue;

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use file::Open;
pub(crate) use kits::SavedKit;
pub(crate) use queue::{Claim, Ending};
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::os::{PerProcess, closed_at_fork, lock};
use crate::outcome::{ErrorCode, Result, ToolError, error};
use crate::runtime;
use crate::tool::BoxFuture;

/// After this long with nothing to do, the thread closes its files and ends.
const IDLE: Duration = Duration::from_secs(2);
/// How long to wait for another process that has the store locked.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_BATCH: usize = 256;

#[derive(Clone)]
pub(crate) struct Store(Arc<Path>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Read,
    Write,
    /// To close the file, which folds SQLite's log into it.
    Release,
}

/// Gets the connection, or none if there is no store yet, and gives what to do once the transaction has ended.
type Work = Box<dyn FnOnce(Result<Option<&Connection>>) -> Box<dyn FnOnce(Result<()>)> + Send>;

type Errand = (Store, Need, Work);

#[derive(Default)]
struct Desk {
    /// With whether a thread is serving it.
    queue: Mutex<(VecDeque<Errand>, bool)>,
    rung: Condvar,
}

static DESK: PerProcess<Desk> = PerProcess::new();

/// SQLite keeps its own account of a process's locks. A forked child would inherit the account but not the
/// locks, and could then corrupt the store. So no connection is open across a fork.
static OPEN: Mutex<OpenFiles> = Mutex::new(None);

type OpenFiles = Option<HashMap<PathBuf, Open>>;

impl Store {
    /// Touches no file.
    pub(crate) fn at(path: &Path) -> Self {
        Self(path.into())
    }

    /// Where there is no store yet, it gives the default and creates none.
    fn read<T: Default + Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> BoxFuture<Result<T>> {
        self.ask(Need::Read, move |connection| connection.map_or_else(|| Ok(T::default()), query))
    }

    /// All of it or none, and on disk before it returns.
    fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> BoxFuture<Result<T>> {
        self.ask(Need::Write, move |connection| {
            let connection = connection.ok_or(rusqlite::Error::InvalidQuery)?;
            connection.prepare_cached("SAVEPOINT one")?.execute([])?;
            let changed = change(connection);
            if changed.is_err() {
                let _ = connection.execute_batch("ROLLBACK TO one");
            }
            let released = connection.prepare_cached("RELEASE one").and_then(|mut release| release.execute([]));
            changed.and_then(|result| released.map(|_| result))
        })
    }

    /// Ends once everything that was asked before has.
    pub(crate) async fn caught_up(&self) {
        drop(self.read(|_| Ok(())).await);
    }

    pub(crate) fn release(&self) -> BoxFuture<()> {
        if DESK.existing().is_none_or(|desk| !lock(&desk.queue).1) {
            return Box::pin(async {});
        }
        let released = self.ask(Need::Release, |_| Ok(()));
        Box::pin(async { drop(released.await) })
    }

    /// The work is done even if the future is dropped.
    fn ask<T: Send + 'static>(
        &self,
        need: Need,
        work: impl FnOnce(Option<&Connection>) -> rusqlite::Result<T> + Send + 'static,
    ) -> BoxFuture<Result<T>> {
        let ((reply, replied), store) = (oneshot::channel(), self.clone());
        let work: Work = Box::new(move |connection| {
            let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                work(connection?).map_err(|problem| store.failure(&problem))
            }));
            let done = done.unwrap_or_else(|panic| Err(runtime::panicked(&*panic)));
            Box::new(move |ended| drop(reply.send(done.and_then(|done| ended.map(|()| done)))))
        });
        let desk = DESK.get();
        let (queue, is_served) = &mut *lock(&desk.queue);
        if !*is_served {
            closed_at_fork(|| {
                let mut open = lock(&OPEN);
                *open = None;
                Box::new(open)
            });
            if let Err(problem) = runtime::spawn_thread("toolhaft-store", move || serve(desk)) {
                return Box::pin(async move { Err(error!(Failed, "cannot start the store's thread: {problem}.")) });
            }
            *is_served = true;
        }
        queue.push_back((self.clone(), need, work));
        desk.rung.notify_one();
        Box::pin(async { replied.await.unwrap_or_else(|_| Err(error!(Failed, "the store's thread has stopped."))) })
    }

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

fn serve(desk: &Desk) {
    loop {
        let waited = desk.rung.wait_timeout_while(lock(&desk.queue), IDLE, |(queue, _)| queue.is_empty());
        let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
        let Some(store) = state.0.front().map(|(store, ..)| store.clone()) else {
            drop(state);
            *lock(&OPEN) = None;
            let (queue, is_served) = &mut *lock(&desk.queue);
            *is_served = !queue.is_empty();
            if *is_served { continue } else { return }
        };
        let alike = state.0.iter().take(MAX_BATCH).take_while(|(other, ..)| other.0 == store.0).count();
        let batch: Vec<_> = state.0.drain(..alike).map(|(_, need, work)| (need, work)).collect();
        drop(state);
        transact(&store, batch);
    }
}

fn transact(store: &Store, batch: Vec<(Need, Work)>) {
    let [reads, writes, releases] =
        [Need::Read, Need::Write, Need::Release].map(|wanted| batch.iter().any(|(need, _)| *need == wanted));
    let (mut all, open) = if reads || writes { begin_patiently(store, writes) } else { (lock(&OPEN), Ok(None)) };
    let connection = open.as_ref().map(|open| open.as_ref().map(|open| &open.connection)).map_err(Clone::clone);
    // A full disk makes SQLite give up the whole transaction, after which a write would stand alone.
    let usable = || match &connection {
        Ok(Some(connection)) if writes && connection.is_autocommit() => {
            Err(error!(Failed, "cannot write to the store {}. Is its disk full?", store.0.display()))
        }
        other => other.clone(),
    };
    let replies: Vec<_> = batch.into_iter().map(|(_, work)| work(usable())).collect();
    let ended = usable().and_then(|connection| match connection.filter(|connection| !connection.is_autocommit()) {
        Some(connection) => connection.execute_batch("COMMIT").map_err(|problem| store.failure(&problem)),
        None => Ok(()),
    });
    let files = all.get_or_insert_default();
    // Closing takes back a transaction that could not end.
    files.extend(open.ok().flatten().filter(|_| ended.is_ok()).map(|open| (store.0.to_path_buf(), open)));
    if releases {
        files.remove(&*store.0);
    }
    drop(all);
    replies.into_iter().for_each(|reply| reply(ended.clone()));
}

/// Between its tries it lets go of [`OPEN`], so that a fork never has to wait for another process.
fn begin_patiently(store: &Store, writes: bool) -> (MutexGuard<'static, OpenFiles>, Result<Option<Open>>) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let mut all = lock(&OPEN);
        let begun = begin(store, all.get_or_insert_default(), writes);
        let is_locked = begun.as_ref().is_err_and(|error| error.code() == ErrorCode::Timeout);
        if !is_locked || Instant::now() >= deadline {
            return (all, begun);
        }
        drop(all);
        file::pause();
    }
}

/// Takes the store out of `files`, or opens it, and starts a transaction. `None` if there is no store to read.
fn begin(store: &Store, files: &mut HashMap<PathBuf, Open>, writes: bool) -> Result<Option<Open>> {
    let open = match files.remove(&*store.0).filter(|open| open.is_still(&store.0)) {
        Some(kept) => Some(kept),
        None => Open::new(store, writes)?,
    };
    let Some(mut open) = open else { return Ok(None) };
    let Err(problem) = open.begin(writes) else { return Ok(Some(open)) };
    let error = store.failure(&problem);
    // Opening it again for each try would check the whole file each time.
    if error.code() == ErrorCode::Timeout && open.connection.is_autocommit() {
        files.insert(store.0.to_path_buf(), open);
    }
    Err(error)
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// A column that holds JSON. NULL reads as null.
fn from_json<T: serde::de::DeserializeOwned>(row: &rusqlite::Row<'_>, column: usize) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    let mut reader = serde_json::Deserializer::from_str(text);
    // A value that was nested as deep as JSON may be lies a few levels deeper in its record.
    reader.disable_recursion_limit();
    T::deserialize(&mut reader).map_err(|problem| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Text, problem.into())
    })
}
