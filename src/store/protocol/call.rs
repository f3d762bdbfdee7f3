//! What `main.lua` is sent, and what it answers for each request.

use super::{Arg, Count, Epoch, Keys, Layout, Operation, Tick, Urgency, table, words};

table!(
    /// What a call's requests share.
    Header<'a> {
        /// Stands in for the replication ID where a script cannot see that.
        process: [u8; 16],
        server: u64,
        /// `server` as text.
        id: &'a str,
        /// A random number. It tags what the call logs, and is the ID of any epoch that the call
        /// begins.
        nonce: u64,
        grace: u64,
        min_pause: Option<u64>,
        force_after: Option<u64>,
        /// No other server can use this store.
        alone: bool,
        /// An empty Redis may be taken for a new one.
        first_start: bool,
        /// This server's wall clock.
        host_time: i64,
        /// Servers keep copies, so what lasts goes into the log.
        copies: bool,
        /// This server sends notifications, so jobs' troubles make notices.
        notifies: bool,
        /// `WAIT` follows the call.
        confirm: bool,
    }
);

/// What a server knows of a bucket. An operation runs only if the bucket agrees with it.
#[derive(Debug, Clone, Copy)]
pub struct Stamp {
    /// This is None for an operation that checks the bucket for itself.
    pub epoch: Option<Epoch>,
    /// The highest fence that the server has seen. A bucket with a lower one has lost writes.
    pub fence: u64,
    /// The offset of the store's clock. If it has changed since, the server's count may be wrong.
    pub offset: i64,
    pub count: Option<Count>,
}

impl Stamp {
    pub const NONE: Self = Self { epoch: None, fence: 0, offset: 0, count: None };
}

/// One run of an operation.
pub struct Request {
    path: &'static str,
    pub urgency: Urgency,
    pub bucket: usize,
    pub keys: Keys,
    pub stamp: Stamp,
    args: Vec<u8>,
}

impl Request {
    pub fn new<Op: Operation>(bucket: usize, keys: Keys, stamp: Stamp, operation: &Op) -> Self {
        let mut args = Vec::with_capacity(128);
        operation.write(&mut args);
        Self { path: Op::PATH, urgency: Op::URGENCY, bucket, keys, stamp, args }
    }
}

/// One run of the script.
#[derive(Clone)]
pub struct Call {
    pub may_grant: bool,
    /// Redis has not cached the script.
    pub with_source: bool,
    /// Its keys lie in several slots of a Cluster's node, so it sends them as arguments.
    pub spans_slots: bool,
    pub keys: Words,
    pub args: Words,
}

impl Call {
    pub fn new<'a>(
        layout: &Layout,
        header: &Header,
        now: Tick,
        requests: impl ExactSizeIterator<Item = &'a Request>,
    ) -> Self {
        let mut keys = Words::with_capacity(7 * requests.len());
        let mut args = Words::with_capacity(2 * requests.len());
        let mut may_grant = false;
        args.push(|out| header.write(out));
        for request in requests {
            let before = keys.len();
            layout.for_each_key(request.bucket, &request.keys, |parts| {
                keys.push(|out| parts.iter().for_each(|part| out.extend(part.as_bytes())));
            });
            args.push(|out| {
                request.path.write(out);
                (request.bucket as u64).write(out);
                (before as u64 + 1).write(out);
                ((keys.len() - before) as u64).write(out);
                request.stamp.epoch.write(out);
                request.stamp.fence.write(out);
                request.stamp.offset.write(out);
                request.stamp.count.map(|count| count.latest(now)).write(out);
                request.keys.name().write(out);
                out.extend(&request.args);
            });
            may_grant |= request.urgency == Urgency::Grant;
        }
        Self { may_grant, with_source: false, spans_slots: false, keys, args }
    }
}

/// A list of byte strings in one buffer.
#[derive(Clone)]
pub struct Words {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Words {
    fn with_capacity(count: usize) -> Self {
        Self { bytes: Vec::with_capacity(64 * count), ends: Vec::with_capacity(count) }
    }

    fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(start, end)| &self.bytes[*start..*end])
    }
}

words! {
    /// What an operation answers in place of a reply.
    Status {
        /// The operation cannot be answered until the bucket's recovery has ended.
        Recovering,
        /// The bucket does not agree with the stamp. Nothing has changed.
        Unchecked,
        /// The operation needs more keys than it declared. Nothing has changed.
        AllKeys,
        /// The operation's slot may not be wholly on this node, so it must declare its keys.
        /// Nothing has changed.
        Elsewhere,
        /// The call has done enough work. Nothing has changed.
        Deferred,
        /// The operation has removed some expired entries and more are left, so it must run again.
        Again,
        /// The operation raised an error, whose text follows. That does not affect the others in
        /// the call.
        Failed,
    }
}

/// One request's part of a call's result.
pub struct Output<'a> {
    pub changes: &'a [u8],
    pub status: Option<Status>,
    /// The reply, or what follows the status.
    pub rest: &'a [u8],
}

impl<'a> Output<'a> {
    pub fn read(mut rest: &'a [u8]) -> Option<Self> {
        let length = rmp::decode::read_str_len(&mut rest).ok()?;
        let changes = rest.split_off(..length as usize)?;
        let word = rmp::decode::read_str_from_slice(rest).ok();
        let status = word.and_then(|(word, rest)| Some((Status::of_word(word)?, rest)));
        Some(Self {
            changes,
            status: status.map(|(status, _)| status),
            rest: status.map_or(rest, |(_, rest)| rest),
        })
    }
}
