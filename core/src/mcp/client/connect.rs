//! One connection to a server, in whichever era it speaks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_lite::future::or;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle_and_ct};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::chatter::WithoutChatter;
use super::tap::{News, Tap};
use super::target::{Target, Way};
use super::trouble::{Trouble, cause, refusal_status};
use super::{Remote, changes};
use crate::mcp::lines::Lines;
use crate::outcome::{Result, ToolError, error};
use crate::process::Child;
use crate::runtime;
use crate::text::clip;

pub(crate) struct Connection {
    pub(super) peer: Peer<RoleClient>,
    pub(super) target: Arc<Target>,
    pub(super) news: Arc<News>,
    child: Option<Child>,
    has_failed: Arc<AtomicBool>,
    stop: CancellationToken,
    stopped: CancellationToken,
    _stops_when_dropped: DropGuard,
}

struct Handler;

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let info = ClientConfig::new(
            ClientCapabilities::default(),
            Implementation::new("toolhaft", env!("CARGO_PKG_VERSION")),
        );
        info.with_protocol_version(ProtocolVersion::V_2025_11_25)
    }
}

/// Why there is no connection, and whether asking in the other era could help.
struct Refusal(ToolError, bool);

impl Connection {
    pub(super) async fn open(target: &Arc<Target>, remote: Weak<Remote>) -> Result<Self> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let (first, second) = match target.way {
            // An older program may ignore a first request that it does not know, or die of it. A stateless
            // one refuses the handshake at once, and over a pipe that era has nothing that we lack.
            Way::Command { .. } => {
                (ClientLifecycleMode::Initialize, ClientLifecycleMode::Discover { preferred_versions })
            }
            Way::Url { .. } => (
                ClientLifecycleMode::Auto { preferred_versions, legacy_version: None },
                ClientLifecycleMode::Initialize,
            ),
        };
        match Self::open_as(target, remote.clone(), first).await {
            Err(Refusal(refusal, true)) => Self::open_as(target, remote, second).await.map_err(|Refusal(other, _)| {
                // The handshake's failure is the telling one.
                if matches!(target.way, Way::Command { .. }) { refusal } else { other }
            }),
            opened => opened.map_err(|Refusal(refusal, _)| refusal),
        }
    }

    async fn open_as(target: &Arc<Target>, remote: Weak<Remote>, era: ClientLifecycleMode) -> Result<Self, Refusal> {
        let (handler, news, stop) = (Handler, Arc::new(News::new(target.passwords.clone())), CancellationToken::new());
        let _stops_when_dropped = stop.clone().drop_guard();
        let (service, child) = match &target.way {
            Way::Command { words, variables, folder } => {
                let unstarted = |problem| {
                    Refusal(error!(Failed, "{target} could not be started in {}: {problem}.", folder.display()), false)
                };
                let folder = std::fs::File::open(folder).map_err(unstarted)?;
                let (child, input, output) =
                    Child::start(words, variables.clone(), Some(folder.into())).map_err(unstarted)?;
                let transport = Tap(
                    Lines::start(WithoutChatter::new(output), input, Default::default()).map_err(unstarted)?,
                    news.clone(),
                );
                (serve_client_with_lifecycle_and_ct(handler, transport, era, stop.child_token()).await, Some(child))
            }
            Way::Url { url, headers, client } => {
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.clone())
                    .max_concurrent_requests(1024)
                    .max_sse_event_size(crate::mcp::lines::MAX_MESSAGE_BYTES);
                // By default it would try for ever to resume the stream of a server that is dead.
                let mut retries = ExponentialBackoff::default();
                (retries.max_times, retries.base_duration) = (Some(2), Duration::from_millis(250));
                // A server that has restarted may have other tools, so it gets a whole new connection.
                (config.retry_config, config.reinit_on_expired_session) = (Arc::new(retries), false);
                let transport = Tap(StreamableHttpClientTransport::with_client(client.clone(), config), news.clone());
                (serve_client_with_lifecycle_and_ct(handler, transport, era, stop.child_token()).await, None)
            }
        };
        let service = match service {
            Ok(service) => service,
            Err(problem) => {
                let is_gone = matches!(
                    problem,
                    ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }
                );
                let lost_child = child.as_ref().filter(|_| is_gone);
                let why = explain(&problem, target, lost_child).await;
                return Err(Refusal(error!(Failed, "{target} was not reached: {why}"), lost_child.is_none()));
            }
        };
        let (peer, stopped, has_failed) =
            (service.peer().clone(), CancellationToken::new(), Arc::<AtomicBool>::default());
        let failure_flag = child.is_none().then(|| has_failed.clone());
        if let Some(listening) = changes::subscribe(peer.clone(), news.clone(), failure_flag).await {
            tokio::spawn(stop.clone().run_until_cancelled_owned(listening));
        }
        tokio::spawn(stop.clone().run_until_cancelled_owned(changes::follow(remote, news.clone())));
        tokio::spawn(run(service, stopped.clone().drop_guard()));
        Ok(Self { peer, target: target.clone(), news, child, has_failed, stop, stopped, _stops_when_dropped })
    }

    pub(super) fn is_live(&self) -> bool {
        !self.has_failed.load(Ordering::Acquire)
            && !self.peer.is_transport_closed()
            && self.child.as_ref().is_none_or(Child::can_speak)
    }

    /// Says what went wrong. Unless the server itself said so, it gives the connection up, though calls on it may finish.
    pub(super) async fn explain(&self, problem: &ServiceError) -> String {
        let is_broken = !matches!(problem, ServiceError::McpError(_)) && refusal_status(problem).is_none();
        self.has_failed.fetch_or(is_broken, Ordering::AcqRel);
        explain(problem, &self.target, self.child.as_ref().filter(|_| is_broken)).await
    }

    pub(super) fn close(&self) -> impl Future<Output = ()> + use<> {
        self.stop.cancel();
        let (stopped, gone) = (self.stopped.clone(), self.child.as_ref().map(Child::stop));
        async move {
            match gone {
                Some(gone) => gone.cancelled().await,
                // Time for the server to be told that the session is over.
                None => {
                    or(stopped.cancelled(), runtime::sleep_until(Some(Instant::now() + Duration::from_secs(1)))).await
                }
            }
        }
    }
}

async fn run(service: RunningService<RoleClient, Handler>, _on_end: DropGuard) {
    let _ = service.waiting().await;
}

async fn explain(problem: &Trouble, target: &Target, lost_child: Option<&Child>) -> String {
    let Some(child) = lost_child else { return format!("{}.", clip(&target.redact(&cause(problem)), 500)) };
    child.stop().cancelled().await;
    format!("it stopped answering.{}", target.redact(&child.last_words()))
}
