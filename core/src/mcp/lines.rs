//! MCP's stdio transport, for either side: one JSON message on each line.
//!
//! It is ours rather than rmcp's so that it works on pipes, sockets and files alike, bounds a
//! message's size, and leaves nobody waiting on a line that cannot be read.

use std::io::{self, BufRead, BufReader, Read, Write};

use futures_lite::future::or;
use rmcp::model::{JsonRpcMessage, RequestId};
use rmcp::service::{RxJsonRpcMessage, ServiceRole, TxJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::held::Held;
use super::message::{oversized, parse, parse_from_server};
use super::outbox::Outbox;
use crate::runtime;

pub(super) const MAX_MESSAGE_BYTES: usize = 160 * 1024 * 1024;
const BUFFER: usize = 64 * 1024;
const QUEUE: usize = 16;

type Filter<Role> = Box<dyn FnMut(RxJsonRpcMessage<Role>) -> Option<RxJsonRpcMessage<Role>> + Send>;

/// A side's faster ways with its commonest messages.
pub(super) struct Codec<Role: ServiceRole> {
    /// What it does not take is left to [`parse`].
    pub(super) read: fn(&[u8]) -> Option<RxJsonRpcMessage<Role>>,
    pub(super) write: fn(TxJsonRpcMessage<Role>) -> serde_json::Result<Vec<u8>>,
}

impl<Role: ServiceRole> Default for Codec<Role> {
    fn default() -> Self {
        Self { read: |_| None, write: |message| serde_json::to_vec(&message) }
    }
}

/// A line that was read: a message, or the reply that refuses it.
type Arrival<Role> = Result<RxJsonRpcMessage<Role>, Vec<u8>>;

pub(super) struct Lines<Role: ServiceRole> {
    /// Each comes with the length of its line.
    incoming: mpsc::Receiver<(Arrival<Role>, usize)>,
    has_input_ended: bool,
    held: Held<Arrival<Role>>,
    pub(super) outgoing: Outbox,
    codec: Codec<Role>,
    /// Until then any answer is a stray one, which would end a server that waits for its first request.
    has_asked: bool,
    /// Sees the messages before rmcp does, and may keep one.
    pub(super) on_arrival: Filter<Role>,
    /// Says whether the input has been closed, behind what is not being read.
    pub(super) is_input_closed: Box<dyn Fn() -> bool + Send>,
    /// Cancelled when the other side closes its reading end, or once the last of its requests has been handed on.
    pub(super) hung_up: CancellationToken,
    /// Cancelled once this and every copy of `outgoing` are dropped, and all output is written.
    pub(super) written: CancellationToken,
}

impl<Role: ServiceRole> Lines<Role> {
    pub(super) fn start(
        input: impl Read + Send + 'static,
        output: impl Write + Send + 'static,
        codec: Codec<Role>,
    ) -> io::Result<Self> {
        let (received, incoming) = mpsc::channel(QUEUE);
        let (outgoing, write) = Outbox::new(output);
        let (hung_up, written) = (CancellationToken::new(), CancellationToken::new());
        runtime::spawn_thread("toolhaft-read", move || drop(read_messages::<Role>(input, codec.read, &received)))?;
        let on_end = [&hung_up, &written].map(|token| token.clone().drop_guard());
        runtime::spawn_thread("toolhaft-write", move || {
            let _ = write();
            drop(on_end);
        })?;
        Ok(Self {
            incoming,
            has_input_ended: false,
            held: Held::new(outgoing.backlog.clone()),
            outgoing,
            codec,
            has_asked: false,
            on_arrival: Box::new(Some),
            is_input_closed: Box::new(|| false),
            hung_up,
            written,
        })
    }

    /// The next line that may be acted on, or `None` at the end. No line is lost if the future is dropped.
    async fn next_arrival(&mut self) -> Option<Arrival<Role>> {
        loop {
            if let Some(request) = self.held.pop() {
                return Some(request);
            }
            let is_abandoned = self.held.is_stalled() && (self.has_input_ended || (self.is_input_closed)());
            if is_abandoned || (self.has_input_ended && self.held.is_empty()) {
                return None;
            }
            let may_read = !self.has_input_ended && !self.held.is_full();
            let changed = self.held.changed();
            let read =
                async { if may_read { Woken::Read(self.incoming.recv().await) } else { std::future::pending().await } };
            let changed = async {
                changed.await;
                Woken::Changed
            };
            let unheard = async {
                self.outgoing.closed().await;
                Woken::Unheard
            };
            match or(read, or(unheard, changed)).await {
                Woken::Unheard => return None,
                Woken::Changed => {}
                Woken::Read(None) => self.has_input_ended = true,
                Woken::Read(Some((arrival, bytes))) => match &arrival {
                    // A client that waited for its own writing could leave both sides waiting.
                    _ if Role::IS_CLIENT => return Some(arrival),
                    Ok(JsonRpcMessage::Request(request)) => self.held.push(Some(request.id.clone()), bytes, arrival),
                    Err(reply) => self.held.push(None, reply.len(), arrival),
                    Ok(message) => {
                        if !self.held.is_empty()
                            && let Some(id) = cancelled_request(message)
                        {
                            self.held.cancel(&id);
                        }
                        return Some(arrival);
                    }
                },
            }
        }
    }
}

enum Woken<Line> {
    Read(Option<Line>),
    Changed,
    /// Nothing more can be written.
    Unheard,
}

impl<Role: ServiceRole> Transport<Role> for Lines<Role> {
    type Error = io::Error;

    fn send(&mut self, message: TxJsonRpcMessage<Role>) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.has_asked |= matches!(message, JsonRpcMessage::Request(_));
        let is_answer = is_answer(&message);
        let sent = (self.codec.write)(message).map(|line| {
            if is_answer {
                self.outgoing.answer(line);
                return None;
            }
            Some(self.outgoing.tell(line))
        });
        async move {
            if let Some(caught_up) = sent? {
                caught_up.await;
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<Role>> {
        while let Some(arrival) = self.next_arrival().await {
            match arrival {
                Err(reply) => self.outgoing.answer(reply),
                Ok(message) if is_answer(&message) && !self.has_asked => {}
                Ok(message) => {
                    if let Some(message) = (self.on_arrival)(message) {
                        return Some(message);
                    }
                }
            }
        }
        self.hung_up.cancel();
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn is_answer<Request, Response, Notification>(message: &JsonRpcMessage<Request, Response, Notification>) -> bool {
    matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
}

fn cancelled_request(message: &impl serde::Serialize) -> Option<RequestId> {
    let mut message = serde_json::to_value(message).ok()?;
    if message["method"] != "notifications/cancelled" {
        return None;
    }
    serde_json::from_value(message["params"]["requestId"].take()).ok()
}

fn read_messages<Role: ServiceRole>(
    input: impl Read,
    quick: fn(&[u8]) -> Option<RxJsonRpcMessage<Role>>,
    received: &mpsc::Sender<(Arrival<Role>, usize)>,
) -> io::Result<()> {
    let mut input = BufReader::with_capacity(BUFFER, input);
    loop {
        let mut line = Vec::with_capacity(256);
        if input.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let message = if line.len() > MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
            let end = end_of_line(&mut input, line.split_off(line.len() - BUFFER))?;
            oversized(&line[..BUFFER], &end, MAX_MESSAGE_BYTES)
        } else if line.trim_ascii().is_empty() {
            continue;
        } else if let Some(message) = quick(&line) {
            Ok(Some(message))
        } else if Role::IS_CLIENT {
            parse_from_server(&line)
        } else {
            parse(&line)
        };
        // For a client, an answer that cannot be read is that call's error. Other lines are a server's stray prints.
        let message = message.or_else(|reply| match Role::IS_CLIENT {
            true => {
                Ok(parse(&reply).ok().flatten().filter(|_| memchr::memmem::find(&reply, br#""id":null"#).is_none()))
            }
            false => Err(reply),
        });
        if let Some(arrival) = message.transpose()
            && received.blocking_send((arrival, line.len())).is_err()
        {
            return Ok(());
        }
    }
}

/// Skips the rest of a line, of which `kept` was read last, and gives its last bytes.
fn end_of_line(input: &mut impl BufRead, mut kept: Vec<u8>) -> io::Result<Vec<u8>> {
    while !kept.ends_with(b"\n") && input.take(BUFFER as u64).read_until(b'\n', &mut kept)? > 0 {
        kept.drain(..kept.len() - BUFFER);
    }
    Ok(kept)
}
