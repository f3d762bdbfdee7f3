//! The requests that wait for a call, and the order in which they get one.

use std::collections::VecDeque;

use super::Pending;
use crate::store::op::Urgency;

const MAX_BATCH: usize = 64;
/// Kept for the other requests, so that urgent ones cannot starve them.
const ORDINARY_SHARE: usize = MAX_BATCH / 4;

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

    /// For requests that were sent but did not run. They keep their turn.
    pub fn put_back(&mut self, requests: Vec<Pending>) {
        for pending in requests.into_iter().rev() {
            self.line_for(&pending).push_front(pending);
        }
    }

    pub fn next_batch(&mut self) -> Vec<Pending> {
        let urgent = self.urgent.len().min(MAX_BATCH - self.ordinary.len().min(ORDINARY_SHARE));
        let ordinary = self.ordinary.len().min(MAX_BATCH - urgent);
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
