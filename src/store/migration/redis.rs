//! Migrates the buckets in Redis. Each is closed to earlier servers, written afresh beside its
//! earlier keys, and opened in one step. Any number of servers may do that at once, or take it up
//! after a crash.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};
use tokio::sync::Mutex;

use super::records::convert;
use crate::{
    domain::Name,
    store::{
        batch::{Answer, Batcher, Terms},
        error::{Outage, Result, Unfit},
        protocol::{
            Dot, Epoch, FORMAT, Keys, Operation, Request, Stamp,
            migration::{
                Begin, Begun, Carry, Discard, Export, Finish, Import, MIGRATING, OLD_KEYS, PAGE,
                ReadFormat,
            },
        },
    },
};

const BUCKETS_AT_ONCE: usize = 8;
const LOCKS_AT_ONCE: usize = 16;
const DISCARDED_AT_ONCE: usize = 64;
/// The keys that hold things, in the order in which they are imported, and the two that are copied.
const IMPORTED: [&str; 5] = [":l:", ":h:", ":d:", ":r:", ":j:"];
const CARRIED: [&str; 2] = [":w:", ":a:"];

#[derive(Default)]
pub struct Migration {
    /// How many migrations have run. The buckets that find an earlier format at the same time share
    /// one.
    runs: Mutex<u64>,
}

impl Migration {
    /// Call this before any bucket is used. If Redis is down then, each bucket finds its format
    /// when it first reads the clock.
    pub async fn at_start(&self, batcher: &Batcher) -> Result<()> {
        let read = async |bucket| {
            Draft { batcher, bucket, epoch: 0, offset: 0, origin: Epoch(0) }
                .run(Keys::Bucket, ReadFormat {})
                .await
        };
        let formats = join_all(batcher.layout.buckets().map(read)).await.into_iter().flatten();
        match formats.filter(|format| ![0, 3].contains(format)).max() {
            Some(format) => self.run(batcher, format).await,
            None => Ok(()),
        }
    }

    /// Call it on finding a bucket whose record starts with this byte, and then look again.
    pub async fn run(&self, batcher: &Batcher, format: u8) -> Result<()> {
        if !matches!(format, 1 | 2 | MIGRATING) {
            return Err(Unfit::NewerFormat(format).into());
        }
        let Ok(mut runs) = self.runs.try_lock() else { return Err(Outage::Migrating.into()) };
        *runs += 1;
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for bucket in batcher.layout.buckets() {
            if let Ok(node) = batcher.backend.primary(bucket) {
                nodes.entry(node).or_default().push(Draft {
                    batcher,
                    bucket,
                    epoch: 0,
                    offset: 0,
                    origin: Epoch(0),
                });
            }
        }
        if *runs == 1 {
            tracing::info!("migrating the store to format 3. Earlier releases then refuse it");
        }
        let migrations = nodes.into_iter().map(|(node, drafts)| migrate(batcher, node, drafts));
        join_all(migrations).await.into_iter().collect()
    }
}

async fn migrate(batcher: &Batcher, node: usize, drafts: Vec<Draft<'_>>) -> Result<()> {
    // Nothing is changed unless Redis allows `SCAN`. A pattern with no wildcard is the cheapest way
    // to find out.
    batcher.backend.scan(node, batcher.layout.channel.clone()).await?;
    let drafts = join_all(drafts.into_iter().map(Draft::begin)).await;
    let drafts = drafts.into_iter().collect::<Result<Vec<_>>>()?;
    let mut keys = batcher.backend.scan(node, batcher.layout.any_key()).await?;
    keys.sort_unstable();
    keys.dedup();
    let migrations = drafts.into_iter().flatten().map(|draft| draft.migrate(&keys));
    stream::iter(migrations.collect::<Vec<_>>())
        .buffer_unordered(BUCKETS_AT_ONCE)
        .try_collect()
        .await
}

/// A bucket that is being migrated.
#[derive(Clone, Copy)]
struct Draft<'a> {
    batcher: &'a Batcher,
    bucket: usize,
    epoch: u64,
    offset: i64,
    /// The store's ID, which is the epoch in the dots of what is migrated.
    origin: Epoch,
}

