//! Turns one node's requests into calls, and their replies into answers.

use futures_util::{FutureExt, StreamExt, stream::FuturesOrdered};
use tokio::sync::mpsc;

use super::{
    Answer, Batcher, Observer, Owed, Pending, Ran,
    queue::{MAX_BATCH, Queue},
};
use crate::store::{
    backend::{Connection, MAX_IN_FLIGHT, NodeId, Refused, Replies},
    error::{Outage, Result, StoreError},
    protocol::{Call, Header, Keys, Output, Status, Urgency},
};

/// Requests that were sent in one write, call by call.
struct Flight {
    calls: Vec<Vec<Pending>>,
    /// `replicas` is how many replicas are waited for. `witnesses` is how many of them must confirm
    /// before any reply can be believed.
    replicas: usize,
    witnesses: usize,
}

pub struct Worker<'a> {
    batcher: &'a Batcher,
    observer: &'a dyn Observer,
    node: NodeId,
    inbox: mpsc::UnboundedReceiver<Pending>,
    queue: Queue,
    /// The node has refused keys of several slots, as a proxy that shards does.
    refuses_cross_slot: bool,
    send_source: bool,
    /// Replicas are not answering, so each `WAIT` blocks the connection for its whole time.
    replicas_lag: bool,
    /// The most ordinary requests in a batch. It falls while calls leave operations undone, so that
    /// those are not sent again and again.
    most_ordinary: usize,
}

impl<'a> Worker<'a> {
    pub fn new(
        batcher: &'a Batcher,
        observer: &'a dyn Observer,
        node: NodeId,
        inbox: mpsc::UnboundedReceiver<Pending>,
    ) -> Self {
        let queue = Queue::default();
        Self {
            batcher,
            observer,
            node,
            inbox,
            queue,
            refuses_cross_slot: false,
            send_source: false,
            replicas_lag: false,
            most_ordinary: MAX_BATCH,
        }
    }

