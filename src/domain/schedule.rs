//! The instants that a cron expression names in a zone. The crate matches wall-clock times, and
//! this applies the rules for daylight saving.

use std::{str::FromStr, time::Duration};

use croner::{
    Cron,
    parser::{CronParser, Year},
};
use jiff::{
    SignedDuration, Timestamp,
    civil::{DateTime, datetime},
    tz::{AmbiguousOffset, TimeZone},
};

const SECOND: SignedDuration = SignedDuration::from_secs(1);
/// The rarest schedule, a 29 February of one weekday, can have a gap of 40 years.
const LONGEST_GAP: i64 = 41 * 365 * 86_400;

/// Where a schedule that never comes has its instants: the start of the year 9000.
const NEVER: Timestamp = Timestamp::constant(221_845_392_000, 0);

const FULL_NAMES: &str = "monday tuesday wednesday thursday friday saturday sunday january \
    february march april june july august september october november december";

/// A timer may fire this early, or a tenth of the gap if that is less.
pub const EARLIEST_FIRING: Duration = Duration::from_secs(2);

/// The value of `--schedule`.
#[derive(Debug, Clone)]
pub struct Expression {
    cron: Box<Cron>,
    /// In lower case, with single spaces.
    text: String,
    /// Its hour or minute starts with `*`, so it runs whenever the clock shows one of its times:
    /// twice in an hour that comes twice, and not at all in one that is skipped.
    follows_the_clock: bool,
    /// False if no such day exists.
    fires: bool,
    /// Each instant is this much later than the fields say. The text ends in it, as in `+90s`.
    delay: SignedDuration,
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase().replace("@midnight", "@daily");
        let text = FULL_NAMES.split(' ').fold(text, |text, name| text.replace(name, &name[..3]));
        let mut fields: Vec<_> = text.split_whitespace().collect();
        let seconds = |field: &str| field.strip_prefix('+')?.strip_suffix('s')?.parse().ok();
        let delay = fields.last().copied().and_then(seconds).filter(|delay| *delay <= 86_400);
        fields.truncate(fields.len() - usize::from(delay.is_some()));
        let [minute, hour, day, weekday] = match fields[..] {
            [minute, hour, day, _, weekday] | [_, minute, hour, day, _, weekday] => {
                [minute, hour, day, weekday].map(|field| field.starts_with('*'))
            }
            ["@hourly"] => [false, true, true, true],
            ["@daily" | "@weekly" | "@monthly" | "@yearly" | "@annually"] => [false; 4],
            _ => return Err("write five fields in quotes, as in '0 3 * * *', six with seconds first, or @hourly, @daily, @weekly, @monthly or @yearly".into()),
        };
        // As in cron, a day must match both fields if either starts with `*`.
        let parser = CronParser::builder().year(Year::Disallowed).dom_and_dow(day || weekday);
        let text = fields.join(" ");
        let cron =
            parser.sloppy_ranges(true).build().parse(&text).map_err(|error| error.to_string())?;
        let fires = cron.find_next_occurrence(&datetime(2000, 1, 1, 0, 0, 0, 0), true).is_ok();
        let (follows_the_clock, cron) = (minute || hour, cron.into());
        let expression = Self { cron, text, follows_the_clock, fires, delay: SignedDuration::ZERO };
        Ok(expression.delayed(delay.unwrap_or(0)))
    }
}

impl Expression {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn fires(&self) -> bool {
        self.fires
    }

    /// An expression that has a delay already keeps it.
    pub fn delayed(mut self, seconds: u32) -> Self {
        if seconds > 0 && self.delay.is_zero() {
            self.text += &format!(" +{seconds}s");
            self.delay = SignedDuration::from_secs(seconds.into());
        }
        self
    }

    fn first_from(&self, time: DateTime) -> Option<DateTime> {
        self.cron.find_next_occurrence(&time, true).ok()
    }
}

#[derive(Debug, Clone)]
pub struct Schedule {
    pub expression: Expression,
    pub zone: TimeZone,
}

