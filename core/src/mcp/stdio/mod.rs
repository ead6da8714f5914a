//! The parts of MCP's stdio transport that the server and the client share. Each message is one line of JSON.
//!
//! rmcp has such a transport, but it does not answer a line that is not JSON, leaves the id out when it refuses a
//! malformed request, and keeps starting requests for a client that does not read their responses.
//!
//! The reader and the writer each have a thread, because blocking I/O works on pipes, sockets and files alike.

mod reader;
mod writer;

pub(super) use reader::{Line, LineReader};
pub(super) use writer::{Backlog, LineWriter};

const BUFFER_BYTES: usize = 64 * 1024;
