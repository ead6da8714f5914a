//! The connection to Temporal, its errors, and our names there.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use temporalio_client::errors::ClientConnectError;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request, Response, Status};
use temporalio_client::{ClientTlsOptions, Connection, ConnectionOptions, RetryOptions, TlsOptions, Url};
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueKind;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::os::{PerProcess, lock};
use crate::outcome::{ErrorCode, Result, ToolError, error};
use crate::runtime;
use crate::settings::{Seconds, TaskConfig, TemporalConfig};
use crate::text::clip;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Stands for "no limit". The server keeps a timer until it is due, even for what has ended.
pub(super) const A_MONTH: Duration = Duration::from_secs(30 * 24 * 3600);
/// How long we wait for the server's lists to show what we wrote.
pub(super) const LONGEST_LAG: Duration = Duration::from_secs(5);
pub(super) const MAX_PARALLEL_REQUESTS: usize = 16;
pub(super) const PAGE: i32 = 1000;

pub(super) struct Server {
    config: TemporalConfig,
    pub(super) lease: Duration,
    pub(super) retention: Seconds,
    /// Each process has its own, since a forked child must neither use nor close its parent's.
    connection: PerProcess<Mutex<Arc<OnceCell<Connection>>>>,
    /// The tasks that this process has just deferred, which lists may not show yet.
    pub(super) unlisted: PerProcess<Mutex<Vec<(Instant, String)>>>,
}

impl Server {
    pub(super) fn new(config: TemporalConfig, tasks: &TaskConfig) -> Self {
        let (connection, unlisted) = Default::default();
        Self { config, lease: tasks.lease.duration(), retention: tasks.retention, connection, unlisted }
    }

    pub(super) fn namespace(&self) -> String {
        self.config.namespace().into()
    }

    /// What every id and queue of ours starts with.
    pub(super) fn prefix(&self) -> String {
        format!("{}/", self.config.task_queue())
    }

    /// Returns the server's name for a call or a task.
    ///
    /// Our ids are short. A caller's unknown id is cut, since the server would call a very long one invalid where we
    /// want "not found".
    pub(super) fn name_of(&self, id: &str) -> String {
        self.prefix() + &escape(&clip(id, 200))
    }

    pub(super) fn own_id(&self, name: &str) -> String {
        name.strip_prefix(&self.prefix()).unwrap_or(name).into()
    }

    /// Returns the queue for `path`, which is a kit's full name or else a word that no kit's name can be.
    pub(super) fn queue(&self, path: &str) -> TaskQueue {
        let name = self.prefix() + &path.split('/').map(escape).collect::<Vec<_>>().join("/");
        TaskQueue { name, kind: TaskQueueKind::Normal.into(), ..Default::default() }
    }

    pub(super) fn disconnect(&self) {
        if let Some(connection) = self.connection.existing() {
            *lock(connection) = Arc::default();
        }
    }

    /// Returns the connection, making it at the first use. After that it connects again by itself.
    pub(super) async fn client(&self) -> Result<Connection> {
        // Requests that come together wait for one connection, instead of each making its own.
        let cell = lock(self.connection.get()).clone();
        let connecting = cell.get_or_try_init(|| self.connect());
        let connected = timeout(REQUEST_TIMEOUT, connecting).await.map_err(|_| self.timed_out())?;
        connected.cloned()
    }

    async fn connect(&self) -> Result<Connection> {
        let mut connection = Connection::connect(self.options()?).await.map_err(|problem| match problem {
            ClientConnectError::SystemInfoCallError(status) => self.refusal(&status),
            other => self.unreachable(&other),
        })?;
        // The namespace is checked now, because later a missing one would look like a missing task.
        let request = DescribeNamespaceRequest { namespace: self.namespace(), ..Default::default() };
        let describe = connection.describe_namespace(Request::new(request));
        if self.request_optional(Code::NotFound, describe).await?.is_none() {
            let address = &self.config.address.authority;
            return Err(error!(Failed, "Temporal at {address} has no namespace `{}`.", self.namespace()));
        }
        Ok(connection)
    }