/// A scheduled instant, and the one after it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Occasion {
    pub at: Timestamp,
    pub next: Timestamp,
}

impl Occasion {
    pub fn gap(self) -> Duration {
        self.next.duration_since(self.at).unsigned_abs()
    }

    /// When its run should have started.
    pub fn is_due(self) -> Timestamp {
        self.at + self.leeway()
    }

    /// When the next occasion's run should have started.
    pub fn next_is_due(self) -> Timestamp {
        self.next + self.leeway()
    }

    fn leeway(self) -> Duration {
        (self.gap() / 10).clamp(Duration::from_secs(5), Duration::from_secs(3600))
    }
}

fn whole(second: i64) -> Timestamp {
    Timestamp::from_second(second).expect("it is near the present")
}

impl Schedule {
    pub fn read(expression: &str, zone: &str) -> Option<Self> {
        Some(Self { expression: expression.parse().ok()?, zone: TimeZone::get(zone).ok()? })
    }

    /// A host's own zone may have no name, but is used only if it is the same as UTC.
    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// The occasion that a timer firing `now` means.
    pub fn meant_at(&self, now: Timestamp) -> Occasion {
        let latest = self.latest(now);
        let is_early = latest.next - (latest.gap() / 10).min(EARLIEST_FIRING) <= now;
        if is_early { self.after(latest.at) } else { latest }
    }

    /// The last occasion that is not after `now`.
    pub fn latest(&self, now: Timestamp) -> Occasion {
        let (mut reaches, mut overshoots) = (now.as_second() - LONGEST_GAP, now.as_second() + 1);
        while overshoots - reaches > 1 {
            let middle = reaches.midpoint(overshoots);
            if self.first_from(whole(middle)) <= now {
                reaches = middle
            } else {
                overshoots = middle
            }
        }
        self.after(whole(reaches - 1))
    }

    pub fn after(&self, time: Timestamp) -> Occasion {
        let at = self.first_from(whole(time.as_second() + 1));
        Occasion { at, next: self.first_from(at + SECOND) }
    }

    /// When the first run after `time` should have started.
    pub fn due_after(&self, time: Timestamp) -> Timestamp {
        self.after(time).is_due()
    }

    fn first_from(&self, start: Timestamp) -> Timestamp {
        let Expression { fires, delay, .. } = self.expression;
        if fires { self.first_match_from(start - delay) + delay } else { start.max(NEVER) }
    }

