//! Passes the core's log records to Python's `logging`, on a thread of Python's.

use std::sync::{Arc, LazyLock};

use pyo3::prelude::*;
use toolhaft::host::{LogLevel, LogQueue};

pub(crate) static QUEUE: LazyLock<Arc<LogQueue>> = LazyLock::new(Arc::default);

/// Starts to keep records for Python. Those at the level `debug` cost every call, so they are made only if wanted.
#[pyfunction]
pub(crate) fn keep_logs(wants_debug: bool) {
    QUEUE.listen(if wants_debug { LogLevel::Debug } else { LogLevel::Info });
}

/// Logs the records that wait.
pub(crate) fn flush(py: Python<'_>) -> PyResult<()> {
    for record in QUEUE.take() {
        let arguments = (record.level.to_string(), record.message, record.time);
        py.import("toolhaft._logs")?.call_method1("write", arguments)?;
    }
    Ok(())
}