    fn options(&self) -> Result<ConnectionOptions> {
        let read = |path: &PathBuf| {
            std::fs::read(path)
                .map_err(|problem| error!(Failed, "`tasks.temporal.tls`: cannot read {}: {problem}.", path.display()))
        };
        let tls = self.config.tls().map(|files| {
            let identity = files.cert.as_ref().zip(files.key.as_ref()).map(|(cert, key)| {
                Result::<_>::Ok(
                    ClientTlsOptions::builder().client_cert(read(cert)?).client_private_key(read(key)?).build(),
                )
            });
            let options = TlsOptions::builder()
                .maybe_server_root_ca_cert(files.ca.as_ref().map(read).transpose()?)
                .maybe_domain(files.server_name)
                .maybe_client_tls_options(identity.transpose()?);
            Result::<_>::Ok(options.build())
        });
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, self.config.address.authority);
        Ok(ConnectionOptions::new(Url::parse(&url).map_err(|problem| self.unreachable(&problem))?)
            .identity(identity())
            .maybe_tls_options(tls.transpose()?)
            .maybe_api_key(self.config.api_key())
            // Temporal Cloud routes a key by this, also for requests that name no namespace.
            .headers([("temporal-namespace".into(), self.namespace())].into())
            .retry_options(RetryOptions::builder().max_elapsed_time(Some(Duration::from_secs(4))).build())
            // Balancing would also use those of a name's addresses where nothing listens, such as ::1 for localhost.
            .dns_load_balancing(None)
            .build())
    }

    /// Awaits a request within the time limit, and describes its failure.
    pub(super) async fn request<T>(&self, asked: impl Future<Output = Result<Response<T>, Status>>) -> Result<T> {
        let answer = timeout(REQUEST_TIMEOUT, asked).await.map_err(|_| self.timed_out())?;
        answer.map(Response::into_inner).map_err(|status| self.refusal(&status))
    }

    /// Like [`Self::request`], but returns `None` if the server refuses with the `expected` code.
    pub(super) async fn request_optional<T>(
        &self,
        expected: Code,
        asked: impl Future<Output = Result<Response<T>, Status>>,
    ) -> Result<Option<T>> {
        let lenient = async {
            match asked.await {
                Err(status) if status.code() == expected => Ok(Response::new(None)),
                other => other.map(|response| response.map(Some)),
            }
        };
        self.request(lenient).await
    }

    /// Describes the server's refusal. Only one that may be temporary gets the code `failed`, which callers retry.
    pub(super) fn refusal(&self, status: &Status) -> ToolError {
        let (code, advice) = match status.code() {
            _ if std::error::Error::source(status).is_some() => return self.unreachable(status),
            Code::Unauthenticated | Code::PermissionDenied => (ErrorCode::Denied, " Check `api_key` and `tls`."),
            Code::Unimplemented => {
                (ErrorCode::Unsupported, " Tasks need Temporal 1.31 or later, with standalone activities turned on.")
            }
            Code::InvalidArgument => (ErrorCode::InvalidArguments, ""),
            _ => (ErrorCode::Failed, ""),
        };
        let mut said = status.message().to_owned();
        if let Some(key) = self.config.api_key() {
            said = said.replace(key, "[redacted]");
        }
        let said = clip(said.trim_end_matches('.'), 500);
        let address = &self.config.address.authority;
        ToolError::new(code, format!("Temporal at {address} refused a request ({:?}): {said}.{advice}", status.code()))
    }

    fn unreachable(&self, problem: &dyn std::error::Error) -> ToolError {
        let mut cause = problem;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        let address = &self.config.address.authority;
        error!(Failed, "cannot reach Temporal at {address}: {cause}. Check that it runs, and `address` and `tls`.")
    }

    fn timed_out(&self) -> ToolError {
        self.unreachable(&std::io::Error::other(format!("no answer in {} seconds", REQUEST_TIMEOUT.as_secs())))
    }
}

pub(super) fn identity() -> String {
    format!("{}@{}", std::process::id(), crate::os::host_name())
}

/// Makes the id by which the server knows a request that is sent again.
pub(super) fn request_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// Percent-encodes `name`, so that it needs no quoting in a query.
pub(super) fn escape(name: &str) -> String {
    const SPECIAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
    utf8_percent_encode(name, SPECIAL).to_string()
}

/// Waits until a list shows what has been written. The write stands whether or not it does.
pub(super) async fn wait_until_listed<F: Future<Output = Result<bool>>>(is_listed: impl Fn() -> F) {
    let looking = async {
        let mut pause = Duration::from_millis(5);
        while is_listed().await == Ok(false) {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(200));
        }
    };
    let _ = timeout(LONGEST_LAG, looking).await;
}

/// Reads side by side, and gives what was found, in order.
pub(super) async fn gather<T: Send + 'static>(
    reads: Vec<impl Future<Output = Result<Option<T>>> + Send + 'static>,
) -> Result<Vec<T>> {
    let mut running = JoinSet::new();
    for (index, read) in reads.into_iter().enumerate() {
        running.spawn(async move { Ok((index, read.await?)) });
    }
    let mut found = std::collections::BTreeMap::new();
    while let Some(read) = running.join_next().await {
        let (index, value) = runtime::task_result(read)?;
        found.insert(index, value);
    }
    Ok(found.into_values().flatten().collect())
}
