//! Retires the jobs whose lines went from the crontab while this host was not running.

use std::{collections::HashSet, convert::Infallible, rc::Rc, time::Duration};

use tokio::time::sleep;

use crate::{
    cli::run::{Host, Post},
    domain::Schedule,
    wire::Job,
};

/// Hosts with the old file may still be leaving, so it looks again, ever less often, for about
/// 17 minutes.
const LOOKS: u32 = 10;

/// `sources` stand for this host's crontabs, and `posts` are all that they have now.
pub async fn retire_removed(
    host: &Host,
    prefix: &str,
    sources: &[String],
    posts: &[Rc<Post>],
) -> Infallible {
    let names: HashSet<_> = posts.iter().map(|post| post.name.as_str()).collect();
    let removed = |job: Job| {
        let known =
            job.scheduled.filter(|_| job.hosts.is_empty() && !names.contains(&*job.name))?;
        let source = known.source.filter(|source| sources.contains(source))?;
        let schedule = Schedule::read(&known.schedule, &known.tz)?;
        Some(Post::new(&job.name.parse().ok()?, &schedule, source.clone(), Some(source), None))
    };
    for look in 0..LOOKS {
        let prefix = Some(prefix.to_owned()).filter(|prefix| !prefix.is_empty());
        let jobs = host.client.all_jobs(prefix, None).await.unwrap_or_default();
        host.retire(&jobs.into_iter().filter_map(removed).collect::<Vec<_>>()).await;
        sleep(Duration::from_secs(2 << look)).await;
    }
    std::future::pending().await
}
