//! One type for both transports, since rmcp compiles its whole client again for each type that it is given.

use futures_lite::FutureExt;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::{StreamableHttpClientTransport, Transport};

use super::http::{Http, HttpError};
use super::stdio::ChildTransport;

pub(super) enum AnyTransport {
    Child(ChildTransport),
    Http(StreamableHttpClientTransport<Http>),
}

impl Transport<RoleClient> for AnyTransport {
    /// It has a variant for an I/O error, so it serves for a child too.
    type Error = HttpError;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        match self {
            Self::Child(child) => {
                let sent = child.send(message);
                async move { Ok(sent.await?) }.boxed()
            }
            Self::Http(http) => http.send(message).boxed(),
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        match self {
            Self::Child(child) => child.receive().await,
            Self::Http(http) => http.receive().await,
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        match self {
            Self::Child(child) => Ok(child.close().await?),
            Self::Http(http) => http.close().await,
        }
    }
}
