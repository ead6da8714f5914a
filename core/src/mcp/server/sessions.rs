//! Tracks the HTTP sessions of clients that use the handshake: who owns each, and which to end at the limit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::transport::streamable_http_server::session::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;

use crate::os::lock;

const MAX_SESSIONS: usize = 4096;
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Sessions {
    pub(super) manager: Arc<LocalSessionManager>,
    by_id: Mutex<HashMap<Arc<str>, Session>>,
}

struct Session {
    /// Each request in flight holds a clone, so the reference count tells whether the session is in use.
    owner: Arc<str>,
    last_used: Instant,
}

/// While a request holds one of these, its session is not ended to make room.
pub(super) type InUse = Arc<str>;

impl Sessions {
    pub(super) fn new() -> Self {
        let mut manager = LocalSessionManager::default();
        // A dropped connection cancels its call, so there is no stream to resume and no response to keep for that.
        manager.session_config.sse_retry = None;
        manager.session_config.completed_cache_ttl = Duration::ZERO;
        manager.session_config.keep_alive = Some(IDLE_TIMEOUT);
        Self { manager: Arc::new(manager), by_id: Mutex::default() }
    }

    pub(super) fn add(&self, id: &str, owner: &str) {
        lock(&self.by_id).insert(id.into(), Session { owner: owner.into(), last_used: Instant::now() });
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

    /// Makes room for a new session, and returns whether there is any.
    ///
    /// Many clients never end their sessions, so at the limit the one that has been idle longest is ended.
    pub(super) async fn make_room(&self) -> bool {
        let evicted = {
            let mut sessions = lock(&self.by_id);
            if sessions.len() < MAX_SESSIONS {
                return true;
            }
            let idle = sessions.iter().filter(|(_, session)| Arc::strong_count(&session.owner) == 1);
            let Some((id, _)) = idle.min_by_key(|(_, session)| session.last_used) else { return false };
            let id = id.clone();
            sessions.remove(&id);
            id
        };
        // This fails if the session has expired already.
        let _ = self.manager.close_session(&evicted).await;
        true
    }
}
