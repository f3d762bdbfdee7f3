//! A disk in memory. A write takes time, and is lost if its server dies first.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::BoxFuture;

use crate::store::{
    disk::{Disk, Swap, Visit},
    recovery::{
        Saved,
        copy::{Copy, Server},
    },
};

pub struct MemoryDisk {
    rows: Mutex<BTreeMap<Vec<u8>, Vec<u8>>>,
    is_slow: bool,
}

impl MemoryDisk {
    pub fn new(is_slow: bool) -> Arc<Self> {
        Arc::new(Self { rows: Mutex::default(), is_slow })
    }

    pub fn open(self: &Arc<Self>) -> (Copy, Vec<Saved>) {
        let server = Server {
            id: fastrand::u64(1..1 << 48),
            place: String::new(),
            key_prefix: String::new(),
            on_redis: true,
            is_clean: true,
            short_for: 0,
        };
        Copy::open(Arc::clone(self) as _, server).unwrap()
    }
}

impl Disk for MemoryDisk {
    fn scan(&self, from: &[u8], visit: Visit) -> io::Result<()> {
        self.rows.lock().unwrap().range(from.to_vec()..).all(|(key, value)| visit(key, value));
        Ok(())
    }

    fn write(&self, edit: &mut dyn FnMut(Swap) -> io::Result<()>) -> io::Result<()> {
        let mut rows = self.rows.lock().unwrap();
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
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..longest))).await;
            }
            job();
        })
    }
}
