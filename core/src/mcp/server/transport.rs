//! The server's stdio transport. It replies to the lines that cannot be parsed, and decides when a request may start.

use std::io;

use futures_lite::future::or;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio_util::sync::CancellationToken;

use super::request_queue::RequestQueue;
use super::roots::RootsVersion;
use crate::mcp::message::{Parsed, is_response, parse_from_client, parse_oversized};
use crate::mcp::stdio::{Line, LineReader, LineWriter};
use crate::os::Stdio;

pub(super) struct StdioTransport {
    reader: LineReader<Incoming>,
    writer: LineWriter,
    queue: RequestQueue<Incoming>,
    roots_version: RootsVersion,
    has_read_everything: bool,
    /// Checks whether the client has closed its end, which can be seen while earlier input is still unread.
    has_client_closed: Box<dyn Fn() -> bool + Send>,
    /// Until the server has sent a request, any response is a stray one. rmcp would end the session over it.
    has_sent_request: bool,
    input_ended: CancellationToken,
}

#[allow(clippy::large_enum_variant, reason = "nearly every line is a message, so a box would save nothing")]
enum Incoming {
    /// A message, and the length of its line.
    Message(ClientJsonRpcMessage, usize),
    /// The error reply to a line that could not be parsed. It is queued like a request, since it adds to the output
    /// too.
    Refusal(Vec<u8>),
}

/// What the transport waits for.
#[allow(clippy::large_enum_variant, reason = "it is never stored")]
enum Event {
    Read(Option<Incoming>),
    QueueChanged,
    OutputClosed,
}

impl StdioTransport {
    pub(super) fn start(stdio: &Stdio, roots_version: RootsVersion) -> io::Result<Self> {
        let input = stdio.input()?;
        let reader = LineReader::start(stdio.input()?, parse_line)?;
        let writer = LineWriter::start(stdio.output()?)?;
        Ok(Self {
            queue: RequestQueue::new(writer.backlog.clone()),
            reader,
            writer,
            roots_version,
            has_read_everything: false,
            has_client_closed: Box::new(move || input.has_hung_up()),
            has_sent_request: false,
            input_ended: CancellationToken::new(),
        })
    }

    /// Returns a token that is cancelled once the last request has been passed to rmcp.
    pub(super) fn input_ended(&self) -> CancellationToken {
        self.input_ended.clone()
    }

    /// Returns a token that is cancelled once all output has been written, or no more can be.
    pub(super) fn output_closed(&self) -> CancellationToken {
        self.writer.closed.clone()
    }

    /// Returns the next line that may be acted on, or `None` at the end. No line is lost if the future is dropped.
    async fn next_incoming(&mut self) -> Option<Incoming> {
        loop {
            if let Some(request) = self.queue.pop() {
                return Some(request);
            }
            if self.is_finished() {
                return None;
            }
            match self.next_event().await {
                Event::OutputClosed => return None,
                Event::QueueChanged => {}
                Event::Read(None) => self.has_read_everything = true,
                Event::Read(Some(incoming)) => match &incoming {
                    Incoming::Refusal(reply) => self.queue.push(None, reply.len(), incoming),
                    Incoming::Message(JsonRpcMessage::Request(request), bytes) => {
                        self.queue.push(Some(request.id.clone()), *bytes, incoming);
                    }
                    Incoming::Message(message, _) => {
                        if let JsonRpcMessage::Notification(message) = message
                            && let ClientNotification::CancelledNotification(cancellation) = &message.notification
                            && let Some(id) = &cancellation.params.request_id
                        {
                            self.queue.cancel(id);
                        }
                        return Some(incoming);
                    }
                },
            }
        }
    }

    /// Whether no further request will start. A client that has closed its end and stalled loses its queued requests.
    fn is_finished(&mut self) -> bool {
        if self.has_read_everything && self.queue.is_empty() {
            return true;
        }
        self.queue.is_client_stalled() && (self.has_read_everything || (self.has_client_closed)())
    }

    /// A response frees the queue too, but needs no event: rmcp drops this future to call `send`, and then starts over.
    async fn next_event(&mut self) -> Event {
        let may_read = !self.has_read_everything && !self.queue.is_full();
        let read = async {
            if !may_read {
                return std::future::pending().await;
            }
            Event::Read(self.reader.next().await)
        };
        let output_closed = async {
            self.writer.closed.cancelled().await;
            Event::OutputClosed
        };
        let queue_changed = async {
            self.queue.changed().await;
            Event::QueueChanged
        };
        or(read, or(output_closed, queue_changed)).await
    }
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        match &message {
            JsonRpcMessage::Request(_) => self.has_sent_request = true,
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => self.queue.record_response(),
            JsonRpcMessage::Notification(_) => {}
        }
        self.writer.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while let Some(incoming) = self.next_incoming().await {
            match incoming {
                Incoming::Refusal(reply) => {
                    self.writer.queue(reply);
                    self.queue.record_response();
                }
                Incoming::Message(message, _) if is_response(&message) && !self.has_sent_request => {}
                Incoming::Message(message, _) => {
                    self.roots_version.observe(&message);
                    return Some(message);
                }
            }
        }
        self.input_ended.cancel();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn parse_line(line: Line<'_>) -> Option<Incoming> {
    let (parsed, bytes) = match line {
        Line::Whole(line) => (parse_from_client(line), line.len()),
        // Only a short error is kept of such a line.
        Line::TooLong { start, end } => (parse_oversized(start, end), 0),
    };
    match parsed {
        Parsed::Message(message) => Some(Incoming::Message(message, bytes)),
        Parsed::Refused(error) => Some(Incoming::Refusal(error.to_string().into_bytes())),
        Parsed::Ignored => None,
    }
}
