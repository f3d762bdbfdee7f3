use std::collections::BTreeMap;

use super::{
    PROBES,
    history::{Episode, History},
};

/// The counts, and for each kind of fault the longest time that a probe went without a grant.
pub fn summary(history: &History) -> String {
    let calls: usize = history.turns.iter().map(|turn| turn.calls.len()).sum();
    let mut text = format!(
        "{} faults, {calls} operations, {} reports, {} grants\n",
        history.episodes.len(),
        history.count_reports().0,
        grants(history)
    );
    let probes = history.by_lock().filter(|turns| PROBES.contains(&turns[0].lock.as_str()));
    let times = |turns: Vec<&super::history::Turn>| {
        turns.iter().filter_map(|turn| Some(turn.leases().next()?.0.received)).collect()
    };
    let probes: Vec<Vec<u64>> = probes.map(times).collect();

    let mut gaps = BTreeMap::<_, Vec<f64>>::new();
    for Episode { fault, span, .. } in &history.episodes {
        let pairs = probes.iter().flat_map(|times| times.windows(2));
        let longest =
            pairs.filter(|pair| span.contains(&pair[1])).map(|pair| pair[1] - pair[0]).max();
        gaps.entry(fault).or_default().push(longest.unwrap_or(0) as f64 / 1e6);
    }
    for (fault, seconds) in gaps {
        text += &format!("  {fault}: seconds to the next grant {seconds:.1?}\n");
    }
    text
}

pub fn grants(history: &History) -> usize {
    history.turns.iter().filter(|turn| turn.leases().next().is_some()).count()
}
