//! Tracks the HTTP sessions of clients that use the handshake: who owns each, and which to end at the limit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::transport::streamable_http_server::session::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;

use super::quota::Full;
use crate::os::lock;

const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Sessions {
    pub(super) manager: Arc<LocalSessionManager>,
    by_id: Mutex<HashMap<Arc<str>, Session>>,
    total_limit: usize,
    user_limit: usize,
}

struct Session {
    /// Each request in flight holds a clone, so the reference count tells whether the session is in use.
    owner: Arc<str>,
    /// Whose share of the sessions it takes.
    user: String,
    last_used: Instant,
}

/// While a request holds one of these, its session is not ended to make room.
pub(super) type InUse = Arc<str>;

impl Sessions {
    pub(super) fn new(total_limit: usize, user_limit: usize) -> Self {
        let mut manager = LocalSessionManager::default();
        // A dropped connection cancels its call, so there is no stream to resume and no response to keep for that.
        manager.session_config.sse_retry = None;
        manager.session_config.completed_cache_ttl = Duration::ZERO;
        manager.session_config.keep_alive = Some(IDLE_TIMEOUT);
        Self { manager: Arc::new(manager), by_id: Mutex::default(), total_limit, user_limit }
    }

    pub(super) fn add(&self, id: &str, owner: &str, user: &str) {
        let session = Session { owner: owner.into(), user: user.into(), last_used: Instant::now() };
        lock(&self.by_id).insert(id.into(), session);
    }

    /// Marks a session as in use. Returns `None` if it is unknown or belongs to someone else.
    pub(super) fn enter(&self, id: &str, owner: &str) -> Option<InUse> {
        let mut sessions = lock(&self.by_id);
        let session = sessions.get_mut(id)?;
        if *session.owner != *owner {
            return None;
        }
        session.last_used = Instant::now();
        Some(session.owner.clone())
    }

    pub(super) fn remove(&self, id: &str) {
        lock(&self.by_id).remove(id);
    }

    /// Makes room for a new session of `user`'s, unless all that could make way for it are in use.
    ///
    /// Many clients never end their sessions, so at a limit the one that has been idle longest is ended.
    pub(super) async fn make_room(&self, user: &str) -> Result<(), Full> {
        // Sessions that were opened at the same moment may have passed a limit together, so one may not be enough.
        while let Some(evicted) = self.evict_one(user)? {
            // This fails if the session has expired already.
            let _ = self.manager.close_session(&evicted).await;
        }
        Ok(())
    }

    fn evict_one(&self, user: &str) -> Result<Option<Arc<str>>, Full> {
        let mut sessions = lock(&self.by_id);
        let full = if sessions.values().filter(|session| session.user == user).count() >= self.user_limit {
            Full::User
        } else if sessions.len() >= self.total_limit {
            Full::Server
        } else {
            return Ok(None);
        };
        let may_go = |session: &Session| {
            Arc::strong_count(&session.owner) == 1 && (matches!(full, Full::Server) || session.user == user)
        };
        let idlest =
            sessions.iter().filter(|(_, session)| may_go(session)).min_by_key(|(_, session)| session.last_used);
        let id = idlest.ok_or(full)?.0.clone();
        sessions.remove(&id);
        Ok(Some(id))
    }
}
