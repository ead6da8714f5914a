//! Opens and closes one connection to a server, with a handshake or stateless, whichever the server speaks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use futures_lite::future::or;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationCapability,
    FormElicitationCapability, Implementation, ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, RequestContext, serve_client_with_lifecycle_and_ct};
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient, ServiceError};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::errors::{describe_cause, refusal_status};
use super::notifications::{Notifications, ObservedTransport};
use super::stdio::ChildTransport;
use super::target::{Address, Target};
use super::transport::AnyTransport;
use super::{Remote, app, changes};
use crate::outcome::{Result, ToolError, error};
use crate::process::Child;
use crate::runtime;
use crate::text::clip;

/// How long closing waits for an HTTP server to be told that the session is over.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    pub(super) peer: Peer<RoleClient>,
    pub(super) target: Arc<Target>,
    pub(super) notifications: Arc<Notifications>,
    /// The server's process, unless it is reached over HTTP.
    child: Option<Child>,
    has_failed: Arc<AtomicBool>,
    /// The user of the first call, and whether any other has called since.
    first_user: OnceLock<Option<String>>,
    has_several_users: AtomicBool,
    stop: CancellationToken,
    stopped: CancellationToken,
    _stop_on_drop: DropGuard,
}

/// Introduces the client. It declares no capability, except elicitation to an app.
struct Handler {
    /// This is set for an app, whose requests for approval are passed on. Any other server's are refused.
    app: Option<Arc<Notifications>>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let implementation = Implementation::new("toolhaft", env!("CARGO_PKG_VERSION"));
        let mut capabilities = ClientCapabilities::default();
        if self.app.is_some() {
            capabilities.elicitation = Some(ElicitationCapability::new().with_form(FormElicitationCapability::new()));
        }
        let config = ClientConfig::new(capabilities, implementation);
        config.with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        request: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let declined = ElicitResult::new(ElicitationAction::Decline);
        let Some(notifications) = &self.app else { return Ok(declined) };
        let answer = Box::pin(app::approve(notifications, request.meta.get(crate::mcp::app::KEY)));
        Ok(request.ct.run_until_cancelled(answer).await.flatten().unwrap_or(declined))
    }
}

struct OpenError {
    error: ToolError,
    /// Whether trying the other protocol versions could help.
    may_retry: bool,
}

