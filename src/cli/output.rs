//! Everything that reaches a terminal passes through here, so other people's text stays text.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

use super::exit::{Exit, Result};

/// Controls, and the marks that reorder a line.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The escapes are JSON's, so this also suits a line of JSON.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if steers(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    text.chars().map(escape).collect()
}

/// Prints text that is already safe. A closed pipe ends the command quietly, as SIGPIPE would.
pub fn print(text: impl Display) -> Result {
    writeln!(io::stdout(), "{text}").map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Exit::silent(128 + nix::libc::SIGPIPE as u8),
        _ => error.into(),
    })
}

pub fn line(text: impl Display) -> Result {
    print(printable(&text.to_string()))
}

pub fn json(value: &impl Serialize) -> Result {
    line(serde_json::to_string(value).map_err(io::Error::from)?)
}

pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Result {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header);
    table.add_rows(rows.map(|row| row.map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt())
}

pub fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "leasehold: {}", printable(&text.to_string()));
}

pub fn label(text: &Option<String>) -> String {
    text.as_deref().unwrap_or("-").into()
}

/// Whole seconds, unless it is less than one.
pub fn span(ms: u64) -> String {
    humantime::format_duration(Duration::from_millis(if ms < 1000 { ms } else { ms - ms % 1000 }))
        .to_string()
}
