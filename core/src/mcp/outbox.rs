//! The lines that wait to be written, and how far behind their reader is.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_lite::future::or;
use tokio::sync::{Notify, mpsc};

const BUFFER: usize = 64 * 1024;
/// With more than this waiting to be written, the reader is behind.
const MAX_UNWRITTEN_BYTES: u64 = 1024 * 1024;

#[derive(Default)]
pub(super) struct Backlog {
    queued_bytes: AtomicU64,
    written_bytes: AtomicU64,
    answers: AtomicU64,
    /// Told whenever a line has been written or a request answered.
    changed: Notify,
}

impl Backlog {
    pub(super) fn is_behind(&self) -> bool {
        let written = self.written_bytes();
        self.queued_bytes.load(Ordering::Acquire) - written > MAX_UNWRITTEN_BYTES
    }

    pub(super) fn written_bytes(&self) -> u64 {
        self.written_bytes.load(Ordering::Acquire)
    }

    async fn caught_up(&self) {
        self.until(|| !self.is_behind()).await;
    }

    pub(super) async fn until(&self, is_met: impl Fn() -> bool) {
        loop {
            // It is made first, so that it hears of a change that comes during the check.
            let changed = self.changed.notified();
            if is_met() {
                return;
            }
            changed.await;
        }
    }

    /// How many requests have been answered so far.
    pub(super) fn answers(&self) -> u64 {
        self.answers.load(Ordering::Acquire)
    }
}

/// The queue has no limit, since an answer takes up memory wherever it waits. It is the requests that are held back.
#[derive(Clone)]
pub(super) struct Outbox {
    lines: mpsc::UnboundedSender<Vec<u8>>,
    pub(super) backlog: Arc<Backlog>,
}

impl Outbox {
    /// Also gives the work of a thread that writes to `output`, until every copy of this is dropped.
    pub(super) fn new(output: impl Write) -> (Self, impl FnOnce() -> io::Result<()>) {
        let (lines, to_write) = mpsc::unbounded_channel();
        let backlog = Arc::<Backlog>::default();
        (Self { lines, backlog: backlog.clone() }, move || write_lines(output, to_write, &backlog))
    }

    /// A reader that has gone away is noticed through [`Self::closed`].
    pub(super) fn answer(&self, line: Vec<u8>) {
        self.queue(line);
        self.backlog.answers.fetch_add(1, Ordering::AcqRel);
        self.backlog.changed.notify_waiters();
    }

    /// Sends what is not an answer. The result waits while the reader is behind, which slows a call's progress down.
    pub(super) fn tell(&self, line: Vec<u8>) -> impl Future<Output = ()> + use<> {
        self.queue(line);
        let outbox = self.clone();
        async move { or(outbox.backlog.caught_up(), outbox.closed()).await }
    }

    fn queue(&self, mut line: Vec<u8>) {
        line.push(b'\n');
        self.backlog.queued_bytes.fetch_add(line.len() as u64, Ordering::AcqRel);
        let _ = self.lines.send(line);
    }

    /// Returns once nothing more can be written.
    pub(super) async fn closed(&self) {
        self.lines.closed().await;
    }
}

fn write_lines(output: impl Write, mut lines: mpsc::UnboundedReceiver<Vec<u8>>, backlog: &Backlog) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER, output);
    while let Some(line) = lines.blocking_recv() {
        // In pieces, so that a slow reader of a long line is not taken for one that has stopped.
        for piece in line.chunks(BUFFER) {
            output.write_all(piece)?;
            backlog.written_bytes.fetch_add(piece.len() as u64, Ordering::AcqRel);
        }
        if lines.is_empty() {
            output.flush()?;
        }
        backlog.changed.notify_waiters();
    }
    output.flush()
}