impl Draft<'_> {
    fn key(&self) -> &str {
        self.batcher.layout.key_of(self.bucket)
    }

    fn list(&self, keys: &Keys) -> Vec<String> {
        let mut list = Vec::new();
        self.batcher.layout.for_each_key(self.bucket, keys, |parts| list.push(parts.concat()));
        list
    }

    /// The usual keys with the draft in place of the bucket's record, and then the earlier ones.
    fn keys(&self, name: Option<&Name>, opens_the_lock: bool) -> Keys {
        let lock = name.filter(|_| opens_the_lock).cloned();
        let mut keys = self.list(&lock.clone().map_or(Keys::Bucket, Keys::All));
        keys[0] = format!("{}{FORMAT}:draft", self.key());
        for (_, kind) in OLD_KEYS {
            let name = name.filter(|_| kind.ends_with(':')).map_or("", Name::as_str);
            keys.push(format!("{}{kind}{name}", self.key()));
        }
        Keys::Exactly(lock, keys)
    }

    async fn run<Op: Operation>(&self, keys: Keys, operation: Op) -> Result<Op::Reply> {
        let request = Request::new(self.bucket, keys, Stamp::NONE, &operation);
        match self.batcher.run(request, Terms::default()).await? {
            Answer::Ran(ran) => ran.read::<Op>(),
            // Another server has finished first, or Redis has lost some of the draft.
            Answer::Unchecked | Answer::Recovering => Err(Outage::Migrating.into()),
        }
    }

    async fn begin(self) -> Result<Option<Self>> {
        Ok(match self.run(self.keys(None, false), Begin {}).await? {
            Begun::Draft(epoch, offset, origin) => Some(Self { epoch, offset, origin, ..self }),
            Begun::Nothing => None,
        })
    }

    /// `keys` are the node's, sorted.
    async fn migrate(self, keys: &[String]) -> Result<()> {
        let (start, new) = (format!("{}:", self.key()), format!("{}{FORMAT}:", self.key()));
        let own = keys[keys.partition_point(|key| *key < start)..].iter();
        let earlier: Vec<_> = own
            .take_while(|key| key.starts_with(&start))
            .filter(|key| !key.starts_with(&new))
            .cloned()
            .collect();
        let mut locks = BTreeMap::<Name, BTreeSet<&str>>::new();
        for (key, kind) in earlier
            .iter()
            .flat_map(|key| IMPORTED.into_iter().chain(CARRIED).map(move |kind| (key, kind)))
        {
            if let Some(name) = key[self.key().len()..].strip_prefix(kind) {
                let name = Name::stored(name.as_bytes()).ok_or(Outage::Unreadable)?;
                locks.entry(name).or_default().insert(kind);
            }
        }
        let locks = locks.into_iter().map(|(name, kinds)| self.migrate_lock(name, kinds));
        let locks = stream::iter(locks.collect::<Vec<_>>());
        locks.buffer_unordered(LOCKS_AT_ONCE).try_collect::<()>().await?;

        self.run(self.keys(None, false), Finish { epoch: self.epoch }).await?;
        for some in earlier.chunks(DISCARDED_AT_ONCE) {
            let keys = Keys::Exactly(None, [&self.list(&Keys::Bucket), some].concat());
            self.run(keys, Discard { count: some.len() as u64 }).await?;
        }
        Ok(())
    }

    async fn migrate_lock(self, name: Name, kinds: BTreeSet<&str>) -> Result<()> {
        for kind in IMPORTED.into_iter().chain(CARRIED).filter(|kind| kinds.contains(kind)) {
            let part =
                OLD_KEYS.iter().position(|(_, it)| *it == kind).expect("it is listed") as u64;
            for from in (0..).step_by(PAGE as usize) {
                let count = if CARRIED.contains(&kind) {
                    let carry = Carry { epoch: self.epoch, part, from };
                    self.run(self.keys(Some(&name), true), carry).await?
                } else {
                    self.import_page(&name, part, from).await?
                };
                if count < PAGE {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Returns how many entries the page had.
    async fn import_page(&self, name: &Name, part: u64, from: u64) -> Result<u64> {
        let export = Export { name: name.as_str(), part, from };
        let things = self.run(self.keys(Some(name), false), export).await?;
        let mut changes = Vec::new();
        for (kind, id, position, record) in &things {
            let key = [&[*kind], name.as_str().as_bytes(), &[0], id].concat();
            match convert(
                Dot { epoch: self.origin, position: *position },
                &key,
                record,
                self.offset,
            ) {
                Some(change) => changes.push(change),
                None => tracing::error!(lock = name.as_str(), "a damaged record was not migrated"),
            }
        }
        let import = Import { epoch: self.epoch, changes: &changes };
        self.run(self.keys(Some(name), true), import).await?;
        Ok(things.len() as u64)
    }
}
