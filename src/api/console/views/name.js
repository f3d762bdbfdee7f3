// Everything about one name, whether it is a job, a plain lock or nothing yet.

import { cancel, freezeName, lift, retire, revoke, runNow } from "../actions.js";
import { get, ifAbsent, jobPath, lockPath, withQuery } from "../api.js";
import { h } from "../dom.js";
import { address, badge, code, empty, facts, freezeLine, nameUrl, notice, reasonOf, runsTable, section, stateBadges, table, text } from "../parts.js";
import { clock, duration, when } from "../time.js";
import { lengths } from "../timeline.js";
import { leaseBadge } from "./locks.js";

const { name = "", fence, once, all } = address();
export const title = name || "No name is given";

const [RUNS_SHOWN, FAILURES_WITH_OUTPUT] = [15, 10];

function actions(lock, job) {
  const run = job?.last_run;
  return [
    job?.hosts.length > 0 && !lock.pause && runNow(name),
    run?.outcome === "running" && cancel(name, run.once),
    lock.pause && !lock.pause.prefix ? lift({ name }) : freezeName(name),
    job && !job.hosts.length && run?.outcome !== "running" && retire(name),
  ];
}

function aboutTheJob(job) {
  const { scheduled, hosts, last_run: run } = job;
  const host = ({ owner, schedule, tz, variant }) => h("div", text(owner), job.hosts_disagree && [": ", code(schedule), ` in ${tz} time, with command no. ${variant}`]);
  return facts({
    "Last run": run && [when(run.started_at), h("div.text", [run.outcome, reasonOf(run)].filter(Boolean).join(": "))],
    "Last done": job.last_done_at && when(job.last_done_at),
    Next: job.next_at && when(job.next_at),
    [job.state === "overdue" ? "Was due by" : "Overdue after"]: job.due_at && when(job.due_at),
    Schedule: job.hosts_disagree ? badge("hosts disagree", "warn") : scheduled && [code(scheduled.schedule), ` in ${scheduled.tz} time`],
    Hosts: scheduled && (hosts.length ? hosts.map(host) : h("span.bad", "None is running")),
    Command: code(job.command),
  });
}

function holders(lock, isAdmin) {
  const has = (field) => lock.holders.some((holder) => holder[field]);
  const columns = {
    Holder: (holder) => h("span.lead.text", holder.owner ?? "no owner given"),
    State: (holder) => h("span.badges", leaseBadge(holder), holder.mode === "shared" && badge("shared")),
    Since: (holder) => when(holder.acquired_at),
    "Time left": (holder) => h("span.whole", duration(holder.ttl_ms)),
    Fence: (holder) => h("code", holder.fence),
    Key: has("key") && ((holder) => text(holder.key)),
    Note: has("note") && ((holder) => text(holder.note)),
    Action: isAdmin && ((holder) => revoke(name, holder)),
  };
  const place = (waiter) => h("li.text", waiter.owner ?? "no owner given", waiter.mode === "shared" && " (shared)");
  const hidden = lock.waiting - lock.next.length;
  const line = lock.waiting > 0 && h("div.line", h("h3", "In line"), h("ol", lock.next.map(place)), hidden > 0 && h("span.muted", `and ${hidden} more`));
  const aside = lock.holding > lock.holders.length && h("span.muted", `The first ${lock.holders.length} of ${lock.holding}`);
  return section("Holders", aside, lock.held && table(columns, lock.holders), line);
}

function history(runs, hasOutput) {
  if (!runs.length) return section("History", null, empty("Nothing is on record", "A job's runs show here, and so does a lease that is taken with --remember."));
  const failures = runs.filter((run) => run.outcome === "failed").slice(0, FAILURES_WITH_OUTPUT);
  const outputOf = (run) => failures.includes(run) && h("a", { href: `${nameUrl(name, { fence: run.fence, all })}#output` }, "Show");
  // A failure stays in view however many successes follow it.
  const shown = all ? runs : runs.filter((run, at) => at < RUNS_SHOWN || failures.includes(run));
  const more = shown.length < runs.length && h("a", { href: nameUrl(name, { fence, all: 1 }) }, `Show all ${runs.length}`);
  return section("History", more, lengths(runs.slice(0, 100)), runsTable(shown, { outputOf: hasOutput && failures.length > 0 && outputOf }));
}

function printed(output, runs) {
  const run = runs.find((one) => one.fence === output.fence);
  const aside = !output.absent && [badge(output.outcome), " ", run ? `The run at ${clock(run.started_at)}` : text(output.once), fence && [" · ", h("a", { href: nameUrl(name) }, "Show the latest")]];
  const body = output.absent ? empty("No output is kept", output.absent) : h("pre.text", { tabindex: 0 }, output.output || "It printed nothing.");
  return h("div", { id: "output" }, section("Output", aside, body));
}

function lookUp(mark) {
  const onsubmit = (event) => {
    event.preventDefault();
    location.assign(withQuery("job", { name, once: event.target.once.value.trim() }));
  };
  const done = () => [badge(mark.outcome), " ", when(mark.finished_at), mark.owner && [" by ", text(mark.owner)], ". It will not run again until ", when(mark.expires_at), "."];
  const input = h("input", { name: "once", value: once, required: true, "aria-label": "Once ID", placeholder: "Once ID, such as 2026-12-25" });
  const form = h("form.row.padded", { onsubmit }, input, h("button", "Look up"));
  return section("Is an occasion done?", null, form, mark && h("p.padded", { id: "once-answer" }, mark.absent ?? done()));
}

export async function load({ isAdmin, mayLock }) {
  const [lock, found, { runs }, output, mark] = await Promise.all([
    get(lockPath(name)),
    get("v1/jobs", { prefix: name, limit: 1 }),
    get(`${lockPath(name)}/runs`, { limit: 1000 }),
    mayLock && get(`${jobPath(name)}/output`, { fence }).catch(ifAbsent),
    once && get(`${lockPath(name)}/once/${encodeURIComponent(once)}`).catch(ifAbsent),
  ]);
  // A plain lock that is frozen is listed as a job too, though it has never run.
  const job = found.jobs.find((one) => one.name === name && (one.last_run || one.scheduled || one.due_at));
  const state = job ? stateBadges(job) : h("span.badges", (lock.held || !lock.pause) && badge(lock.held ? "held" : "free"), lock.pause && badge("frozen"));
  const kind = job ? (job.scheduled || job.due_at ? "Scheduled job" : "Job") : "Lock";
  const summary = job ? aboutTheJob(job) : facts({ Holders: String(lock.holding), Waiting: String(lock.waiting) });
  const outputPart = output && (job || !output.absent) && printed(output, runs);
  return [
    h("div", lock.pause && notice("warn", freezeLine(lock.pause, "This name"), lock.pause.prefix && h("a.button", { href: "freezes" }, "See the freezes"))),
    section([kind, " ", state], isAdmin && h("div.row", { id: "actions" }, actions(lock, job)), summary),
    h("div", (lock.held || lock.waiting > 0) && holders(lock, isAdmin)),
    outputPart,
    history(runs, output && !(output.absent && !fence)),
    (job || once) && lookUp(mark),
  ];
}
