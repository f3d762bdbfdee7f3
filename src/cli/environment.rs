//! Compose, Helm and systemd pass a value that nobody set as an empty variable.

/// Their defaults could reach someone else's locks, so an empty one stays, and is refused.
const NEVER_GUESSED: [&str; 2] = ["LEASEHOLD_KEY_PREFIX", "LEASEHOLD_TOKEN"];
/// If one of a kind is empty and none is given, `serve` names it, in place of a default that would
/// keep its locks to itself or let anyone in.
pub const STORE: [&str; 2] = ["LEASEHOLD_REDIS_URL", "LEASEHOLD_REDIS_URL_FILE"];
pub const ACCESS: [&str; 3] =
    ["LEASEHOLD_ADMIN_KEY", "LEASEHOLD_ADMIN_KEY_FILE", "LEASEHOLD_KEYS_FILE"];

static EMPTIED: std::sync::OnceLock<Vec<String>> = std::sync::OnceLock::new();

/// Makes empty variables unset. Call it before any thread is started.
pub fn tidy() {
    let variables =
        std::env::vars_os().filter(|(_, value)| value.as_encoded_bytes().trim_ascii().is_empty());
    let names = variables.filter_map(|(name, _)| name.into_string().ok());
    let empty =
        names.filter(|name| name.starts_with("LEASEHOLD_") && !NEVER_GUESSED.contains(&&**name));
    for name in EMPTIED.get_or_init(|| empty.collect()) {
        // SAFETY: no other thread exists yet.
        unsafe { std::env::remove_var(name) };
    }
}

/// The first of these that was set, but empty.
pub fn first_empty<'a>(names: &[&'a str]) -> Option<&'a str> {
    names
        .iter()
        .copied()
        .find(|name| EMPTIED.get().is_some_and(|empty| empty.iter().any(|empty| empty == name)))
}
