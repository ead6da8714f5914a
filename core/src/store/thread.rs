//! The one thread that does all of a process's work on its stores.
//!
//! Requests that queue up while it is busy go into one transaction. So many writers share one flush to disk, and
//! none is told of success before that flush.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::Store;
use super::file::{self, OpenFile};
use crate::os::{PerProcess, closed_at_fork, lock};
use crate::outcome::{ErrorCode, Result, error};
use crate::runtime;

/// After this long with nothing to do, the thread closes its files and ends.
const IDLE: Duration = Duration::from_secs(2);
/// How long to wait for another process that has the store locked.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BATCH: usize = 256;

static QUEUE: PerProcess<Queue> = PerProcess::new();

/// SQLite keeps its own account of a process's locks. A forked child would inherit the account but not the
/// locks, and could then corrupt the store. So every connection is kept here, and closed before a fork.
static OPEN_FILES: Mutex<OpenFiles> = Mutex::new(None);

type OpenFiles = Option<HashMap<PathBuf, OpenFile>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    Write,
    /// Closes the file, which folds SQLite's log into it.
    Close,
}

/// Runs inside the transaction. It gets the connection, or `None` if there is no store yet.
pub(super) type Work = Box<dyn FnOnce(Result<Option<&Connection>>) -> Reply + Send>;

/// Runs after the transaction, and is told whether that was committed.
pub(super) type Reply = Box<dyn FnOnce(Result<()>)>;

pub(super) struct Request {
    pub(super) store: Store,
    pub(super) kind: Kind,
    pub(super) work: Work,
}

#[derive(Default)]
struct Queue {
    state: Mutex<QueueState>,
    has_work: Condvar,
}

#[derive(Default)]
struct QueueState {
    requests: VecDeque<Request>,
    has_thread: bool,
}

/// Queues `request`, and starts the thread unless it is running.
pub(super) fn submit(request: Request) -> Result<()> {
    let queue = QUEUE.get();
    let mut state = lock(&queue.state);
    if !state.has_thread {
        closed_at_fork(|| {
            let mut files = lock(&OPEN_FILES);
            *files = None;
            Box::new(files)
        });
        runtime::spawn_thread("toolhaft-store", move || serve(queue))
            .map_err(|problem| error!(Failed, "cannot start the store's thread: {problem}."))?;
        state.has_thread = true;
    }
    state.requests.push_back(request);
    queue.has_work.notify_one();
    Ok(())
}

/// Whether the thread is running. If it is not, no file is open.
pub(super) fn is_running() -> bool {
    QUEUE.existing().is_some_and(|queue| lock(&queue.state).has_thread)
}

fn serve(queue: &Queue) {
    loop {
        if let Some((store, batch)) = next_batch(queue) {
            transact(&store, batch);
            continue;
        }
        *lock(&OPEN_FILES) = None;
        // A request may have come while the files were being closed.
        let mut state = lock(&queue.state);
        if state.requests.is_empty() {
            state.has_thread = false;
            return;
        }
    }
}

/// Takes the oldest requests that are for one store, or returns `None` after [`IDLE`] without any.
fn next_batch(queue: &Queue) -> Option<(Store, Vec<Request>)> {
    let waited = queue.has_work.wait_timeout_while(lock(&queue.state), IDLE, |state| state.requests.is_empty());
    let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
    let store = state.requests.front()?.store.clone();
    let count = state.requests.iter().take(MAX_BATCH).take_while(|request| request.store.0 == store.0).count();
    Some((store, state.requests.drain(..count).collect()))
}

/// Runs `batch` in one transaction, and then sends the replies.
fn transact(store: &Store, batch: Vec<Request>) {
    let has = |kind| batch.iter().any(|request| request.kind == kind);
    let writes = has(Kind::Write);
    let closes = has(Kind::Close);
    let (mut files, file) =
        if writes || has(Kind::Read) { begin_with_retries(store, writes) } else { (lock(&OPEN_FILES), Ok(None)) };

    let connection = || match &file {
        // A full disk makes SQLite give up the whole transaction, after which a write would stand alone.
        Ok(Some(file)) if writes && file.connection.is_autocommit() => {
            Err(error!(Failed, "cannot write to the store {}. Is its disk full?", store.0.display()))
        }
        Ok(Some(file)) => Ok(Some(&file.connection)),
        Ok(None) => Ok(None),
        Err(error) => Err(error.clone()),
    };
    let replies: Vec<_> = batch.into_iter().map(|request| (request.work)(connection())).collect();
    let committed = match connection() {
        Ok(Some(connection)) if !connection.is_autocommit() => {
            connection.execute_batch("COMMIT").map_err(|problem| store.failure(&problem))
        }
        Ok(_) => Ok(()),
        Err(error) => Err(error),
    };

    let kept = files.get_or_insert_default();
    // A file whose transaction could not end is not kept, since closing it takes the transaction back.
    if let Ok(Some(file)) = file
        && committed.is_ok()
    {
        kept.insert(store.0.to_path_buf(), file);
    }
    if closes {
        kept.remove(&*store.0);
    }
    drop(files);
    for reply in replies {
        reply(committed.clone());
    }
}

/// Tries to begin until [`LOCK_TIMEOUT`] has passed. It lets go of [`OPEN_FILES`] between its tries, so that a fork
/// never has to wait for another process.
fn begin_with_retries(store: &Store, writes: bool) -> (MutexGuard<'static, OpenFiles>, Result<Option<OpenFile>>) {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        let mut files = lock(&OPEN_FILES);
        let begun = begin(store, files.get_or_insert_default(), writes);
        let is_locked = begun.as_ref().is_err_and(|error| error.code() == ErrorCode::Timeout);
        if !is_locked || Instant::now() >= deadline {
            return (files, begun);
        }
        drop(files);
        file::pause();
    }
}

/// Takes the store out of `files`, or opens it, and starts a transaction. Returns `None` if there is no store to read.
fn begin(store: &Store, files: &mut HashMap<PathBuf, OpenFile>, writes: bool) -> Result<Option<OpenFile>> {
    let file = match files.remove(&*store.0) {
        Some(kept) if kept.is_at(&store.0) => Some(kept),
        stale => {
            // Closing a file drops the process's locks on it, so the old one goes before the new one is opened.
            drop(stale);
            OpenFile::open(store, writes)?
        }
    };
    let Some(mut file) = file else { return Ok(None) };
    if let Err(problem) = file.begin(writes) {
        let error = store.failure(&problem);
        // The file stays open for the next try, since opening it again would check all of it again.
        if error.code() == ErrorCode::Timeout && file.connection.is_autocommit() {
            files.insert(store.0.to_path_buf(), file);
        }
        return Err(error);
    }
    Ok(Some(file))
}
