//! One scan of the host's processes serves all the commands that are being stopped. It is made only
//! on demand, and on a thread of its own, so that no signal or renewal waits for it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        mpsc::{self, SyncSender},
    },
    thread,
};

use nix::unistd::Pid;

use super::{
    mark::Tag,
    scan::{Scanner, birth_of},
};
use crate::client::Moment;

#[derive(Clone)]
pub struct Member {
    pub id: Pid,
    pub group: Pid,
    pub name: String,
}

#[derive(Default)]
struct Shared {
    began: Option<Moment>,
    members: HashMap<Tag, Vec<Member>>,
    heir: Option<(Tag, u64)>,
}

#[derive(Clone)]
pub struct Census {
    shared: Arc<Mutex<Shared>>,
    demand: SyncSender<()>,
}

impl Census {
    pub fn start() -> Self {
        let (demand, demands) = mpsc::sync_channel(1);
        let census = Self { shared: Arc::default(), demand };
        let (shared, mut scanner) = (Arc::clone(&census.shared), Scanner::default());
        thread::spawn(move || {
            for () in demands {
                let (began, heir) = (Moment::now(), shared.lock().unwrap().heir);
                let members = scanner.scan(heir);
                let mut shared = shared.lock().unwrap();
                (shared.began, shared.members) = (Some(began), members);
            }
        });
        census
    }

    /// With one command at a time, an orphan that has shed every sign is that command's.
    pub fn give_orphans_to(&self, tag: Tag, command: Pid) {
        self.shared.lock().unwrap().heir = birth_of(command).map(|born| (tag, born));
    }

    /// None until a scan that began after `moment` has ended.
    pub fn members_since(&self, moment: Moment, tag: Tag) -> Option<Vec<Member>> {
        let shared = self.shared.lock().unwrap();
        if shared.began < Some(moment) {
            let _ = self.demand.try_send(());
            return None;
        }
        Some(shared.members.get(&tag).cloned().unwrap_or_default())
    }
}
