// The jobs, with those that recur apart from those that run under one-off IDs.

import { list } from "../api.js";
import { h } from "../dom.js";
import { address, badge, code, empty, filter, nameLink, pager, plural, section, stateBadges, table, text } from "../parts.js";
import { when } from "../time.js";
import { strip } from "../timeline.js";

export const title = "Jobs";

export const tools = (refresh) => [
  filter("prefix", "Names that start with", refresh),
  filter("state", "State", refresh, [["", "Any state"], ["overdue", "overdue"], ["failed", "failed"], ["running", "running"], ["paused", "frozen"], ["ok", "ok"]]),
];

const recurs = (job) => Boolean(job.scheduled || job.due_at);

function schedule(job) {
  if (job.hosts_disagree) return badge("hosts disagree", "warn");
  return job.scheduled && [code(job.scheduled.schedule), " ", h("span.muted.whole", `${job.scheduled.tz} time`)];
}

const common = {
  Job: (job) => nameLink(job.name),
  State: stateBadges,
  Recent: (job) => strip(job.recent),
  "Last run": (job) => job.last_run && when(job.last_run.started_at),
};
const scheduled = {
  ...common,
  Next: (job) => (job.next_at ? when(job.next_at) : job.due_at && [job.state === "overdue" ? "was due " : "by ", when(job.due_at)]),
  Schedule: schedule,
  Hosts: (job) => job.scheduled && (job.hosts.length || h("span.bad", "none")),
};
const oneOff = { ...common, "Last ID": (job) => text(job.last_run?.once), Host: (job) => text(job.last_run?.owner) };

export async function load() {
  const { prefix, state, cursor } = address();
  const { items, next } = await list("jobs", { prefix, state, cursor }, 100);
  // A plain lock that is frozen is listed too, though it has never run.
  const [recurring, others] = [items.filter(recurs), items.filter((job) => !recurs(job) && job.last_run)];
  const part = (name, columns, jobs) => jobs.length > 0 && section(name, h("span.muted", plural(jobs.length, "job")), table(columns, jobs));
  const nothing = prefix || state || cursor ? empty("No job matches", "Try a shorter prefix or another state.") : empty("There are no jobs yet", "Start ", code("leasehold cron FILE"), " on each host, or take a lock with a once ID.");
  return [part("Scheduled", scheduled, recurring), part("One-off IDs", oneOff, others), !recurring.length && !others.length && h("div.card", nothing), pager(next)];
}
