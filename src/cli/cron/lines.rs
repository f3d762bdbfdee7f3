//! Gives each of a crontab's entries its flags and its zone.

use std::{
    collections::{HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
    rc::Rc,
};

use clap::{Args, Command, FromArgMatches};

use super::{Cron, files};
use crate::{
    cli::{
        occasion::shared_zone,
        output,
        run::{JobFlags, Post, digest},
    },
    domain::{Name, Schedule},
    runner::{Crontab, Entry, Launch, Remark, find_user, traps},
};

/// The flags of `run` that a comment may set, besides the name and the schedule.
const FLAGS: [&str; 15] = [
    "timeout",
    "kill-after",
    "tz",
    "verbose",
    "signal",
    "attempts",
    "retry-delay",
    "ttl",
    "wait",
    "catch-up",
    "remember",
    "min-hold",
    "note",
    "owner",
    "keep-output",
];
/// Those that mean something without a lease.
const LOCAL_FLAGS: usize = 4;
const ERRORS_SHOWN: usize = 20;

pub struct Line {
    pub file: Rc<Path>,
    pub entry: Entry,
    pub flags: JobFlags,
    pub schedule: Schedule,
    pub is_local: bool,
    /// A digest of all that it means, so its number does not count.
    pub meaning: String,
    /// A digest of what it runs, on which hosts should agree.
    work: String,
    pub source: String,
    variables: Rc<[(String, String)]>,
}

impl Line {
    pub fn name(&self) -> &Name {
        &self.flags.claim.name
    }

    pub fn launch(&self, open_files: (u64, u64)) -> Launch {
        let Entry { command, input, user, variables, .. } = self.entry.clone();
        Launch { command, input, user, variables: self.variables[..variables].into(), open_files }
    }

    /// None for a local one.
    pub fn post(&self) -> Option<Rc<Post>> {
        let (work, source) = (self.work.clone(), Some(self.source.clone()));
        let command = self.flags.keep_output.then(|| self.entry.command.clone());
        (!self.is_local).then(|| Post::new(self.name(), &self.schedule, work, source, command))
    }
}

#[derive(Default)]
pub struct Reading {
    pub lines: Vec<Rc<Line>>,
    /// The files and folders that have errors.
    pub bad: Vec<PathBuf>,
    names: HashSet<String>,
}

impl Reading {
    fn add(&mut self, lines: impl IntoIterator<Item = Rc<Line>>) {
        let is_new = |line: &Rc<Line>| self.names.insert(line.entry.name.clone());
        self.lines.extend(lines.into_iter().filter(is_new));
    }
}

fn whole_file(error: std::io::Error) -> Vec<Remark> {
    vec![Remark { line: 0, text: format!("cannot use it: {error}") }]
}

impl Cron {
    /// Stands for a path from the command line, on every host that is given it.
    pub(super) fn source(&self, given: &Path) -> String {
        let path = std::path::absolute(given).unwrap_or(given.into());
        digest((&self.prefix, path.components().collect::<PathBuf>()))
    }

    /// It prints the errors and warnings. A file that has errors keeps its lines from `before`.
    pub(super) fn read(&self, before: &[Rc<Line>]) -> Reading {
        let (mut reading, mut seen) = (Reading::default(), HashSet::new());
        let keep = |reading: &mut Reading, path: &Path, errors: Vec<Remark>| {
            let shown = errors.iter().take(ERRORS_SHOWN);
            shown.for_each(|error| output::warn(format!("{}: {error}", path.display())));
            reading.add(before.iter().filter(|line| line.file.starts_with(path)).cloned());
            reading.bad.push(path.into());
        };
        for given in &self.files {
            let listing = match self.list(given) {
                Ok(listing) => listing,
                Err(error) => {
                    keep(&mut reading, given, whole_file(error));
                    continue;
                }
            };
            for file in listing
                .into_iter()
                .filter(|file| seen.insert(fs::canonicalize(file).unwrap_or(file.clone())))
            {
                match self.read_file(file.as_path().into(), &self.source(given), &reading.names) {
                    Ok(lines) => reading.add(lines),
                    Err(errors) => keep(&mut reading, &file, errors),
                }
            }
        }
        reading
    }

    fn checks_writers(&self) -> bool {
        self.system && !self.check
    }

    fn list(&self, given: &Path) -> std::io::Result<Vec<PathBuf>> {
        if self.checks_writers() {
            files::check_writers(&fs::metadata(given)?)?;
        }
        let listing = files::list(given)?;
        for file in listing.skipped {
            output::warn(format!(
                "{} is skipped: in a folder, a crontab's name has only letters, digits, _ and -",
                file.display()
            ));
        }
        Ok(listing.files)
    }

    /// `taken` are the names of the jobs in earlier files.
    fn read_file(
        &self,
        file: Rc<Path>,
        source: &str,
        taken: &HashSet<String>,
    ) -> Result<Vec<Rc<Line>>, Vec<Remark>> {
        let bytes = files::read(&file, self.checks_writers()).map_err(whole_file)?;
        let Crontab { entries, variables, mut warnings } = Crontab::read(&bytes, self.system)?;
        let (variables, mut parser): (Rc<[_]>, _) =
            (variables.into(), JobFlags::augment_args(Command::new("").no_binary_name(true)));
        let (mut lines, mut errors) = (Vec::new(), Vec::new());
        let (mut above, mut counted) = (String::new(), 0);
        for mut entry in entries {
            above = variables[counted..entry.variables]
                .iter()
                .fold(above, |so_far, next| digest((so_far, next)));
            counted = entry.variables;
            // Cron runs a line as often as its files have it.
            while entry.is_unnamed && taken.contains(&entry.name) {
                entry.name += "-again";
            }
            if taken.contains(&entry.name) {
                let text = format!("a job in an earlier file has the name {:?}", entry.name);
                errors.push(Remark { line: entry.line, text });
            }
            let found = traps(&entry).filter(|_| self.check);
            warnings.extend(found.map(|text| Remark { line: entry.line, text: text.into() }));
            let Entry { name, expression, user, command, input, options, .. } = &entry;
            let (work, options) =
                (digest((&above, user, command, input)), options.iter().map(|it| &it.1));
            let meaning =
                digest((&work, name, expression.as_str(), Vec::from_iter(options), source));
            match self.flags_of(&entry, &mut parser) {
                Ok((flags, schedule, is_local)) => lines.push(Rc::new(Line {
                    file: Rc::clone(&file),
                    entry,
                    flags,
                    schedule,
                    is_local,
                    meaning,
                    work,
                    source: source.into(),
                    variables: Rc::clone(&variables),
                })),
                Err(error) => errors.push(error),
            }
        }
        warnings.iter().for_each(|warning| output::warn(format!("{}: {warning}", file.display())));
        if errors.is_empty() { Ok(lines) } else { Err(errors) }
    }

    fn flags_of(
        &self,
        entry: &Entry,
        parser: &mut Command,
    ) -> Result<(JobFlags, Schedule, bool), Remark> {
        let on_its_line = |text| Remark { line: entry.line, text };
        let is_local =
            entry.is_at_boot || entry.options.iter().any(|(_, option)| option == "local");
        let known = &FLAGS[..if is_local { LOCAL_FLAGS } else { FLAGS.len() }];
        let mut words = vec![format!("--schedule={}", entry.expression.as_str())];
        let mut lines = HashMap::new();
        for (line, option) in entry.options.iter().filter(|(_, option)| option != "local") {
            let flag = option.split('=').next().unwrap_or_default();
            if !known.contains(&flag) {
                let (kind, all) =
                    (if is_local { "A local line" } else { "A line" }, known.join(", "));
                let text = format!(
                    "{flag:?} is no option here, or is repeated. {kind} takes name, schedule, local, {all}"
                );
                return Err(Remark { line: *line, text });
            }
            lines.insert(format!("'--{flag}"), *line);
            words.push(format!("--{option}"));
        }
        words.extend(["--".into(), format!("{}{}", self.prefix, entry.name)]);
        let parsed = parser.try_get_matches_from_mut(words);
        let mut flags =
            parsed.and_then(|matches| JobFlags::from_arg_matches(&matches)).map_err(|error| {
                let text = error.to_string();
                let text = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
                let comment =
                    lines.iter().filter(|(flag, _)| text.contains(*flag)).map(|it| *it.1).max();
                Remark { line: comment.unwrap_or(entry.line), text: text.into() }
            })?;
        (flags.keep_output, flags.verbose) =
            (flags.keep_output | self.keep_output, flags.verbose | self.verbose);
        flags.timeout = flags.timeout.or(self.timeout);
        flags.claim.occasion.attempts = flags.claim.occasion.attempts.or(self.attempts);
        flags.claim.poll = self.poll;
        flags.claim.owner = flags.claim.owner.take().or(self.owner.clone());
        if let Some(user) = entry.user.as_ref().filter(|_| !self.check) {
            find_user(user).map_err(|error| on_its_line(error.to_string()))?;
        }
        let given = flags.claim.occasion.tz.clone().or(entry.zone.clone()).or(self.tz.clone());
        let zone =
            shared_zone(given).map_err(|exit| on_its_line(exit.message.unwrap_or_default()))?;
        Ok((flags, Schedule { expression: entry.expression.clone(), zone }, is_local))
    }
}
