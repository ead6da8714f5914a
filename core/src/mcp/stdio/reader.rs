//! Reads and parses lines on a thread, with a limit on their length.

use std::io::{self, BufRead, BufReader, Read};

use tokio::sync::mpsc;

use super::BUFFER_BYTES;
use crate::mcp::message::MAX_MESSAGE_BYTES;
use crate::runtime;

/// Waking a thread costs about as much as parsing a request, so lines that arrive together are handed over together.
const MAX_BATCH_LINES: usize = 64;

/// A line that is not blank.
pub(in crate::mcp) enum Line<'a> {
    Whole(&'a [u8]),
    /// A line of more than [`MAX_MESSAGE_BYTES`], of which only the two ends were kept.
    TooLong {
        start: &'a [u8],
        end: &'a [u8],
    },
}

/// The parsed lines of an input. The thread reads only a little ahead of [`Self::next`].
pub(in crate::mcp) struct LineReader<T> {
    batches: mpsc::Receiver<Vec<T>>,
    batch: std::vec::IntoIter<T>,
}

impl<T: Send + 'static> LineReader<T> {
    /// Starts the thread. It skips the lines for which `parse` returns `None`.
    pub(in crate::mcp) fn start(
        input: impl Read + Send + 'static,
        parse: fn(Line<'_>) -> Option<T>,
    ) -> io::Result<Self> {
        let (sender, batches) = mpsc::channel(1);
        runtime::spawn_thread("toolhaft-read", move || {
            // An input that cannot be read counts as one that has ended.
            let _ = read_lines(input, parse, &sender);
        })?;
        Ok(Self { batches, batch: Vec::new().into_iter() })
    }

    /// Returns the next line, or `None` at the end of the input. No line is lost if the future is dropped.
    pub(in crate::mcp) async fn next(&mut self) -> Option<T> {
        while self.batch.len() == 0 {
            self.batch = self.batches.recv().await?.into_iter();
        }
        self.batch.next()
    }
}

fn read_lines<T>(input: impl Read, parse: fn(Line<'_>) -> Option<T>, batches: &mpsc::Sender<Vec<T>>) -> io::Result<()> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    let mut batch = Vec::new();
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        if line.len() > MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
            let tail = line.split_off(line.len() - BUFFER_BYTES);
            let end = skip_to_end_of_line(&mut input, tail)?;
            batch.extend(parse(Line::TooLong { start: &line[..BUFFER_BYTES], end: &end }));
        } else if !line.trim_ascii().is_empty() {
            batch.extend(parse(Line::Whole(&line)));
        }
        // Sending can block for long, and the line may be very large.
        drop(line);

        let has_another_line = input.buffer().contains(&b'\n');
        if has_another_line && batch.len() < MAX_BATCH_LINES {
            continue;
        }
        if batches.blocking_send(std::mem::take(&mut batch)).is_err() {
            return Ok(());
        }
    }
}

/// Skips the rest of a line and returns its last bytes. `tail` holds the last bytes that have been read so far.
fn skip_to_end_of_line(input: &mut impl BufRead, mut tail: Vec<u8>) -> io::Result<Vec<u8>> {
    while !tail.ends_with(b"\n") && input.take(BUFFER_BYTES as u64).read_until(b'\n', &mut tail)? > 0 {
        tail.drain(..tail.len() - BUFFER_BYTES);
    }
    Ok(tail)
}
