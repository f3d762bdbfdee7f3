// One search over the runs of all jobs and locks.

import { list } from "../api.js";
import { h } from "../dom.js";
import { address, empty, filter, pager, runsTable, TROUBLE } from "../parts.js";
import { HOUR } from "../time.js";

export const title = "Runs";
export const REFRESH_MS = 5000;

const OUTCOMES = ["running", "done", "failed", "missed", "skipped", "expired", "revoked", "cancelled"];

export const tools = (refresh) => [
  filter("prefix", "Names that start with", refresh),
  filter("outcome", "Outcome", refresh, [["", "Any outcome"], [TROUBLE.join(), "Went wrong"], ...OUTCOMES.map((word) => [word, word])]),
  filter("hours", "Time", refresh, [["", "Any time"], ["1", "Last hour"], ["12", "Last 12 hours"], ["24", "Last 24 hours"], ["168", "Last week"]]),
];

export async function load() {
  const { prefix, outcome, hours, cursor } = address();
  const since = Number(hours) > 0 && new Date(Date.now() - hours * HOUR).toISOString();
  const { items, next } = await list("runs", { prefix, outcome, since, cursor }, 50);
  const nothing = () =>
    prefix || outcome || since || cursor
      ? empty(next ? "No run matches so far" : "No run matches", next ? "Older runs have yet to be searched." : "Try a shorter prefix, another outcome or a longer time.")
      : empty("No run is remembered", "Each run of a job shows here, and so does a lock that is taken with --remember.");
  return [h("div.card", items.length ? runsTable(items) : nothing()), pager(next, ["Newest", "Older"])];
}
