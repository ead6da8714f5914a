//! Opens a store's file. One that is not ours, is newer or is damaged is refused before anything is written to it.

use std::collections::BTreeSet;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use super::Store;
use crate::os::{PerProcess, lock};
use crate::outcome::{Result, error};

/// "THFT"
const APPLICATION: i32 = 0x5448_4654;
const FORMAT: i32 = 1;
/// How often to try for a lock, at about a millisecond each: briefly, and for half a minute.
const FEW_TRIES: i32 = 50;
const MANY_TRIES: i32 = 30_000;

pub(super) struct Open {
    pub(super) connection: Connection,
    identity: (u64, u64),
}

impl Open {
    /// `None` if there is no store yet, and no need to `create` one.
    pub(super) fn new(store: &Store, create: bool) -> Result<Option<Self>> {
        let path = &*store.0;
        let unusable = |problem: std::io::Error| error!(Failed, "cannot use the store {}: {problem}.", path.display());
        match path.try_exists().map_err(unusable)? {
            false if create => make(path).map_err(unusable)?,
            false => return Ok(None),
            true if !path.is_file() => return Err(store.refusal("is not a file")),
            true => {}
        }
        let (identity, failure) = (identity(path).map_err(unusable)?, |problem| store.failure(&problem));
        let mut connection =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)
                .map_err(failure)?;
        connection.busy_handler(Some(wait_briefly)).map_err(failure)?;
        connection.set_prepared_statement_cache_capacity(32);
        let fold_log_at_close =
            |fold: bool| connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !fold).map_err(failure);
        fold_log_at_close(false)?;
        match marks(&connection).map_err(failure)? {
            // SQLite takes a file of one byte for an empty one.
            (0, 0, 0) if path.metadata().is_ok_and(|file| file.len() == 1) => return Err(store.refusal("is damaged")),
            (0, 0, 0) if create => lay_out(&connection).map_err(failure)?,
            (0, 0, 0) => return Ok(None),
            (APPLICATION, FORMAT, _) => check(store, &connection, identity)?,
            (APPLICATION, format @ 2.., _) => {
                return Err(store.refusal(&format!(
                    "has format {format}, from a newer Toolhaft. This one reads format {FORMAT}, so upgrade it"
                )));
            }
            _ => return Err(store.refusal("is not a Toolhaft store, or is damaged")),
        }
        fold_log_at_close(true)?;
        // An approval must work once even if the power fails, so each commit is flushed.
        connection
            .execute_batch(
                "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608; PRAGMA trusted_schema = OFF",
            )
            .map_err(failure)?;
        keep_side_files(&connection, path);
        Ok(Some(Self { connection, identity }))
    }

    /// Starts a transaction. Like [`Self::new`] it waits only briefly for another process, and is then a `timeout`.
    pub(super) fn begin(&mut self, writes: bool) -> rusqlite::Result<()> {
        self.connection.busy_handler(Some(wait_briefly))?;
        // A transaction that only reads takes its lock at its first read.
        self.connection.execute_batch(if writes { "BEGIN IMMEDIATE" } else { "BEGIN; PRAGMA user_version" })?;
        // Work that has begun cannot be tried again. It has its lock, unless the file has no write-ahead log.
        self.connection.busy_handler(Some(wait_long))
    }

    /// False if the file has been removed or replaced.
    pub(super) fn is_still(&self, path: &Path) -> bool {
        identity(path).is_ok_and(|identity| identity == self.identity)
    }
}

fn identity(path: &Path) -> std::io::Result<(u64, u64)> {
    path.metadata().map(|file| (file.dev(), file.ino()))
}

/// SQLite would make it readable by everyone.
fn make(path: &Path) -> std::io::Result<()> {
    path.parent().map(|folder| std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)).transpose()?;
    std::fs::File::options().append(true).create(true).mode(0o600).open(path).map(drop)
}

fn wait_briefly(tries: i32) -> bool {
    pause();
    tries < FEW_TRIES
}

fn wait_long(tries: i32) -> bool {
    pause();
    tries < MANY_TRIES
}

/// SQLite's own waits grow to 100 ms, in which a busy process takes the lock again and again.
pub(super) fn pause() {
    std::thread::sleep(Duration::from_micros(fastrand::u64(200..1800)));
}

fn marks(connection: &Connection) -> rusqlite::Result<(i32, i32, i64)> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    connection.query_row(query, [], |row| row.try_into())
}

fn lay_out(connection: &Connection) -> rusqlite::Result<()> {
    // Changing the journal does not wait for other processes by itself.
    let mut tries = 0..;
    while let Err(problem) = connection.pragma_update(None, "journal_mode", "WAL") {
        if problem.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy)
            || !tries.next().is_some_and(wait_briefly)
        {
            return Err(problem);
        }
    }
    connection.execute_batch("BEGIN IMMEDIATE")?;
    if marks(connection)? == (0, 0, 0) {
        connection.execute_batch(include_str!("schema.sql"))?;
        connection.execute_batch(&format!("PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}"))?;
    }
    // The marks go into the file itself, which then says what it is even if it is copied without its log.
    connection.execute_batch("COMMIT; PRAGMA wal_checkpoint(PASSIVE)")
}

/// It reads the whole file, so each process does it once.
fn check(store: &Store, connection: &Connection, identity: (u64, u64)) -> Result<()> {
    type Checked = ((u64, u64), (i64, i64));
    static SOUND: PerProcess<Mutex<BTreeSet<Checked>>> = PerProcess::new();
    // A small file is checked again whenever it has changed, since that costs little.
    let stamp =
        store.0.metadata().ok().filter(|file| file.len() < 4 << 20).map(|file| (file.ctime(), file.ctime_nsec()));
    let (mut sound, known) = (lock(SOUND.get()), (identity, stamp.unwrap_or_default()));
    if !sound.contains(&known) {
        let query = "SELECT quick_check, (SELECT count(*) FROM sqlite_schema WHERE name IN ('kits', 'calls', 'tasks')) FROM pragma_quick_check(1)";
        match connection
            .query_row(query, [], |row| <(String, i64)>::try_from(row))
            .map_err(|problem| store.failure(&problem))?
        {
            (verdict, 3) if verdict == "ok" => sound.retain(|(other, _)| *other != identity),
            (verdict, 3) => return Err(store.refusal(&format!("is damaged ({})", verdict.replace('\n', " ")))),
            _ => return Err(store.refusal("is damaged (a table is missing)")),
        }
        sound.insert(known);
    }
    Ok(())
}

/// A sandbox hides only files that exist, and makes an empty journal to say that it counts on these.
fn keep_side_files(connection: &Connection, path: &Path) {
    let mut journal = path.canonicalize().unwrap_or(path.into()).into_os_string();
    journal.push("-journal");
    let mut keep = std::ffi::c_int::from(Path::new(&journal).exists());
    // SAFETY: the handle is an open connection that only this thread uses, and this control takes a pointer to one int.
    unsafe {
        rusqlite::ffi::sqlite3_file_control(
            connection.handle(),
            c"main".as_ptr(),
            rusqlite::ffi::SQLITE_FCNTL_PERSIST_WAL,
            (&raw mut keep).cast(),
        );
    }
}
