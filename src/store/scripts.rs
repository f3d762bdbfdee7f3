//! The Lua scripts, each joined to the preludes that it uses.

use std::sync::LazyLock;

#[derive(Debug)]
pub struct Script {
    pub name: &'static str,
    /// Starts with Redis's `#!lua` line, which also keeps a replica from running it.
    pub source: &'static str,
    pub sha: String,
}

macro_rules! script {
    ($flags:literal, [$($early:literal,)* on_lock $(, $more:literal)*], $name:literal) => {
        script!($flags, [
            "clock", "bucket", "record", $($early,)* "roster", "lock", "holders", "line", "commit" $(, $more)*
        ], $name)
    };
    ($flags:literal, [$($prelude:literal),*], $name:literal) => {
        LazyLock::new(|| {
            let source = concat!(
                "#!lua flags=", $flags, "\n",
                $(include_str!(concat!("lua/prelude/", $prelude, ".lua")),)*
                include_str!(concat!("lua/", $name, ".lua")),
            );
            Script { name: $name, source, sha: sha1_smol::Sha1::from(source).digest().to_string() }
        })
    };
}

type Lazy = LazyLock<Script>;

// A full Redis refuses acquire alone, so that holders can still renew and release.
pub static ACQUIRE: Lazy =
    script!("", ["claim", "take_free", on_lock, "extend", "marks", "view"], "acquire");
pub static RENEW: Lazy = script!("allow-oom", [on_lock, "extend"], "renew");
pub static RELEASE: Lazy = script!("allow-oom", ["drop_plain", on_lock, "marks"], "release");
pub static ABANDON: Lazy = script!("allow-oom", [on_lock], "abandon");
pub static RETRACT: Lazy = script!("allow-oom", [on_lock], "retract");
pub static REVOKE: Lazy = script!("allow-oom", [on_lock, "view", "status"], "revoke");
pub static STATUS: Lazy = script!("allow-oom", [on_lock, "view", "status"], "status");
pub static REFRESH: Lazy = script!("allow-oom", [on_lock, "view", "status"], "refresh");
pub static GET_ONCE: Lazy =
    script!("allow-oom", ["clock", "bucket", "roster", "marks"], "get_once");
pub static FORGET_ONCE: Lazy = script!("allow-oom", ["clock", "bucket", "roster"], "forget_once");
pub static NAMES: Lazy = script!("allow-oom", ["clock", "bucket"], "names");
pub static SWEEP: Lazy = script!("allow-oom", ["clock", "bucket"], "sweep");
pub static TOUCH: Lazy = script!("allow-oom", ["clock", "bucket"], "touch");
pub static TEND: Lazy = script!("allow-oom", ["clock"], "tend");
