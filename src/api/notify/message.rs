//! What a notice says.

use clap::ValueEnum;
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use serde_json::{Value, json};

use crate::{
    domain::{self, Event, Name, Notice, RunOutcome, random_hex},
    wire::Run,
};

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// The text, and the same facts as fields
    Standard,
    /// The text alone, for Slack, Mattermost and Google Chat
    Text,
}

pub struct Message {
    /// It stays the same when the message is sent again.
    pub id: String,
    kind: &'static str,
    at: Timestamp,
    text: String,
    link: Option<String>,
    data: Value,
}

/// A page of the console.
fn link(public_url: Option<&Url>, page: &str) -> Option<String> {
    Some(format!("{}/{page}", public_url?.as_str().trim_end_matches('/')))
}

/// In a code span, chat programs read no link or emphasis. Slack and Google Chat still read a
/// mention in angle brackets there, and Mattermost would show their escapes as they are.
fn as_text(text: &str) -> String {
    let plain = text.replace(char::is_control, " ").replace('`', "'");
    format!("`{}`", plain.replace('<', "‹").replace('>', "›").replace('@', "@\u{200b}"))
}

fn time(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

fn failure(job: &str, run: &domain::Run) -> String {
    let on = run.owner.as_ref().map(|owner| format!(" on {}", as_text(owner))).unwrap_or_default();
    let what = match (run.outcome, &run.note) {
        (RunOutcome::Expired, _) => ", because its host stopped renewing its lease".into(),
        (RunOutcome::Revoked, _) => ", because its lease was revoked".into(),
        (_, Some(note)) => format!(": {}", as_text(note)),
        (_, None) => String::new(),
    };
    let once = as_text(run.once.as_deref().unwrap_or("-"));
    let which = format!("That was attempt {} at the occasion {once}", run.attempt);
    format!("The job {job} failed{on}{what}. {which}, and no host is waiting to try it again.")
}

impl Message {
    pub fn of_a_job(name: &Name, notice: &Notice, public_url: Option<&Url>) -> Self {
        let job = as_text(name.as_str());
        let (kind, text) = match (notice.event, notice.due, &notice.run) {
            (Event::Overdue, Some(due), run) => {
                let why = match run {
                    Some(run) if run.outcome == RunOutcome::Running => {
                        "Its last run is still going"
                    }
                    _ => "Check that one of its hosts is running",
                };
                let due = time(due);
                (
                    "job.overdue",
                    format!("The job {job} is overdue: a run should have started by {due}. {why}."),
                )
            }
            (Event::Failed, _, Some(run)) => ("job.failed", failure(&job, run)),
            _ => ("job.recovered", format!("The job {job} has recovered: its latest run is done.")),
        };
        let page = format!("job?name={}", utf8_percent_encode(name.as_str(), NON_ALPHANUMERIC));
        let run = notice.run.clone().map(Run::from);
        Self {
            id: format!("msg_{:08x}{}", crc32fast::hash(name.as_str().as_bytes()), notice.id),
            kind,
            at: notice.at,
            text,
            link: link(public_url, &page),
            data: json!({"name": name, "due_at": notice.due, "run": run}),
        }
    }

    fn new(kind: &'static str, text: String, link: Option<String>, data: Value) -> Self {
        Self {
            id: format!("msg_{}", random_hex::<12>()),
            kind,
            at: Timestamp::now(),
            text,
            link,
            data,
        }
    }

    /// `says` completes a sentence about the server, and `detail` is its own report.
    pub fn of_the_service(
        kind: &'static str,
        (server, says, detail): (&str, &str, Option<&str>),
        public_url: Option<&Url>,
    ) -> Self {
        let report = detail.map(|detail| format!(" It reports: {}", as_text(detail)));
        let text = format!(
            "The Leasehold server {} {says}.{}",
            as_text(server),
            report.unwrap_or_default()
        );
        Self::new(
            kind,
            text,
            link(public_url, "servers"),
            json!({"server": server, "detail": detail}),
        )
    }

    pub fn test(prefix: &str, public_url: Option<&Url>) -> Self {
        let about = match prefix {
            "" => String::new(),
            prefix => format!(" for jobs whose names start with {}", as_text(prefix)),
        };
        let text = format!("This is a test of Leasehold's notifications{about}.");
        Self::new("test", text, link(public_url, ""), json!({}))
    }

    pub fn body(&self, format: Format) -> String {
        let text =
            self.link.as_ref().map_or(self.text.clone(), |link| format!("{}\n{link}", self.text));
        let (kind, at, url, data) = (self.kind, self.at, &self.link, &self.data);
        match format {
            Format::Text => json!({"text": text}),
            Format::Standard => {
                json!({"text": text, "type": kind, "timestamp": at, "url": url, "data": data})
            }
        }
        .to_string()
    }
}
