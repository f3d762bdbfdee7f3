// Says first whether anything needs a person, and then what ran in the last day.

import { list } from "../api.js";
import { h } from "../dom.js";
import { badge, code, empty, freezeLine, nameLink, nameUrl, notice, plural, prose, reasonOf, runsTable, section, TROUBLE, text } from "../parts.js";
import { clock, DAY, when } from "../time.js";
import { timeline } from "../timeline.js";

export const title = "Overview";
export const REFRESH_MS = 5000;

const [JOBS_SHOWN, LANES_SHOWN, TROUBLE_SHOWN, FREEZES_SHOWN, RUNS_READ] = [8, 20, 10, 5, 1000];

const item = (word, tone, subject, detail, link) => h("li", badge(word, tone), h("div", h("p.lead", subject), h("p.muted", detail)), link);

function serviceItems(health) {
  const link = () => h("a.button", { href: "servers" }, "See the servers");
  if (health.down) return [item("down", "bad", "No lock can be taken or renewed through this server", prose(health.down), link())];
  const warning = (words, at) => item("warning", "warn", at < health.store_warnings ? "The store" : "The server", prose(words), link());
  return health.warnings.map(warning);
}

function jobItem(job) {
  const run = job.last_run;
  if (job.state === "overdue") {
    const why = run?.outcome === "running" ? "Its last run is still going." : job.hosts.length ? "" : job.scheduled ? "None of its hosts is running." : "Nothing has started it.";
    return item("overdue", "bad", nameLink(job.name), ["A run should have started by ", when(job.due_at), ". ", why], h("a.button", { href: nameUrl(job.name) }, "See the job"));
  }
  const detail = run && [when(run.finished_at ?? run.started_at), run.owner && [" on ", text(run.owner)], reasonOf(run) && [": ", h("strong.text", reasonOf(run))]];
  return item("failed", "bad", nameLink(job.name), detail, h("a.button", { href: nameUrl(job.name, { fence: run?.outcome === "failed" && run.fence }) }, "See why"));
}

function verdict(health, troubled) {
  // The store's trouble may be why jobs fail, so it comes first. The server's other warnings can wait.
  const jobs = troubled.flatMap(([, { items }]) => items.slice(0, JOBS_SHOWN).map(jobItem));
  const items = serviceItems(health).toSpliced(health.store_warnings ?? 1, 0, ...jobs);
  if (!items.length) return h("section.verdict.good", { id: "verdict" }, h("h2", "Nothing needs a person"), h("p", "No job is failing or overdue, and the store is healthy."));
  const count = serviceItems(health).length + troubled.reduce((sum, [, { items }]) => sum + items.length, 0);
  const headline = `${troubled.some(([, { next }]) => next) ? "Over " : ""}${plural(count, "thing")} ${count === 1 ? "needs" : "need"} a person`;
  const more = troubled.filter(([, { items }]) => items.length > JOBS_SHOWN).map(([state]) => h("li", h("a", { href: `jobs?state=${state}` }, `See all ${state} jobs`)));
  return h("section.verdict.bad", { id: "verdict" }, h("h2", headline), h("ul", items, more));
}

function lastDay(all, undone) {
  const runs = [...new Map([...all.items, ...undone.items].map((run) => [`${run.fence} ${run.name}`, run])).values()];
  if (!runs.length) {
    const hint = ["To run a crontab on several hosts, start ", code("leasehold cron FILE"), " on each. A deploy shows here if it uses ", code("leasehold run --remember 30d"), "."];
    return section("The last 24 hours", null, empty("Nothing has run in the last 24 hours", hint));
  }
  const hasTrouble = ([, some]) => some.some((run) => TROUBLE.includes(run.outcome));
  const lanes = [...Map.groupBy(runs, (run) => run.name)].sort((one, other) => hasTrouble(other) - hasTrouble(one) || one[0].localeCompare(other[0]));
  const remarks = [
    lanes.length > LANES_SHOWN && `${plural(lanes.length - LANES_SHOWN, "more name")} ran too.`,
    all.next && all.items.length > 0 && `Successes before ${clock(all.items.at(-1).started_at)} are left out.`,
  ].filter(Boolean);
  return section("The last 24 hours", h("a", { href: "runs" }, "All runs"), timeline(lanes.slice(0, LANES_SHOWN)), remarks.length > 0 && h("p.muted.padded", remarks.join(" ")));
}

export async function load({ health }) {
  // During an outage or a recovery, the server can list nothing.
  if ((await health).down || (await health).recovering_ms > 0) return verdict(await health, []);
  const since = new Date(Date.now() - DAY).toISOString();
  const inState = async (state) => [state, await list("jobs", { state }, 50)];
  const [overdue, failed, pauses] = [await inState("overdue"), await inState("failed"), await list("pauses", {}, 50)];
  const [all, undone] = [await list("runs", { since }, RUNS_READ), await list("runs", { since, outcome: TROUBLE.join() }, 300)];
  return [
    verdict(await health, [overdue, failed]),
    pauses.items.length > 0 &&
      notice("warn", h("div", pauses.items.slice(0, FREEZES_SHOWN).map((pause) => h("p", freezeLine(pause)))), h("a.button", { href: "freezes" }, "See the freezes")),
    lastDay(all, undone),
    undone.items.length > 0 &&
      section("What went wrong in the last 24 hours", h("a", { href: `runs?outcome=${TROUBLE.join()}` }, "All of it"), runsTable(undone.items.slice(0, TROUBLE_SHOWN))),
  ];
}
