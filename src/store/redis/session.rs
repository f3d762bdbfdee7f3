use std::sync::Arc;

use redis::{RedisResult, Value};

use super::{
    Redis,
    node::{Link, Node},
};
use crate::store::{Result, StoreError, call::Call, recovery::History};

/// How long replicas have to confirm a write.
const CONFIRM_MS: u64 = 1_000;

pub struct Session<'a> {
    pub(super) redis: &'a Redis,
    pub(super) bucket: usize,
    pub(super) node: Arc<Node>,
    pub(super) link: Arc<Link>,
}

impl Session<'_> {
    pub fn history(&self) -> History {
        self.link.facts.lock().unwrap().history
    }

    pub fn may_grant(&self) -> Result<()> {
        self.link
            .facts
            .lock()
            .unwrap()
            .unfit
            .clone()
            .map_or(Ok(()), |why| Err(StoreError::Unfit(why)))
    }

    /// A call is never sent twice: `NOSCRIPT` means that it did not run.
    pub async fn run(&self, call: &Call) -> Result<Value> {
        let mut connection = self.link.connection.clone();
        let mut result =
            connection.send_packed_command(&call.command).await.and_then(Value::extract_error);
        if result.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            result = Box::pin(call.with_source().query_async(&mut connection)).await;
        }
        let value = self.link.checked(result)?;
        // A reply from a primary that may have been replaced meanwhile is worth nothing.
        match self.redis.routes.primary(self.bucket)? {
            node if Arc::ptr_eq(&node, &self.node) => Ok(value),
            _ => Err(StoreError::Failed("the Redis primary has just changed".into())),
        }
    }

    pub async fn run_confirmed(&self, call: &Call, replicas: usize) -> Result<Value> {
        let link = self.node.confirming_link().await?;
        let mut pipeline = redis::pipe();
        pipeline.add_command(call.with_source()).cmd("WAIT").arg(replicas).arg(CONFIRM_MS);
        let result: RedisResult<(Value, usize)> =
            pipeline.query_async(&mut link.connection.clone()).await;
        let (value, confirmed) =
            link.checked(result).inspect_err(|_| self.node.drop_confirming_links())?;

        if link.facts.lock().unwrap().history.process != self.history().process {
            Err(StoreError::Failed("Redis restarted before replicas confirmed".into()))
        } else if confirmed < replicas {
            Err(StoreError::Failed(format!(
                "{confirmed} of the {replicas} replicas that --min-replicas asks for confirmed \
                 the write in time"
            )))
        } else {
            Ok(value)
        }
    }
}
