//! The requests that wait for a call, and the order in which they get one.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::Pending;
use crate::store::protocol::Urgency;

pub const MAX_BATCH: usize = 64;
/// A shorter queue is no sign of overload, however long Redis has kept it waiting.
const LONG: usize = 512;

#[derive(Default)]
pub struct Queue {
    urgent: VecDeque<Pending>,
    ordinary: VecDeque<Pending>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.urgent.is_empty() && self.ordinary.is_empty()
    }

    pub fn push(&mut self, pending: Pending) {
        self.line_for(&pending).push_back(pending);
    }

    /// Puts requests that were sent but did not run back at the front, so that they keep their
    /// turn.
    pub fn send_again(&mut self, requests: Vec<Pending>) {
        for pending in requests.into_iter().rev() {
            self.line_for(&pending).push_front(pending);
        }
    }

    /// Takes out the requests that have waited too long in a long queue.
    pub fn shed(&mut self) -> Vec<Pending> {
        let (mut shed, mut kept) = (Vec::new(), Vec::new());
        let is_late =
            |pending: &mut Pending| pending.terms.shed_after.is_none_or(|at| at <= Instant::now());
        while self.ordinary.len() > LONG
            && let Some(pending) = self.ordinary.pop_front_if(is_late)
        {
            if pending.terms.shed_after.is_some() { shed.push(pending) } else { kept.push(pending) }
        }
        self.send_again(kept);
        shed
    }

    /// A quarter of a batch is kept for ordinary requests, so that urgent ones cannot starve them.
    pub fn next_batch(&mut self, most_ordinary: usize) -> Vec<Pending> {
        let wanted = self.ordinary.len().min(most_ordinary);
        let urgent = self.urgent.len().min(MAX_BATCH - wanted.min(MAX_BATCH / 4));
        let ordinary = wanted.min(MAX_BATCH - urgent);
        self.urgent.drain(..urgent).chain(self.ordinary.drain(..ordinary)).collect()
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Pending> {
        self.urgent.drain(..).chain(self.ordinary.drain(..))
    }

    fn line_for(&mut self, pending: &Pending) -> &mut VecDeque<Pending> {
        match pending.request.urgency {
            Urgency::Urgent => &mut self.urgent,
            Urgency::Ordinary | Urgency::Grant => &mut self.ordinary,
        }
    }
}
