//! The one Lua script, put together from its files.

use std::{collections::HashMap, sync::LazyLock};

use super::{
    Call, Hint, Kind, Module, Reach, Rule, Status, jobs, layout, locks, maintenance, migration,
    pauses, recovery, timing,
};
use crate::domain::{
    Event, MAX_HOLDERS, MAX_HOSTS, MAX_PAUSED_PREFIXES, MAX_TRIGGERS, Name, TRIGGER,
};

macro_rules! libraries {
    ($($name:ident)*) => {
        &[$(Module {
            path: concat!("lib/", stringify!($name)),
            lua: include_str!(concat!("../lua/lib/", stringify!($name), ".lua")),
            arguments: None,
        }),*]
    };
}

/// A module is looked for in this order, so the commonest come first.
const LIBRARIES: &[Module] = libraries![
    plain bucket clock lease ends pause_index changes lock holders pauses number line expiring_set wake log
    heartbeat members survey view marks run job job_index occasions runs history hosts triggers
    kept_runs run_index unstarted outputs schedules alerts vector in_sync epoch recovery merge shift earlier
];

pub fn modules() -> impl Iterator<Item = &'static Module> + Clone {
    let operations = [locks::OPERATIONS, recovery::OPERATIONS, maintenance::OPERATIONS];
    LIBRARIES
        .iter()
        .chain(operations.into_iter().flatten())
        .chain(jobs::OPERATIONS)
        .chain(pauses::OPERATIONS)
        .chain(migration::OPERATIONS)
}

/// The Lua for each `Space.Name`.
#[derive(Default)]
struct Constants(HashMap<&'static str, HashMap<&'static str, String>>);

impl Constants {
    fn new(switched_off: Option<Rule>) -> Self {
        let mut all = Self::default();
        all.add("Keys", layout::KEYS.iter().enumerate().map(|(at, (name, _))| (*name, at)));
        all.add("Keys", [("ALL", layout::KEYS.len()), ("OF_BUCKET", layout::OF_BUCKET)]);
        all.add("Keys", [("PLAIN", layout::PLAIN)]);
        let others = layout::KEYS[1..layout::OF_BUCKET].iter();
        let suffixes: Vec<_> =
            others.map(|(_, end)| format!("'{}{end}'", layout::FORMAT)).collect();
        all.add("Keys", [("SUFFIXES", format!("{{ {} }}", suffixes.join(", ")))]);
        all.add("Timing", timing::ALL.iter().copied());
        all.add("Limit", [("HOLDERS", MAX_HOLDERS), ("SERVERS", recovery::MAX_SERVERS as _)]);
        all.add("Limit", [("HOSTS", MAX_HOSTS), ("TRIGGERS", MAX_TRIGGERS)]);
        all.add("Limit", [("PREFIXES", MAX_PAUSED_PREFIXES), ("FENCE_STEP", timing::FENCE_STEP)]);
        let (old_keys, page) = (migration::OLD_KEYS, migration::PAGE as usize);
        all.add("Old", old_keys.iter().enumerate().map(|(at, (name, _))| (*name, at)));
        all.add("Old", [("ALL", old_keys.len()), ("PAGE", page)]);
        all.add("Old", [("MIGRATING", migration::MIGRATING)]);
        let reserved = [("PREFIXES", Name::OF_PREFIXES), ("TRIGGER", TRIGGER)];
        all.add("Reserved", reserved.map(|(name, text)| (name, format!("'{text}'"))));
        all.add("Kind", Kind::ALL.iter().map(|(name, kind)| (*name, *kind as u8)));
        all.add("Reach", Reach::ALL.iter().map(|(name, reach)| (*name, *reach as u8)));
        all.add("Stage", recovery::Stage::ALL.iter().map(|(name, stage)| (*name, *stage as u8)));
        all.add("Limit", [("IN_SYNC", recovery::MAX_IN_SYNC), ("TAGS", 256)]);
        all.add("Hint", Hint::ALL.iter().map(|(name, hint)| (*name, *hint as u8)));
        all.add("Status", Status::ALL.iter().map(|(name, _)| (*name, format!("'!{name}'"))));
        all.add("Rule", Rule::ALL.iter().map(|(name, rule)| (*name, Some(*rule) != switched_off)));
        let replies = [
            locks::REPLIES,
            jobs::REPLIES,
            recovery::REPLIES,
            maintenance::REPLIES,
            pauses::REPLIES,
            migration::REPLIES,
            &[("Event", Event::WORDS)],
        ];
        for (name, variants) in replies.into_iter().flatten() {
            all.add(name, variants.iter().map(|variant| (*variant, format!("'{variant}'"))));
        }
        all
    }

    fn add<T: ToString>(
        &mut self,
        space: &'static str,
        values: impl IntoIterator<Item = (&'static str, T)>,
    ) {
        let values = values.into_iter().map(|(name, value)| (name, value.to_string()));
        self.0.entry(space).or_default().extend(values);
    }

    /// Panics on a constant or an argument that is not declared, which any test then shows.
    fn write_into(&self, lua: &str, arguments: &[&str]) -> String {
        let is_in_a_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '.';
        let code = lua.lines().filter(|line| !line.trim_start().starts_with("--"));
        let code = code.fold(String::new(), |code, line| code + line + "\n");
        let write = |piece: &str| {
            let word = piece.trim_end_matches(|c| !is_in_a_name(c));
            match word.split_once('.') {
                Some(("args", name)) if !arguments.contains(&name) => panic!("no argument {name}"),
                Some((space, name)) if let Some(values) = self.0.get(space) => {
                    values.get(name).unwrap_or_else(|| panic!("no {word}")).clone()
                        + &piece[word.len()..]
                }
                _ => piece.into(),
            }
        };
        code.split_inclusive(|c| !is_in_a_name(c)).map(write).collect()
    }
}

/// Only tests switch a rule off.
pub fn program(switched_off: Option<Rule>) -> String {
    let constants = Constants::new(switched_off);
    let of_any: Vec<_> =
        modules().filter_map(|module| module.arguments).flatten().copied().collect();
    let mut program = String::from("local KEYS, require = KEYS\nlocal function load(path)\n");
    for Module { path, lua, arguments } in modules() {
        let lua = constants.write_into(lua, arguments.unwrap_or(&of_any));
        program += &format!("if path == '{path}' then\n{lua}end\n");
    }
    let rest = concat!("end\n", include_str!("../lua/loader.lua"), include_str!("../lua/main.lua"));
    program + &constants.write_into(rest, &[])
}

pub struct Script {
    /// Starts with Redis's `#!lua` line, which also keeps a replica from running it.
    pub source: String,
    pub sha: String,
}

impl Script {
    /// A full Redis refuses a script that may grant, and runs any other, so that holders can
    /// still renew and release.
    pub fn of(call: &Call) -> &'static Self {
        static SCRIPTS: LazyLock<[Script; 4]> = LazyLock::new(|| {
            let program = program(None);
            let flags =
                ["allow-oom", "", "allow-oom,allow-cross-slot-keys", "allow-cross-slot-keys"];
            flags.map(|flags| {
                let source = format!("#!lua flags={flags}\n{program}");
                Script { sha: redis::Script::new(&source).get_hash().into(), source }
            })
        });
        &SCRIPTS[usize::from(call.may_grant) + 2 * usize::from(call.spans_slots)]
    }
}
