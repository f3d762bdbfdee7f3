//! The task that turns one node's requests into calls, and their replies into answers.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, stream::FuturesOrdered};
use tokio::sync::mpsc;

use super::{
    Answer, Call, Context, Pending, Ran, Request,
    call::Status,
    queue::{MAX_BATCH, Queue},
};
use crate::store::{
    Result, StoreError,
    backend::{Connection, NodeId, Process, Refused, Replies},
    layout::Keys,
    op::Urgency,
    recovery::Rule,
    unreadable,
};

/// More than one, so that a request need not wait for another's round trip.
pub const MAX_IN_FLIGHT: usize = 3;

/// Requests that were sent in one write, call by call.
struct Flight {
    calls: Vec<Vec<Pending>>,
    process: Process,
    replicas: usize,
}

pub struct Lane {
    context: Arc<Context>,
    node: NodeId,
    inbox: mpsc::UnboundedReceiver<Pending>,
    queue: Queue,
    /// The node is a Cluster's, or a proxy that shards, so a call must stay in one slot.
    sharded: bool,
    send_source: bool,
    /// Replicas are not answering, so each `WAIT` blocks the connection for its whole time.
    replicas_lag: bool,
    /// Falls while calls leave operations undone, so that those are not sent again and again.
    most_ordinary: usize,
}

impl Lane {
    pub fn new(
        context: Arc<Context>,
        node: NodeId,
        inbox: mpsc::UnboundedReceiver<Pending>,
    ) -> Self {
        let queue = Queue::default();
        Self {
            context,
            node,
            inbox,
            queue,
            sharded: false,
            send_source: false,
            replicas_lag: false,
            most_ordinary: MAX_BATCH,
        }
    }

    pub async fn run(mut self) {
        let context = Arc::clone(&self.context);
        loop {
            if self.queue.is_empty() {
                let Some(pending) = self.inbox.recv().await else { return };
                self.queue.push(pending);
            }
            match context.backend.connection(self.node).await {
                Ok(connection) => self.converse(&*connection).await,
                Err(error) => {
                    self.collect();
                    self.queue.drain().for_each(|pending| pending.answer(Err(error.clone())));
                }
            }
        }
    }

    fn collect(&mut self) {
        while let Ok(pending) = self.inbox.try_recv() {
            self.queue.push(pending);
        }
    }

    /// Returns when nothing is in flight, and either nothing waits or the connection has broken.
    async fn converse(&mut self, connection: &dyn Connection) {
        let mut flights = FuturesOrdered::new();
        loop {
            self.collect();
            let limit = if self.replicas_lag { 1 } else { MAX_IN_FLIGHT };
            while flights.len() < limit && !self.queue.is_empty() && !connection.is_broken() {
                if let Some((flight, calls)) = self.board(connection) {
                    let replies = connection.send(calls, flight.replicas);
                    flights.push_back(replies.map(|replies| (flight, replies)));
                }
            }
            if flights.is_empty() {
                return;
            }
            let has_room = flights.len() < limit;
            tokio::select! {
                biased;
                Some((flight, replies)) = flights.next() => self.land(flight, replies),
                Some(pending) = self.inbox.recv(), if has_room => self.queue.push(pending),
            }
        }
    }

    fn board(&mut self, connection: &dyn Connection) -> Option<(Flight, Vec<Call>)> {
        let (process, may_grant) = (connection.process(), connection.may_grant());
        let mut groups: Vec<Vec<Pending>> = Vec::new();
        let mut replicas = 0;
        self.queue
            .shed()
            .into_iter()
            .for_each(|pending| pending.answer(Err(StoreError::Overloaded)));
        for pending in self.queue.next_batch(self.most_ordinary) {
            let request = &pending.request;
            if pending.caller.is_closed() {
                continue;
            } else if request.urgency == Urgency::Grant && may_grant.is_err() {
                pending.answer(may_grant.clone().map(|()| Answer::Unchecked));
            } else if request.stamp.is_some_and(|stamp| stamp.process != process) {
                pending.answer(Ok(Answer::Unchecked));
            } else {
                if request.needs_replicas {
                    replicas = self.context.min_replicas;
                }
                match groups.iter_mut().find(|group| self.may_share(&group[0], &pending)) {
                    Some(group) => group.push(pending),
                    None => groups.push(vec![pending]),
                }
            }
        }
        let call = |group: &Vec<_>| Call::new(&self.context, group, process, replicas > 0);
        let mut calls: Vec<_> = groups.iter().map(call).collect();
        calls.first_mut()?.with_source = std::mem::take(&mut self.send_source);
        Some((Flight { calls: groups, process, replicas }, calls))
    }

    /// A stamp is checked in a call of its own bucket, so that a proxy which routes a script by
    /// its first key can never have a bucket made on the wrong shard.
    fn may_share(&self, Pending { request: a, .. }: &Pending, b: &Pending) -> bool {
        a.bucket == b.request.bucket
            || !self.sharded && a.stamp.is_some() && b.request.stamp.is_some()
    }