    pub async fn run(mut self) {
        let backend = &self.batcher.backend;
        loop {
            if self.queue.is_empty() {
                let Some(pending) = self.inbox.recv().await else { return };
                self.queue.push(pending);
            }
            match backend.connection(self.node).await {
                Ok(connection) => self.serve(&*connection).await,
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
    async fn serve(&mut self, connection: &dyn Connection) {
        let mut flights = FuturesOrdered::new();
        loop {
            self.collect();
            let limit = if self.replicas_lag { 1 } else { MAX_IN_FLIGHT };
            while flights.len() < limit && !self.queue.is_empty() && !connection.is_broken() {
                if let Some((flight, calls)) = self.take_flight(connection) {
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
                Some((flight, replies)) = flights.next() => self.complete(flight, replies),
                Some(pending) = self.inbox.recv(), if has_room => self.queue.push(pending),
            }
        }
    }

    fn take_flight(&mut self, connection: &dyn Connection) -> Option<(Flight, Vec<Call>)> {
        let (may_grant, witnesses) = (connection.may_grant(), connection.witnesses());
        let mut groups: Vec<Vec<Pending>> = Vec::new();
        let (mut replicas, is_cluster) = (witnesses, connection.spans_slots());
        self.queue
            .shed()
            .into_iter()
            .for_each(|pending| pending.answer(Err(StoreError::Overloaded)));
        for pending in self.queue.next_batch(self.most_ordinary) {
            if pending.caller.is_closed() {
                continue;
            } else if let (Urgency::Grant, Err(unfit)) = (pending.request.urgency, &may_grant) {
                pending.answer(Err(unfit.clone()));
            } else {
                replicas = replicas.max(pending.terms.replicas);
                match groups
                    .iter_mut()
                    .find(|group| self.may_share(&group[0], &pending, is_cluster))
                {
                    Some(group) => group.push(pending),
                    None => groups.push(vec![pending]),
                }
            }
        }
        let (layout, sender) = (&self.batcher.layout, &self.batcher.sender);
        let mut header = Header {
            nonce: 0,
            min_pause: sender.min_pause_ms,
            force_after: sender.force_after_ms,
            alone: sender.alone,
            first_start: sender.first_start,
            process: connection.process(),
            server: sender.server,
            id: &sender.id,
            grace: sender.grace_ms,
            host_time: jiff::Timestamp::now().as_millisecond(),
            copies: sender.copies,
            notifies: sender.notifies,
            confirm: replicas > 0,
        };
        let call = |group: &mut Vec<Pending>| {
            let first = group[0].request.bucket;
            let spans_slots = is_cluster && group.iter().any(|it| it.request.bucket != first);
            // While a slot moves, Redis refuses a call as a whole only for the keys that it declares.
            if (is_cluster || self.refuses_cross_slot) && !spans_slots {
                let undeclared =
                    group.iter_mut().filter(|it| matches!(it.request.keys, Keys::Record));
                undeclared.for_each(|pending| pending.request.keys = Keys::Bucket);
            }
            header.nonce = fastrand::u64(1..1 << 48);
            let requests = group.iter().map(|pending| &pending.request);
            Call { spans_slots, ..Call::new(layout, &header, sender.monotonic.now(), requests) }
        };
        let mut calls: Vec<_> = groups.iter_mut().map(call).collect();
        calls.first_mut()?.with_source = std::mem::take(&mut self.send_source);
        Some((Flight { calls: groups, replicas, witnesses }, calls))
    }

    /// Whether a request may join the call that `first` begins.
    fn may_share(&self, first: &Pending, other: &Pending, is_cluster: bool) -> bool {
        let is_mixed = first.may_join_other_buckets() && !self.refuses_cross_slot;
        is_mixed && other.may_join_other_buckets()
            || first.request.bucket == other.request.bucket && !(is_mixed && is_cluster)
    }

    fn complete(&mut self, flight: Flight, replies: Result<Replies>) {
        let Replies { calls, replicas } = replies.unwrap_or_else(|error| {
            let failed = flight.calls.iter().map(|_| Err(Refused::Failed(error.clone())));
            Replies { calls: failed.collect(), replicas: 0 }
        });
        if flight.replicas > 0 {
            self.replicas_lag = replicas < flight.replicas;
        }
        self.most_ordinary = (self.most_ordinary + 1).min(MAX_BATCH);
        let mut not_run = Vec::new();
        for (requests, results) in flight.calls.into_iter().zip(calls) {
            match results {
                Ok(results) if results.len() == requests.len() => {
                    for (pending, result) in requests.into_iter().zip(results) {
                        not_run.extend(self.settle(pending, &result, replicas, flight.witnesses));
                    }
                }
                Ok(_) => not_run
                    .extend(self.refused(requests, Refused::Failed(Outage::Unreadable.into()))),
                Err(why) => not_run.extend(self.refused(requests, why)),
            }
        }
        self.queue.send_again(not_run);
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
                self.refuses_cross_slot = true;
                if requests.iter().any(|other| other.request.bucket != requests[0].request.bucket) {
                    return requests;
                }
                (Outage::SplitHashTag.into(), false)
            }
            Refused::Full(error) => (error, requests.iter().any(is_grant)),
            Refused::Failed(error) => (error, false),
        };
        for pending in requests.extract_if(.., |pending| !only_grants || is_grant(pending)) {
            pending.answer(Err(error.clone()));
        }
        requests
    }

    /// Returns the request if it did not run.
    fn settle(
        &mut self,
        mut pending: Pending,
        result: &[u8],
        replicas: usize,
        witnesses: usize,
    ) -> Option<Pending> {
        let (Output { status, rest, .. }, owed) = match self.take_in(&pending, result) {
            Ok(taken) => taken,
            Err(error) => {
                pending.answer(Err(error));
                return None;
            }
        };
        let answer = match (status, &pending.request.keys) {
            (None, _) => {
                let wanted = pending.terms.replicas;
                let confirmed = match replicas {
                    _ if replicas < wanted => {
                        Err(Outage::Unconfirmed { confirmed: replicas, wanted })
                    }
                    _ if replicas < witnesses => Err(Outage::Unwitnessed),
                    _ => Ok(()),
                };
                let (reply, widened) = (rest.into(), pending.widened);
                Ok(Answer::Ran(Ran { reply, confirmed, owed, widened }))
            }
            (Some(Status::Recovering), _) => Ok(Answer::Recovering),
            (Some(Status::Unchecked), _) => Ok(Answer::Unchecked),
            (Some(Status::AllKeys), Keys::Shortcut(name) | Keys::Plain(name)) => {
                (pending.request.keys, pending.widened) = (Keys::All(name.clone()), true);
                return Some(pending);
            }
            (Some(Status::AllKeys), _) => Err(Outage::Unreadable.into()),
            (Some(Status::Elsewhere), _) => {
                pending.stays_in_slot = true;
                return Some(pending);
            }
            (Some(Status::Deferred), _) => {
                self.most_ordinary = (self.most_ordinary - 1).max(4);
                return Some(pending);
            }
            (Some(Status::Again), _) => {
                // It has had its share of Redis's time, so others go first.
                self.queue.push(pending);
                return None;
            }
            (Some(Status::Failed), _) => {
                Err(StoreError::Script(rmp_serde::from_slice(rest).unwrap_or_default()))
            }
        };
        pending.answer(answer);
        None
    }

    /// Passes a result's changes on, whether or not its caller is still there.
    fn take_in<'r>(&self, pending: &Pending, result: &'r [u8]) -> Result<(Output<'r>, Owed)> {
        let (output, request) = (Output::read(result).ok_or(Outage::Unreadable)?, &pending.request);
        // A reply from a primary that may have been replaced meanwhile is worth nothing.
        if self.batcher.backend.primary(request.bucket)? != self.node {
            return Err(Outage::PrimaryChanged.into());
        }
        let owed = match (request.stamp.epoch, output.changes) {
            (Some(epoch), changes @ [_, ..]) => {
                self.observer.note(request.bucket, epoch, changes)?
            }
            _ => Owed::default(),
        };
        Ok((output, owed))
    }
}
