//! Reads a crontab. Nothing here looks at the host, so every host reads the same jobs and names.

use std::collections::{HashMap, HashSet};

use jiff::tz::TimeZone;

use super::{
    shell::{slug, split_input},
    spread::{delay, settle_tildes},
};
use crate::domain::Expression;

pub const MAX_CRONTAB_BYTES: usize = 1_000_000;
const MAX_LINES: usize = 10_000;
const MAX_DELAY_MINUTES: u32 = 1_440;
/// The schedule of an `@reboot` line.
const NEVER: &str = "0 0 30 2 *";

#[derive(Debug, Default)]
pub struct Crontab {
    pub entries: Vec<Entry>,
    /// In the order of the file.
    pub variables: Vec<(String, String)>,
    /// For a variable that asks for what no job depends on, and that is not done.
    pub warnings: Vec<Remark>,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub line: usize,
    /// Without any prefix.
    pub name: String,
    /// The name was made from the line.
    pub is_unnamed: bool,
    pub expression: Expression,
    pub is_at_boot: bool,
    /// From `CRON_TZ`.
    pub zone: Option<TimeZone>,
    pub user: Option<String>,
    pub command: String,
    pub input: Option<String>,
    /// How many of the file's variables stand above it.
    pub variables: usize,
    /// From the comments above it, but for the name and the schedule. Each is `flag` or
    /// `flag=value`, after its comment's line.
    pub options: Vec<(usize, String)>,
}

/// Line 0 is the file as a whole.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}{text}", if *.line > 0 { format!("line {}: ", .line) } else { String::new() })]
pub struct Remark {
    pub line: usize,
    pub text: String,
}

#[derive(Default)]
struct Reader {
    has_users: bool,
    crontab: Crontab,
    zone: Option<TimeZone>,
    delay_minutes: u32,
    /// For the next job.
    options: Vec<(usize, String)>,
    given_names: HashSet<String>,
    made_names: HashMap<String, usize>,
}

impl Crontab {
    /// With `has_users`, a user's name stands before each command. It gives every bad line.
    pub fn read(bytes: &[u8], has_users: bool) -> Result<Self, Vec<Remark>> {
        let whole = |text: &str| Err(vec![Remark { line: 0, text: text.into() }]);
        if bytes.len() > MAX_CRONTAB_BYTES {
            return whole("it is over 1 MB. Split it");
        } else if bytes.contains(&0) {
            return whole("it is not UTF-8 text: it may be UTF-16. Save it as UTF-8");
        }
        let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n");
        if text.lines().count() > MAX_LINES {
            return whole("it has over 10,000 lines. Split it");
        }
        let (mut reader, mut errors) = (Reader { has_users, ..Reader::default() }, Vec::new());
        for (text, line) in text.lines().zip(1..) {
            // Files that were joined together can have a byte order mark on any line.
            let read = reader.line(line, text.trim_start_matches('\u{feff}').trim());
            errors.extend(read.err());
        }
        let text = "no job follows these options".into();
        errors.extend(reader.options.first().map(|(line, _)| Remark { line: *line, text }));
        if errors.is_empty() { Ok(reader.crontab) } else { Err(errors) }
    }
}

fn next_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

fn unquoted(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text)
}

/// The five fields or the `@` word, and what follows.
fn split_schedule(text: &str) -> (&str, &str) {
    let count = if text.starts_with('@') { 1 } else { 5 };
    let rest = (0..count).fold(text, |rest, _| next_word(rest).1);
    (&text[..text.len() - rest.len()], rest)
}

fn is_reboot(schedule: &str) -> bool {
    schedule.trim().eq_ignore_ascii_case("@reboot")
}

fn starts_with_a_schedule(text: &str) -> bool {
    let schedule = split_schedule(text.trim_start_matches('-')).0;
    is_reboot(schedule) || settle_tildes(schedule, "").parse::<Expression>().is_ok()
}

/// The flags of cronie and OpenBSD are about mail, logging and overlaps, and change nothing here.
fn without_flags(command: &str) -> &str {
    let (word, rest) = next_word(command);
    match word.strip_prefix('-') {
        Some(flags) if !flags.is_empty() && flags.chars().all(|c| "nqs".contains(c)) => {
            without_flags(rest)
        }
        _ => command,
    }
}

impl Reader {
    fn line(&mut self, line: usize, text: &str) -> Result<(), Remark> {
        let assignment = text.split_once('=').map(|(name, value)| (name.trim_end(), value.trim()));
        let read = match assignment.filter(|(name, _)| !name.contains(char::is_whitespace)) {
            _ if text.starts_with('#') => self.comment(line, text.trim_start_matches('#').trim()),
            _ if text.is_empty() => Ok(()),
            _ if text.contains('\u{fffd}') => Err("it is not UTF-8. Save the file as UTF-8".into()),
            Some((name, value)) => self.variable(line, unquoted(name), unquoted(value)),
            // To cronie, a leading `-` means that the job is not logged.
            None => return self.job(line, text.strip_prefix('-').unwrap_or(text).trim_start()),
        };
        read.map_err(|text| Remark { line, text })
    }

