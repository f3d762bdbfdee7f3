//! A model of one bucket's recovery, which `stateright` explores exhaustively within bounds.
//!
//! It has Redis's losses, two primaries, crashes, new and cloned folders, servers that join, are
//! dropped and leave, merging and copying a step at a time, things that change and expire, and
//! short leases. It leaves out the clock, the proof that the list of servers is whole, and two
//! leases of one lock. The simulation has those.

mod replica;
mod state;

use stateright::{Checker, HasDiscoveries, Model, Property};

use self::state::{Action, Fault, World};

/// What can be switched off. `docs/safety.md` says where the server has each.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Rule {
    NewDotForEachChange,
    DropOnlyWhatWasSeen,
    TakeOnlyTheUnseen,
    ReplaceInOneStep,
    DropMembersLast,
    JoinVectorsLast,
    TakeTurns,
    KeepUnseenEndings,
    AdvanceAtTheLogsEnd,
    WaitForAllInSync,
    WaitForTheMissing,
    StandInOnlyIfSure,
    ChangeOnlyWhatIsWhole,
    DropNeedsAWitness,
    DropNeedsAStandIn,
    OutwaitShortLeases,
}

#[derive(Clone, Copy)]
struct Bounds {
    servers: u8,
    faults: u8,
    /// Of things, of the set in sync, and of the time.
    changes: u8,
}

struct Recovery {
    bounds: Bounds,
    off: Option<Rule>,
}

fn by_themselves(world: &World) -> impl Iterator<Item = Action> {
    use Action::*;
    let of_servers = |slot| [Report(slot), Start(slot), Arrive(slot), Merge(slot), Copy(slot)];
    (0..world.servers.len()).flat_map(of_servers).chain([GracePasses, Resume])
}

fn keeps_what_was_reported(_: &Recovery, world: &World) -> bool {
    let live = |key| world.primary.data.live().find(|(it, _)| *it == key).map(|(_, entry)| entry);
    world.pause.is_some()
        || world.promises.iter().all(|promise| match promise.entry.has_ended {
            true => live(promise.key).is_none_or(|entry| !promise.ended.contains(&entry.dot)),
            false => live(promise.key).is_some_and(|entry| entry.ends >= promise.entry.ends),
        })
}

/// No action can be repeated for ever, so it is enough that none of the last states is stuck.
fn recovery_ends(model: &Recovery, world: &World) -> bool {
    let Some(pause) = &world.pause else { return true };
    let has_a_folder =
        |process| world.servers.iter().any(|it| it.folder.answers_for.contains(process));
    let needs_an_operator = !world.missing(pause).iter().all(has_a_folder);
    needs_an_operator || by_themselves(world).any(|it| world.clone().after(it, model.off).is_some())
}

impl Model for Recovery {
    type State = World;
    type Action = Action;

    fn init_states(&self) -> Vec<World> {
        vec![World::new(&self.bounds)]
    }

    fn actions(&self, world: &World, actions: &mut Vec<Action>) {
        use {Action::*, Fault::*};
        actions.extend(by_themselves(world));
        for slot in 0..world.servers.len() {
            if world.changes > 0 {
                actions.extend([
                    Write(slot, 0),
                    End(slot, 0),
                    GrantShort(slot),
                    Join(slot),
                    Leave(slot),
                ]);
                actions.extend((0..world.processes).map(|process| Drop(slot, process)));
            }
            if world.faults > 0 {
                actions.extend([Crash(slot), NewDisk(slot), Clone(slot)].map(Suffer));
            }
        }
        if world.faults > 0 {
            actions.extend([Wipe, GoBack(false), GoBack(true), Split, Force].map(Suffer));
        }
        actions.extend([Snapshot, Tick]);
    }

    fn next_state(&self, world: &World, action: Action) -> Option<World> {
        world.clone().after(action, self.off)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("what was reported is kept", keeps_what_was_reported),
            Property::always("short leases run out", |_, world: &World| {
                !world.has_cut_a_short_lease
            }),
            Property::always("recovery ends", recovery_ends),
        ]
    }
}

/// A broken property with the steps that lead there, or else how many states there are.
fn check(bounds: Bounds, off: Option<Rule>) -> Result<usize, String> {
    let checker = Recovery { bounds, off }.checker().finish_when(HasDiscoveries::Any);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let checker = checker.threads(threads).spawn_dfs().join();
    match checker.discoveries().into_iter().next() {
        Some((property, path)) => Err(format!("not so that {property}: {:?}", path.into_actions())),
        None => Ok(checker.unique_state_count()),
    }
}

/// `MODEL_BOUNDS=SERVERS,FAULTS,CHANGES` explores further.
#[test]
fn every_property_holds() {
    let given = std::env::var("MODEL_BOUNDS").unwrap_or("2,2,1 2,1,2".into());
    for bounds in given.split(' ') {
        let numbers: Vec<u8> = bounds.split(',').map(|number| number.parse().unwrap()).collect();
        let [servers, faults, changes] = numbers[..] else { panic!("three numbers") };
        let states = check(Bounds { servers, faults, changes }, None).unwrap();
        println!("bounds {bounds}: every property holds in {states} states");
    }
}

macro_rules! counterexamples {
    ($($test:ident: $rule:ident, $servers:literal, $faults:literal, $changes:literal;)*) => {$(
        #[test]
        fn $test() {
            let bounds = Bounds { servers: $servers, faults: $faults, changes: $changes };
            let broken = check(bounds, Some(Rule::$rule)).expect_err("a property is broken");
            println!("without {:?}, {broken}", Rule::$rule);
        }
    )*};
}

counterexamples! {
    a_new_dot_for_each_change: NewDotForEachChange, 1, 1, 1;
    dropping_only_what_was_seen: DropOnlyWhatWasSeen, 2, 1, 2;
    taking_only_the_unseen: TakeOnlyTheUnseen, 2, 2, 2;
    replacing_in_one_step: ReplaceInOneStep, 2, 2, 1;
    dropping_members_last: DropMembersLast, 2, 2, 3;
    joining_vectors_last: JoinVectorsLast, 2, 2, 2;
    taking_turns: TakeTurns, 2, 1, 2;
    keeping_unseen_endings: KeepUnseenEndings, 2, 2, 2;
    advancing_at_the_logs_end: AdvanceAtTheLogsEnd, 2, 1, 2;
    waiting_for_all_in_sync: WaitForAllInSync, 2, 1, 1;
    waiting_for_the_missing: WaitForTheMissing, 2, 1, 2;
    standing_in_only_if_sure: StandInOnlyIfSure, 2, 2, 2;
    changing_only_what_is_whole: ChangeOnlyWhatIsWhole, 1, 1, 2;
    dropping_only_with_a_witness: DropNeedsAWitness, 2, 1, 2;
    dropping_only_as_a_stand_in: DropNeedsAStandIn, 2, 2, 3;
    outwaiting_short_leases: OutwaitShortLeases, 2, 1, 1;
}
