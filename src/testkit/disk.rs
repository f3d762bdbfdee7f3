//! A disk in memory. A write takes time, and is lost if its server dies first.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::time::sleep;

use crate::store::{
    disk::{Disk, Swap, Visit},
    protocol::Vector,
    recovery::{
        Saved,
        copy::{Copy, Server},
    },
};

type Rows = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Default)]
pub struct MemoryDisk {
    rows: Mutex<Rows>,
    is_slow: bool,
    /// How many faults make it give errors now, or hang.
    pub failing: AtomicUsize,
    pub hanging: AtomicUsize,
    /// Or make only its syncs hang, and the rows as they will be after the one that hangs.
    pub stalling: AtomicUsize,
    unsynced: Mutex<Option<Rows>>,
    /// It was copied from another disk, and its server has not been in sync since.
    pub is_old_copy: AtomicBool,
}

impl MemoryDisk {
    pub fn new(is_slow: bool) -> Arc<Self> {
        Arc::new(Self { is_slow, ..Self::default() })
    }

    pub fn snapshot(&self) -> Arc<Self> {
        let rows = self.rows.lock().unwrap().clone().into();
        Arc::new(Self { rows, is_slow: self.is_slow, is_old_copy: true.into(), ..Self::default() })
    }

    pub fn works(&self) -> bool {
        self.failing.load(SeqCst) + self.hanging.load(SeqCst) == 0
    }

    pub fn open(self: &Arc<Self>) -> (Copy, Vec<Saved>) {
        let server = Server {
            name: 1,
            place: String::new(),
            key_prefix: String::new(),
            on_redis: true,
            is_clean: true,
            short_for: 0,
        };
        // A real start blocks until its own write is synced, and this one cannot wait.
        let stalling = self.stalling.swap(0, SeqCst);
        let opened = Copy::open(Arc::clone(self) as _, server).unwrap();
        self.stalling.store(stalling, SeqCst);
        opened
    }

    /// What a server would find of a bucket's vector, if it started on this disk now.
    pub fn vector(&self, bucket: usize) -> Vector {
        self.snapshot().open().1.swap_remove(bucket).seen
    }

    fn check(&self) -> io::Result<()> {
        if self.failing.load(SeqCst) > 0 { Err(io::Error::other("it is broken")) } else { Ok(()) }
    }
}

impl Disk for MemoryDisk {
    fn scan(&self, from: &[u8], visit: Visit) -> io::Result<()> {
        self.check()?;
        self.rows.lock().unwrap().range(from.to_vec()..).all(|(key, value)| visit(key, value));
        Ok(())
    }

    fn write(&self, edit: &mut dyn FnMut(Swap) -> io::Result<()>) -> io::Result<()> {
        self.check()?;
        let (mut rows, mut unsynced) = (self.rows.lock().unwrap(), self.unsynced.lock().unwrap());
        let stalls = self.stalling.load(SeqCst) > 0;
        let rows = if stalls { unsynced.insert(rows.clone()) } else { &mut *rows };
        edit(&mut |key, value| match value {
            Some(value) => Ok(rows.insert(key.into(), value.into())),
            None => Ok(rows.remove(key)),
        })
    }

    fn is_nearly_full(&self) -> bool {
        false
    }

    fn offload(&self, job: Box<dyn FnOnce() + Send>) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if self.is_slow {
                let longest = if fastrand::u8(..50) == 0 { 200 } else { 5 };
                sleep(Duration::from_millis(fastrand::u64(..longest))).await;
            }
            while self.hanging.load(SeqCst) > 0 {
                sleep(Duration::from_millis(100)).await;
            }
            job();
            let Some(rows) = self.unsynced.lock().unwrap().take() else { return };
            while self.stalling.load(SeqCst) > 0 {
                sleep(Duration::from_millis(100)).await;
            }
            *self.rows.lock().unwrap() = rows;
        })
    }
}