    fn comment(&mut self, line: usize, text: &str) -> Result<(), String> {
        match text.split_once(':') {
            Some((start, words)) if start.trim_end().eq_ignore_ascii_case("leasehold") => {
                let words = shlex::split(words).ok_or("a quote is not closed")?;
                self.options.extend(words.iter().map(|word| {
                    let (flag, value) = word.split_at(word.find('=').unwrap_or(word.len()));
                    (line, flag.trim_start_matches('-').to_lowercase().replace('_', "-") + value)
                }));
            }
            // A job that is commented out takes its options with it.
            _ if !self.options.is_empty() && starts_with_a_schedule(text) => self.options.clear(),
            _ => {}
        }
        Ok(())
    }

    fn variable(&mut self, line: usize, name: &str, value: &str) -> Result<(), String> {
        let warning = match name {
            "" => return Err("the variable has no name".into()),
            "MAILTO" if !value.is_empty() => Some("no mail is sent. Give the servers --notify-url"),
            "RANDOM_DELAY" => {
                let minutes = if value.is_empty() { Some(0) } else { value.parse().ok() };
                self.delay_minutes = minutes
                    .filter(|minutes| *minutes <= MAX_DELAY_MINUTES)
                    .ok_or("RANDOM_DELAY must be a number of minutes, up to 1440")?;
                None
            }
            _ => None,
        };
        self.crontab.warnings.extend(warning.map(|text| Remark { line, text: text.into() }));
        if name.eq_ignore_ascii_case("CRON_TZ") {
            let unknown =
                |_| format!("no zone {value:?} is known: write it like Europe/Berlin or UTC");
            self.zone =
                (!value.is_empty()).then(|| TimeZone::get(value)).transpose().map_err(unknown)?;
        }
        self.crontab.variables.push((name.into(), value.into()));
        Ok(())
    }

    fn job(&mut self, line: usize, text: &str) -> Result<(), Remark> {
        let refuse = |line, text: &str| Err(Remark { line, text: text.into() });
        let mut options = std::mem::take(&mut self.options);
        let mut take = |flag: &str| {
            let at = options.iter().position(|(_, option)| option.starts_with(flag))?;
            let (line, option) = options.remove(at);
            Some((line, option[flag.len()..].to_owned()))
        };
        let (name, other_schedule) = (take("name="), take("schedule="));
        let (schedule, rest) = split_schedule(text);
        let (user, rest) = if self.has_users { next_word(rest) } else { ("", rest) };
        let is_a_field = |word: &str| word.chars().all(|c| "*?/,-0123456789".contains(c));
        let (first, rest) =
            (if self.has_users { user } else { next_word(rest).0 }, without_flags(rest));
        if rest.is_empty() {
            let user = if self.has_users { "a user, " } else { "" };
            return refuse(line, &format!("write five fields, {user}and a command; or NAME=value"));
        } else if is_a_field(first) {
            let cure =
                "it has six fields. For seconds, write `# leasehold: schedule='…'` above five";
            return refuse(line, cure);
        }
        let parse = |line, text: &str, name: &str| {
            let settled = if is_reboot(text) { NEVER.into() } else { settle_tildes(text, name) };
            let refusal =
                |why| Remark { line, text: format!("bad schedule {:?}: {why}", text.trim()) };
            settled.parse::<Expression>().map_err(refusal)
        };
        parse(line, schedule, "")?;
        let (schedule_line, schedule) = other_schedule.unwrap_or((line, schedule.into()));
        let (command, input) = split_input(rest);
        let (is_unnamed, unspread) = (name.is_none(), parse(schedule_line, &schedule, "")?);
        let (name_line, name) =
            name.unwrap_or_else(|| (line, self.make_name(&command, &unspread, user, rest)));
        if !self.given_names.insert(name.clone()) {
            return refuse(name_line, &format!("an earlier job has the name {name:?}"));
        }
        let delay = delay(&name, self.delay_minutes);
        let expression =
            if schedule.contains('~') { parse(schedule_line, &schedule, &name)? } else { unspread };
        self.crontab.entries.push(Entry {
            line,
            name,
            is_unnamed,
            expression: expression.delayed(delay),
            is_at_boot: is_reboot(&schedule),
            zone: self.zone.clone(),
            user: self.has_users.then(|| user.into()),
            command,
            input,
            variables: self.crontab.variables.len(),
            options,
        });
        Ok(())
    }

