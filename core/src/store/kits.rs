//! The table of saved kits.

use rusqlite::{OptionalExtension, Row, params};
use serde::Serialize;
use serde_json::Value;

use super::{Store, from_json, to_json};
use crate::outcome::Result;
use crate::tool::BoxFuture;

const COLUMNS: &str = "namespace, name, version, saved_at, hash, launcher, manifest";

#[derive(Clone, Serialize)]
pub(crate) struct SavedKit {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) saved_at: f64,
    pub(crate) hash: String,
    pub(crate) launcher: Vec<String>,
    #[serde(flatten)]
    pub(crate) manifest: Value,
}

fn saved_kit(row: &Row<'_>) -> rusqlite::Result<SavedKit> {
    let (namespace, name, version, saved_at, hash) = row.try_into()?;
    Ok(SavedKit {
        namespace,
        name,
        version,
        saved_at,
        hash,
        launcher: from_json(row, 5)?,
        manifest: from_json(row, 6)?,
    })
}

impl Store {
    /// Saves `kit` unless its version exists already, and returns what the store has under that version.
    pub(crate) fn save_kit(&self, kit: SavedKit) -> BoxFuture<Result<SavedKit>> {
        self.write(move |connection| {
            let SavedKit { namespace, name, version, saved_at, hash, launcher, manifest } = kit;
            let sql = format!("SELECT {COLUMNS} FROM kits WHERE namespace = ? AND name = ? AND version = ?");
            if let Some(earlier) = connection.query_row(&sql, [&namespace, &name, &version], saved_kit).optional()? {
                return Ok(earlier);
            }
            let row = params![namespace, name, version, saved_at, hash, to_json(&launcher), to_json(&manifest)];
            let sql = format!("INSERT INTO kits ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING {COLUMNS}");
            connection.query_row(&sql, row, saved_kit)
        })
    }

    /// Lists every version of one kit, or of all, in the order of their names and then of saving.
    pub(crate) fn kits(&self, named: Option<(String, String)>) -> BoxFuture<Result<Vec<SavedKit>>> {
        self.read(move |connection| {
            let sql = format!("SELECT {COLUMNS} FROM kits WHERE ?1 IS NULL OR (namespace = ?1 AND name = ?2) ORDER BY namespace, name, number");
            connection.prepare(&sql)?.query_map(named.unzip(), saved_kit)?.collect()
        })
    }

    pub(crate) fn remove_kit(&self, kit: SavedKit) -> BoxFuture<Result<usize>> {
        self.write(|connection| {
            let sql = "DELETE FROM kits WHERE namespace = ? AND name = ? AND version = ?";
            connection.execute(sql, [kit.namespace, kit.name, kit.version])
        })
    }
}
