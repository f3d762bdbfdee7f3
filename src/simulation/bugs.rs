//! The simulation can fail: it finds the double grants that are known.

use super::{Fault::*, Scenario, search};

fn finds_a_double_grant(scenario: Scenario) {
    let found = search(scenario, 0..200);
    assert!(matches!(found, Some((_, "Exclusion", _))), "{found:?}");
}

#[test]
fn a_renewal_on_the_new_primary_while_a_server_trusts_the_old() {
    finds_a_double_grant(Scenario { faults: &[SplitBrain] });
}

#[test]
fn a_new_server_that_takes_an_emptied_redis_for_a_first_start() {
    finds_a_double_grant(Scenario { faults: &[RestartEmpty, ReplaceServer] });
}
