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
    watchdog: Option<Pid>,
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

    /// The watchdog looks like an orphan, but is no command's. It is known by its ID, because it
    /// takes its name only once it runs.
    pub fn leave_out(&self, watchdog: Pid) {
        self.shared.lock().unwrap().watchdog = Some(watchdog);
    }

    /// None until a scan that began after `moment` has ended.
    pub fn members_since(&self, moment: Moment, tag: Tag) -> Option<Vec<Member>> {
        let shared = self.shared.lock().unwrap();
        if shared.began < Some(moment) {
            let _ = self.demand.try_send(());
            return None;
        }
        let members = shared.members.get(&tag).into_iter().flatten();
        Some(members.filter(|member| Some(member.id) != shared.watchdog).cloned().collect())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_watchdog_that_has_yet_to_take_its_name_is_no_orphan_of_the_command() {
        let mut children = [0, 1].map(|_| Command::new("sleep").arg("600").spawn().unwrap());
        let [command, watchdog] = children.each_ref().map(|it| Pid::from_raw(it.id() as i32));
        let (census, began) = (Census::start(), Moment::now());
        census.give_orphans_to(7, command);
        census.leave_out(watchdog);
        let members = std::iter::repeat_with(|| census.members_since(began, 7)).flatten().next();
        for child in &mut children {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        let found: Vec<_> = members.unwrap().iter().map(|member| member.id).collect();
        assert!(found.contains(&command) && !found.contains(&watchdog), "{found:?}");
    }
}
