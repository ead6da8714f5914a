//! Servers that may be down. The kit starts without them, and keeps trying in the background.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use futures_lite::future::{or, poll_once};

use super::connecting::Connecting;
use super::open_rules::OpenRules;
use crate::log::log;
use crate::mcp::Backoff;
use crate::os::lock;
use crate::outcome::{ErrorCode, Result, ToolError};
use crate::runtime;
use crate::settings::ServerEntry;
use crate::tool::Environment;
use crate::toolkit::{Parts, Toolkit};

/// How long a kit's start waits for such a server. One that takes longer is mounted when it is ready.
const START_TIMEOUT: Duration = Duration::from_secs(10);

/// A server that was not reached in time.
pub(super) struct Absent {
    pub(super) name: Option<String>,
    pub(super) entry: ServerEntry,
    pub(super) prefix: String,
    /// The first attempt, which has failed or still runs.
    pub(super) connecting: Connecting,
}

/// Whether a failure may pass by itself. A mistake in the entry will not.
pub(super) fn may_pass(error: &ToolError) -> bool {
    error.code() != ErrorCode::InvalidArguments
}

/// Gives the server's kit, or else the attempt back.
pub(super) async fn wait_briefly(mut connecting: Connecting, started: Instant) -> Result<Toolkit, Connecting> {
    let time_out = async {
        runtime::sleep_until(Some(started + START_TIMEOUT)).await;
        None
    };
    match or(async { Some((&mut connecting).await) }, time_out).await {
        Some(Ok(kit)) => Ok(kit),
        Some(Err(error)) => Err(Box::pin(async { Err(error) })),
        None => Err(connecting),
    }
}

impl Toolkit {
    /// Mounts each of these servers once it answers, unless the kit has been closed by then.
    pub(super) async fn keep_trying(
        &self,
        servers: Vec<Absent>,
        mounted_prefixes: &[String],
        host: &Environment,
    ) -> Result<()> {
        let prefixes: Vec<_> = servers.iter().map(|server| server.prefix.as_str()).collect();
        let mut rules = OpenRules::default();
        self.0.pipeline.registry.stop_demanding(|pattern| rules.add(pattern, &prefixes, mounted_prefixes));
        let rules = Arc::new(Mutex::new(rules));
        for (number, server) in servers.into_iter().enumerate() {
            let trying = try_until_mounted(Arc::downgrade(&self.0), server, number, rules.clone(), host.clone());
            let mut trying = Box::pin(self.0.pipeline.new_token().run_until_cancelled_owned(trying));
            // The first step logs why the server is missing, which a short-lived program would otherwise not wait for.
            if poll_once(&mut trying).await.is_none() {
                runtime::start()?.spawn(trying);
            }
        }
        Ok(())
    }

    /// The names of the tools that this kit would have if it mounted `server` under `prefix`.
    fn names_with(&self, server: &Self, prefix: &str) -> Vec<String> {
        let mut names = server.0.pipeline.registry.names_where(|_| true);
        names.iter_mut().for_each(|name| name.insert_str(0, prefix));
        names.extend(self.0.pipeline.registry.names_where(|_| true));
        names
    }
}

/// The kit is held only weakly, so that dropping it still closes it.
async fn try_until_mounted(
    outer: Weak<Parts>,
    server: Absent,
    number: usize,
    rules: Arc<Mutex<OpenRules>>,
    host: Environment,
) {
    let Absent { name, entry, prefix, mut connecting } = server;
    let label = name.as_deref().unwrap_or(&prefix);
    let mut backoff = Backoff::new();
    let mut last_problem = None;
    let mut connected = match poll_once(&mut connecting).await {
        Some(connected) => connected,
        None => {
            log!(Warn, "the optional server {label} is slow to start, and will be mounted once it answers");
            connecting.await
        }
    };
    loop {
        let Some(kit) = outer.upgrade().map(Toolkit) else { return };
        let mounted = connected.and_then(|inner| {
            let names = kit.names_with(&inner, &prefix);
            lock(&rules).settle(number, &names)?;
            kit.mount_named(&inner, &entry, name.as_deref())
        });
        let Err(error) = mounted else {
            log!(Info, "the optional server {label} is mounted");
            return;
        };
        // A server that stays down is reported once, and not at every attempt.
        let problem = kit.about_server(name.as_deref(), error);
        if last_problem.as_ref() != Some(&problem) {
            log!(Warn, "an optional server is left out, and will be tried again: {problem}");
            last_problem = Some(problem);
        }
        drop(kit);

        backoff.wait().await;
        let Some(kit) = outer.upgrade().map(Toolkit) else { return };
        let attempt = kit.connect_to(&entry, &host);
        drop(kit);
        connected = async { attempt?.await }.await;
    }
}