impl Connection {
    pub(super) async fn open(target: &Arc<Target>, remote: Weak<Remote>) -> Result<Self> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let is_command = matches!(target.address, Address::Command { .. });
        // A program gets the handshake first. An older one may ignore a first request that it does not know, or die of
        // it, whereas a stateless one refuses the handshake at once. Over a pipe, being stateless gains nothing.
        let (first_mode, second_mode) = if is_command {
            (ClientLifecycleMode::Initialize, ClientLifecycleMode::Discover { preferred_versions })
        } else {
            (ClientLifecycleMode::Auto { preferred_versions, legacy_version: None }, ClientLifecycleMode::Initialize)
        };
        let first = match Self::open_as(target, remote.clone(), first_mode).await {
            Ok(connection) => return Ok(connection),
            Err(first) if !first.may_retry => return Err(first.error),
            Err(first) => first,
        };
        match Self::open_as(target, remote, second_mode).await {
            Ok(connection) => Ok(connection),
            // Of the two errors, the handshake's says more.
            Err(_) if is_command => Err(first.error),
            Err(second) => Err(second.error),
        }
    }

    async fn open_as(target: &Arc<Target>, remote: Weak<Remote>, mode: ClientLifecycleMode) -> Result<Self, OpenError> {
        let notifications = Arc::new(Notifications::new(target.clone()));
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        let (inner, child) = match &target.address {
            Address::Command { launcher, words, variables, folder } => {
                let cannot_start = |problem| OpenError {
                    error: error!(Failed, "{target} could not be started in {}: {problem}.", folder.display()),
                    may_retry: false,
                };
                let source = target.clone();
                let on_stderr = move |line: &str| source.log_stderr(line);
                let started = Child::start(*launcher, words, variables, folder, on_stderr);
                let (child, stdin, stdout) = started.map_err(cannot_start)?;
                let inner = ChildTransport::start(&child, stdin, stdout).map_err(cannot_start)?;
                (AnyTransport::Child(inner), Some(child))
            }
            Address::Url { url, headers, client } => (AnyTransport::Http(client.transport(url, headers)), None),
        };
        let transport = ObservedTransport { inner, notifications: notifications.clone() };
        let handler = Handler { app: target.app.as_ref().map(|_| notifications.clone()) };
        let serving = Box::pin(serve_client_with_lifecycle_and_ct(handler, transport, mode, stop.child_token()));
        let service = match &target.app {
            Some(_) => runtime::on_one_worker(serving).map_err(|error| OpenError { error, may_retry: false })?.await,
            None => serving.await,
        };
        let service = match service {
            Ok(service) => service,
            Err(error) => return Err(open_error(&error, target, child.as_ref()).await),
        };

        let connection = Self {
            peer: service.peer().clone(),
            target: target.clone(),
            notifications,
            child,
            has_failed: Arc::default(),
            first_user: OnceLock::new(),
            has_several_users: AtomicBool::new(false),
            stop,
            stopped: CancellationToken::new(),
            _stop_on_drop,
        };
        connection.follow_tool_changes(remote).await;
        let signal_stopped = connection.stopped.clone().drop_guard();
        tokio::spawn(async move {
            let _ = service.waiting().await;
            drop(signal_stopped);
        });
        Ok(connection)
    }

    /// Starts the tasks that keep the list of tools up to date. They end with the connection.
    async fn follow_tool_changes(&self, remote: Weak<Remote>) {
        if changes::needs_subscription(&self.peer) {
            let first_attempt = changes::subscribe(&self.peer).await;
            let (peer, notifications) = (self.peer.clone(), self.notifications.clone());
            let has_failed = self.has_failed.clone();
            let is_http = self.child.is_none();
            tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
                changes::stay_subscribed(first_attempt, &peer, &notifications.tool_list).await;
                // Over HTTP, the end of this stream is the only sign that a stateless server has restarted.
                if is_http {
                    has_failed.store(true, Ordering::Release);
                }
            }));
        }
        let refresh = changes::refresh_on_change(remote, self.notifications.clone());
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(refresh));
    }

    pub(super) fn is_live(&self) -> bool {
        !self.has_failed.load(Ordering::Acquire)
            && !self.peer.is_transport_closed()
            && self.child.as_ref().is_none_or(Child::is_output_open)
    }

    /// Notes that a call is about to be made for `user`.
    pub(super) fn add_user(&self, user: &Option<String>) {
        if self.first_user.get_or_init(|| user.clone()) != user {
            self.has_several_users.store(true, Ordering::Release);
        }
    }

    /// Describes why a request failed, and gives the connection up unless the server itself refused the request.
    ///
    /// Other calls on a connection that has been given up may still finish. A child's last output may be about any of
    /// its users, so one of several is shown that only if it `may_see_all`.
    pub(super) async fn handle_failure(&self, error: &ServiceError, may_see_all: bool) -> String {
        let was_refused = matches!(error, ServiceError::McpError(_)) || refusal_status(error).is_some();
        if !was_refused {
            self.has_failed.store(true, Ordering::Release);
            if let Some(child) = &self.child {
                let may_quote = may_see_all || !self.has_several_users.load(Ordering::Acquire);
                return stop_and_describe(child, &self.target, may_quote).await;
            }
        }
        describe(error, &self.target)
    }

    /// Ends the connection. The future waits until a child's processes are gone, or an HTTP server has been told.
    pub(super) fn close(&self) -> impl Future<Output = ()> + use<> {
        self.stop.cancel();
        let child_gone = self.child.as_ref().map(Child::stop);
        let stopped = self.stopped.clone();
        async move {
            match child_gone {
                Some(child_gone) => child_gone.cancelled().await,
                None => or(stopped.cancelled(), runtime::sleep_until(Some(Instant::now() + CLOSE_TIMEOUT))).await,
            }
        }
    }
}

async fn open_error(error: &ClientInitializeError, target: &Target, child: Option<&Child>) -> OpenError {
    let is_closed =
        matches!(error, ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. });
    let (reason, may_retry) = match child {
        Some(child) if is_closed => (stop_and_describe(child, target, true).await, false),
        _ => (describe(error, target), true),
    };
    OpenError { error: error!(Failed, "{target} was not reached: {reason}"), may_retry }
}

fn describe(error: &(dyn std::error::Error + 'static), target: &Target) -> String {
    format!("{}.", clip(&target.redact(&describe_cause(error)), 500))
}

/// Ends a child that has stopped answering, and describes how it ended and what it last wrote to standard error.
async fn stop_and_describe(child: &Child, target: &Target, may_quote: bool) -> String {
    child.stop().cancelled().await;
    format!("it stopped answering.{}", target.redact(&child.diagnostics(may_quote)))
}
