//! A model of one bucket's recovery, which `stateright` explores exhaustively within bounds.
//!
//! It has Redis's losses, two primaries, crashes, new and cloned folders, servers that join, are
//! dropped and leave, merging and copying a step at a time, things that change and expire, and
//! short leases. It leaves out the clock, the proof that the list of servers is whole, and two
//! leases of one lock. The simulation has those.

mod replica;
mod state;

use stateright::{Checker, HasDiscoveries, Model, Property};

use self::state::{Action, Action::*, Fault::*, World};

/// What can be switched off. `docs/safety.md` says where the server has each.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Rule {
    NewDotForEachChange,
    DropOnlyWhatWasSeen,
    TakeOnlyTheUnseen,
    ReplaceInOneStep,
    SpareTheUnmerged,
    DropMembersLast,
    CopyMembersLast,
    RenewWhoStays,
    RenewAfterARecovery,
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
    /// What clients and faults may do.
    allows: fn(&Action) -> bool,
}

fn by_themselves(world: &World) -> impl Iterator<Item = Action> {
    let of_servers = |slot| [Arrive(slot), Merge(slot), Copy(slot)];
    (0..world.servers.len()).flat_map(of_servers).chain([Resume(false), Resume(true)])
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
        // Until something has happened, the servers are all alike.
        let is_new = (world.faults, world.changes) == (self.bounds.faults, self.bounds.changes);
        for slot in 0..if is_new { 1 } else { world.servers.len() } {
            if world.changes > 0 {
                actions.extend([Write(slot, 0), End(slot, 0), GrantShort(slot)]);
                actions.extend([Join(slot), Leave(slot)]);
                actions.extend((0..world.processes).map(|process| Drop(slot, process)));
            }
            if world.faults > 0 {
                actions.extend([Crash(slot), NewDisk(slot), CopyFolder(slot)].map(Suffer));
            }
            actions.extend(world.copied_folder.is_some().then_some(StartOnTheCopy(slot)));
        }
        if world.faults > 0 {
            actions.extend([Wipe, Snapshot, Force].map(Suffer));
        }
        if world.snapshot.is_some() {
            actions.extend([GoBack(false), GoBack(true), Split]);
        }
        actions.extend((world.changes > 0).then_some(Tick));
        actions.retain(self.allows);
        actions.extend(by_themselves(world));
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

impl Recovery {
    /// A broken property with the steps that lead there, or else how many states there are.
    fn check(self) -> Result<usize, (&'static str, Vec<Action>)> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let checker = self.checker().finish_when(HasDiscoveries::Any).threads(threads);
        let checker = checker.spawn_dfs().join();
        match checker.discoveries().into_iter().next() {
            Some((property, path)) => Err((property, path.into_actions())),
            None => Ok(checker.unique_state_count()),
        }
    }
}

/// `MODEL_BOUNDS=SERVERS,FAULTS,CHANGES` explores further.
#[test]
fn every_property_holds() {
    let given = std::env::var("MODEL_BOUNDS").unwrap_or("2,2,1 2,1,2".into());
    for text in given.split(' ') {
        let numbers: Vec<u8> = text.split(',').map(|number| number.parse().unwrap()).collect();
        let [servers, faults, changes] = numbers[..] else { panic!("three numbers") };
        let bounds = Bounds { servers, faults, changes };
        let states = Recovery { bounds, off: None, allows: |_| true }.check().unwrap();
        println!("bounds {text}: every property holds in {states} states");
    }
}

/// Each has its servers, faults and changes, and the only actions that it needs.
macro_rules! counterexamples {
    ($($test:ident: $rule:ident, $bounds:expr, $needs:pat,)*) => {$(
        #[test]
        fn $test() {
            let (servers, faults, changes) = $bounds;
            let bounds = Bounds { servers, faults, changes };
            let model = |off| Recovery { bounds, off, allows: |it| matches!(it, $needs) };
            let (property, steps) = model(Some(Rule::$rule)).check().expect_err("one is broken");
            println!("without {:?}, it is not so that {property}: {steps:?}", Rule::$rule);
            // The widest bounds take minutes, so only `scripts/simulate model` explores all of them.
            if faults + changes < 5 || std::env::var("MODEL_BOUNDS").is_ok() {
                model(None).check().expect("they hold with the rule");
            }
        }
    )*};
}

counterexamples! {
    a_new_dot_for_each_change: NewDotForEachChange, (1, 1, 1), Write(..) | Suffer(Snapshot) | Split,
    dropping_only_what_was_seen: DropOnlyWhatWasSeen, (2, 1, 2), Write(..) | End(..) | Drop(..) | Suffer(Snapshot) | Split,
    taking_only_the_unseen: TakeOnlyTheUnseen, (2, 0, 2), End(..) | Leave(_),
    replacing_in_one_step: ReplaceInOneStep, (2, 2, 1), Write(..) | Suffer(Snapshot | Force) | Split,
    sparing_the_unmerged: SpareTheUnmerged, (2, 2, 2), Write(..) | Suffer(Snapshot | Wipe) | GoBack(_),
    dropping_members_last: DropMembersLast, (2, 2, 3), Drop(0, 1) | End(0, _) | Leave(0) | Suffer(Wipe | Crash(0)),
    copying_members_last: CopyMembersLast, (2, 1, 3), End(0, _) | Drop(0, 1) | Leave(0) | Suffer(Wipe),
    renewing_who_stays: RenewWhoStays, (2, 2, 2), End(1, _) | Drop(0, 1) | Suffer(Wipe),
    renewing_after_a_recovery: RenewAfterARecovery, (2, 2, 3), Drop(0, 1) | End(0, _) | Leave(0) | Suffer(Wipe),
    joining_vectors_last: JoinVectorsLast, (1, 1, 0), Suffer(Wipe),
    taking_turns: TakeTurns, (2, 1, 2), End(..) | Leave(_) | Suffer(Wipe),
    keeping_unseen_endings: KeepUnseenEndings, (2, 2, 2), Write(0, _) | End(1, _) | Suffer(Wipe | Crash(0)),
    advancing_at_the_logs_end: AdvanceAtTheLogsEnd, (2, 1, 2), End(..) | Drop(..) | Suffer(Wipe),
    waiting_for_all_in_sync: WaitForAllInSync, (2, 1, 1), End(..) | Suffer(Wipe),
    waiting_for_the_missing: WaitForTheMissing, (2, 1, 2), End(..) | Leave(_) | Suffer(Wipe),
    standing_in_only_if_sure: StandInOnlyIfSure, (2, 2, 2), End(0, _) | Drop(0, _) | Suffer(Wipe | Crash(_)),
    changing_only_what_is_whole: ChangeOnlyWhatIsWhole, (1, 1, 2), Write(..) | End(..) | Suffer(Snapshot) | GoBack(_),
    dropping_only_with_a_witness: DropNeedsAWitness, (2, 1, 2), End(..) | Drop(..) | Suffer(Snapshot) | Split,
    dropping_only_as_a_stand_in: DropNeedsAStandIn, (2, 1, 3), End(0, _) | Drop(..) | Suffer(Wipe),
    outwaiting_short_leases: OutwaitShortLeases, (2, 1, 1), GrantShort(_) | Suffer(Wipe),
}
