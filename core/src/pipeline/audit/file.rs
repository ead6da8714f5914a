//! The file that the setting `audit_log` names.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::log::log;
use crate::outcome::SetupError;

pub(in crate::pipeline) struct AuditLog {
    file: File,
    /// The last line could not be written.
    is_failing: AtomicBool,
}

impl AuditLog {
    pub(in crate::pipeline) fn open(path: &Path) -> Result<Self, SetupError> {
        let file = open_for_appending(path).map_err(|error| {
            SetupError(format!("settings: `audit_log`: cannot write to {}: {error}.", path.display()))
        })?;
        Ok(Self { file, is_failing: false.into() })
    }

    pub(super) fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Acquire)
    }

    pub(super) fn append(&self, record: &Value) {
        // The line is one write to a file in append mode, so lines from several processes do not mix.
        let written = (&self.file).write_all(format!("{record}\n").as_bytes());
        let was_failing = self.is_failing.swap(written.is_err(), Ordering::AcqRel);
        match written {
            Err(error) if !was_failing => log!(Error, "the audit log cannot be written, so calls are refused: {error}"),
            Ok(()) if was_failing => log!(Info, "the audit log can be written again"),
            _ => {}
        }
    }
}

fn open_for_appending(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        std::fs::create_dir_all(folder)?;
    }
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    crate::os::user::private_file_options().append(true).create(true).open(path)
}
