//! Compose, Helm and systemd pass a value that nobody set as an empty variable, and a file
//! of variables may have Windows line endings.

use std::path::PathBuf;

/// Their defaults could reach someone else's locks, so an empty one stays, and is refused.
const NEVER_GUESSED: [&str; 2] = ["LEASEHOLD_KEY_PREFIX", "LEASEHOLD_TOKEN"];
/// If one of a kind is empty and none is given, `serve` names it, in place of a default that would
/// keep its locks to itself or let anyone in.
pub const STORE: [&str; 2] = ["LEASEHOLD_REDIS_URL", "LEASEHOLD_REDIS_URL_FILE"];
pub const ACCESS: [&str; 3] =
    ["LEASEHOLD_ADMIN_KEY", "LEASEHOLD_ADMIN_KEY_FILE", "LEASEHOLD_KEYS_FILE"];

static EMPTIED: std::sync::OnceLock<Vec<String>> = std::sync::OnceLock::new();

/// Trims each variable, and unsets the empty ones. Call it before any thread is started.
pub fn tidy() {
    let mut emptied = Vec::new();
    for (name, value) in std::env::vars_os() {
        let (Some(name), Some(value)) = (name.to_str(), value.to_str()) else { continue };
        // SAFETY: no other thread exists yet.
        match value.trim() {
            _ if !name.starts_with("LEASEHOLD_") => {}
            "" if !NEVER_GUESSED.contains(&name) => {
                emptied.push(name.to_owned());
                unsafe { std::env::remove_var(name) }
            }
            trimmed => unsafe { std::env::set_var(name, trimmed) },
        }
    }
    EMPTIED.get_or_init(|| emptied);
}

/// Where this user's state is kept. None for a user with no home.
pub fn state_home() -> Option<PathBuf> {
    let given = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    Some(given.or(std::env::home_dir().map(|home| home.join(".local/state")))?.join("leasehold"))
}

/// The first of these that was set, but empty.
pub fn first_empty<'a>(names: &[&'a str]) -> Option<&'a str> {
    names
        .iter()
        .copied()
        .find(|name| EMPTIED.get().is_some_and(|empty| empty.iter().any(|empty| empty == name)))
}
