//! Runs the lines that are in force.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use futures_util::{future::LocalBoxFuture, stream::FuturesUnordered};
use nix::sys::signal::Signal;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use super::lines::Line;
use crate::{
    cli::{
        claim::Caller,
        run::{Attempt, Guard, Host, Performer, Post, Program, Ran, Runner},
    },
    runner::{Marks, Signals, Supervisor},
};

/// What all the lines share.
pub struct Site {
    pub host: Host,
    pub supervisor: Supervisor,
    /// The signals to pass on to running commands.
    pub passed_on: broadcast::Sender<Signal>,
    pub closing: CancellationToken,
    pub open_files: (u64, u64),
}

/// A line that is in force.
pub struct Active {
    /// None for a local one.
    pub post: Option<Rc<Post>>,
    withdrawn: CancellationToken,
}

pub type Tasks<'a> = FuturesUnordered<LocalBoxFuture<'a, ()>>;

impl Site {
    /// A line that has not changed goes on undisturbed. Any other finishes what it is running.
    pub fn put_in_force<'a>(
        &'a self,
        lines: Vec<Rc<Line>>,
        active: &mut HashMap<String, Active>,
        tasks: &mut Tasks<'a>,
    ) {
        let mut before = std::mem::take(active);
        for line in lines {
            let kept = before.remove(&line.meaning).unwrap_or_else(|| {
                let (post, withdrawn) = (line.post(), CancellationToken::new());
                tasks.push(Box::pin(self.run(Rc::clone(&line), post.clone(), withdrawn.clone())));
                Active { post, withdrawn }
            });
            active.insert(line.meaning.clone(), kept);
        }
        let names: HashSet<_> =
            active.values().filter_map(|line| Some(&line.post.as_ref()?.name)).collect();
        before.values().for_each(|line| line.withdrawn.cancel());
        let gone = before.into_values().filter_map(|line| line.post);
        let gone: Vec<_> = gone.filter(|post| !names.contains(&post.name)).collect();
        tasks.push(match self.closing.is_cancelled() {
            true => Box::pin(async move { self.host.leave(&gone).await }),
            false => Box::pin(async move { self.host.retire(&gone).await }),
        });
    }

    async fn run(&self, line: Rc<Line>, post: Option<Rc<Post>>, withdrawn: CancellationToken) {
        let Some(post) = post else { return self.run_locally(&line, &withdrawn).await };
        let (names, nobody) = ([line.name().clone()], Caller::default());
        let (flags, client) = (&line.flags, &self.host.client);
        let runner = Runner { flags, client, names: &names, caller: &nobody, repeats: true };
        let mut performer = LineInForce { site: self, line: &line, withdrawn };
        let _ = runner.repeat(&mut performer, &self.host, &post).await;
    }
}

struct LineInForce<'a> {
    site: &'a Site,
    line: &'a Line,
    withdrawn: CancellationToken,
}

impl Performer for LineInForce<'_> {
    const OUTLIVES_REFUSALS: bool = true;

    async fn stopped(&mut self) -> i32 {
        self.withdrawn.cancelled().await;
        Signal::SIGTERM as i32
    }

    fn is_stopping(&self) -> bool {
        self.withdrawn.is_cancelled()
    }

    async fn perform(&mut self, attempt: Attempt) -> Ran {
        let Site { host, supervisor, passed_on, closing, open_files } = self.site;
        let plan = &self.line.flags.plan(Program::Cron(self.line.launch(*open_files)));
        let (client, marks, signals) =
            (&host.client, &Marks::default(), Signals::relayed(passed_on));
        let mut guard = Guard { supervisor, client, plan, marks, signals, repeats: true, closing };
        Box::pin(guard.perform(attempt)).await
    }
}