    fn land(&mut self, flight: Flight, replies: Result<Replies>) {
        let Replies { calls, replicas } = replies.unwrap_or_else(|error| {
            let failed = flight.calls.iter().map(|_| Err(Refused::Failed(error.clone())));
            Replies { calls: failed.collect(), replicas: 0 }
        });
        if flight.replicas > 0 {
            self.replicas_lag = replicas < flight.replicas;
        }
        let confirmed = confirmation(replicas, flight.replicas);
        self.most_ordinary = (self.most_ordinary + 1).min(MAX_BATCH);
        let mut not_run = Vec::new();
        for (requests, results) in flight.calls.into_iter().zip(calls) {
            match results {
                Ok(results) if results.len() == requests.len() => {
                    for (pending, result) in requests.into_iter().zip(results) {
                        not_run.extend(self.settle(pending, result, flight.process, &confirmed));
                    }
                }
                Ok(_) => not_run.extend(self.refused(requests, Refused::Failed(unreadable()))),
                Err(why) => not_run.extend(self.refused(requests, why)),
            }
        }
        self.queue.put_back(not_run);
    }

    /// Returns the requests to send again.
    fn refused(&mut self, mut requests: Vec<Pending>, why: Refused) -> Vec<Pending> {
        let is_grant = |pending: &Pending| pending.request.urgency == Urgency::Grant;
        let (error, only_grants) = match why {
            Refused::UnknownScript => {
                self.send_source = true;
                return requests;
            }
            Refused::CrossSlot => {
                self.sharded = true;
                if requests.iter().any(|other| other.request.bucket != requests[0].request.bucket) {
                    return requests;
                }
                (StoreError::Failed("Redis does not keep a hash tag's keys together".into()), false)
            }
            Refused::Full(error) => (error, requests.iter().any(is_grant)),
            Refused::Failed(error) => (error, false),
        };
        for pending in requests.extract_if(.., |pending| !only_grants || is_grant(pending)) {
            self.fail(pending, error.clone());
        }
        requests
    }

    /// Returns the request if it did not run.
    fn settle(
        &mut self,
        mut pending: Pending,
        result: Vec<u8>,
        process: Process,
        confirmed: &Result<()>,
    ) -> Option<Pending> {
        let answer = match (self.take_in(&pending.request, &result), &pending.request.keys) {
            (Ok(Status::Ok(reply)), _) => {
                let (confirmed, widened) = (confirmed.clone(), pending.widened);
                Ok(Answer::Ran(Ran { reply, process, confirmed, widened }))
            }
            (Ok(Status::Paused), _) => Ok(Answer::Paused),
            (Ok(Status::Unchecked), _) => Ok(Answer::Unchecked),
            (Ok(Status::AllKeys), Keys::Plain(name)) => {
                (pending.request.keys, pending.widened) = (Keys::All(name.clone()), true);
                return Some(pending);
            }
            (Ok(Status::Deferred), _) => {
                self.most_ordinary = (self.most_ordinary - 1).max(4);
                return Some(pending);
            }
            (Ok(Status::Again), _) => {
                // It has had its share of Redis's time, so others go first.
                self.queue.push(pending);
                return None;
            }
            (Ok(Status::Failed(why)), _) => Err(StoreError::Script(why)),
            (Ok(Status::AllKeys), _) => Err(unreadable()),
            (Err(error), _) => Err(error),
        };
        match answer {
            Ok(answer) => pending.answer(Ok(answer)),
            Err(error) => self.fail(pending, error),
        }
        None
    }

    /// Journals a result's facts, whether or not its caller is still there.
    fn take_in(&self, request: &Request, result: &[u8]) -> Result<Status> {
        let (status, facts) = Status::read(result).ok_or_else(unreadable)?;
        // A reply from a primary that may have been replaced meanwhile is worth nothing.
        if Rule::DropStaleReplies.holds()
            && self.context.backend.primary(request.bucket)? != self.node
        {
            return Err(StoreError::Failed("the Redis primary has just changed".into()));
        }
        if let (Some(stamp), Some(name), [_, ..]) = (request.stamp, request.keys.name(), facts) {
            self.context.recovery.note(request.bucket, stamp, name, facts)?;
        }
        Ok(status)
    }

    /// For a request that was sent, and so may have run.
    fn fail(&self, pending: Pending, error: StoreError) {
        if let Some(name) = pending.request.keys.name() {
            self.context.recovery.doubt(pending.request.bucket, name);
        }
        pending.answer(Err(error));
    }
}

fn confirmation(confirmed: usize, wanted: usize) -> Result<()> {
    if confirmed >= wanted {
        return Ok(());
    }
    Err(StoreError::Failed(format!(
        "{confirmed} of the {wanted} replicas that --min-replicas asks for confirmed the write in time"
    )))
}
