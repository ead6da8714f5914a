//! Removes what a server prints by mistake from its standard output, so that only its messages are left.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use memchr::memmem::find;

/// Lines are read in pieces of this size, and each line is judged by its first piece.
const PIECE_BYTES: usize = 64 * 1024;

pub(super) struct StrayOutputFilter<R> {
    input: BufReader<R>,
    piece: Cursor<Vec<u8>>,
    is_mid_line: bool,
}

impl<R: Read> StrayOutputFilter<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(PIECE_BYTES, input), piece: Cursor::default(), is_mid_line: false }
    }
}

impl<R: Read> Read for StrayOutputFilter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.fill_buf()?.is_empty() {
            let piece = self.piece.get_mut();
            piece.clear();
            if self.input.by_ref().take(PIECE_BYTES as u64).read_until(b'\n', piece)? == 0 {
                return Ok(0);
            }
            let start = if self.is_mid_line { 0 } else { message_start(piece) };
            self.is_mid_line = !piece.ends_with(b"\n");
            self.piece.set_position(start as u64);
        }
        self.piece.read(buffer)
    }
}

/// Returns how many bytes to skip at the start of a line.
fn message_start(line: &[u8]) -> usize {
    // A whole line that is not JSON-RPC is skipped. A printed record with an `id` would otherwise be taken for a broken
    // response to the call with that id.
    if line.ends_with(b"\n") && find(line, br#""jsonrpc""#).is_none() {
        return line.len();
    }
    // Text that is printed without a newline runs into the next response, so it is cut off. A request that follows
    // other text is not rescued like that, because it is only the server's log of what we sent.
    if line.starts_with(b"{") || find(line, br#""method""#).is_some() {
        return 0;
    }
    find(line, br#"{""#).unwrap_or(0)
}