    /// Searches one stretch of a constant offset after another.
    fn first_match_from(&self, mut start: Timestamp) -> Timestamp {
        let (follows_the_clock, began) = (self.expression.follows_the_clock, start);
        loop {
            let offset = self.zone.to_offset(start);
            // A schedule whose only times are skipped year after year runs as a fixed one does.
            let follows_the_clock =
                follows_the_clock && start.as_second() - began.as_second() < LONGEST_GAP;
            // Where a stretch starts with a gap, fixed times that were skipped run at its start.
            let before = self.zone.to_offset(start - SECOND);
            let from =
                if follows_the_clock { offset } else { offset.min(before) }.to_datetime(start);
            let time = self.expression.first_from(from).expect("it was seen to fire");
            let found = offset.to_timestamp(time).expect("it is near the present").max(start);
            let stretch_ends = self.zone.following(start).next().map(|change| change.timestamp());
            let wall_clock = self.zone.to_ambiguous_timestamp(time).offset();
            let is_repeat =
                matches!(wall_clock, AmbiguousOffset::Fold { after, .. } if after == offset);
            start = match stretch_ends.filter(|ends| *ends <= found) {
                Some(ends) => ends,
                None if is_repeat && !follows_the_clock => found + SECOND,
                None => return found,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use jiff::ToSpan;
    use proptest::{prelude::*, sample::select};

    use super::*;

    fn schedule(expression: &str, zone: &str) -> Schedule {
        Schedule { expression: expression.parse().unwrap(), zone: TimeZone::get(zone).unwrap() }
    }

    fn next_three(expression: &str, zone: &str, after: &str) -> Vec<String> {
        let (schedule, mut time) = (schedule(expression, zone), after.parse().unwrap());
        let next = |_| {
            time = schedule.after(time).at;
            time.to_string()[5..16].to_owned()
        };
        (0..3).map(next).collect()
    }

    #[test]
    fn a_skipped_time_runs_at_the_end_of_the_gap_and_a_repeated_one_once() {
        let berlin = |expression, after| next_three(expression, "Europe/Berlin", after);
        assert_eq!(
            berlin("30 2 * * *", "2026-03-28T00:00Z"),
            ["03-28T01:30", "03-29T01:00", "03-30T00:30"]
        );
        assert_eq!(
            berlin("30 2 * * *", "2026-10-24T00:00Z"),
            ["10-24T00:30", "10-25T00:30", "10-26T01:30"]
        );
        assert_eq!(
            berlin("30 */2 * * *", "2026-10-25T00:00Z"),
            ["10-25T00:30", "10-25T01:30", "10-25T03:30"]
        );
        assert_eq!(
            berlin("@monthly", "2026-01-15T00:00Z"),
            ["01-31T23:00", "02-28T23:00", "03-31T22:00"]
        );
    }

    #[test]
    fn a_bad_expression_is_refused() {
        for bad in
            ["", "* * * *", "61 * * * *", "@daily +1x", "*/0 * * * *", "@reboot", "é * * * *"]
        {
            assert!(bad.parse::<Expression>().is_err(), "{bad}");
        }
        assert_eq!(next_three("0 0 29 2 *", "UTC", "2026-01-01T00:00Z")[0], "02-29T00:00");
        assert!(!schedule("0 0 30 2 *", "UTC").expression.fires());
    }

    #[test]
    fn a_delay_moves_each_instant() {
        assert_eq!(
            next_three("0 0 * * * +600s", "UTC", "2026-01-01T00:05Z"),
            ["01-01T00:10", "01-02T00:10", "01-03T00:10"]
        );
    }

    /// The instants of 2026, worked out from each wall-clock time by itself.
    fn expected(zone: &TimeZone, minute: i8, hours: &[i8], twice: bool) -> Vec<Timestamp> {
        let days = jiff::civil::date(2026, 1, 1).series(1.day()).take(365);
        let times = days.flat_map(|day| hours.iter().map(move |hour| day.at(*hour, minute, 0, 0)));
        let instants = times.flat_map(|time| {
            let time = zone.to_ambiguous_timestamp(time);
            let (earlier, later) = (time.earlier().unwrap(), time.later().unwrap());
            match time.offset() {
                AmbiguousOffset::Gap { .. } if twice => vec![],
                AmbiguousOffset::Gap { .. } => {
                    vec![zone.following(earlier).next().unwrap().timestamp()]
                }
                _ if twice => vec![earlier, later],
                _ => vec![earlier],
            }
        });
        instants.collect::<BTreeSet<_>>().into_iter().collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, failure_persistence: None, ..Default::default() })]

        #[test]
        fn late_and_early_starts_name_each_occasion_of_a_year_once(
            zone in select(vec!["Australia/Lord_Howe", "America/Santiago", "Africa/Cairo", "Europe/Berlin"]),
            minute in select(vec![0_i8, 15, 30, 45, 59]),
            (field, hours) in select(vec![
                ("0", vec![0]), ("2", vec![2]), ("23", vec![23]), ("1,2", vec![1, 2]), ("0,23", vec![0, 23]),
                ("*/6", vec![0, 6, 12, 18]), ("*/23", vec![0, 23]),
            ]),
            lateness in 0.0..1.0_f64,
        ) {
            let schedule = schedule(&format!("{minute} {field} * * *"), zone);
            for pair in expected(&schedule.zone, minute, &hours, field.starts_with('*')).windows(2) {
                let occasion = Occasion { at: pair[0], next: pair[1] };
                let late = occasion.at + (occasion.gap() - Duration::from_secs(3)).mul_f64(lateness);
                for start in [occasion.at - EARLIEST_FIRING, late] {
                    prop_assert_eq!(schedule.meant_at(start), occasion);
                }
            }
        }
    }
}
