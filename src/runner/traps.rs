//! Lines that are valid, but seldom mean what their authors think.

use nix::unistd::User;

use super::{Entry, shell::unquoted};

/// Other users share their names with programs, as `backup` and `sync` do.
const USUAL_USERS: [&str; 3] = ["root", "nobody", "www-data"];

pub fn traps(entry: &Entry) -> impl Iterator<Item = &'static str> {
    let (command, outside) = (&*entry.command, unquoted(&entry.command));
    let is_cut = outside.as_ref().is_none_or(|it| {
        it.ends_with('+')
            || it.matches('(').count() > it.matches(')').count()
            || it.matches('`').count() % 2 == 1
    });
    let outside = outside.unwrap_or_default().replace("||", "").replace("&&", "");
    let (first, rest) = command.split_once(char::is_whitespace).unwrap_or_default();
    let is_a_user = USUAL_USERS.contains(&first)
        || rest.trim_start().starts_with('/') && matches!(User::from_name(first), Ok(Some(_)));
    let fields: Vec<_> =
        entry.expression.as_str().split(' ').filter(|it| !it.starts_with('+')).collect();
    let [minute, hour, day, _, weekday] = fields.try_into().unwrap_or(["0", "*", "*", "*", "*"]);
    let is_uneven = |field: &str, whole: u32| {
        let step = field.strip_prefix("*/").and_then(|step| step.parse().ok());
        step.is_some_and(|step| !whole.is_multiple_of(step))
    };
    let all = [
        (
            entry.user.is_none() && is_a_user,
            "the command starts with a user's name. If the file has a column of users, give --system",
        ),
        (
            outside.contains('|') && !command.contains("pipefail"),
            "a pipe hides the failure of all but its last command. Set SHELL=/bin/bash, and start with `set -o pipefail;`",
        ),
        (
            entry.input.is_some() && is_cut,
            "a % ends the command, and the rest is its input. Write \\% for a percent sign",
        ),
        (
            outside.ends_with('&') && !entry.is_at_boot,
            "the run is done as soon as `&` has started the command, so no lock covers it and no failure is seen",
        ),
        (
            minute == "*" && hour != "*" && !hour.contains('-'),
            "it runs in every minute of those hours. For once, give a minute",
        ),
        (
            is_uneven(minute, 60) || is_uneven(hour, 24),
            "its step starts afresh with each hour or day, so the gaps are uneven",
        ),
        (
            !day.starts_with(['*', '?']) && !weekday.starts_with(['*', '?']),
            "it runs on those days of the month and also on those weekdays",
        ),
        (
            !entry.expression.fires() && !entry.is_at_boot,
            "no such day exists, so only `leasehold trigger` runs it",
        ),
    ];
    all.into_iter().filter_map(|(applies, warning)| applies.then_some(warning))
}
