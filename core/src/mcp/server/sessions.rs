//! The HTTP sessions of clients that shake hands: whose each is, and which must make room.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rmcp::transport::streamable_http_server::session::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;

use crate::os::lock;

const MAX_SESSIONS: usize = 4096;
const IDLE: Duration = Duration::from_secs(3600);

pub(super) struct Sessions {
    pub(super) manager: Arc<LocalSessionManager>,
    known: Mutex<HashMap<Arc<str>, Session>>,
}

struct Session {
    owner: Arc<str>,
    last_used: Instant,
}

/// While one is held, its session is not ended to make room.
pub(super) type InUse = Arc<str>;

impl Sessions {
    pub(super) fn new() -> Self {
        let mut manager = LocalSessionManager::default();
        // A dropped connection cancels its call, so there is nothing to resume, and no answer to keep for that.
        (manager.session_config.sse_retry, manager.session_config.completed_cache_ttl) = (None, Duration::ZERO);
        manager.session_config.keep_alive = Some(IDLE);
        Self { manager: Arc::new(manager), known: Mutex::default() }
    }

    pub(super) fn add(&self, id: &str, owner: &str) {
        lock(&self.known).insert(id.into(), Session { owner: owner.into(), last_used: Instant::now() });
    }

    /// `None` if the session is unknown, or someone else's.
    pub(super) fn enter(&self, id: &str, owner: &str) -> Option<InUse> {
        let mut known = lock(&self.known);
        let session = known.get_mut(id).filter(|session| *session.owner == *owner)?;
        session.last_used = Instant::now();
        Some(session.owner.clone())
    }

    pub(super) fn forget(&self, id: &str) {
        lock(&self.known).remove(id);
    }

    /// Whether another may open. Many clients never end theirs, so the one that has been idle longest gives way.
    pub(super) async fn make_room(&self) -> bool {
        let idlest = {
            let mut known = lock(&self.known);
            if known.len() < MAX_SESSIONS {
                return true;
            }
            let idle = known.iter().filter(|(_, session)| Arc::strong_count(&session.owner) == 1);
            let Some(id) = idle.min_by_key(|(_, session)| session.last_used).map(|(id, _)| id.clone()) else {
                return false;
            };
            known.remove(&id);
            id
        };
        // It may have expired already.
        let _ = self.manager.close_session(&idlest).await;
        true
    }
}