    fn make_name(&mut self, command: &str, when: &Expression, user: &str, rest: &str) -> String {
        let zone = self.zone.as_ref().and_then(TimeZone::iana_name).unwrap_or("");
        let digest = crc32fast::hash([when.as_str(), zone, user, rest].join("\n").as_bytes());
        let made = format!("{}-{digest:08x}", slug(command));
        let count = self.made_names.entry(made.clone()).or_default();
        *count += 1;
        if *count == 1 { made } else { format!("{made}-{count}") }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn meaning(text: &str) -> Vec<String> {
        let crontab = Crontab::read(text.as_bytes(), false).unwrap();
        let of = |it: &Entry| {
            let (schedule, variables) =
                (it.expression.as_str(), &crontab.variables[..it.variables]);
            format!(
                "{} {schedule} {:?} {:?} {variables:?} {:?}",
                it.name,
                it.command,
                it.input,
                it.options.iter().map(|it| &it.1).collect::<Vec<_>>()
            )
        };
        crontab.entries.iter().map(of).collect()
    }

    #[test]
    fn twins_get_names_of_their_own() {
        let twins = Crontab::read(b"@daily a\n@daily a\n@hourly a", false).unwrap().entries;
        assert_eq!(twins[1].name, format!("{}-2", twins[0].name));
        assert_ne!(twins[2].name, twins[0].name);
    }

    #[test]
    fn the_forms_of_other_crons_are_read() {
        let text = b"-0 3 * * * -n -q report\n@reboot daemon\nRANDOM_DELAY=30\n10~40 3 * * * sync";
        let [quiet, boot, spread] = &Crontab::read(text, false).unwrap().entries[..] else {
            panic!()
        };
        assert_eq!((quiet.expression.as_str(), &*quiet.command), ("0 3 * * *", "report"));
        assert!(boot.is_at_boot && !boot.expression.fires());
        let (minute, delay) = spread.expression.as_str().split_once(" 3 * * * +").unwrap();
        assert!((10..=40).contains(&minute.parse().unwrap()));
        assert!((1..1_800).contains(&delay.trim_end_matches('s').parse().unwrap()));
    }

    #[test]
    fn options_never_pass_to_another_job_than_the_one_below_them() {
        assert!(meaning("# leasehold: name=a\n#0 3 * * * old\n@daily new")[0].starts_with("new-"));
        assert!(meaning("# leasehold: name=a\n# The report\n\n@daily new")[0].starts_with("a "));
    }

    const LINES: [&str; 7] = [
        "",
        "# Nightly",
        "PATH=/bin",
        "@daily backup > /tmp/x && echo ok",
        "15 5 1-7 jan,jul mon-fri report%text",
        "# leasehold: timeout=1h local\n*/5 * * * sun date +\\%F",
        "0 3 * * * a=b c",
    ];

    fn as_typed(line: &str, gap: &str, shout: bool) -> String {
        let case = |text: &str| if shout { text.to_uppercase() } else { text.into() };
        match split_schedule(line) {
            (schedule, command) if schedule.parse::<Expression>().is_ok() => {
                format!("{gap}{}{command}{gap}", case(schedule).replace(' ', gap))
            }
            _ => line
                .replace("leasehold: timeout", &case("leasehold: timeout"))
                .replace("H=", "H = "),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_file_as_people_save_it_means_the_same_as_a_clean_one(
            lines in vec(select(&LINES[..]), 0..8),
            (ending, gap) in (select(&["\n", "\r\n", "\r"][..]), select(&[" ", "\t", " \t ", "\u{a0}"][..])),
            (has_mark, has_last_ending, shout) in any::<(bool, bool, bool)>(),
        ) {
            let clean = lines.join("\n") + "\n";
            let typed: Vec<_> = clean.lines().map(|line| as_typed(line, gap, shout)).collect();
            let (mark, last) = (if has_mark { "\u{feff}" } else { "" }, if has_last_ending { ending } else { "" });
            prop_assert_eq!(meaning(&format!("{mark}{}{last}", typed.join(ending))), meaning(&clean));
        }

        #[test]
        fn a_bad_line_is_named_by_its_number(
            above in vec(select(&LINES[..]), 0..8),
            bad in select(&["@boot x", "RANDOM_DELAY=1h", "61 * * * * x", "* * * * *", "0 3 * * * * x", "CRON_TZ=Mars", "x", "# leasehold: note='"][..]),
        ) {
            let above = above.join("\n") + "\n";
            let errors = Crontab::read(format!("{above}{bad}\n@daily x").as_bytes(), false).unwrap_err();
            prop_assert_eq!(errors.iter().map(|error| error.line).collect::<Vec<_>>(), [above.lines().count() + 1]);
        }

        #[test]
        fn any_text_gives_distinct_names_or_errors_on_its_lines(text in "([-*/,0-9 \t\n@#%=\\\\'é]|daily|\\* \\* |# leasehold:){0,60}", has_users in any::<bool>()) {
            match Crontab::read(text.as_bytes(), has_users) {
                Ok(Crontab { entries, .. }) => {
                    prop_assert_eq!(entries.iter().map(|it| &it.name).collect::<HashSet<_>>().len(), entries.len());
                }
                Err(errors) => prop_assert!(errors.iter().all(|it| (1..=text.lines().count()).contains(&it.line))),
            }
        }
    }
}
