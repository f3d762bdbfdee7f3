//! What `cron --check` prints.

use std::rc::Rc;

use jiff::Timestamp;
use serde_json::json;

use super::lines::Line;
use crate::cli::{exit::Result, output};

fn next_times(line: &Line) -> Vec<Timestamp> {
    let first = line.schedule.after(Timestamp::now());
    let times = [first.at, first.next, line.schedule.after(first.next).at];
    times.into_iter().filter(|_| line.schedule.expression.fires()).collect()
}

pub fn as_json(lines: &[Rc<Line>]) -> Result {
    let job = |line: &Rc<Line>| {
        let (file, entry) = (line.file.to_string_lossy(), &line.entry);
        json!({"file": file, "line": entry.line, "name": line.name(), "command": entry.command, "next": next_times(line)})
    };
    output::json(&json!({"jobs": lines.iter().map(job).collect::<Vec<_>>()}))
}

pub fn as_text(lines: &[Rc<Line>]) -> Result {
    let has_several_files = lines.iter().any(|line| line.file != lines[0].file);
    lines.iter().try_for_each(|line| {
        let (entry, zone) = (&line.entry, &line.schedule.zone);
        let file =
            if has_several_files { format!("{}, ", line.file.display()) } else { String::new() };
        let user = entry.user.as_ref().map(|user| format!(", as {user}")).unwrap_or_default();
        let hosts = if line.is_local { ", on every host" } else { "" };
        output::line(format!("{} ({file}line {}{user}{hosts})", line.name(), entry.line))?;
        output::line(format!("  runs  {}", entry.command))?;
        entry.input.iter().try_for_each(|input| output::line(format!("  input {input:?}")))?;
        let time = |at| zone.to_datetime(at).strftime("%a %F %T").to_string();
        let times: Vec<_> = next_times(line).into_iter().map(time).collect();
        output::line(match &times[..] {
            [] if entry.is_at_boot => "  next  once after each boot".into(),
            [] => "  next  only when it is triggered".into(),
            _ => format!("  next  {} ({})", times.join(", "), line.schedule.zone_name()),
        })
    })
}
