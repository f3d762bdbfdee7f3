//! What `main.lua` is sent, and what it answers for each request.

use super::{Context, Pending};
use crate::store::{
    backend::Process,
    op::{Arg, Urgency, table},
};

table!(Header {
    process: [u8; 8],
    promotion: [u8; 8],
    server: u64,
    grace: u64,
    /// `WAIT` follows the call.
    confirm: bool,
});

/// One run of the script.
#[derive(Clone)]
pub struct Call {
    pub may_grant: bool,
    /// Redis has not cached the script.
    pub with_source: bool,
    pub keys: Words,
    pub args: Words,
}

impl Call {
    pub(super) fn new(
        context: &Context,
        requests: &[Pending],
        process: Process,
        confirm: bool,
    ) -> Self {
        let (mut keys, mut args) = (Words::for_each(requests, 3), Words::for_each(requests, 2));
        let options = &context.recovery.options;
        let (server, grace) = (options.server, options.grace.as_millis() as u64);
        let header =
            Header { process: process.id, promotion: process.promotion, server, grace, confirm };
        args.push(|out| header.write(out));
        for Pending { request, .. } in requests {
            let before = keys.len();
            context.layout.for_each_key(request.bucket, &request.keys, |parts| {
                keys.push(|out| parts.iter().for_each(|part| out.extend(part.as_bytes())));
            });
            args.push(|out| {
                request.path.write(out);
                (before as u64 + 1).write(out);
                ((keys.len() - before) as u64).write(out);
                request.stamp.map(|stamp| stamp.bytes).write(out);
                request.stamp.map(|stamp| stamp.fence).write(out);
                request.keys.name().write(out);
                out.extend(&request.args);
            });
        }
        let may_grant = requests.iter().any(|pending| pending.request.urgency == Urgency::Grant);
        Self { may_grant, with_source: false, keys, args }
    }
}

/// A list of byte strings in one buffer.
#[derive(Clone)]
pub struct Words {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Words {
    fn for_each(requests: &[Pending], usual_count: usize) -> Self {
        let count = requests.len() * usual_count;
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

/// The statuses are described in `main.lua`.
pub enum Status {
    Ok(Vec<u8>),
    Paused,
    Unchecked,
    AllKeys,
    Deferred,
    Again,
    Failed(String),
}

impl Status {
    /// With the operation's facts.
    pub fn read(result: &[u8]) -> Option<(Self, &[u8])> {
        let (status, mut rest) = rmp::decode::read_str_from_slice(result).ok()?;
        let length = rmp::decode::read_str_len(&mut rest).ok()?;
        let facts = rest.split_off(..length as usize)?;
        let status = match status {
            "ok" => Self::Ok(rest.into()),
            "paused" => Self::Paused,
            "unchecked" => Self::Unchecked,
            "all_keys" => Self::AllKeys,
            "deferred" => Self::Deferred,
            "again" => Self::Again,
            "failed" => Self::Failed(rmp_serde::from_slice(rest).ok()?),
            _ => return None,
        };
        Some((status, facts))
    }
}
