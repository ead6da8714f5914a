//! Sends a request that is cancelled if nobody waits for its response any more.

use rmcp::service::{PeerRequestOptions, RequestHandle, ServiceRole};
use rmcp::{Peer, ServiceError};

use crate::runtime;

/// Sends a request and waits for the response. Dropping the future sends `notifications/cancelled`.
pub(super) async fn send_cancellable<Role: ServiceRole>(
    peer: &Peer<Role>,
    request: Role::Req,
) -> Result<Role::PeerResp, ServiceError> {
    let handle = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
    let mut guard = CancelOnDrop(None);
    let handle = guard.0.insert(handle);
    let response = (&mut handle.rx).await;
    guard.0 = None;
    response.unwrap_or(Err(ServiceError::TransportClosed))
}

struct CancelOnDrop<Role: ServiceRole>(Option<RequestHandle<Role>>);

impl<Role: ServiceRole> Drop for CancelOnDrop<Role> {
    fn drop(&mut self) {
        if let Some(request) = self.0.take() {
            runtime::handle().spawn(request.cancel(None));
        }
    }
}
