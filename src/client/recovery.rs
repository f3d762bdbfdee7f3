use reqwest::{Method, Response, header::CONTENT_TYPE};

use super::{Client, ClientError, Result, transport::Call};
use crate::wire::Recovery;

/// A large store takes a while to write out and to send.
const BACKUP_MS: u64 = 3_600_000;
/// The server first sends a heartbeat in every bucket.
const RECOVERY_MS: u64 = 10_000;

impl Client {
    pub async fn recovery(&self) -> Result<Recovery> {
        self.persist(&Call::new(Method::GET, &["v1", "recovery"]).waiting(Some(RECOVERY_MS))).await
    }

    pub async fn force_recovery(&self) -> Result<Recovery> {
        let call = Call::new(Method::POST, &["v1", "recovery", "force"]);
        self.persist(&call.waiting(Some(RECOVERY_MS))).await
    }

    /// From the first server that can give one. The caller reads the body.
    pub async fn backup(&self) -> Result<Response> {
        let (call, mut last) =
            (Call::new(Method::GET, &["v1", "backup"]).waiting(Some(BACKUP_MS)), None);
        for server in self.urls() {
            last = Some(match self.open(server, &call).await {
                Ok(file)
                    if file
                        .headers()
                        .get(CONTENT_TYPE)
                        .is_some_and(|it| it == "application/octet-stream") =>
                {
                    return Ok(file);
                }
                Ok(_) => server.failed(&"the reply is not a backup", false),
                Err(unanswered @ ClientError::Unanswered { .. }) => unanswered,
                Err(refused) => return Err(refused),
            });
        }
        Err(last.expect("a client has a URL"))
    }
}
