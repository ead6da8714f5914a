//! The table of suspended calls.

use rusqlite::{OptionalExtension, params};

use super::{Store, from_json, to_json};
use crate::outcome::Result;
use crate::pipeline::{CallRecord, now};
use crate::tool::BoxFuture;

impl Store {
    pub(crate) fn call(&self, id: String) -> BoxFuture<Result<Option<CallRecord>>> {
        self.read(|connection| {
            let mut select = connection.prepare_cached("SELECT record FROM calls WHERE id = ?")?;
            select.query_row([id], |row| from_json(row, 0)).optional()
        })
    }

    /// Writes `record` if the store holds the version before it, and says whether it did.
    ///
    /// It is kept for `retention` seconds after its end, or for ever. Each new call deletes some whose time has passed.
    pub(crate) fn swap(&self, record: CallRecord, retention: Option<f64>) -> BoxFuture<Result<bool>> {
        self.write(move |connection| {
            let is_undecided = record.approval().is_some_and(|approval| approval.ruling.is_none());
            let sql = if record.version == 1 {
                let delete = "DELETE FROM calls WHERE rowid IN (SELECT rowid FROM calls WHERE forget_at < ? LIMIT 16)";
                connection.prepare_cached(delete)?.execute([now()])?;
                "INSERT INTO calls VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING"
            } else {
                "UPDATE calls SET version = ?2, is_undecided = ?3, forget_at = ?4, record = ?5 WHERE id = ?1 AND version = ?2 - 1"
            };
            let forget_at = record.ends_at().zip(retention).map(|(end, retention)| end + retention);
            let row = params![record.id, record.version as i64, is_undecided, forget_at, to_json(&record)];
            Ok(connection.prepare_cached(sql)?.execute(row)? == 1)
        })
    }

    pub(crate) fn undecided(&self) -> BoxFuture<Result<Vec<CallRecord>>> {
        self.read(|connection| {
            let sql = "SELECT record FROM calls INDEXED BY calls_undecided WHERE is_undecided AND coalesce(forget_at > ?, true) ORDER BY rowid";
            connection.prepare_cached(sql)?.query_map([now()], |row| from_json(row, 0))?.collect()
        })
    }
}
